// Centred, since each ward's rows say more than its prior. The Weibull's density and its tail share the cumulative
// hazard, so each row needs one exp, which is quicker than weibull_lpdf and weibull_lccdf.
data {
  int N, N_ward;
  array[N] int ward, died;
  vector[N] days, x;
}
transformed data {
  vector[N] log_days = log(days);
  vector[N] event = to_vector(died);
  real deaths = sum(event);
}
parameters {
  real a0, b;
  real<lower=0> k, tau;
  vector[N_ward] a;
}
model {
  vector[N] log_hazard = k * (log_days - a[ward] - b * x);
  a0 ~ normal(2, 1);
  b ~ std_normal();
  k ~ lognormal(0, 0.5);
  tau ~ exponential(2);
  a ~ normal(a0, tau);
  target += deaths * log(k) + dot_product(event, log_hazard) - sum(exp(log_hazard));
}
