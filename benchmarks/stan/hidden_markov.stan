// With Stan's own forward algorithm and backward sampler.
functions {
  matrix emissions(vector y, vector mu, real s) {
    matrix[rows(mu), rows(y)] logs;
    for (k in 1:rows(mu)) logs[k] = -0.5 * square((y' - mu[k]) / s) - log(s);
    return logs;
  }
}
data {
  int N, K;
  vector[N] y;
}
parameters {
  row_stochastic_matrix[K, K] P;
  ordered[K] mu;
  real<lower=0> s;
}
model {
  target += sum(log(P));
  mu ~ normal(0, 3);
  s ~ exponential(1);
  target += hmm_marginal(emissions(y, mu, s), P, rep_vector(1.0 / K, K));
}
generated quantities {
  array[N] int z = hmm_latent_rng(emissions(y, mu, s), P, rep_vector(1.0 / K, K));
}
