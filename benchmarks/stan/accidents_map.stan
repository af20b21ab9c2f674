data {
  int N;
  array[1] int edges;
  array[edges[1]] int one;
  array[edges[1]] int other;
  array[N] int y;
  vector[N] E;
  real scale;  // the geometric mean of the unscaled field's variances
}
transformed data {
  vector[N] log_E = log(E);
}
parameters {
  real beta0;
  real<lower=0> sigma;
  real<lower=0, upper=1> rho;
  vector[N] theta;
  sum_to_zero_vector[N] phi;
}
model {
  y ~ poisson_log(log_E + beta0 + sigma * sqrt(1 - rho) * theta + sigma * sqrt(rho) * phi);
  target += -0.5 * scale * dot_self(phi[one] - phi[other]);
  theta ~ std_normal();
  beta0 ~ std_normal();
  sigma ~ std_normal();
  rho ~ beta(0.5, 0.5);
}
