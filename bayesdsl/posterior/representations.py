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
from bayesdsl.compiler.transform.gaussian.integration import with_processes_redrawn
from bayesdsl.compiler.transform.lowered import Lowered, Options
from bayesdsl.compiler.transform.unconstrained import lower, unconstrain
from bayesdsl.engines.mcmc.convergence import KINDS, statistics
from bayesdsl.errors import FitError
from bayesdsl.posterior.outputs import Array, Named, Outputs

# If this many draws of a Gaussian are all in range, the range moves no interval by a hundredth of an sd.
_PILOT = 2000


def flatten(draws: Named, names: Any) -> Array:
    """Draws by elements."""
    return np.hstack([draws[name].reshape(len(draws[name]), -1) for name in names])


def evenly_spaced(count: int, size: int) -> Array:
    """Positions among `size` draws, with repeats only if more are asked for than there are."""
    return np.arange(count) * size // count if count <= size else np.arange(count) % size


def unflatten(flat: Array, program: Program) -> Named:
    """The parameters, from their free elements in columns."""
    return Outputs.of(program).unflatten(flat)


@dataclass(eq=False)
class Gaussian:
    """The quadratic approximation to a posterior.

    The continuous parameters' free elements are `mode` + `factor` times standard normals.

    It is cut to the parameters' ranges, unless there is no program to give them.
    """

    mode: Array
    factor: Array

    def mean(self, outputs: Outputs) -> Array:
        if not outputs.discrete:
            return self.mode
        means = self._pilot(outputs).mean(0)
        means[self._described(outputs)] = self.mode
        return np.asarray(means)

    def covariance(self, outputs: Outputs) -> Array:
        if not outputs.discrete:
            return self.factor @ self.factor.T
        matrix, described = np.cov(self._pilot(outputs), rowvar=False), self._described(outputs)
        matrix[np.ix_(described, described)] = self.factor @ self.factor.T
        return matrix

    def _pilot(self, outputs: Outputs) -> Array:
        """Discrete unknowns are known only from draws."""
        return outputs.flatten(self.draw(outputs, _PILOT, np.random.default_rng(0)))

    @staticmethod
    def _described(outputs: Outputs) -> Array:
        """Which of the free elements it describes."""
        return np.concatenate([np.full(len(free), name not in outputs.discrete) for name, free in outputs.free.items()])

    def _normal(self, count: int, rng: np.random.Generator, widening: float = 1) -> Array:
        return np.asarray(self.mode + widening * rng.standard_normal((count, self.factor.shape[1])) @ self.factor.T)

    def _proposals(
        self, lowered: Lowered, count: int, rng: np.random.Generator, widening: float = 1
    ) -> Iterator[tuple[Array, Array, Array]]:
        """Batches of draws until `count` are in range, each with its unconstrained form and which of it is in range."""
        program, accepted, tried = lowered.program, 0, 0
        while accepted < count:
            batch = min(
                int(1.1 * (count - accepted) * (tried + 1) / (accepted + 1)) + 10, max(1, 4_000_000 // len(self.mode))
            )
            flat = self._normal(batch, rng, widening)
            points = unconstrain(lowered, program.variable_draws(unflatten(flat, program)), batch)
            inside = np.isfinite(points)
            yield flat, points, inside.all(1)
            accepted, tried = accepted + inside.all(1).sum(), tried + batch
            if tried > 20_000 and accepted < tried / 500:
                name, variable = lowered.owner(int(inside.sum(0).argmin()))
                problem = f"nearly all of the quadratic approximation lies outside the range of '{name}' or others"
                raise FitError(problem, variable.span, "sample the model with fit( ) or ulam( )")

    def draw(self, outputs: Outputs, count: int, rng: np.random.Generator) -> Named:
        """Draws of the outputs. Those outside a parameter's range are made again."""
        if (program := outputs.program) is None:
            return outputs.unflatten(self._normal(count, rng))
        lowered = lower(continuous(program), Options(jacobian=False, most_rows=0))
        kept = [points[inside] for _, points, inside in self._proposals(lowered, count, rng)]
        draws = lowered.constrain(np.vstack(kept)[:count])
        if summed := marginal(program):
            return summed.completed(program, draws, count, rng)
        return with_processes_redrawn(program, draws, rng)

    def intervals(self, outputs: Outputs, tail: float) -> Array:
        """The ends of each element's percentile interval, which are those of its draws."""
        score = NormalDist().inv_cdf(1 - tail)
        ends = self.mode + np.outer([-score, score], np.linalg.norm(self.factor, axis=1))
        if (program := outputs.program) is None:
            return ends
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

    def mean(self, outputs: Outputs) -> Array:
        return np.concatenate([self.draws[name].mean(0).ravel()[free] for name, free in outputs.free.items()])

    def covariance(self, outputs: Outputs) -> Array:
        return np.atleast_2d(np.cov(outputs.flatten(self.draws), rowvar=False))

    def draw(self, outputs: Outputs, count: int, rng: np.random.Generator) -> Named:
        """So many of the draws, evenly spaced.

        They do not depend on the seed, so that draw k means the same in `link`, `sim` and `extract_samples`.
        """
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

    def mean(self, outputs: Outputs) -> Array:
        return np.array([axis @ self.marginal(k) for k, axis in enumerate(self.axes)])

    def covariance(self, outputs: Outputs) -> Array:
        gaps = [axis - mean for axis, mean in zip(self.axes, self.mean(outputs), strict=True)]
        matrix = np.diag([np.square(gap) @ self.marginal(k) for k, gap in enumerate(gaps)])
        for j, k in itertools.combinations(range(len(gaps)), 2):
            matrix[j, k] = matrix[k, j] = gaps[j] @ self.marginal(j, k) @ gaps[k]
        return matrix

    def heights(self, outputs: Outputs, element: int) -> Array:
        """An element's marginal density, up to a constant. The end points of a continuous one have half a cell."""
        heights = self.marginal(element).copy()
        name = next(name for name, places in outputs.places().items() if element in places)
        if name not in outputs.discrete or np.any(self.axes[element] % 1):
            heights[[0, -1]] *= 2
        return heights

    def at(self, outputs: Outputs, cells: Array) -> Named:
        draws, program = outputs.unflatten(self.points(cells)), outputs.program
        return program.named_draws(program.variable_draws(draws), len(cells)) if program else draws

    def draw(self, outputs: Outputs, count: int, rng: np.random.Generator) -> Named:
        return self.at(outputs, rng.choice(self.weights.size, count, p=self.weights.ravel()))


Posterior = Gaussian | Sample | Lattice


def described_by(posterior: Posterior, outputs: Outputs) -> Outputs:
    """The outputs that it holds itself. The program computes or draws any others, given those."""
    if isinstance(posterior, Sample):
        return outputs.only(outputs.axes)
    return outputs.only(outputs.free.keys() - (outputs.discrete if isinstance(posterior, Gaussian) else ()))
