"""A formula for one value, such as a user's log density, that can be applied to arrays and to graphs."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from bayesdsl.graph.analysis.affine import is_affine
from bayesdsl.graph.backends.plan import Plan
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.node import Node, apply, downstream, inputs_under, literal, ordered, placeholder
from bayesdsl.graph.op import OPS
from bayesdsl.graph.substitution import Substitution

_VALUE = placeholder("0", ())
# These may pass over an operand that has no value.
_CHOICES = ("where", "max", "min")


@dataclass(frozen=True, eq=False)
class Formula:
    """An elementwise graph. Its input "0" is the value, and "1", "2" and so on are the arguments."""

    root: Node

    def __call__(self, *inputs: Node) -> Node:
        done: dict[Node, Node] = {}
        for node in ordered([self.root]):
            if node.inputs:
                sources, rebuild = [done[x] for x in node.inputs], OPS[node.op].rebuild
                done[node] = rebuild(node, *sources) if rebuild else apply(node.op, *sources)
            else:
                done[node] = inputs[int(node.attr)] if node.op == "input" else node
        return done[self.root]

    @functools.cached_property
    def _plan(self) -> Plan:
        return Plan([self.root])

    def at(self, x: np.ndarray, arguments: Iterable[np.ndarray]) -> np.ndarray:
        """Its values, in the shape to which x and the arguments broadcast."""
        inputs = {str(place): values for place, values in enumerate([x, *arguments])}
        return np.broadcast_to(self._plan.run(inputs)[0], np.broadcast_shapes(*(v.shape for v in inputs.values())))

    @property
    def number(self) -> float:
        """Its value if it has no inputs, and otherwise NaN."""
        return float(self.root.value) if self.root.known else math.nan

    @functools.cached_property
    def _of_one_input(self) -> Node:
        return Substitution({x: _VALUE for x in inputs_under([self.root]) if x.attr == _VALUE.attr})(self.root)

    @functools.cached_property
    def slope(self) -> Formula:
        """Its derivative with respect to the value."""
        return Formula(gradient(self._of_one_input, [_VALUE])[0])

    @functools.cached_property
    def logged_lines(self) -> list[Formula]:
        """The linear functions of the value, such as 1 + k*x/s, whose logs it always takes."""
        varying = set(downstream([self._of_one_input], {_VALUE}))
        always = ordered([self._of_one_input], lambda node: () if node.op in _CHOICES else node.inputs)
        logs = [node for node in always if node.op in ("log", "log1p") and node in varying]
        lines = dict.fromkeys(node.inputs[0] if node.op == "log" else 1 + node.inputs[0] for node in logs)
        return [Formula(line) for line in lines if is_affine([line], {_VALUE})]

    @functools.cached_property
    def landmarks(self) -> list[Formula]:
        """The values at which an integral of it should be cut, as far as they can be solved for.

        They are where it may bend or jump and, if it blends several bells, at their peaks and between those.
        """
        varying = downstream([self._of_one_input], {_VALUE})
        kinks = [node.inputs for node in varying if node.op in ("lt", "le", "max", "min", "abs")]
        corners = _zeros(gap for x in kinks for gap in _on_each_side(x[0] - x[1] if x[1:] else x[0]))
        scores = [node.inputs[0] for node in varying if node.op == "square"]
        peaks = _zeros(scores) if _is_blend(self._of_one_input) else []
        middles = [(first + second) / 2 for first, second in itertools.combinations(peaks, 2)]
        return [Formula(x) for x in (*corners, *peaks, *middles)]


def _is_blend(root: Node) -> bool:
    """Whether it adds densities, as they are or by `log_sum_exp`, which compares their logs."""
    varying = set(downstream([root], {_VALUE}))

    def has_exp(term: Node) -> bool:
        return any(node.op == "exp" and node in varying for node in ordered([term]))

    joins = [node for node in varying if node.op in ("lt", "add") and varying.issuperset(node.inputs)]
    return any(node.op == "lt" or all(map(has_exp, node.inputs)) for node in joins)


def _zeros(expressions: Iterable[Node]) -> list[Node]:
    """The different values at which those of the expressions that are linear in the value are 0."""
    zeros: dict[object, Node] = {}
    for line in expressions:
        if line in downstream([line], {_VALUE}) and is_affine([line], {_VALUE}):
            zero = Substitution({_VALUE: literal(0)})(-line / gradient(line, [_VALUE])[0])
            plan = Plan([zero])
            zeros.setdefault(float(zero.value) if zero.known else (plan.key, *map(float, plan.constants)), zero)
    return list(zeros.values())


def _on_each_side(gap: Node) -> list[Node]:
    """A test such as abs(x) < k has a corner for each sign of x."""
    bends = [node for node in downstream([gap], {_VALUE}) if node.op == "abs"]
    return [Substitution({x: sign * x.inputs[0]})(gap) for x in bends for sign in (1, -1)] if len(bends) == 1 else [gap]
