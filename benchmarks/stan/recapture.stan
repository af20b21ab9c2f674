// Up to its last sighting a bird is alive, and the chance of not seeing it again has a closed form.
data {
  int N, T, sightings;
  array[N] int last;
  vector[N] weight;
}
transformed data {
  vector[N] survived = to_vector(last) - 1;
  vector[N] left = T - to_vector(last);
  real missed = sum(last) - sightings;
}
parameters {
  real a, b;
  real<lower=0, upper=1> p;
}
model {
  vector[N] log_phi = log_inv_logit(a + b * weight);
  vector[N] phi = exp(log_phi);
  vector[N] unseen_to_end = exp(left .* (log_phi + log1m(p)));
  [a, b] ~ normal(0, 1.5);
  target += dot_product(survived, log_phi) + sightings * log(p) + missed * log1m(p);
  target += log((1 - phi) .* (1 - unseen_to_end) ./ (1 - phi * (1 - p)) + unseen_to_end);
}
generated quantities {
  array[N] int lived = last;
  for (n in 1:N) {
    int left_over = T - last[n];
    real phi = inv_logit(a + b * weight[n]);
    vector[left_over + 1] logs = linspaced_vector(left_over + 1, 0, left_over) * (log(phi) + log1m(p));
    logs[1:left_over] += log1m(phi);
    lived[n] += categorical_logit_rng(logs) - 1;
  }
}
