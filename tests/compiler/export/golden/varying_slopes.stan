// Written by bayesdsl. Its data comes from standata.
data {
  int<lower=0> N_g;  // labels of g: 1 = north, 2 = south and 3 = west
  int<lower=0> N;  // rows
  array[N] int<lower=0> seen;
  array[N] int<lower=1, upper=N_g> g;
  vector[N] x;
  real mean_x;  // mean(x), as it was fitted
}
parameters {
  real a0;
  corr_matrix[2] Rho;
  vector<lower=0>[2] tau;
  array[N_g] vector[2] a_b_z;  // standard scores, of which a_b is made
}
transformed parameters {
  array[N_g] vector[2] a_b;
  {
    matrix[2, 2] a_b_factor = cholesky_decompose(quad_form_diag(Rho, tau));
    for (j in 1:N_g) {
      a_b[j] = [a0, 0]' + a_b_factor * a_b_z[j];
    }
  }
  vector[N_g] a = to_vector(a_b[:, 1]);
  vector[N_g] b = to_vector(a_b[:, 2]);
}
model {
  vector[N] logit_p = a[g] + b[g] .* (x - mean_x);
  for (j in 1:N_g) {
    a_b_z[j] ~ std_normal();
  }
  a0 ~ normal(0, 1.5);
  tau ~ exponential(1);
  Rho ~ lkj_corr(2);
  seen ~ bernoulli_logit(logit_p);
}
generated quantities {
  real gap = a[1] - a[2];
}
