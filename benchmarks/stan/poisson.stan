// Centred, since each group's counts say more than its prior.
data {
  int N, N_group;
  array[N] int y, group;
  matrix[N, 2] X;
}
parameters {
  real a_bar;
  real<lower=0> tau;
  vector[2] slopes;
  vector[N_group] a;
}
model {
  a_bar ~ std_normal();
  tau ~ exponential(1);
  slopes ~ std_normal();
  a ~ normal(a_bar, tau);
  y ~ poisson_log_glm(X, a[group], slopes);
}
