"""Likelihoods with the group effects or the hidden states integrated out, for many hyperparameters at once.

A Gaussian structure is y = a + b*x + e, where e has a covariance V that depends on a few scales. It is a function from
those scales to log det V and the Gram matrix C' inv(V) C of the columns C = (1, x, y).
"""

from functools import cache

import numpy as np
from scipy import interpolate, special


def centred_columns(x, y):
    """The columns (1, x, y), centred on their first row."""
    # A Gram matrix would lose digits to data far from zero, or to the first row of a series with almost no noise.
    return np.column_stack([np.ones(len(y)), x - x[0], y - y[0]])


def integrate_line(log_det, gram, x_origin, y_origin, intercept_prior, slope_prior):
    """The log likelihood with a and b integrated over normal priors (mean, sd), and the (mean, sd) of each."""
    # Rounding could make a sum of squares negative at absurdly small scales, and so invent a peak there.
    gram = gram * (1 + 1e-12 * np.eye(3))
    (a_centre, a_sd), (b_centre, b_sd), weight = intercept_prior, slope_prior, gram[:, 0, 0]
    x_shift, y_shift = gram[:, 0, 1] / weight, gram[:, 0, 2] / weight
    xx = gram[:, 1, 1] - weight * x_shift**2
    xy = gram[:, 1, 2] - weight * x_shift * y_shift
    yy = gram[:, 2, 2] - weight * y_shift**2
    # Given b, the data measure a - a_centre as gap - b*lever, with variance 1/weight.
    lever, gap, variance = x_origin + x_shift, y_origin + y_shift - a_centre, 1 / weight + a_sd**2
    precision = xx + lever**2 / variance + b_sd**-2
    b = (xy + lever * gap / variance + b_centre / b_sd**2) / precision
    squares = yy - 2 * b * xy + b**2 * xx + (gap - b * lever) ** 2 / variance + ((b - b_centre) / b_sd) ** 2
    log_likelihood = -(log_det + np.log(weight * variance * precision) + squares) / 2
    trust = a_sd**2 / variance
    a_moments = a_centre + trust * (gap - b * lever), np.sqrt(trust / weight + (trust * lever) ** 2 / precision)
    return log_likelihood, a_moments, (b, precision**-0.5)


def group_means(columns, group):
    """Each row replaced by the mean of its group."""
    sums = np.column_stack([np.bincount(group, column) for column in columns.T])
    return (sums / np.bincount(group)[:, None])[group]


def _from_strata(strata):
    """The structure whose covariance has fixed eigenspaces, as in the analysis of variance.

    A stratum is the columns' projection on an eigenspace, its dimension, and the multiple of each variance that its
    eigenvalue holds. The last multiple is of 1, for variances that are known.
    """
    projections, dimensions, multiples = zip(*strata, strict=True)
    grams = np.array([(projection.T @ projection).ravel() for projection in projections])
    dimensions, multiples = np.array(dimensions, float), np.array(multiples, float)

    def structure(*sds):
        eigenvalues = np.column_stack([*sds, np.ones_like(sds[0])]) ** 2 @ multiples.T
        return np.log(eigenvalues) @ dimensions, ((1 / eigenvalues) @ grams).reshape(-1, 3, 3)

    return structure


def one_way(columns, group):
    """Random intercepts. The scales are the residual's and the groups'."""
    means, sizes = group_means(columns, group), np.bincount(group)
    between = [(means[sizes[group] == n], np.sum(sizes == n), (1, n, 0)) for n in np.unique(sizes)]
    return _from_strata([(columns - means, len(group) - len(sizes), (1, 0, 0)), *between])


def known_errors(columns, errors):
    """A meta-analysis. The scale is that between studies."""
    return _from_strata([(row[None], 1, (1, error**2)) for row, error in zip(columns, errors, strict=True)])


def nested(columns, outer, inner):
    """Inner groups that are equally large within each outer one. The scales are residual, outer and inner."""
    outer_means, inner_means = group_means(columns, outer), group_means(columns, inner)
    strata = [(columns - inner_means, len(inner) - inner.max() - 1, (1, 0, 0, 0))]
    for label in range(outer.max() + 1):
        rows = outer == label
        count = len(np.unique(inner[rows]))
        strata.append(((inner_means - outer_means)[rows], count - 1, (1, 0, rows.sum() / count, 0)))
        strata.append((outer_means[rows], 1, (1, rows.sum(), rows.sum() / count, 0)))
    return _from_strata(strata)


def crossed(columns, first, second):
    """Two groupings with equally many rows for each pair of labels. The scales are residual, first and second."""
    rows, first_count, second_count = len(columns), first.max() + 1, second.max() + 1
    grand = np.tile(columns.mean(0), (rows, 1))
    by_first, by_second = group_means(columns, first) - grand, group_means(columns, second) - grand
    return _from_strata(
        [
            (columns - grand - by_first - by_second, rows - first_count - second_count + 1, (1, 0, 0, 0)),
            (by_first, first_count - 1, (1, rows / first_count, 0, 0)),
            (by_second, second_count - 1, (1, 0, rows / second_count, 0)),
            (grand, 1, (1, rows / first_count, rows / second_count, 0)),
        ]
    )


def random_slopes(columns, group, x):
    """Independent intercepts and slopes on x. The scales are the residual's, the intercepts' and the slopes'."""
    sizes = np.bincount(group)
    means, x_means = group_means(columns, group), np.bincount(group, x) / sizes
    deviation = x - x_means[group]
    spreads = np.bincount(group, deviation**2)
    levels = means[np.unique(group, return_index=True)[1]]
    slopes = np.column_stack([np.bincount(group, deviation * column) for column in (columns - means).T])
    slopes /= spreads[:, None]
    residuals = columns - means - deviation[:, None] * slopes[group]

    def products(left, right):
        return (left[:, :, None] * right[:, None, :]).reshape(-1, 9)

    def structure(residual_sd, intercept_sd, slope_sd):
        # Each group's mean and least-squares slope are bivariate normal, and independent of its residuals.
        noise, shared = residual_sd[:, None] ** 2, slope_sd[:, None] ** 2
        level_noise, slope_noise = intercept_sd[:, None] ** 2 + noise / sizes, noise / spreads
        det = level_noise * (shared + slope_noise) + x_means**2 * shared * slope_noise
        gram = ((shared + slope_noise) / det) @ products(levels, levels)
        gram += ((level_noise + x_means**2 * shared) / det) @ products(slopes, slopes)
        gram -= (x_means * shared / det) @ (products(levels, slopes) + products(slopes, levels))
        gram += (residuals.T @ residuals).ravel() / noise
        return np.log(det).sum(1) + (len(x) - 2 * len(sizes)) * np.log(noise[:, 0]), gram.reshape(-1, 3, 3)

    return structure


def kalman_filter(columns, noise_sd, step_sd, rho, first_variance):
    """The log determinant and Gram matrix of a hidden AR(1) series that is seen with noise at every step."""
    noise, step, variance = noise_sd**2, step_sd**2, first_variance
    state, log_det, scores = np.zeros((3, len(noise))), 0, np.empty((len(columns), 3, len(noise)))
    for time, row in enumerate(columns):
        innovation, total = row[:, None] - state, variance + noise
        scores[time], log_det = innovation / np.sqrt(total), log_det + np.log(total)
        state = rho * (state + variance / total * innovation)
        variance = rho**2 * variance * noise / total + step
    return log_det, np.einsum("tip,tjp->pij", scores, scores)


def count_intercepts(y, trials, x, group, refinement=1):
    """The log likelihood of (a, b, sd) for counts whose linear predictor is u[group] + b*x, with u ~ normal(a, sd).

    They are Poisson with a log link if `trials` is None, and otherwise binomial with a logit link. Each group's
    likelihood is tabulated over u, on a grid that resolves the sharpest of them.
    """
    members = 1.0 * (group == np.arange(group.max() + 1)[:, None])
    totals = members @ y
    information = totals if trials is None else totals * (1 - totals / (members @ trials))
    step = min(0.8 / np.sqrt(information.max() + 1), 0.25) / refinement
    effects = np.arange(-14, 16, step)
    nodes, node_weights = special.roots_hermitenorm(9 * refinement)

    @cache
    def table(b):
        if trials is None:
            cumulants = np.exp(effects)[:, None] * (members @ np.exp(b * x))
        else:
            cumulants = np.log1p(np.exp(effects)[:, None] * np.exp(b * x)) @ (members * trials).T
        logs = np.maximum(effects[:, None] * totals + b * (members @ (x * y)) - cumulants, -1e12)
        tops = logs.max(0)
        # The floor keeps products clear of subnormal numbers, which are slow.
        return interpolate.CubicSpline(effects, logs - tops), np.exp(np.maximum(logs - tops, -300)), tops.sum()

    def at_one_slope(b, a, sd):
        spline, likelihoods, top = table(b)
        narrow, integrals = sd < step, np.empty((len(a), len(members)))
        # A normal that falls between the grid's points is integrated by Gauss-Hermite instead.
        logs = spline(np.clip(a[narrow, None] + sd[narrow, None] * nodes, effects[0], effects[-1]))
        integrals[narrow] = node_weights @ np.exp(np.clip(logs, -600, 1)) / np.sqrt(2 * np.pi)
        a, sd = a[~narrow, None], sd[~narrow, None]
        kernel = np.exp(np.maximum(-(((effects - a) / sd) ** 2) / 2, -300))
        # A group with no events, or no failures, has a likelihood that stays level beyond the grid.
        tails = special.ndtr((effects[0] - step / 2 - a) / sd) * likelihoods[0]
        tails += special.ndtr((a - effects[-1] - step / 2) / sd) * likelihoods[-1]
        integrals[~narrow] = kernel @ likelihoods * step / (sd * np.sqrt(2 * np.pi)) + tails
        return top + np.log(integrals).sum(1)

    def log_likelihood(a, b, sd):
        result = np.empty(len(a))
        for slope in np.unique(b):
            result[b == slope] = at_one_slope(slope, a[b == slope], sd[b == slope])
        return result

    return log_likelihood
