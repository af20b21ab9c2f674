"""A question about a fit: the IR rewritten for it, with the new data bound."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

from bayesdsl.compiler.ir.dims import Dim
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.model import Line
from bayesdsl.compiler.ir.nodes import GroupValue
from bayesdsl.compiler.ir.outcomes import causes, outcomes_of
from bayesdsl.compiler.lower.equations.event_columns import refuse_ignored_columns
from bayesdsl.compiler.lower.program import Program, Variable
from bayesdsl.compiler.lower.terms import rows_where
from bayesdsl.compiler.lower.values import Value
from bayesdsl.compiler.lower.variables import VariableBinder
from bayesdsl.compiler.messages import of_modifiers, of_time
from bayesdsl.compiler.messages import of_new_data as say
from bayesdsl.compiler.query import new_data, regimens, substitutes, varying
from bayesdsl.compiler.query.binder import QueryBinder
from bayesdsl.compiler.query.group_tables import with_group_tables
from bayesdsl.compiler.query.model import RewrittenModel
from bayesdsl.compiler.query.recursions import recursions_to_step, with_stepped_recursions
from bayesdsl.compiler.query.simulation import with_simulation
from bayesdsl.compiler.query.steps import sequences_to_redraw, with_cells, with_later_steps
from bayesdsl.compiler.query.trials import with_recorded_trials
from bayesdsl.compiler.transform.gaussian.reparameterise import standard_scores
from bayesdsl.data.columns import Column
from bayesdsl.errors import BayesError, BayesWarning, warn
from bayesdsl.graph.node import ordered


@dataclass(frozen=True)
class Question:
    """What is asked of a fit: which rows, which values are set, and which draws and groups are used."""

    # The parameters whose draws are given, or None for all; the others are drawn from their distributions.
    given: Collection[str] | None = None
    # New rows; or, with `same_rows`, values for some columns of the fitted ones.
    data: Mapping[str, Column] | None = None
    same_rows: bool = False
    # With the fitted rows: the outcomes and parameters that are simulated again.
    redrawn: Collection[str] = ()
    sample_new_groups: bool = False
    # The outcomes in the new rows that are held fixed, but are not to inform what they depend on.
    uninformative: Collection[str] = ()
    # Which varying effects to use, and the index columns whose effects stay as they were fitted all the same.
    groups: varying.Groups = "fitted"
    own_groups: Collection[str] = ()
    # The names that an intervention sets: to columns of `data`, or to expressions of what they would have been.
    intervened: Collection[str] = ()
    expressions: Mapping[str, Expr] = field(default_factory=dict)


class Scenario:
    """A fit's IR rewritten for a `Question`, with a binder that gives any name's graph under it."""

    def __init__(self, program: Program, question: Question = Question()) -> None:  # noqa: B008
        self.program, self.question, ir = program, question, RewrittenModel.of(program.ir)
        self.outcomes = outcomes_of(ir)
        self.has_new_rows = question.data is not None and not question.same_rows
        self._fitted = VariableBinder(substitutes.with_draws(ir, program.parameters), program.table)
        given = {} if question.data is None else new_data.read_new_columns(program, question.data, question.intervened)
        self.new = {name: column for name, column in given.items() if name not in question.redrawn}
        if self.has_new_rows:
            self.new = with_group_tables(ir, program.table, self.new)
        varying.refuse_two_choices(ir, question.groups, question.own_groups)
        # The varying effects that are not as they were fitted.
        self.regrouped = varying.varying_effects(program, question.groups, question.own_groups)
        if self.regrouped and self.has_new_rows:
            self.new = varying.with_stand_in_labels(
                program, self.new, self.regrouped, question.groups, question.own_groups
            )
        if question.intervened:
            ir = replace(ir, intervened=frozenset({*question.intervened, *question.redrawn}))
        self._absent: dict[str, Expr] = {}
        self._simulated = {name for name in question.redrawn if name in self.outcomes and name not in self.new}
        if self.has_new_rows:
            ir = self._on_new_rows(ir)
        elif question.data is not None:
            rows = {dim for site in ir.sites.values() for dim in site.dims[:1] if dim.observed}
            ir = replace(
                ir,
                altered=frozenset(
                    rows | {dim for name in self.new for dim in ir.sites[name].dims[:1] if dim.follows_data}
                ),
            )
        ir, trials = with_recorded_trials(ir, self._fitted, given, {*self.new, *question.intervened})
        ir, self.new = new_data.aligned(
            ir, new_data.filled(ir, self.new | trials), [dim for dim in ir.resized if dim.follows_data]
        )
        self.observed = {name for name in self.outcomes if name in self.new and self.has_new_rows} - set(
            question.uninformative
        )
        ir = with_later_steps(ir, self._binder(ir).new_column) if ir.time_grids else ir
        ir = replace(ir, redrawn_from=sequences_to_redraw(ir, question.intervened, question.redrawn))
        for lookup in new_data.lookups_in_order(ir) if question.sample_new_groups or self.regrouped else ():
            may_grow = question.sample_new_groups or self._is_regrouped(lookup.searched)
            if may_grow and (grown := new_data.with_unseen_labels(self._binder(ir), lookup)):
                ir = replace(ir, resized={**ir.resized, lookup.searched: grown})
        ir, self.new = new_data.aligned(ir, self.new)
        new_data.refuse_moved_sites(ir, program.table, self.new)
        self.binder = self._with_quick_recursions(ir) or self._binder(ir)
        self.model = self.binder.model
        if question.data is not None and self.has_new_rows:
            refuse_ignored_columns(self.binder, question.data, self.new)

    def _with_quick_recursions(self, ir: RewrittenModel) -> QueryBinder | None:
        """None if there are none, or if one has a step with no value, which is a fault only where it is needed."""
        if not (names := recursions_to_step(ir, self._simulated)):
            return None
        binder = self._binder(with_stepped_recursions(ir, names))
        try:
            for name in names:
                binder.site(name)
        except BayesError:
            return None
        return binder

    @functools.cached_property
    def _group_labels(self) -> list[str]:
        return varying.group_labels(self.program)

    def _is_regrouped(self, dim: Dim) -> bool:
        owners = {name for name in self.program.parameters if dim in self.program.ir.sites[name].dims}
        return bool(owners) and owners <= {*self.regrouped, *self.program.ir.sequences}

    def _on_new_rows(self, ir: RewrittenModel) -> RewrittenModel:
        """Finds what the rows lack: outcomes are then simulated, and other columns are absent."""
        table = self.question.data
        assert table is not None
        resized, carried = new_data.new_lengths(ir, self.new, table), new_data.carried_over(ir)
        rows = {dim for site in ir.sites.values() for dim in site.dims[:1] if dim.observed}
        given = {dim for name in self.new for dim in ir.sites[name].dims[:1]}
        without = rows - carried - resized.keys() - given
        unused, kept = [name for name in table if name not in ir.sites], []
        for name, site in ir.sites.items():
            if not site.is_column or name in self.new:
                continue
            if not site.dims or not (site.dims[0] in without or site.dims[0] in resized):
                kept.append(name)
            elif name in self.outcomes:
                self._simulated.add(name)
            else:
                other_table = any(dim.observed for dim in resized) and site.dims[0] in without
                self._absent[name] = substitutes.refusal(
                    site.body, say.absent_column(name, site.span, unused, other_table, name in self._group_labels)
                )
        for name in self.outcomes.keys() & ir.named("definition") - self.new.keys():
            if not self._absent.keys().isdisjoint(ir.reach([ir.sites[name].body], "definition")):
                self._simulated.add(name)
        kept += [x.name for x in ir.find(GroupValue) if x.name in self._absent and x.index in self.new]
        new_data.refuse_misspellings(
            self.program,
            table,
            [*kept, *(x for x in self._simulated - {*self.question.redrawn} if unused and self._matters(x))],
        )
        return replace(ir, resized=resized, altered=frozenset(without | (rows & given) - resized.keys()))

    def _matters(self, outcome: str) -> bool:
        """Whether giving an outcome would change the prediction of anything else."""
        ir, targets = self.program.ir, self.outcomes[outcome]
        behind = ir.reach([part for target in targets for part in target.line.right_side()], "definition", "parameter")
        latent = any(ir.sites[name].role == "parameter" and new_data.can_be_set(ir.sites[name]) for name in behind)
        return latent or len(targets[0].line.targets) > 1 or any(outcome in parents for parents in causes(ir).values())

    def _binder(self, ir: RewrittenModel) -> QueryBinder:
        question = self.question
        given = set(self.program.parameters if question.given is None else question.given)
        regrouped = frozenset(given & self.regrouped.keys())
        given -= regrouped
        following = substitutes.downstream(ir, self.regrouped) if self.regrouped else set()
        following -= {name for name in given if any(dim.column in question.own_groups for dim in ir.sites[name].dims)}
        moved = {name for name in following & given if any(dim.column for dim in ir.sites[name].dims)}
        moved |= {*question.redrawn} & given if question.intervened else set()
        moved = {name for name in moved if self._has_own_noise(ir, name)}
        given -= following | ({*question.redrawn} - ir.redrawn_from.keys())
        averaged = frozenset(name for name, choice in self.regrouped.items() if choice == "average")
        ir = replace(ir, regrouped=regrouped, averaged=averaged, moved=frozenset(moved))
        partial = [name for name in question.uninformative if name in self.new and self.new[name].missing.any()]
        model = with_simulation(with_cells(ir), self._simulated, self.observed, partial and question.uninformative)
        model = substitutes.with_draws(
            substitutes.intervene(substitutes.with_bodies(model, self._absent), self.new),
            {name: self.program.parameters[name] for name in given},
        )
        model = substitutes.with_expressions(model, question.expressions)
        advice = None if question.sample_new_groups else say.SAMPLE_NEW_GROUPS
        return QueryBinder(model, self._fitted, self.new, advice)

    def _has_own_noise(self, ir: RewrittenModel, name: str) -> bool:
        """A discrete unknown has no departure to keep, and new rows have none that was fitted."""
        is_of_new_rows = any(dim.follows_data and dim in ir.resized for dim in ir.sites[name].dims)
        return not (ir.is_whole(name) or is_of_new_rows)

    @property
    def variables(self) -> list[Variable]:
        return self.binder.variables

    def expression(self, name: str, simulated: bool = False) -> Expr:
        """What a name stands for here; or an outcome, simulated even if the data has it."""
        return self.model.simulated[name].value if simulated else self.model.sites[name].use()

    def value(self, name: str, simulated: bool = False) -> Value:
        if self.question.groups != "fitted":
            self._refuse_regrouped_series(name)
        for line in self.model.simulated[name].stopped if simulated else ():
            self._report_stopped(name, line)
        value = self.binder.value(self.expression(name, simulated)).shown()
        # The only faults left in a simulated value are its rows that no line covers.
        return replace(value, faults=tuple(x for x in value.faults if not x.curable)).check() if simulated else value

    def _refuse_regrouped_series(self, name: str) -> None:
        ir, question = self.program.ir, self.question
        parents = causes(ir)
        for cause in ordered([name], lambda x: () if x in self.new and x != name else parents.get(x, ())):
            for group in ir.sequences[cause].grid.clock.groups if cause in ir.sequences else ():
                if varying.choice_for(question.groups, [group], question.own_groups) != "fitted":
                    raise of_time.no_typical_series(ir.sites[cause].span, cause, group)

    def _report_stopped(self, name: str, line: Line) -> None:
        assert line.condition
        rows = rows_where(self.binder.value(line.condition), self.binder.dim(line.batch[0]).size)
        if rows.all():
            raise say.not_simulable(name, "custom", line.call)
        if rows.any():
            warn(of_modifiers.custom_rows(name, line.call, int(rows.sum())))

    def warnings(self) -> Iterator[BayesWarning]:
        """About new data that is accepted, but will not do what its author probably expects."""
        if not self.has_new_rows:
            return
        yield from new_data.unused_values(self.program, self.question.data or {}, self.new)
        yield from regimens.doubtful_regimens(self.binder)
        for variable in {variable.names: variable for variable in self.program.variables[::-1]}.values():
            for dim in (dim for dim in variable.axes if self.grown(dim)):
                if variable.distribution.is_fixed and not variable.stepping and variable not in self._scores:
                    label = str(self.model.resized[dim].names()[dim.size])
                    yield say.new_label_of_fixed_effect(",".join(variable.names), variable.span, label, dim.names())

    def grown(self, dim: Dim) -> bool:
        return dim in self.model.resized and not dim.follows_data and not dim.time

    @functools.cached_property
    def _scores(self) -> Collection[Variable]:
        return standard_scores(self.program, fewest=1)
