"""Which unknowns are jointly Gaussian given the rest.

They are found from the graph alone: the log density is a quadratic in them. So groups, hidden series, related species,
wide regressions and missing cells all count, alone or together.
"""

from __future__ import annotations

from collections.abc import Sequence

from bayesdsl.compiler.lower.program import Program, Term, Variable
from bayesdsl.compiler.lower.sequences.stepping import inputs_of
from bayesdsl.distributions.zero_sum import SumsToZero
from bayesdsl.graph import arrays
from bayesdsl.graph.analysis.affine import is_quadratic
from bayesdsl.graph.node import Node, inputs_under


def gaussian_variables(program: Program, terms: Sequence[Term]) -> list[Variable]:
    """Chooses as many variables as are jointly Gaussian under the priors and these terms, the largest first.

    No other variable's prior uses one of them.
    """
    densities = [term.density() for term in terms]
    densities += [v.distribution.log_density(v.node, inside=True) for v in program.variables]
    whole = arrays.end_to_end(densities)
    users: dict[Node, set[Variable]] = {v.node: set() for v in program.variables}
    for variable in program.variables:
        for node in inputs_under([*variable.distribution.nodes(), *([variable.after.node] if variable.after else [])]):
            users[node].add(variable)
    waiting, chosen = (
        sorted(filter(_is_unbounded, program.variables), key=lambda v: (-v.node.size, v.key)),
        list[Variable](),
    )
    while candidate := next((v for v in waiting if users[v.node] <= set(chosen)), None):
        waiting.remove(candidate)
        if is_quadratic(whole, {v.node for v in (*chosen, candidate)}):
            chosen.append(candidate)
    return chosen


def _is_unbounded(variable: Variable) -> bool:
    is_linear = variable.structure is None or isinstance(variable.structure, SumsToZero)
    return is_linear and not variable.after and variable.distribution.range() == (None, None)


def measured_variables(program: Program) -> list[Variable]:
    """The variables that are Gaussian given their measurements alone, where those have an unknown noise scale."""
    normal = [term for term in program.terms if term.distribution and term.distribution.family.is_normal]
    noisy = [
        term for term in normal if term.distribution and term.value.known and not term.distribution.arguments[1].known
    ]
    measured = set(inputs_under(node for term in noisy for node in term.nodes()))
    if not measured or len(normal) == len(program.terms):
        return []
    chosen = gaussian_variables(program, [*normal, *program.rules])
    # The prior of a measured variable may use another, such as its mean, which then belongs with it.
    while more := set(inputs_under(x for v in chosen if v.node in measured for x in inputs_of(v))) - measured:
        measured |= more
    return [v for v in chosen if v.node in measured]
