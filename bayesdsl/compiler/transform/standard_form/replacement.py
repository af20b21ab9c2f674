"""Putting another variable in the place of one that only the likelihood and the reported values use."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesdsl.compiler.lower.program import Program, Term, Variable
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.graph.node import Node, inputs_under
from bayesdsl.graph.substitution import Substitution


def used_in_priors(program: Program) -> set[Node]:
    nodes = [node for variable in program.variables for node in variable.distribution.nodes()]
    nodes += [variable.after.node for variable in program.variables if variable.after]
    return set(inputs_under([*nodes, *(node for rule in program.rules for node in rule.nodes())]))


def replaced(
    program: Program, variable: Variable, prior: Distribution, rewrite: Substitution, start: np.ndarray | None
) -> Program:
    """From here on its node stands for a new variable with this prior. `rewrite` puts every graph in terms of that."""

    def rewritten(term: Term) -> Term:
        if variable.node not in inputs_under(term.nodes()):
            return term
        custom = None if term.custom is None else rewrite(term.custom)
        distribution = term.distribution and term.distribution.rewritten(rewrite)
        return replace(term, value=rewrite(term.value), distribution=distribution, custom=custom)

    return replace(
        program,
        variables=[
            *(other for other in program.variables if other is not variable),
            replace(variable, distribution=prior),
        ],
        terms=list(map(rewritten, program.terms)),
        parameters={name: replace(value, node=rewrite(value.node)) for name, value in program.parameters.items()},
        definitions={name: replace(value, node=rewrite(value.node)) for name, value in program.definitions.items()},
        start=program.start | ({} if start is None else {variable.key: start}),
    )
