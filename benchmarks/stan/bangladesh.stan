// Non-centred. In two dimensions LKJ(2) is a stretched beta(2, 2), which needs no matrices.
data {
  int N, N_group;
  array[N] int y, group;
  vector[N] x;
}
parameters {
  real a_bar, b_bar;
  vector<lower=0>[2] tau;
  real<lower=-1, upper=1> rho;
  vector[N_group] z_a, z_b;
}
transformed parameters {
  vector[N_group] a = a_bar + tau[1] * z_a;
  vector[N_group] b = b_bar + tau[2] * (rho * z_a + sqrt(1 - square(rho)) * z_b);
}
model {
  a_bar ~ std_normal();
  b_bar ~ std_normal();
  tau ~ exponential(1);
  target += log1m(square(rho));
  z_a ~ std_normal();
  z_b ~ std_normal();
  y ~ bernoulli_logit(a[group] + b[group] .* x);
}
generated quantities {
  matrix[2, 2] Rho = [[1, rho], [rho, 1]];
}
