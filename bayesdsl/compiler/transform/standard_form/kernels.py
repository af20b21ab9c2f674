"""Gaussian processes that a model writes out with a covariance matrix, as the book does with cov_GPL2.

They are marked as processes, so that they are sampled as those of gp( ) are.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesdsl.compiler.lower.program import Program, Variable
from bayesdsl.compiler.transform.gaussian.laplace import can_be_scored
from bayesdsl.compiler.transform.gaussian.marginal import process_variables
from bayesdsl.compiler.transform.gaussian.reparameterise import is_standard_normal
from bayesdsl.compiler.transform.marginal_program import terms_using
from bayesdsl.compiler.transform.standard_form.replacement import replaced
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.distributions.table import DISTRIBUTIONS
from bayesdsl.graph import arrays
from bayesdsl.graph.node import Node, constant, ordered
from bayesdsl.graph.substitution import Substitution

# With fewer elements, a gradient is so cheap that there is little to gain.
_FEWEST = 40


def with_kernels_as_processes(program: Program, most: int) -> Program:
    """The same posterior, with a vector that is a written-out process marked as one.

    It is unchanged unless it has just one such vector, of at most so many elements.
    """
    if process_variables(program) or program.start:
        return program
    vectors = [v for v in program.variables if v.node.ndim == 1 and _FEWEST <= v.node.size <= most]
    candidates = [marked for v in vectors if _is_under_counts(program, v) and (marked := _marked(program, v))]
    return candidates[0] if len(candidates) == 1 else program


def _is_under_counts(program: Program, variable: Variable) -> bool:
    """Whether an outcome that is not normal uses it. Under a normal one it is integrated out."""
    families = [term.distribution.family for term in terms_using(program, [variable]) if term.distribution]
    is_plain = not (variable.structure or variable.stepping or variable.positions is not None or variable.names[1:])
    return is_plain and not all((x.of_log or x).gaussian for x in families) and can_be_scored(program, [variable])


def _is_learnt_factor(node: Node) -> bool:
    return node.op == "cholesky" and not node.known and node.ndim == 2


def _marked(program: Program, variable: Variable) -> Program | None:
    law, values = variable.distribution, variable.node
    if law.family.is_multi_normal:
        mean, lower, sds = law.arguments
        if not (mean.known and not np.any(mean.value) and any(map(_is_learnt_factor, ordered([lower])))):
            return None
        lower, rewrite = (arrays.add_axis(sds) if sds.shape else sds) * lower, Substitution()
    elif law.is_fixed and is_standard_normal(variable):
        users = [x for x in ordered(node for term in program.terms for node in term.nodes()) if values in x.inputs]
        if users[1:] or users[0].op != "matmul" or not _is_learnt_factor(lower := users[0].inputs[0]):
            return None
        scores = arrays.reshape(arrays.solve(lower, arrays.add_axis(values)), values.shape)
        rewrite = Substitution({users[0]: values, values: scores})
    else:
        return None
    prior = Distribution(DISTRIBUTIONS["multi_normal_cholesky"][0], (constant(np.zeros(values.shape)), lower))
    changed = replaced(program, variable, prior, rewrite, None)
    return replace(changed, variables=[*changed.variables[:-1], replace(changed.variables[-1], is_process=True)])
