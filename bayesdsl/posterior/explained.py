"""r2: the share of an outcome's variance that the model explains."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from bayesdsl.arguments import Seed, generator, name_list, whole
from bayesdsl.compiler.ir.outcomes import outcomes_of
from bayesdsl.compiler.lower.simulate import Simulation
from bayesdsl.compiler.lower.terms import rows_where
from bayesdsl.compiler.query.expectation import expectation
from bayesdsl.compiler.query.scenario import Scenario
from bayesdsl.errors import BayesError
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, constant
from bayesdsl.posterior.draws import Draws
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.fitted import require_fit
from bayesdsl.posterior.job import DEFAULT_DRAWS

Array = np.ndarray
_BLOCK_ELEMENTS = 1 << 20
# With no formula for a moment, this many outcomes are simulated for each draw, in all the rows together.
_SIMULATED_VALUES = 10_000


def r2(fit: Fit, n: int | None = None, *, vars: str | Iterable[str] | None = None, seed: Seed = None) -> Draws:
    """For each outcome, the variance of its rows' expected values, over that plus the mean variance about them."""
    program, rng = require_fit(fit, "r2").program, generator(seed)
    count = fit.default_draws(4 * DEFAULT_DRAWS) if n is None else whole(n, "n")
    outcomes = list(outcomes_of(program.ir))
    if not (names := outcomes if vars is None else name_list(vars, "vars", outcomes)):
        raise BayesError("the model has no outcome to explain")
    given = fit.draws(count, rng)
    return Draws({name: _share(Scenario(program), name, given, count, rng) for name in names})


def _covered(scenario: Scenario, name: str) -> tuple[Node, Array]:
    """The outcome, and the rows that its lines cover."""
    value, lines = scenario.value(name, simulated=True), scenario.model.simulated[name].lines
    if value.node.ndim != 1 or any(line.law and line.law.form.family.categories == "unordered" for line in lines):
        problem = f"'{name}' is not one number in each row, so it has no variance to explain"
        raise BayesError(problem, lines[0].span, "name the other outcomes with vars=, or use psis")
    length, conditions = value.node.size, [line.condition for line in lines]
    covered = [rows_where(scenario.binder.value(x), length) if x else np.ones(length, bool) for x in conditions]
    return value.node, np.flatnonzero(np.any(covered, 0))


def _share(scenario: Scenario, name: str, given: Mapping[str, Array], count: int, rng: np.random.Generator) -> Array:
    from scipy import stats

    (node, rows), variables = _covered(scenario, name), scenario.variables
    mean = expectation(node, variables)
    own = next((v.distribution for v in variables if v.node is node), None)
    if own and own.family.scipy and not own.is_cut and not any(x.rank for x in own.family.parameters.values()):
        parts = [mean, *own.arguments]
    else:
        # About a known mean, the noise of one outcome does not enter twice. A sum of squares alone would lose digits.
        typical = np.nanmean(scenario.binder.observed.value(scenario.outcomes[name][0].source).node.value)
        own, centre = None, constant(typical) if Simulation([mean], variables).order else mean
        parts = [mean, arrays.broadcast(centre, node.shape), expectation(maths.square(node - centre), variables)]
    simulation = Simulation(parts, variables)
    repeats = max(4, _SIMULATED_VALUES // len(rows)) if simulation.order else 1
    step, shares = max(1, _BLOCK_ELEMENTS // (node.size * repeats)), []
    for start in range(0, count, step):
        size = min(step, count - start)
        draws = {key: np.repeat(given[key][start : start + step], repeats, 0) for key in simulation.given}
        means, *rest = (x.reshape(size, repeats, -1) for x in simulation.run(draws, size * repeats, rng))
        means = means[..., rows]
        noise = means.var(1, ddof=1).mean(1) / repeats if repeats > 1 else 0
        with np.errstate(all="ignore"):
            if own and own.family.scipy:
                within = np.nan_to_num(own.family.scipy(stats, *rest).var(), nan=np.inf, posinf=np.inf).mean((1, 2))
            else:
                centres, squares = (x[..., rows].mean(1) for x in rest)
                within = (squares - np.square(means.mean(1) - centres)).mean(1) + noise
        between = np.maximum(means.mean(1).var(1) - noise, 0)
        shares.append(np.where(np.isinf(within), np.nan, between / (between + within)))
    found = np.concatenate(shares)
    if np.isnan(found).mean() > 0.5:
        raise BayesError(f"the distribution of '{name}' has no finite variance, so none of it can be explained")
    return np.nan_to_num(found)
