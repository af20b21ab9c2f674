"""The difference that an intervention makes to the expected outcomes."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from bayesdsl.arguments import Seed, generator, name_list, one_of, whole
from bayesdsl.compiler.ir.dims import Dim, Dims, shape_of
from bayesdsl.compiler.ir.expr import LEVEL
from bayesdsl.compiler.ir.outcomes import outcomes_of, trials_of
from bayesdsl.compiler.lower.expectation import category_shares, expectation
from bayesdsl.compiler.lower.new_data import can_be_set
from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.lower.scenario import Question, Scenario
from bayesdsl.compiler.lower.simulate import Simulation
from bayesdsl.compiler.lower.terms import rows_where
from bayesdsl.compiler.rewrite.substitutes import downstream
from bayesdsl.data.columns import Table
from bayesdsl.data.labels import as_label
from bayesdsl.distributions.discrete import CATEGORICAL
from bayesdsl.errors import BayesError, BayesWarning, counted, listing, warn
from bayesdsl.graph import arrays
from bayesdsl.graph.node import Node, constant
from bayesdsl.posterior.draws import Draws
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.fitted import require_fit
from bayesdsl.posterior.predict import DEFAULT_DRAWS

# What cannot be integrated is simulated until its noise is this share of the posterior's variance, which widens the
# sd by 1%; or until so many values have been drawn.
_NOISE_SHARE, _MOST_VALUES = 0.02, 1e9


def contrast(
    fit: Fit,
    first: Mapping[str, Any],
    second: Mapping[str, Any],
    n: int | None = None,
    *,
    vars: str | Iterable[str] | None = None,
    seed: Seed = None,
) -> Draws:
    """The difference in each expected outcome when all fitted rows are set the first way, then the second.

    It is averaged over rows, and is the total effect: what lies downstream follows, unless it is set too.
    """
    program, rng = require_fit(fit, "contrast").program, generator(seed)
    count = fit.default_draws(4 * DEFAULT_DRAWS) if n is None else whole(n, "n")
    tables = [_read_setting(program, setting) for setting in (first, second)]
    if set(tables[0]) != set(tables[1]):
        problem = (
            f"the first side sets {listing(tables[0]) or 'nothing'}, but the second sets "
            f"{listing(tables[1]) or 'nothing'}"
        )
        raise BayesError(
            problem, hint="give both sides the same names; to keep a column as it is, pass its fitted values"
        )
    outcomes = [name for name in outcomes_of(program.ir) if name not in tables[0]]
    names = outcomes if vars is None else name_list(vars, "vars", outcomes)
    if not tables[0] or not names:
        raise BayesError("a contrast must set at least one column, and leave an outcome unset")
    redrawn = downstream(program.ir, list(tables[0]))
    sides = [Scenario(program, Question(None, table, same_rows=True, redrawn=redrawn)) for table in tables]
    averages = [[_average(side, name, _trials(sides, name)) for name in names] for side in sides]
    simulations = [
        Simulation([node for node, _ in own], side.variables) for own, side in zip(averages, sides, strict=True)
    ]
    differences = _differences(simulations, names, fit.draws(count, rng), count, rng)
    return Draws(differences, {name: dims for name, (_, dims) in zip(names, averages[0], strict=True)})


def _read_setting(program: Program, setting: Any) -> Table:
    if not isinstance(setting, Mapping):
        raise BayesError(
            "each side of a contrast is a dict of values to set", hint="write contrast(fit, {'male': 1}, {'male': 0})"
        )
    sites, table = program.ir.sites, Table(setting)
    settable = [name for name, site in sites.items() if can_be_set(site)]
    for name in table:
        shape, own = table[name].values.shape, shape_of(sites[one_of(name, "a column to set", settable)].dims)
        if shape not in ((), own, own[1:]):
            raise BayesError(
                f"'{name}' is set to {counted(shape[0], 'value')}", hint="give one value, or one for each fitted row"
            )
    return table


def _trials(sides: Sequence[Scenario], name: str) -> np.ndarray | None:
    """Where both sides ask for one trial, the result is a probability, and each fitted trial counts once in it."""
    size = trials_of(sides[0].model.simulated[name].lines)
    if size is None or not all(np.all(side.binder.value(size).node.value == 1) for side in sides):
        return None
    return np.nan_to_num(sides[0].binder.observed.value(size).node.value)


def _average(scenario: Scenario, name: str, trials: np.ndarray | None) -> tuple[Node, Dims]:
    """An outcome's expectation, averaged over the rows that its lines cover."""
    simulated, value = scenario.model.simulated[name], scenario.value(name, simulated=True)
    node, dims, line = value.node, value.axes[1:], simulated.lines[0]
    if line.law and line.law.form.family is CATEGORICAL:
        levels = tuple(map(as_label, line.value.attr)) if line.value.op is LEVEL else None
        dims = (*dims, Dim(line.density.args[0].dims[-1].size, labels=levels))
        node = category_shares(scenario.binder.value(simulated.drawn).node, dims[-1].size, scenario.variables)
    node = expectation(node, scenario.variables)
    if not value.axes:
        return node, dims
    length = node.shape[0]
    covered = [
        rows_where(scenario.binder.value(x.condition), length) if x.condition else np.ones(length, bool)
        for x in simulated.lines
    ]
    rows = np.flatnonzero(np.any(covered, 0))
    weights = np.broadcast_to(1.0 if trials is None else trials, length)[rows]
    shares = constant((weights / weights.sum()).reshape(-1, *[1] * (node.ndim - 1)))
    return arrays.sum_over(shares * (node if len(rows) == length else arrays.take(node, rows)), 0), dims


def _differences(
    sides: Sequence[Simulation],
    names: Sequence[str],
    given: Mapping[str, np.ndarray],
    count: int,
    rng: np.random.Generator,
) -> dict[str, np.ndarray]:
    most = max(2, _MOST_VALUES / (count * sum(v.node.size for side in sides for v in side.order) or 1))
    runs: list[list[np.ndarray]] = []
    while True:
        # Both sides use the same random numbers, so that much of any noise cancels.
        stream = rng.spawn(1)[0]
        first, second = (side.run(given, count, copy.deepcopy(stream)) for side in sides)
        runs.append([np.subtract(*pair) for pair in zip(first, second, strict=True)])
        if not any(side.order for side in sides):
            return dict(zip(names, runs[0], strict=True))
        if len(runs) < 2:
            continue
        stacks = dict(zip(names, map(np.array, zip(*runs, strict=True)), strict=True))
        shares = {name: _noise_share(stack) for name, stack in stacks.items()}
        if max(shares.values()) <= _NOISE_SHARE or len(runs) >= min(most, 1000):
            break
    for name, share in shares.items():
        if share > 3 * _NOISE_SHARE and count > 1:
            problem = (
                f"the contrast in '{name}' had to be simulated, which widens its sd by "
                f"{(1 - min(share, 0.99)) ** -0.5 - 1:.0%}"
            )
            warn(BayesWarning(problem, hint="ask for fewer draws with n=, so that each can be simulated more often"))
    return {name: stack.mean(0) for name, stack in stacks.items()}


def _noise_share(repeats: np.ndarray) -> float:
    """Of the variance between draws of the mean of some repeats, the part that is only noise."""
    noise, total = repeats.var(0, ddof=1).mean(0) / len(repeats), repeats.mean(0).var(0)
    return float(
        np.max(
            np.divide(noise, total, out=np.zeros(np.shape(noise)), where=noise > 1e-20 * total)
            if np.all(total > 0)
            else 0
        )
    )
