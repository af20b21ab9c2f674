"""A log density with its derivatives. What is derived or compiled is kept, and serves any density of the same shape."""

from __future__ import annotations

import functools
import math
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from bayesdsl import switches
from bayesdsl.graph.arrays import sum_over
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.node import Node, inputs_under, placeholder
from bayesdsl.graph.plan import Plan

Array = np.ndarray
CACHED_STRUCTURES = 32
# The most elements in one array of a compiled call that handles several points or directions.
_BATCH_ELEMENTS = 1 << 21
# Arithmetic that NumPy does in the time that compiling would take.
_WORTH_COMPILING = 3e8


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Structure:
    """A log density of "x" whose constants are inputs."""

    def __init__(self, plan: Plan, size: int) -> None:
        self.size, self.shapes = size, [value.shape for value in plan.constants]
        self._value = plan.abstract()[0]
        self._x = next((x for x in inputs_under([self._value]) if x.attr == "x"), placeholder("x", (size,)))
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
        """The value, the gradient, and the Hessian times the input "v"."""
        along = sum_over(self._gradient * placeholder("v", (self.size,)))
        return Plan([self._value, self._gradient, gradient(along, [self._x])[0]])

    def compiled(self, key: Hashable, make: Callable[[], Any]) -> Any:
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
        while len(_structures) > CACHED_STRUCTURES:
            _structures.popitem(last=False)
    return structure


def _cleaned(values: Array) -> Array:
    return np.where(np.isnan(values), -np.inf, values)


class Density:
    """Points are rows. Small jobs run in NumPy, which needs no compilation; large ones in JAX.

    With `compile_hessian`, Hessians run in JAX whatever their size, which suits a model that is refitted many times.
    """

    def __init__(self, node: Node, size: int, compile_hessian: bool = False) -> None:
        plan = Plan([node])
        self.size, self.constants, self.structure = size, plan.constants, _structure_of(plan, size)
        self.work = self.structure.value.work
        self._fixed = dict(enumerate(self.constants))
        self._compile_hessian = compile_hessian

    @functools.cached_property
    def packed(self) -> list[Any]:
        from bayesdsl.engines import xla

        return xla.pack(self.constants)

    def values(self, points: Array) -> Array:
        if self.work * len(points) < _WORTH_COMPILING:
            return _cleaned(self.structure.value.over_draws({"x": points}, len(points), self._fixed)[0])
        batch = int(np.clip(_BATCH_ELEMENTS // self.structure.value.widest, 1, 64))
        padded, run = _in_blocks(points, batch), self._executable(self.structure.value, batch)
        pool = ThreadPoolExecutor(cores())
        try:
            return _cleaned(np.concatenate(list(pool.map(run, padded)))[: len(points), 0])
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def gradients(self, points: Array) -> tuple[Array, Array]:
        values, slopes = self.structure.gradient.over_draws({"x": points}, len(points), self._fixed)
        return _cleaned(values), slopes

    def curvatures(self, points: Array, directions: Array) -> tuple[Array, Array, Array]:
        """At each point: the value, the gradient, and the Hessian times each direction."""
        count, each, size = len(points), len(directions), self.size
        if self._compile_hessian or 50 * self.work * each > _WORTH_COMPILING:
            return self._compiled_curvatures(points, directions)
        inputs = {"x": points.repeat(each, 0), "v": np.tile(directions, (count, 1))}
        values, slopes, products = self.structure.curvature.over_draws(inputs, count * each, self._fixed)
        return _cleaned(values[::each]), slopes[::each], products.reshape(count, each, size)

    def hessians(self, points: Array) -> tuple[Array, Array, Array]:
        return self.curvatures(points, self._identity)

    @functools.cached_property
    def _identity(self) -> Array:
        return np.eye(self.size)

    def _compiled_curvatures(self, points: Array, directions: Array) -> tuple[Array, Array, Array]:
        plan, count, each, size = self.structure.curvature, len(points), len(directions), self.size
        # A call costs more than the arithmetic of a small model, so it then takes several points.
        together = 4 if plan.work * each < 1e5 else 1
        per_call = -(-each // -(-each // max(1, 4 * _BATCH_ELEMENTS // plan.widest)))
        point_blocks, direction_blocks = _in_blocks(points, together), _in_blocks(directions, per_call)
        run = self._executable(plan, together, per_call)
        rows = [np.concatenate([run(x, v) for v in direction_blocks], 1) for x in point_blocks]
        flat = np.concatenate(rows)[:count]
        return _cleaned(flat[:, 0, 0]), flat[:, 0, 1 : size + 1], flat[:, :each, size + 1 :]

    def _executable(self, plan: Plan, *counts: int) -> Callable[..., Array]:
        """The compiled plan for so many points and, if it takes them, directions. Its outputs come end to end."""
        from bayesdsl.engines import xla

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

    from bayesdsl.engines import xla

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
