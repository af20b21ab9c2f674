"""The dimensions that the left side of a line declares, and what they make of its right side."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from bayesdsl.compiler.frontend.expressions import FITTED, PLAIN, Context, Typer
from bayesdsl.compiler.frontend.outline import Outline
from bayesdsl.compiler.ir.dims import Dim, Dims, shape_of
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.library.building import check_size
from bayesdsl.compiler.messages import of_shapes as say
from bayesdsl.data.labels import Label, as_label, label_key
from bayesdsl.errors import Span
from bayesdsl.syntax.tree import Declaration, Expression, Name

SQUARE_TYPES = ("corr_matrix", "cov_matrix", "cholesky_factor_corr")


def is_ranked(declaration: Declaration | None) -> bool:
    """Whether the order of its elements matters."""
    return declaration is not None and declaration.kind in ("ordered", "simplex")


class Declarations:
    def __init__(self, outline: Outline, typer: Typer) -> None:
        self.outline, self.typer, self.builder = outline, typer, typer.builder
        self._labelled: dict[frozenset[str], Dim] = {}
        # The steps of a time, for an index that is one.
        self.steps: Callable[[Expr], Dim | None] = lambda index: None

    def dims(self, declaration: Declaration | None, indexes: Sequence[Expression], per_row: bool) -> Dims:
        """`per_row` is for a name that the model uses as a value in each row."""
        sizes = (*indexes, *(declaration.sizes if declaration else ()))
        dims = [self._from_size(size, per_row and not place) for place, size in enumerate(sizes)]
        if is_ranked(declaration) and dims[-1].column and self.builder.edition > 1:
            dims[-1] = self._with_unused_levels(dims[-1], sizes[-1])
        if declaration and declaration.kind in SQUARE_TYPES:
            dims.append(dims[-1])
        if dims:
            self.check_rank(len(dims), span := declaration.span if declaration else indexes[0].span)
            check_size(shape_of(dims), span)
        return tuple(dims)

    def _with_unused_levels(self, dim: Dim, index: Expression) -> Dim:
        column = self.builder.evaluate(self.typer.typed(index, FITTED), False)
        levels = tuple(map(as_label, column.levels() or ())) if column.ranked else ()
        return Dim(len(levels), "labels", dim.column, levels) if len(levels) > dim.size else dim

    @staticmethod
    def check_rank(rank: int, span: Span) -> None:
        if rank > 2:
            raise say.too_many_axes(span)

    def _from_size(self, size: Expression, per_row: bool) -> Dim:
        """A size is a number, a scalar in the data, or an index column."""
        if not self.typer.is_data(size):
            raise say.not_a_whole_number(size.span, "a size", 1)
        value = self.typer.typed(size, FITTED)
        return self.labelled([value]) if value.dims else self.builder.sized_dim(value, per_row)

    def labelled(self, indexes: Sequence[Expr]) -> Dim:
        """The dimension with every label that the index columns have."""
        if steps := next(filter(None, map(self.steps, indexes)), None):
            return steps
        distinct = {index.span.text: index for index in indexes}
        if (key := frozenset(distinct)) not in self._labelled:
            labels = self._labels(list(distinct.values()))
            self._labelled[key] = Dim(len(labels), "labels", indexes[0].span.text, labels)
        return self._labelled[key]

    def _labels(self, indexes: Sequence[Expr]) -> tuple[Label, ...]:
        for index in indexes:
            if len(index.dims) > 1:
                raise say.not_an_index(self.builder.shown(index))
        own = [self.builder.evaluate(index, False).labels() for index in indexes]
        labels = list(own[0]) if len(own) == 1 else list({label_key(x): x for each in own[::-1] for x in each}.values())
        if len(own) > 1:
            order = {key: place for place, key in enumerate(dict.fromkeys(label_key(x) for each in own for x in each))}
            labels.sort(key=lambda label: order[label_key(label)])
            labels = list(map(str, labels)) if len({isinstance(label, str) for label in labels}) > 1 else labels
            labels = sorted(labels) if all(list(each) == sorted(each) for each in own) else labels
        if not labels:
            self.builder.evaluate(indexes[0], True)
            raise say.index_without_labels(indexes[0].span)
        return tuple(labels)

    def context(
        self, indexes: Sequence[Expression], declaration: Declaration | None, dims: Sequence[Dim | None]
    ) -> Context:
        """On the right of a[g] or vector[g]:a, a column that is constant within each g has one value for each."""
        if len(indexes) == len(dims) == 2 and not declaration and self.builder.edition > 1:
            sides = tuple(self.context([index], None, [dim]) for index, dim in zip(indexes, dims, strict=True))
            is_crossed = all(side.group for side in sides) and sides[0].group != sides[1].group
            return Context(crossed=sides) if is_crossed else PLAIN
        declared = declaration.sizes[:1] if declaration and not indexes and self.builder.edition > 1 else ()
        index = (indexes or declared)[0] if len(indexes or declared) == 1 else None
        if isinstance(index, Name) and dims and dims[0] and dims[0].column and self.outline.is_column(index.text):
            return Context(index.text, dims[0])
        return PLAIN
