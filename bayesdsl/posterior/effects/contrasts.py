"""means, contrast and slopes: the expected outcomes of a population, and what an intervention does to them."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from bayesdsl import limits
from bayesdsl.arguments import Seed, generator, one_of
from bayesdsl.compiler.ir.dims import Dim
from bayesdsl.compiler.ir.model import ModelIR
from bayesdsl.compiler.ir.nodes import Positions
from bayesdsl.compiler.ir.outcomes import outcomes_of
from bayesdsl.compiler.lower.choices import is_choice
from bayesdsl.compiler.lower.simulate import Simulation
from bayesdsl.compiler.messages import of_groups
from bayesdsl.compiler.query.varying import Groups
from bayesdsl.data.dates import Dates
from bayesdsl.data.labels import Label
from bayesdsl.errors import BayesError, holding_warnings, listing, warn
from bayesdsl.posterior.draws import Draws
from bayesdsl.posterior.effects.estimands import Estimand, Setting, Sides
from bayesdsl.posterior.effects.population import Population
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.predict.ensembles import Ensemble, members
from bayesdsl.posterior.predict.expected import Combine
from bayesdsl.posterior.predict.source import Source

Array = np.ndarray
# The steps of a derivative, in sds of the column. What is simulated needs a long one, or noise is all that shows.
_SHORT_STEP, _LONG_STEP = 1e-6, 0.1
_TRIAL_DRAWS = 8
# A change in a probability that rounding explains, even after a division by the short step.
_ROUNDING = 1e-9


def means(
    fit: Fit | Ensemble,
    setting: Setting | None = None,
    n: int | None = None,
    *,
    vars: str | Iterable[str] | None = None,
    data: Any = None,
    weights: Any = None,
    by: Any = None,
    groups: Groups = "fitted",
    new_groups: str = "error",
    categories: bool = False,
    dag: Any = None,
    seed: Seed = None,
) -> Draws:
    """The average of each expected outcome, with the columns in `setting` set in all rows, or with nothing set.

    `setting` maps columns, definitions or latent values to one value, or to one for each row. For a column of numbers,
    text is an expression, such as "age + sd(age)".

    - `data` has the rows to average over, by default the fitted ones. What is set need not be among its columns. A fit
      keeps only the columns that its model uses, so pass `data` to use any other in `by` or `weights`.
    - `weights` is a column's name, or a number for each row. By default they are the weights( ) of the outcome's line.
    - `by` is a column of labels, a list of them, or an expression such as "year(date)". It uses the values from before
      anything was set, so `by` the treatment gives the effect on the treated.
    - `vars` chooses among the outcomes, and may name a definition with a number for each row. By default it is every
      column with a `~` line.
    - `groups="average"` puts every varying effect at its population's mean, given any predictors of the group. "new"
      draws it afresh, and {"subject": "average"} chooses for one index. An effect varies if its prior has parameters,
      if it is discrete, or if it is a standard score, map or process times a scale. A group's smooth does not vary. An
      index that is set, or named in `by`, keeps its fitted effects.
    - `new_groups="sample"` draws the effects of labels that were not fitted.
    - `categories=True` gives an ordered outcome a probability for each category. Unordered categories always have one.
    - `dag` refuses a model that does not identify the setting's effect in that causal graph, as `contrast` explains.

    The result is on the outcome's scale. A binomial gives counts, or a probability if its trials are set to 1.

    Whatever depends on a name that is set follows it, unless it is set too. An outcome, such as a mediator, is
    integrated out or simulated. A group's effect or a row's latent value keeps its departure from its prior's mean, in
    units of the prior's scale, or else keeps its quantile. A hidden state keeps those departures at every step, and
    with `data` it stays as fitted before the first step there. A discrete unknown is averaged over its new prior. Where
    the model does not say what would happen, the call is refused.

    Setting a column of doses to one number sets the size of every dose, and adds none. The rows of the doses count in
    the average, unless the outcome's line has a condition that leaves them out.
    """
    estimand = Estimand.of("means", fit, vars, data, weights, by, groups, new_groups, dag, categories)
    if not isinstance(setting := {} if setting is None else setting, Mapping):
        hint = f"for each label of a column, write by={setting!r}" if isinstance(setting, str) else None
        raise BayesError("what means sets is a dict of values, such as {'drug': 'B'}", hint=hint)
    if dag is not None and not setting:
        raise BayesError("a graph checks the effect of what is set, and nothing is", hint="leave out dag=")
    estimand.require_settable(setting)

    def ask(source: Source, population: Population, outcomes: list[str]) -> Draws:
        sides = estimand.sides(population, outcomes, [setting])
        estimand.check_graph(source.program.ir, outcomes, list(setting))
        return sides.draws(lambda x: x, source)

    return estimand.draws(list(setting), n, generator(seed), ask)


def contrast(
    fit: Fit | Ensemble,
    first: Setting | str,
    second: Setting | None = None,
    n: int | None = None,
    *,
    vars: str | Iterable[str] | None = None,
    data: Any = None,
    weights: Any = None,
    by: Any = None,
    scale: str = "difference",
    groups: Groups = "fitted",
    new_groups: str = "error",
    categories: bool = False,
    dag: Any = None,
    seed: Seed = None,
) -> Draws:
    """The `means` with all rows set the first way, minus those with them set the second. It is the total effect.

    With a column's name in place of the two, it compares every pair of that column's labels. `scale="ratio"` divides
    the two averages, and `scale="odds"` their odds. The rest is as in `means`.

    With `dag`, the call is refused unless it computes the total effect in that graph:

    - The columns behind the outcome must be an adjustment set. Definitions and transformations are seen through, unless
      the graph has the definition's own name.
    - A variable is adjusted for only if it can move the outcome's mean, so dnorm(a + b*x, z) does not adjust for z. A
      condition such as `y | z == 1 ~` does adjust for z, but `y | z > 0 ~` does not.
    - A line's condition and its weights( ) select rows, so they must not use a collider, a mediator or an effect of the
      outcome.
    - A mediator may be in the model if it has a line of its own, with all that it depends on.
    - A latent variable adjusts if the graph has its name and another line measures it. An exposure that shares a
      multivariate line with the outcome needs an instrument instead.
    - Every predictor and index must be in the graph. Trials, offsets, known scales, bounds and weights need not be. If
      the weights come from how the rows were sampled, put them in the graph with their causes.
    """
    estimand = Estimand.of("contrast", fit, vars, data, weights, by, groups, new_groups, dag, categories)
    sign, compared = _SCALES[one_of(scale, "scale", list(_SCALES))]
    settings: Sequence[Any]
    if isinstance(first, str) and second is None:
        estimand.require_settable([first])
        labels = _labels_of(members(estimand.source), first)
        pairs = list(itertools.combinations(range(len(labels)), 2))
        axes: tuple[Dim, ...] = (
            Dim(len(pairs), "labels", first, tuple(f"{labels[k]} {sign} {labels[j]}" for j, k in pairs)),
        )
        settings = [{first: label} for label in labels]

        def combine(*sides: Array) -> Array:
            return np.stack([compared(sides[k], sides[j]) for j, k in pairs], 1)

    else:
        settings, axes, combine = _two_sides(estimand, first, second), (), compared
    names = list(settings[0])
    held = [
        x
        for x in names
        if all(np.array_equal(np.asarray(setting[x]), np.asarray(settings[0][x])) for setting in settings)
    ]

    def ask(source: Source, population: Population, outcomes: list[str]) -> Draws:
        sides = estimand.sides(population, outcomes, settings)
        estimand.check_graph(source.program.ir, outcomes, [name for name in names if name not in held], held)
        answer = sides.draws(combine, source, axes)
        _warn_of_unmoved_choices(source.program.ir, names, answer, no_effect=float(scale != "difference"))
        return answer

    return estimand.draws(names, n, generator(seed), ask)


def _warn_of_unmoved_choices(
    model: ModelIR, names: Sequence[str], answer: Draws, no_effect: float = 0, step: float = 1
) -> None:
    """Such an answer is right, but would be read as saying that the column does not matter to the choice."""
    for name, targets in outcomes_of(model).items():
        used = model.reach([target.line.density for target in targets if is_choice(target.line)], "definition")
        is_asked = name in answer and any(x in used for x in names)
        if is_asked and np.allclose(answer[name], no_effect, rtol=0, atol=_ROUNDING / step):
            warn(of_groups.choice_is_unmoved(name, names))


def _two_sides(estimand: Estimand, first: Any, second: Any) -> list[Setting]:
    if not isinstance(first, Mapping) or not isinstance(second, Mapping):
        hint = "write contrast(fit, {'male': 1}, {'male': 0}), or for every pair of labels contrast(fit, 'drug')"
        raise BayesError("each side of a contrast is a dict of values to set", hint=hint)
    estimand.require_settable([*first, *second])
    if set(first) != set(second):
        problem = (
            f"the first side sets {listing(first) or 'nothing'}, but the second sets {listing(second) or 'nothing'}"
        )
        raise BayesError(problem, hint="give both sides the same names; {'x': 'x'} keeps a column of numbers as it is")
    if not first:
        raise BayesError("a contrast must set at least one column", hint="means( ) gives the average as it stands")
    return [first, second]


def _labels_of(fits: Sequence[Fit], name: str) -> Sequence[Label]:
    program = next(fit.program for fit in fits if name in fit.program.ir.sites)
    hint = f"name two values, as in contrast(fit, {{'{name}': 1}}, {{'{name}': 0}})"
    if not program.ir.sites[name].use().is_data:
        raise BayesError(f"'{name}' is not data, so it has no labels to compare", hint=hint)
    column = program.column(name)
    if any(isinstance(x, float) and not np.isnan(x) for x in column.distinct[0]):
        raise BayesError(f"'{name}' holds measurements, and not labels", hint=f"{hint}, or use slopes( )")
    if not 2 <= len(labels := column.labels()) <= limits.COMPARED_LABELS:
        problem = (
            f"every pair can be compared for 2 to {limits.COMPARED_LABELS} labels, and '{name}' has {len(labels):,}"
        )
        raise BayesError(problem, hint=hint)
    return labels


def _ratio(first: Array, second: Array) -> Array:
    # What the intervention does not reach, such as an imputed predictor, has the ratio 1 whatever its sign.
    if np.any((second.min(0) < 0) & (second.max(0) > 0) & (first != second).any(0)):
        problem = "the second side's average may be positive or negative, so a ratio to it has no meaning"
        raise BayesError(problem, hint='use scale="difference"')
    return np.asarray(first / second)


def _odds_ratio(first: Array, second: Array) -> Array:
    if min(first.min(), second.min()) < 0 or max(first.max(), second.max()) > 1:
        hint = "choose such an outcome with vars=; for a binomial set its trials to 1, or use categories=True"
        raise BayesError("odds need averages that are probabilities, from 0 to 1", hint=hint)
    return np.asarray(first * (1 - second) / (second * (1 - first)))


_SCALES: dict[str, tuple[str, Combine]] = {
    "difference": ("-", np.subtract),
    "ratio": ("/", _ratio),
    "odds": ("/", _odds_ratio),
}


def slopes(
    fit: Fit | Ensemble,
    x: str,
    n: int | None = None,
    *,
    vars: str | Iterable[str] | None = None,
    data: Any = None,
    weights: Any = None,
    by: Any = None,
    groups: Groups = "fitted",
    new_groups: str = "error",
    categories: bool = False,
    dag: Any = None,
    seed: Seed = None,
) -> Draws:
    """The derivative of the `means` as `x` rises in all rows. The rest is as in `means`.

    It is refused where the mean jumps at a value in the rows. For a column of dates it is the change in a day.
    """
    estimand = Estimand.of("slopes", fit, vars, data, weights, by, groups, new_groups, dag, categories)

    def ask(source: Source, population: Population, outcomes: list[str]) -> Draws:
        assert source.fit
        few = Source(source.fit, None, _TRIAL_DRAWS, np.random.default_rng(0))
        spread, room = _reach(population, x, few.draws)

        def apart(step: float) -> tuple[Sides, Combine]:
            # Only the rows themselves can be outside the fitted range. The small steps from them are no news.
            with holding_warnings() as held:
                sides = estimand.sides(population, outcomes, [{x: f"`{x}` {sign} {step!r}"} for sign in "+-"])
            doubts.extend(held)
            return sides, lambda first, second: (first - second) / (2 * step)

        step, doubts = _SHORT_STEP * min(spread, 100 * room), list[Any]()
        sides, combine = apart(step)
        if doubts:
            estimand.sides(population, outcomes, [{x: f"`{x}`"}])
        estimand.check_graph(source.program.ir, outcomes, [x])
        if sides.is_simulated:
            sides, combine = apart(_LONG_STEP * min(spread, room))
        else:
            tried = []
            for own, quotient in ((sides, combine), apart(4 * step)):
                few.rng = np.random.default_rng(0)
                tried.append(own.draws(quotient, few))
            # Across a jump the quotient is as 1/step; any other difference is rounding.
            for name in (name for name in outcomes if np.any(_is_jump(tried[0][name], tried[1][name]))):
                problem = f"the expected '{name}' jumps at some of the values of '{x}', so it has no slope there"
                raise BayesError(problem, hint=f"use contrast(fit, {{'{x}': '{x} + 1'}}, {{'{x}': '{x}'}})")
        answer = sides.draws(combine, source)
        _warn_of_unmoved_choices(source.program.ir, [x], answer, step=spread)
        return answer

    estimand.require_settable([x])
    return estimand.draws([x], n, generator(seed), ask)


def _is_jump(short: Array, long: Array) -> Array:
    return np.asarray(np.all(np.abs(short - long) > 0.01 * np.abs(short), 0) & (np.abs(short).min(0) > 1e-7))


def _reach(population: Population, x: str, draws: Mapping[str, Array]) -> tuple[float, float]:
    """The spread of a name's values, and how far they are from 0 if they are all positive."""
    model, scenario = population.program.ir, population.untouched
    if x not in model.sites:
        return 1.0, np.inf
    column, is_time = population.program.table.get(x), any(grid.clock.time == x for grid in model.time_grids)
    dates = column if column and isinstance(column.dates, Dates) and not is_time else None
    if (model.sites[x].body.is_text and not dates) or x in model.reach(model.find(Positions)):
        raise BayesError(f"'{x}' holds labels, so it has no slope", hint="compare two of them with contrast( )")
    if dates:
        return float(np.nanstd(dates.places) or 1), np.inf
    node = scenario.value(x).number().node
    values = Simulation([node], scenario.variables).run(draws, _TRIAL_DRAWS, np.random.default_rng(0))[0]
    values = values[np.isfinite(values)]
    fitted = population.program.table[x].values if x in population.program.table else values
    spread = float(np.nanstd(fitted) or np.nanmax(np.abs(fitted)) or 1)
    return spread, float(values.min()) if values.size and values.min() > 0 and node.known else np.inf
