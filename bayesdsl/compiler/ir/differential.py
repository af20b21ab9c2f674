"""The solution of a system of differential equations, as an expression."""

from __future__ import annotations

from dataclasses import dataclass

from bayesdsl.compiler.ir.expr import Operator
from bayesdsl.errors import Span
from bayesdsl.graph.ode.systems import System

# In each row, every state at each of the row's times. Its arguments are those times and, if there is one, the label;
# then the system's inputs, which are its starts, the time of its start, and its coefficients.
SOLVED = Operator("solved")
# One of those, whose place is `attr`. Its arguments are the solution, the time that it is at, and that of the start.
STATE = Operator("state")


@dataclass(frozen=True, eq=False)
class Solved:
    system: System
    # How many times each row has: its own, and others such as t - 1.
    times: int
    # The index column, if there is a system for each label.
    label: str | None
    # Where each rate is written.
    spans: tuple[Span, ...]
