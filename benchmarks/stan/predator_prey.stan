functions {
  vector rates(real t, vector z, real a, real b, real e, real g) {
    return [(a - b * z[2]) * z[1], (e * z[1] - g) * z[2]]';
  }
}
data {
  int N;
  array[N] real year, hare, lynx;
}
parameters {
  real<lower=0> a, b, e, g, H0, L0, s1, s2;
}
model {
  array[N] vector[2] z = ode_rk45(rates, [H0, L0]', 0, year, a, b, e, g);
  [H0, L0] ~ lognormal(log(10), 1);
  [a, g] ~ lognormal(-0.4, 0.3);
  [b, e] ~ lognormal(-3.5, 0.5);
  [s1, s2] ~ lognormal(-1, 1);
  hare ~ lognormal(log(z[:, 1]), s1);
  lynx ~ lognormal(log(z[:, 2]), s2);
}
