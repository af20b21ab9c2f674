// Centred, with the intercept as the mean of the items, which takes away its ridge with their effects.
data {
  int N, N_user, N_item;
  array[N] int user, item;
  vector[N] y, x;
}
transformed data {
  matrix[N, 1] X = to_matrix(x);
}
parameters {
  real a, b;
  real<lower=0> sigma, sigma_u, sigma_v;
  vector[N_user] u;
  vector[N_item] shifted;
}
model {
  a ~ normal(0, 2);
  b ~ normal(0, 2);
  sigma ~ exponential(1);
  sigma_u ~ exponential(1);
  sigma_v ~ exponential(1);
  u ~ normal(0, sigma_u);
  shifted ~ normal(a, sigma_v);
  y ~ normal_id_glm(X, u[user] + shifted[item], [b]', sigma);
}
generated quantities {
  vector[N_item] v = shifted - a;
}
