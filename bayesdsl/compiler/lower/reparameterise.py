"""Sampling a varying effect in whichever form suits its data.

The data's evidence about an effect x is summarised as a Gaussian: exp(shift*x - precision*x^2/2). With the prior
x ~ normal(mu, sigma) that gives x a conditional mean and sd, and the sampler moves the standard score of x under
those. With no precision this is the non-centred form; with much, the centred one. In between it follows sigma as
sigma moves, which no fixed choice of form can. It is a change of variables with its exact Jacobian, so a poor
summary costs speed and nothing else.
"""

from dataclasses import dataclass

import numpy as np

from bayesdsl.compiler.lower.program import Program, Variable
from bayesdsl.distributions.continuous import LOGNORMAL, NORMAL
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.distributions.multivariate import MULTI_NORMAL
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, constant, inputs_under, literal, ordered

# Correlated effects up to this many per group are taken one after another, each given those before it.
_MOST_IN_SEQUENCE = 8
_ZERO, _ONE = literal(0), literal(1)


@dataclass(frozen=True)
class Evidence:
    precision: np.ndarray
    shift: np.ndarray


def is_hierarchical(variable: Variable) -> bool:
    """Whether its prior has a location and a scale, and depends on other parameters."""
    distribution = variable.distribution
    if distribution.is_cut or variable.structure or variable.after:
        return False
    family = distribution.family
    if family is MULTI_NORMAL:
        return not all(node.known for node in distribution.written[1:])
    places = (0, 1) if family is LOGNORMAL else family.location_scale
    if places is None:
        return False
    location, scale = (distribution.arguments[place] for place in places)
    return not scale.known or (not location.known and variable.node.size > 1)


def standard_scores(program: Program, fewest: int = 5) -> dict[Variable, set[Node]]:
    """Effects made non-centred by hand: vectors with fixed priors, each with the unknowns that multiply it."""
    factors: dict[Node, set[Node]] = {}
    for node in ordered(node for term in program.terms for node in term.nodes()):
        if node.op in ("mul", "matmul") and not any(x.known for x in node.inputs):
            for source, factor in (node.inputs, node.inputs[::-1]):
                while source.op in ("take", "reshape", "slice"):
                    source = source.inputs[0]
                factors.setdefault(source, set()).add(factor)
    return {
        v: factors[v.node]
        for v in program.variables
        if v.node in factors and v.node.size >= fewest and v.distribution.family.location_scale
        if v.distribution.is_fixed
    }


def score_units(program: Program) -> dict[Variable, Variable]:
    """The standard scores z with one positive scale s, and that scale. The effect z*s is then what is measured."""
    scores = standard_scores(program)
    if not scores:
        return {}
    positive = {
        v.node: v
        for v in program.variables
        if not v.axes and (lower := v.distribution.range()[0]) is not None and lower.known and lower.value >= 0
    }
    in_priors = set(inputs_under(node for v in program.variables for node in v.distribution.nodes()))
    return {
        score: positive[factor]
        for score, (factor, *others) in scores.items()
        if not others and factor in positive and score.node not in in_priors
        if not (score.distribution.is_cut or score.structure)
    }


def _score(free: Node, mu: Node, sigma: Node, precision: Node, shift: Node) -> tuple[Node, Node]:
    """The effect's score under its prior, and the log of that score's derivative."""
    spread = 1 + precision * maths.square(sigma)
    return sigma * (shift - precision * mu) / spread + free / maths.sqrt(spread), -0.5 * maths.log(spread)


def reparameterised(free: Node, distribution: Distribution, evidence: Evidence, unit: Node) -> tuple[Node, list[Node]]:
    """The effect, and arrays that sum to its prior's log density with the Jacobian.

    The effect is the variable times `unit`, or the variable's log if it is lognormal.
    """
    family, arguments = distribution.family, list(distribution.arguments)
    precision, shift = constant(evidence.precision), constant(evidence.shift)
    if family is MULTI_NORMAL:
        mu, lower, sigma = arguments
        if free.ndim == 1:
            return _whole_vector(free, mu, (arrays.add_axis(sigma) if sigma.shape else sigma) * lower, precision, shift)
        return _in_sequence(free, mu, lower, sigma, precision, shift)
    family = NORMAL if family is LOGNORMAL else family
    assert family.location_scale
    location, scale = family.location_scale
    mu, sigma = unit * arguments[location], unit * arguments[scale]
    score, log_slope = _score(free, mu, sigma, precision, shift)
    arguments[location], arguments[scale] = _ZERO, _ONE
    return mu + sigma * score, [family.log_density(score, *arguments), log_slope]


def _in_sequence(
    free: Node, mu: Node, lower: Node, sigma: Node, precision: Node, shift: Node
) -> tuple[Node, list[Node]]:
    size = free.shape[1]
    if size > _MOST_IN_SEQUENCE:
        return mu + sigma * arrays.matmul(free, arrays.transpose(lower)), [NORMAL.log_density(free, _ZERO, _ONE)]

    def column(x: Node, k: int) -> Node:
        return arrays.pick(x, k) if x.shape[-1:] == (size,) else arrays.reshape(x, x.shape[:-1])

    scores: list[Node] = []
    effects, terms = [], []
    for k in range(size):
        row = arrays.pick(lower, k, 0)
        weights = [column(sigma, k) * arrays.pick(row, j) for j in range(k + 1)]
        mean = sum((weight * score for weight, score in zip(weights, scores, strict=False)), column(mu, k))
        score, log_slope = _score(column(free, k), mean, weights[k], column(precision, k), column(shift, k))
        scores.append(score)
        effects.append(mean + weights[k] * score)
        terms += [NORMAL.log_density(score, _ZERO, _ONE), log_slope]
    return arrays.stack(effects), terms


def _whole_vector(free: Node, mu: Node, lower: Node, precision: Node, shift: Node) -> tuple[Node, list[Node]]:
    """The same for one correlated vector, such as a Gaussian process, with matrices in place of the scalars."""
    upper = arrays.transpose(lower)
    root = arrays.cholesky(constant(np.eye(free.size)) + arrays.matmul(upper * precision, lower))
    pull = arrays.add_axis(arrays.matmul(upper, shift - precision * mu))
    score = arrays.reshape(arrays.solve(root, arrays.solve(root, pull) + arrays.add_axis(free), True), free.shape)
    terms = [NORMAL.log_density(score, _ZERO, _ONE), -maths.log(arrays.diagonal(root))]
    return mu + arrays.matmul(lower, score), terms
