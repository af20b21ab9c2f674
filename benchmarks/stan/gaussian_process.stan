data {
  int N;
  vector[N] y, x;
  matrix[N, N] D;
}
transformed data {
  matrix[N, N] squares = square(D);
}
parameters {
  real a, b;
  real<lower=0> etasq, rhosq, noise;
}
model {
  a ~ std_normal();
  b ~ std_normal();
  etasq ~ exponential(1);
  rhosq ~ lognormal(-1, 1);
  noise ~ exponential(2);
  y ~ multi_normal(a + b * x, add_diag(etasq * exp(-rhosq * squares), noise));
}
