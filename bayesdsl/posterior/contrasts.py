"""Expected outcomes, and the difference that an intervention makes to them."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayesdsl.arguments import Seed, generator, name_list, one_of, whole
from bayesdsl.compiler.lower.simulate import Simulation
from bayesdsl.compiler.outcomes import live_names
from bayesdsl.compiler.prediction import Prediction, Request
from bayesdsl.data.columns import Table
from bayesdsl.errors import BayesError, counted
from bayesdsl.posterior.draws import Draws
from bayesdsl.posterior.fit import Fit, require_fit
from bayesdsl.posterior.predict import DEFAULT_DRAWS, Job


def expected(
    fit: Fit,
    data: Any = None,
    post: Any = None,
    n: int | None = None,
    *,
    vars: str | Iterable[str] | None = None,
    new_groups: str = "error",
    seed: Seed = None,
) -> Draws:
    """Like `sim`, but each outcome's expectation. Where that has no formula, it is a simulated value."""
    job = Job(fit, data, post, n, seed, new_groups, None)
    outcomes = list(job.scope.outcomes)

    def find(name: str) -> Any:
        result = job.scope.simulated(name)
        return replace(result.value, node=result.expected, faults=())

    return job.run(job.collect(outcomes if vars is None else name_list(vars, "vars", outcomes), find, vars is not None))


def _downstream(scope: Prediction, changed: set[str]) -> set[str]:
    """The outcomes and parameters whose lines depend on the changed names, however indirectly."""
    lines = scope.outcomes | scope.outline.parameters
    uses = {
        name: set(live_names(scope.outline, [part for line in own for part in line.right_side()]))
        - {index.span.text for line in own for index in line.indexes}
        for name, own in lines.items()
    }
    found: set[str] = set()
    while more := {name for name, used in uses.items() if used & (changed | found)} - found:
        found |= more
    return found


def _read_setting(fit: Fit, setting: Any) -> Table:
    if not isinstance(setting, Mapping):
        raise BayesError(
            "each side of a contrast is a dict of values to set", hint="write contrast(fit, {'male': 1}, {'male': 0})"
        )
    fitted, table = fit.program.scope.table, Table(setting)
    for name in table:
        shape, own = table[name].values.shape, fitted[one_of(name, "a column to set", list(fitted))].values.shape
        if shape not in ((), own, own[1:]):
            raise BayesError(
                f"'{name}' is set to {counted(shape[0], 'value')}", hint="give one value, or one for each fitted row"
            )
    return table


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

    It is averaged over rows, and is the total effect: what lies downstream is simulated again, unless it is set too.
    """
    program, rng = require_fit(fit, "contrast").program, generator(seed)
    count = fit.default_draws(4 * DEFAULT_DRAWS) if n is None else whole(n, "n")
    tables = [_read_setting(fit, setting) for setting in (first, second)]
    changed, plain = {name for table in tables for name in table}, Prediction(program, Request(program.parameters))
    outcomes = [name for name in plain.outcomes if name not in changed]
    names = outcomes if vars is None else name_list(vars, "vars", outcomes)
    if not changed or not names:
        raise BayesError("a contrast must set at least one column, and leave an outcome unset")
    given, redrawn, sides = fit.draws(count, rng), _downstream(plain, changed), []
    for table in tables:
        scope = Prediction.settled(program, Request(program.parameters, table, same_rows=True, redrawn=redrawn))
        simulation = Simulation([scope.simulated(name).average for name in names], scope.variables)
        # Both sides use the same random numbers, so that most of the noise of simulation cancels.
        sides.append(simulation.run(given, count, copy.deepcopy(rng)))
    return Draws({name: np.subtract(*pair) for name, *pair in zip(names, *sides, strict=True)})
