"""Measuring what the rest of a model says about each element of its effects."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayesdsl.compiler.lower.following import following
from bayesdsl.compiler.lower.program import Program, Variable
from bayesdsl.compiler.lower.reparameterise import MOST_IN_SEQUENCE, Evidence, products
from bayesdsl.compiler.lower.unconstrained import Lowered
from bayesdsl.engines.density import Array, Density
from bayesdsl.graph.node import inputs_under
from bayesdsl.graph.plan import Plan

_PROBES = 2
_MOST_MIRRORED = 16
# The data see only a product, so what they say of one factor changes with the other's scale, which the non-centred form
# follows exactly. That form suits n effects unless their precision is more than this many times n times their prior's.
_WEAK = 0.25


def _is_free(variable: Variable) -> bool:
    return not variable.structure and variable.distribution.range() == (None, None)


def no_evidence(program: Program, effects: Sequence[Variable]) -> dict[str, Evidence]:
    """That of the non-centred form."""
    follow = following(program, [v.key for v in effects])
    return {
        v.key: Evidence(np.zeros(v.node.shape), np.zeros(v.node.shape), np.zeros((v.node.size, follow.width(v))))
        for v in effects
    }


class Gauge:
    """For a graph that is adjustable: its slope and curvature in a nudge are those of all but the effect's prior."""

    def __init__(self, lowered: Lowered) -> None:
        self._lowered, follow, rng = lowered, lowered.following, np.random.default_rng(0)
        self._plan = Plan([*lowered.effects.values(), *(lowered.values[v] for v in follow.noise.values())])
        places = [lowered.places[v] for v in follow.leaders if follow.followers]
        self._leading = np.array([k for place in places for k in range(place.start, place.stop)], int)
        self._moves = 1.0 * (self._leading[:, None] == np.arange(lowered.x.size))
        self.scores = np.zeros(lowered.size, bool)
        for variable in lowered.effects:
            self.scores[lowered.places[variable]] = True
        self.products = products(lowered.program)
        self._factors = {v for product in self.products for v in product if _is_free(v)}
        probes = [self._moves[:0]]
        for variable, place in lowered.nudges.items():
            # Random signs average away the coupling between elements; the columns of a matrix are probed in turn.
            shape = variable.node.shape
            width = shape[1] if len(shape) == 2 and shape[1] <= MOST_IN_SEQUENCE else 1
            probes.append(np.zeros((width * _PROBES, lowered.x.size)))
            signs = rng.choice([-1.0, 1.0], (_PROBES, variable.node.size // width, width))
            probes[-1][:, place] = (np.eye(width)[:, None, None] * signs).reshape(width * _PROBES, -1)
        self._probes = np.vstack(probes)

    def _values(self, point: Array, evidence: dict[str, Evidence]) -> list[Array]:
        """Of the effects and noise scales: at the point, with every score 1 higher, and with each leader 1 higher."""
        moved = np.vstack([point, point, point + self._moves])
        moved[1, : len(self.scores)] += self.scores
        return self._plan.over_draws({"x": moved}, len(moved), self._lowered.inputs(evidence))

    @np.errstate(all="ignore")
    def mirrored(self, point: Array, evidence: dict[str, Evidence]) -> Array:
        """For each product, and for all together, the point with the signs of the factors and their means changed."""
        lowered, flipped = self._lowered, -point
        values = self._values(np.append(point, np.zeros(lowered.x.size - len(point))), evidence)
        for variable, value in zip(lowered.effects, values, strict=False):
            if variable.structure:
                continue
            place = lowered.places[variable]
            flipped[place] = point[place] - (2 * value[0] / (value[1] - value[0])).ravel()
        points = np.tile(point, (len(groups := [self._factors, *self.products[:_MOST_MIRRORED]]), 1))
        for own, group in zip(points, groups, strict=True):
            means = set(inputs_under(node for v in group for node in v.distribution.nodes()))
            for variable, place in lowered.places.items():
                if (variable in group or variable.node in means) and _is_free(variable):
                    own[place] = flipped[place]
        return np.unique(points, axis=0)

    @np.errstate(all="ignore")
    def measure(
        self, density: Density, evidence: dict[str, Evidence], points: Array, with_slope: bool
    ) -> dict[str, Evidence]:
        """Averaged over the points, at which `density` has the evidence so far."""
        lowered, count, measured = self._lowered, len(self._probes), {}
        if not evidence:
            return evidence
        _, slopes, products = density.curvatures(points, np.vstack([self._probes, self._moves]))
        products, centre = products.mean(0), points.mean(0)
        precisions = np.maximum(-(products[:count] * self._probes).sum(0) / _PROBES, 0)
        # Where the likelihood is nearly flat, its Gaussian summary would put the peak absurdly far away.
        reach = with_slope * (10 * precisions + 1e3 * np.sqrt(precisions))
        slope = np.clip(slopes.mean(0), -reach, reach)
        values = self._values(centre, evidence)
        noises = dict(zip(lowered.following.noise, values[len(lowered.nudges) :], strict=True))
        for (variable, place), value in zip(lowered.nudges.items(), values, strict=False):
            precision, value, width = (
                precisions[place],
                value.reshape(len(value), -1),
                lowered.following.width(variable),
            )
            # A leader also moves the effect itself, which changes the slope as a nudge would.
            pull = ((products[count:, place] + precision * (value[2:] - value[0])) * (precision > 0))[:width].T
            shift = precision * value[0] + slope[place] - pull @ centre[self._leading[:width]]
            scale = noises[variable][0] ** 2 if variable in noises else 1
            own = scale * np.column_stack([precision, shift, pull])
            own[~np.isfinite(own.sum(1))] = 0
            if variable in self._factors:
                earlier = evidence[variable.key].precision.ravel() / scale
                own *= np.median(precision / ((value[1] - value[0]) ** -2 - earlier)) > _WEAK * len(precision)
            precision, shift = (own[:, k].reshape(variable.node.shape).copy() for k in range(2))
            measured[variable.key] = Evidence(precision, shift, own[:, 2:].copy())
        return measured
