// The actors differ much and are centred; the blocks hardly differ and are not.
data {
  int N, N_actor, N_block, N_treatment;
  array[N] int y, actor, block, treatment;
}
parameters {
  real a_bar;
  real<lower=0> sigma_a, sigma_g;
  vector[N_actor] a;
  vector[N_block] z;
  vector[N_treatment] b;
}
transformed parameters {
  vector[N_block] g = sigma_g * z;
}
model {
  a_bar ~ normal(0, 1.5);
  sigma_a ~ exponential(1);
  sigma_g ~ exponential(1);
  a ~ normal(a_bar, sigma_a);
  z ~ std_normal();
  b ~ normal(0, 0.5);
  y ~ bernoulli_logit(a[actor] + g[block] + b[treatment]);
}
