"""A Program to one log density of a flat, unconstrained vector."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from bayesdsl import switches
from bayesdsl.compiler.lower.program import Program, Rewrite, Variable
from bayesdsl.compiler.lower.terms import select_term_rows
from bayesdsl.compiler.messages import of_discrete
from bayesdsl.compiler.transform.discrete.states import endless, is_discrete
from bayesdsl.compiler.transform.gaussian import smoothing
from bayesdsl.compiler.transform.gaussian.effect_forms import multiplied_scores, reparameterised, value_of
from bayesdsl.compiler.transform.gaussian.following import following
from bayesdsl.compiler.transform.gaussian.paths import Path, in_lowering_order, paths_of
from bayesdsl.compiler.transform.gaussian.reparameterise import Unit, score_products, score_units
from bayesdsl.compiler.transform.lowered import Lowered, Options
from bayesdsl.compiler.transform.rows.summation import Total
from bayesdsl.distributions import transforms
from bayesdsl.distributions.distribution import Distribution, Range, tighter
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.backends.plan import Plan
from bayesdsl.graph.loops.windows import picked_together, with_long_sums_joined
from bayesdsl.graph.node import Node, constant, literal, placeholder
from bayesdsl.graph.ode.solutions import CAREFUL, QUICK, with_control
from bayesdsl.graph.substitution import Substitution


def variable_range(variable: Variable, distribution: Distribution, rewrite: Rewrite = lambda node: node) -> Range:
    """The bounds of a variable: those of its distribution, and any variable that it must lie above."""
    lower, upper = distribution.range() if variable.structure in (None, "ordered") else (None, None)
    return tighter(maths.maximum, lower, rewrite(variable.after.node) if variable.after else None), upper


def _blocks(variables: Sequence[Variable]) -> list[list[Variable]]:
    """Scalars with fixed priors of one kind are lowered together as a vector, which keeps compiled code small."""
    blocks: dict[object, list[Variable]] = {}
    for variable in variables:
        distribution = variable.distribution
        alike = not variable.axes and not variable.after and all(x.known and not x.shape for x in distribution.nodes())
        kind = (distribution.form, distribution.lower is None, distribution.upper is None)
        blocks.setdefault(kind if alike else variable, []).append(variable)
    return list(blocks.values())


def _stacked(block: Sequence[Variable]) -> Distribution:
    columns = zip(*(variable.distribution.nodes() for variable in block), strict=True)
    stacked = iter(
        [
            nodes[0] if all(x.is_literal(nodes[0].attr) for x in nodes) else constant([x.value for x in nodes])
            for nodes in columns
        ]
    )
    first = block[0].distribution
    written = tuple(next(stacked) for _ in first.written)
    lower, upper = (None if bound is None else next(stacked) for bound in (first.lower, first.upper))
    return Distribution(first.form, written, lower, upper)


def refuse_discrete(program: Program) -> None:
    """Raises an error if the program still has a discrete unknown.

    Those that can be summed out are gone by now, but for a grid, which then finds its box another way.
    """
    discrete = list(filter(is_discrete, program.variables))
    if discrete:
        variable = (endless(program) or discrete)[0]
        raise of_discrete.no_greatest_value(variable.key, variable.span)


def lower(program: Program, options: Options) -> Lowered:
    """Builds the program's log density as a graph of one unconstrained vector."""
    refuse_discrete(program)
    units, by_hand = (score_units(program), score_products(program)) if options.pseudo_data else ({}, {})
    follow = following(program, options.pseudo_data)
    paths = {v: own for own in paths_of(program) if own.members[0].key in options.pseudo_data for v in own.members}
    variables = sorted(
        program.variables, key=lambda v: (v not in follow.early, v is follow.last, v in units or v in by_hand)
    )
    blocks = _blocks(in_lowering_order([v for v in variables if v not in follow.levels], paths))
    blocks = [*([v] for v in follow.levels), *blocks]
    shapes = [(len(b),) if len(b) > 1 else transforms.free_shape(b[0].structure, b[0].node.shape) for b in blocks]
    size = sum(map(math.prod, shapes))
    nudged = sum(own.shift.size for own in options.pseudo_data.values()) if options.adjustable else 0
    x, offset = placeholder("x", (size + nudged,)), 0
    total = Total(options.merge_from if switches.enabled("merge_rows") else math.inf)
    rewrite = Substitution()
    lowered = Lowered(program, options, x, x, size, {}, {}, {}, follow)
    for block, shape in zip(blocks, shapes, strict=True):
        free = arrays.reshape(arrays.part(x, offset, offset + math.prod(shape)), shape)
        if block[0] in paths or block[0] in follow.levels:
            lowered.places[block[0]] = slice(offset, offset + free.size)
            offset += free.size
            if block[0] in paths and block[0] is paths[block[0]].members[-1]:
                _lower_path(lowered, paths[block[0]], rewrite, total)
            continue
        if block[0].key in options.pseudo_data:
            unit = _unit(lowered, units[block[0]]) if block[0] in units else literal(1)
            value = _lower_effect(lowered, block[0], free, unit, by_hand.get(block[0]), rewrite, total)
        else:
            value = _lower_block(block, free, options.jacobian, rewrite, total)
        width = free.size // len(block)
        for place, variable in enumerate(block):
            rewrite.done[variable.node] = lowered.values[variable] = (
                arrays.pick(value, place) if len(block) > 1 else value
            )
            lowered.places[variable] = slice(offset, offset + width)
            offset += width
    rules = {term for variable in paths for term in variable.terms}
    terms = [term for term in program.terms if term not in rules] if options.most_rows else []
    for term in terms:
        weights = None
        if term.shape and term.shape[0] > options.most_rows:
            rows = np.sort(np.random.default_rng(0).choice(term.shape[0], int(options.most_rows), replace=False))
            weights = np.full(len(rows), term.shape[0] / len(rows))
            term = select_term_rows(term, rows)
        total.add(term.density(rewrite), term.shape, weights, merge=True)
    density = with_long_sums_joined(total.node(), picked_together) if program.ir.sequences else total.node()
    lowered.log_density = with_control(density, QUICK if options.jacobian else CAREFUL)
    return lowered


def _unit(lowered: Lowered, unit: Unit) -> Node:
    scale = lowered.values[unit.scale]
    return scale if unit.positions is None else arrays.take(arrays.reshape(scale, (scale.size,)), unit.positions)


def _leading(lowered: Lowered, leader: Variable) -> Node:
    """A vector that sums to 0 is followed by its coordinates, in which it is linear."""
    if leader.structure and leader in lowered.following.early:
        return arrays.part(lowered.x, lowered.places[leader].start, lowered.places[leader].stop)
    return arrays.reshape(lowered.nudged(leader), (leader.node.size,))


def _pseudo_data(lowered: Lowered, variable: Variable) -> list[Node]:
    """Its precision and its shift, as they follow other parameters; and for a sequence, its centre."""
    options = lowered.options
    precision, shift, pull, *centre = (
        placeholder(name, value.shape) if options.adjustable else constant(value)
        for name, value in lowered.inputs({variable.key: options.pseudo_data[variable.key]}).items()
    )
    if pull.size:
        leading = [_leading(lowered, v) for v in lowered.following.leaders[variable]]
        shift = shift + arrays.reshape(arrays.matmul(pull, arrays.concat(leading)), shift.shape)
    if noise := lowered.following.noise.get(variable):
        weight = 1 / maths.square(lowered.values[noise])
        precision, shift = weight * precision, weight * shift
    return [precision, shift, *centre]


def _lower_path(lowered: Lowered, path: Path, rewrite: Substitution, total: Total) -> None:
    """Makes a path's sequences of their standard scores, and adds their rules and Jacobian to the total."""
    scores = {v: arrays.part(lowered.x, place.start, place.stop) for v, place in lowered.places.items()}
    if path.level:
        scores[path.level] = arrays.reshape(scores[path.level], ())
    effects, terms = smoothing.smoothed(path, scores, [_pseudo_data(lowered, v) for v in path.members], rewrite)
    if path.level:
        rewrite.done[path.level.node] = lowered.values[path.level] = effects[path.level]
        terms.append(path.level.distribution.log_density(effects[path.level], inside=True))

    def value_from(variable: Variable, effect: Node) -> tuple[Node, Node]:
        return smoothing.constrained(
            variable, effect - effects[path.level] if path.level and variable is path.lifted else effect
        )

    plain = {v: value_from(v, effects[v]) for v in path.members}
    for term in (*terms, *(log_jacobian for _, log_jacobian in plain.values())):
        total.add(term, term.shape)
    # A nudge moves a sequence for all but its own rules.
    unmoved = Substitution(rewrite.done | {v.node: value for v, (value, _) in plain.items()})
    for variable in path.members:
        for rule in variable.terms:
            total.add(rule.density(unmoved), rule.shape)
        value = value_from(variable, _nudged(lowered, variable, effects[variable]))[0]
        rewrite.done[variable.node] = lowered.values[variable] = value


def _lower_effect(
    lowered: Lowered,
    variable: Variable,
    free: Node,
    unit: Node,
    product: Node | None,
    rewrite: Substitution,
    total: Total,
) -> Node:
    """Makes an effect of its standard scores, and adds its prior and Jacobian to the total.

    `unit` or `product` is how the model itself scales the variable, if it is non-centred by hand.
    """
    distribution, (precision, shift) = variable.distribution.rewritten(rewrite), _pseudo_data(lowered, variable)
    if product is None:
        effect, terms = reparameterised(free, distribution, precision, shift, unit)
    else:
        factor = product.inputs[0] if product.op == "matmul" else Substitution({variable.node: literal(1)})(product)
        effect, scores, terms = multiplied_scores(free, rewrite(factor), precision, shift)
    for term in terms:
        total.add(term, term.shape)
    effect = _nudged(lowered, variable, effect)
    if product is None:
        return value_of(effect, distribution, unit)
    rewrite.done[product] = effect
    return scores


def _nudged(lowered: Lowered, variable: Variable, effect: Node) -> Node:
    lowered.effects[variable] = effect
    if lowered.options.adjustable:
        start = max((place.stop for place in lowered.nudges.values()), default=lowered.size)
        lowered.nudges[variable] = slice(start, start + effect.size)
    return lowered.nudged(variable)


def _lower_block(block: Sequence[Variable], free: Node, jacobian: bool, rewrite: Substitution, total: Total) -> Node:
    """Constrains some free coordinates to a block's values, and adds their prior and Jacobian to the total."""
    variable = block[0]
    distribution = _stacked(block) if len(block) > 1 else variable.distribution.rewritten(rewrite)
    bounds = variable_range(variable, distribution, rewrite)
    value, log_jacobian = transforms.constrain(free, variable.structure, variable.node.shape, *bounds)
    total.add(distribution.log_density(value, inside=True), free.shape if len(block) > 1 else variable.batch_shape)
    if jacobian:
        total.add(log_jacobian, log_jacobian.shape)
    if variable.after or not all(bound is None or bound.known for bound in bounds):
        low, high = bounds
        if low is not None and high is not None:
            total.add(maths.where(low < high, 0, -math.inf), np.broadcast_shapes(low.shape, high.shape))
    return value


def unconstrain(lowered: Lowered, draws: Mapping[str, np.ndarray], count: int) -> np.ndarray:
    """Points in rows, from draws of the variables. Those outside the range are not finite."""
    parts = []
    for variable in lowered.places:
        bounds = variable_range(variable, variable.distribution)
        free = transforms.unconstrain(variable.node, variable.structure, *bounds)
        parts.append(arrays.reshape(free, (free.size,)))
    return Plan([arrays.concat(parts)]).over_draws(draws, count)[0]
