"""A program as one log density of a flat vector, with the way back to its parameters."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from bayesdsl.compiler.lower.program import Program, Variable
from bayesdsl.compiler.lower.values import Value
from bayesdsl.compiler.transform.gaussian.following import Following
from bayesdsl.compiler.transform.gaussian.reparameterise import PseudoData
from bayesdsl.graph import arrays
from bayesdsl.graph.backends.plan import Plan
from bayesdsl.graph.node import Node
from bayesdsl.graph.substitution import Substitution


@dataclass(frozen=True)
class Options:
    """How `lower` makes a log density of a program."""

    jacobian: bool = True
    # The variables to reparameterise, by key, with what the data says about each.
    pseudo_data: Mapping[str, PseudoData] = field(default_factory=dict)
    # The fewest rows that are worth merging.
    merge_from: float = 64
    # Keep only about this many rows of each term, scaled up, for a rough search; 0 leaves the terms out.
    most_rows: float = math.inf
    # Make the pseudo-data an input of the graph, and lengthen x by a number to add to each element of an effect.
    adjustable: bool = False


@dataclass(eq=False)
class Lowered:
    """A program's log density as a graph of the flat vector `x`, and where each variable lies in that."""

    program: Program
    options: Options
    x: Node
    log_density: Node
    size: int
    places: dict[Variable, slice]
    # Each variable as a function of x, and the effect behind each one that is reparameterised.
    values: dict[Variable, Node]
    effects: dict[Variable, Node]
    following: Following
    # If it is adjustable: where in x, after the first `size` coordinates, the additions to each effect lie.
    nudges: dict[Variable, slice] = field(default_factory=dict)

    @staticmethod
    def inputs(pseudo_data: Mapping[str, PseudoData]) -> dict[str, np.ndarray]:
        """The pseudo-data, as an adjustable graph takes them."""
        return {f"{key} {name}": value for key, own in pseudo_data.items() for name, value in vars(own).items()}

    @functools.cached_property
    def scores(self) -> np.ndarray:
        """Which coordinates are those of the effects."""
        is_score = np.zeros(self.size, bool)
        for variable in self.effects:
            is_score[self.places[variable]] = True
        return is_score

    def nudged(self, variable: Variable) -> Node:
        """The effect as the rest of the model sees it, or the value of a variable that is not an effect."""
        effect = self.effects[variable] if variable in self.effects else self.values[variable]
        if (place := self.nudges.get(variable)) is None:
            return effect
        return effect + arrays.reshape(arrays.part(self.x, place.start, place.stop), effect.shape)

    def _of_x(self, values: Mapping[str, Value]) -> list[Node]:
        rewrite = Substitution({variable.node: node for variable, node in self.values.items()})
        return [rewrite(value.node) for value in values.values()]

    def free_values(self) -> Node:
        """The parameters' free elements on their own scale, as one vector."""
        parts = []
        for name, node in zip(self.program.parameters, self._of_x(self.program.parameters), strict=True):
            flat, free = arrays.reshape(node, (node.size,)), self.program.free_elements(name)
            parts.append(flat if len(free) == node.size else arrays.take(flat, free))
        return arrays.concat(parts)

    @functools.cached_property
    def _constrain(self) -> Plan:
        return Plan(self._of_x(self.program.outputs))

    def constrain(self, points: np.ndarray, overwrite: bool = False) -> dict[str, np.ndarray]:
        """Draws of the parameters and the reported definitions, for points in rows."""
        out = self._constrain.outputs_within(points) if overwrite else None
        return dict(
            zip(self.program.outputs, self._constrain.over_draws({"x": points}, len(points), out=out), strict=True)
        )

    def owner(self, coordinate: int) -> tuple[str, Variable]:
        """The element that a coordinate of x stands for, or its parameter if there is no single one."""
        variable, place = next(pair for pair in self.places.items() if pair[1].start <= coordinate < pair[1].stop)
        plain = variable.structure in (None, "ordered")
        return variable.elements()[coordinate - place.start] if plain else variable.key, variable
