"""Fitting one model many times, here or on an executor."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, TypeVar

from bayesdsl.compiler.elaborate import Settings, elaborate
from bayesdsl.data.columns import Column, Table
from bayesdsl.errors import BayesError
from bayesdsl.fitting.prepare import Problem
from bayesdsl.model import Model

Result = TypeVar("Result")


@dataclass(frozen=True)
class Recipe:
    """What another process needs to compile the same problem."""

    model: Model
    columns: dict[str, Column]
    settings: Settings

    @classmethod
    def of(cls, problem: Problem) -> Recipe:
        scope = problem.program.scope
        return cls(problem.model, dict(scope.table), scope.settings)

    def problem(self) -> Problem:
        return Problem(self.model, elaborate(self.model.statements, Table(self.columns), self.settings, fitting=False))


def run_all(task: Callable[..., Result], jobs: Sequence[tuple[Any, ...]], executor: Executor | None) -> list[Result]:
    """Each job carries its own seed, so the results are the same wherever it runs."""
    if executor is None:
        return [task(*job) for job in jobs]
    if not hasattr(executor, "submit"):
        raise BayesError(f"executor must be a concurrent.futures.Executor, not a {type(executor).__name__}")
    futures = [executor.submit(task, *job) for job in jobs]
    try:
        return [future.result() for future in futures]
    finally:
        for future in futures:
            future.cancel()
