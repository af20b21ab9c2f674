"""Building expressions. Scalars broadcast, and so does a vector across a loop over rows; nothing else does."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bayesdsl import limits
from bayesdsl.compiler.ir.dims import Dim, Dims, shape_of
from bayesdsl.compiler.ir.expr import SUMMARY, Expr, Operator
from bayesdsl.compiler.library.unification import Unifier
from bayesdsl.compiler.messages import of_shapes as say
from bayesdsl.data.columns import Column
from bayesdsl.data.labels import Label
from bayesdsl.errors import Span


class Layout(NamedTuple):
    """How some operands line up."""

    dims: Dims
    looped: bool = False
    lifted: tuple[int, ...] = ()


class Builder(Unifier):
    def __init__(self, evaluate: Callable[[Expr, bool], Column], edition: int) -> None:
        """`evaluate` gives the fitted values of an expression of data, checked for missing ones if it is told to."""
        super().__init__()
        self.evaluate, self.edition = evaluate, edition
        # The lengths of the outcomes.
        self.row_counts: set[int] = set()
        # The order that labelled data must take along a dimension, if it has these labels.
        self.orders: list[tuple[Dim, tuple[Label, ...]]] = []
        self.outcome_rows: dict[int, Dim] = {}

    def dims(self, expr: Expr) -> Dims:
        return tuple([self.refreshed(dim) for dim in expr.dims])

    def make(self, op: Operator, args: Sequence[Expr], dims: Dims, span: Span, **facts: Any) -> Expr:
        if len(dims) == 2:
            check_size(shape_of(dims), span)
        bare = None
        if any(self.find(dim).kind == "labels" for dim in dims):
            bare = next((arg.bare for arg in args if arg.bare), None)
        return Expr(op, tuple(args), dims, span, is_data=all(arg.is_data for arg in args), bare=bare, **facts)

    def elementwise(self, op: Operator, operands: Sequence[Expr], span: Span, attr: Any = None) -> Expr:
        dims, looped, lifted = self.line_up(operands, span)
        across = len(dims) == 1 and all(x.across or not x.dims for x in operands)
        return self.make(op, operands, dims, span, attr=attr, looped=looped, lifted=lifted, across=across)

    def line_up(self, operands: Sequence[Expr], span: Span, by_position: bool = False) -> Layout:
        leader = next((x for x in operands if x.looped), None)
        widths = [x.dims[1] for x in operands if x.looped and len(x.dims) == 2]
        owner, core, along = None, tuple[Dim, ...](), []
        for place, x in enumerate(operands):
            dims: Dims = x.dims
            if leader and self._runs_along(x, leader.dims[0], widths):
                self.require_same(leader, leader.dims[0], x, dims[0], span)
                along.append(place)
                dims = dims[1:]
            if dims and owner is None:
                owner, core = x, dims
            elif dims and owner:
                pairs = zip(core, dims, strict=False)
                if len(dims) != len(core) or not all(self.unify(one, other, by_position) for one, other in pairs):
                    raise self.mismatch(owner, x, span)
        core = tuple([self.refreshed(dim) for dim in core])
        if leader is None:
            return Layout(core)
        if len(core) > 1:
            raise say.matrix_in_each_row(span)
        lifted = tuple(place for place in along if core and len(operands[place].dims) == 1)
        return Layout((self.refreshed(leader.dims[0]), *core), True, lifted)

    def _runs_along(self, x: Expr, loop: Dim, widths: Sequence[Dim]) -> bool:
        if x.looped or not x.dims:
            return x.looped
        dim, loop = self.find(x.dims[0]), self.find(loop)
        if len(x.dims) == 1 and dim is not loop:
            # In X[i, ]*b, b goes with the columns even if X happens to have as many rows.
            free = dim.kind == "fixed" and "per row" not in self.traits(dim)
            if any(self.same(dim, width) or (free and dim.size == width.size) for width in widths):
                return False
        if loop.kind == "labels":
            return dim.kind == "labels" and dim.labels == loop.labels
        return dim is loop or (self.is_per_row(dim) and (self.is_per_row(loop) or dim.size == loop.size))

    def require_same(self, left: Expr, first: Dim, right: Expr, second: Dim, span: Span) -> None:
        if not self.unify(first, second):
            raise self.mismatch(left, right, span)

    def mismatch(self, left: Expr, right: Expr, span: Span) -> Exception:
        return say.mismatch(self.shown(left), self.shown(right), span)

    def shown(self, expr: Expr) -> Expr:
        """With all that is known of its dimensions by now, for a message."""
        return replace(expr, dims=self.dims(expr))

    def per_row(self, expr: Expr) -> Expr:
        """The expression, looped if its first dimension runs over rows."""
        return replace(expr, looped=True) if expr.dims and not expr.looped and self.is_per_row(expr.dims[0]) else expr

    def with_rank(self, expr: Expr, rank: int) -> Expr:
        if len(expr.dims) != rank:
            raise say.wrong_rank(self.shown(expr), rank)
        return expr

    def square(self, expr: Expr) -> Expr:
        """A matrix whose rows and columns are the same things."""
        if not self.unify(self.with_rank(expr, 2).dims[0], expr.dims[1], by_position=True):
            raise say.not_square(self.shown(expr))
        self.not_rows(expr.dims[0])
        return expr

    def not_rows(self, dim: Dim) -> None:
        """Notes a use that explains a dimension, so that being as long as the rows means nothing."""
        if self.edition > 1:
            self.traits(dim).discard("as long")

    def inner(self, left: Expr, first: Dim, right: Expr, second: Dim, span: Span) -> None:
        """Two dimensions that a product sums over."""
        if not self.unify(first, second, by_position=True):
            raise say.inner_sizes(self.shown(left), self.shown(right), span)
        self.noting(first, "searched")

    def number(self, expr: Expr) -> Expr:
        """An expression that must not be text."""
        if expr.is_text:
            raise say.text_as_number(expr.span, self.evaluate(expr, False) if expr.is_data else None)
        return expr

    def whole_number(self, expr: Expr, what: str, least: int = 1) -> int:
        number = float(self.evaluate(self.number(expr), True).values) if expr.is_data and not expr.dims else np.nan
        if not (number >= least and number.is_integer()):
            raise say.not_a_whole_number(expr.span, what, least)
        return int(number)

    def sized_dim(self, size: Expr, per_row: bool = False) -> Dim:
        """A dimension whose length is a number or a scalar in the data."""
        length = self.whole_number(size, "a size")
        check_size((length,), size.span)
        counts_rows = size.op is SUMMARY and size.attr[0].startswith("length(") and size.args[0].dims
        return self.numbered_dim(length, per_row or bool(counts_rows and self.is_per_row(size.args[0].dims[0])))

    def numbered_dim(self, length: int, per_row: bool) -> Dim:
        dim = Dim(length)
        if length in self.row_counts and (per_row or self.edition == 1):
            self.noting(dim, "per row" if self.edition > 1 else "as long")
        return dim


@dataclass(frozen=True)
class Invocation:
    """A call whose arguments have their dimensions."""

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
    if np.prod(shape, dtype=float) > limits.ARRAY_ELEMENTS:
        raise say.too_large(shape, span)
