"""Expected values in a scenario, row by row or averaged over rows.

The average is part of the graph, which runs for a few draws at a time. So no array of draws by rows is held for it.
"""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesdsl.compiler.ir.dims import Dim, Dims
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.model import Line
from bayesdsl.compiler.ir.nodes import Level, Number
from bayesdsl.compiler.lower.program import Variable
from bayesdsl.compiler.lower.simulate import Simulation
from bayesdsl.compiler.lower.terms import rows_of_line, rows_where
from bayesdsl.compiler.messages.of_new_data import AbsentColumn
from bayesdsl.compiler.query.expectation import category_shares, expectation
from bayesdsl.compiler.query.scenario import Scenario
from bayesdsl.compiler.query.simulation import in_data_terms
from bayesdsl.compiler.transform.rows.cells import Cells
from bayesdsl.data.labels import as_label
from bayesdsl.distributions.transport import is_settled, quantile
from bayesdsl.errors import BayesError, BayesWarning, warn
from bayesdsl.graph import arrays
from bayesdsl.graph.backends.plan import Plan
from bayesdsl.graph.node import Node, constant, inputs_under
from bayesdsl.graph.rewrite.rows import select_rows
from bayesdsl.posterior.predict.informing import Informing
from bayesdsl.posterior.predict.source import Source

Array = np.ndarray
Combine = Callable[..., Array]
# What cannot be integrated is simulated until its noise is this share of the posterior's variance, which widens the
# sd by 1%; or until so many values have been drawn.
_NOISE_SHARE, _MOST_VALUES = 0.02, 1e9
_BLOCK_ELEMENTS = 1 << 21
_QUANTILES = 16


@dataclass(frozen=True)
class Strata:
    """The weight of each row, and with `by`, its place on a dimension of labels."""

    weights: Array | None = None
    places: Array | None = None
    dim: Dim | None = None


@dataclass(frozen=True)
class Quantity:
    """Something with an expected value. With `strata`, it is averaged over its first axis too."""

    node: Node
    axes: Dims
    # The name in the model that it is of, and that name's lines if it is an outcome.
    name: str
    lines: Sequence[Line] = ()
    strata: Strata | None = None

    def covered(self, scenario: Scenario) -> Array:
        """The rows in which one of its lines holds."""
        length, conditions = self.node.shape[0], [line.condition for line in self.lines]
        if not conditions or not all(conditions):
            return np.ones(length, bool)
        return np.asarray(np.any([rows_where(scenario.binder.value(x), length) for x in conditions if x], 0))


def line_weights(scenario: Scenario, lines: Sequence[Line]) -> Array | None:
    """How many rows each row counts as, by the weights( ) of its line. New rows that lack them count once."""
    weights, binder = None, scenario.binder if scenario.has_new_rows else scenario.binder.observed
    for line in (line for line in lines if "weights" in line.modifiers and line.batch):
        with contextlib.suppress(AbsentColumn):
            length, row_weights = binder.dim(line.batch[0]).size, binder.value(line.modifiers["weights"]).node.value
            holds = rows_of_line(binder, line, length)
            row_weights = np.nan_to_num(row_weights.reshape(length, -1).mean(1) if row_weights.shape else row_weights)
            weights = np.where(holds, row_weights, 1 if weights is None else weights)
    return weights


def category_axis(scenario: Scenario, line: Line) -> Dim:
    """The categories of a line, with their labels if they have any."""
    law = scenario.binder.value(line.density).distribution
    assert law
    count = law.arguments[-1].shape[-1] + (law.family.categories == "ordered")
    if isinstance(line.value, Level):
        return Dim(count, labels=tuple(map(as_label, line.value.levels)))
    target = next((x for targets in scenario.outcomes.values() for x in targets if x.line is line), None)
    if target is None or not target.steps or any(isinstance(step, Level) for step, _ in target.steps):
        return Dim(count)
    # Under y + 1 ~ dordlogit( ), the first category is y = 0.
    values = (scenario.binder.value(in_data_terms(target, Number(value=k + 1, span=line.span))) for k in range(count))
    return Dim(count, labels=tuple(as_label(float(x.node.value)) for x in values))


def expected_value(scenario: Scenario, name: str, categories: bool = False) -> Quantity:
    """The quantity whose mean is a name's expected value.

    Unordered categories have a probability each, and with `categories` so have ordered ones.
    """
    if name not in scenario.outcomes:
        value = scenario.value(name).number().check()
        return Quantity(value.node, value.axes, name)
    simulated, value = scenario.model.simulated[name], scenario.value(name, simulated=True)
    line = simulated.lines[0]
    kind = line.law.form.family.categories if line.law else None
    if kind != "unordered" and not (kind and categories):
        return Quantity(value.node + 1 if value.text else value.node, value.axes, name, simulated.lines)
    axis = category_axis(scenario, line)
    shares = category_shares(scenario.binder.value(simulated.drawn).node, axis.size, scenario.variables)
    return Quantity(shares, (*value.axes, axis), name, simulated.lines)


def _asked(scenario: Scenario, quantities: Mapping[str, Quantity]) -> list[Expr]:
    return [scenario.expression(x.name, bool(x.lines)) for x in quantities.values()]


def _has_noise(variable: Variable) -> bool:
    return not all(map(is_settled, [term.distribution for term in variable.terms] or [variable.distribution]))


class Mean:
    """The expected values of some quantities, given the parameters. It integrates what it can, and simulates the rest.

    `factual` is the scenario before any intervention, whose outcomes inform the unknowns that the two share.
    A variable that `is_held` is drawn once and not averaged over; by default those are the effects of new groups.
    With `median`, an outcome that has no formula for its mean is taken at its median.
    """

    def __init__(
        self,
        scenario: Scenario,
        quantities: Mapping[str, Quantity],
        factual: Scenario | None = None,
        is_held: Callable[[Variable], bool] | None = None,
        median: bool = False,
    ) -> None:
        self.scenario, factual = scenario, factual or scenario
        self.informing = Informing(factual, _asked(factual, quantities))
        variables, is_held = scenario.variables, is_held or self._is_one_group
        shapes = {v.key: v.node.shape for v in self.informing.variables}
        redrawn = scenario.question.redrawn if factual is not scenario else ()
        informed = [v for v in variables if shapes.get(v.key) == v.node.shape and v.names[0] not in redrawn]
        self._unshared = shapes.keys() - {v.key for v in informed}
        for v in (v for v in self.informing.variables if v.stepping and v.key in self._unshared):
            problem = f"the data's outcomes cannot both tell what '{v.names[0]}' is and follow it when it is changed"
            raise BayesError(problem, v.span, "leave the outcomes out of the data, or fit again with those rows")
        rest = [v for v in variables if v not in informed]
        held = Simulation([v.node for v in rest if is_held(v)], rest).order
        self._held, self._held_keys = Simulation([v.node for v in held], rest), [v.key for v in held]
        self.has_held = bool(held)
        free = [v for v in rest if v not in held]
        nodes, self.axes = [], dict[str, Dims]()
        for name, quantity in quantities.items():
            node, self.axes[name] = self._over_rows(replace(quantity, node=expectation(quantity.node, free)))
            nodes.append(node)
        self.whole, self.size = Simulation(nodes, variables), sum(node.size for node in nodes)
        self._simulation = Simulation(nodes, free)
        self._last = self._by_quantiles(quantities, nodes, median)
        if self._last:
            self._simulation = Simulation(self._last.inputs, free)
        # The variables that are drawn anew in each run, and so make it noisy.
        self.simulated = [*(() if self.informing.updates else informed), *filter(_has_noise, self._simulation.order)]
        sizes = [v.node.size for v in (*informed, *held, *([self._last.variable] if self._last else ()))]
        self._block = max(1, _BLOCK_ELEMENTS // max(sizes, default=1))

    @property
    def is_median(self) -> bool:
        return bool(self._last and self._last.is_median)

    def _is_one_group(self, variable: Variable) -> bool:
        """A new group is one group, and not the average over all that might be.

        A discrete unknown that follows what is set moves only in jumps, so it is averaged over all the same.
        """
        scenario, site = self.scenario, self.scenario.program.ir.sites.get(variable.names[0])
        if site is None or site.role != "parameter" or site.name in scenario.model.averaged:
            return False
        if not (site.name in scenario.regrouped or any(map(scenario.grown, site.dims))):
            return False
        behind, redrawn = Simulation([variable.node], scenario.variables).order, scenario.question.redrawn
        return not any(v.distribution.support.whole and v.names[0] in redrawn for v in behind)

    def _by_quantiles(
        self, quantities: Mapping[str, Quantity], nodes: Sequence[Node], median: bool
    ) -> _Quantiles | None:
        """For the one outcome that is left, if it is continuous and nothing else is drawn from it."""
        order, lines = self._simulation.order, {line for x in quantities.values() for line in x.lines}
        own = [v for v in order if v.span in [line.span for line in lines if len(line.targets) == 1]]
        if len(own) != 1 or len(quantities) > 1 or own[0].stepping or own[0] is not order[-1]:
            return None
        law = own[0].distribution
        if not law.family.scipy or law.support.whole or law.support.rank or law.family.has_atom:
            return None
        # Only a normal's tails are thin enough to keep a mean under any transformation.
        is_transformed = any(x.steps for own in quantities.values() for x in self.scenario.outcomes[own.name])
        has_mean = law.family.is_normal or not (is_transformed or law.family.heavy_tailed)
        return _Quantiles(own[0], nodes, not has_mean) if has_mean or median else None

    def _over_rows(self, quantity: Quantity) -> tuple[Node, Dims]:
        """The weighted mean of the rows that its lines cover, in each stratum that has any."""
        node, strata = quantity.node, quantity.strata
        if strata is None:
            return node, quantity.axes
        length, weights = (
            node.shape[0],
            quantity.covered(self.scenario) * (1.0 if strata.weights is None else strata.weights),
        )
        if not len(rows := np.flatnonzero(weights)):
            raise BayesError(f"no row that has a weight is covered by a line for '{quantity.name}'")
        kept, places = np.unique(
            np.zeros(len(rows)) if strata.places is None else strata.places[rows], return_inverse=True
        )
        shares = weights[rows] / np.bincount(places, weights[rows])[places]
        if cells := Cells.of([node], length):
            # Rows that are alike, as most of a census are, are computed once.
            _, first, same = np.unique(cells.of_row[rows] * len(kept) + places, return_index=True, return_inverse=True)
            rows, places, shares = rows[first], places[first], np.bincount(same, shares)
        node = node if np.array_equal(rows, np.arange(length)) else select_rows([node], rows)[0]
        terms = constant(shares.reshape(-1, *[1] * (node.ndim - 1))) * node
        if strata.dim is None:
            return arrays.sum_over(terms, 0), quantity.axes[1:]
        dim = replace(strata.dim, size=len(kept), labels=tuple(strata.dim.names()[place] for place in kept))
        return arrays.scatter(terms, constant(places), len(kept)), (dim, *quantity.axes[1:])

    def run(self, given: Mapping[str, Array], count: int, held_seed: int, rng: np.random.Generator) -> list[Array]:
        """One estimate for each of the draws, which `informing` has updated."""
        parts, held_rng = [], np.random.default_rng(held_seed)
        for start in range(0, count, self._block):
            size, draws = min(self._block, count - start), {k: x[start : start + self._block] for k, x in given.items()}
            draws = {k: x for k, x in self.informing.draws(draws, size, rng).items() if k not in self._unshared}
            draws |= dict(zip(self._held_keys, self._held.run(draws, size, held_rng), strict=True))
            values = self._simulation.run(draws, size, rng)
            parts.append(self._last.mean(values, size) if self._last else values)
        return [np.concatenate(own) if len(own) > 1 else own[0] for own in zip(*parts, strict=True)]


class _Quantiles:
    """Integrates one variable out of some nodes, in each of whose terms it has one element, by Gauss-Hermite points."""

    def __init__(self, variable: Variable, nodes: Sequence[Node], is_median: bool) -> None:
        self.variable, self.is_median, self._plan = variable, is_median, Plan(nodes)
        law, self._others = variable.distribution, [x for x in inputs_under(nodes) if x is not variable.node]
        self._own = [*law.arguments, *(end for end in (law.lower, law.upper) if end is not None)]
        self.inputs = [*self._own, *self._others]

    def _points(self) -> Iterator[tuple[float, float]]:
        from scipy.special import ndtr

        points, weights = np.polynomial.hermite_e.hermegauss(1 if self.is_median else _QUANTILES)
        return zip(ndtr(points), weights / weights.sum(), strict=True)

    def mean(self, inputs: Sequence[Array], count: int) -> list[Array]:
        law, shape = self.variable.distribution, self.variable.node.shape
        own = iter(x.reshape(count, *[1] * (len(shape) + 1 - x.ndim), *x.shape[1:]) for x in inputs[: len(self._own)])
        arguments = [next(own) for _ in law.arguments]
        lower, upper = (None if end is None else next(own) for end in (law.lower, law.upper))
        draws = {node.attr: x for node, x in zip(self._others, inputs[len(self._own) :], strict=True)}
        totals: list[Any] = [0] * len(self._plan.outputs)
        with np.errstate(all="ignore"):
            at = quantile(law.family, arguments, lower, upper)
            for share, weight in self._points():
                draws[self.variable.key] = np.broadcast_to(at(share), (count, *shape))
                totals = [x + weight * y for x, y in zip(totals, self._plan.over_draws(draws, count), strict=True)]
        return totals


def settled(sides: Sequence[Mean], combine: Combine, source: Source) -> dict[str, Array]:
    """`combine` of the sides' expected values, by name. What is simulated is repeated until its noise is slight."""
    for side in sides:
        source.refuse_forgotten(side.whole, side.scenario.regrouped)
    count, rng = source.count, source.rng
    given = sides[0].informing.updated(source.draws, count, rng)
    drawn = sum(v.node.size for side in sides for v in side.simulated)
    has_steps = any(v.stepping for side in sides for v in side.simulated)
    most = max(2, min(1000, _MOST_VALUES / (count * drawn or 1)) / (1 + has_steps))
    names, held_seed = list(sides[0].axes), int(rng.integers(2**63))
    tallies = [_Tally(combine) for _ in names]
    # A small job is repeated side by side, unless each repeat would then have new groups of its own.
    has_held, repeats = any(side.has_held for side in sides), 1
    while True:
        # All sides use the same random numbers, so that much of any noise cancels.
        stream, size = rng.spawn(1)[0], count * repeats
        tiled = {key: np.concatenate([x] * repeats) for key, x in given.items()} if repeats > 1 else given
        runs = [side.run(tiled, size, held_seed, copy.deepcopy(stream)) for side in sides]
        if not drawn:
            with np.errstate(all="ignore"):
                return {name: combine(*own) for name, *own in zip(names, *runs, strict=True)}
        if has_steps:
            # With its mirror image, a linear forecast has no noise at all.
            mirrored = (
                side.run(tiled, size, held_seed, _Mirror(copy.deepcopy(stream.bit_generator))) for side in sides
            )
            runs = [[(x + y) / 2 for x, y in zip(*pair, strict=True)] for pair in zip(runs, mirrored, strict=True)]
        for tally, *own in zip(tallies, *runs, strict=True):
            for parts in zip(*(np.split(x, repeats) for x in own), strict=True):
                tally.add(parts)
        if tallies[0].runs >= most or all(tally.noise_share() <= _NOISE_SHARE for tally in tallies):
            break
        room = _BLOCK_ELEMENTS // (count * drawn + sum(x.size for x in given.values()))
        repeats = 1 if has_held else max(1, min(tallies[0].runs, room, int(most) - tallies[0].runs))
    for name, tally in zip(names, tallies, strict=True):
        if count > 1 and (share := tally.noise_share()) > 3 * _NOISE_SHARE:
            widening = (1 - min(share, 0.99)) ** -0.5 - 1
            problem = f"the expected '{name}' had to be simulated, which widens its sd by {widening:.0%}"
            warn(BayesWarning(problem, hint="ask for fewer draws with n=, so that each can be simulated more often"))
    return {name: tally.result() for name, tally in zip(names, tallies, strict=True)}


class _Mirror(np.random.Generator):
    """Gives the negatives of its stream's normal numbers, which are as likely."""

    def standard_normal(self, *arguments: Any, **options: Any) -> Any:
        return -super().standard_normal(*arguments, **options)


class _Tally:
    """The running means of the sides, and the spread of what is made of them, by Welford's method."""

    def __init__(self, combine: Combine) -> None:
        self._combine, self.runs = combine, 0
        self._means = self._squares = np.zeros(())

    def add(self, sides: Sequence[Array]) -> None:
        self.runs += 1
        gaps = np.array(sides) - self._means
        self._means = self._means + gaps / self.runs
        if self.runs > 1:
            # How far this run moves the result from where the earlier ones had put it.
            with np.errstate(all="ignore"):
                moved = self.result() - self._combine(*(self._means - gaps / self.runs))
            self._squares = self._squares + np.square(moved) * self.runs * (self.runs - 1)

    def result(self) -> Array:
        with np.errstate(all="ignore"):
            return self._combine(*self._means)

    def noise_share(self) -> float:
        """Of the variance between draws, the part that is only noise."""
        if self.runs < 2:
            return 1.0
        with np.errstate(all="ignore"):
            noise, total = self._squares.mean(0) / (self.runs * (self.runs - 1)), self.result().var(0)
            shares = np.where((total > 0) & (noise > 1e-20 * total), noise / total, 0)
        return float(np.max(np.nan_to_num(shares, nan=1.0)))
