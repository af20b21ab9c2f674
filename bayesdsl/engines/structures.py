"""A log density in JAX. What is derived or compiled is kept, and serves any density of the same shape."""

from __future__ import annotations

import functools
import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from bayesdsl import switches
from bayesdsl.engines import tuning
from bayesdsl.graph.arrays import sum_over
from bayesdsl.graph.backends.plan import Plan
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.node import Node, inputs_under, placeholder
from bayesdsl.graph.op import Array
from bayesdsl.threads import Crew


def point_input(density: Node, size: int) -> Node:
    """The input "x" of a log density, or a new one if the density does not depend on it."""
    return next((x for x in inputs_under([density]) if x.attr == "x"), placeholder("x", (size,)))


def curvature_plan(value: Node, slope: Node, x: Node) -> Plan:
    """The plan that gives the value, the gradient, and the Hessian times the input "v"."""
    along = sum_over(slope * placeholder("v", x.shape))
    return Plan([value, slope, gradient(along, [x])[0]])


class Structure:
    """A log density of "x" whose constants are inputs."""

    def __init__(self, plan: Plan, size: int) -> None:
        self.size, self.shapes = size, [value.shape for value in plan.constants]
        self._value = plan.abstract()[0]
        self._x = point_input(self._value, size)
        self.value = Plan([self._value])
        self._compiled: dict[Hashable, Any] = {}
        self._lock = threading.RLock()

    @functools.cached_property
    def _gradient(self) -> Node:
        return gradient(self._value, [self._x])[0]

    @functools.cached_property
    def gradient(self) -> Plan:
        return Plan([self._value, self._gradient])

    @functools.cached_property
    def curvature(self) -> Plan:
        return curvature_plan(self._value, self._gradient, self._x)

    def compiled(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """What `make` gives, made only once for each key."""
        key = key, switches.enabled("compiler_options")
        with self._lock:
            if key not in self._compiled:
                self._compiled[key] = make()
            return self._compiled[key]


_structures: OrderedDict[Hashable, Structure] = OrderedDict()
_structures_lock = threading.Lock()


def _structure_of(plan: Plan, size: int) -> Structure:
    key = plan.key, size
    with _structures_lock:
        structure = _structures.pop(key, None) or Structure(plan, size)
        _structures[key] = structure
        while len(_structures) > tuning.CACHED_STRUCTURES:
            _structures.popitem(last=False)
    return structure


class Traceable:
    """A structure with its constants. Batches must not be asked of one that calls LAPACK: `threads` says why."""

    def __init__(self, plan: Plan, size: int) -> None:
        self.size, self.constants, self.structure = size, plan.constants, _structure_of(plan, size)

    @functools.cached_property
    def packed(self) -> list[Any]:
        from bayesdsl.graph.backends import xla

        return xla.pack(self.constants)

    def values(self, points: Array) -> Array:
        batch = int(np.clip(tuning.COMPILED_CALL_ELEMENTS // self.structure.value.widest, 1, 64))
        run = self._executable(self.structure.value, batch)
        return np.concatenate(Crew().map(run, _in_blocks(points, batch)))[: len(points), 0]

    def curvatures(self, points: Array, directions: Array) -> tuple[Array, Array, Array]:
        plan, count, each, size = self.structure.curvature, len(points), len(directions), self.size
        # A call costs more than the arithmetic of a small model, so it then takes several points.
        together = 4 if plan.work * each < 1e5 else 1
        per_call = -(-each // -(-each // max(1, 4 * tuning.COMPILED_CALL_ELEMENTS // plan.widest)))
        point_blocks, direction_blocks = _in_blocks(points, together), _in_blocks(directions, per_call)
        run = self._executable(plan, together, per_call)
        rows = [np.concatenate([run(x, v) for v in direction_blocks], 1) for x in point_blocks]
        flat = np.concatenate(rows)[:count]
        return flat[:, 0, 0], flat[:, 0, 1 : size + 1], flat[:, :each, size + 1 :]

    def _executable(self, plan: Plan, *counts: int) -> Callable[..., Array]:
        """The compiled plan for so many points and, if it takes them, directions. Its outputs come end to end."""
        from bayesdsl.graph.backends import xla

        def make() -> Any:
            work = plan.work * math.prod(counts)
            examples = (self.packed, *(np.zeros((count, self.size)) for count in counts))
            return xla.prepare(plan, functools.partial(_mapped, self.structure.shapes), examples, work)()

        executable, packed = self.structure.compiled(counts, make), self.packed

        def call(*arguments: Array) -> Array:
            with xla.precise():
                return np.asarray(executable(packed, *arguments))

        return call


def _in_blocks(rows: Array, length: int) -> Array:
    """With the last row repeated to fill the last block."""
    if len(rows) % length:
        rows = rows[np.minimum(np.arange(len(rows) + -len(rows) % length), len(rows) - 1)]
    return rows.reshape(-1, length, rows.shape[1])


def _mapped(
    shapes: list[tuple[int, ...]], evaluate: Callable[..., Any], packed: Any, points: Any, *directions: Any
) -> Any:
    import jax

    from bayesdsl.graph.backends import xla

    constants = xla.unpack(packed, shapes)

    def at(x: Any, *v: Any) -> Any:
        outputs = evaluate(constants | dict(zip("xv", (x, *v), strict=False)))
        return jax.lax.concatenate([jax.lax.reshape(y, (y.size,)) for y in outputs], 0)

    if not directions:
        return jax.vmap(at)(points)
    if len(points) == 1:
        return jax.vmap(at, (None, 0))(points[0], *directions)[None]
    # For a small model a plain loop, which repeats some arithmetic, is the quickest to compile.
    shape = (len(points), *directions[0].shape)
    pairs = [
        jax.lax.broadcast_in_dim(x, shape, (axis, 2)).reshape(-1, shape[2])
        for axis, x in enumerate((points, *directions))
    ]
    return jax.lax.map(lambda pair: at(*pair), pairs).reshape(*shape[:2], -1)
