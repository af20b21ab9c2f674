"""A model compiled with its data, which every way of fitting starts from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from bayesdsl.arguments import check_answer_size
from bayesdsl.compiler.ir.settings import Settings
from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.pipeline import compile_for_fitting, compile_program, read_settings
from bayesdsl.data.columns import Column, Table
from bayesdsl.model import Model, ModelLike, as_model
from bayesdsl.posterior.fit import Fit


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
        return cls(model, dict(program.table), program.settings)

    def problem(self) -> Problem:
        return Problem(self.model, compile_program(self.model.statements, self.columns, self.settings))


def read_problem(model: ModelLike, data: Any, constraints: Any = None) -> Problem:
    """Compiles a model and its data for simulation.

    An outcome that is not in the data is simply one more unknown.
    """
    parsed = as_model(model)
    return Problem(parsed, compile_program(parsed.statements, Table(data), read_settings(None, constraints)))


def fitting_problem(
    model: ModelLike, data: Any, start: Any, constraints: Any, impute: bool = True, prior_allowed: bool = False
) -> Problem:
    """Compiles a model and its data, with the checks that fitting needs."""
    parsed, settings = as_model(model), read_settings(start, constraints, impute)
    return Problem(parsed, compile_for_fitting(parsed.statements, Table(data), settings, prior_allowed))


def from_earlier_fit(model: ModelLike | Fit, data: Any, constraints: Any) -> tuple[ModelLike, Any, Any]:
    """The model, data and constraints. A fit in the model's place supplies those that are not given."""
    if not isinstance(model, Fit):
        return model, data, constraints
    earlier = Recipe.of(model.model, model.program)
    data = earlier.columns if data is None else data
    return earlier.model, data, earlier.settings.constraints if constraints is None else constraints


def check_draws_fit_in_memory(problem: Problem, draws: int) -> None:
    elements = problem.program.output_size
    check_answer_size(draws, elements, "or drop transpars> and gq> from large definitions; link( ) gives those later")
