// Vectorised over the rows.
data {
  int N;
  vector[N] y;
}
parameters {
  simplex[3] w;
  ordered[3] mu;
  real<lower=0> s;
}
model {
  w ~ dirichlet([3, 3, 3]');
  mu ~ normal(0, 4);
  s ~ exponential(1);
  target += log_sum_exp(log_sum_exp(log(w[1]) - 0.5 * square((y - mu[1]) / s), log(w[2]) - 0.5 * square((y - mu[2]) / s)),
                        log(w[3]) - 0.5 * square((y - mu[3]) / s));
  target += -N * log(s);
}
generated quantities {
  array[N] int k;
  for (n in 1:N) k[n] = categorical_logit_rng(log(w) - 0.5 * square((y[n] - mu) / s));
}
