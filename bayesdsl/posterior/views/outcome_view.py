"""An outcome as a plot shows it: its observed values, its scale, and draws of its mean."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.model import Line
from bayesdsl.compiler.ir.nodes import Apply, Given, GroupValue, OnCells, Positions, Ref, Scan, Schedule
from bayesdsl.compiler.ir.outcomes import Target, size_argument, trials_of
from bayesdsl.compiler.library.dates import PARTS
from bayesdsl.compiler.library.operators import BINARY, applies
from bayesdsl.compiler.lower.binder import Binder
from bayesdsl.compiler.lower.program import Program, Variable
from bayesdsl.compiler.lower.terms import rows_of_line
from bayesdsl.compiler.query.regimens import dosed_labels
from bayesdsl.compiler.query.scenario import Question
from bayesdsl.compiler.query.trials import derived_trials
from bayesdsl.compiler.query.varying import Groups, group_labels, mere_labels, varying_effects
from bayesdsl.data.columns import Column
from bayesdsl.distributions.continuous import FLAT
from bayesdsl.distributions.family import Family
from bayesdsl.errors import BayesError
from bayesdsl.graph.backends.plan import evaluate
from bayesdsl.graph.node import ordered
from bayesdsl.posterior.draws import Draws
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.predict.expected import Mean, Quantity, category_axis, expected_value, line_weights, settled
from bayesdsl.posterior.predict.query import Query
from bayesdsl.posterior.predict.source import Source
from bayesdsl.posterior.views import group_view

Array = np.ndarray


@dataclass(eq=False)
class OutcomeView:
    """One outcome of a fit, with what a plot needs to know of it."""

    fit: Fit
    name: str
    targets: list[Target]
    scenario: Query
    # For a regression: which varying effects it uses, the names that it sets, and the values of those not in the data.
    groups: Groups = "fitted"
    named: Sequence[str] = ()
    placed: Mapping[str, Column] = field(default_factory=dict)

    @property
    def lines(self) -> list[Line]:
        return [target.line for target in self.targets]

    def _fitted(self, expr: Expr) -> Array:
        value = self.scenario.binder.observed.value(expr)
        return np.asarray(value.node.value + bool(value.text))

    @functools.cached_property
    def observed(self) -> Array:
        """Its observed values with any transformation undone, as `sim` gives them."""
        return self._fitted(self.targets[0].source)

    @functools.cached_property
    def weights(self) -> Array:
        """How many rows each fitted row counts as."""
        weights = line_weights(self.scenario, self.lines)
        return np.ones(self.observed.shape[:1]) if weights is None else weights

    @functools.cached_property
    def covered(self) -> Array:
        """The fitted rows that meet the condition of one of its lines."""
        binder, every = self.scenario.binder.observed, np.ones(self.observed.shape[:1], bool)
        return np.any([rows_of_line(binder, x, len(every)) if x.is_restricted else every for x in self.lines], 0)

    @functools.cached_property
    def uses(self) -> Mapping[str, Any]:
        """The names that its distribution depends on, directly or through definitions and unknowns."""
        sides = [part for line in self.lines for part in line.right_side()]
        return self.fit.program.ir.reach(sides, "definition", "parameter")

    @functools.cached_property
    def latents(self) -> list[str]:
        """The unknowns that it depends on which have a value in each of its rows."""
        ir, rows = self.fit.program.ir, self.lines[0].value.dims[:1]
        unknowns = (
            x for x in ir.named("parameter") if x in self.uses and x not in ir.imputed and x not in ir.sequences
        )
        return [name for name in unknowns if rows and ir.sites[name].dims == rows]

    def placing(self, name: str, count: int) -> Column | None:
        """The fitted rows' values of a definition or a latent that it depends on; of `count` draws, their means."""
        program, rows = self.fit.program, self.lines[0].value.dims[:1]
        is_definition = name in self.uses and name in program.definitions and name not in program.ir.sequences
        if not (name in self.latents or (is_definition and rows and program.ir.sites[name].dims == rows)):
            return None
        if program.ir.sites[name].use().is_data:
            return program.column(name)
        source = Source(self.fit, None, count, np.random.default_rng(0))
        return Column(self.scenario.draw(source, [name], simulated=False)[name].mean(0))

    @functools.cached_property
    def regrouped(self) -> dict[str, str]:
        return varying_effects(self.fit.program, self.groups, self.named)

    @property
    def group_labels(self) -> list[str]:
        """The columns that only choose among varying effects."""
        return group_labels(self.fit.program)

    @functools.cached_property
    def _as_columns(self) -> dict[str, Column]:
        """The names that are not in the data, but are set as if they were."""
        program = self.fit.program
        return {name: program.column(name) for name in derived_trials(program.ir)} | {**self.placed}

    @functools.cached_property
    def _row_by_row(self) -> list[Expr]:
        sites, drawn = self.fit.program.ir.sites, {*self.latents, *self.regrouped} - {*self.placed}

        def inputs(expr: Expr) -> Sequence[Expr]:
            if isinstance(expr, Ref):
                is_computed = sites[expr.name].role == "definition" and expr.name not in self._as_columns
                return [sites[expr.name].body] if is_computed or expr.name in drawn else []
            is_by_label = isinstance(expr, GroupValue) and expr.is_by_label and not self.regrouped
            return () if expr.is_frozen or is_by_label or isinstance(expr, Scan | Schedule) else expr.args

        return ordered([part for line in self.lines for part in line.right_side()], inputs)

    @functools.cached_property
    def predictors(self) -> dict[str, Column]:
        """The columns of its own rows that it depends on."""
        program, rows = self.fit.program, self.lines[0].value.dims[:1]
        idle = mere_labels(program.ir, self.regrouped).keys() - {*self.named} if self.regrouped else set()
        idle -= dosed_labels(program.ir)
        table = {name: x for name, x in program.table.items() if name not in idle}
        table |= self._as_columns
        used = [x.name for x in self._row_by_row if isinstance(x, Ref) and rows and x.dims[:1] == rows]
        if any(grid.clock.time in used for grid in program.ir.time_grids):
            # The rules of a sequence may read columns too.
            sites, on_cells = program.ir.sites, program.ir.find(OnCells)
            starts = {x.name for x in on_cells if x.is_start} - {x.name for x in on_cells if not x.is_start}
            behind = program.ir.reach(
                [sites[x.name].use() for x in on_cells if x.name not in self.placed], "definition"
            )
            replaced = program.ir.reach([sites[x].body for x in self.placed], "definition").keys() - behind.keys()
            read = [x for x in self.uses if x not in (*used, *starts) and (x in self.placed or x not in replaced)]
            used += [x for x in read if (sites[x].role == "data" or x in self.placed) and sites[x].dims[:1] == rows]
        return {name: table[name] for name in used if name in table and name != self.name}

    @functools.cached_property
    def label_columns(self) -> set[str]:
        """A value between two labels means nothing as an index, or on one side of ==."""
        exact: list[Expr] = [x for x in self._row_by_row if isinstance(x, Positions)]
        exact += [
            arg
            for x in self._row_by_row
            if applies(x, BINARY["=="], BINARY["!="])
            for arg in x.args
            if isinstance(arg, Ref)
        ]
        exact += [x for x in self._row_by_row if applies(x, *PARTS.values())]
        exact += group_view.group_indexes(self._row_by_row)
        model = self.fit.program.ir
        exact += [model.sites[grid.clock.time].use() for grid in model.time_grids]
        return set(model.reach(exact, "definition")) | dosed_labels(model)

    @property
    def depends_on_other_rows(self) -> bool:
        return group_view.mix_rows(self._row_by_row)

    @functools.cached_property
    def size_columns(self) -> set[str]:
        return set(self.fit.program.ir.reach(filter(None, map(size_argument, self.lines)), "definition"))

    def columns_behind(self, name: str) -> list[str]:
        """The names that a definition of data alone is computed from."""
        ir = self.fit.program.ir
        site = ir.sites.get(name)
        return (
            list(ir.reach([site.body], "definition"))
            if site and site.role == "definition" and site.body.is_data
            else []
        )

    @property
    def family(self) -> Family:
        """That of its first line. A custom density has none, and stands as flat."""
        law = self.lines[0].law
        return law.form.family if law else FLAT

    def require_simulable(self) -> None:
        for line in self.lines:
            if line.law is None:
                problem = f"'{self.name}' has a custom line, which cannot be simulated, so it cannot be plotted"
                raise BayesError(problem, line.call, "link( ) gives draws of the model's definitions")

    @property
    def is_censored(self) -> bool:
        return any(line.is_censored for line in self.lines)

    @property
    def is_whole(self) -> bool:
        counts = all(line.law and line.law.form.family.support.whole for line in self.lines)
        return counts and not np.any(np.nan_to_num(self.observed) % 1)

    @functools.cached_property
    def size(self) -> Expr | None:
        """For a count of successes, the number of trials, if the data gives it."""
        return trials_of(self.lines)

    @functools.cached_property
    def is_binary(self) -> bool:
        bernoulli = self.family.counts_successes and size_argument(self.lines[0]) is None
        return bernoulli or self.family.in_sets or (self.size is not None and bool(np.all(self.trials() == 1)))

    def trials(self, data: Mapping[str, Any] | None = None) -> Array:
        """What divides the outcome to make it a proportion: 1 for any other kind, and NaN where there were none."""
        if self.size is None:
            return np.array(1.0)
        sizes = self._fitted(self.size) if data is None else self.query(data).binder.value(self.size).node.value
        return np.where(sizes > 0, sizes, np.nan)

    @property
    def axis_label(self) -> str:
        if self.is_binary:
            return f"probability that {self.name} = 1"
        return self.name if self.size is None else f"{self.name} / {self.size.span.text}"

    def query(self, data: Mapping[str, Column]) -> Query:
        """A plot sets its predictors, so none of them tells about anything else."""
        question = Question(data=data, uninformative=list(data), groups=self.groups, own_groups=self.named)
        query = Query(self.fit.program, question)
        query.warn_of_new_data()
        group_view.refuse_new_groups(query.binder, self._row_by_row)
        return query

    def _queries(self, data: Mapping[str, Column]) -> list[Query]:
        """Each row is a question of its own. They are asked together, unless a sequence would read them as one step."""
        model = self.fit.program.ir
        read = model.reach([x for x in model.find(OnCells) if x.dims[0].is_timed], "definition")
        if not any(name in read and np.ptp(column.values, axis=0).any() for name, column in data.items()):
            return [self.query(data)]
        table = np.column_stack([column.values for column in data.values()])
        _, first, same = np.unique(table, axis=0, return_index=True, return_inverse=True)
        queries = [self.query({name: column.rows(row[None]) for name, column in data.items()}) for row in first]
        return [queries[place] for place in same.ravel()]

    def simulate(self, data: Mapping[str, Column], post: Draws, rng: np.random.Generator) -> Array:
        source = Source(self.fit, post, None, rng)
        return np.hstack([query.draw(source, [self.name])[self.name] for query in self._queries(data)])

    def expected(self, count: int, rng: np.random.Generator) -> Array:
        """Draws of its mean in each fitted row."""
        return self.scenario.mean(Source(self.fit, None, count, rng), [self.name])[self.name]

    @functools.cached_property
    def categories(self) -> list[str]:
        """Their names, in the order of their numbers; none unless the outcome is a category."""
        return list(map(str, category_axis(self.scenario, self.lines[0]).names())) if self.family.categories else []

    @functools.cached_property
    def observed_categories(self) -> Array:
        """The category of each fitted row, counted from 0."""
        return np.asarray(self.scenario.binder.observed.value(self.lines[0].value).node.value - 1)

    def _is_shared(self, variable: Variable) -> bool:
        """Whether all the individuals at a point have the same value of it, so that a mean is not taken over it."""
        is_own = variable.span in [line.span for line in self.lines] and not variable.stepping
        name = variable.names[0]
        is_chance = variable.distribution.support.whole and self.regrouped.get(name) == "average"
        return not (is_own or is_chance or name in self.latents)

    def chances(self, data: Mapping[str, Column], post: Draws, rng: np.random.Generator) -> Array:
        """Draws of each category's probability in each new row."""
        source = Source(self.fit, post, None, rng)
        return np.hstack([x.mean(source, [self.name], categories=[self.name])[self.name] for x in self._queries(data)])

    def centre(self, data: Mapping[str, Column], post: Draws, rng: np.random.Generator) -> tuple[str, Array | None]:
        """Draws of the "mean" in each new row, or of the "median" if the mean may be infinite.

        They are None if there is no way to tell them from the noise of individual outcomes.
        """
        means = [self.mean_in(query) for query in self._queries(data)]
        if any(mean.simulated for mean in means):
            return "mean", None
        source = Source(self.fit, post, None, rng)
        centres = np.hstack([settled([mean], lambda x: x, source)[self.name] for mean in means])
        return "median" if means[0].is_median else "mean", centres

    def mean_in(self, query: Query, quantity: Quantity | None = None) -> Mean:
        """That of the individuals at each point, given all that they share."""
        quantity = quantity or expected_value(query, self.name)
        return Mean(query, {self.name: quantity}, is_held=self._is_shared, median=True)


def on_the_left(program: Program, target: Target, values: Array) -> Array:
    """Values of an outcome on the scale of its line's left side, such as log(y)."""
    if not (steps := [(step, place) for step, place in target.steps if isinstance(step, Apply)]):
        return values
    expr: Expr = Given(name="outcome", span=target.source.span)
    for step, place in reversed(steps):
        expr = replace(step, args=(*step.args[:place], expr, *step.args[place + 1 :]), dims=(), is_data=False)
    node = Binder(program.ir, program.table).value(expr).node
    return evaluate([node], {"outcome": values.ravel().astype(float)}, values.size)[0].reshape(values.shape)


def outcome_views(fit: Fit) -> dict[str, OutcomeView]:
    scenario = Query(fit.program)
    if not scenario.outcomes:
        raise BayesError("the model has no outcome to plot", hint="dens and pairs show its parameters")
    return {name: OutcomeView(fit, name, targets, scenario) for name, targets in scenario.outcomes.items()}
