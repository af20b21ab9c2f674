// Non-centred, as brms writes a smooth.
data {
  int N;
  array[N] int y;
  matrix[N, 38] X;
}
parameters {
  real a, smooth_x_slope, smooth_z_slope;
  real<lower=0> s1, s2;
  vector[18] smooth_x_curves, smooth_z_curves;
}
model {
  a ~ normal(0, 2);
  s1 ~ exponential(1);
  s2 ~ exponential(1);
  smooth_x_slope ~ student_t(3, 0, 2.5);
  smooth_z_slope ~ student_t(3, 0, 2.5);
  smooth_x_curves ~ std_normal();
  smooth_z_curves ~ std_normal();
  y ~ poisson_log_glm(X, a, append_row(append_row(smooth_x_slope, s1 * smooth_x_curves),
                                       append_row(smooth_z_slope, s2 * smooth_z_curves)));
}
