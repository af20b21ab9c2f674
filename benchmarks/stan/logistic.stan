data {
  int N;
  array[N] int y;
  matrix[N, 5] X;
}
parameters {
  real a;
  vector[5] slopes;
}
model {
  a ~ normal(0, 1.5);
  slopes ~ std_normal();
  y ~ bernoulli_logit_glm(X, a, slopes);
}
