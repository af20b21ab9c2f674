// Vectorised, with the sites where the species was found apart from those where it was not.
data {
  int F, U, V;
  array[F * V] int seen;
  matrix[F * V, 1] wind;
  vector[F] cover;
  matrix[U, V] wind_unseen;
  vector[U] cover_unseen;
}
parameters {
  real a, b, c0, c1;
}
model {
  vector[U] present = a + b * cover_unseen;
  vector[U] missed = -log1p_exp(c0 + c1 * wind_unseen) * rep_vector(1, V);
  [a, b, c0, c1] ~ normal(0, 1.5);
  1 ~ bernoulli_logit(a + b * cover);
  seen ~ bernoulli_logit_glm(wind, c0, [c1]');
  target += log1p_exp(present + missed) - log1p_exp(present);
}
generated quantities {
  array[U] int z = bernoulli_logit_rng(a + b * cover_unseen - log1p_exp(c0 + c1 * wind_unseen) * rep_vector(1, V));
}
