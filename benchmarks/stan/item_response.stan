// The items are centred, since each has 500 answers.
data {
  int N, N_person, N_item;
  array[N] int y, person, item;
}
parameters {
  real b_bar;
  real<lower=0> sigma_a, sigma_b;
  vector[N_person] skill;
  vector<lower=0>[N_item] a;
  vector[N_item] b;
}
model {
  b_bar ~ normal(0, 2);
  sigma_a ~ exponential(1);
  sigma_b ~ exponential(1);
  skill ~ std_normal();
  a ~ lognormal(0, sigma_a);
  b ~ normal(b_bar, sigma_b);
  y ~ bernoulli_logit(a[item] .* (skill[person] - b[item]));
}
