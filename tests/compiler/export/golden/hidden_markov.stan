// Written by bayesdsl. Its data comes from standata.
// Discrete unknowns are summed out, so there are no draws of z.
functions {
  real safe_bernoulli_lpmf(int y, real p) {
    if (y < 0 || y > 1) {
      return negative_infinity();
    }
    if (p == 0) {
      if (y == 0) {
        return 0;
      }
      return negative_infinity();
    }
    if (p == 1) {
      if (y == 1) {
        return 0;
      }
      return negative_infinity();
    }
    return bernoulli_lpmf(y | p);
  }
  // As log_sum_exp, whose gradient is not a number if every term is impossible.
  real log_sum_possible(vector terms) {
    return max(terms) == negative_infinity() ? negative_infinity() : log_sum_exp(terms);
  }
}
data {
  int<lower=0> N_level_free;
  int<lower=0> N_t;  // steps of t
  int<lower=0> N_g;  // labels of g: 1 = north, 2 = south and 3 = west
  int<lower=0> N;  // rows
  array[N_level_free] int<lower=1, upper=N_t> level_free_at;  // the places in level of level_free
  vector[N] y;
  array[N] int<lower=1, upper=N_g> g;
  array[N] int<lower=1, upper=N_t> t;
}
parameters {
  real<lower=0, upper=1> stay;
  vector[N_level_free] level_free;
  real<lower=0> q;
  ordered[2] mu;
}
transformed parameters {
  vector[N_t] level;
  level[level_free_at] = level_free;
  level[1] = 0;
}
model {
  level[2:N_t] ~ normal(level[1:(N_t - 1)], q);
  mu ~ normal(0, 2);
  stay ~ beta(2, 2);
  q ~ exponential(1);
  // z summed out, by the forward algorithm
  {
    // the log density of each unit's terms, for each value
    array[N_g, N_t] vector[2] z_lp = rep_array(rep_vector(0, 2), N_g, N_t);
    // the same for the terms that also depend on the step before
    array[N_g, N_t] matrix[2, 2] z_step_lp = rep_array(rep_matrix(0, 2, 2), N_g, N_t);
    for (z in 0:1) {
      for (j in 1:N_g) {
        z_lp[j, 1, z + 1] += bernoulli_lpmf(z | 0.5);
      }
      for (n in 1:N) {
        z_lp[g[n], t[n], z + 1] += normal_lpdf(y[n] | mu[z + 1] + level[t[n]], 1);
      }
      for (z_before in 0:1) {
        for (j in 1:N_g) {
          for (step in 2:N_t) {
            z_step_lp[j, step, z_before + 1, z + 1] += safe_bernoulli_lpmf(z | z_before * stay);
          }
        }
      }
    }
    for (j in 1:N_g) {
      vector[2] forward = z_lp[j, 1];
      for (step in 2:N_t) {
        vector[2] previous = forward;
        for (k in 1:2) {
          forward[k] = log_sum_possible(previous + z_step_lp[j, step, :, k]) + z_lp[j, step, k];
        }
      }
      target += log_sum_exp(forward);
    }
  }
}
