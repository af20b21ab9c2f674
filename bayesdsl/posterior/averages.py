"""Expected outcomes under an intervention, averaged over a population.

The average is part of the graph, which runs for a few draws at a time. So no array of draws by rows is ever held.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayesdsl.compiler.ir.dims import Dim, Dims
from bayesdsl.compiler.ir.nodes import Level
from bayesdsl.compiler.ir.outcomes import trials_of
from bayesdsl.compiler.lower.program import Variable
from bayesdsl.compiler.lower.simulate import Simulation
from bayesdsl.compiler.lower.terms import rows_where
from bayesdsl.compiler.messages.of_new_data import AbsentColumn
from bayesdsl.compiler.query.conditioning import informed_draws
from bayesdsl.compiler.query.expectation import category_shares, expectation
from bayesdsl.compiler.query.measurements import measurements
from bayesdsl.compiler.query.scenario import Scenario
from bayesdsl.compiler.transform.rows.cells import Cells
from bayesdsl.data.labels import as_label
from bayesdsl.errors import BayesError, BayesWarning, warn
from bayesdsl.graph import arrays
from bayesdsl.graph.node import Node, constant
from bayesdsl.graph.rows import select_rows
from bayesdsl.posterior.population import Population, Strata

Array = np.ndarray
Combine = Callable[[Array, Array], Array]
# What cannot be integrated is simulated until its noise is this share of the posterior's variance, which widens the
# sd by 1%; or until so many values have been drawn.
_NOISE_SHARE, _MOST_VALUES = 0.02, 1e9
_BLOCK_ELEMENTS = 1 << 21


class Averages:
    """Of outcomes or definitions in one scenario. `trials` weighs an outcome's rows if the population does not."""

    def __init__(
        self, population: Population, scenario: Scenario, names: Sequence[str], trials: Mapping[str, Array | None]
    ) -> None:
        self._scenario = scenario
        values = {name: self._outcome(name) for name in names}
        asked = [scenario.expression(name, simulated=name in scenario.outcomes) for name in names]
        self._measured = list(measurements(scenario.binder, asked, scenario.observed)) if scenario.observed else []
        variables = scenario.variables
        informed = Simulation([v.node for x in self._measured for v in x.latents], variables).order
        # A new group is one group, and not the average over all that might be.
        groups = Simulation([v.node for v in variables if self._is_one_group(v) and v not in informed], variables).order
        self._groups, self._group_keys = Simulation([v.node for v in groups], variables), [v.key for v in groups]
        self.has_new_groups = bool(groups)
        free = [v for v in variables if v not in informed and v not in groups]
        nodes, self.axes = [], {}
        for (name, (node, dims)), expr in zip(values.items(), asked, strict=True):
            own = expr.dims
            strata = population.strata(name, own[0] if own else None)
            strata = strata if strata.weights is not None else replace(strata, weights=trials[name])
            node, by = self._over_rows(name, expectation(node, free), strata) if own else (expectation(node, free), ())
            nodes.append(node)
            self.axes[name] = (*by, *dims)
        self._simulation = Simulation(nodes, free)
        self.size = sum(node.size for node in nodes)
        # The variables that are drawn anew in each run, and so make it noisy.
        self.simulated = [*informed, *self._simulation.order]
        self._block = max(1, _BLOCK_ELEMENTS // max((v.node.size for v in (*informed, *groups)), default=1))

    def _is_one_group(self, variable: Variable) -> bool:
        """A discrete unknown that follows what is set moves only in jumps, so it is averaged over all the same."""
        if not self._is_new_group(variable):
            return False
        behind, redrawn = Simulation([variable.node], self._scenario.variables).order, self._scenario.question.redrawn
        return not any(v.distribution.support.whole and v.names[0] in redrawn for v in behind)

    def _is_new_group(self, variable: Variable) -> bool:
        scenario, site = self._scenario, self._scenario.program.ir.sites.get(variable.names[0])
        if site is None or site.role != "parameter":
            return False
        return site.name in scenario.regrouped or any(map(scenario.grown, site.dims))

    def _outcome(self, name: str) -> tuple[Node, Dims]:
        """What is to be averaged, and its dimensions after the rows."""
        scenario = self._scenario
        if name not in scenario.outcomes:
            return scenario.value(name).number().check().node, ()
        simulated, value = scenario.model.simulated[name], scenario.value(name, simulated=True)
        dims, line = value.axes[1:], simulated.lines[0]
        if not line.law or line.law.form.family.categories != "unordered":
            return value.node + 1 if value.text else value.node, dims
        levels = tuple(map(as_label, line.value.levels)) if isinstance(line.value, Level) else None
        dims = (*dims, Dim(line.density.args[0].dims[-1].size, labels=levels))
        return category_shares(scenario.binder.value(simulated.drawn).node, dims[-1].size, scenario.variables), dims

    def _over_rows(self, name: str, node: Node, strata: Strata) -> tuple[Node, Dims]:
        """The weighted mean of the rows that the outcome's lines cover, in each stratum that has any."""
        length, binder = node.shape[0], self._scenario.binder
        is_outcome = name in self._scenario.outcomes
        conditions = [line.condition for line in self._scenario.model.simulated[name].lines] if is_outcome else [None]
        covered = np.any([rows_where(binder.value(x), length) if x else np.ones(length, bool) for x in conditions], 0)
        weights = covered * (1.0 if strata.weights is None else strata.weights)
        if not len(rows := np.flatnonzero(weights)):
            raise BayesError(f"no row that has a weight is covered by a line for '{name}'")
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
            return arrays.sum_over(terms, 0), ()
        dim = replace(strata.dim, size=len(kept), labels=tuple(strata.dim.names()[place] for place in kept))
        return arrays.scatter(terms, constant(places), len(kept)), (dim,)

    def run(self, given: Mapping[str, Array], count: int, group_seed: int, rng: np.random.Generator) -> list[Array]:
        parts, group_rng = [], np.random.default_rng(group_seed)
        for start in range(0, count, self._block):
            size, draws = min(self._block, count - start), {k: x[start : start + self._block] for k, x in given.items()}
            draws |= dict(zip(self._group_keys, self._groups.run(draws, size, group_rng), strict=True))
            for measured in self._measured:
                rest = [v for v in self._scenario.variables if v.key not in draws]
                draws |= informed_draws(measured, rest, draws, size, rng)
            parts.append(self._simulation.run(draws, size, rng))
        return [np.concatenate(own) for own in zip(*parts, strict=True)]


def trial_counts(population: Population, sides: Sequence[Scenario], name: str) -> Array | None:
    """Where both sides ask for one trial, the result is a probability, and each of the rows' trials counts in it."""
    size = trials_of(sides[0].model.simulated[name].lines) if name in sides[0].outcomes else None
    if size is None or not all(np.all(side.binder.value(size).node.value == 1) for side in sides):
        return None
    binder = population.untouched.binder
    try:
        counts = (binder.observed if population.data is None else binder).value(size).node
    except AbsentColumn:
        return None
    return np.nan_to_num(counts.value) if counts.known else None


def compared(
    sides: Sequence[Averages], combine: Combine, given: Mapping[str, Array], count: int, rng: np.random.Generator
) -> dict[str, Array]:
    """`combine` of the two sides' averages, by outcome."""
    drawn = sum(v.node.size for side in sides for v in side.simulated)
    has_steps = any(v.stepping for side in sides for v in side.simulated)
    most = max(2, min(1000, _MOST_VALUES / (count * drawn or 1)) / (1 + has_steps))
    names, group_seed = list(sides[0].axes), int(rng.integers(2**63))
    tallies = [_Tally(combine) for _ in names]
    # A small job is repeated side by side, unless each repeat would then have new groups of its own.
    has_groups, repeats = any(side.has_new_groups for side in sides), 1
    while True:
        # Both sides use the same random numbers, so that much of any noise cancels.
        stream, size = rng.spawn(1)[0], count * repeats
        tiled = {key: np.concatenate([x] * repeats) for key, x in given.items()} if repeats > 1 else given
        runs = [side.run(tiled, size, group_seed, copy.deepcopy(stream)) for side in sides]
        if has_steps:
            # With its mirror image, a linear forecast has no noise at all.
            mirrored = (
                side.run(tiled, size, group_seed, _Mirror(copy.deepcopy(stream.bit_generator))) for side in sides
            )
            runs = [[(x + y) / 2 for x, y in zip(*pair, strict=True)] for pair in zip(runs, mirrored, strict=True)]
        for tally, first, second in zip(tallies, *runs, strict=True):
            for pair in zip(np.split(first, repeats), np.split(second, repeats), strict=True):
                tally.add(*pair)
        if not drawn or tallies[0].runs >= most or all(tally.noise_share() <= _NOISE_SHARE for tally in tallies):
            break
        room = _BLOCK_ELEMENTS // (count * drawn + sum(x.size for x in given.values()))
        repeats = 1 if has_groups else max(1, min(tallies[0].runs, room, int(most) - tallies[0].runs))
    for name, tally in zip(names, tallies, strict=True):
        if drawn and count > 1 and (share := tally.noise_share()) > 3 * _NOISE_SHARE:
            widening = (1 - min(share, 0.99)) ** -0.5 - 1
            problem = f"the contrast in '{name}' had to be simulated, which widens its sd by {widening:.0%}"
            warn(BayesWarning(problem, hint="ask for fewer draws with n=, so that each can be simulated more often"))
    return {name: tally.result() for name, tally in zip(names, tallies, strict=True)}


class _Mirror(np.random.Generator):
    """Gives the negatives of its stream's normal numbers, which are as likely."""

    def standard_normal(self, *arguments: Any, **options: Any) -> Any:
        return -super().standard_normal(*arguments, **options)


class _Tally:
    """The running means of two sides, and the spread of what is made of them, by Welford's method."""

    def __init__(self, combine: Combine) -> None:
        self._combine, self.runs = combine, 0
        self._means = self._squares = np.zeros(())

    def add(self, first: Array, second: Array) -> None:
        self.runs += 1
        gaps = np.array([first, second]) - self._means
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
