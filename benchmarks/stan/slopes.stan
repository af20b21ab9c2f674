// Centred, since each group has 20 rows. The slope is normal given the intercept, which needs no matrices.
data {
  int N, N_group;
  array[N] int group;
  vector[N] y, x;
}
parameters {
  real a_bar, b_bar;
  vector<lower=0>[2] tau;
  real<lower=-1, upper=1> rho;
  real<lower=0> sigma;
  vector[N_group] a, b;
}
model {
  a_bar ~ std_normal();
  b_bar ~ std_normal();
  tau ~ exponential(1);
  sigma ~ exponential(1);
  target += log1m(square(rho));
  a ~ normal(a_bar, tau[1]);
  b ~ normal(b_bar + (rho * tau[2] / tau[1]) * (a - a_bar), tau[2] * sqrt(1 - square(rho)));
  y ~ normal(a[group] + b[group] .* x, sigma);
}
generated quantities {
  matrix[2, 2] Rho = [[1, rho], [rho, 1]];
}
