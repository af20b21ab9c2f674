"""`link` and `sim`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from bayesdsl.arguments import Seed, generator, name_list, one_of
from bayesdsl.compiler.ir.nodes import Level
from bayesdsl.compiler.library.dates import is_calendar_index
from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.lower.values import Value
from bayesdsl.compiler.messages.of_estimands import no_varying_effects
from bayesdsl.compiler.query.scenario import Question
from bayesdsl.compiler.query.trials import derived_trials
from bayesdsl.compiler.query.varying import GROUPS, Groups, indexes_of, varying_effects
from bayesdsl.data.columns import Table
from bayesdsl.data.labels import Label, as_label, match
from bayesdsl.errors import BayesError, listing
from bayesdsl.model import ModelLike
from bayesdsl.posterior.draws import Draws
from bayesdsl.posterior.fitted import Fitted
from bayesdsl.posterior.predict.ensembles import Ensemble, members, with_categories
from bayesdsl.posterior.predict.generating import DataSource, read_source, unfitted_program
from bayesdsl.posterior.predict.query import Query
from bayesdsl.posterior.predict.source import DEFAULT_DRAWS, Source

Names = str | Iterable[str] | None


def read_groups(source: Any, groups: Any) -> Groups:
    fits = members(source) if isinstance(source, Fitted | Ensemble) else []
    if not isinstance(groups, Mapping):
        choice = one_of("fitted" if groups is None else groups, "groups", GROUPS)
        if choice != "fitted" and fits and not any(_has_groups(fit, choice) for fit in fits):
            raise no_varying_effects(choice)
        return choice
    indexes = {
        name: None for fit in fits for columns in indexes_of(fit.program.ir).values() for name in columns if name
    }
    chosen = {}
    for name, given in groups.items():
        index, choice = one_of(name, "an index in groups", list(indexes or groups)), one_of(given, "groups", GROUPS)
        if choice != "fitted" and fits and not any(_has_groups(fit, {index: choice}) for fit in fits):
            raise no_varying_effects(choice, index)
        chosen[index] = choice
    return chosen


def _has_groups(fit: Fitted, groups: Groups) -> bool:
    """A sequence for each group counts, since a question that needs it is refused with a better reason."""
    series = {name for scan in fit.program.ir.sequences.values() for name in scan.grid.clock.groups}
    return bool(varying_effects(fit.program, groups) or (series if isinstance(groups, str) else series & {*groups}))


def read_question(source: Any, data: Any, groups: Any, new_groups: str) -> Question:
    """The arguments that say which rows and which groups."""
    sample = one_of(new_groups, "new_groups", ("error", "sample")) == "sample"
    return Question(
        data=None if data is None else Table(data), sample_new_groups=sample, groups=read_groups(source, groups)
    )


def _predict(
    ask: Callable[[Query, Source], Draws], model: Any, question: Question, post: Any, n: int | None, seed: Seed
) -> Draws:
    rng = generator(seed)

    def of_one(member: Any, count: int | None) -> Draws:
        if isinstance(member, DataSource):
            source = Source(member.program, member.post, count, rng, variables=member.variables)
        else:
            source = Source(member, post, count, rng)
        return ask(Query.of(source, question), source)

    if not isinstance(model, Ensemble):
        return of_one(model, n)
    if post is not None:
        raise BayesError("an ensemble takes no post, since each of its models has parameters of its own")
    return model.mix(of_one, n, DEFAULT_DRAWS)


def _with_rows(model: Any, data: Any, post: Any, constraints: Any) -> tuple[Any, Any]:
    """The fit and its new data; or a model that has no fit, with the data as its own rows."""
    if isinstance(model, Fitted | Ensemble):
        return model, data
    if post is None:
        hint = "pass a fit, or values such as post={'a': 1, 'sigma': 2}; extract_prior draws from the prior"
        raise BayesError("a model without a fit needs values for its parameters", hint=hint)
    return unfitted_program(model, data, constraints, post), None


def reusable(names: Names) -> Names:
    """A generator of names as a list, since each fit of an ensemble goes through them."""
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else names


def link(
    fit: Fitted | Ensemble | ModelLike,
    data: Any = None,
    post: Any = None,
    n: int | None = None,
    *,
    vars: Names = None,
    groups: Groups = "fitted",
    new_groups: str = "error",
    categories: bool = False,
    seed: Seed = None,
    constraints: Any = None,
) -> Draws:
    """Draws of the model's definitions, such as `mu`, for the fitted rows or for new ones.

    - `data` needs only the predictors, and a single value fills a column. Single numbers, and data that does not run
      over the rows, such as a distance matrix, carry over from the fit.
    - `vars` chooses the names. It may also name an outcome, for its expected value in each row, or an effect. Square
      matrices of more than 20 rows are left out unless it names them.
      An expected value averages over the future steps of a hidden state, so it varies less than a definition does.
    - `n` is the number of draws. By default a sampled fit gives all of its own, in the same order to every function,
      and a fit by `quap` or `grid` gives 1,000.
    - `post` holds other draws, such as the prior's, or one value for each parameter. A model may then stand in place of
      the fit, and varying effects that `post` lacks are drawn. `Draws` remember summaries such as mean(x) from the
      fitted rows. A dict or a DataFrame does not, so with a model those are computed from `data`.
    - `groups` puts every varying effect at its population's mean ("average"), or draws it afresh ("new"). A dict makes
      that choice for each index, as in `means`.
    - `new_groups="sample"` draws the effect of a label that was not fitted. If its prior is fixed, you are warned.
    - `categories=True` gives an ordered outcome a probability for each category.

    A definition or a row's latent value in `data` is set to that value. An outcome in `data` informs what it depends
    on: a measurement informs its row's true value, and one part of a multivariate outcome informs the other. A new
    group's outcomes inform its effect only to predict another outcome, so that held-out rows never help to predict
    themselves. The parameters keep their posterior, unless the outcomes inform a hidden state. The draws are then
    resampled by how well they predict those outcomes, and the call is refused if too few are left.
    """
    model, rows = _with_rows(fit, data, post, constraints)
    ask = functools.partial(_linked, vars=reusable(vars), categories=with_categories(model, categories))
    return _predict(ask, model, read_question(model, rows, groups, new_groups), post, n, seed)


def _is_shown(value: Value) -> bool:
    """A large square matrix, such as a covariance between rows, comes only when it is asked for."""
    shape = value.node.shape
    return value.text is None and not (len(shape) == 2 and shape[0] == shape[1] > 20)


def _linked(query: Query, source: Source, vars: Names, categories: Callable[[str], bool]) -> Draws:
    program = query.program
    if vars is None:
        return query.draw(source, _definitions(query), simulated=False)
    choices = list(dict.fromkeys([*program.definitions, *query.outcomes, *program.parameters]))
    names = name_list(vars, "vars", choices)
    outcomes = [name for name in names if name in query.outcomes and name not in program.definitions]
    others = [name for name in names if name not in outcomes]
    for name in others:
        query.value(name).number()
    drawn = query.draw(source, others, simulated=False) if others else Draws({})
    drawn = query.only_in_rows(drawn, [name for name in others if name in program.parameters])
    if not outcomes:
        return drawn
    expected = query.mean(source, outcomes, list(filter(categories, outcomes)))
    both, axes = {**drawn, **expected}, drawn.axes | expected.axes
    return Draws({name: both[name] for name in names}, axes, lambda: query.binder)


def _definitions(query: Query) -> list[str]:
    program = query.program
    names = [name for name, value in program.definitions.items() if _is_shown(value) and name not in query.outcomes]
    # An index such as month(when) is a definition only to the compiler.
    names = [name for name in names if not is_calendar_index(name)]
    sides = [part for line in program.ir.lines for part in line.right_side()]
    needed = program.ir.reach([*sides, *(program.ir.sites[name].body for name in program.parameters)], "definition")
    optional = derived_trials(program.ir)
    available = set(query.available(name for name in names if name in needed and name not in optional))
    for name in names:
        # A definition that no line uses, such as a gq> of the outcome, is given only where the data allows.
        try:
            query.value(name)
            available.add(name)
        except BayesError:
            if not available:
                raise
    return [name for name in names if name in available]


def sim(
    fit: Fitted | Ensemble | ModelLike,
    data: Any = None,
    post: Any = None,
    n: int | None = None,
    *,
    vars: Names = None,
    groups: Groups = "fitted",
    new_groups: str = "error",
    seed: Seed = None,
    constraints: Any = None,
) -> Draws:
    """Draws of simulated outcomes. The arguments are those of `link`.

    An outcome that is in `data` is held fixed for those that depend on it, and informs what it depends on. One that is
    left out is simulated first. Values are simulated without censoring, and once for each row whatever its weight.

    Text categories are numbered from 1. The result's `categories` has their labels, and `to_frame(labels=True)` shows
    them. Rows that have a `custom` line are NaN, and an outcome with no other rows is refused.

    With a model in place of a fit, `post` holds the parameter values to simulate from, and those need no priors. The
    other names are drawn for each row of `data`. Without `data` each draw is one row, so `sim(model, post=values,
    n=500).to_frame()` is a whole data set. A name that may be a forgotten parameter, such as `a` in `a + b*x`, is an
    error; list it in `vars` if it is a variable. A series has a value for each row of `data`. So has a hidden state if
    each step has one row, and otherwise it is labelled by its groups and steps.

    For a fitted series, fitted steps are simulated given the fitted states and the observed outcomes before them. Later
    steps go on from each draw's last state, and feed the simulated outcomes back. Where the new rows have an outcome,
    the steps after it use that value. A new group starts from its start, or from the first values in its rows.
    """
    vars = reusable(vars)
    if not isinstance(fit, Fitted | Ensemble) and (post is not None or data is None):
        asked = vars if isinstance(vars, list) else [str(vars)]
        model, rows = read_source(fit, data, {} if post is None else post, constraints, asked), None
    else:
        model, rows = _with_rows(fit, data, post, constraints)
    ask = functools.partial(_simulated, vars=vars, first=members(model)[0] if isinstance(model, Ensemble) else None)
    draws = _predict(ask, model, read_question(model, rows, groups, new_groups), post, n, seed)
    program = (
        model if isinstance(model, Program) else (members(model)[0] if isinstance(model, Ensemble) else model).program
    )
    draws.categories = {name: labels for name in draws if (labels := _text_categories(program, name))}
    return model.on_rows(draws) if isinstance(model, DataSource) else draws


def _text_categories(program: Program, name: str) -> list[Label]:
    """The labels of an outcome that is text, in the order of their numbers."""
    values = (line.value for line in program.ir.lines if line.outcome == name)
    return next(([*map(as_label, x.levels)] for x in values if isinstance(x, Level) and x.args[0].is_text), [])


def _simulated(query: Query, source: Source, vars: Names, first: Fitted | None) -> Draws:
    """In an ensemble, categories are numbered as its `first` fit numbers them."""
    program, outcomes = query.program, query.outcomes
    written = [name for name in program.parameters if name not in program.ir.imputed]
    drawn = [name for name in written if source.post is not None and source.fit is None and name not in source.post]
    choices = list(dict.fromkeys([*outcomes, *written, *program.definitions]))
    if not (names := [*outcomes, *drawn] if vars is None else name_list(vars, "vars", choices)):
        raise BayesError("the model has no outcome to simulate", hint="extract_samples gives draws of its parameters")
    draws = query.draw(source, query.available(names, simulated=True) if vars is None else names)
    return draws if first is None else Draws({x: _renumbered(x, draws[x], query, first) for x in draws}, draws.axes)


def _renumbered(name: str, values: np.ndarray, query: Query, first: Fitted) -> np.ndarray:
    labels, others = (_text_categories(program, name) for program in (query.program, first.program))
    if not labels or not others or labels == others:
        return values
    if (places := match(labels, others)).min() < 0:
        raise BayesError(
            f"'{name}' has the categories {listing(labels)} in one model, and {listing(others)} in another"
        )
    return np.where(np.isnan(values), values, places[np.nan_to_num(values, nan=1).astype(int) - 1] + 1)
