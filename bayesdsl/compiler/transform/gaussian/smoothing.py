"""Sampling hidden sequences in the form that suits their data.

As for a varying effect, what the data say about each cell is summarised as pseudo-data. The rules are taken as normal
and linear, which most are. Together they give the whole path a Gaussian whose precision is a band, and the sampler
moves the path's standard scores under it: a Kalman smoother, as a change of variables. With no data it is the
non-centred form, and with much the centred one. Its Jacobian is exact, so a poor summary costs speed and nothing else.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayesdsl.compiler.lower.program import Term, Variable
from bayesdsl.compiler.transform.gaussian.block import GaussianBlock
from bayesdsl.compiler.transform.gaussian.factors import BandedFactor, DiagonalFactor
from bayesdsl.compiler.transform.gaussian.paths import Path, distance, lags_in, places_in, rule_shape
from bayesdsl.compiler.transform.gaussian.reparameterise import PseudoData
from bayesdsl.distributions import transforms
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.analysis.affine import is_affine
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.loops.recurrences import shifted
from bayesdsl.graph.node import Node, constant, inputs_under, literal, placeholder
from bayesdsl.graph.substitution import Substitution

_ZERO = literal(0)


@dataclass(frozen=True)
class PathPseudoData(PseudoData):
    """The pseudo-data about a hidden sequence."""

    # The path about which rules that are not linear are taken as linear.
    centre: np.ndarray


def constrained(variable: Variable, effect: Node) -> tuple[Node, Node]:
    """A sequence from its unconstrained form, and the log of the Jacobian."""
    return transforms.constrain(effect, None, effect.shape, *variable.distribution.range())


@dataclass(frozen=True)
class _Linear:
    """A rule as a regression of its cells on earlier ones, by how far back those lie in the band."""

    cells: np.ndarray
    offset: Node
    scale: Node
    slopes: dict[int, Node]


def _linear(
    members: Sequence[Variable], variable: Variable, term: Term, centres: Mapping[Variable, Node], rewrite: Substitution
) -> _Linear:
    """Linearises one rule of a sequence about the centres of the path's members."""
    assert term.rows is not None
    places = places_in(members)[0]
    cells = places[variable][term.rows]
    if (shape := rule_shape(variable, term)) is None:
        return _Linear(cells, _at(centres[variable], term.rows), literal(3), {})
    lags = list(lags_in(variable, term, shape, members))
    free = {(source, back): placeholder(f"{source.key} {back}", term.shape) for _, source, back in lags}
    at_centre = {x.node: constrained(x, centres[x])[0] for x in members}
    opened = Substitution(rewrite.done | at_centre | {node: constrained(x, free[x, back])[0] for node, x, back in lags})
    mu, sigma = map(opened, shape)
    about = {
        node: _at(centres[source], np.searchsorted(places[source], cells - back))
        for (source, back), node in free.items()
    }
    there, used = Substitution(about), {key: node for key, node in free.items() if node in inputs_under([mu])}
    slopes = dict(zip(used, map(there, gradient(mu, list(used.values()))), strict=True))
    if is_affine([mu], about):
        offset = Substitution({node: constant(np.zeros(node.shape)) for node in about})(mu)
    else:
        offset = there(mu) - sum((slope * about[free[key]] for key, slope in slopes.items()), _ZERO)
    return _Linear(cells, offset, there(sigma), {distance(members, variable, *key): x for key, x in slopes.items()})


def _at(path: Node, cells: np.ndarray) -> Node:
    return arrays.take(arrays.reshape(path, (path.size,)), cells)


def _in_cells(rules: Sequence[_Linear], size: int, part: Callable[[_Linear], Node]) -> Node:
    """Each cell from its own rule. One that the sequence does not have is a standard normal, apart from all others."""
    has_all = sum(len(rule.cells) for rule in rules) == size
    whole = None if has_all else part(_Linear(np.arange(size), _ZERO, literal(1), {}))
    for rule in rules:
        node, places = part(rule), np.full(size, -1)
        places[rule.cells] = np.arange(len(rule.cells))
        node = node.inputs[0] if node.op == "broadcast" and not node.inputs[0].shape else node
        node = arrays.take(node, np.maximum(places, 0)) if node.size > 1 else arrays.reshape(node, ())
        whole = node if whole is None else maths.where(constant(places >= 0), node, whole)
    assert whole is not None
    return arrays.broadcast(whole, (size,))


def _spread(node: Node, places: np.ndarray, size: int) -> Node:
    """A sequence's own cells among all of a path's, with 0 in the others."""
    return node if len(places) == size else arrays.scatter(arrays.reshape(node, (node.size,)), constant(places), size)


def _own(column: Node, places: np.ndarray) -> Node:
    return column if len(places) == column.size else arrays.take(column, places)


def _interleaved(parts: Sequence[Node]) -> Node:
    flat = [arrays.reshape(x, (x.size,)) for x in parts]
    return flat[0] if len(flat) == 1 else arrays.reshape(arrays.stack(flat), (len(flat) * flat[0].size,))


def smoothed(
    path: Path, scores: Mapping[Variable, Node], pseudo_data: Sequence[Sequence[Node]], rewrite: Substitution
) -> tuple[dict[Variable, Node], list[Node]]:
    """The sequences in their unconstrained form and their level, and arrays that sum to the log of the Jacobian.

    The pseudo-data about each are its precision, its shift and its centre. A lifted sequence has its level added.
    """
    members, (places, size) = path.members, places_in(path.members)

    def spread(parts: Iterable[Node]) -> Node:
        return _interleaved([_spread(node, places[x], size) for x, node in zip(members, parts, strict=True)])

    centres = {x: own[2] for x, own in zip(members, pseudo_data, strict=True)}
    rules = [[_linear(members, x, term, centres, rewrite) for term in x.terms] for x in members]

    def joined(part: Callable[[_Linear], Node]) -> Node:
        return _interleaved([_in_cells(own, size, part) for own in rules])

    # Each row of this band, less the offset, gives one cell's standard score under its rule.
    root = {0: joined(lambda rule: 1 / rule.scale)}
    for k in sorted({k for own in rules for rule in own for k in rule.slopes}):
        root[k] = joined(functools.partial(_scaled_slope, k))
    offset = joined(lambda rule: rule.offset / rule.scale)
    precision, shift = (spread(own[place] for own in pseudo_data) for place in (0, 1))
    factor, effects, terms = _path_factor(root, precision), {}, []

    def whitened_mean(offset: Node, shift: Node) -> Node:
        return factor.whitened(sum((shifted(x * offset, -k) for k, x in root.items()), shift))

    if path.level is None:
        mean = whitened_mean(offset, shift)
    else:
        at_zero, at_one = (Substitution({path.level.node: literal(value)})(offset) for value in (0, 1))
        lift = constant(
            np.column_stack([np.isin(range(size), places[x]) & (x is path.lifted) for x in members]).ravel()
        )
        unit = sum((x * shifted(lift, k) for k, x in root.items()), _ZERO) if path.lifted else at_one - at_zero
        mean, moved = whitened_mean(at_zero, shift), whitened_mean(unit, _ZERO)
        firmness, pull = (arrays.sum_over(moved * x - unit * y) for x, y in ((moved, unit), (mean, at_zero)))
        level = _level(path.level, maths.maximum(-firmness, 0), pull)
        effects[path.level] = level.at(scores[path.level])
        mean, terms = mean + effects[path.level] * moved, level.log_jacobian
    block = GaussianBlock(factor, mean)
    columns = arrays.reshape(block.at(spread(scores[x] for x in members)), (size, len(members)))
    effects |= {
        x: arrays.reshape(_own(arrays.pick(columns, k), places[x]), x.node.shape) for k, x in enumerate(members)
    }
    return effects, [*terms, *block.log_jacobian]


def _level(level: Variable, precision: Node, shift: Node) -> GaussianBlock:
    """From its prior, and what the data says about it with the path integrated out."""
    if places := level.distribution.family.location_scale:
        mu, sigma = (level.distribution.arguments[place] for place in places)
        precision, shift = precision + 1 / maths.square(sigma), shift + mu / maths.square(sigma)
    return GaussianBlock.of(DiagonalFactor(precision), shift)


def _path_factor(root: Mapping[int, Node], precision: Node) -> BandedFactor:
    """For t(root) root plus the precision of the pseudo-data."""
    nothing = arrays.broadcast(0, precision.shape)
    diagonals = [
        sum((shifted(root[m] * root[m + k], -m) for m in root if m + k in root), nothing if k else precision)
        for k in range(max(root) + 1)
    ]
    return BandedFactor(diagonals)


def _scaled_slope(distance: int, rule: _Linear) -> Node:
    slope = rule.slopes.get(distance)
    if slope is not None and slope.op == "broadcast":
        slope = slope.inputs[0]
    return _ZERO if slope is None else -slope / rule.scale
