"""The three ways in which a fit holds its posterior. Each can give draws of the model's outputs."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.transform.discrete.marginal import continuous, marginal
from bayesdsl.compiler.transform.lowered import Lowered, Options
from bayesdsl.compiler.transform.unconstrained import lower, unconstrain
from bayesdsl.engines.mcmc.convergence import KINDS, statistics
from bayesdsl.errors import FitError

Array = np.ndarray
Named = dict[str, Array]
# If this many draws of a Gaussian are all in range, the range moves no interval by a hundredth of an sd.
_PILOT = 2000


def flatten(draws: Named, names: Any) -> Array:
    """Draws by elements."""
    return np.hstack([draws[name].reshape(len(draws[name]), -1) for name in names])


def evenly_spaced(count: int, size: int) -> Array:
    """Positions among `size` draws, with repeats only if more are asked for than there are."""
    return np.arange(count) * size // count if count <= size else np.arange(count) % size


def unflatten(flat: Array, program: Program) -> Named:
    """The parameters, from their elements in columns."""
    ends = np.cumsum([value.node.size for value in program.parameters.values()])
    parts = zip(program.parameters.items(), np.split(flat, ends[:-1], 1), strict=True)
    return {name: part.reshape(len(flat), *value.node.shape) for (name, value), part in parts}


@dataclass(eq=False)
class Gaussian:
    """The continuous parameters' elements are `mode` + `factor` times standard normals."""

    mode: Array
    factor: Array

    def mean(self, program: Program) -> Array:
        if not marginal(program):
            return self.mode
        means = self._pilot(program).mean(0)
        means[self._described(program)] = self.mode
        return np.asarray(means)

    def covariance(self, program: Program) -> Array:
        if not marginal(program):
            return self.factor @ self.factor.T
        matrix, own = np.cov(self._pilot(program), rowvar=False), self._described(program)
        matrix[np.ix_(own, own)] = self.factor @ self.factor.T
        return matrix

    def _pilot(self, program: Program) -> Array:
        """Discrete unknowns are known only from draws."""
        return flatten(self.draw(program, _PILOT, np.random.default_rng(0)), program.parameters)

    @staticmethod
    def _described(program: Program) -> Array:
        """Which of the parameters' elements it describes."""
        own = continuous(program).parameters
        return np.concatenate([np.full(value.node.size, name in own) for name, value in program.parameters.items()])

    def _proposals(
        self, lowered: Lowered, count: int, rng: np.random.Generator, widening: float = 1
    ) -> Iterator[tuple[Array, Array, Array]]:
        """Batches of draws until `count` are in range, each with its unconstrained form and which of it is in range."""
        program, found, tried = lowered.program, 0, 0
        while found < count:
            batch = min(
                int(1.1 * (count - found) * (tried + 1) / (found + 1)) + 10, max(1, 4_000_000 // len(self.mode))
            )
            flat = self.mode + widening * rng.standard_normal((batch, self.factor.shape[1])) @ self.factor.T
            points = unconstrain(lowered, program.variable_draws(unflatten(flat, program)), batch)
            inside = np.isfinite(points)
            yield flat, points, inside.all(1)
            found, tried = found + inside.all(1).sum(), tried + batch
            if tried > 20_000 and found < tried / 500:
                name, variable = lowered.owner(int(inside.sum(0).argmin()))
                problem = f"nearly all of the quadratic approximation lies outside the range of '{name}' or others"
                raise FitError(problem, variable.span, "sample the model with fit( ) or ulam( )")

    def draw(self, program: Program, count: int, rng: np.random.Generator) -> Named:
        """Draws outside a parameter's range are made again."""
        lowered = lower(continuous(program), Options(jacobian=False, most_rows=0))
        kept = [points[inside] for _, points, inside in self._proposals(lowered, count, rng)]
        draws = lowered.constrain(np.vstack(kept)[:count])
        return summed.completed(program, draws, count, rng) if (summed := marginal(program)) else draws

    def intervals(self, program: Program, tail: float) -> Array:
        """The ends of each element's percentile interval, which are those of its draws."""
        score = NormalDist().inv_cdf(1 - tail)
        ends = self.mode + np.outer([-score, score], np.linalg.norm(self.factor, axis=1))
        lowered, rng = lower(continuous(program), Options(jacobian=False, most_rows=0)), np.random.default_rng(0)
        if next(self._proposals(lowered, _PILOT, rng, max(1, score / 2)))[2].all():
            return ends
        count = int(np.clip(4_000_000 // len(self.mode), 2000, 100_000))
        batches = self._proposals(lowered, count, rng)
        every, _, inside = next(batches)
        if inside.mean() > 0.5:
            kept = every[inside]
        else:
            kept = np.vstack([every[inside], *(flat[inside] for flat, _, inside in batches)])
        # Taking the shift that the range causes, and not the quantiles themselves, cancels most of the noise.
        shifts = np.quantile(kept, [tail, 1 - tail], axis=0) - np.quantile(every, [tail, 1 - tail], axis=0)
        return np.asarray(np.clip(ends + shifts, kept.min(0), kept.max(0)))


@dataclass(eq=False)
class Sample:
    """Equally weighted draws, one chain after another."""

    draws: Named
    chains: int
    # The sampler's record of each iteration, as chains by iterations.
    statistics: Named
    # Resampled draws have an "ess" here, since their order says nothing about what they are worth.
    settings: dict[str, Any]

    @property
    def size(self) -> int:
        return len(next(iter(self.draws.values())))

    def by_chain(self, names: Any) -> Array:
        """Chains by iterations by elements."""
        flat = self.draws[next(iter(names))].reshape(self.size, -1) if len(names) == 1 else flatten(self.draws, names)
        return flat.reshape(self.chains, self.size // self.chains, flat.shape[1])

    def examine(self, chains: Array, kinds: Sequence[str] = KINDS) -> Array:
        """R-hat and the bulk and tail effective sample sizes, or some of them, of elements that `by_chain` gave."""
        if "ess" not in self.settings:
            return np.array(statistics(chains, kinds))
        ess = np.full(chains.shape[2], self.settings["ess"])
        return np.array([statistics(chains, [kind])[0] if kind == "rhat" else ess for kind in kinds])

    def mean(self, program: Program) -> Array:
        return np.concatenate([self.draws[name].mean(0).ravel() for name in program.parameters])

    def covariance(self, program: Program) -> Array:
        return np.atleast_2d(np.cov(flatten(self.draws, program.parameters), rowvar=False))

    def draw(self, program: Program, count: int, rng: np.random.Generator) -> Named:
        """They do not depend on the seed, so that draw k means the same in `link`, `sim` and `extract_samples`."""
        chosen = evenly_spaced(count, self.size)
        return {name: values[chosen] for name, values in self.draws.items()}


@dataclass(eq=False)
class Lattice:
    """Every combination of the values along each element's axis, with a weight."""

    axes: list[Array]
    weights: Array

    def points(self, cells: Array) -> Array:
        places = np.unravel_index(cells, self.weights.shape)
        return np.stack([axis[place] for axis, place in zip(self.axes, places, strict=True)], 1)

    def marginal(self, *elements: int) -> Array:
        return np.asarray(self.weights.sum(tuple(set(range(self.weights.ndim)) - set(elements))))

    def mean(self, program: Program) -> Array:
        return np.array([axis @ self.marginal(k) for k, axis in enumerate(self.axes)])

    def covariance(self, program: Program) -> Array:
        gaps = [axis - mean for axis, mean in zip(self.axes, self.mean(program), strict=True)]
        matrix = np.diag([np.square(gap) @ self.marginal(k) for k, gap in enumerate(gaps)])
        for j, k in itertools.combinations(range(len(gaps)), 2):
            matrix[j, k] = matrix[k, j] = gaps[j] @ self.marginal(j, k) @ gaps[k]
        return matrix

    def heights(self, program: Program, element: int) -> Array:
        """An element's marginal density, up to a constant. The end points of a continuous one have half a cell."""
        name, heights = program.parameter_elements()[element], self.marginal(element).copy()
        if not any(v.distribution.support.whole and name in v.elements() for v in program.variables):
            heights[[0, -1]] *= 2
        return heights

    def at(self, program: Program, cells: Array) -> Named:
        return program.named_draws(program.variable_draws(unflatten(self.points(cells), program)), len(cells))

    def draw(self, program: Program, count: int, rng: np.random.Generator) -> Named:
        return self.at(program, rng.choice(self.weights.size, count, p=self.weights.ravel()))


Posterior = Gaussian | Sample | Lattice


def described_by(posterior: Posterior, program: Program) -> Program:
    """The program whose parameters it holds itself. Any others are drawn given those."""
    return continuous(program) if isinstance(posterior, Gaussian) else program
