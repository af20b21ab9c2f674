"""One large process integrated out of a normal outcome, by eigendecompositions at a few of its lengths.

At one length, the eigenvectors make the outcome's covariance diagonal whatever the sd and the noise are. Between those
lengths the log density is interpolated, and its error is measured at the draws.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bayesdsl.compiler.transform.gaussian import conditioning
from bayesdsl.compiler.transform.gaussian.marginal import Layer, covariance_of
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.backends.plan import Plan, evaluate
from bayesdsl.graph.node import Node, constant, inputs_under, literal, ordered
from bayesdsl.graph.op import Array

# Outside its range the log density also falls by this times the square of the distance, in half ranges.
_WALL = 100
# The error that it may have within it.
_ERROR = 0.02
# A draw of the process is interpolated from those at so many lengths. Up to so many rows, their logs are this close.
_NEAREST, _FEW_ROWS, _STEP = 4, 400, 0.06
# Eigendecompositions are cheap up to this much arithmetic in all, and there are then up to so many.
_CHEAP, _MANY = 2e9, 32
# The fewest that a range has, and how many more for each unit of the log of the length.
_FEWEST, _BY_WIDTH = 5, 3.5
# The error that the values for some scores may have, in sds. It is measured with this added to their correlations.
_SCORE_ERROR, _FLOOR = 0.1, 1e-6


@dataclass(frozen=True)
class LengthRange:
    """A stretch of the log of a length, with a factor on the number of nodes in it."""

    low: float
    high: float
    fineness: float = 1.0

    @classmethod
    def around(cls, lengths: Array) -> LengthRange:
        """A range with room for longer tails than these draws have."""
        low, middle, high = np.log(np.quantile(lengths, [0.005, 0.5, 0.995]))
        return cls(2 * low - middle - 0.1, 2 * high - middle + 0.1)

    @classmethod
    def over_prior(cls, lengths: Array) -> LengthRange:
        """Wide enough for draws of a prior, unless that is very vague."""
        logs = np.log(lengths)
        return cls(max(logs.min(), np.median(logs) - 4) - 0.5, min(logs.max(), np.median(logs) + 4) + 0.5)


def _split(lower: Node) -> tuple[Node, Node]:
    """A process's sd, and its correlation matrix."""
    is_scaled = lower.op == "mul" and not lower.inputs[0].shape
    return (lower.inputs[0], covariance_of(lower.inputs[1])) if is_scaled else (literal(1), covariance_of(lower))


def lengths_of(layer: Layer) -> list[Node] | None:
    """The positive number on which alone the correlations depend, if any does. None if this method does not apply."""
    lower = layer.blocks[0].distribution.arguments[1]
    if layer.blocks[1:] or layer.noise.shape or lower.ndim > 2:
        return None
    sources = inputs_under([_split(lower)[1]])
    ends = [v.distribution.range()[0] for v in layer.program.variables if v.node in sources and not v.node.shape]
    is_positive = all(end is not None and end.known and end.value >= 0 for end in ends)
    # Along a period the density has many peaks.
    is_smooth = all(x.op != "sin" for x in ordered([lower]))
    return sources if len(ends) == len(sources) <= 1 and is_positive and is_smooth else None


def _cardinal(points: Array) -> Array:
    """From the values at some points, which lie from -1 to 1, to the Chebyshev series through them all."""
    return np.linalg.inv(np.polynomial.chebyshev.chebvander(points, len(points) - 1))


def _lagrange_weights(points: Array, at: Node) -> Node:
    """The weight of each point's value in the polynomial through them all."""
    terms = [literal(1), at]
    while len(terms) < len(points):
        terms.append(2 * at * terms[-1] - terms[-2])
    return arrays.matmul(constant(_cardinal(points).T), arrays.stack(terms))


def _fall_outside(points: Array, values: Node, beyond: Node) -> Node:
    """How far the log density falls so far beyond an end. It keeps any downward slope, or the end would be a peak."""
    chebyshev = np.polynomial.chebyshev
    slopes = chebyshev.chebval([-1, 1], chebyshev.chebder(_cardinal(points))).T
    low, high = (arrays.sum_over(constant(weights) * values) for weights in slopes)
    return _WALL * maths.square(beyond) - maths.minimum(beyond * maths.where(beyond < 0, low, high), 0)


class Spectral:
    """The process integrated out. `program` is the model without it, unless the layer's process `is_sampled`."""

    def __init__(self, layer: Layer, length: Node | None, span: LengthRange, is_sampled: bool) -> None:
        from scipy import sparse

        self.layer, self.length, self.span, self._is_sampled = layer, length, span, is_sampled
        self._sd, self._correlation = _split(layer.blocks[0].distribution.arguments[1])
        (design,), middle, half = layer.designs, (span.high + span.low) / 2, (span.high - span.low) / 2
        self._design = sparse.csr_array(design) if np.count_nonzero(design) < design.size / 20 else design
        cheap = 0 if is_sampled else min(_MANY, _CHEAP / layer.size**3)
        count = 1 if length is None else math.ceil(span.fineness * max(_FEWEST + 2 * half * _BY_WIDTH, cheap))
        points = np.polynomial.chebyshev.chebpts1(count)
        self._nodes = middle + half * points
        self._spectra = {node: self._spectrum(node) for node in self._nodes}
        # Each of these has a row for each node.
        self._values = np.array([values for values, _ in self._spectra.values()])
        columns = constant(np.vstack([vectors.T @ layer.columns for _, vectors in self._spectra.values()]))
        self._residuals = arrays.reshape(arrays.matmul(columns, layer.coefficients), self._values.shape)
        self._variances = maths.square(self._sd) * constant(self._values) + maths.square(layer.noise)
        each = -0.5 * arrays.sum_over(maths.log(self._variances) + maths.square(self._residuals) / self._variances, -1)
        self._weights, wall = constant([1.0]), literal(0)
        if length is not None:
            at = (maths.log(length) - constant(middle)) / constant(half)
            inside = maths.minimum(maths.maximum(at, -1), 1)
            self._weights, wall = _lagrange_weights(points, inside), _fall_outside(points, each, at - inside)
        self.log_density = arrays.sum_over(self._weights * each) - wall
        self.program = layer.program_with(self.log_density)

    def _correlation_at(self, node: float) -> Array:
        given = {} if self.length is None else {self.length.attr: np.exp([node])}
        return evaluate([self._correlation], given, 1)[0][0]

    @staticmethod
    def _by_label(matrix: Array, x: Array) -> Array:
        """The matrix times each label's rows of x."""
        return np.asarray(matrix @ x.reshape(-1, len(matrix), x.shape[1])).reshape(x.shape)

    def _covariance_at(self, node: float) -> Array:
        """In the reduced rows, for an sd of 1."""
        correlation, design, size = self._correlation_at(node), self._design, self.layer.size
        parts = [design[:, start : start + len(correlation)] for start in range(0, design.shape[1], len(correlation))]
        return np.asarray(sum((x @ (x @ correlation).T for x in parts), np.zeros((size, size))))

    def _spectrum(self, node: float) -> tuple[Array, Array]:
        values, vectors = np.linalg.eigh(self._covariance_at(node))
        return np.maximum(values, 0), vectors

    def fitted_values(self, scores: Node) -> Node:
        """The design times the process, for its standard scores given the outcome, which has a noise of 1.

        They go through the symmetric root of the covariance, which changes smoothly with the length.
        """
        vectors = np.hstack([vectors for _, vectors in self._spectra.values()])
        turned = arrays.reshape(arrays.matmul(constant(vectors.T), scores), self._values.shape)
        sds = self._sd * constant(np.sqrt(self._values))
        block = conditioning.one_by_one(literal(0), sds, literal(1), self._residuals)
        each = arrays.add_axis(self._weights) * sds * block.at(turned)
        return arrays.matmul(constant(vectors), arrays.reshape(each, (each.size,)))

    def better_range(self, draws: Mapping[str, Array], margin: float) -> dict[str, LengthRange]:
        """A range to try next, by the length's name.

        There is none if the draws lie well within this one, and the errors there are within the `margin` times their
        limits. With an infinite margin the errors matter only if the range is much wider than the draws.
        """
        if self.length is None:
            return {}
        span, lengths = self.span, draws[self.length.attr]
        (low, high), width = np.log(np.quantile(lengths, [0.001, 0.999])), span.high - span.low
        wanted = LengthRange.around(lengths)
        if low < span.low or high > span.high:
            low = span.low - width * 0.7 if low < span.low else wanted.low
            return {self.length.attr: LengthRange(low, span.high + width * 0.7 if high > span.high else wanted.high)}
        is_narrower = wanted.high - wanted.low < 0.7 * width
        if (math.isinf(margin) and wanted.high - wanted.low > 0.3 * width) or self._is_accurate(draws, min(margin, 1)):
            return {}
        return {self.length.attr: wanted if is_narrower else LengthRange(span.low, span.high, 1.6 * span.fineness)}

    def _is_accurate(self, draws: Mapping[str, Array], margin: float) -> bool:
        """Whether the interpolation agrees with the exact algebra, at the draws with some quantiles of the length."""
        from scipy.linalg import solve_triangular

        assert self.length is not None
        layer, logs, errors = self.layer, np.log(draws[self.length.attr]), []
        plan = Plan([self.log_density, self._sd, layer.noise, layer.residual])
        for draw in np.argsort(logs)[(np.array([0.01, 0.3, 0.6, 0.99]) * len(logs)).astype(int)]:
            point = {key: x[[draw]] for key, x in draws.items()}
            value, sd, noise, residual = (x[0] for x in plan.over_draws(point, 1))
            root = np.linalg.cholesky(sd**2 * self._covariance_at(logs[draw]) + noise**2 * np.eye(layer.size))
            scores = solve_triangular(root, residual, lower=True)
            errors.append(value + scores @ scores / 2 + np.log(np.diagonal(root)).sum())
            if self._is_sampled and self._score_error(point, logs[draw], sd, residual) > margin * _SCORE_ERROR:
                return False
        return bool(np.ptp(errors) < margin * _ERROR)

    def _score_error(self, point: Mapping[str, Array], log_length: float, sd: float, residual: Array) -> float:
        """How far `fitted_values` is from the truth for some scores, in sds of the process given the outcome."""
        scores, (values, vectors) = np.random.default_rng(0).standard_normal(len(residual)), self._spectrum(log_length)
        spread = sd * np.sqrt(values / (1 + sd**2 * values))
        exact = vectors @ (spread * (spread * (residual @ vectors) + scores @ vectors))
        miss = evaluate([self.fitted_values(constant(scores))], point, 1)[0][0] - exact
        correlation = self._correlation_at(log_length)
        whitening = np.linalg.inv(np.linalg.cholesky(correlation + _FLOOR * np.eye(len(correlation))))
        under_prior = self._by_label(whitening, np.linalg.solve(self.layer.designs[0], miss)[:, None]) / sd
        return math.hypot(np.linalg.norm(miss), np.linalg.norm(under_prior))

    @property
    def normals(self) -> int:
        return self.layer.size + self.layer.blocks[0].node.size

    def _shares(self, logs: Array) -> tuple[Array, Array]:
        """Some logs of the length, and for each draw Lagrange's weights of the nearest."""
        nodes, logs = self._nodes, np.clip(logs, self.span.low, self.span.high)
        # The slight parts of a smooth process change quickly with its length, and they decide how it goes on.
        if self.layer.size <= _FEW_ROWS and np.diff(nodes).max() > _STEP:
            nodes = np.arange(logs.min() - 2 * _STEP, logs.max() + 2.5 * _STEP, _STEP)
        nearest = np.clip(np.searchsorted(nodes, logs) - _NEAREST // 2, 0, len(nodes) - _NEAREST)[:, None]
        nearest, shares = nearest + np.arange(_NEAREST), np.zeros((len(logs), len(nodes)))
        for k in range(_NEAREST):
            others = nodes[np.delete(nearest, k, 1)]
            weights = np.prod((logs[:, None] - others) / (nodes[nearest[:, [k]]] - others), 1)
            shares[np.arange(len(logs)), nearest[:, k]] = weights
        return nodes, shares

    def blocks(self, draws: Mapping[str, Array], normal: Array) -> dict[str, Array]:
        """For each draw of the other variables, and row of standard normal numbers, a draw of the process."""
        layer, count, (block,) = self.layer, len(normal), self.layer.blocks
        sd, noise, residual = evaluate([self._sd, layer.noise, layer.residual], draws, count)
        nodes, shares = (
            (self._nodes, np.ones((count, 1))) if self.length is None else self._shares(np.log(draws[self.length.attr]))
        )
        noisy, total = residual.T - noise * normal.T[: layer.size], np.zeros((count, block.node.size))
        for node, share in zip(nodes, shares.T, strict=True):
            if len(near := np.flatnonzero(share)):
                (values, vectors), correlation = (
                    self._spectra.get(node) or self._spectrum(node),
                    self._correlation_at(node),
                )
                prior = sd[near] * self._by_label(np.linalg.cholesky(correlation), normal[near, layer.size :].T)
                misses = vectors.T @ (noisy[:, near] - self._design @ prior)
                pull = self._design.T @ (vectors @ (misses / (values[:, None] + np.square(noise[near] / sd[near]))))
                total[near] += (share[near] * (prior + self._by_label(correlation, pull))).T
        return {block.key: total.reshape(count, *block.node.shape)}
