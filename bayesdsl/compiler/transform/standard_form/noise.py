"""Noise that is written as 1/sqrt(precision), sqrt(variance) or exp(log_sd), with that sd as the parameter instead.

What the data say about an effect goes with the noise, and the effect's form can follow only a parameter.
"""

from __future__ import annotations

import math

import numpy as np

from bayesdsl.compiler.lower.program import Program, Variable
from bayesdsl.compiler.transform.standard_form.replacement import replaced, used_in_priors
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.distributions.family import POSITIVE, Family, Form
from bayesdsl.graph import maths
from bayesdsl.graph.node import Node, as_node
from bayesdsl.graph.substitution import Substitution


def with_noise_as_sd(program: Program) -> Program:
    """The same posterior, with each outcome's sd as a parameter in the place of its precision, variance or log."""
    for term in program.terms:
        if term.distribution is None or not term.outcome:
            continue
        places = term.distribution.family.linked_location_scale
        if not places or (sd := term.distribution.arguments[places[1]]).shape or not sd.inputs:
            continue
        source, log_factor, power = _as_power(sd)
        for variable in program.variables:
            if _has_this_log(variable, source) and power and variable.node not in used_in_priors(program):
                return with_noise_as_sd(_with_sd(program, variable, sd, log_factor, power))
    return program


def _as_power(node: Node) -> tuple[Node, float, float]:
    """A source, c and k such that the node is exp(c) times the source to the power k."""
    if node.op == "sqrt":
        source, log_factor, power = _as_power(node.inputs[0])
        return source, log_factor / 2, power / 2
    if node.op == "pow" and node.inputs[1].known:
        source, log_factor, power = _as_power(node.inputs[0])
        return source, log_factor * float(node.inputs[1].value), power * float(node.inputs[1].value)
    if node.op in ("mul", "div") and any(x.known and x.value > 0 for x in node.inputs):
        signs, known = (1, 1 if node.op == "mul" else -1), int(node.inputs[1].known)
        source, log_factor, power = _as_power(node.inputs[1 - known])
        log_factor = signs[1 - known] * log_factor + signs[known] * math.log(node.inputs[known].value)
        return source, log_factor, signs[1 - known] * power
    if node.op == "exp" and (inner := node.inputs[0]).op == "div" and inner.inputs[1].known:
        return maths.exp(inner.inputs[0]), 0.0, 1 / float(inner.inputs[1].value)
    return node, 0.0, 1.0


def _has_this_log(variable: Variable, source: Node) -> bool:
    """Whether the source is the variable, which takes any positive value, or its exponential, and it takes any."""
    if variable.node.shape or variable.positions is not None or variable.after or not variable.distribution.is_fixed:
        return False
    lower, upper = variable.distribution.range()
    if source.op == "exp":
        return source.inputs[0] is variable.node and lower is None and upper is None
    return source is variable.node and lower is not None and lower.value == 0 and upper is None


def _with_sd(program: Program, variable: Variable, sd: Node, log_factor: float, power: float) -> Program:
    """The log of the sd is `log_factor` plus `power` times the variable on its unconstrained scale."""
    law, is_positive = variable.distribution, variable.distribution.range()[0] is not None
    arguments = [x.value for x in law.arguments]

    def unconstrained(sd: Node) -> Node:
        return (maths.log(sd) - log_factor) / power

    def original(sd: Node) -> Node:
        return maths.exp(unconstrained(sd)) if is_positive else unconstrained(sd)

    def log_density(sd: Node) -> Node:
        log_slope = (unconstrained(sd) if is_positive else 0) - maths.log(sd) - math.log(abs(power))
        return law.log_density(original(sd), inside=True) + log_slope

    @np.errstate(all="ignore")
    def as_sd(values: np.ndarray) -> np.ndarray:
        return np.asarray(np.exp(log_factor + power * (np.log(values) if is_positive else values)))

    typical, draw = law.family.centre or law.family.mean, law.family.draw
    family = Family(
        law.family.name,
        {},
        POSITIVE,
        log_density,
        draw and (lambda rng, shape: as_sd(draw(rng, shape, *arguments))),
        centre=typical and (lambda: float(as_sd(as_node(typical(*law.arguments)).value))),
    )
    rewrite = Substitution({sd: variable.node, variable.node: original(variable.node)})
    start = as_sd(program.start[variable.key]) if variable.key in program.start else None
    return replaced(program, variable, Distribution(Form(family, {}), ()), rewrite, start)
