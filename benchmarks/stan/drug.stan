// The closed form; and centred, since each subject's levels say more than its prior.
data {
  int N, N_id;
  array[N] int id;
  vector[N] level, hour;
}
parameters {
  real m;
  real<lower=0> ka, tau, s;
  vector<lower=0>[N_id] ke;
}
model {
  vector[N] k = ke[id];
  m ~ normal(-1.5, 0.5);
  ka ~ lognormal(0, 0.5);
  tau ~ exponential(3);
  s ~ exponential(3);
  ke ~ lognormal(m, tau);
  level ~ lognormal(log(100 * ka * (exp(-k .* hour) - exp(-ka * hour)) ./ (ka - k)), s);
}
