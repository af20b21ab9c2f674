"""Putting another variable in the place of one that only the likelihood and the reported values use."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesdsl.compiler.lower.program import Program, Variable
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.graph.node import Node, inputs_under
from bayesdsl.graph.substitution import Substitution


def used_in_priors(program: Program) -> set[Node]:
    """The variables that a prior or a sequence's rule uses."""
    return program.used_in_priors() | set(inputs_under(node for rule in program.rules for node in rule.nodes()))


def replaced(
    program: Program, variable: Variable, prior: Distribution, rewrite: Substitution, start: np.ndarray | None
) -> Program:
    """The program with a new variable in the place of this one.

    From here on its node stands for a new variable with this prior. `rewrite` puts every graph in terms of that.
    """
    return replace(
        program.rewritten(rewrite),
        variables=[
            *(other for other in program.variables if other is not variable),
            replace(variable, distribution=prior),
        ],
        start=program.start | ({} if start is None else {variable.key: start}),
    )
