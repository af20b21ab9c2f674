"""What every expression has: arguments, a type and a place in the text. `nodes.py` has the kinds of expression."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, TypeVar

from bayesdsl.compiler.ir.dims import Dims
from bayesdsl.errors import Span
from bayesdsl.graph.node import ordered

Kind = Literal["scalar", "vector", "row vector", "matrix"]
RANKS: dict[Kind, int] = {"scalar": 0, "vector": 1, "row vector": 1, "matrix": 2}
SomeExpr = TypeVar("SomeExpr", bound="Expr")


def kind_of(rank: int) -> Kind:
    """The kind of one value with this many axes. With more than two it is an array of scalars."""
    return "vector" if rank == 1 else "matrix" if rank == 2 else "scalar"


@dataclass(frozen=True, eq=False, kw_only=True, slots=True)
class Expr:
    """An array of scalars, vectors or matrices, as in Stan.

    The last axes make one value of its `kind`, and those before them are its `batch`. A column `x` is a vector, and
    `x[i]` is a batch of scalars with the same axis. Functions work on each value of a batch apart.
    """

    span: Span
    args: tuple[Expr, ...] = ()
    dims: Dims = ()
    kind: Kind = "scalar"
    # Whether it depends on no parameter.
    is_data: bool = False
    is_text: bool = False
    # The dimensions whose elements it picks from or combines. For these it keeps its fitted meaning, or is refused.
    mixes: Dims = ()
    # Whether the arguments are bound only when and where the node's own handler asks for them.
    is_lazy: ClassVar[bool] = False
    # Whether the arguments were used up in fitting, so that the model no longer depends on them.
    is_frozen: ClassVar[bool] = False

    @property
    def batch(self) -> Dims:
        return self.dims[: len(self.dims) - RANKS[self.kind]]

    @property
    def core(self) -> Dims:
        """The axes of one value."""
        return self.dims[len(self.dims) - RANKS[self.kind] :]


def subexpressions(roots: Iterable[Expr]) -> list[Expr]:
    """Each expression under the roots, after its arguments. Names and frozen summaries are not looked into."""
    return ordered(roots, lambda expr: () if expr.is_frozen else expr.args)


def find(kind: type[SomeExpr], roots: Iterable[Expr]) -> list[SomeExpr]:
    """The subexpressions of one class."""
    return [expr for expr in subexpressions(roots) if isinstance(expr, kind)]


def rewrite(roots: Sequence[Expr], change: Callable[[Expr, tuple[Expr, ...]], Expr]) -> dict[Expr, Expr]:
    """What each expression under the roots becomes. `change` is given one, and what its arguments became."""
    done: dict[Expr, Expr] = {}
    for expr in ordered(roots, lambda expr: expr.args):
        done[expr] = change(expr, tuple([done[arg] for arg in expr.args]))
    return done


def with_args(expr: Expr, args: tuple[Expr, ...]) -> Expr:
    return expr if args == expr.args else replace(expr, args=args)
