"""A tiny model of each feature of the language, with simulated data. `make.py` saves a fit of each."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse


class Case(NamedTuple):
    model: str
    data: Any
    # The rows to predict. By default they are those of `data`, last first.
    new: Any = None
    methods: str = "nuts"
    options: Any = None


numbers = np.random.default_rng(1)
ROWS = pd.DataFrame(
    {
        "y": numbers.normal(1, 1, 6), "x": numbers.normal(0, 1, 6), "g": [1, 2, 3] * 2, "h": [2, 3, 4] * 2,
        "two": [1, 2] * 3,
        "k": pd.Categorical([1, 2, 3] * 2, [3, 1, 2]), "day": pd.to_datetime(["2020-03-01", "2020-03-02"] * 3),
        "grade": pd.Categorical(["low", "high", "mid"] * 2, ["low", "mid", "high"], ordered=True),
        "t": range(1, 7), "n": [2, 0, 3, 1, 4, 2], "yes": [1, 0, 0, 1, 0, 1], "u": [0.5, -1, 2] * 2,
        "span": [1.2, 0.4, 2.5, 0.9, 3.1, 1.7], "dose": [0, 1, 2] * 2, "wide": [0, 2, 5] * 2,
        "spare": pd.Categorical([1, 2, 3] * 2, [0, 1, 2, 3, 4]),
    }
)  # fmt: skip
PLAIN = {name: ROWS[name].to_numpy() for name in ("y", "x", "g", "two", "t", "n")}
SHUFFLED = ROWS.iloc[[3, 0, 5, 1, 4, 2]].reset_index(drop=True)
GAPS = ROWS.assign(x=ROWS.x.mask(ROWS.t == 2), yes=ROWS.yes.mask(ROWS.t == 3), y2=ROWS.y.mask(ROWS.t == 4))
PANEL = ROWS.assign(g=[1, 1, 1, 2, 2, 2], t=[1, 2, 3] * 2)
RAGGED = ROWS.assign(g=[1, 1, 1, 1, 2, 2], t=[1, 2, 3, 4, 1, 2])
DISTANCES = np.abs(np.subtract.outer([0.0, 1, 3], [0.0, 1, 3]))
NEIGHBOURS = np.array([[0.0, 1, 0], [1, 0, 1], [0, 1, 0]])
MATRIX = ROWS[["x", "u"]].set_axis(["bmi", "age"], axis=1)
GROUPS = {"g": [3, 1]}

NORMAL = "y ~ dnorm(mu, 1); mu <- "
A, B, Q = "; a ~ dnorm(0, 1)", "; b ~ dnorm(0, 1)", "; q ~ dlnorm(0, 0.3)"
WALK = NORMAL + "w[g, t]; w[g, t] ~ dnorm(w[g, t - 1], 1)"
ORDERED = " ~ dordlogit(mu, cut); mu <- b*x; cut ~ dnorm(0, 1)" + B
BOTH, EVERY = "nuts quap", "nuts quap grid"

FEATURES = {
    "line": Case(
        "y ~ dnorm(mu, q); mu <- b*(x - mean(x)); gq> twice <- 2*b" + B + Q, ROWS, methods=EVERY + " auto"
    ),
    "bounded": Case(NORMAL + "a + b*x" + B, ROWS, options={"start": {"a": 1}, "constraints": {"a": "lower=0"}}),
    "counts": Case("n ~ dpois(mu); log(mu) <- a[grade]; a[grade] ~ dnorm(0, 1)", ROWS, methods=BOTH),
    "groups": Case(NORMAL + "a[g]; a[g] ~ dnorm(b*u, q)" + B + Q, ROWS, methods="nuts auto"),
    "crossed": Case(NORMAL + "a[g, two]; a[g, two] ~ dnorm(0, 1)", ROWS),
    "sum_to_zero": Case(NORMAL + "a[g]; sum_to_zero[g]:a ~ dnorm(0, 1)", ROWS, methods=BOTH),
    "correlated": Case(
        NORMAL + "a[g] + b[g]*x; c(a, b)[g] ~ multi_normal(c(0, 0), Rho, c(1, 1)); Rho ~ dlkjcorr(4)", ROWS,
        methods=BOTH,
    ),
    "non_centred": Case(
        NORMAL + "v[g, 1] + v[g, 2]*x; transpars> matrix[g, 2]:v <- compose_noncentered(s, L, z); "
        "matrix[2, g]:z ~ dnorm(0, 1); vector[2]:s ~ dexp(1); cholesky_factor_corr[2]:L ~ lkj_corr_cholesky(2)", ROWS
    ),
    "half_cauchy": Case("y ~ dnorm(mu, s); mu <- b*x; s ~ dcauchy(0, 1)" + B, ROWS, methods="quap"),
    "process": Case(
        NORMAL + "f[g]; vector[3]:f ~ multi_normal(0, K); K <- cov_GPL2(D, q, 0.5, 0.01)" + Q,
        PLAIN | {"D": DISTANCES}, GROUPS,
    ),
    "process_by_row": Case(
        NORMAL + "f[t]; vector[6]:f ~ multi_normal(0, K); K <- cov_GPL2(D, q, 0.5, 0.01)" + Q,
        PLAIN | {"D": np.abs(np.subtract.outer(PLAIN["x"], PLAIN["x"]))}, {"t": [5, 2]},
    ),
    "map": Case(NORMAL + "f[g]; f[g] ~ dicar(A, q)" + Q, PLAIN | {"A": NEIGHBOURS}, GROUPS),
    "sparse_map": Case(NORMAL + "f[g]; f[g] ~ dicar(A, q)" + Q, PLAIN | {"A": sparse.csr_array(NEIGHBOURS)}, GROUPS),
    "smooth": Case(NORMAL + "a + smooth(x, q, k = 4)" + A + Q, ROWS, methods=BOTH),
    "spline": Case(NORMAL + "bs(x, 4) %*% b" + B, ROWS, methods=BOTH),
    "polynomial": Case(NORMAL + "poly(x, 2) %*% b" + B, ROWS, methods="quap"),
    "measurement_error": Case(NORMAL + "b*z[i]; x ~ dnorm(z, 0.5); vector[6]:z ~ dnorm(0, 1)" + B, ROWS),
    "two_outcomes": Case(NORMAL + "b*x; n ~ dpois(exp(a + u))" + A + B, ROWS, methods="quap"),
    "multivariate": Case("c(y, x) ~ multi_normal(c(mu, a), R, c(1, 1)); mu <- b*u; R ~ dlkjcorr(2)" + A + B, ROWS),
    "mixture": Case(
        "y ~ custom(log_mix(0.3, normal_lpdf(!Y | mu, 1), normal_lpdf(!Y | 0, 2))); mu <- b*x" + B, ROWS, methods=BOTH
    ),
    "categories": Case("g ~ dcategorical(mu); mu <- softmax(a*x, b*x, 0)" + A + B, ROWS, methods=BOTH),
    "text_categories": Case("grade ~ dcategorical(w); simplex[3]:w ~ ddirichlet(c(2, 2, 2))", ROWS, methods=BOTH),
    "ordered_predictor": Case(
        NORMAL + "b*sum(d[1:g]); d <- append_row(0, w); simplex[2]:w ~ ddirichlet(c(2, 2))" + B, ROWS
    ),
    "censoring": Case("span ~ dexp(1/mu) & censored(right = yes == 0); log(mu) <- b*x" + B, ROWS, methods=EVERY),
    "censoring_by_hand": Case(
        "span | yes == 1 ~ dexp(mu); span | yes == 0 ~ custom(exponential_lccdf(!Y | mu)); log(mu) <- b*x" + B, ROWS
    ),
    "weights": Case("y ~ dnorm(mu, 1) & weights(n); mu <- b*x" + B, ROWS, methods=BOTH),
    "imputation": Case(NORMAL + "b*x; x ~ dnorm(a, 1)" + A + B, GAPS, ROWS),
    "discrete_imputation": Case(NORMAL + "b*yes; yes ~ dbern(p); p ~ dbeta(2, 2)" + B, GAPS, ROWS),
    "discrete": Case(
        "yes ~ dbern(mu); mu <- z[g]*p; z[g] ~ dbern(0.6); p ~ dbeta(2, 2); gq> present <- sum(z)", ROWS, methods=EVERY
    ),
    "change_point": Case(NORMAL + "t >= when; when ~ discrete_range(1, 6)", ROWS),
    "chain": Case(
        NORMAL + "m[z[t]]; z[1] ~ dcategorical(c(0.5, 0.5)); z[t] ~ dcategorical(P[z[t - 1], ]); "
        "simplex[2]:P[K] ~ ddirichlet(c(2, 2)); ordered[2]:m ~ dnorm(0, 2)", PLAIN | {"K": 2}, {"t": [2, 5]}
    ),
    "equation": Case(NORMAL + "H; d(H)/d(t) <- -q*H; H[0] ~ dlnorm(0, 0.5)" + Q, ROWS, methods=EVERY),
    "nonlinear_equation": Case(
        NORMAL + "H; d(H)/d(t) <- q*H*(1 - H); H[0] <- 0.1; gq> level <- H" + Q, ROWS, methods="quap"
    ),
    "hidden_state": Case(NORMAL + "w[t]; w[t] ~ dnorm(w[t - 1], q); w[1] ~ dnorm(0, 1)" + Q, SHUFFLED, methods=BOTH),
    "recursion": Case(NORMAL + "m[t]; m[t] <- b*m[t - 1] + x; m[1] ~ dnorm(0, 1)" + B, SHUFFLED, methods=BOTH),
    "lagged_outcome": Case(NORMAL + "b*y[t - 1]" + B, SHUFFLED, methods=BOTH),
    "lagged_in_groups": Case(NORMAL + "b*y[g, t - 1] + a*log(span[g, t - 1])" + A + B, RAGGED),
    "lag_window": Case(NORMAL + "b*sum(x[(t - 2):(t - 1)])" + B, SHUFFLED, methods="quap"),
    "missing_step": Case("y2 ~ dnorm(mu, 1); mu <- b*y2[t - 1]" + B, GAPS),
}  # fmt: skip

# These are on each side of a rule that changed after version 2.
AFTER_VERSION_2 = {
    "group_value": Case(NORMAL + "b*u[g]" + B, ROWS, methods="quap"),
    "lookup": Case(NORMAL + "b*u[g]" + B, PLAIN | {"u": [0.5, -1, 2]}, GROUPS, "quap"),
    "lookup_or_group_value": Case(
        NORMAL + "u[g]*b[1] + b[2]" + B, PLAIN | {"u": ROWS.u.to_numpy(), "g": [2, 3, 1] * 2}, GROUPS, BOTH
    ),
    "scores_by_row": Case("two ~ dcategorical(mu); mu <- softmax(c(0, b*x))" + B, ROWS),
    "scores_or_vector": Case("two ~ dcategorical(mu); mu <- softmax(c(0, b*x))" + B, PLAIN, methods=BOTH),
    "own_prior": Case(NORMAL + "d[dose]; d[0] ~ dnorm(0, 0.1); d[dose] ~ dnorm(0, 1)", ROWS, methods=BOTH),
    "own_prior_with_gaps": Case(NORMAL + "d[wide]; d[0] ~ dnorm(0, 0.1); d[wide] ~ dnorm(0, 1)", ROWS, methods=BOTH),
    "own_prior_and_step": Case(NORMAL + "d[dose]*u[1]; d[0] ~ dnorm(0, 0.1); d[dose] ~ dnorm(0, 1)", ROWS),
    "steps_in_order": Case(NORMAL + "b*x[pmax(t - 1, 1)]" + B, ROWS, ROWS, BOTH),
    "steps_shuffled": Case(NORMAL + "b*x[pmax(t - 1, 1)]; gq> twice <- 2*b" + B, SHUFFLED, methods=EVERY),
    "steps_defined": Case(
        "g ~ dordlogit(mu, cut); mu <- b[1]*x[last] + b[2]*u; last <- pmax(t - 1, 1); cut ~ dnorm(0, 1)" + B, SHUFFLED,
        methods="quap",
    ),
    "steps_and_switches": Case(
        NORMAL + "z[g] + b*x[pmax(t - 1, 1)]; z[g] ~ dbern(0.5)" + B, SHUFFLED, methods="quap"
    ),
    "logged_lag_in_order": Case("y | t > 1 ~ dnorm(mu, 1); mu <- b*log(span)[pmax(t - 1, 1)]" + B, ROWS, ROWS),
    "logged_lag_shuffled": Case("y | t > 1 ~ dnorm(b*log(span)[t - 1], 1)" + B, SHUFFLED),
    "lead_shuffled": Case("y | t < 6 ~ dnorm(b*x[t + 1], 1)" + B, SHUFFLED),
    "equal_series": Case(WALK + "; w[g, 1] ~ dnorm(0, 1)", PANEL, methods=BOTH),
    "unequal_series": Case(WALK + "; w[g, 1] ~ dnorm(0, 1)", RAGGED, methods=BOTH),
    "unequal_chains": Case(
        NORMAL + "b*z[g, t]; z[g, 1] <- 1; z[g, t] ~ dbern(0.2 + 0.6*z[g, t - 1])" + B, RAGGED
    ),
    "known_start": Case(NORMAL + "w[t]; w[t] ~ dnorm(w[t - 1], q); w[1] <- 0" + Q, ROWS, methods=BOTH),
    "known_start_on_grid": Case(NORMAL + "w[t]; w[t] ~ dnorm(w[t - 1], 1); w[1] <- 0", ROWS[:2], methods="grid"),
    "known_starts": Case(WALK + "; w[g, 1] <- 0.5", RAGGED, methods=BOTH),
    "plain_matrix": Case(NORMAL + "X %*% b" + B, PLAIN | {"X": MATRIX.to_numpy()}, {"X": [[1.0, 2], [3, 4]]}),
    "labelled_matrix": Case(
        NORMAL + "X %*% b" + B, {"y": ROWS.y, "X": MATRIX}, {"X": MATRIX[["age", "bmi"]][:2]}, EVERY
    ),
    "wide_simplex": Case("g ~ dcategorical(w); simplex[3]:w ~ dunif(0, 1)", ROWS),
    "narrow_simplex": Case("g ~ dcategorical(w); simplex[3]:w ~ dunif(0, 0.5)", ROWS, methods=BOTH),
    "half_step": Case("y | t > 1 ~ dnorm(mu, 1); mu <- b*x[t %/% 2]" + B, SHUFFLED, methods="quap"),
    "modelled_group_value": Case(NORMAL + "a[g]; a[g] ~ dnorm(u, 1); u ~ dnorm(b, 1)" + B, ROWS, methods="quap"),
    "censored_blank": Case("y2 ~ dnorm(mu, 1) & censored(left = t == 4); mu <- b*u" + B, GAPS, ROWS),
}  # fmt: skip

# Most of these are refused, or mean something else, after version 1.
AFTER_VERSION_1 = {
    "signed_scale": Case(NORMAL + "z[g]*s; z[g] ~ dnorm(0, 1); s ~ dnorm(0, 1)", ROWS),
    "lme4_term": Case(NORMAL + "a + (1|g)" + A, ROWS),
    "row_lookup": Case(NORMAL + "b*x[g]" + B, ROWS),
    "other_index": Case(NORMAL + "b[h]; b[g] ~ dnorm(0, 1)", ROWS),
    "condition": Case("y | g - 1 ~ dnorm(mu, 1); mu <- b*x" + B, ROWS),
    "count_as_test": Case(NORMAL + "ifelse(n, a, b)" + A + B, ROWS, methods="quap"),
    "as_long_as_rows": Case("two ~ dcategorical(mu); mu <- softmax(c(0, b)); vector[6]:b ~ dnorm(0, 1)", ROWS),
    "summed_density": Case(NORMAL + "a + sum(normal_lpdf(v | 0, 1)); vector[2]:v ~ dnorm(0, 1)" + A, ROWS),
    "vector_density": Case(NORMAL + "sum(exp(normal_lpdf(v | 0, 1))); vector[2]:v ~ dnorm(0, 1)", ROWS),
    "transposed": Case(NORMAL + "sum(t(v)*v); vector[2]:v ~ dnorm(0, 1)", ROWS),
    "outer_product": Case(NORMAL + "sum(v*t(v)); vector[2]:v ~ dnorm(0, 1)", ROWS),
    "row_vector": Case(NORMAL + "sum(v*w); vector[2]:v ~ dnorm(0, 1); row_vector[2]:w ~ dnorm(0, 1)", ROWS),
    "levels": Case("k" + ORDERED, ROWS),
    "unused_levels": Case("spare" + ORDERED, ROWS, methods="quap"),
    "ordered_text": Case("grade" + ORDERED, ROWS),
    "group_cutpoints": Case(
        "g ~ dordlogit(mu, c(lo[two], hi[two])); mu <- b*x; lo[two] ~ dnorm(-1, 0.3); hi[two] ~ dnorm(1, 0.3)" + B, ROWS
    ),
    "labels": Case(NORMAL + "a[day] + b[grade]; a[day] ~ dnorm(0, 1); b[grade] ~ dnorm(0, 1)", ROWS),
    "hidden_column": Case(NORMAL + "b*h; h <- 2*x" + B, ROWS),
    "lag_by_row": Case("y | t > 1 ~ dnorm(b*x[t - 1], 1)" + B, SHUFFLED, methods="quap"),
    "lag_in_order": Case("y | t > 1 ~ dnorm(b*x[t - 1], 1)" + B, ROWS, methods="quap"),
}  # fmt: skip

CASES = FEATURES | AFTER_VERSION_2 | AFTER_VERSION_1
