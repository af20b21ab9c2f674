"""The IR and its fitted data to a Program."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from bayesdsl import limits
from bayesdsl.compiler.ir.model import Line, ModelIR
from bayesdsl.compiler.ir.settings import Settings
from bayesdsl.compiler.lower.program import Program, Term
from bayesdsl.compiler.lower.terms import bind_term, by_kind_of_row
from bayesdsl.compiler.lower.values import Value
from bayesdsl.compiler.lower.variables import VariableBinder
from bayesdsl.compiler.messages import of_parameters
from bayesdsl.data.columns import Column


def bind_program(model: ModelIR, table: Mapping[str, Column], settings: Settings) -> Program:
    """Binds the fitted columns to the IR: a variable for each unknown, and a term for each line."""
    binder = VariableBinder(model, table)
    parameters = {name: binder.site(name).shown() for name in model.named("parameter")}
    terms = [term for line in model.lines if 0 not in (term := term_of(binder, line)).shape]
    terms = [part for term in terms for part in by_kind_of_row(term)]
    terms += [term for variable in binder.variables for term in variable.terms]
    definitions = {name: binder.site(name).shown() for name in model.named("definition")}
    reported = [name for name in definitions if model.sites[name].reported]
    for name in reported:
        definitions[name].check()
    start = {name: _start(name, given, parameters) for name, given in settings.start.items()}
    program = Program(binder.variables, terms, parameters, definitions, reported, model, table, settings, start)
    if program.size > limits.PARAMETERS:
        raise of_parameters.too_many_parameters(program.size)
    return program


def term_of(binder: VariableBinder, line: Line) -> Term:
    return bind_term(binder, line, binder.value(line.counted).node.value == 1 if line.counted else None)


def _start(name: str, given: np.ndarray, parameters: Mapping[str, Value]) -> np.ndarray:
    if name not in parameters:
        raise of_parameters.not_a_parameter("start", name, parameters)
    value = parameters[name]
    if given.shape not in ((), value.node.shape) and not given.size == value.node.size == 1:
        raise of_parameters.wrong_start(name, given.size, value.axes, value.span)
    return np.broadcast_to(given.squeeze() if given.size == 1 else given, value.node.shape)
