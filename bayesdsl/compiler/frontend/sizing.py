"""The dimensions of a parameter: from its declaration, its indexes, its uses, its start or its own prior."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from bayesdsl import limits
from bayesdsl.compiler.frontend.declarations import Declarations
from bayesdsl.compiler.frontend.expressions import FITTED, Typer
from bayesdsl.compiler.frontend.offers import Offers
from bayesdsl.compiler.frontend.outline import Outline, Tilde
from bayesdsl.compiler.ir.dims import Dim, Dims, shape_of
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.messages import of_parameters as say
from bayesdsl.compiler.messages import of_space
from bayesdsl.data.labels import Label, as_label, match
from bayesdsl.distributions.areal import ICAR
from bayesdsl.syntax.tree import Expression, Index, Name, Number, Operation

Partial = list[Dim | None]


class Circular(Exception):
    """The dimensions of a name were needed to find those very dimensions. That evidence is then passed over."""


@dataclass
class _Indexes:
    """What the indexes in one position say about its dimension."""

    fixed: Dim | None = None
    columns: list[Expr] = field(default_factory=list)
    literals: list[Label] = field(default_factory=list)
    by_row: bool = False


class Sizing:
    def __init__(
        self,
        outline: Outline,
        typer: Typer,
        declarations: Declarations,
        rows: Collection[str],
        start: Mapping[str, np.ndarray],
    ) -> None:
        self.outline, self.typer, self.declarations, self.rows, self.start = outline, typer, declarations, rows, start
        self.builder = typer.builder
        self._found: dict[str, Dims | None] = {}
        self._offers = list(Offers(outline, typer, self.dims))

    def dims(self, name: str) -> Dims:
        """For names that share a multivariate prior, these are the dimensions of each."""
        if name not in self._found:
            self._found[name] = None
            try:
                found = self._work_out(self.outline.mention(name))
            finally:
                del self._found[name]
            if (size := math.prod(shape_of(found))) > limits.PARAMETERS:
                raise say.too_many_elements(self.outline.mention(name).span, size)
            lines = self.outline.parameters[name]
            self._found |= dict.fromkeys(lines[0].target_names() if lines else [name], found)
        if (dims := self._found[name]) is None:
            raise Circular(name)
        return dims

    def _work_out(self, name: Name) -> Dims:
        lines, per_row = self.outline.parameters[name.text], name.text in self.rows
        if declared := next((line for line in lines if line.statement.declaration), None):
            dims = self.declarations.dims(
                declared.statement.declaration, () if declared.is_element() else declared.indexes, per_row
            )
            return dims[:-1] if len(declared.targets) > 1 else dims
        line = lines[0] if lines else None
        joint = bool(line and len(line.targets) > 1)
        indexes = self._indexes(name, lines, per_row)
        found: Partial = [x.fixed or (self.declarations.labelled(x.columns) if x.columns else None) for x in indexes]
        blocked: list[Circular] = []

        def attempts(thunks: Sequence[Callable[[], Dims]]) -> Iterator[Dims]:
            for thunk in thunks:
                try:
                    if dims := thunk():
                        yield dims
                except Circular as circular:
                    blocked.extend([circular] * (circular.args[0] != name.text))

        offers = [] if joint else [offer for offer in self._offers if offer.argument == name]
        found = _fill(found, next(attempts([offer.dims for offer in offers if offer.firm]), ()))
        started = [Dim(size) for size in np.shape(self.start.get(name.text, 0))]
        if started and self.builder.edition > 1:
            started[0] = self.builder.numbered_dim(started[0].size, per_row)
        found = _fill(found, tuple(started))
        if line and line.form and not line.is_element():
            found = self._with_prior(name, line, found, attempts)
        if not any(position.literals for position in indexes):
            found = _fill(
                found, max(attempts([offer.dims for offer in offers if not offer.firm]), key=shape_of, default=())
            )
        if blocked and not (found and all(found)):
            raise blocked[0]
        if line and line.form and len(found) < line.form.family.support.rank and not joint:
            raise self._unknown_size(name)
        indexes += [_Indexes()] * (len(found) - len(indexes))
        return tuple(dim or self._from_literals(own, name, per_row) for dim, own in zip(found, indexes, strict=True))

    def _indexes(self, name: Name, lines: Sequence[Tilde], per_row: bool) -> list[_Indexes]:
        """On the left of a prior, a scalar in the data is a size and not a label."""
        names = lines[0].target_names() if lines else [name.text]
        written = [(line.indexes, not line.is_element()) for line in lines]
        found: list[_Indexes] = []
        for indexes, sizing in (
            *written,
            *((use.indexes, False) for x in names for use in self.outline.indexed.get(x, ())),
        ):
            found.extend(_Indexes() for _ in range(len(indexes) - len(found)))
            for own, index in zip(found, indexes, strict=False):
                if self.typer.is_row_index(index):
                    own.by_row = True
                elif index is not None and self.typer.is_data(index):
                    self._note(own, index, sizing, per_row and own is found[0])
        self.declarations.check_rank(len(found), name.span)
        return found

    def _note(self, found: _Indexes, index: Expression, sizing: bool, per_row: bool) -> None:
        is_range = isinstance(index, Operation) and index.operators == (":",)
        value = self.typer.typed(index.operands[1] if isinstance(index, Operation) and is_range else index, FITTED)
        if value.dims and self.builder.find(value.dims[0]).kind == "rows" and not is_range:
            found.columns.append(value)
        elif sizing and not value.dims:
            found.fixed = self.builder.sized_dim(value, per_row)
        else:
            column = self.builder.evaluate(value, False)
            counted = is_range and column.ranked and self.builder.edition > 1
            found.literals.extend([len(column.levels() or ())] if counted else column.labels())

    def _with_prior(self, name: Name, line: Tilde, found: Partial, attempts: Callable[..., Iterator[Dims]]) -> Partial:
        assert line.form
        domains, b = line.form.parameters, self.builder
        if line.form.family is ICAR and max(len(line.indexes), len(line.targets)) > 1:
            raise of_space.one_map(line.span)
        if line.form.family is ICAR and len(found) == 1 and found[0] and found[0].column:
            return [self._areas(found[0], self.typer.number(line.arguments["A"], FITTED))]
        if not line.form.family.support.rank and found and all(found):
            return found
        if not line.form.family.support.rank and all(isinstance(x, Number) for x in line.arguments.values()):
            return found
        context = self.declarations.context(line.indexes, None, found[:1])

        def dims_of(parameter: str) -> Dims:
            return b.dims(self.typer.number(line.arguments[parameter], context))

        def batch_of(parameter: str) -> Dims:
            return dims_of(parameter)[: -1 if domains[parameter].rank and b.edition > 1 else None]

        if not line.form.family.support.rank:
            return _fill(found, max(attempts([functools.partial(batch_of, x) for x in domains]), key=len, default=()))
        ranked = sorted((x for x in domains if domains[x].rank), key=lambda x: -domains[x].rank)
        shown = () if len(line.targets) > 1 else next(attempts([functools.partial(dims_of, x) for x in ranked]), ())
        if shown and (not found or found[-1] is None):
            return [*found[:-1], shown[-1]]
        if (
            shown
            and len(found) == 1
            and found[0]
            and line.indexes
            and not self._is_one_vector(name, found[0], shown[-1])
        ):
            return [*found, shown[-1]]
        return found

    def _areas(self, labels: Dim, matrix: Expr) -> Dim:
        """A map may have areas that no row is in."""
        size = matrix.dims[0].size if matrix.dims else 0
        if shape_of(matrix.dims) != (size, size):
            raise of_space.one_map(matrix.span)
        if not matrix.is_data or size == labels.size:
            return labels
        column = self.builder.evaluate(matrix, False)
        given = next((x for x in (column.index, column.header) if x is not None), range(1, size + 1))
        if (match(labels.names(), given) < 0).any():
            raise of_space.other_areas(matrix.span, size, str(labels.column), labels.size)
        return Dim(size, "labels", labels.column, tuple(map(as_label, given)))

    def _is_one_vector(self, name: Name, groups: Dim, event: Dim) -> bool:
        """Whether v[g] ~ multi_normal( ) is one vector over the groups, as a Gaussian process is, or one for each."""
        as_vectors = [offer.argument for offer in self._offers]
        as_vectors += [node.base for node in self.outline.nodes if isinstance(node, Index)]
        each = self.builder.edition > 1 and any(use in as_vectors for use in self.outline.indexed.get(name.text, ()))
        return groups.size == event.size and not each

    def _from_literals(self, found: _Indexes, name: Name, per_row: bool) -> Dim:
        if found.by_row and len(self.builder.row_counts) == 1:
            return self.builder.numbered_dim(next(iter(self.builder.row_counts)), True)
        if any(isinstance(label, str) for label in found.literals):
            labels = tuple(sorted(set(map(str, found.literals))))
            return Dim(len(labels), labels=labels)
        if found.literals:
            return self.builder.numbered_dim(max(1, *map(int, found.literals)), per_row)
        raise self._unknown_size(name)

    def _unknown_size(self, name: Name) -> Exception:
        forms = [line.form for line in self.outline.parameters[name.text] if line.form]
        return say.unknown_size(name.span, next((form.family.support.structure for form in forms), None))


def _fill(found: Partial, offer: Dims) -> Partial:
    if not found:
        return list(offer)
    return [dim or other for dim, other in zip(found, offer, strict=True)] if len(offer) == len(found) else found
