// Centred, since each person has 30 answers.
data {
  int N, N_person, N_story, N_response;
  array[N] int response, person, story;
  matrix[N, 3] X;
}
parameters {
  vector[3] slopes;
  real<lower=0> sigma_u, sigma_v;
  vector[N_person] u;
  vector[N_story] v;
  ordered[N_response - 1] cutpoints;
}
model {
  slopes ~ normal(0, 0.5);
  sigma_u ~ exponential(1);
  sigma_v ~ exponential(1);
  u ~ normal(0, sigma_u);
  v ~ normal(0, sigma_v);
  cutpoints ~ normal(0, 1.5);
  response ~ ordered_logistic(X * slopes + u[person] + v[story], cutpoints);
}
