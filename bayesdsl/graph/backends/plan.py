"""A graph as a flat list of steps, and its evaluation in NumPy."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesdsl.graph.backends.evaluator import Evaluator
from bayesdsl.graph.node import Node, Shape, literal, ordered, placeholder
from bayesdsl.graph.op import OPS, Array
from bayesdsl.threads import map_over_arrays

# Draws are evaluated in chunks whose largest array has about this many elements, which keeps it in the cache.
_CHUNK_ELEMENTS = 1 << 16
_LOOPED_ELEMENTS = 1 << 21
WORTH_REUSING = 200


class Step(NamedTuple):
    op: str
    attr: Any
    inputs: tuple[int, ...]
    shape: Shape


class Plan:
    """The steps that compute some nodes. `key` is equal for graphs that differ only in their constants."""

    def __init__(self, outputs: Sequence[Node]) -> None:
        self.constants: list[Array] = []
        slots: dict[Node, int] = {}
        steps: dict[tuple[Any, ...], int] = {}
        for node in ordered(outputs):
            attr = node.attr
            if node.op == "constant":
                attr = len(self.constants)
                self.constants.append(node.value)
            slots[node] = steps.setdefault(
                (node.op, attr, tuple(map(slots.__getitem__, node.inputs)), node.shape), len(steps)
            )
        self.steps = tuple(map(Step._make, steps))
        self.outputs = tuple(slots[node] for node in outputs)
        self.key = (self.steps, self.outputs)

    @functools.cached_property
    def widest(self) -> int:
        """The elements in the largest array that one draw needs."""
        return max((math.prod(step.shape) for step in self.steps if step.inputs or step.op == "input"), default=1)

    @functools.cached_property
    def work(self) -> int:
        """Roughly the arithmetic in one evaluation."""
        total = 0
        for step in self.steps:
            if step.inputs and (work := OPS[step.op].work):
                total += work(step.attr, step.shape, *[self.steps[slot].shape for slot in step.inputs])
            elif step.inputs:
                total += math.prod(step.shape)
        return total

    @functools.cached_property
    def is_serial(self) -> bool:
        """Whether some step is a loop in Python, which gains by taking many draws at a time."""
        return any(OPS[step.op].serial for step in self.steps if step.inputs)

    def abstract(self) -> list[Node]:
        """The outputs again, with constant number k as the input named k."""
        nodes: list[Node] = []
        for op, attr, inputs, shape in self.steps:
            if op == "literal":
                nodes.append(literal(attr))
            elif op == "constant":
                nodes.append(placeholder(attr, shape))
            else:
                nodes.append(Node(op, tuple([nodes[slot] for slot in inputs]), attr, shape))
        return [nodes[slot] for slot in self.outputs]

    @functools.cached_property
    def _evaluator(self) -> Evaluator:
        # A copy, since a cycle would keep the constants in memory until the next collection.
        return Evaluator(copy.copy(self))

    @functools.cached_property
    def inputs(self) -> dict[Any, int]:
        return {step.attr: place for place, step in enumerate(self.steps) if step.op == "input"}

    def run(self, inputs: Mapping[Any, Array]) -> list[Array]:
        """The outputs, for inputs whose last axis runs over draws."""
        with np.errstate(all="ignore"):
            return self._evaluator(inputs)

    def outputs_within(self, spent: Array) -> list[Array]:
        """An `out` for `over_draws` that reuses its input's rows, since fresh memory can cost more than the work."""
        out, used = [], 0
        for shape in (self.steps[slot].shape for slot in self.outputs):
            size = math.prod(shape)
            if WORTH_REUSING <= size <= spent.shape[1] - used:
                rows = spent[:, used : used + size]
                used += size
            else:
                rows = np.empty((len(spent), size))
            out.append(rows.reshape(len(spent), *shape))
        return out

    def over_draws(
        self,
        draws: Mapping[Any, Array],
        count: int,
        fixed: Mapping[Any, Array] | None = None,
        out: list[Array] | None = None,
    ) -> list[Array]:
        """The outputs with the draws first, for inputs with the draws first. `fixed` inputs have no draws axis."""
        results = out or [np.empty((count, *self.steps[slot].shape)) for slot in self.outputs]
        if len(self.inputs) == len(self.steps) and not fixed:
            for result, slot in zip(results, self.outputs, strict=True):
                result[:] = draws[self.steps[slot].attr][:count]
            return results
        chunk = max(1, _CHUNK_ELEMENTS // max(self.widest, 1))
        # NumPy's inner loop runs over the draws, and is slow when they are only a few.
        chunk = 1 if chunk < 8 else max(chunk, 64)
        if self.is_serial:
            chunk = max(chunk, min(256, _LOOPED_ELEMENTS // self.widest))
        shared = {name: np.asarray(value, float)[..., None] for name, value in (fixed or {}).items()}

        def run_from(start: int) -> None:
            inputs = shared.copy()
            for name in self.inputs.keys() - shared.keys():
                block = draws[name][start : start + chunk]
                inputs[name] = np.array(block.transpose(*range(1, block.ndim), 0), float, order="C")
            for result, value in zip(results, self.run(inputs), strict=True):
                result[start : start + chunk] = value.transpose(-1, *range(value.ndim - 1))

        map_over_arrays(run_from, range(0, count, chunk), chunk * self.widest)
        return results


def evaluate(outputs: Sequence[Node], draws: Mapping[Any, Array], count: int) -> list[Array]:
    """The values of the nodes in NumPy, for `count` draws of their inputs. Draws come first in both."""
    return Plan(outputs).over_draws(draws, count)


def with_draws_last(nodes: Sequence[Node], draws: Mapping[Any, Array], count: int) -> list[Array]:
    """The nodes' values as `Plan.run` takes them, for inputs with the draws first."""
    derived = [node for node in nodes if node.inputs]
    values = dict(zip(derived, evaluate(derived, draws, count), strict=True)) if derived else {}
    return [
        np.asarray(node.value)[..., None]
        if node.known
        else np.ascontiguousarray(np.moveaxis(values.pop(node) if node.inputs else draws[node.attr], 0, -1), float)
        for node in nodes
    ]
