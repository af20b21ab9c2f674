"""A fixed regression on a process's knots, which stands in for kriging while a model is fitted; and its error.

The regression leaves out a little of the process's variance at each place. Weighted by the square of the likelihood's
slope there and summed, that is the information which the data have about what was left out. It has to be slight.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesdsl import limits
from bayesdsl.compiler.library.kernels import JITTER, Kernel, scaled
from bayesdsl.compiler.library.kriging import KRIGING, Knots, Kriging
from bayesdsl.compiler.lower.program import Program, Variable
from bayesdsl.compiler.messages import of_space as say
from bayesdsl.compiler.transform.gaussian.marginal import covariance_of, factors_of, process_variables
from bayesdsl.graph import arrays
from bayesdsl.graph.backends.plan import evaluate
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.node import Node, constant, literal, ordered
from bayesdsl.graph.op import Array
from bayesdsl.graph.substitution import Substitution

# The information that may be left out: in all, for each knot if that is more, and in one typical row.
_LOST, _LOST_BY_KNOT, _LOST_IN_A_ROW = 0.1, 0.005, 0.05
# The error is measured in so many rows, at the draws with these quantiles of each setting.
_CHECKED_ROWS, _QUANTILES = 2000, (0.02, 0.5, 0.98)
# Neighbouring rows' slopes agree if they are this many sds more alike than by chance.
_AGREEMENT = 2.5
# A pattern that is left with this many knots is put down to the model.
_MOST_FOR_A_PATTERN = 700
# A prediction leaves out at most this share of the variance, however little the data say of it.
_MOST_NEGLIGIBLE = 0.01
# With more than this share of the places as knots, all of them may as well be.
_NEARLY_ALL = 0.6
# A process is only noise if a typical knot has no correlation above this with another, at any of so many draws.
_UNCORRELATED, _CHECKED_DRAWS = 0.001, 8


def kriged(program: Program) -> list[Node]:
    """The processes that the density needs at places which are no knots."""
    roots = [node for term in program.terms for node in term.nodes()]
    roots += [node for variable in program.variables for node in variable.distribution.nodes()]
    return [node for node in ordered(roots) if node.op == KRIGING]


def _regression(node: Node) -> Node:
    kriging, values = node.attr, node.inputs[0]
    weights = constant(kriging.regression(slice(None), kriging.knots.scales)[0])
    if values.shape[0] == 1:
        return arrays.matmul(weights, arrays.reshape(values, values.shape[1:]))
    return arrays.sum_over(weights * arrays.take(values, kriging.labels), -1)


@dataclass(frozen=True)
class Trial:
    """A process at one draw: the sd and the lengths of each label, and the slope of the log density in each element."""

    sd: Array
    length: Array
    slopes: Array


class StandIn:
    """A program that is cheap to fit because its processes are not kriged.

    `program` has a regression in the place of each kriging.
    """

    def __init__(self, program: Program) -> None:
        self.regressions = {node: _regression(node) for node in kriged(program)}
        self.program = (
            with_densities_rewritten(program, Substitution(self.regressions)) if self.regressions else program
        )

    def trials(self, draws: Mapping[str, Array]) -> Iterator[tuple[Kriging, list[Trial]]]:
        """For each process, its most telling draws."""
        program, total = self.program, literal(0)
        for part in (
            *(x.pointwise() for x in program.terms),
            *(x.distribution.log_density(x.node) for x in program.variables),
        ):
            total += arrays.sum_over(part)
        given, count = program.variable_draws(draws), len(next(iter(draws.values())))
        for node, regression in self.regressions.items():
            sd, length = settings = evaluate(node.inputs[1:3], given, count)
            columns = np.hstack([x.min(1).reshape(count, -1) for x in settings])
            ranks = (np.array(_QUANTILES) * count).astype(int)
            chosen = np.unique(np.argsort(columns, 0, kind="stable")[ranks])
            (slopes,) = evaluate(gradient(total, [regression]), {k: x[chosen] for k, x in given.items()}, len(chosen))
            yield node.attr, list(map(Trial, sd[chosen], length[chosen], np.nan_to_num(slopes)))


def with_densities_rewritten(program: Program, rewrite: Substitution) -> Program:
    """The program with some nodes of its densities replaced."""
    terms = {term: term.rewritten(rewrite) for term in program.terms}
    variables: dict[Variable, Variable] = {}
    for v in program.variables:
        stepping = v.stepping and replace(v.stepping, terms=[terms.get(term, term) for term in v.terms])
        after = v.after and variables[v.after]
        variables[v] = replace(v, distribution=v.distribution.rewritten(rewrite), stepping=stepping, after=after)
    return replace(program, variables=list(variables.values()), terms=list(terms.values()))


def shortfall(kriging: Kriging, trials: Sequence[Trial]) -> float:
    """The information that is lost at the worst of the trials, as a multiple of what may be."""
    count, worst = len(kriging.places), 0.0
    rows = np.random.default_rng(0).permutation(count)[:_CHECKED_ROWS]
    weights, period = kriging.regression(rows, kriging.knots.scales)[0], kriging.knots.scales[1]
    for trial in trials:
        left = np.empty(len(rows))
        for label, length in enumerate(trial.length):
            chosen = kriging.labels[rows] % len(trial.length) == label
            knots, places = kriging.points(rows[chosen], (tuple(length), period))
            misses = weights[chosen] @ kriging.kernel.among(knots) - 2 * kriging.kernel.between(places, knots)
            left[chosen] = 1 + np.einsum("ij,ij->i", weights[chosen], misses)
        information = np.square(trial.sd[kriging.labels % len(trial.sd)] * trial.slopes)
        allowed = max(_LOST, _LOST_BY_KNOT * len(kriging.knots.places))
        in_all = count * np.mean(information[rows] * left) / allowed
        worst = max(worst, in_all, information.mean() * left.max() / _LOST_IN_A_ROW)
    return worst


def leaves_a_pattern(kriging: Kriging, trials: Sequence[Trial]) -> bool:
    """Whether neighbouring rows miss alike. Too few knots can put that down to noise, and then seem to be enough."""
    from scipy.spatial import KDTree

    points = kriging.points(slice(None), kriging.knots.scales)[1]
    order = KDTree(points, leafsize=2).indices
    order = order[np.argsort(kriging.labels[order], kind="stable")]
    slopes = np.mean([trial.slopes for trial in trials], 0)[order]
    for size in (size for size in 2 ** np.arange(1, 12) if 16 * size <= len(slopes)):
        cells = slopes[: len(slopes) // size * size].reshape(-1, size)
        squares = np.square(cells).sum(1)
        spread = math.sqrt(2 * max((np.square(squares) - np.sum(cells**4, 1)).sum(), 0))
        if (np.square(cells.sum(1)) - squares).sum() > _AGREEMENT * spread:
            return True
    return False


def uncorrelated_processes(program: Program, draws: Mapping[str, Array]) -> Iterator[Variable]:
    """The processes whose places tell nothing of one another, as when a length is in the wrong units."""
    given, count = program.variable_draws(draws), len(next(iter(draws.values())))
    points = [{key: x[[k]] for key, x in given.items()} for k in range(0, count, 1 + count // _CHECKED_DRAWS)]

    def is_uncorrelated(covariance: Node, point: Mapping[str, Array]) -> bool:
        matrix = evaluate([covariance], point, 1)[0][0]
        return len(matrix) > 1 and bool(np.median(np.partition(matrix, -2)[:, -2]) < _UNCORRELATED * matrix[0, 0])

    for variable in process_variables(program):
        covariance = covariance_of(factors_of(variable)[0])
        if all(is_uncorrelated(covariance, point) for point in points):
            yield variable


def _pivots(kernel: Kernel, points: Array, most: int) -> Iterator[tuple[int, Array]]:
    """Each place in turn at which the process is least known, and the share of the variance then left at each."""
    left, factor = np.full(len(points), 1 + JITTER), np.empty((most, len(points)))
    for k in range(most):
        pivot = int(left.argmax())
        column = kernel.between(points[pivot : pivot + 1], points)[0] - factor[:k, pivot] @ factor[:k]
        factor[k] = column / math.sqrt(max(left[pivot], JITTER))
        left -= np.square(factor[k])
        left[pivot] = -1
        yield pivot, np.maximum(left, 0)


class KnotChooser:
    """Chooses knots from among a process's fitted places."""

    def __init__(self, kriging: Kriging) -> None:
        self._kriging, places = kriging, kriging.places
        places = np.vstack([places[kriging.at_knot < 0], kriging.knots.places])
        self.places = np.unique(places, axis=0) if places.shape[1] > 1 else np.unique(places)[:, None]
        self.most = min(limits.PROCESS_KNOTS, limits.PROCESS_WEIGHTS // len(self.places))

    def every(self) -> Knots:
        """A knot at each place, which is exact."""
        if len(self.places) > limits.PROCESS_KNOTS:
            raise say.too_many_process_knots(self._kriging.span, len(self.places), self.most)
        return Knots(self.places, len(self.places), np.zeros(self.places.shape[1]), 0)

    def _growing(self, length: Array, period: float | None, most: int) -> Iterator[tuple[list[int], Array]]:
        chosen = []
        for pivot, left in _pivots(self._kriging.kernel, scaled(self.places - self.places[0], length, period), most):
            chosen.append(pivot)
            yield chosen, left

    def _knots(self, chosen: list[int], length: Array, period: float | None) -> Knots:
        lengths = np.broadcast_to(length, self.places.shape[1:])
        return Knots(self.places[np.sort(chosen)], len(self.places), lengths, period or 0)

    def spread(self, count: int, period: float | None, by_coordinate: bool) -> Knots:
        """So many knots, before anything is known of the length."""
        if count > _NEARLY_ALL * len(self.places) and len(self.places) <= limits.PROCESS_KNOTS:
            return self.every()
        widths = np.array([2 * np.pi]) if period else np.maximum(np.ptp(self.places, axis=0), 1e-300)
        gaps = (widths if by_coordinate else widths.max(keepdims=True)) / count ** (1 / len(widths))
        length = gaps * (1.5 if math.isinf(self._kriging.kernel.smoothness) else 6)
        *_, (chosen, _) = self._growing(length, period, min(count, self.most))
        return self._knots(chosen, length, period)

    def may_hide_a_pattern(self, trials: Sequence[Trial]) -> bool:
        """Whether more knots could be had, and the process could be shorter than it seems."""
        is_known = all(np.array_equal(trial.length, trials[0].length) for trial in trials)
        return not is_known and len(self._kriging.knots.places) < min(self.most, _MOST_FOR_A_PATTERN)

    def enough(self, trials: Sequence[Trial], margin: float, most: int, least: int = 1) -> Knots | None:
        """The fewest knots whose shortfall is under the margin; None if `most` are too few."""
        kriging, lengths = self._kriging, np.array([trial.length.min(0) for trial in trials])
        # The weights for a short length suit a longer one too. Those of a rough kernel differ little.
        length = lengths.min(0) if math.isinf(kriging.kernel.smoothness) else np.median(lengths, 0)
        period = kriging.knots.scales[1]
        information = max(np.square(trial.sd.max() * trial.slopes).sum() for trial in trials)
        can_take_all, tried = len(self.places) <= limits.PROCESS_KNOTS, 0
        worthwhile = int(_NEARLY_ALL * len(self.places)) if can_take_all else self.most
        last = min(most, worthwhile, self.most)
        for chosen, left in self._growing(length, period, last):
            is_near = information * left.mean() < margin * max(_LOST, _LOST_BY_KNOT * len(chosen))
            if is_near and len(chosen) >= least and (len(chosen) > 1.15 * tried or len(chosen) == last):
                knots, tried = self._knots(chosen, length, period), len(chosen)
                if shortfall(replace(kriging, knots=knots), trials) < margin:
                    return replace(knots, negligible=min(2 * left.max() + JITTER, _MOST_NEGLIGIBLE))
        return (
            self.every() if most >= worthwhile and (can_take_all or len(kriging.knots.places) * 2 > self.most) else None
        )
