"""Making a sequence's first values a variable of their own, where only their prior keeps it from being Gaussian."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesdsl.compiler.ir.dims import Dim
from bayesdsl.compiler.lower.program import Program, Term, Variable
from bayesdsl.graph import arrays
from bayesdsl.graph.analysis.affine import is_quadratic
from bayesdsl.graph.node import placeholder
from bayesdsl.graph.substitution import Substitution


def with_first_steps_apart(program: Program) -> Program:
    """The same posterior. A line such as `level[1] ~ dunif(0, 10)` becomes the prior of a new variable."""
    for variable in (v for v in program.variables if v.terms and v.node not in program.used_in_priors()):
        for rule in variable.terms:
            is_start = rule.distribution and rule.distribution.is_fixed and rule in program.terms
            is_unbounded = variable.distribution.range() == (None, None) and rule.value.ndim == variable.node.ndim == 1
            if is_start and is_unbounded and not is_quadratic(rule.density(), {variable.node}):
                return with_first_steps_apart(_split(program, variable, rule))
    return program


def _split(program: Program, sequence: Variable, rule: Term) -> Program:
    assert rule.distribution and rule.rows is not None
    later = np.setdiff1d(np.arange(sequence.node.size), rule.rows)
    key = f"{sequence.key} (start)"
    first = Variable(
        placeholder(key, rule.rows.shape), (Dim(len(rule.rows)),), rule.distribution, rule.line.span, (key,)
    )
    rest = replace(sequence, node=placeholder(sequence.key, later.shape), stepping=None)
    whole = arrays.take(arrays.concat([first.node, rest.node]), np.argsort(np.append(rule.rows, later)))
    kept = replace(
        program,
        variables=[x for v in program.variables for x in ((first, rest) if v is sequence else (v,))],
        terms=[term for term in program.terms if term is not rule],
    )
    return kept.rewritten(Substitution({sequence.node: whole}))
