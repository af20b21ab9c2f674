"""Sampling a varying effect in whichever form suits its data.

What the data say of an effect x is summarised as Gaussian pseudo-data: exp(shift*x - precision*x^2/2). With the prior
x ~ normal(mu, sigma) that gives x a conditional mean and sd, and the sampler moves the standard score of x under
those. With no precision this is the non-centred form; with much, the centred one. In between it follows sigma as
sigma moves, which no fixed choice of form can. It is a change of variables with its exact Jacobian, so a poor
summary costs speed and nothing else.

It applies to dnorm, dlnorm, dstudent, dcauchy, dlogis, dlaplace and multi_normal priors whose arguments are
parameters. An effect with bounds has the same funnel on its unconstrained scale, and is treated there: that covers
those priors when truncated (but for dlnorm), and dgamma, dbeta and dexp. An effect that is non-centred by hand, as
z[g]*sigma, z[g]/sqrt(precision) or a horseshoe's z*tau*lambda, is treated as its product.

This file finds the effects in a program, and `effect_forms` has the formulas.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from bayesdsl.compiler.lower.program import Program, Variable
from bayesdsl.distributions.zero_sum import ZeroSumNormal
from bayesdsl.graph.analysis.affine import picked_elements
from bayesdsl.graph.node import Node, inputs_under, ordered

# Up to so many correlated effects of a group are taken jointly. With more, the factor's graph costs more than it saves.
MOST_JOINTLY = 3
# Up to so many are taken one after another, each given those before it.
MOST_IN_SEQUENCE = 8

# A vector with a fixed prior counts as latent from this length.
LATENT_FROM = 5


@dataclass(frozen=True)
class PseudoData:
    """A Gaussian stand-in for what the likelihood says about an effect x: exp(shift*x - precision*x^2/2).

    If it follows a noise scale, the fields are for a scale of 1.
    """

    # If the effects of a group are taken jointly, it is a matrix for each group, with the groups last.
    precision: np.ndarray
    shift: np.ndarray
    # For each element, what each of the numbers that it follows adds to the shift.
    pull: np.ndarray


@dataclass(frozen=True, eq=False)
class Unit:
    """The positive scale that multiplies some standard scores."""

    scale: Variable
    # How it appears in the product.
    factor: Node
    # If there is a scale for each group: which one goes with each element of the scores.
    positions: np.ndarray | None


def is_hierarchical(variable: Variable) -> bool:
    """Whether its prior has a location and a scale, or something like them, and depends on other parameters."""
    distribution = variable.distribution
    family = distribution.family
    if isinstance(family, ZeroSumNormal):
        return len(variable.axes) == 1 and variable.node.size > 1 and not distribution.arguments[1].known
    if variable.structure or variable.after or (distribution.is_cut and not family.location_scale):
        return False
    if family.unconstrained:
        return variable.node.size > 1 and not distribution.is_fixed
    if family.is_multi_normal:
        return not all(node.known for node in distribution.written[1:])
    if (places := family.linked_location_scale) is None:
        return False
    location, scale = (distribution.arguments[place] for place in places)
    return not scale.known or (not location.known and variable.node.size > 1)


def standard_scores(program: Program, fewest: int = 5) -> dict[Variable, dict[Node, Node]]:
    """Finds the effects that are made non-centred by hand, which are vectors with fixed priors.

    For each it gives the unknowns that multiply it, and how it appears beside each.
    """
    factors: dict[Node, dict[Node, Node]] = {}
    for node in ordered(node for term in program.terms for node in term.nodes()):
        if node.op in ("mul", "matmul") and not any(x.known for x in node.inputs):
            for part, factor in (node.inputs, node.inputs[::-1]):
                source = part
                while source.op in ("take", "reshape", "slice"):
                    source = source.inputs[0]
                factors.setdefault(source, {})[factor] = part
    return {
        v: factors[v.node]
        for v in program.variables
        if v.node in factors and v.node.size >= fewest and v.distribution.family.location_scale
        if v.distribution.is_fixed
    }


def score_units(program: Program) -> dict[Variable, Unit]:
    """The standard scores z with one positive scale s, and that scale. The effect z*s is then what is measured."""
    scores = standard_scores(program)
    if not scores:
        return {}
    scores = {v: factors for v, factors in scores.items() if v not in _scaled_one_by_one(program)}
    positive = {
        v.node: v
        for v in program.variables
        if not v.structure
        and (lower := v.distribution.range()[0]) is not None
        and lower.known
        and np.all(lower.value >= 0)
    }
    in_priors = set(inputs_under(node for v in program.variables for node in v.distribution.nodes()))
    units = {
        score: _unit(score, *factors.popitem(), positive)
        for score, factors in scores.items()
        if len(factors) == 1 and score.node not in in_priors and not (score.distribution.is_cut or score.structure)
    }
    return {score: unit for score, unit in units.items() if unit and unit.scale not in scores}


def _unit(score: Variable, factor: Node, part: Node, positive: dict[Node, Variable]) -> Unit | None:
    if factor in positive and not factor.shape:
        return Unit(positive[factor], factor, None)
    scale, elements = picked_elements(factor), picked_elements(part)
    if not (scale and elements) or scale[0] not in positive or elements[0] is not score.node:
        return None
    if factor.ndim != part.ndim or any(
        size not in (1, own) for size, own in zip(factor.shape, part.shape, strict=True)
    ):
        return None
    positions = np.zeros(score.node.size, int)
    positions[elements[1]] = scale[1]
    is_one_each = np.all(positions[elements[1]] == scale[1])
    return Unit(positive[scale[0]], factor, positions.reshape(score.node.shape)) if is_one_each else None


def score_products(program: Program) -> dict[Variable, Node]:
    """Standard normals that more than one scale multiplies, each with that product, which is the effect."""
    return _times_a_matrix(program) | _scaled_one_by_one(program)


def _scaled_one_by_one(program: Program) -> dict[Variable, Node]:
    """Vectors in which each element has a scale of its own, as in a horseshoe."""
    scores = [v for v in standard_scores(program) if v.node.ndim == 1 and is_standard_normal(v)]
    if not scores:
        return {}
    users: dict[Node, list[Node]] = {}
    priors = [node for v in program.variables for node in v.distribution.nodes()]
    for node in ordered([*priors, *(node for term in program.terms for node in term.nodes())]):
        for source in node.inputs:
            users.setdefault(source, []).append(node)
    # A scale must be lowered before the scores that it multiplies.
    early = {v.node for v in program.variables if v.distribution.is_fixed and not v.stepping and v not in scores}
    by_score, in_priors = {}, set(inputs_under(priors))
    for score in (v for v in scores if v.node not in in_priors):
        product, scales = score.node, list[Node]()
        while len(uses := users.get(product, [])) == 1 and uses[0].op == "mul" and uses[0].shape == product.shape:
            scales += [x for x in uses[0].inputs if x is not product]
            product = uses[0]
        if early.issuperset(unknowns := inputs_under(scales)) and any(x.shape == product.shape for x in unknowns):
            by_score[score] = product
    return by_score


def _times_a_matrix(program: Program) -> dict[Variable, Node]:
    """Matrices with a few rows that a small unknown matrix multiplies."""
    scores = {v.node: v for v in standard_scores(program) if v.node.ndim == 2 and is_standard_normal(v)}
    if not scores:
        return {}
    late = {v.node for v in score_units(program)} | set(scores)
    in_priors = set(inputs_under(node for v in program.variables for node in v.distribution.nodes()))
    return {
        scores[node.inputs[1]]: node
        for node in ordered(node for term in program.terms for node in term.nodes())
        if node.op == "matmul" and node.inputs[1] in scores.keys() - in_priors and not node.inputs[0].known
        if node.shape == node.inputs[1].shape and node.shape[0] <= MOST_JOINTLY
        if late.isdisjoint(inputs_under(node.inputs[:1]))
    }


def is_standard_normal(variable: Variable) -> bool:
    distribution = variable.distribution
    if not distribution.family.is_normal or distribution.is_cut or variable.structure:
        return False
    mean, sd = distribution.arguments
    return bool(np.all(mean.value == 0) and np.all(sd.value == 1))


def joint_groups(program: Program, effects: Iterable[Variable]) -> dict[Variable, np.ndarray]:
    """For the effects that are taken jointly: the flat positions of each group's, as columns."""
    by_hand, groups = score_products(program), {}
    for v in effects:
        positions = np.arange(v.node.size).reshape(v.node.shape)
        if v in by_hand and by_hand[v].op == "matmul":
            groups[v] = positions
        elif v.distribution.family.is_multi_normal and v.node.ndim > 1 and v.node.shape[-1] <= MOST_JOINTLY:
            groups[v] = positions.reshape(-1, v.node.shape[-1]).T
    return groups


def products(program: Program) -> list[list[Variable]]:
    """The variables under each product of unknowns in the likelihood, whose factors can trade scale or sign."""
    units, by_node = {unit.factor for unit in score_units(program).values()}, {v.node: v for v in program.variables}
    by_hand, rules = set(score_products(program).values()), program.rules
    roots = [node for term in program.terms if term not in rules for node in term.nodes()]
    return [
        [by_node[source] for source in inputs_under([node]) if source in by_node]
        for node in ordered(roots, lambda node: () if node in by_hand else node.inputs)
        if node.op in ("mul", "matmul") and node not in by_hand and not any(x.known or x in units for x in node.inputs)
    ]
