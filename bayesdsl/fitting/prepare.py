"""The steps that every way of fitting shares."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesdsl.compiler.bounds import read_constraints
from bayesdsl.compiler.checks import check_for_fitting
from bayesdsl.compiler.elaborate import Settings, elaborate
from bayesdsl.compiler.lower.program import Program
from bayesdsl.data.columns import Column, Table
from bayesdsl.errors import ModelError
from bayesdsl.model import Model, ModelLike, as_model


@dataclass(frozen=True)
class Problem:
    """A model with its data."""

    model: Model
    program: Program


@dataclass(frozen=True)
class Recipe:
    """What another process needs to compile the same problem."""

    model: Model
    columns: dict[str, Column]
    settings: Settings

    @classmethod
    def of(cls, model: Model, program: Program) -> Recipe:
        return cls(model, dict(program.scope.table), program.scope.settings)

    def problem(self) -> Problem:
        return Problem(self.model, elaborate(self.model.statements, Table(self.columns), self.settings, fitting=False))


def _read_start(start: Any) -> dict[str, np.ndarray]:
    try:
        return {str(name): np.array(value, dtype=float) for name, value in ({} if start is None else start).items()}
    except (AttributeError, TypeError, ValueError):
        raise ModelError("start must be a dict of numbers, such as {'mu': 170, 'b': [0, 0]}") from None


def read_problem(
    model: ModelLike, data: Any, start: Any = None, constraints: Any = None, impute: bool = True, fitting: bool = True
) -> Problem:
    parsed = as_model(model)
    settings = Settings(_read_start(start), read_constraints(constraints), impute)
    return Problem(parsed, elaborate(parsed.statements, Table(data), settings, fitting))


def fitting_problem(
    model: ModelLike, data: Any, start: Any, constraints: Any, impute: bool = True, prior_allowed: bool = False
) -> Problem:
    problem = read_problem(model, data, start, constraints, impute)
    check_for_fitting(problem.program, prior_allowed)
    return problem
