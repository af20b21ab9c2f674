"""multi_normal_prec: a multivariate normal, given by the inverse of its covariance.

A small or a dense precision becomes the usual factor of the covariance. A large sparse one gets a family of its own,
whose density sums over the entries. If the matrix is a mix of a fixed one and a diagonal one, as in a conditional
autoregression, its determinant comes from eigenvalues that are found once. Otherwise it takes a banded factor.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesdsl import limits
from bayesdsl.distributions.family import COVARIANCE, VECTOR, Family, Form
from bayesdsl.distributions.multivariate import MULTI_NORMAL, split_covariance
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.backends.plan import evaluate
from bayesdsl.graph.node import Node, Shape, constant, inputs_under, literal
from bayesdsl.graph.sparse import banded
from bayesdsl.graph.sparse import matrices as sparse

Array = np.ndarray
# A matrix counts as sparse from this many rows, and up to this share of entries.
_FEWEST_ROWS, _FULLEST = 40, 0.25
# A sum that is this small a share of its terms is 0 but for rounding.
_ROUNDING = 1e-12
_ASYMMETRY = 1e-8
# Finding the eigenvalues takes about rows^2 * (width + 15) steps. Past this many, banded factors are used.
_MOST_EIGENVALUE_STEPS = 1.5e10


def _inverse_factor(lower: Node) -> Node:
    """The Cholesky factor of the inverse. Matrices that are picked from a stack are inverted there."""
    if lower.op == "take" and lower.inputs[0].ndim > 2:
        return arrays.take(_inverse_factor(lower.inputs[0]), lower.inputs[1])
    return arrays.cholesky(arrays.inverse_from_factor(lower))


def _with_precision(mu: Node, precision: Node) -> tuple[Node, ...]:
    lower, scale = split_covariance(precision)
    return mu, _inverse_factor(lower), 1 / scale


class _Precision:
    """A sum of known symmetric sparse matrices, each times a factor."""

    def __init__(self, matrices: Sequence[sparse.Sparse]) -> None:
        self._matrices = matrices
        self.pattern = banded.BandPattern(sum(abs(matrix) for matrix in matrices))
        self._entries = [matrix[self.pattern.rows, self.pattern.columns] for matrix in matrices]
        self._is_diagonal = self.pattern.rows == self.pattern.columns

    def _values(self, factors: Sequence[Node]) -> Node:
        """The sum's entries, in the order of the pattern."""
        spread = (arrays.take_last(x, self.pattern.rows) if x.shape and x.shape[-1] > 1 else x for x in factors)
        pairs = zip(spread, self._entries, strict=True)
        return sum((factor * constant(entries) for factor, entries in pairs), literal(0))

    def _quadratic_form(self, x: Node, factors: Sequence[Node]) -> Node:
        pairs = zip(factors, self._matrices, strict=True)
        diagonal = sum((factor * constant(matrix.diagonal()) for factor, matrix in pairs), literal(0))
        total, below = arrays.sum_over(diagonal * maths.square(x), -1), ~self._is_diagonal
        for factor, entries in zip(factors, self._entries, strict=True):
            if (kept := below & (entries != 0)).any():
                ends = (arrays.take_last(x, places[kept]) for places in (self.pattern.rows, self.pattern.columns))
                total += factor * arrays.sum_over(constant(2 * entries[kept]) * next(ends) * next(ends), -1)
        return total

    @functools.cached_property
    def _only_matrix(self) -> tuple[float, float]:
        """The sign of the first matrix's diagonal, and the log determinant of that matrix times its sign."""
        sign = float(np.sign(self._entries[0][self._is_diagonal][0]))
        return sign, self.pattern.log_determinant(sign * self._entries[0]).item()

    def _log_determinant(self, factors: Sequence[Node]) -> Node:
        size, are_numbers = self.pattern.size, not any(x.shape for x in factors)
        if are_numbers and len(factors) == 1:
            sign, log_determinant = self._only_matrix
            return size * maths.log(constant(sign) * factors[0]) + constant(log_determinant)
        is_quick = size**2 * (self.pattern.width + 15) <= _MOST_EIGENVALUE_STEPS
        for place in (0, 1) if are_numbers and len(factors) == 2 and is_quick else ():
            scales = self._matrices[place].diagonal()
            if (scales > 0).all() and not self._entries[place][~self._is_diagonal].any():
                roots = np.sqrt(scales)
                scaled = self._entries[1 - place] / (roots[self.pattern.rows] * roots[self.pattern.columns])
                values = constant(_eigenvalues(self.pattern.band(scaled).T.tobytes(), size))
                logs = maths.log(factors[place] + factors[1 - place] * values)
                return arrays.sum_over(logs) + constant(np.log(scales).sum())
        return banded.log_determinant(self.pattern, self._values(factors))

    def log_density(self, x: Node, mu: Node, *factors: Node) -> Node:
        log_scale = self._log_determinant(factors) - self.pattern.size * math.log(2 * math.pi)
        return 0.5 * (log_scale - self._quadratic_form(x - mu, factors))

    def draw(self, rng: np.random.Generator, shape: Shape, mu: Array, *factors: Array) -> Array:
        """The first axis runs over draws, which may have different factors."""
        values = self._values([constant(x.reshape(len(x), -1)) for x in factors]).value
        noise = rng.standard_normal(shape).reshape(len(values), -1, shape[-1])
        return np.asarray(mu + np.reshape(list(map(self.pattern.coloured, values, noise)), shape))

    def is_never_definite(self, factors: Sequence[Node]) -> bool:
        """Whether the matrices alone show that no value of the factors makes the sum positive definite."""
        if not np.any([matrix.diagonal() != 0 for matrix in self._matrices], 0).all():
            return True
        if all(np.all(abs(x.sum(1)) <= _ROUNDING * abs(x).sum(1)) for x in self._matrices):
            return True
        if len(factors) > 1 or factors[0].shape:
            return False
        sign, log_determinant = self._only_matrix
        return math.isnan(log_determinant) or (factors[0].known and sign < 0)


@functools.lru_cache(2)
def _eigenvalues(band: bytes, size: int) -> Array:
    """They are cached, since every question about a fit binds the same matrix again."""
    from scipy import linalg

    return np.asarray(linalg.eigvals_banded(np.frombuffer(band).reshape(size, -1).T, lower=True))


def _is_symmetric(terms: Sequence[sparse.Term]) -> bool:
    """The terms need not be, as in t(B) %*% B. So their sum is tested, at an arbitrary value of each parameter."""
    skewed = [
        (factor, matrix) for factor, matrix in terms if abs(matrix - matrix.T).max() > _ASYMMETRY * abs(matrix).max()
    ]
    if not skewed:
        return True
    factors, rng = [factor for factor, _ in skewed], np.random.default_rng(0)
    point = {x.attr: rng.uniform(0.3, 0.7, (1, *x.shape)) for x in inputs_under(factors)}
    with np.errstate(all="ignore"):
        values = [np.nan_to_num(value.item(), nan=1) for value in evaluate(factors, point, 1)]
    parts = [value * matrix for value, (_, matrix) in zip(values, skewed, strict=True)]
    total = sum(parts[1:], parts[0])
    return bool(abs(total - total.T).max() <= _ASYMMETRY * max(abs(part).max() for part in parts))


def _refused(rule: str, mu: Node) -> tuple[Form, tuple[Node, ...]]:
    """A form whose relation never holds, so that lowering reports the rule at the user's line."""
    family = replace(MULTI_NORMAL, parameters={"mu": VECTOR}, relation=(lambda _: literal(0), rule))
    return Form(family, family.parameters), (mu,)


def _specialised(mu: Node, matrix: Node) -> tuple[Form, tuple[Node, ...]] | None:
    """The sparse family, with the mean and the terms' factors as its arguments; or None if Q is to be dense."""
    size, can_be_dense = matrix.shape[-1], matrix.size <= limits.ARRAY_ELEMENTS
    if (terms := sparse.terms(matrix)) is None:
        return None if can_be_dense else _refused("so large a Q must be a sum of sparse matrices times numbers", mu)
    if not _is_symmetric(terms):
        return _refused("Q must be symmetric; a map whose rows are scaled to sum to 1 is not", mu)
    factors = [term.factor for term in terms]
    precision = _Precision([(term.matrix + term.matrix.T) / 2 for term in terms])
    is_dense = size < _FEWEST_ROWS or 2 * len(precision.pattern.rows) - size > _FULLEST * size**2
    if not is_dense and size * (width := precision.pattern.width) > limits.PRECISION_BAND:
        rule = f"Q's band must have at most {limits.PRECISION_BAND:,} entries, but is {size:,} by {width:,}"
        return _refused(rule, mu)
    if precision.is_never_definite(factors):
        return _refused("Q must be positive definite; for an intrinsic autoregression or for islands, use dicar", mu)
    if is_dense:
        return None
    parameters = {"mu": VECTOR} | {f"factor {k}": replace(VECTOR, rank=x.ndim) for k, x in enumerate(factors)}
    family = Family(
        "multi_normal_prec",
        parameters,
        VECTOR,
        precision.log_density,
        precision.draw,
        mean=lambda mu, *_: mu,
        log_concave=True,
    )
    return Form(family, parameters), (mu, *factors)


BY_PRECISION = Form(MULTI_NORMAL, {"mu": VECTOR, "Q": COVARIANCE}, _with_precision, specialised=_specialised)
