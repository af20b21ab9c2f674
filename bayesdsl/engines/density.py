"""A log density with its derivatives. What is derived or compiled is kept, and serves any density of the same shape."""

from __future__ import annotations

import functools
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
        padded = np.pad(points, ((0, -len(points) % batch), (0, 0)), mode="edge").reshape(-1, batch, self.size)
        run = self._executable(self.structure.value, "x", padded[0])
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
        plan, each, size = self.structure.curvature, len(directions), self.size
        calls = -(-each // max(1, 4 * _BATCH_ELEMENTS // plan.widest))
        if each % calls:
            directions = np.pad(directions, ((0, -each % calls), (0, 0)))
        blocks = directions.reshape(calls, -1, size)
        run = self._executable(plan, "v", blocks[0], points[0])
        flat = np.array([[run(block, point) for block in blocks] for point in points]).reshape(len(points), -1, 2 * size + 1)
        return _cleaned(flat[:, 0, 0]), flat[:, 0, 1 : size + 1], flat[:, :each, size + 1 :]

    def _executable(self, plan: Plan, batched: str, example: Array, *point: Array) -> Callable[..., Array]:
        """A compiled plan that maps over one input, and gives a row of all its outputs for each."""
        from bayesdsl.engines import xla

        def make() -> Any:
            import jax

            from bayesdsl.graph import jax_ops

            def build(fused: bool) -> Callable[..., Any]:
                def run(packed: Any, batch: Any, *x: Any) -> Any:
                    inputs = xla.unpack(packed, shapes) | dict(zip("x", x, strict=False))

                    def one(row: Any) -> Any:
                        outputs = jax_ops.trace(plan, inputs | {batched: row}, fused)
                        return jax.lax.concatenate([jax.lax.reshape(y, (y.size,)) for y in outputs], 0)

                    return jax.vmap(one)(batch)

                return run

            work, shapes = plan.work * len(example), self.structure.shapes
            effort = 0 if work < 2e5 else 1 if work < 3e6 else 3
            return xla.prepare(build, (self.packed, example, *point), effort, effort < 2 and jax_ops.can_fuse(plan))()

        executable, packed = self.structure.compiled((batched, example.shape), make), self.packed

        def call(*arguments: Array) -> Array:
            with xla.precise():
                return np.asarray(executable(packed, *arguments))

        return call
