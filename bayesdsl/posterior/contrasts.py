"""contrast and slopes: the difference that an intervention makes to the expected outcomes."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesdsl.arguments import Seed, check_answer_size, generator, name_list, one_of, whole
from bayesdsl.compiler.ir.model import ModelIR
from bayesdsl.compiler.ir.nodes import Positions
from bayesdsl.compiler.ir.outcomes import outcomes_of, trials_of
from bayesdsl.compiler.lower.simulate import Simulation
from bayesdsl.compiler.query.scenario import Question
from bayesdsl.data.columns import Table
from bayesdsl.data.labels import is_reordering
from bayesdsl.errors import BayesError, BayesWarning, listing, warn
from bayesdsl.posterior.averages import Averages, compared, trial_counts
from bayesdsl.posterior.draws import Draws
from bayesdsl.posterior.ensembles import Ensemble, members
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.fitted import require_fit
from bayesdsl.posterior.job import DEFAULT_DRAWS
from bayesdsl.posterior.population import Population, settable
from bayesdsl.posterior.predict import read_groups

Array = np.ndarray
Setting = Mapping[str, Any]
# The steps of a derivative, in sds of the column. What is simulated needs a long one, or noise is all that shows.
_SHORT_STEP, _LONG_STEP = 1e-6, 0.1
_TRIAL_DRAWS = 8


@dataclass(frozen=True)
class _Estimand:
    """What `contrast` and `slopes` are both told."""

    source: Fit | Ensemble
    vars: str | Iterable[str] | None
    data: Any
    weights: Any
    by: Any
    groups: str
    new_groups: str
    dag: Any

    def require_settable(self, names: Iterable[Any]) -> None:
        choices = dict.fromkeys(name for fit in members(self.source) for name in settable(fit.program.ir))
        name_list(names, "a column to set", list(choices))

    def draws(
        self, names: Collection[str], n: int | None, ask: Callable[[Fit, Population, list[str], int], Draws]
    ) -> Draws:
        """`ask` takes each fit, its population, its outcomes and its number of draws. `names` are those set."""
        fits, table = members(self.source), None if self.data is None else Table(self.data)
        sample = one_of(self.new_groups, "new_groups", ("error", "sample")) == "sample"
        question = Question(sample_new_groups=sample, groups=read_groups(self.source, self.groups), own_groups=names)
        wanted = self.vars if self.vars is None or isinstance(self.vars, str) else list(self.vars)

        def of_fit(fit: Fit, count: int) -> Draws:
            outcomes = [name for name in outcomes_of(fit.program.ir) if name not in names]
            defined = [name for name in _row_definitions(fit.program.ir) if name not in (*names, *outcomes)]
            outcomes = outcomes if wanted is None else name_list(wanted, "vars", [*outcomes, *defined])
            if not names or not outcomes:
                raise BayesError("a contrast must set at least one column, and leave an outcome unset")
            fitted = ChainMap(*(dict(other.program.table) for other in (fit, *fits)))
            weights, by = map(self._like_the_data, (self.weights, self.by))
            population = Population(fit.program, fitted, table, weights, by, question)
            for warning in population.untouched.warnings():
                warn(warning)
            return ask(fit, population, outcomes, count)

        if isinstance(self.source, Ensemble):
            return self.source.mix(of_fit, n, 4 * DEFAULT_DRAWS)
        return of_fit(self.source, self.source.default_draws(4 * DEFAULT_DRAWS) if n is None else whole(n, "n"))

    def _like_the_data(self, column: Any) -> Any:
        """A Series may have the rows of a DataFrame in another order."""
        both = hasattr(column, "iloc") and hasattr(self.data, "iloc")
        return column.loc[self.data.index] if both and is_reordering(column.index, self.data.index) else column

    def check_graph(self, fit: Fit, outcomes: Sequence[str], changed: Collection[str], held: Collection[str]) -> None:
        if self.dag is not None:
            from bayesdsl.posterior.graph_check import require_effect_identified

            for name in (name for name in outcomes if name not in outcomes_of(fit.program.ir)):
                problem = f"a graph checks the effect on an outcome, and '{name}' is a definition"
                raise BayesError(problem, hint="check the outcome that it describes in a call of its own")
            require_effect_identified(self.dag, fit.program.ir, outcomes, changed, held)

    def sides(self, population: Population, outcomes: Sequence[str], settings: Sequence[Setting]) -> list[Averages]:
        # A member of an ensemble may do without a column, which then has no effect in it.
        model = population.program.ir
        scenarios = [population.intervene({k: x for k, x in own.items() if k in model.sites}) for own in settings]
        for name, targets in outcomes_of(model).items() if isinstance(self.weights, str) else ():
            size = trials_of([target.line for target in targets])
            if name in outcomes and size and size.span.text == self.weights and self.weights not in settings[0]:
                problem = f"'{self.weights}' is both the weights and the trials of '{name}', so it counts twice"
                warn(BayesWarning(problem, hint=f"for a probability, set {self.weights} to 1 on both sides"))
        trials = {name: trial_counts(population, scenarios, name) for name in outcomes}
        return [Averages(population, scenario, outcomes, trials) for scenario in scenarios]


def _row_definitions(model: ModelIR) -> list[str]:
    """The definitions with one number for each row of an outcome."""
    rows = {line.batch for line in model.lines if line.outcome and len(line.batch) == 1}
    return [x for x in model.named("definition") if model.sites[x].dims in rows and x not in model.sequences]


def _source(fit: Any, function: str) -> Any:
    return fit if isinstance(fit, Ensemble) else require_fit(fit, function)


def contrast(
    fit: Fit | Ensemble,
    first: Setting,
    second: Setting,
    n: int | None = None,
    *,
    vars: str | Iterable[str] | None = None,
    data: Any = None,
    weights: Any = None,
    by: Any = None,
    scale: str = "difference",
    groups: str = "fitted",
    new_groups: str = "error",
    dag: Any = None,
    seed: Seed = None,
) -> Draws:
    """The difference in each expected outcome when all rows are set the first way, then the second.

    It is the total effect: what lies downstream follows, unless it is set too. For a column of numbers, text is an
    expression, such as "x + 1". It is averaged over the fitted rows or those of `data`, with the column `weights`, for
    each label of `by`. `scale="ratio"` divides the two averages. `dag` refuses a model that does not identify it.
    `vars` chooses among the outcomes, and may name a definition with a number for each row.
    """
    estimand = _Estimand(_source(fit, "contrast"), vars, data, weights, by, groups, new_groups, dag)
    is_ratio, rng = one_of(scale, "scale", ("difference", "ratio")) == "ratio", generator(seed)
    if not isinstance(first, Mapping) or not isinstance(second, Mapping):
        raise BayesError(
            "each side of a contrast is a dict of values to set", hint="write contrast(fit, {'male': 1}, {'male': 0})"
        )
    estimand.require_settable([*first, *second])
    if set(first) != set(second):
        problem = (
            f"the first side sets {listing(first) or 'nothing'}, but the second sets {listing(second) or 'nothing'}"
        )
        raise BayesError(problem, hint="give both sides the same names; {'x': 'x'} keeps a column of numbers as it is")

    def ask(own: Fit, population: Population, outcomes: list[str], count: int) -> Draws:
        sides = estimand.sides(population, outcomes, (first, second))
        held = [name for name in first if np.array_equal(np.asarray(first[name]), np.asarray(second[name]))]
        estimand.check_graph(own, outcomes, [name for name in first if name not in held], held)
        return _draws(own, sides, _ratio if is_ratio else np.subtract, count, rng)

    return estimand.draws(list(first), n, ask)


def _ratio(first: Array, second: Array) -> Array:
    # What the intervention does not reach, such as an imputed predictor, has the ratio 1 whatever its sign.
    if np.any((second.min(0) < 0) & (second.max(0) > 0) & (first != second).any(0)):
        problem = "the second side's average may be positive or negative, so a ratio to it has no meaning"
        raise BayesError(problem, hint='use scale="difference"')
    return np.asarray(first / second)


def _draws(fit: Fit, sides: Sequence[Averages], combine: Any, count: int, rng: np.random.Generator) -> Draws:
    if any([x.names() for x in sides[0].axes[name]] != [x.names() for x in own] for name, own in sides[1].axes.items()):
        raise BayesError("the two sides cover different labels of by, so they cannot be compared label by label")
    check_answer_size(count, 8 * sides[0].size, "with n=, or for fewer labels of by")
    return Draws(compared(sides, combine, fit.draws(count, rng), count, rng), sides[0].axes)


def slopes(
    fit: Fit | Ensemble,
    x: str,
    n: int | None = None,
    *,
    vars: str | Iterable[str] | None = None,
    data: Any = None,
    weights: Any = None,
    by: Any = None,
    groups: str = "fitted",
    new_groups: str = "error",
    dag: Any = None,
    seed: Seed = None,
) -> Draws:
    """The average derivative of each expected outcome with respect to `x`. The rest is as in `contrast`."""
    estimand, rng = _Estimand(_source(fit, "slopes"), vars, data, weights, by, groups, new_groups, dag), generator(seed)

    def ask(own: Fit, population: Population, outcomes: list[str], count: int) -> Draws:
        few = own.draws(_TRIAL_DRAWS, np.random.default_rng(0))
        spread, room = _reach(population, x, few)

        def apart(step: float) -> tuple[list[Averages], Callable[[Array, Array], Array]]:
            sides = estimand.sides(population, outcomes, [{x: f"`{x}` {sign} {step!r}"} for sign in "+-"])
            return sides, lambda first, second: (first - second) / (2 * step)

        step = _SHORT_STEP * min(spread, 100 * room)
        sides, combine = apart(step)
        estimand.check_graph(own, outcomes, [x], ())
        if any(side.simulated for side in sides):
            sides, combine = apart(min(_LONG_STEP * spread, _LONG_STEP * room))
        else:
            short, long = (
                compared(*pair, few, _TRIAL_DRAWS, np.random.default_rng(0))
                for pair in ((sides, combine), apart(4 * step))
            )
            # Across a jump the quotient is as 1/step; any other difference is rounding.
            for name in (name for name in outcomes if np.any(_is_jump(short[name], long[name]))):
                problem = f"the expected '{name}' jumps at some of the values of '{x}', so it has no slope there"
                raise BayesError(problem, hint=f"use contrast(fit, {{'{x}': '{x} + 1'}}, {{'{x}': '{x}'}})")
        return _draws(own, sides, combine, count, rng)

    estimand.require_settable([x])
    return estimand.draws([x], n, ask)


def _is_jump(short: Array, long: Array) -> Array:
    return np.asarray(np.all(np.abs(short - long) > 0.01 * np.abs(short), 0) & (np.abs(short).min(0) > 1e-7))


def _reach(population: Population, x: str, draws: Mapping[str, Array]) -> tuple[float, float]:
    """The spread of a name's values, and how far they are from 0 if they are all positive."""
    model, scenario = population.program.ir, population.untouched
    if x not in model.sites:
        return 1.0, np.inf
    if model.sites[x].body.is_text or x in model.reach(model.find(Positions)):
        raise BayesError(f"'{x}' holds labels, so it has no slope", hint="compare two of them with contrast( )")
    node = scenario.value(x).number().node
    values = Simulation([node], scenario.variables).run(draws, _TRIAL_DRAWS, np.random.default_rng(0))[0]
    values = values[np.isfinite(values)]
    fitted = population.program.table[x].values if x in population.program.table else values
    spread = float(np.nanstd(fitted) or np.nanmax(np.abs(fitted)) or 1)
    return spread, float(values.min()) if values.size and values.min() > 0 and node.known else np.inf
