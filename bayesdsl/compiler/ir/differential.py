"""The solution of a system of differential equations, as an expression."""

from __future__ import annotations

from dataclasses import dataclass

from bayesdsl.compiler.ir.expr import Operator
from bayesdsl.graph.node import Node
from bayesdsl.graph.ode.systems import System

# Each state at each row's time. Its arguments are the time and, if there is one, the label; then the system's
# inputs, which are its starts, the time of its start, and its coefficients.
SOLVED = Operator("solved")


@dataclass(frozen=True, eq=False)
class Solved:
    system: System
    # The index column, if there is a system for each label.
    label: str | None
    # The parts of the rates that change in jumps. They depend on the time and on data alone.
    switches: tuple[Node, ...]
