"""The one way to ask a model a question: the rows, what is set, what is observed, and which groups."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from bayesdsl.arguments import check_answer_size
from bayesdsl.compiler.ir.dims import Dim, Dims
from bayesdsl.compiler.ir.nodes import Positions
from bayesdsl.compiler.lower.program import Term
from bayesdsl.compiler.lower.simulate import Simulation
from bayesdsl.compiler.lower.terms import bind_term
from bayesdsl.compiler.lower.values import Value, by_row
from bayesdsl.compiler.messages.of_new_data import AbsentColumn
from bayesdsl.compiler.query.measurements import latents_under
from bayesdsl.compiler.query.scenario import Question, Scenario
from bayesdsl.compiler.query.varying import indexes_of
from bayesdsl.data.columns import Table
from bayesdsl.data.labels import Label, match
from bayesdsl.errors import warn
from bayesdsl.posterior.draws import Draws
from bayesdsl.posterior.predict.expected import Mean, Quantity, expected_value, settled
from bayesdsl.posterior.predict.informing import Informing
from bayesdsl.posterior.predict.source import Source

Array = np.ndarray
_LESS = "with n=, or for fewer rows or names, with data= or vars="


def as_counts(values: np.ndarray) -> np.ndarray:
    """As integers, if they all are. It uses the same memory, since a second array would take longer than the draws."""
    flat = values.reshape(-1)
    blocks = [flat[start : start + (1 << 16)] for start in range(0, flat.size, 1 << 16)]
    if not (blocks and all(np.abs(block).max() < 2**53 and np.array_equal(block, np.floor(block)) for block in blocks)):
        return values
    for block in blocks:
        block.view(np.int64)[:] = block.astype(np.int64)
    return flat.view(np.int64).reshape(values.shape)


class Query(Scenario):
    """A scenario that can be run. `draw` gives draws of its names, and `mean` draws of their expected values."""

    @classmethod
    def of(cls, source: Source, question: Question = Question()) -> Query:  # noqa: B008
        """The query of a source's program, once the warnings about its new data have been given."""
        query = cls(source.program, replace(question, given=source.post))
        query.warn_of_new_data()
        return query

    def warn_of_new_data(self) -> None:
        for warning in self.warnings():
            warn(warning)

    def available(self, names: Iterable[str], simulated: bool = False) -> list[str]:
        """The names, but for those of a table of the model for which no new rows were given."""
        usable = []
        for name in names:
            try:
                self.value(name, simulated and name in self.outcomes)
                usable.append(name)
            except AbsentColumn as error:
                if not error.other_table:
                    raise
        return usable

    def draw(self, source: Source, names: Sequence[str], simulated: bool = True) -> Draws:
        """Joint draws of some names.

        Unless it is `simulated`, an outcome that is a definition has the value that its data gives it.
        """

        def ask(query: Query, wanted: Sequence[str]) -> Draws:
            outcomes = self.outcomes.keys() & wanted if simulated else set()
            values = {name: query.value(name, name in outcomes) for name in wanted}
            return Draws(query.run(source, values, outcomes), {name: x.axes for name, x in values.items()})

        arrays, axes = self._informed(ask, names) if simulated else (dict(drawn := ask(self, names)), drawn.axes)
        arrays = {name: as_counts(x) if simulated and self._is_count(name) else x for name, x in arrays.items()}
        return self._as_draws(arrays, axes)

    def mean(self, source: Source, names: Sequence[str], categories: Collection[str] = ()) -> Draws:
        """The expected value in each row. An ordered outcome among the `categories` has a probability for each."""

        def ask(query: Query, wanted: Sequence[str]) -> Draws:
            return query.mean_of(source, {name: expected_value(query, name, name in categories) for name in wanted})

        return self._as_draws(*self._informed(ask, names))

    def _informed(
        self, ask: Callable[[Query, Sequence[str]], Draws], names: Sequence[str]
    ) -> tuple[dict[str, Array], dict[str, Dims]]:
        """Each name as the other outcomes inform it. A gap in a series is informed by its own other rows too."""
        arrays, axes = dict[str, Array](), dict[str, Dims]()
        for query, wanted in self.without_own_evidence(names).items():
            drawn = ask(query, wanted)
            arrays, axes = arrays | dict(drawn), axes | drawn.axes
        for name in self.with_gaps_to_inform(names):
            gaps = by_row(self.new[name].missing)
            arrays[name][:, gaps] = ask(self, [name])[name][:, gaps]
        return {name: arrays[name] for name in names}, axes

    def mean_of(self, source: Source, quantities: Mapping[str, Quantity]) -> Draws:
        mean = Mean(self, quantities)
        check_answer_size(source.count, 4 * mean.size, _LESS)
        return Draws(settled([mean], lambda x: x, source), mean.axes)

    def only_in_rows(self, draws: Draws, names: Collection[str]) -> Draws:
        """The draws, with each of these effects cut to the labels that the new rows have."""
        arrays, axes = dict(draws), dict(draws.axes)
        if self.has_new_rows:
            for name in names:
                for axis, dim in enumerate(self.model.sites[name].dims):
                    if labels := self._labels_in_rows(dim):
                        now = axes[name][axis]
                        places = np.unique(match(labels, now.keys or now.names()))
                        own = Dim(len(places), "labels", dim.source, tuple(now.names()[place] for place in places))
                        arrays[name] = arrays[name].take(places, axis + 1)
                        axes[name] = (*axes[name][:axis], own, *axes[name][axis + 1 :])
        return self._as_draws(arrays, axes)

    def _labels_in_rows(self, dim: Dim) -> list[Label | float]:
        """Those of the new rows' indexes into a dimension. One that it does not have is an error."""
        indexes = sorted(filter(None, indexes_of(self.program.ir).get(dim, ())))
        labels = [label for x in indexes if (column := self.binder.new_column(x)) for label in column.distinct[0]]
        if labels:
            for x in self.program.ir.find(Positions):
                if x.searched is dim and x.dims and self.available(self.model.reach(x.args)):
                    self.binder.value(x).check()
        return labels

    def _as_draws(self, arrays: Mapping[str, Array], axes: Mapping[str, Dims]) -> Draws:
        binder = self.binder
        return Draws(arrays, {name: tuple(map(self._with_row_names, axes[name])) for name in arrays}, lambda: binder)

    def _with_row_names(self, dim: Dim) -> Dim:
        """New rows keep the index of their table, so that a summary can be set beside them."""
        data = self.question.data or {}
        if self.has_new_rows and dim.follows_data and not dim.keys:
            for name in self.new:
                index = data.row_names if isinstance(data, Table) else None
                index = data[name].index if index is None and name in data else index
                is_own = self.model.current(self.model.sites[name].dims[:1]) == (dim,)
                if is_own and index is not None and len(index) == dim.size:
                    return replace(dim, keys=tuple(index.tolist()))
        return dim

    def _is_count(self, name: str) -> bool:
        laws = [target.line.law for target in self.outcomes.get(name, ())]
        return all(law and law.form.family.support.whole for law in laws) if laws else self.program.ir.is_whole(name)

    def without_own_evidence(self, names: Sequence[str]) -> dict[Query, list[str]]:
        """An outcome that the data has is predicted from all the rest, and never from its own value."""
        groups: dict[frozenset[str], list[str]] = {}
        for name in names:
            groups.setdefault(self._own_evidence(name, names), []).append(name)
        return {
            Query(self.program, replace(self.question, uninformative={*silent, *self.question.uninformative}))
            if silent
            else self: wanted
            for silent, wanted in groups.items()
        }

    def _own_evidence(self, name: str, asked: Collection[str]) -> frozenset[str]:
        """What must not inform the simulation of a name: its own values, and those simulated jointly with it."""
        if name not in self.observed:
            return frozenset()
        lines = {target.line for target in self.outcomes[name]}
        joint = {other for other in asked if other in self.observed and self.outcomes[other][0].line in lines}
        has_say = any(
            len(line.batch) < len(line.value.dims) or latents_under(self.model, line.right_side()) for line in lines
        )
        return frozenset(joint if has_say else ())

    def with_gaps_to_inform(self, names: Sequence[str]) -> list[str]:
        """The outcomes with a hidden sequence behind them, whose observed rows inform their missing ones."""
        outcomes = []
        for name in (name for name in names if name in self.observed and self.new[name].missing.any()):
            sides = [part for target in self.outcomes[name] for part in target.line.right_side()]
            if any(x.names[0] in self.model.sequences for x in latents_under(self.model, sides)):
                outcomes.append(name)
        return outcomes

    def _terms_of_gaps(self) -> list[Term]:
        """The lines from which missing values of the fitted rows are drawn, where no draws of them are given."""
        model = self.model
        flat = {name for x in self.variables if x.distribution.family.flat and not x.stepping for name in x.names}
        gaps = flat | {name for variable in self.variables for name in variable.names if name in model.imputed}
        lines = [
            line
            for line in model.lines
            if gaps and not gaps.isdisjoint(model.reach([line.value], "definition", "observed", "data"))
        ]
        return [bind_term(self.binder, line) for line in lines]

    def run(self, source: Source, values: Mapping[str, Value], simulated: Collection[str] = ()) -> dict[str, Array]:
        """Joint draws of some values, of which those named in `simulated` are outcomes."""
        # A sequence is given at all its steps, with no value at those that the data does not reach.
        unchecked = {*simulated, *self.model.sequences.keys() - self.outcomes.keys()}
        for value in (value for name, value in values.items() if self.has_new_rows and name not in unchecked):
            replace(value, faults=tuple(x for x in value.faults if not x.is_early)).check()
        check_answer_size(source.count, sum(value.node.size for value in values.values()), _LESS)
        # Text is numbered from 1, as categories are.
        nodes = [value.node + 1 if value.text else value.node for value in values.values()]
        informing = Informing(self, [self.expression(name, name in simulated) for name in values])
        if source.post is not None:
            source.refuse_forgotten(Simulation(nodes, self.variables), self.regrouped)
        count, rng = source.count, source.rng
        draws = informing.draws(informing.updated(source.draws, count, rng), count, rng)
        simulation = Simulation(nodes, [x for x in self.variables if x.key not in draws], self._terms_of_gaps())
        arrays = dict(zip(values, simulation.run(draws, count, rng), strict=True))
        for name, value in values.items():
            # On the fitted rows, a definition has no value where a conditional line let the data be missing.
            for fault in value.faults:
                is_by_row = fault.bad.shape in (value.node.shape[:1], value.node.shape)
                arrays[name][(slice(None), fault.bad) if is_by_row else ...] = np.nan
        return arrays
