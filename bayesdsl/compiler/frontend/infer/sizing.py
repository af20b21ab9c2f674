"""The dimensions of a parameter: from its declaration, its indexes, its uses, its start or its own prior."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from bayesdsl import limits
from bayesdsl.compiler.frontend.infer.declarations import context_of, declared_dims
from bayesdsl.compiler.frontend.infer.size_hints import size_hints
from bayesdsl.compiler.frontend.infer.steps import TimedScope
from bayesdsl.compiler.frontend.infer.typer import FITTED
from bayesdsl.compiler.frontend.outline import Tilde
from bayesdsl.compiler.ir.dims import Dim, Dims, shape_of
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.library.broadcasting import from_cells
from bayesdsl.compiler.messages import of_parameters as say
from bayesdsl.compiler.messages import of_space
from bayesdsl.data.labels import Label, as_label, match
from bayesdsl.syntax.tree import Expression, Index, Name, Number, Operation

# Dimensions, with None for those that are not known yet.
Partial = list[Dim | None]


class Circular(Exception):
    """The dimensions of a name were needed to find those very dimensions. That evidence is then passed over."""


@dataclass
class _Indexes:
    """What the indexes in one position say about its dimension."""

    dim: Dim | None = None
    columns: list[Expr] = field(default_factory=list)
    literals: list[Label] = field(default_factory=list)
    by_row: bool = False


def _refuse_other_order(prior: Tilde, uses: Sequence[Index]) -> None:
    """With a prior a[g, h] that is used only as a[h, g], each axis would get the labels of both."""
    declared = [x.text for x in prior.indexes if isinstance(x, Name)]
    used = [[x.text for x in use.indexes[: len(declared)] if isinstance(x, Name)] for use in uses]
    if len(declared) == len(prior.indexes) > 1 and all(x != declared and sorted(x) == sorted(declared) for x in used):
        raise say.indexes_in_another_order(uses[0].span, declared)


class Sizing:
    """Works out the dimensions of each parameter once."""

    def __init__(self, scope: TimedScope) -> None:
        self.scope, self.outline = scope, scope.outline
        self._found: dict[str, Dims | None] = {}
        self._hints = list(size_hints(scope, self.dims))

    def dims(self, name: str) -> Dims:
        """For names that share a multivariate prior, these are the dimensions of each."""
        if name in self.outline.timeline.clocks:
            return self.scope.site(self.outline.mention(name)).dims
        if name not in self._found:
            self._found[name] = None
            try:
                worked_out = self._work_out(self.outline.mention(name))
            finally:
                del self._found[name]
            if (size := math.prod(shape_of(worked_out))) > limits.PARAMETERS:
                raise say.too_many_elements(self.outline.mention(name).span, size)
            lines = self.outline.parameters[name]
            self._found |= dict.fromkeys(lines[0].target_names() if lines else [name], worked_out)
        if (dims := self._found[name]) is None:
            raise Circular(name)
        return dims

    def _work_out(self, name: Name) -> Dims:
        """Finds one parameter's dimensions, from each source of evidence in turn."""
        scope, lines, per_row = self.scope, self.outline.parameters[name.text], name.text in self.scope.row_use
        if declared := next((line for line in lines if line.statement.declaration), None):
            written = () if declared.is_element() else declared.indexes
            dims = declared_dims(scope, declared.statement.declaration, written, per_row)
            dims = (self._with_more_labels(name, declared, dims[0]),) if len(dims) == 1 else dims
            return dims[:-1] if len(declared.targets) > 1 else dims
        line = lines[0] if lines else None
        is_joint = bool(line and len(line.targets) > 1)
        indexes = self._indexes(name, lines, per_row)
        partial_dims: Partial = [x.dim or (scope.labels_dim(x.columns) if x.columns else None) for x in indexes]
        if line and len(partial_dims) == 1 and partial_dims[0]:
            partial_dims = [self._with_more_labels(name, line, partial_dims[0])]
        blocked: list[Circular] = []

        def attempts(sources: Iterable[Callable[[], Dims]]) -> Iterator[Dims]:
            for source in sources:
                try:
                    if dims := source():
                        yield dims
                except Circular as circular:
                    if circular.args[0] != name.text:
                        blocked.append(circular)

        own = [] if is_joint else [hint for hint in self._hints if hint.argument == name]
        partial_dims = _fill(partial_dims, next(attempts(hint.dims for hint in own if hint.firm), ()))
        if started := np.shape(scope.settings.start.get(name.text, 0)):
            partial_dims = _fill(partial_dims, (scope.numbered_dim(started[0], per_row), *map(Dim, started[1:])))
        if line and line.form and not line.is_element():
            partial_dims = self._with_prior(name, line, partial_dims, attempts)
        if not any(position.literals for position in indexes):
            partial_dims = _fill(
                partial_dims, max(attempts(x.dims for x in own if not x.firm), key=shape_of, default=())
            )
        if blocked and not (partial_dims and all(partial_dims)):
            raise blocked[0]
        if line and line.form and len(partial_dims) < line.form.family.support.rank and not is_joint:
            raise self._unknown_size(name)
        indexes += [_Indexes()] * (len(partial_dims) - len(indexes))
        return tuple(
            dim or self._from_literals(own, name, per_row) for dim, own in zip(partial_dims, indexes, strict=True)
        )

    def _indexes(self, name: Name, lines: Sequence[Tilde], per_row: bool) -> list[_Indexes]:
        """On the left of a prior, a scalar in the data is a size and not a label."""
        outline, names = self.outline, lines[0].target_names() if lines else [name.text]
        general = [line for line in lines if id(line.statement) not in outline.exceptions]
        written = [(line.indexes, not line.is_element()) for line in general]
        lefts = [x.statement.left for x in (*lines, *outline.fixed.get(name.text, ())) if x not in general]
        uses = [*(use for own in names for use in outline.indexed.get(own, ())), *lefts]
        if general and (looked_up := [use for own in names for use in outline.indexed.get(own, ())]):
            _refuse_other_order(general[0], looked_up)
        by_axis: list[_Indexes] = []
        for indexes, is_size in (*written, *((use.indexes, False) for use in uses if isinstance(use, Index))):
            by_axis.extend(_Indexes() for _ in range(len(indexes) - len(by_axis)))
            for own, index in zip(by_axis, indexes, strict=False):
                if self.scope.is_row_index(index):
                    own.by_row = True
                elif index is not None and self.scope.is_data(index):
                    self._note(own, index, is_size, per_row and own is by_axis[0])
        return by_axis

    def _note(self, axis_indexes: _Indexes, index: Expression, is_size: bool, per_row: bool) -> None:
        scope, is_range = self.scope, isinstance(index, Operation) and index.operators == (":",)
        if steps := scope.steps_of_index(index):
            axis_indexes.dim = axis_indexes.dim or steps
            return
        value = scope.typed(index.operands[1] if isinstance(index, Operation) and is_range else index, FITTED)
        if value.dims and scope.find(value.dims[0]).kind == "rows" and not is_range:
            axis_indexes.columns.append(value)
        elif is_size and not value.dims:
            axis_indexes.dim = scope.sized_dim(value, per_row)
        else:
            column = scope.describe(value)
            axis_indexes.literals.extend([len(column.levels or ())] if is_range and column.is_ranked else column.labels)

    def _with_prior(
        self, name: Name, line: Tilde, partial_dims: Partial, attempts: Callable[..., Iterator[Dims]]
    ) -> Partial:
        """Fills in the dimensions that the arguments of the parameter's own prior show."""
        assert line.form
        scope, domains, rank = self.scope, line.form.parameters, line.form.family.support.rank
        if line.form.family.on_map and max(len(line.indexes), len(line.targets)) > 1:
            raise of_space.one_map(line.span)
        if line.form.family.on_map and len(partial_dims) == 1 and partial_dims[0] and partial_dims[0].column:
            return partial_dims
        ends = [end for end in line.ends if end]
        is_constant = all(isinstance(x, Number) for x in (*line.arguments.values(), *ends))
        if not rank and ((partial_dims and all(partial_dims)) or is_constant):
            return partial_dims
        context = context_of(scope, line.indexes, None, partial_dims[: len(line.indexes)])

        def dims_of(argument: Expression) -> Dims:
            return scope.dims(from_cells(scope, scope.number(argument, context)))

        def batch_of(parameter: str) -> Dims:
            return dims_of(line.arguments[parameter])[: -1 if domains[parameter].rank else None]

        if not rank:
            sources = [functools.partial(batch_of, x) for x in domains] + [functools.partial(dims_of, x) for x in ends]
            return _fill(partial_dims, max(attempts(sources), key=len, default=()))
        ranked = sorted((x for x in domains if domains[x].rank), key=lambda x: -domains[x].rank)
        sources = [functools.partial(dims_of, line.arguments[x]) for x in ranked]
        shown = () if len(line.targets) > 1 else next(attempts(sources), ())
        if shown and rank == 2:
            is_whole = len(partial_dims) > len(line.indexes) or line.is_element()
            return (
                [*partial_dims[:-2], *_fill(partial_dims[-2:], shown[-2:])]
                if is_whole
                else [*partial_dims, *shown[-2:]]
            )
        if shown and (not partial_dims or partial_dims[-1] is None):
            return [*partial_dims[:-1], shown[-1]]
        if (
            shown
            and len(partial_dims) == len(line.indexes)
            and partial_dims[-1]
            and not self._is_last(name, partial_dims, shown[-1])
        ):
            return [*partial_dims, shown[-1]]
        return partial_dims

    def _with_more_labels(self, name: Name, line: Tilde, labels: Dim) -> Dim:
        """A map or a labelled covariance may have labels that no row uses, and the parameter then has those too."""
        scope, form = self.scope, line.form
        if not labels.column or labels.time or len(line.targets) > 1:
            return labels
        if form and form.family.on_map:
            return self._areas(labels, scope.number(line.arguments["A"], FITTED))
        matrices = [line.arguments[x] for x, domain in form.parameters.items() if domain.rank == 2] if form else []
        products = (x for x in self.outline.nodes if isinstance(x, Operation) and x.operators[-1] in ("%*%", "*"))
        matrices += [x.operands[-2] for x in products if x.operands[-1] == name]
        for column in (scope.schema[x] for x in self.outline.reach(*matrices) if self.outline.is_column(x)):
            given = column.index if column.index is not None else column.header
            is_larger = len(column.shape) == 2 and column.shape[0] == column.shape[1] > labels.size
            if is_larger and given is not None and (match(labels.names(), given) >= 0).all():
                return Dim(len(given), "labels", labels.column, tuple(map(as_label, given)))
        return labels

    def _areas(self, labels: Dim, matrix: Expr) -> Dim:
        """The areas of a map with no labels are numbered from 1."""
        size = matrix.dims[0].size if matrix.dims else 0
        if shape_of(matrix.dims) != (size, size):
            raise of_space.one_map(matrix.span)
        if not matrix.is_data or size == labels.size:
            return labels
        column = self.scope.describe(matrix)
        given = next((x for x in (column.index, column.header) if x is not None), range(1, size + 1))
        if (match(labels.names(), given) < 0).any():
            raise of_space.other_areas(matrix.span, size, str(labels.column), labels.size)
        return Dim(size, "labels", labels.column, tuple(map(as_label, given)))

    def _is_last(self, name: Name, partial_dims: Partial, event: Dim) -> bool:
        """Whether v[g] ~ multi_normal( ) is one vector over the groups, as a Gaussian process is, or one for each."""
        as_vectors = [hint.argument for hint in self._hints]
        as_vectors += [node.base for node in self.outline.nodes if isinstance(node, Index)]
        is_each = any(use in as_vectors for use in self.outline.indexed.get(name.text, ()))
        return partial_dims[-1] is not None and partial_dims[-1].size == event.size and not is_each

    def _from_literals(self, axis_indexes: _Indexes, name: Name, per_row: bool) -> Dim:
        scope = self.scope
        if axis_indexes.by_row and len(scope.row_counts) == 1:
            return scope.numbered_dim(next(iter(scope.row_counts)), True)
        if any(isinstance(label, str) for label in axis_indexes.literals):
            labels = tuple(sorted(set(map(str, axis_indexes.literals))))
            return Dim(len(labels), labels=labels)
        if axis_indexes.literals:
            return scope.numbered_dim(max(1, *map(int, axis_indexes.literals)), per_row)
        raise self._unknown_size(name)

    def _unknown_size(self, name: Name) -> Exception:
        forms = [line.form for line in self.outline.parameters[name.text] if line.form]
        return say.unknown_size(name.span, next((form.family.support.structure for form in forms), None))


def _fill(partial_dims: Partial, hint: Dims) -> Partial:
    if not partial_dims:
        return list(hint)
    return (
        [dim or other for dim, other in zip(partial_dims, hint, strict=True)]
        if len(hint) == len(partial_dims)
        else partial_dims
    )
