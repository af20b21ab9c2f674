"""Measuring the pseudo-data of a model's effects: what the rest of the model says about each of their elements."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayesdsl.compiler.lower.program import Program, Variable
from bayesdsl.compiler.transform.gaussian.following import following
from bayesdsl.compiler.transform.gaussian.reparameterise import (
    MOST_IN_SEQUENCE,
    PseudoData,
    is_hierarchical,
    joint_groups,
    products,
)
from bayesdsl.compiler.transform.gaussian.smoothing import PathPseudoData
from bayesdsl.compiler.transform.lowered import Lowered
from bayesdsl.engines import tuning
from bayesdsl.engines.density import Array, Density
from bayesdsl.engines.optimise.factors import equilibrated
from bayesdsl.graph.backends.plan import Plan
from bayesdsl.graph.node import inputs_under


def no_pseudo_data(program: Program, effects: Sequence[Variable]) -> dict[str, PseudoData]:
    """Pseudo-data that say nothing, and so give the non-centred form."""
    follow, groups = following(program, [v.key for v in effects]), joint_groups(program, effects)
    shapes = {v: (len(groups[v]), *groups[v].shape) if v in groups else v.node.shape for v in effects}
    pseudo_data: dict[str, PseudoData] = {}
    for v in effects:
        zeros, pull = np.zeros(v.node.shape), np.zeros((v.node.size, follow.width(v)))
        # With no pseudo-data at all, a long random walk would start further out than an exponential can follow.
        pseudo_data[v.key] = (
            PathPseudoData(zeros + 1, zeros, pull, zeros)
            if v.stepping
            else PseudoData(np.zeros(shapes[v]), zeros, pull)
        )
    return pseudo_data


def _columns_of(variable: Variable) -> Array:
    """Its flat positions, with a row for each column of a narrow matrix, or else all in one."""
    shape = variable.node.shape
    width = shape[-1] if len(shape) > 1 and shape[-1] <= MOST_IN_SEQUENCE else 1
    return np.arange(variable.node.size).reshape(-1, width).T


def _semidefinite(matrices: Array) -> Array:
    """The nearest such matrices, for a stack along the last axis."""
    if len(matrices) == 1:
        return np.asarray(np.maximum(matrices, 0))
    scales, values, vectors = equilibrated(np.nan_to_num(matrices + matrices.swapaxes(0, 1)).T / 2)
    vectors = vectors / scales[..., None]
    return np.asarray(((vectors * np.maximum(values, 0)[:, None]) @ vectors.swapaxes(1, 2)).T)


class EffectProbe:
    """Reads and sets the effects at a point, and measures their pseudo-data.

    The graph must be adjustable: its slope and curvature in a nudge are those of all but the effect's prior.
    """

    def __init__(self, lowered: Lowered) -> None:
        self._lowered, follow, rng = lowered, lowered.following, np.random.default_rng(0)
        self._plan = Plan([*lowered.effects.values(), *(lowered.values[v] for v in follow.noise.values())])
        # Each effect's leaders are the first so many of these. One that is itself an effect is moved by its nudge.
        self._leaders = max(follow.leaders.values(), key=len, default=[])
        places = [lowered.nudges.get(v, lowered.places[v]) for v in self._leaders]
        leading = np.array([k for place in places for k in range(place.start, place.stop)], int)
        self._moves = 1.0 * (leading[:, None] == np.arange(lowered.x.size))
        self.products = products(lowered.program)
        self._factors = {v for product in self.products for v in product if v.is_unconstrained}
        self._joint = joint_groups(lowered.program, lowered.effects)
        self._groups = {v: self._joint[v] if v in self._joint else _columns_of(v) for v in lowered.effects}
        # Random signs average away the coupling between groups; the elements of a group are probed in turn.
        self._signs = {
            v: rng.choice([-1.0, 1.0], (tuning.PSEUDO_DATA_PROBES, group_positions.shape[1]))
            for v, group_positions in self._groups.items()
        }
        self._directions = [self._moves]
        for variable, place in lowered.nudges.items():
            for positions in self._groups[variable]:
                self._directions.append(np.zeros((tuning.PSEUDO_DATA_PROBES, lowered.x.size)))
                self._directions[-1][:, place.start + positions] = self._signs[variable]

    def _values(self, point: Array, pseudo_data: dict[str, PseudoData]) -> list[Array]:
        """Of the effects and noise scales: at the point, with every score 1 higher, and with each leader 1 higher."""
        moved = np.vstack([point, point, point + self._moves])
        moved[1, : self._lowered.size] += self._lowered.scores
        return self._plan.over_draws({"x": moved}, len(moved), self._lowered.inputs(pseudo_data))

    def is_scaled_by_hand(self, effect: Variable) -> bool:
        """Whether the variable is a standard score, which the model itself multiplies to make the effect."""
        return not (is_hierarchical(effect) or effect.stepping)

    @property
    def independent(self) -> list[Variable]:
        """The effects in which each element has one score of its own."""
        return [
            v
            for v in self._lowered.effects
            if not (v.structure or v.stepping or v.distribution.support.rank or v in self._joint)
        ]

    def effects(self, points: Array, pseudo_data: dict[str, PseudoData]) -> dict[Variable, Array]:
        """Each effect's flat values, for points in rows."""
        whole = np.pad(points, [(0, 0), (0, self._lowered.x.size - points.shape[1])])
        values = self._plan.over_draws({"x": whole}, len(points), self._lowered.inputs(pseudo_data))
        return {v: x.reshape(len(points), -1) for v, x in zip(self._lowered.effects, values, strict=False)}

    @np.errstate(all="ignore")
    def with_effects(self, point: Array, pseudo_data: dict[str, PseudoData], wanted: dict[Variable, Array]) -> Array:
        """The point with the scores that give these effects: exactly, if their elements are independent."""
        moved, lowered = point.copy(), self._lowered
        for variable, place in lowered.places.items():
            if variable in wanted and not variable.structure:
                points = np.array([moved, moved])
                points[1, place] += 1
                here, above = self.effects(points, pseudo_data)[variable]
                steps = (wanted[variable] - here) / (above - here)
                moved[place] += np.where(np.isfinite(steps), steps, 0)
        return moved

    def precisions(self, point: Array, pseudo_data: dict[str, PseudoData]) -> dict[Variable, Array]:
        """What the pseudo-data say of each element of each effect alone, with the noise as it is at the point."""
        lowered, precisions = self._lowered, {}
        values = (
            self._values(np.pad(point, (0, lowered.x.size - len(point))), pseudo_data)
            if lowered.following.noise
            else []
        )
        noises = dict(zip(lowered.following.noise, values[len(lowered.effects) :], strict=True))
        for variable in lowered.effects:
            precision = pseudo_data[variable.key].precision
            if variable in self._joint:
                precision = np.diagonal(precision).T.ravel()[np.argsort(self._joint[variable].ravel())]
            precisions[variable] = precision.ravel() / (noises[variable][0] ** 2 if variable in noises else 1)
        return precisions

    def mirrored(self, point: Array, pseudo_data: dict[str, PseudoData]) -> Array:
        """For each product, and for all together, the point with the signs of the factors and their means changed."""
        lowered = self._lowered
        opposite = {variable: -values for variable, (values,) in self.effects(point[None], pseudo_data).items()}
        flipped = np.where(lowered.scores, self.with_effects(point, pseudo_data, opposite), -point)
        groups = [self._factors, *self.products[: tuning.MOST_MIRRORED]]
        points = np.tile(point, (len(groups), 1))
        for image, group in zip(points, groups, strict=True):
            means = set(inputs_under(node for v in group for node in v.distribution.nodes()))
            for variable, place in lowered.places.items():
                if (variable in group or variable.node in means) and variable.is_unconstrained:
                    image[place] = flipped[place]
        return np.unique(points, axis=0)

    @np.errstate(all="ignore")
    def measure(
        self, density: Density, pseudo_data: dict[str, PseudoData], points: Array, with_slope: bool
    ) -> dict[str, PseudoData]:
        """Measures new pseudo-data, averaged over the points. `density` is under the pseudo-data so far."""
        if not pseudo_data:
            return pseudo_data
        lowered, centre, measured = self._lowered, points.mean(0), {}
        _, slopes, products = density.curvatures(points, np.vstack(self._directions))
        ends = np.cumsum([len(self._moves), *(tuning.PSEUDO_DATA_PROBES * len(rows) for rows in self._groups.values())])
        (led, *probed), slope = np.split(products.mean(0), ends[:-1]), slopes.mean(0)
        values = self._values(centre, pseudo_data)
        at_centre = {v: centre[place] for v, place in lowered.places.items()}
        at_centre |= {v: value[0].ravel() for v, value in zip(lowered.effects, values, strict=False)}
        leading = np.concatenate([[], *(at_centre[v] for v in self._leaders)])
        noises = dict(zip(lowered.following.noise, values[len(lowered.nudges) :], strict=True))
        for (variable, place), value, rows in zip(lowered.nudges.items(), values, probed, strict=False):
            # From here on, arrays end with the elements of a group by the groups.
            groups, count = self._groups[variable], lowered.following.width(variable)
            at, value, width = place.start + groups, value.reshape(len(value), -1)[:, groups], len(groups)
            matrices = -(
                rows[:, at].reshape(width, tuning.PSEUDO_DATA_PROBES, *at.shape) * self._signs[variable][:, None]
            ).mean(1)
            is_joint = variable in self._joint
            matrices = _semidefinite(matrices) if is_joint else np.maximum(matrices, 0) * np.eye(width)[..., None]
            precision = np.diagonal(matrices).T
            # Where the likelihood is nearly flat, its Gaussian summary would put the peak absurdly far away.
            reach = with_slope * (10 * precision + 1e3 * np.sqrt(precision))
            # A leader also moves the effect itself, which changes the slope as a nudge would.
            pull = ((led[:, at] + (matrices * (value[2:, None] - value[0])).sum(2)) * (precision > 0))[:count]
            shift = (matrices * value[0]).sum(1) + np.clip(slope[at], -reach, reach)
            shift -= np.tensordot(leading[:count], pull, 1)
            scale = noises[variable][0] ** 2 if variable in noises else 1
            summary = scale * np.concatenate([matrices, [precision, shift], pull])
            summary[..., ~np.isfinite(summary.sum((0, 1)))] = 0
            if variable in self._factors and not is_joint and not variable.stepping:
                earlier = pseudo_data[variable.key].precision.ravel()[groups] / scale
                summary *= (
                    np.median(precision / ((value[1] - value[0]) ** -2 - earlier)) > tuning.WEAK_FACTOR * precision.size
                )
            flat = np.empty((groups.size, 2 + count))
            flat[groups] = np.moveaxis(summary[width:], 0, -1)
            precision, shift = (flat[:, k].reshape(variable.node.shape).copy() for k in range(2))
            measured[variable.key] = PseudoData(summary[:width] if is_joint else precision, shift, flat[:, 2:].copy())
            if variable.stepping:
                centre_of_path = at_centre[variable].reshape(shift.shape)
                measured[variable.key] = PathPseudoData(**vars(measured[variable.key]), centre=centre_of_path)
        return measured
