"""A solver compiled by itself, for a density that otherwise runs in NumPy.

A step costs NumPy hundreds of calls, and a search takes some hundred thousand steps. Compiling pays at once.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from dataclasses import astuple
from typing import Any

import numpy as np

from bayesdsl.graph.lazy import lax
from bayesdsl.graph.ode.runge_kutta import Control, solve_traced
from bayesdsl.graph.ode.systems import Extended
from bayesdsl.graph.op import Array, Traced

# One call takes about this many elements of solutions, and up to this many systems.
_ELEMENTS, _MOST_SYSTEMS = 1 << 16, 512
_COMPILING = threading.Lock()


@functools.lru_cache(32)
def _compiled(system: Extended, stops: int, inputs: int, batch: int) -> Callable[..., Any]:
    from bayesdsl.graph.backends import xla

    def each(_: object, count: Traced, control: Traced, times: Traced, values: Traced) -> Traced:
        def add(lane: Traced, solutions: Traced) -> Traced:
            of_lane = (
                lax.dynamic_index_in_dim(x, lane, 0, False, allow_negative_indices=False) for x in (times, values)
            )
            solution = solve_traced(system, Control(*control), *of_lane)
            return lax.dynamic_update_index_in_dim(solutions, solution, lane, 0, allow_negative_indices=False)

        return lax.fori_loop(np.int32(0), count, add, lax.full((batch, stops, system.highest), 0.0))

    depth = 1 + len(system.system.pulses)
    examples = np.int32(0), np.zeros(3), np.zeros((batch, depth, stops)), np.zeros((batch, inputs))
    return xla.prepare(system.plan, each, examples, 0)()


def solve_compiled(system: Extended, control: Control, times: Array, values: Array) -> Array:
    """As `solve_many`, without the steps."""
    from bayesdsl.graph.backends import xla

    (_, stops, lanes), parts = times.shape, []
    batch = int(np.clip(_ELEMENTS // (stops * system.highest), 1, _MOST_SYSTEMS))
    with _COMPILING:
        run = _compiled(system, stops, len(values), batch)
    padded = [np.pad(np.moveaxis(x, -1, 0), [(0, -lanes % batch), *[(0, 0)] * (x.ndim - 1)]) for x in (times, values)]
    with xla.precise():
        for start in range(0, lanes, batch):
            count, of_batch = (
                min(batch, lanes - start),
                (np.ascontiguousarray(x[start : start + batch]) for x in padded),
            )
            parts.append(np.asarray(run(np.int32(count), np.array(astuple(control), float), *of_batch))[:count])
    return np.moveaxis(np.concatenate(parts), 0, -1)
