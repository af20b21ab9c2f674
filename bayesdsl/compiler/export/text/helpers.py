"""Functions that Stan lacks. A program gets the ones that it calls."""

from __future__ import annotations

import textwrap

from bayesdsl.compiler.export.text.code import Code, Operand, call
from bayesdsl.compiler.export.text.draft import Draft
from bayesdsl.compiler.library.kernels import JITTER


def _decay(power: str) -> str:
    return f"""
        matrix NAME(matrix distance, real height, real rate, real extra) {{
          matrix[rows(distance), cols(distance)] covariance = height * exp(-rate * {power});
          for (i in 1:rows(distance)) {{
            covariance[i, i] = height + extra;
          }}
          return covariance;
        }}"""


def _kernel(correlation: str) -> str:
    return f"""
        // The Cholesky factor of a process's covariance, from the distances over its length scale.
        matrix NAME(matrix r, real amplitude) {{
          return amplitude * cholesky_decompose(add_diag({correlation}, {JITTER}));
        }}"""


_HELPERS = {
    "cov_GPL1": _decay("distance"),
    "cov_GPL2": _decay("square(distance)"),
    "cov_Pagel": """
        matrix NAME(matrix covariance, real share) {
          return add_diag(share * covariance, (1 - share) * diagonal(covariance));
        }""",
    "exp_quad_factor": _kernel("exp(-0.5 * square(r))"),
    "exponential_factor": _kernel("exp(-r)"),
    "matern32_factor": _kernel("(1 + sqrt(3) * r) .* exp(-sqrt(3) * r)"),
    "matern52_factor": _kernel("(1 + sqrt(5) * r + 5 * square(r) / 3) .* exp(-sqrt(5) * r)"),
    "scaled_distances": """
        // The distances between places, with each coordinate in units of its own length scale.
        matrix NAME(matrix places, vector length_scale) {
          matrix[rows(places), rows(places)] r = rep_matrix(0, rows(places), rows(places));
          for (i in 2:rows(places)) {
            for (j in 1:(i - 1)) {
              r[i, j] = sqrt(dot_self((places[i] - places[j])' ./ length_scale));
              r[j, i] = r[i, j];
            }
          }
          return r;
        }""",
    "periodic_distances": """
        // The distances between places on a circle, over the length scale.
        matrix NAME(matrix places, real length_scale, real period) {
          matrix[rows(places), rows(places)] repeated = rep_matrix(places[:, 1], rows(places));
          return 2 * abs(sin(pi() * (repeated - repeated') / period)) / length_scale;
        }""",
    "cumulative_product": """
        vector NAME(vector x) {
          vector[rows(x)] product = x;
          for (i in 2:rows(x)) {
            product[i] = product[i - 1] * x[i];
          }
          return product;
        }""",
    "kronecker": """
        matrix NAME(matrix a, matrix b) {
          matrix[rows(a) * rows(b), cols(a) * cols(b)] product;
          for (i in 1:rows(a)) {
            for (j in 1:cols(a)) {
              for (k in 1:rows(b)) {
                for (l in 1:cols(b)) {
                  product[(i - 1) * rows(b) + k, (j - 1) * cols(b) + l] = a[i, j] * b[k, l];
                }
              }
            }
          }
          return product;
        }""",
    "is_among": """
        real NAME(real x, vector members) {
          return min(abs(members - x)) == 0;
        }""",
    "baseline_log_heights": """
        // A random walk whose mean is the level.
        vector NAME(real level, vector steps) {
          vector[rows(steps) + 1] walk = append_row(0, cumulative_sum(steps));
          return level + walk - mean(walk);
        }""",
    "baseline_hazard": """
        // A hazard that is linear between its knots and constant outside them, and its integral from 0.
        vector NAME(real time, vector log_heights, vector knots) {
          real height = exp(log_heights[1]);
          real total = height * fmin(time, knots[1]);
          for (k in 2:rows(knots)) {
            if (time > knots[k - 1]) {
              real elapsed = fmin(time, knots[k]) - knots[k - 1];
              real rise = (exp(log_heights[k]) - height) * elapsed / (knots[k] - knots[k - 1]);
              total += elapsed * (height + rise / 2);
              height += rise;
            }
          }
          return [height, total + height * fdim(time, knots[rows(knots)])]';
        }""",
    "log_sum_possible": """
        // As log_sum_exp, whose gradient is not a number if every term is impossible.
        real NAME(vector terms) {
          return max(terms) == negative_infinity() ? negative_infinity() : log_sum_exp(terms);
        }""",
}


def helper(draft: Draft, wanted: str, *args: Operand, rank: int) -> Code:
    """A call of one of these functions."""
    name = draft.names.once(wanted)
    draft.functions.setdefault(name, textwrap.dedent(_HELPERS[wanted]).strip().replace("NAME", name).splitlines())
    return call(name, *args, rank=rank)
