"""Drawing the summed-out unknowns given the others: the last to be summed is the first to be drawn."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from bayesdsl.compiler.transform.discrete.elimination import Stage
from bayesdsl.compiler.transform.discrete.states import States
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node
from bayesdsl.graph.ops.markov import FLOOR, origins, running
from bayesdsl.graph.plan import Plan
from bayesdsl.threads import map_over_arrays

Array = np.ndarray
_CHUNK_ELEMENTS = 1 << 18
# NumPy's inner loops run over the draws, and are slow with fewer than this.
_FEWEST_DRAWS = 16


def _weights(stage: Stage) -> list[Node]:
    weights = maths.exp(stage.last - maths.maximum(arrays.peak(stage.last, 0), FLOOR))
    return [weights, origins(stage.logs)] if stage.is_chain else [weights]


def _chosen(weights: Array, uniform: Array) -> Array:
    """A position along the first axis, in proportion to its weight."""
    sums = list(itertools.accumulate(weights))
    threshold, chosen = uniform * sums.pop(), np.zeros(weights.shape[1:], np.min_scalar_type(len(weights)))
    for so_far in sums:
        chosen += so_far <= threshold
    return chosen


def _paths(last: Array, weights: Array, rng: np.random.Generator) -> Array:
    """Steps by chains by draws. Each state of each step picks where it came from, and the last one's line is kept."""
    # Only one state's pick is used in each step, so they can share a random number.
    picks = _chosen(weights, rng.random(weights.shape[2:]))
    pointers = np.moveaxis(picks.reshape(*picks.shape[:2], -1), 1, 0)[:0:-1]

    def follow(state: Array, step: Array) -> Array:
        return functools.reduce(np.add, ((state == k) * earlier for k, earlier in enumerate(step)))

    earlier = running(last.ravel(), [pointers], follow, lambda first, second: [follow(first, second)])
    return np.concatenate([earlier[::-1].reshape(-1, *last.shape), last[None]])


def _given_neighbours(weights: Array, cases: Array, axis: int) -> Array:
    if weights.shape[axis] > 1:
        weights = np.take_along_axis(weights, cases.reshape(*[1] * (weights.ndim - 2), *cases.shape), axis)
    return weights.squeeze(axis)


def draw_states(
    stages: Sequence[Stage], states: States, draws: Mapping[str, Array], count: int, rng: np.random.Generator
) -> dict[str, Array]:
    """Draws by key, given those of the other variables."""
    plan = Plan([node for stage in stages[::-1] for node in _weights(stage)])
    results = {variable.key: np.empty((count, *variable.node.shape)) for variable in states.numbers}
    chunk = max(_CHUNK_ELEMENTS // plan.widest, min(_FEWEST_DRAWS, 32 * _CHUNK_ELEMENTS // plan.widest), 1)
    # Each chunk has random numbers of its own, so that the draws do not depend on the number of cores.
    seed = int(rng.integers(2**63))

    def draw_from(start: int) -> None:
        rng = np.random.default_rng([seed, start])
        size, part = min(chunk, count - start), slice(start, start + chunk)
        inputs = {name: np.ascontiguousarray(np.moveaxis(draws[name][part], 0, -1), float) for name in plan.inputs}
        outputs = (np.broadcast_to(x, (*x.shape[:-1], size)) for x in plan.run(inputs))
        # The extra row is for NOTHING.
        found = np.zeros((len(states.count) + 1, size), np.min_scalar_type(states.count.max()))
        for stage in stages[::-1]:
            cases = np.zeros((len(stage.own), size), int)
            for elements in stage.neighbours.T:
                cases = cases * states.count[elements[0]] + found[elements]
            chosen = _chosen(_given_neighbours(next(outputs), cases, 1), rng.random(cases.shape))
            if stage.is_chain:
                chosen = _paths(chosen, _given_neighbours(next(outputs), cases, 2), rng)
            for elements, states_there in zip(stage.own.T[:0:-1], stage.sizes[:0:-1], strict=True):
                chosen, found[elements] = np.divmod(chosen, states_there)
            found[stage.own.T[0]] = chosen
        for variable, numbers in states.numbers.items():
            own = slice(numbers.flat[0], numbers.flat[-1] + 1)
            np.add(found[own].T, states.low[own], out=results[variable.key].reshape(count, -1)[part])

    map_over_arrays(draw_from, range(0, count, chunk), chunk * plan.widest)
    return results
