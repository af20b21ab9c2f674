"""Drawing the summed-out unknowns given the others: the last to be summed is the first to be drawn."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from bayesdsl.compiler.transform.discrete.elimination import Stage
from bayesdsl.compiler.transform.discrete.states import States
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.backends.plan import Plan
from bayesdsl.graph.node import Node
from bayesdsl.graph.ops.markov import FLOOR, origins, running
from bayesdsl.threads import map_over_arrays

Array = np.ndarray
_CHUNK_ELEMENTS = 1 << 18
# NumPy's inner loops run over the draws, and are slow with fewer than this.
_FEWEST_DRAWS = 16


def _thresholds(stage: Stage) -> list[Node]:
    """Each state's chance plus that of those before it, but for the last state. For a chain, also given the next."""
    weights = maths.exp(stage.last - maths.maximum(arrays.peak(stage.last, 0), FLOOR))
    return list(map(_shares_so_far, [weights, origins(stage.logs)] if stage.is_chain else [weights]))


def _shares_so_far(weights: Node) -> Node:
    sums = arrays.cumsum(weights, 0)
    return arrays.part(sums, 0, weights.shape[0] - 1, 0) / arrays.pick(sums, weights.shape[0] - 1, 0)


def _chosen(thresholds: Array, uniform: Array) -> Array:
    """How many of the thresholds, which are along the first axis, each number has reached."""
    chosen = np.zeros(thresholds.shape[1:], np.min_scalar_type(len(thresholds)))
    for threshold in thresholds:
        chosen += threshold <= uniform
    return chosen


def _paths(last: Array, thresholds: Array, rng: np.random.Generator) -> Array:
    """Steps by chains by draws. Each state of each step picks where it came from, and the last one's line is kept."""
    # Only one state's pick is used in each step, so they can share a random number.
    picks = _chosen(thresholds, rng.random(thresholds.shape[2:]))
    pointers = np.moveaxis(picks.reshape(*picks.shape[:2], -1), 1, 0)[:0:-1]

    def follow(state: Array, step: Array) -> Array:
        return functools.reduce(np.add, ((state == k) * earlier for k, earlier in enumerate(step)))

    earlier = running(last.ravel(), [pointers], follow, lambda first, second: [follow(first, second)])
    return np.concatenate([earlier[::-1].reshape(-1, *last.shape), last[None]])


def _of_blocks(stage: Stage, thresholds: Array, cases: Array, axis: int) -> Array:
    """Those of each block's history, given the states of its neighbours, which are along the axis."""
    if stage.is_merged:
        thresholds = thresholds.take(stage.histories, -2)
    if thresholds.shape[axis] > 1:
        thresholds = np.take_along_axis(thresholds, cases.reshape(*[1] * (thresholds.ndim - 2), *cases.shape), axis)
    return thresholds.squeeze(axis)


def draw_states(
    stages: Sequence[Stage], states: States, draws: Mapping[str, Array], count: int, rng: np.random.Generator
) -> dict[str, Array]:
    """Draws the summed-out unknowns, by key, given draws of the other variables."""
    plan = Plan([node for stage in stages[::-1] for node in _thresholds(stage)])
    widest = max(plan.widest, *(x.logs.size // x.logs.shape[-1] * len(x.elements) for x in stages))
    results = {variable.key: np.empty((count, *variable.node.shape)) for variable in states.numbers}
    chunk = max(_CHUNK_ELEMENTS // widest, min(_FEWEST_DRAWS, 32 * _CHUNK_ELEMENTS // widest), 1)
    # Each chunk has random numbers of its own, so that the draws do not depend on the number of cores.
    seed = int(rng.integers(2**63))

    def draw_from(start: int) -> None:
        rng = np.random.default_rng([seed, start])
        size, part = min(chunk, count - start), slice(start, start + chunk)
        inputs = {name: np.ascontiguousarray(np.moveaxis(draws[name][part], 0, -1), float) for name in plan.inputs}
        outputs = (np.broadcast_to(x, (*x.shape[:-1], size)) for x in plan.run(inputs))
        # The extra row is for NOTHING.
        drawn = np.zeros((len(states.count) + 1, size), np.min_scalar_type(states.count.max()))
        for stage in stages[::-1]:
            cases = np.zeros((len(stage.elements), size), int)
            for elements in stage.neighbours.T:
                cases = cases * states.count[elements[0]] + drawn[elements]
            chosen = _chosen(_of_blocks(stage, next(outputs), cases, 1), rng.random(cases.shape))
            if stage.is_chain:
                chosen = _paths(chosen, _of_blocks(stage, next(outputs), cases, 2), rng)
            for elements, states_there in zip(stage.elements.T[:0:-1], stage.sizes[:0:-1], strict=True):
                chosen, drawn[elements] = np.divmod(chosen, states_there)
            drawn[stage.elements.T[0]] = chosen
        for variable, numbers in states.numbers.items():
            span = slice(numbers.flat[0], numbers.flat[-1] + 1)
            np.add(drawn[span].T, states.low[span], out=results[variable.key].reshape(count, -1)[part])

    map_over_arrays(draw_from, range(0, count, chunk), chunk * widest)
    return results
