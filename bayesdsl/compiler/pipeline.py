"""Model text and data to a Program: the front end, then binding."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayesdsl.compiler.frontend.checks import choices, pedantic, terms, values
from bayesdsl.compiler.frontend.dose_rows import measured_after_a_dose, no_doses
from bayesdsl.compiler.frontend.infer.bounds import read_constraints
from bayesdsl.compiler.frontend.infer.queries import rows_where
from bayesdsl.compiler.frontend.passes import translate
from bayesdsl.compiler.ir.settings import Settings
from bayesdsl.compiler.lower.assembly import bind_program
from bayesdsl.compiler.lower.binder import Binder
from bayesdsl.compiler.lower.equations.event_columns import refuse_ignored_columns
from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.messages import of_names, of_parameters
from bayesdsl.data.columns import Column, Table
from bayesdsl.errors import warn
from bayesdsl.syntax.parser import parse_expression
from bayesdsl.syntax.tree import Statement

# Each raises an error, or does nothing. The checks that need no values are in the front end's own list.
CHECKS = (terms.refuse_lines_without_parameters, terms.refuse_two_distributions, values.refuse_narrow_priors)
# Each gives warnings about a model that is to be fitted.
WARNINGS = (
    terms.unused_priors,
    pedantic.links_applied_twice,
    pedantic.dates_as_steps,
    pedantic.maps_counted_from_zero,
    terms.uncovered_rows,
    values.doubtful_records,
    values.choices_shared_by_rows,
    choices.scores_that_cancel,
    no_doses,
    measured_after_a_dose,
)


def read_settings(start: Any = None, constraints: Any = None, impute: bool = True) -> Settings:
    try:
        values = {str(name): np.array(value, dtype=float) for name, value in ({} if start is None else start).items()}
    except (AttributeError, TypeError, ValueError):
        raise of_parameters.start_not_a_dict() from None
    return Settings(values, read_constraints(constraints), impute)


def compile_program(
    statements: Sequence[Statement], table: Mapping[str, Column], settings: Settings, fitting: bool = False
) -> Program:
    """Compiles a model's statements and its data to a `Program`.

    Without `fitting`, an outcome that is not in the data is simply one more unknown.
    """
    model, columns = translate(statements, table, settings, fitting)
    refuse_ignored_columns(Binder(model, columns).observed, table, columns)
    ignored = (*settings.ignored, *(name for name in table if name not in columns))
    program = bind_program(model, columns, replace(settings, summaries=model.summaries, ignored=ignored))
    for check in CHECKS:
        check(program)
    return program


def compile_for_fitting(
    statements: Sequence[Statement], table: Mapping[str, Column], settings: Settings, prior_allowed: bool = False
) -> Program:
    """Compiles a model, and checks that it has a posterior to fit.

    `prior_allowed` is for an engine that can sample a prior.
    """
    program = compile_program(statements, table, settings, fitting=True)
    choices.check_sets(program)
    if not terms.require_likelihood(program, table, prior_allowed):
        warn(of_names.only_the_prior())
        return program
    values.refuse_censored_blanks(program)
    choices.refuse_hidden_choices(program)
    for warning in (warning for check in WARNINGS for warning in check(program)):
        warn(warning)
    return program


def select_rows_where(data: Any, condition: str) -> Any:
    """The table, or the dict's columns of that length, with only the rows that meet a condition in the language."""
    kept = rows_where(Table(data), parse_expression(condition))
    if not isinstance(data, dict):
        return data[kept]

    def chosen(x: Any) -> Any:
        if not hasattr(x, "__len__") or isinstance(x, str) or len(x) != len(kept):
            return x
        return [x[row] for row in np.flatnonzero(kept)] if isinstance(x, list) else x[kept]

    return {name: chosen(x) for name, x in data.items()}
