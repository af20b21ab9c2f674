"""Drawing unknowns given their measurements: separately for each unit and each posterior draw, all side by side.

A Gaussian case is drawn exactly, from its mode and curvature, and so is one discrete unknown, by going through its
values. Any other runs a short Markov chain from there, whose steps leave the exact conditional distribution as it is.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from bayesdsl.compiler.lower.program import Variable
from bayesdsl.compiler.lower.simulate import Simulation
from bayesdsl.compiler.messages import of_new_data as say
from bayesdsl.compiler.query.measurements import Measured
from bayesdsl.distributions import transforms
from bayesdsl.graph import arrays
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.node import Node, constant, inputs_under, placeholder
from bayesdsl.graph.plan import Plan
from bayesdsl.graph.substitution import Substitution

Array = np.ndarray
Draws = dict[str, Array]
_CHUNK_ELEMENTS = 1 << 18
_NEWTON_STEPS = 60
# A chain runs until its units have moved this often, on average.
_MOVES, _MOST_ROUNDS = 12, 200
_DEGREES = 5.0
_MOST_VALUES = 1000


def informed_draws(
    measured: Measured, variables: Sequence[Variable], given: Mapping[str, Array], count: int, rng: np.random.Generator
) -> Draws:
    """Draws of the latents, and of the other variables that they depend on, by key."""
    chain = _Chain(measured, rng)
    first = Simulation([measured.likelihood, *(v.node for v in measured.latents)], variables).order
    start, step, parts = (
        Simulation([v.node for v in first], variables),
        max(1, _CHUNK_ELEMENTS // measured.likelihood.size),
        [],
    )
    for begin in range(0, count, step):
        size, state = min(step, count - begin), {name: x[begin : begin + step] for name, x in given.items()}
        state |= dict(zip((v.key for v in first), start.run(state, size, rng), strict=True))
        with np.errstate(all="ignore"):
            chain.run(state, size)
        parts.append({v.key: state[v.key] for v in first})
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def _by_unit(node: Node, shape: tuple[int, ...], axis: int) -> Node:
    """The sums over every axis but that of the units."""
    node, others = arrays.broadcast(node, shape), [own for own in range(len(shape)) if own != axis]
    return arrays.sum_over(node, *others) if others else node


class _Chain:
    def __init__(self, measured: Measured, rng: np.random.Generator) -> None:
        self.measured, self.rng, self.axes = measured, rng, measured.latents
        self.discrete = [v for v in self.axes if v.distribution.support.whole and v.node.ndim == 1]
        self.smooth = [v for v in self.axes if not v.distribution.support.whole and not v.structure]
        priors = (_by_unit(v.distribution.log_density(v.node), v.batch_shape, axis) for v, axis in self.axes.items())
        joint = sum(priors, measured.likelihood)
        self.joint, self.likelihood = Plan([joint]), Plan([measured.likelihood])
        self.prior = Simulation([v.node for v in self.axes], list(self.axes))
        if self.smooth:
            self._free_plans(joint)

    def _free_plans(self, joint: Node) -> None:
        """The continuous latents as one unconstrained matrix "x", of units by coordinates."""
        units = joint.size
        self.width = sum(v.node.size // units for v in self.smooth)
        x, rewrite, offset, inverses = placeholder("x", (units, self.width)), Substitution(), 0, []
        for v in self.smooth:
            axis, (lower, upper) = self.axes[v], v.distribution.range()
            block = arrays.part(x, offset, offset := offset + v.node.size // units)
            free = arrays.move_axis(arrays.reshape(block, arrays.move_axis(v.node, axis, 0).shape), 0, axis)
            bounds = (None if end is None else rewrite(end) for end in (lower, upper))
            rewrite.done[v.node], slope = transforms.constrain(free, None, v.node.shape, *bounds)
            joint = joint + _by_unit(slope, v.node.shape, axis)
            inverse = transforms.unconstrain(v.node, None, lower, upper)
            inverses.append(arrays.reshape(arrays.move_axis(inverse, axis, 0), block.shape))
        density = rewrite(joint)
        (slopes,) = gradient(density, [x]) if x in inputs_under([density]) else (constant(np.zeros(x.shape)),)
        columns = [gradient(arrays.pick(slopes, k), [x])[0] for k in range(self.width)]
        self.free, self.curved = Plan([density]), Plan([density, slopes, *columns])
        self.to_free, self.from_free = Plan([arrays.concat(inverses)]), Plan([rewrite(v.node) for v in self.smooth])

    def run(self, state: Draws, count: int) -> None:
        """Moves the latents in `state` from draws of their priors to draws given the measurements."""
        moves, laplace = np.zeros((count, self.measured.likelihood.size)), None
        for turn in range(_MOST_ROUNDS):
            for variable in self.discrete:
                self._go_through_values(variable, state, count)
            if len(self.axes) == len(self.discrete) == 1:
                break
            if self.smooth:
                if laplace is None or self.discrete:
                    laplace = self._laplace(state, count)
                accepted, is_exact = self._laplace_step(state, count, *laplace, first=not turn)
                if is_exact and len(self.smooth) == len(self.axes):
                    break
                moves += accepted / (1 + 2 * bool(self.discrete))
            moves += self._prior_step(state, count) if self.smooth or not self.discrete else 1 / 3
            if moves.mean(0).min() >= _MOVES:
                break
        else:
            raise say.impossible_observation(self.measured.span)
        if not np.isfinite(self.joint.over_draws(state, count)[0]).all():
            raise say.impossible_observation(self.measured.span)

    def _keep(self, state: Draws, proposed: Mapping[Variable, Array], accepted: Array) -> None:
        for v, values in proposed.items():
            chosen = np.expand_dims(accepted, [1 + axis for axis in range(v.node.ndim) if axis != self.axes[v]])
            state[v.key] = np.where(chosen, values, state[v.key])

    def _accepts(self, gain: Array) -> Array:
        return np.asarray(gain > -self.rng.standard_exponential(gain.shape))

    def _prior_step(self, state: Draws, count: int) -> Array:
        proposed = dict(zip(self.axes, self.prior.run(state, count, self.rng), strict=True))
        before, after = (
            self.likelihood.over_draws(x, count)[0] for x in (state, state | {v.key: x for v, x in proposed.items()})
        )
        self._keep(state, proposed, accepted := self._accepts(after - np.nan_to_num(before, nan=-np.inf)))
        return accepted

    def _go_through_values(self, variable: Variable, state: Draws, count: int) -> None:
        """The largest log density plus a Gumbel draw is a draw from those densities."""
        lower, upper = (end.value if end is not None and end.known else None for end in variable.distribution.range())
        best = peak = np.full(state[variable.key].shape, -np.inf)
        chosen, least = state[variable.key], 0 if lower is None else math.ceil(np.min(lower))
        for value in range(least, least + _MOST_VALUES):
            density = np.nan_to_num(
                self.joint.over_draws(state | {variable.key: np.full(best.shape, value)}, count)[0],
                nan=-np.inf,
                neginf=-np.inf,
            )
            score = density + self.rng.gumbel(size=best.shape)
            chosen, best, peak = (
                np.where(score > best, value, chosen),
                np.maximum(score, best),
                np.maximum(density, peak),
            )
            fallen = value > np.nanmax(state[variable.key]) and np.all(density < peak - 25)
            if value >= np.max(upper) if upper is not None else fallen:
                state[variable.key] = chosen
                return
        raise say.impossible_observation(self.measured.span)

    def _laplace(self, state: Draws, count: int) -> tuple[Array, Array, Array]:
        """Each unit's mode by Newton's method, and the axes of the curvature there with its size along each."""
        x = np.nan_to_num(self.to_free.over_draws(state, count)[0], posinf=0, neginf=0)
        length = np.ones(x.shape[:2])
        for _ in range(_NEWTON_STEPS):
            density, slopes, *columns = self.curved.over_draws(state | {"x": x}, count)
            curvature = -np.nan_to_num(np.stack(columns, -1), posinf=0, neginf=0)
            sizes, axes = (curvature[..., 0], np.ones_like(curvature)) if self.width == 1 else np.linalg.eigh(curvature)
            sizes = np.where(np.abs(sizes) > 1e-12, np.abs(sizes), 1)
            along = np.einsum("...ji,...j->...i", axes, np.nan_to_num(slopes, posinf=0, neginf=0))
            if np.all((np.square(along) / sizes).sum(-1) * length < 1e-6):
                break
            ahead = x + length[..., None] * np.einsum("...ij,...j->...i", axes, along / sizes)
            better = self.free.over_draws(state | {"x": ahead}, count)[0] >= density
            x, length = np.where(better[..., None], ahead, x), np.where(better, np.minimum(1, 4 * length), length / 4)
        return x, axes, sizes

    def _laplace_step(
        self, state: Draws, count: int, mode: Array, axes: Array, sizes: Array, first: bool
    ) -> tuple[Array, bool]:
        """The first step is a Gaussian draw, which shows whether that is exact. Later ones have heavy tails."""

        def density(x: Array) -> Array:
            return np.asarray(
                np.nan_to_num(self.free.over_draws(state | {"x": x}, count)[0], nan=-np.inf, neginf=-np.inf)
            )

        def weight(x: Array) -> Array:
            squares = (np.square(np.einsum("...ji,...j->...i", axes, x - mode)) * sizes).sum(-1)
            return np.asarray(
                density(x) + (squares / 2 if first else (_DEGREES + self.width) / 2 * np.log1p(squares / _DEGREES))
            )

        scores = self.rng.standard_normal(mode.shape)
        scores = scores if first else scores / np.sqrt(self.rng.chisquare(_DEGREES, (*mode.shape[:2], 1)) / _DEGREES)
        x = mode + np.einsum("...ij,...j->...i", axes, scores / np.sqrt(sizes))
        current = weight(self.to_free.over_draws(state, count)[0])
        gain = weight(x) - np.nan_to_num(current, nan=-np.inf, neginf=-np.inf)
        accepted = gain > -np.inf if first else self._accepts(gain)
        is_exact = first and bool(
            np.all(np.abs(gain) < 1e-6 * (1 + np.abs(current) + np.abs(density(x) - current + gain)))
        )
        self._keep(
            state, dict(zip(self.smooth, self.from_free.over_draws(state | {"x": x}, count), strict=True)), accepted
        )
        return accepted, is_exact
