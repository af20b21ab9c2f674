"""A log density with its derivatives."""

from __future__ import annotations

import contextlib
import copy
import functools
import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayesdsl import switches
from bayesdsl.engines import budget, tuning
from bayesdsl.engines.cost import Cost
from bayesdsl.engines.structures import Structure, Traceable, curvature_plan, point_input
from bayesdsl.graph.analysis.sparsity import Sparsity, sparsity, with_sums_held
from bayesdsl.graph.arrays import broadcast, concat, sum_over
from bayesdsl.graph.backends.evaluator import Evaluator
from bayesdsl.graph.backends.plan import Plan
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.node import Node, placeholder
from bayesdsl.graph.op import OPS
from bayesdsl.graph.rewrite.fusion import fused
from bayesdsl.threads import THREADED_ARRAY, Crew, load_lapack, serial_blas

Array = np.ndarray
# With these and the elementwise primitives, NumPy does many points for little more than the price of one.
_WHOLE_ARRAY = {
    "sum", "peak", "broadcast", "reshape", "transpose", "slice", "concat", "cumsum", "take", "scatter", "matmul",
    "from factor", "cholesky", "solve", "solution", "forward", "carry", "linear",
    "stacked matmul", "stacked cholesky", "stacked solve",
}  # fmt: skip


@functools.cache
def _keep_freed_memory() -> None:
    """Freeing one large array teaches glibc to keep its memory, where it would fault in each step's arrays afresh."""
    np.empty(4_000_000)


def _cleaned(values: Array) -> Array:
    return np.fmax(values, -np.inf)


@dataclass(frozen=True, eq=False)
class Submatrix:
    """Some rows of the Hessian and the same columns, less what passes through some sums (`analysis/sparsity.py`)."""

    coordinates: Array
    sums: dict[Node, Array] = field(default_factory=dict)

    @functools.cached_property
    def whole(self) -> Submatrix:
        """With nothing left out."""
        return Submatrix(self.coordinates) if self.sums else self


def _without(slope: Node, unwanted: Array) -> Node:
    """A gradient with 0 for each parameter whose coordinates are all unwanted, which spares the work for those."""
    if slope.op != "concat":
        return slope
    ends = np.cumsum([piece.size for piece in slope.inputs])
    is_idle = [np.isin(np.arange(end - x.size, end), unwanted).all() for x, end in zip(slope.inputs, ends, strict=True)]
    return concat([broadcast(0, x.shape) if idle else x for x, idle in zip(slope.inputs, is_idle, strict=True)])


class _Counted(Evaluator):
    @functools.cached_property
    def cost(self) -> Cost:
        return Cost.of(self.plan)


class _Evaluators:
    """The NumPy evaluators of a density's value and derivatives. Each is derived when it is first needed."""

    def __init__(self, node: Node, plan: Plan, size: int) -> None:
        is_worthwhile = plan.work > tuning.WORTH_FUSING or any(step.op in ("take", "scatter") for step in plan.steps)
        self._value = fused(node) if is_worthwhile and switches.enabled("fuse_predictors") else node
        self._x = point_input(node, size)
        self.value = _Counted(plan if self._value is node else Plan([self._value]))
        self._products: dict[Submatrix, _Counted] = {}

    @functools.cached_property
    def _gradient(self) -> Node:
        return gradient(self._value, [self._x])[0]

    @functools.cached_property
    def gradient(self) -> _Counted:
        return _Counted(Plan([self._value, self._gradient]))

    @functools.cached_property
    def curvature(self) -> _Counted:
        return _Counted(curvature_plan(self._value, self._gradient, self._x))

    def slope(self, dtype: type, unwanted: Array | None = None) -> _Counted:
        return _Counted(Plan([self._gradient if unwanted is None else _without(self._gradient, unwanted)]), dtype)

    def sparsity(self, coordinates: Array) -> Sparsity | None:
        return sparsity(self._gradient, self._x, coordinates)

    def products(self, submatrix: Submatrix) -> _Counted:
        """The evaluator of the submatrix's products with directions.

        What depends on the other coordinates alone, such as a Cholesky factor, is never differentiated.
        """
        if submatrix not in self._products:
            x, others = self._x, np.setdiff1d(np.arange(self._x.size), submatrix.coordinates)
            slope = with_sums_held(self._gradient, submatrix.sums, x, placeholder("copy", x.shape))
            along = sum_over(_without(slope, others) * placeholder("v", x.shape))
            self._products[submatrix] = _Counted(Plan([_without(gradient(along, [x])[0], others)]))
        return self._products[submatrix]


class Density:
    """A log density of a flat vector, which gives values, gradients and Hessians at many points at once.

    Points are rows. It runs in NumPy, but for large jobs with primitives that NumPy is slow at.
    """

    def __init__(self, node: Node, size: int) -> None:
        self.node, self.size, self._plan = node, size, Plan([node])
        self.work = self._plan.work
        steps = [step for step in self._plan.steps if step.inputs]
        self.calls = len(steps)
        self.suits_numpy = all(step.op in _WHOLE_ARRAY or OPS[step.op].elementwise for step in steps)
        factorised = [
            step.shape[-2:][0] for step in steps if OPS[step.op].calls_out(step.attr, step.shape) and step.shape
        ]
        self.calls_lapack = any(OPS[step.op].calls_out(step.attr, step.shape) for step in steps)
        self._largest_matrix = max(factorised, default=0)
        self._given: dict[str, Array] = {}
        if self._largest_matrix > 8:
            load_lapack()

    def given(self, inputs: Mapping[str, Array]) -> Density:
        """A copy with values for the graph's inputs other than "x".

        It shares what has been derived, and is never compiled.
        """
        assert self._evaluators
        other = copy.copy(self)
        other._given = {name: value[..., None] for name, value in inputs.items()}
        return other

    @functools.cached_property
    def _evaluators(self) -> _Evaluators:
        return _Evaluators(self.node, self._plan, self.size)

    @functools.cached_property
    def _traceable(self) -> Traceable:
        return Traceable(self._plan, self.size)

    @property
    def cost(self) -> Cost:
        return self._evaluators.value.cost

    @property
    def structure(self) -> Structure:
        return self._traceable.structure

    @property
    def constants(self) -> list[Array]:
        return self._plan.constants

    @property
    def packed(self) -> list[Any]:
        return self._traceable.packed

    @functools.cached_property
    def batch_size(self) -> int:
        """How many points one call to NumPy should take."""
        widest = self._evaluators.value.plan.widest
        if tuning.FEWEST_TOGETHER * widest > 32 * tuning.CALL_ELEMENTS:
            return 1
        # Each point's large matrix is in one piece, so the inner loops are long however few points there are.
        if self._largest_matrix > 40 and self.suits_numpy:
            return max(1, tuning.CALL_ELEMENTS // widest)
        elements = tuning.SERIAL_CALL_ELEMENTS if self._plan.is_serial else tuning.CALL_ELEMENTS
        fitting = elements // widest // tuning.FEWEST_TOGETHER * tuning.FEWEST_TOGETHER
        return min(max(tuning.FEWEST_TOGETHER, fitting), tuning.MOST_TOGETHER)

    def suits_threads(self, count: int) -> bool:
        """Whether calls of this many points spend their time outside the interpreter."""
        return min(count, self.batch_size) * self._evaluators.value.plan.widest >= THREADED_ARRAY

    def blas_held(self, count: int = 1) -> contextlib.AbstractContextManager[None]:
        """BLAS starts no threads for a few points of a small model, and finding it would take longer than they do."""
        is_small = self.size <= tuning.SERIAL_SIZE and self.work * count < tuning.SERIAL_WORK and not self.calls_lapack
        return contextlib.nullcontext() if is_small else serial_blas()

    def _may_compile(self, work: float) -> bool:
        return not self.suits_numpy and work > tuning.WORTH_COMPILING and not (self.calls_lapack or self._given)

    def _in_numpy(
        self, evaluator: _Counted, jobs: list[dict[str, Array]], count: int, coordinates: Array | None = None
    ) -> list[Array]:
        """Each output, in rows, for inputs in rows. An input of one row serves all of its job."""
        results = [np.empty((count, *evaluator.plan.steps[slot].shape)) for slot in evaluator.plan.outputs]
        ends = list(itertools.accumulate((max(map(len, job.values())) for job in jobs), initial=0))

        @np.errstate(all="ignore")
        def run(number: int) -> None:
            columns = {name: np.ascontiguousarray(rows.T, float) for name, rows in jobs[number].items()}
            if coordinates is not None:
                given, columns["x"] = columns["x"], np.zeros((self.size, columns["x"].shape[1]))
                columns["x"][coordinates] = given
            for result, output in zip(results, evaluator(columns | self._given), strict=True):
                result[ends[number] : ends[number + 1]] = output.T

        threaded = evaluator.plan.work * count > tuning.WORTH_THREADS and self.suits_threads(count)
        if threaded:
            _keep_freed_memory()
        for job in jobs:
            budget.charge(evaluator.cost.work(len(job["x"]), len(job.get("v", ()))))
        with self.blas_held(count):
            list((Crew().map if threaded else map)(run, range(len(jobs))))
        return results

    def _batches(self, rows: Array) -> list[Array]:
        return [rows[start : start + self.batch_size] for start in range(0, len(rows), self.batch_size)]

    def values(self, points: Array) -> Array:
        """The log density at each point, with minus infinity for NaN."""
        if self._may_compile(self.work * len(points)):
            budget.charge(self.work * len(points))
            return _cleaned(self._traceable.values(points))
        return self.values_in(None, points)

    def values_in(self, coordinates: Array | None, points: Array) -> Array:
        """The log density at points that have only these coordinates, with 0 in the others."""
        jobs = [{"x": batch} for batch in self._batches(points)]
        return _cleaned(self._in_numpy(self._evaluators.value, jobs, len(points), coordinates)[0])

    def gradients(self, points: Array) -> tuple[Array, Array]:
        """The log density and its gradient at each point."""
        jobs = [{"x": batch} for batch in self._batches(points)]
        values, slopes = self._in_numpy(self._evaluators.gradient, jobs, len(points))
        return _cleaned(values), slopes

    def curvatures(self, points: Array, directions: Array) -> tuple[Array, Array, Array]:
        """At each point: the value, the gradient, and the Hessian times each direction."""
        count, each = len(points), len(directions)
        if self._may_compile(50 * self.work * each):
            budget.charge(2 * tuning.GRADIENT_WORK * self.work * count * each)
            values, slopes, products = self._traceable.curvatures(points, directions)
            return _cleaned(values), slopes, products
        if 2 * each <= self.batch_size:
            batches = zip(*map(self._batches, (points.repeat(each, 0), np.vstack([directions] * count))), strict=True)
            jobs = [{"x": x, "v": v} for x, v in batches]
        else:
            jobs = [{"x": point[None], "v": batch} for point in points for batch in self._batches(directions)]
        values, slopes, products = self._in_numpy(self._evaluators.curvature, jobs, count * each)
        return _cleaned(values[::each]), slopes[::each], products.reshape(count, each, self.size)

    def hessians(self, points: Array) -> tuple[Array, Array, Array]:
        """At each point: the value, the gradient and the whole Hessian."""
        return self.curvatures(points, self._identity)

    def sparsity(self, coordinates: Array) -> Sparsity | None:
        """The sparsity of the Hessian among these coordinates; None if it is dense."""
        return self._evaluators.sparsity(coordinates)

    def products(self, point: Array, directions: Array, submatrix: Submatrix) -> Array:
        """The submatrix times each direction. These are 0 in the other coordinates, where the result means nothing."""
        evaluator = self._evaluators.products(submatrix)
        count = max(1, tuning.CALL_ELEMENTS // evaluator.cost.widest, self.batch_size)
        batches = np.split(directions, range(count, len(directions), count))
        jobs = [{"x": point[None], "copy": point[None], "v": batch} for batch in batches]
        return self._in_numpy(evaluator, jobs, len(directions))[0]

    @functools.cached_property
    def _identity(self) -> Array:
        return np.eye(self.size)

    def column_values(self) -> Callable[[Array], Array]:
        """A function that gives the log density with no checks.

        For inner loops: points are columns, NaN stays, and the caller looks after warnings and threads.
        """
        _keep_freed_memory()
        return functools.partial(self._of_columns, self._evaluators.value)

    def column_slopes(self, dtype: type, unwanted: Array | None = None) -> Callable[[Array], Array]:
        """The same for the gradient, in floats of this type. That of an `unwanted` coordinate may be left 0."""
        return functools.partial(self._of_columns, self._evaluators.slope(dtype, unwanted))

    def _of_columns(self, evaluator: _Counted, points: Array) -> Array:
        if self.batch_size == 1 and points.shape[1] > 1:
            return np.concatenate([self._of_columns(evaluator, x.copy()[:, None]) for x in points.T], -1)
        result = evaluator({"x": points})[0]
        return result if result.shape[-1] == points.shape[1] else result.repeat(points.shape[1], -1)
