// Written by bayesdsl. Its data comes from standata.
data {
  int<lower=0> N_g;  // labels of g: 1 = north, 2 = south and 3 = west
  int<lower=0> N;  // rows
  int<lower=0> N_wait_exact;
  int<lower=0> N_wait_right_censored;
  array[N_wait_exact] int<lower=1, upper=N> wait_exact;  // the exact rows of wait
  vector[N] wait;
  array[N] int<lower=1, upper=N_g> g;
  vector[N] x;
  // the right-censored rows of wait
  array[N_wait_right_censored] int<lower=1, upper=N> wait_right_censored;
}
parameters {
  real<lower=0> tau;
  vector<multiplier=tau>[N_g] a;
  real b;
  real<lower=0> k;
}
model {
  vector[N] scale = exp(a[g] + b * x);
  a ~ normal(0, tau);
  b ~ normal(0, 1);
  k ~ normal(1, tau) T[0, ];
  tau ~ exponential(1);
  wait[wait_exact] ~ weibull(k, scale[wait_exact]);
  target += weibull_lccdf(wait[wait_right_censored] | k, scale[wait_right_censored]);
}
