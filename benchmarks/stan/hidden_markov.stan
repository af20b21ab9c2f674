// The forward algorithm on scaled probabilities, and backward sampling. stanli has no hmm_marginal.
functions {
  matrix filtered(vector y, vector mu, real s, matrix moves) {
    int K = rows(mu);
    matrix[K + 1, rows(y)] result;
    matrix[K, rows(y)] emitted;
    vector[K] ahead = rep_vector(1.0 / K, K);
    for (k in 1:K) emitted[k] = exp(-0.5 * square((y' - mu[k]) / s));
    for (t in 1:rows(y)) {
      vector[K] joint = ahead .* emitted[:, t];
      real total = sum(joint);
      result[:, t] = append_row(joint, total);
      ahead = moves * joint / total;
    }
    return result;
  }
}
data {
  int N, K;
  vector[N] y;
}
parameters {
  array[K] simplex[K] P;
  ordered[K] mu;
  real<lower=0> s;
}
transformed parameters {
  matrix[K, K] moves;
  for (k in 1:K) moves[:, k] = P[k];
}
model {
  P ~ dirichlet(rep_vector(2, K));
  mu ~ normal(0, 3);
  s ~ exponential(1);
  target += sum(log(filtered(y, mu, s, moves)[K + 1])) - N * log(s);
}
generated quantities {
  array[N] int z;
  {
    matrix[K, N] joint = filtered(y, mu, s, moves)[1:K];
    z[N] = categorical_rng(joint[:, N] / sum(joint[:, N]));
    for (back in 1:N - 1) {
      vector[K] weights = joint[:, N - back] .* moves[z[N - back + 1]]';
      z[N - back] = categorical_rng(weights / sum(weights));
    }
  }
}
