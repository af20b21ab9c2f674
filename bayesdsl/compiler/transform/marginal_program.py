"""The program that is left when some variables have been integrated out."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from bayesdsl.compiler.ir.dims import Dim
from bayesdsl.compiler.lower.program import Program, Term, Variable
from bayesdsl.compiler.lower.values import Value
from bayesdsl.graph.node import Node, inputs_under, literal


def terms_using(program: Program, variables: Collection[Variable]) -> list[Term]:
    """The terms that depend on any of the variables."""
    nodes = {v.node for v in variables}
    return [term for term in program.terms if not nodes.isdisjoint(inputs_under(term.nodes()))]


def integral_term(terms: Sequence[Term], log_integral: Node) -> Term:
    """One term that stands for these. Messages about it point to the first one's line."""
    return Term(terms[0].line, terms[0].outcome, literal(0), None, log_integral, ())


def marginal_program(program: Program, variables: Sequence[Variable], terms: list[Term]) -> Program:
    """The program of only these variables and terms.

    Each of the variables becomes a parameter in its own right, which is named by its key.
    """
    renamed: dict[Variable | None, Variable] = {}
    for v in variables:
        axes = v.axes if v.positions is None else tuple(map(Dim, v.node.shape))
        renamed[v] = replace(v, axes=axes, names=(v.key,), positions=None, after=renamed.get(v.after))
        # A sequence whose rules were rewritten is a plain vector, with a flat prior and the new terms.
        renamed[v].stepping = v.stepping if all(rule in terms for rule in v.terms) else None
    given = {name: value[None] for name, value in program.start.items()}
    return replace(
        program,
        variables=list(renamed.values()),
        terms=terms,
        parameters={v.key: Value(v.node, v.axes, v.span) for v in renamed.values()},
        reported=[],
        start={v.key: v.take_from(given)[0] for v in variables if given.keys() >= {*v.names}},
    )
