data {
  int N;
  vector[N] height, weight;
}
transformed data {
  matrix[N, 1] X = to_matrix(weight - mean(weight));
}
parameters {
  real a;
  real<lower=0> b;
  real<lower=0, upper=50> sigma;
}
model {
  a ~ normal(178, 20);
  b ~ lognormal(0, 1);
  height ~ normal_id_glm(X, a, [b]', sigma);
}
