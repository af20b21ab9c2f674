// Non-centred, with pairwise differences and a vector that sums to 0.
data {
  int N, E;
  array[N] int y;
  vector[N] expected;
  array[E] int first, second;
  real scale;
}
transformed data {
  vector[N] log_expected = log(expected);
}
parameters {
  real a;
  real<lower=0> s;
  sum_to_zero_vector[N] z;
}
transformed parameters {
  vector[N] u = s / sqrt(scale) * z;
}
model {
  a ~ std_normal();
  s ~ exponential(2);
  target += -0.5 * dot_self(z[first] - z[second]);
  y ~ poisson_log(log_expected + a + u);
}
