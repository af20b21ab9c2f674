"""A density with its corners rounded, so that a climb can end, and a curvature means something.

The peak of a lasso lies where many slopes are exactly 0, and its Hessian knows nothing of the prior. So each `abs`,
`max` and `min` is replaced by about its average over the posterior's spread. Only the search sees this density.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from bayesdsl.engines import tuning
from bayesdsl.engines.density import Array, Density
from bayesdsl.graph import maths
from bayesdsl.graph.backends.plan import Plan
from bayesdsl.graph.node import Node, apply, ordered, placeholder
from bayesdsl.graph.op import OPS
from bayesdsl.graph.substitution import Substitution

_CORNERS = ("abs", "max", "min")
# The sd of the standard logistic distribution, over which a softplus is the average of max(x, 0).
_LOGISTIC_SD = np.pi / np.sqrt(3)


def _sloping_inputs(node: Node) -> Sequence[Node]:
    if not node.inputs or OPS[node.op].jumps:
        return ()
    return node.inputs[1:] if node.op == "where" else node.inputs


def _gap(op: str, inputs: Sequence[Node]) -> Node:
    """What is 0 at the corner."""
    return inputs[0] if op == "abs" else inputs[0] - inputs[1]


def _rounded(op: str, inputs: Sequence[Node], width: Node) -> Node:
    """Exact in the elements whose width is 0."""
    is_rounded = width > 0
    gap, scale = maths.where(is_rounded, _gap(op, inputs), 0), maths.where(is_rounded, width / _LOGISTIC_SD, 1)
    excess = scale * apply("softplus", gap / scale)
    rounded = 2 * excess - gap if op == "abs" else inputs[1] + excess if op == "max" else inputs[0] - excess
    return maths.where(is_rounded, rounded, apply(op, *inputs))


class Corners:
    """The corners of a density, such as abs( ) makes, and a way to round them. It is false if there are none."""

    def __init__(self, density: Density) -> None:
        self._exact = density
        self._nodes = [node for node in ordered([density.node], _sloping_inputs) if node.op in _CORNERS]

    def __bool__(self) -> bool:
        return bool(self._nodes)

    @functools.cached_property
    def _gaps(self) -> Plan:
        return Plan([_gap(node.op, node.inputs) for node in self._nodes])

    @functools.cached_property
    def density(self) -> Density:
        """The density with its corners rounded. It takes the widths as further inputs."""
        rewrite = Substitution()
        for number, node in enumerate(self._nodes):
            width = placeholder(f"width {number}", node.shape)
            rewrite.done[node] = _rounded(node.op, list(map(rewrite, node.inputs)), width)
        return Density(rewrite(self._exact.node), self._exact.size)

    @np.errstate(all="ignore")
    def widths(self, points: Array, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """How far each corner is to be rounded, for these draws in rows. It is empty if they lie astride none."""
        points = np.pad(points, [(0, 0), (0, self._exact.size - points.shape[1])])
        widths = {}
        for number, gaps in enumerate(self._gaps.over_draws({"x": points}, len(points), inputs)):
            sds = gaps.std(0)
            widths[f"width {number}"] = np.where((gaps.min(0) < 0) & (gaps.max(0) > 0) & np.isfinite(sds), sds, 0)
        return widths if any(x.any() for x in widths.values()) else {}


def are_settled(widths: Mapping[str, Array], earlier: Mapping[str, Array]) -> bool:
    """Whether they have changed too little to matter."""
    if not (widths and earlier):
        return not (widths or earlier)
    return all(np.abs(x - earlier[name]).sum() <= tuning.WIDTHS_SETTLED * x.sum() for name, x in widths.items())
