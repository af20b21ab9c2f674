"""Sampling hidden sequences in the form that suits their data.

As for a varying effect, the data's evidence about each cell is summarised as a Gaussian. The rules are taken as normal
and linear, which most are. Together they give the whole path a Gaussian whose precision is a band, and the sampler
moves the path's standard scores under it: a Kalman smoother, as a change of variables. With no data it is the
non-centred form, and with much the centred one. Its Jacobian is exact, so a poor summary costs speed and nothing else.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayesdsl.compiler.lower.program import Program, Term, Variable
from bayesdsl.compiler.lower.reparameterise import Evidence, unconstrained_shape
from bayesdsl.compiler.lower.stepping import inputs_of, lookups_in
from bayesdsl.distributions import transforms
from bayesdsl.distributions.continuous import BETA, EXPONENTIAL, GAMMA, LOGNORMAL, UNIFORM
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.node import Node, constant, inputs_under, literal, ordered, placeholder
from bayesdsl.graph.recurrences import Edge, band_factor, recurrence, shifted
from bayesdsl.graph.recursion import is_affine
from bayesdsl.graph.substitution import Substitution

# The work at each step goes with the square of the band's width. Monthly seasons need 11.
_WIDEST_BAND = 13
_ZERO, _ONE = literal(0), literal(1)


@dataclass(frozen=True)
class PathEvidence(Evidence):
    # The path about which rules that are not linear are taken as linear.
    centre: np.ndarray


def terms_of(variable: Variable) -> list[Term]:
    return variable.stepping.terms if variable.stepping else []


def constrained(variable: Variable, effect: Node) -> tuple[Node, Node]:
    """A sequence from its unconstrained form, and the log of the Jacobian."""
    return transforms.constrain(effect, None, effect.shape, *variable.distribution.range())


def _shape(variable: Variable, law: Distribution) -> tuple[Node, Node] | None:
    """Roughly a rule's location and scale, for the sequence in its unconstrained form."""
    family, ends = law.family, variable.distribution.range()
    if ends == (None, None) and family is UNIFORM:
        return 0.5 * (law.arguments[0] + law.arguments[1]), 0.3 * (law.arguments[1] - law.arguments[0])
    if ends == (None, None):
        return (law.arguments[family.location_scale[0]], law.arguments[family.location_scale[1]]) if family.location_scale else None
    pairs = zip(ends, law.range(), strict=True)
    if not all(a is b or (a is not None and b is not None and b.known and np.all(a.value == b.value)) for a, b in pairs):
        return None
    if family is LOGNORMAL and not law.is_cut:
        return law.arguments[0], law.arguments[1]
    return unconstrained_shape(law) if family.location_scale or (family in (GAMMA, BETA, EXPONENTIAL) and not law.is_cut) else None


def _shapes(variable: Variable) -> list[tuple[Node, Node] | None]:
    return [term.distribution and _shape(variable, term.distribution) for term in terms_of(variable)]


def _lags(term: Term, roots: Sequence[Node], block: Sequence[Variable]) -> Iterator[tuple[Node, Variable, int]]:
    """The lookups that go a fixed number of steps back in one of these sequences."""
    assert term.rows is not None
    for node, variable, cells in lookups_in(roots, term, block):
        if not np.ptp(back := term.rows - cells):
            yield node, variable, int(back[0])


def _distance(block: Sequence[Variable], variable: Variable, source: Variable, back: int) -> int:
    """How far apart two cells lie when the block's sequences are interleaved."""
    return back * len(block) + block.index(variable) - block.index(source)


def smoothed_blocks(program: Program) -> list[list[Variable]]:
    """The hidden sequences that are reparameterised. Those whose means use one another, as a level and its trend, go together."""
    if not any(variable.stepping for variable in program.variables):
        return []
    by_node = {variable.node: variable for variable in program.variables}
    uses = {x: [by_node[node] for node in inputs_of(x) if node in by_node] for x in program.variables}
    shapes = {x: _shapes(x) for x in program.variables if x.stepping and not x.distribution.support.whole}
    # A rule that was summed over a discrete unknown is no longer a term of its own.
    eligible = [x for x, own in shapes.items() if own and own[0] and all(term in program.terms for term in terms_of(x))]
    tied = {x: list(own) for x, own in uses.items()}
    for variable in eligible:
        for node in inputs_under(shape[0] for shape in shapes[variable] if shape):
            if (source := by_node.get(node)) in eligible and source.axes == variable.axes:
                tied[source].append(variable)

    def circle(variable: Variable, edges: Mapping[Variable, list[Variable]]) -> list[Variable]:
        found = [x for x in ordered([variable], edges.__getitem__) if variable in ordered([x], edges.__getitem__)]
        return sorted(found, key=lambda x: x.stepping.turn if x.stepping else 0)

    def is_usable(block: list[Variable]) -> bool:
        return all(x in eligible and x.axes == block[0].axes for x in block) and all(
            _distance(block, x, source, back) <= _WIDEST_BAND
            for x in block
            for term, shape in zip(terms_of(x), shapes[x], strict=True)
            for _, source, back in _lags(term, shape[:1] if shape else (), block)
        )

    blocks: list[list[Variable]] = []
    for variable in eligible:
        if not any(variable in block for block in blocks):
            blocks += [*filter(is_usable, (circle(variable, edges) for edges in (tied, uses)))][:1]
    return blocks


def has_linear_rules(variable: Variable, program: Program) -> bool:
    hidden = [x for x in program.variables if x.stepping]
    pairs = zip(terms_of(variable), _shapes(variable), strict=True)
    return all(
        shape is None or is_affine(shape[:1], [node for node, *_ in _lags(term, shape[:1], hidden)])
        for term, shape in pairs
    )


@dataclass(frozen=True)
class _Linear:
    """A rule as a regression of its cells on earlier ones, by how far back those lie in the band."""

    cells: np.ndarray
    offset: Node
    scale: Node
    slopes: dict[int, Node]


def _linear(
    block: Sequence[Variable], variable: Variable, term: Term, centres: Mapping[Variable, Node], rewrite: Substitution
) -> _Linear:
    assert term.distribution
    assert term.rows is not None
    if (shape := _shape(variable, term.distribution)) is None:
        return _Linear(term.rows, _at(centres[variable], term.rows), literal(3), {})
    lags = list(_lags(term, shape, block))
    free = {(source, back): placeholder(f"{source.key} {back}", term.shape) for _, source, back in lags}
    at_centre = {x.node: constrained(x, centres[x])[0] for x in block}
    opened = Substitution(rewrite.done | at_centre | {node: constrained(x, free[x, back])[0] for node, x, back in lags})
    mu, sigma = map(opened, shape)
    about = {node: _at(centres[source], term.rows - back) for (source, back), node in free.items()}
    there, used = Substitution(about), {key: node for key, node in free.items() if node in inputs_under([mu])}
    slopes = dict(zip(used, map(there, gradient(mu, list(used.values()))), strict=True))
    if is_affine([mu], about):
        offset = Substitution({node: constant(np.zeros(node.shape)) for node in about})(mu)
    else:
        offset = there(mu) - sum((slope * about[free[key]] for key, slope in slopes.items()), _ZERO)
    return _Linear(term.rows, offset, there(sigma), {_distance(block, variable, *key): x for key, x in slopes.items()})


def _at(path: Node, cells: np.ndarray) -> Node:
    return arrays.take(arrays.reshape(path, (path.size,)), cells)


def _in_cells(rules: Sequence[_Linear], size: int, part: Callable[[_Linear], Node]) -> Node:
    """Each cell from its own rule."""
    whole = None
    for rule in rules:
        node, places = part(rule), np.full(size, -1)
        places[rule.cells] = np.arange(len(rule.cells))
        node = node.inputs[0] if node.op == "broadcast" and not node.inputs[0].shape else node
        node = arrays.take(node, np.maximum(places, 0)) if node.size > 1 else arrays.reshape(node, ())
        whole = node if whole is None else maths.where(constant(places >= 0), node, whole)
    assert whole is not None
    return arrays.broadcast(whole, (size,))


def _interleaved(parts: Sequence[Node]) -> Node:
    flat = [arrays.reshape(x, (x.size,)) for x in parts]
    return flat[0] if len(flat) == 1 else arrays.reshape(arrays.stack(flat), (len(flat) * flat[0].size,))


def smoothed(
    block: Sequence[Variable],
    scores: Sequence[Node],
    evidence: Sequence[tuple[Node, Node, Node]],
    rewrite: Substitution,
) -> tuple[list[Node], Node]:
    """The sequences in their unconstrained form, and a vector that sums to the log of the Jacobian.

    The evidence about each is its precision, its shift and its centre.
    """
    centres, size = {x: own[2] for x, own in zip(block, evidence, strict=True)}, block[0].node.size
    rules = [[_linear(block, x, term, centres, rewrite) for term in terms_of(x)] for x in block]

    def joined(part: Callable[[_Linear], Node]) -> Node:
        return _interleaved([_in_cells(own, size, part) for own in rules])

    distances = sorted({distance for own in rules for rule in own for distance in rule.slopes})
    # Each row of this band gives one cell's standard score under its rule.
    root = {0: joined(lambda rule: 1 / rule.scale)}
    root |= {k: joined(functools.partial(_scaled_slope, k)) for k in distances}
    offset = joined(lambda rule: rule.offset / rule.scale)
    precision, shift = (_interleaved([own[place] for own in evidence]) for place in (0, 1))
    nothing = arrays.broadcast(0, offset.shape)
    diagonals = [
        sum((shifted(root[m] * root[m + k], -m) for m in root if m + k in root), nothing if k else precision)
        for k in range(max(root) + 1)
    ]
    pull = sum((shifted(root[m] * offset, -m) for m in root), shift)
    lead, *rest = band_factor(diagonals) if distances else [maths.sqrt(diagonals[0])]
    inverse, edges = 1 / lead, {Edge(0, 0, k): x for k, x in enumerate(rest, 1)}
    mean = recurrence([pull * inverse], {edge: -x * inverse for edge, x in edges.items()})[0]
    turned = {edge: -shifted(x, -edge.back) * inverse for edge, x in edges.items()}
    path = recurrence([(mean + _interleaved(scores)) * inverse], turned, backwards=True)[0]
    columns = arrays.reshape(path, (size, len(block)))
    return [arrays.reshape(arrays.pick(columns, k), x.node.shape) for k, x in enumerate(block)], -maths.log(lead)


def _scaled_slope(distance: int, rule: _Linear) -> Node:
    slope = rule.slopes.get(distance)
    if slope is not None and slope.op == "broadcast":
        slope = slope.inputs[0]
    return _ZERO if slope is None else -slope / rule.scale
