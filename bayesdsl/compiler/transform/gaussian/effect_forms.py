"""The change of variables for each kind of effect, given the pseudo-data about it. `reparameterise` has the idea."""

import math
from collections.abc import Sequence

from bayesdsl.compiler.transform.gaussian import conditioning
from bayesdsl.compiler.transform.gaussian.block import GaussianBlock
from bayesdsl.compiler.transform.gaussian.factors import DiagonalFactor, GroupMatrix, dot
from bayesdsl.compiler.transform.gaussian.reparameterise import MOST_IN_SEQUENCE
from bayesdsl.distributions import transforms
from bayesdsl.distributions.continuous import NORMAL
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.distributions.zero_sum import ZeroSumNormal
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, constant, literal

_ZERO, _ONE = literal(0), literal(1)


def _normal_scores(block: GaussianBlock, free: Node) -> tuple[Node, list[Node]]:
    """The scores under a normal prior, and the terms of their density with the Jacobian."""
    scores = block.at(free)
    return scores, [NORMAL.log_density(scores, _ZERO, _ONE), *block.log_jacobian]


def _has_bounds(distribution: Distribution) -> bool:
    return distribution.is_cut or distribution.family.unconstrained is not None


def value_of(effect: Node, distribution: Distribution, unit: Node) -> Node:
    """The effect is the variable times `unit`, or the variable on its unconstrained scale."""
    if _has_bounds(distribution):
        return transforms.constrain(effect, None, effect.shape, *distribution.range())[0]
    return maths.exp(effect) if distribution.family.of_log else effect / unit


def reparameterised(
    free: Node, distribution: Distribution, precision: Node, shift: Node, unit: Node
) -> tuple[Node, list[Node]]:
    """The effect, and arrays that sum to its prior's log density with the Jacobian."""
    if _has_bounds(distribution):
        return _within_bounds(free, distribution, precision, shift)
    effect, terms = _unbounded(free, distribution, precision, shift, unit)
    return effect, terms + [maths.where(test, 0, -math.inf) for test in distribution.validity()]


def _unbounded(
    free: Node, distribution: Distribution, precision: Node, shift: Node, unit: Node
) -> tuple[Node, list[Node]]:
    family, arguments = distribution.family, list(distribution.arguments)
    if isinstance(family, ZeroSumNormal):
        return _summing_to_zero(free, family, arguments, precision, shift)
    if family.is_multi_normal:
        mu, lower, sigma = arguments
        if free.ndim == 1:
            return _whole_vector(free, mu, (arrays.add_axis(sigma) if sigma.shape else sigma) * lower, precision, shift)
        if precision.shape != free.shape:
            return _correlated(free, mu, lower, sigma, precision, shift)
        return _in_sequence(free, mu, lower, sigma, precision, shift)
    family = family.of_log or family
    assert family.location_scale
    location, scale = family.location_scale
    mu, sigma = unit * arguments[location], unit * arguments[scale]
    block = conditioning.one_by_one(mu, sigma, precision, shift)
    score, arguments[location], arguments[scale] = block.at(free), _ZERO, _ONE
    return mu + sigma * score, [family.log_density(score, *arguments), *block.log_jacobian]


def _within_bounds(free: Node, distribution: Distribution, precision: Node, shift: Node) -> tuple[Node, list[Node]]:
    mu, sigma = unconstrained_shape(distribution)
    block = conditioning.one_by_one(mu, sigma, precision, shift)
    effect = mu + sigma * block.at(free)
    value, log_jacobian = transforms.constrain(effect, None, effect.shape, *distribution.range())
    terms = (distribution.log_density(value, inside=True), log_jacobian, *block.log_jacobian, maths.log(sigma))
    return effect, [arrays.broadcast(term, effect.shape) for term in terms]


def unconstrained_shape(distribution: Distribution) -> tuple[Node, Node]:
    """Roughly the prior's location and scale, on the log or logit scale."""
    family, arguments = distribution.family, distribution.arguments
    if family.unconstrained:
        return family.unconstrained(*arguments)
    assert family.location_scale
    location, scale = (arguments[place] for place in family.location_scale)
    ends = [(side, end) for side, end in zip((1, -1), distribution.range(), strict=True) if end is not None]
    mu = sigma = _ZERO
    for side, end in ends:
        # The mode of a cut normal on the log scale lies this many sds from the cut.
        half = side * (location - end) / (2 * scale)
        distance = half + maths.sqrt(maths.square(half) + 1)
        mu += (side if len(ends) == 2 else 1) * maths.log(scale * distance)
        sigma += 1 / maths.sqrt(1 + maths.square(distance))
    return mu, sigma


def _entries(matrices: Node) -> GroupMatrix:
    return [arrays.unstack(row) for row in arrays.unstack(matrices)]


def _jointly(
    free: Node, mu: Sequence[Node], root: GroupMatrix, precision: Node, shift: Sequence[Node]
) -> tuple[list[Node], Node, list[Node]]:
    """Each of a group's effects; their scores, in rows as `free` is; and the terms of their prior with the Jacobian."""
    scores, terms = _normal_scores(conditioning.by_group(mu, root, _entries(precision), shift), free)
    return [mean + dot(row, arrays.unstack(scores)) for mean, row in zip(mu, root, strict=True)], scores, terms


def _columns(x: Node, size: int) -> list[Node]:
    """A value that all the columns share is repeated."""
    return [arrays.pick(x, k) if x.shape[-1:] == (size,) else arrays.reshape(x, x.shape[:-1]) for k in range(size)]


def _correlated(
    free: Node, mu: Node, lower: Node, sigma: Node, precision: Node, shift: Node
) -> tuple[Node, list[Node]]:
    size = free.shape[-1]
    factor = [
        [scale * arrays.pick(row, j) if j <= i else _ZERO for j in range(size)]
        for i, (scale, row) in enumerate(zip(_columns(sigma, size), arrays.unstack(lower, -2), strict=True))
    ]
    precision = arrays.reshape(precision, (size, size, *free.shape[:-1]))
    effects, _, terms = _jointly(
        arrays.move_axis(free, -1, 0), _columns(mu, size), factor, precision, _columns(shift, size)
    )
    return arrays.stack(effects), terms


def multiplied_scores(free: Node, factor: Node, precision: Node, shift: Node) -> tuple[Node, Node, list[Node]]:
    """For one of `score_products`: the product, the variable, and the terms of its prior with the Jacobian."""
    if free.ndim == 1:
        scores, terms = _normal_scores(conditioning.one_by_one(_ZERO, factor, precision, shift), free)
        return factor * scores, scores, terms
    effects, scores, terms = _jointly(free, [_ZERO] * free.shape[0], _entries(factor), precision, arrays.unstack(shift))
    return arrays.stack(effects, 0), scores, terms


def _in_sequence(
    free: Node, mu: Node, lower: Node, sigma: Node, precision: Node, shift: Node
) -> tuple[Node, list[Node]]:
    size = free.shape[-1]
    if size > MOST_IN_SEQUENCE:
        return mu + sigma * arrays.matvec(lower, free), [NORMAL.log_density(free, _ZERO, _ONE)]

    frees, means, scales, precisions, shifts = (_columns(x, size) for x in (free, mu, sigma, precision, shift))
    scores: list[Node] = []
    effects, terms = [], []
    for k in range(size):
        row = arrays.pick(lower, k, -2)
        weights = [scales[k] * arrays.pick(row, j) for j in range(k + 1)]
        mean = means[k] + dot(weights, scores)
        score, more = _normal_scores(conditioning.one_by_one(mean, weights[k], precisions[k], shifts[k]), frees[k])
        scores.append(score)
        effects.append(mean + weights[k] * score)
        terms += more
    return arrays.stack(effects), terms


def _summing_to_zero(
    free: Node, family: ZeroSumNormal, arguments: list[Node], precision: Node, shift: Node
) -> tuple[Node, list[Node]]:
    """Each element is scaled as if the others were known, and shrunk as if it had no neighbours."""
    zero_sum, (mu, sigma) = family.zero_sum, arguments
    prior = 1 / maths.square(sigma)
    factor = DiagonalFactor(zero_sum.free_elements(precision + prior * constant(family.stiffness)))
    centre = zero_sum.centred((shift + prior * mu) / (precision + prior))
    effect = centre + zero_sum.constrain(factor.coloured(free))
    return effect, [family.log_density(effect, mu, sigma), *factor.log_jacobian]


def _whole_vector(free: Node, mu: Node, lower: Node, precision: Node, shift: Node) -> tuple[Node, list[Node]]:
    """For one correlated vector, such as a Gaussian process."""
    upper = arrays.transpose(lower)
    gain, pull = arrays.matmul(upper * precision, lower), arrays.matmul(upper, shift - precision * mu)
    scores, terms = _normal_scores(conditioning.all_together(gain, pull), free)
    return mu + arrays.matmul(lower, scores), terms
