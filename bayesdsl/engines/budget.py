"""Limits on the work that goes into what may come to nothing, such as a climb from one more start.

Work is counted and never timed, so the choices are the same on any machine. Whatever evaluates a density calls
`charge`, and whatever can be given up asks `is_spent`.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass

from bayesdsl import switches


@dataclass
class Budget:
    """How much work is allowed, and how much has been done."""

    allowed: float
    spent: float = 0.0

    @property
    def is_spent(self) -> bool:
        return self.spent > self.allowed and switches.enabled("budget")


_in_force: ContextVar[tuple[Budget, ...]] = ContextVar("budgets", default=())


@contextlib.contextmanager
def limited_to(work: float) -> Iterator[Budget]:
    """Puts a budget in force, besides any that already are."""
    budget = Budget(work)
    token = _in_force.set((*_in_force.get(), budget))
    try:
        yield budget
    finally:
        _in_force.reset(token)


def charge(work: float) -> None:
    """Adds the work to every budget in force. Threads must leave this to the one that started them."""
    for budget in _in_force.get():
        budget.spent += work


def is_spent() -> bool:
    """Whether any budget in force has run out."""
    return any(budget.is_spent for budget in _in_force.get())
