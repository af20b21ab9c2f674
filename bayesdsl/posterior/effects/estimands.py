"""What `means`, `contrast`, `slopes` and `survival` share: an average of expected values over a population."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesdsl.arguments import check_answer_size, name_list
from bayesdsl.compiler.ir.dims import Dims
from bayesdsl.compiler.ir.model import ModelIR
from bayesdsl.compiler.ir.outcomes import outcomes_of, trials_of
from bayesdsl.compiler.messages.of_new_data import AbsentColumn
from bayesdsl.data.labels import is_reordering
from bayesdsl.errors import BayesError, BayesWarning, warn
from bayesdsl.posterior.draws import Draws
from bayesdsl.posterior.effects.population import Population, settable
from bayesdsl.posterior.fitted import require_fit
from bayesdsl.posterior.predict.calls import read_question, reusable
from bayesdsl.posterior.predict.ensembles import Ensemble, members, with_categories
from bayesdsl.posterior.predict.expected import Combine, Mean, Quantity, expected_value, settled
from bayesdsl.posterior.predict.query import Query
from bayesdsl.posterior.predict.source import DEFAULT_DRAWS, Source

Array = np.ndarray
Setting = Mapping[str, Any]
_DRAWS = 4 * DEFAULT_DRAWS


@dataclass(frozen=True)
class Estimand:
    """The arguments that say what is averaged, and for whom."""

    source: Any
    vars: str | Iterable[str] | None
    data: Any
    weights: Any
    by: Any
    groups: Any
    new_groups: str
    dag: Any = None
    categories: bool = False

    @classmethod
    def of(cls, function: str, fit: Any, vars: Any, *others: Any) -> Estimand:
        source = fit if isinstance(fit, Ensemble) else require_fit(fit, function)
        return cls(source, reusable(vars), *others)

    def require_settable(self, names: Iterable[Any]) -> None:
        choices = dict.fromkeys(name for fit in members(self.source) for name in settable(fit.program.ir))
        name_list(names, "a column to set", list(choices))

    def draws(
        self,
        names: Collection[str],
        n: int | None,
        rng: np.random.Generator,
        ask: Callable[[Source, Population, list[str]], Draws],
    ) -> Draws:
        """Answers the question for one fit, or for each of an ensemble's in its share of the draws.

        `ask` takes each fit's draws, its population and its outcomes. `names` are those that are set.
        """
        question = replace(read_question(self.source, self.data, self.groups, self.new_groups), own_groups=names)

        def of_fit(fit: Any, count: int | None) -> Draws:
            outcomes = [name for name in outcomes_of(fit.program.ir) if name not in names]
            defined = [name for name in _row_definitions(fit.program.ir) if name not in (*names, *outcomes)]
            outcomes = outcomes if self.vars is None else name_list(self.vars, "vars", [*outcomes, *defined])
            if not outcomes:
                raise BayesError("there is nothing to average: the model must have an outcome that is not set")
            fitted = ChainMap(*(dict(other.program.table) for other in (fit, *members(self.source))))
            weights, by = map(self._like_the_data, (self.weights, self.by))
            population = Population(fit.program, fitted, weights, by, question)
            population.untouched.warn_of_new_data()
            return ask(Source(fit, None, count, rng, _DRAWS), population, outcomes)

        return self.source.mix(of_fit, n, _DRAWS) if isinstance(self.source, Ensemble) else of_fit(self.source, n)

    def _like_the_data(self, column: Any) -> Any:
        """A Series may have the rows of a DataFrame in another order."""
        both = hasattr(column, "iloc") and hasattr(self.data, "iloc")
        return column.loc[self.data.index] if both and is_reordering(column.index, self.data.index) else column

    def check_graph(
        self, model: ModelIR, outcomes: Sequence[str], changed: Collection[str], held: Collection[str] = ()
    ) -> None:
        if self.dag is not None:
            from bayesdsl.posterior.effects.graph_check import require_effect_identified

            for name in (name for name in outcomes if name not in outcomes_of(model)):
                problem = f"a graph checks the effect on an outcome, and '{name}' is a definition"
                raise BayesError(problem, hint="check the outcome that it describes in a call of its own")
            require_effect_identified(self.dag, model, outcomes, changed, held)

    def sides(
        self,
        population: Population,
        outcomes: Sequence[str],
        settings: Sequence[Setting],
        quantity: Callable[[Query, str], Quantity] | None = None,
    ) -> Sides:
        """The average of each outcome's expected value, or of another `quantity` of it, under each setting."""
        model, categories = population.program.ir, with_categories(self.source, self.categories)
        # A member of an ensemble may do without a column, which then has no effect in it.
        queries = [population.intervene({k: x for k, x in own.items() if k in model.sites}) for own in settings]
        if isinstance(self.weights, str):
            for name, targets in outcomes_of(model).items():
                size = trials_of([target.line for target in targets])
                if name in outcomes and size and size.span.text == self.weights and self.weights not in settings[0]:
                    problem = f"'{self.weights}' is both the weights and the trials of '{name}', so it counts twice"
                    warn(BayesWarning(problem, hint=f"for a probability, set {self.weights} to 1"))
        trials = {name: _trial_counts(population, queries, name) for name in outcomes}

        def averaged(query: Query, name: str) -> Quantity:
            own = quantity(query, name) if quantity else expected_value(query, name, categories(name))
            return population.averaged(own, trials[name])

        as_they_are = population.factual(list(settings[0]))
        for name in as_they_are.with_gaps_to_inform(outcomes):
            problem = (
                f"the rows that have '{name}' would be forecasts, and those that lack it would be informed by them"
            )
            raise BayesError(problem, hint=f"average a definition with vars=, or get each row from link(vars='{name}')")
        parts = as_they_are.without_own_evidence(outcomes).items()
        means = [
            [Mean(x, {name: averaged(x, name) for name in own}, factual) for x in queries] for factual, own in parts
        ]
        return Sides(outcomes, means)


@dataclass(frozen=True)
class Sides:
    """The means to compare: those of some names, under each of several settings."""

    names: Sequence[str]
    # For each set of names that the same outcomes inform, their means under each setting.
    means: Sequence[Sequence[Mean]]

    @property
    def is_simulated(self) -> bool:
        return any(mean.simulated for own in self.means for mean in own)

    def draws(self, combine: Combine, source: Source, leading: Dims = ()) -> Draws:
        """Draws of the settings' means, combined into one answer for each name.

        `combine` takes each setting's draws. It may put the axes `leading` before theirs.
        """
        arrays, axes = dict[str, Array](), dict[str, Dims]()
        for first, *others in self.means:
            for name, own in ((name, own) for other in others for name, own in other.axes.items()):
                if [x.names() for x in first.axes[name]] != [x.names() for x in own]:
                    raise BayesError(
                        "the sides cover different labels of by, so they cannot be compared label by label"
                    )
            size = first.size * (4 * (1 + len(others)) + sum(dim.size for dim in leading))
            check_answer_size(source.count, size, "with n=, or for fewer labels of by")
            arrays |= settled([first, *others], combine, source)
            axes |= {name: (*leading, *own) for name, own in first.axes.items()}
        return Draws({name: arrays[name] for name in self.names}, axes)


def _row_definitions(model: ModelIR) -> list[str]:
    """The definitions with one number for each row of an outcome."""
    rows = {line.batch for line in model.lines if line.outcome and len(line.batch) == 1}
    return [x for x in model.named("definition") if model.sites[x].dims in rows and x not in model.sequences]


def _trial_counts(population: Population, sides: Sequence[Query], name: str) -> Array | None:
    """Where every side asks for one trial, the result is a probability, and each of the rows' trials counts in it."""
    size = trials_of(sides[0].model.simulated[name].lines) if name in sides[0].outcomes else None
    if size is None or not all(np.all(side.binder.value(size).node.value == 1) for side in sides):
        return None
    binder = population.untouched.binder
    try:
        counts = (binder.observed if population.data is None else binder).value(size).node
    except AbsentColumn:
        return None
    return np.nan_to_num(counts.value) if counts.known else None
