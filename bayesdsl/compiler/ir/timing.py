"""Sequences: names that have a value at each step of a time column, and the rules that give those values.

A rule is written for every cell of a grid, a step in a group, at once. A lag is then only a shifted lookup. The rules
lie outside the bodies of the sites, so that those never form a cycle.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from bayesdsl.compiler.ir.dims import Dim, Dims
from bayesdsl.compiler.ir.expr import Expr, Operator
from bayesdsl.errors import Span


class Clock(NamedTuple):
    """The columns of x[group, time]."""

    group: str | None
    time: str

    def written(self, name: str, step: object = None) -> str:
        return f"{name}[{self.group + ', ' if self.group else ''}{self.time if step is None else step}]"


@dataclass(frozen=True, eq=False)
class Grid:
    # The groups, if there are any, and the steps; and their cells in one line, each group's steps together.
    dims: Dims
    cells: Dim
    # The number of the first step: its label, or its place among the levels of an ordered categorical.
    first: int
    levels: tuple[str, ...] | tuple[float, ...] | None = None

    @property
    def steps(self) -> Dim:
        return self.dims[-1]


@dataclass(frozen=True)
class Lag:
    """`name`, `back` steps before the step of each row or cell; or at the `fixed` step, counted from 0."""

    clock: Clock
    name: str
    back: int = 0
    fixed: int | None = None


# These take the time of each row or cell, and then the position of its group if the clock has groups.
# The value of one more argument, which lies on the grid and comes first, with `Lag`.
AT_STEP = Operator("at step")
# Whether the data of its group goes back that far, with `Lag`; and whether it is one of the steps in `attr[1]`.
HAS_PAST, IS_AT = Operator("has past"), Operator("is at")
# The time or the group of each cell, and a column's value in each cell. `attr` is the clock and the column's name.
CELL_LABEL, ON_CELLS = Operator("cell label"), Operator("on cells")
# The body of a definition that is a sequence, whose name is `attr`.
RECURSION = Operator("recursion")
# In a question: the draws of one rule of an outcome, in the cells that are simulated.
STEPPED = Operator("stepped")
# The simulated rows of the outcome `attr`, with the values that later steps were given, or that it starts from.
FED_BACK = Operator("fed back")


@dataclass(frozen=True, eq=False)
class Rule:
    """One line about a sequence. Its expressions have a value for each cell."""

    left: Span
    # A law, or a definition's value.
    right: Expr
    # The cells in which it holds.
    condition: Expr
    # For a start, its steps counted from 0.
    steps: tuple[int, ...] | None = None
    # For an outcome, the place of its line among the model's.
    line: int | None = None

    def mapped(self, change: Callable[[Expr], Expr]) -> Rule:
        return replace(self, right=change(self.right), condition=change(self.condition))


@dataclass(frozen=True, eq=False)
class Series:
    """A sequence. The rules of an outcome repeat its lines, and serve only to simulate it step by step."""

    role: Literal["parameter", "definition", "observed"]
    clock: Clock
    rules: tuple[Rule, ...]
    # What its rules read on a grid, and how many steps back.
    reads: tuple[tuple[str, int], ...] = ()
    # The definitions that must be computed together with it, itself included; none if it is not recursive.
    block: tuple[str, ...] = ()
    # The first step at which a definition has a value, counted from 0.
    first: int = 0
    # The steps at which an outcome's own value starts what predicts it, so that it cannot be simulated there.
    circular: tuple[int, ...] = ()

    def parts(self) -> list[Expr]:
        return [part for rule in self.rules for part in (rule.right, rule.condition)]
