"""The IR and its fitted data to a Program, and the checks that need its graphs."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from bayesdsl import limits
from bayesdsl.compiler.ir.expr import SITE, subexpressions
from bayesdsl.compiler.ir.settings import Settings
from bayesdsl.compiler.ir.sites import ModelIR
from bayesdsl.compiler.ir.timing import IS_AT
from bayesdsl.compiler.lower.binder import Binder
from bayesdsl.compiler.lower.densities import outside
from bayesdsl.compiler.lower.program import Program, Term
from bayesdsl.compiler.lower.shadowing import describes_predictors
from bayesdsl.compiler.lower.terms import bind_term, by_kind_of_row
from bayesdsl.compiler.lower.values import Value, by_row
from bayesdsl.compiler.lower.variables import VariableBinder
from bayesdsl.compiler.messages import of_names, of_parameters
from bayesdsl.compiler.query.forecast import first_values
from bayesdsl.data.columns import Column
from bayesdsl.errors import BayesWarning
from bayesdsl.graph.node import inputs_under, ordered


def bind_program(model: ModelIR, table: Mapping[str, Column], settings: Settings) -> Program:
    binder = VariableBinder(model, table)
    parameters = {name: binder.site(name) for name in model.named("parameter")}
    terms = [term for line in model.lines if 0 not in (term := bind_term(binder, line)).shape]
    terms = [part for term in terms for part in by_kind_of_row(term)]
    terms += [term for variable in binder.variables if variable.stepping for term in variable.stepping.terms]
    definitions = {name: binder.site(name) for name in model.named("definition")}
    reported = [name for name in definitions if model.sites[name].reported]
    for name in reported:
        definitions[name].check()
    start = {name: _start(name, given, parameters) for name, given in settings.start.items()}
    program = Program(binder.variables, terms, parameters, definitions, reported, model, table, settings, start)
    _check_terms(program)
    return program


def _start(name: str, given: np.ndarray, parameters: Mapping[str, Value]) -> np.ndarray:
    if name not in parameters:
        raise of_parameters.not_a_parameter("start", name, parameters)
    value = parameters[name]
    if given.shape not in ((), value.node.shape) and not given.size == value.node.size == 1:
        raise of_parameters.wrong_start(name, given.size, value.axes, value.span)
    return np.broadcast_to(given.squeeze() if given.size == 1 else given, value.node.shape)


def _by_target(program: Program) -> dict[str, list[Term]]:
    found: dict[str, list[Term]] = {}
    for term in program.terms:
        for name in term.outcome.split(",") if term.outcome else [term.line.span.text] if term.distribution else []:
            found.setdefault(name, []).append(term)
    return found


def _check_terms(program: Program) -> None:
    if program.size > limits.PARAMETERS:
        raise of_parameters.too_many_parameters(program.size)
    for term in program.terms:
        # The start of a sequence of outcomes may well be fixed.
        if term.outcome in program.ir.sequences and any(x.op is IS_AT for x in subexpressions(term.line.right_side())):
            continue
        if all(node.known for node in term.nodes()) and not describes_predictors(program.ir, term.line):
            value = term.line.value
            raise of_names.line_without_parameter(
                term.line.span, value.op is SITE and program.ir.sites[value.attr].is_column
            )
    for name, terms in _by_target(program).items():
        for earlier, term in ((earlier, term) for place, term in enumerate(terms) for earlier in terms[:place]):
            if earlier.rows is None or term.rows is None:
                raise of_names.two_distributions(name, term.line.span, earlier.line.span)
            if len(shared := np.intersect1d(earlier.rows, term.rows)):
                raise of_names.two_distributions(name, term.line.span, earlier.line.span, int(shared[0]))


def require_likelihood(program: Program, columns: Collection[str], prior_allowed: bool) -> bool:
    """Whether it has a likelihood. `columns` are all those of the data, used or not."""
    model, has_likelihood = program.ir, any(term.line.involves_data for term in program.terms)
    for name, value in program.parameters.items():
        by_row = any(dim.kind == "rows" for dim in value.axes)
        if (by_row or not (has_likelihood or prior_allowed)) and name not in model.used:
            unused = [column for column in columns if column not in model.sites]
            raise of_names.absent_outcome(value.span, name, unused, columns, has_likelihood)
    if not program.variables:
        raise of_names.no_parameters()
    if not (has_likelihood or prior_allowed):
        raise of_names.no_likelihood()
    return has_likelihood


def unused_priors(program: Program) -> Iterator[BayesWarning]:
    priors = {variable.node: variable.distribution.nodes() for variable in program.variables}
    roots = [node for term in program.terms for node in term.nodes()]
    roots += [program.definitions[name].node for name in program.reported]
    reached = set(ordered(roots, lambda node: priors.get(node, node.inputs)))
    for name, value in program.parameters.items():
        if not any(node in reached for node in inputs_under([value.node])):
            yield of_names.unused_prior(name, value.span)


def conditioned_on(program: Program, terms: Sequence[Term]) -> np.ndarray:
    """The rows of an outcome that are first values with no line of their own."""
    return first_values(Binder(program.ir, program.table), [term.line for term in terms], terms[0].length)


def _skipped_at_first(program: Program, terms: Sequence[Term]) -> np.ndarray:
    """The first rows, if a condition such as t > 4 leaves them out so that later ones can look back at them."""
    conditions = [term.line.condition for term in terms if term.line.condition]
    for time in (clock.time for clock in program.ir.grids):
        if time in program.ir.reach(conditions, "definition") and (column := program.table[time]).values.shape == (
            terms[0].length,
        ):
            covered = column.values[np.concatenate([term.rows for term in terms if term.rows is not None])]
            return np.asarray(column.values < covered.min(initial=np.inf))
    return np.zeros(terms[0].length, bool)


def uncovered_rows(program: Program) -> Iterator[BayesWarning]:
    """A value that the outcome's distributions cannot give, such as -99, is a mark for missing."""
    for name, terms in _by_target(program).items():
        observed = terms[0].observed
        if observed is None or any(term.rows is None for term in terms) or observed.shape[:1] != (terms[0].length,):
            continue
        supports = [term.distribution.support for term in terms if term.distribution]
        left = ~by_row(np.isnan(observed))
        left &= np.any([~by_row(outside(observed, support)) for support in supports], 0) if supports else True
        left[np.concatenate([term.rows for term in terms if term.rows is not None])] = False
        left &= ~conditioned_on(program, terms) & ~_skipped_at_first(program, terms)
        if left.any():
            yield of_names.uncovered_rows(name, terms[0].line.span, int(left.sum()), int(left.argmax()))
