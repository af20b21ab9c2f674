"""Building typed expressions."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from typing import Any

from bayesdsl import limits
from bayesdsl.compiler.ir.dims import Dim, Dims, shape_of
from bayesdsl.compiler.ir.expr import Expr, Kind, SomeExpr, kind_of
from bayesdsl.compiler.ir.nodes import Apply, Number, Summary
from bayesdsl.compiler.ir.operator import Operator
from bayesdsl.compiler.library.schema import ColumnType
from bayesdsl.compiler.library.unification import Unifier
from bayesdsl.compiler.messages import of_shapes as say
from bayesdsl.compiler.messages import of_time
from bayesdsl.data.labels import Label
from bayesdsl.errors import Span

# With more rows than this, nobody means a vector that is as long as the rows to give that many categories.
_FEW_ROWS = 10


class Builder(Unifier):
    """Makes expressions, and merges the dimensions that they line up."""

    def __init__(self) -> None:
        super().__init__()
        # The lengths of the outcomes.
        self.row_counts: set[int] = set()
        # The order that labelled data must take along a dimension, if it has these labels.
        self.orders: list[tuple[Dim, tuple[Label, ...]]] = []
        # The columns that were taken to have a value in each row only because of their length, and where.
        self.doubts: dict[str, Span] = {}
        # The frozen summaries that are known already, by their text.
        self.summaries: Mapping[str, Sized] = {}

    def describe(self, expr: Expr, complete: bool = False) -> ColumnType:
        """The type of an expression of the fitted data. With `complete`, a missing value in it is an error."""
        raise NotImplementedError

    def unindexed(self, expr: Expr) -> Span | None:
        """Where the expression uses a name that has labels without an index, if it does."""
        return None

    def dims(self, expr: Expr) -> Dims:
        return tuple([self.refreshed(dim) for dim in expr.dims])

    def on_roots(self, expr: Expr, args: tuple[Expr, ...]) -> Expr:
        """The expression with these arguments, and with each dimension as the one that it was merged into."""
        return replace(expr, args=args, dims=tuple(map(self.find, expr.dims)), mixes=tuple(map(self.find, expr.mixes)))

    def make(
        self,
        node: type[SomeExpr],
        args: Sequence[Expr],
        dims: Dims,
        span: Span,
        kind: Kind | None = None,
        **fields: Any,
    ) -> SomeExpr:
        """Without a `kind`, all the dimensions make one value."""
        # An argument can be past the limit only if it is sparse, and then so is the result.
        if len(dims) > 1 and not any(shape_of(x.dims) == shape_of(dims) for x in args):
            check_size(shape_of(dims), span)
        for grid in (dim for dim in fields.get("mixes", ()) if dim.is_timed):
            raise of_time.not_by_step(span, grid.clock)
        is_data, kind = all(arg.is_data for arg in args), kind or kind_of(len(dims))
        return node(args=tuple(args), dims=dims, span=span, kind=kind, is_data=is_data, **fields)

    def apply(
        self, operator: Operator, args: Sequence[Expr], dims: Dims, span: Span, kind: Kind | None = None, **fields: Any
    ) -> Apply:
        return self.make(Apply, args, dims, span, kind, operator=operator, **fields)

    def require_same(self, left: Expr, first: Dim, right: Expr, second: Dim, span: Span) -> None:
        if not self.unify(first, second):
            raise self.mismatch(left, right, span)

    def mismatch(self, left: Expr, right: Expr, span: Span) -> Exception:
        first, second = self.shown(left), self.shown(right)
        for x, other in ((first, second), (second, first)):
            has_labels = [any(dim.column for dim in side.dims) for side in (x, other)]
            if has_labels == [True, False] and (use := self.unindexed(x)):
                return say.without_its_index(use, x.dims)
        for x, other in ((first, second), (second, first)):
            if x.dims and x.dims[0].is_timed and other.dims and other.dims[0] is not x.dims[0]:
                return of_time.not_by_step(other.span, x.dims[0].clock)
        return say.mismatch(first, second, span)

    def shown(self, expr: Expr) -> Expr:
        """The expression with all that is known of its dimensions by now, for a message."""
        return replace(expr, dims=self.dims(expr))

    def with_rank(self, expr: Expr, rank: int) -> Expr:
        if len(expr.dims) != rank:
            raise say.wrong_rank(self.shown(expr), rank)
        return expr

    def with_core(self, expr: Expr, rank: int) -> Expr:
        """One vector or matrix, or a batch of them."""
        return expr if expr.batch and len(expr.core) == rank else self.with_rank(expr, rank)

    def square(self, expr: Expr) -> Expr:
        """A matrix whose rows and columns are the same things, or a batch of those."""
        rows, columns = self.with_core(expr, 2).dims[-2:]
        if not self.unify(rows, columns, by_position=True):
            raise say.not_square(self.shown(expr))
        self.not_rows(rows)
        return expr

    def not_rows(self, dim: Dim) -> None:
        """Notes a use that explains a dimension, so that being as long as the rows means nothing."""
        self.traits(dim).discard("as long")

    def note_if_doubtful(self, x: Expr) -> None:
        """For a vector that is about to be taken for a column of the rows."""
        dim, traits = self.find(x.dims[0]), self.traits(x.dims[0])
        is_by_chance = "as long" in traits and traits.isdisjoint(("per row", "in a table", "observed"))
        if is_by_chance and self.row_counts and dim.source and dim.size <= _FEW_ROWS:
            self.doubts.setdefault(dim.source, x.span)

    def inner(self, left: Expr, first: Dim, right: Expr, second: Dim, span: Span) -> None:
        """Merges two dimensions that a product sums over."""
        if not self.unify(first, second, by_position=True):
            raise say.inner_sizes(self.shown(left), self.shown(right), span)
        self.noting(first, "searched")

    def numeric(self, expr: Expr) -> Expr:
        """An expression that must not be text."""
        if expr.is_text:
            raise self.describe(expr).used_as_number(expr.span) if expr.is_data else say.text_as_number(expr.span, None)
        return expr

    def scalar(self, expr: Expr) -> float:
        """A number in the text or a scalar in the data; NaN for anything else."""
        if isinstance(expr, Number):
            return expr.value
        is_scalar = expr.is_data and not expr.dims and not expr.is_text
        return float(self.describe(expr, complete=True).numbers[0]) if is_scalar else math.nan

    def whole_number(self, expr: Expr, what: str, least: float = 1) -> int:
        number = self.scalar(self.numeric(expr) if expr.is_data and not expr.dims else expr)
        if not (number >= least and float(number).is_integer()):
            raise say.not_a_whole_number(expr.span, what, int(max(least, 0)))
        return int(number)

    def sized_dim(self, size: Expr, per_row: bool = False) -> Dim:
        """A dimension whose length is a number or a scalar in the data."""
        length = self.whole_number(size, "a size")
        check_size((length,), size.span)
        if isinstance(size, Summary) and size.statistic.name == "length" and size.args[0].dims:
            per_row = per_row or self.is_per_row(size.args[0].dims[0])
        return self.numbered_dim(length, per_row)

    def numbered_dim(self, length: int, per_row: bool) -> Dim:
        dim = Dim(length)
        return self.noting(dim, "per row") if per_row and length in self.row_counts else dim


@dataclass(frozen=True)
class Invocation:
    """A call whose arguments are typed."""

    builder: Builder
    name: str
    span: Span
    args: Sequence[Expr]
    # The name of each argument, where the function has names for them.
    names: Sequence[str] = ()
    # For a function that summarises: its first argument on all the fitted rows, and its text, if it is data.
    subject: tuple[Expr, str] | None = None

    def named(self, name: str) -> Expr | None:
        return self.args[self.names.index(name)] if name in self.names else None


def check_size(shape: Sequence[int], span: Span) -> None:
    if math.prod(shape) > limits.ARRAY_ELEMENTS:
        raise say.too_large(shape, span)
