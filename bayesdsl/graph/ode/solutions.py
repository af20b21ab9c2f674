"""The primitive that solves a system. Its gradient is the solution of a larger one, and so is its Hessian."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bayesdsl.errors import BayesError
from bayesdsl.graph import arrays
from bayesdsl.graph.backends.jax_ops import spread
from bayesdsl.graph.lazy import jax, lax
from bayesdsl.graph.node import Node, build, constant, ordered
from bayesdsl.graph.ode.kernels import solve_compiled
from bayesdsl.graph.ode.runge_kutta import Control, solve_many, solve_traced
from bayesdsl.graph.ode.step_limit import crossing, guard_of, safe_step
from bayesdsl.graph.ode.systems import ELAPSED, Extended, System, extended
from bayesdsl.graph.op import Array, Op, Shape, Traced, define
from bayesdsl.graph.substitution import Substitution

SOLUTION = "solution"
# For answers and modes; and for sampling.
CAREFUL, QUICK = Control(1e-9, 1e-12, 5000), Control(1e-7, 1e-6, 4000)
# The stiff systems in one call that are worth solving one by one, and the steps that each may take.
_MOST_STIFF, _MOST_STIFF_STEPS = 200, 20_000
_USUAL_STEPS = 60


@dataclass(frozen=True)
class Request:
    """The inputs are each system's stops, then its starts and its coefficients.

    Its stops are a row of times since the start, and under that a row of doses for each pulse.

    The value has the axes: system, time, state, and one over the `active` inputs for each order of derivative.
    """

    system: System
    # The error for a system that is too stiff.
    refusal: BayesError = field(compare=False)
    control: Control = CAREFUL
    # Whether a system that is given up gets a stiff solver, or else that error. If not, its solution is NaN: that is
    # for a search or a sampler, which asks so often that the solver is compiled.
    insists: bool = True
    active: tuple[int, ...] = ()
    order: int = 0

    @property
    def extended(self) -> Extended:
        return extended(self.system, self.active, self.order)

    def shape(self, stops: Shape) -> Shape:
        return (stops[0], stops[2], self.system.size, *[len(self.active)] * self.order)


def solution(request: Request, times: Array, values: Sequence[Node], doses: Sequence[Array] = ()) -> Node:
    """Each row of `times` starts at 0 and rises; it may end in repeats, at which the solution means nothing.

    `doses` has a table like it for each pulse. The solution at a time is that just before its doses.
    """
    stops = np.stack([times, *doses], 1)
    return build(SOLUTION, (constant(stops), *values), request, request.shape(stops.shape))


def solutions_under(roots: Sequence[Node]) -> list[Node]:
    return [node for node in ordered(roots) if node.op == SOLUTION]


def with_control(root: Node, control: Control) -> Node:
    """The graph with solutions of this accuracy, which are NaN where they cannot be had."""
    rewrite = Substitution()
    solutions = solutions_under([root])
    for node in solutions:
        request = replace(node.attr, control=control, insists=False)
        rewrite.done[node] = Node(SOLUTION, tuple(map(rewrite, node.inputs)), request, node.shape)
    return rewrite(root) if solutions else root


def _solve(request: Request, times: Array, *operands: Array) -> Array:
    systems, draws = len(times), max(x.shape[-1] for x in operands)
    values = np.array([np.broadcast_to(x, (systems, draws)) for x in operands], float)
    # A Hessian repeats each point for every direction.
    differs = np.r_[True, (values[..., 1:] != values[..., :-1]).any((0, 1))]
    values = values[..., differs].reshape(len(values), -1)
    stops = np.moveaxis(times[..., 0], 0, -1).astype(float).repeat(differs.sum(), -1)
    if request.insists:
        solution, spent = solve_many(request.extended, request.control, stops, values)
        _solve_again(request, stops, values, solution, spent)
    else:
        solution = solve_compiled(request.extended, request.control, stops, values)
    solution = solution.reshape(*request.shape(times.shape)[1:], systems, -1)
    solution = solution if differs.all() else solution[..., differs.cumsum() - 1]
    return np.ascontiguousarray(np.moveaxis(solution, -2, 0), np.result_type(*operands))


def _solve_again(request: Request, stops: Array, values: Array, solution: Array, spent: Array) -> None:
    """One whose shortest step was not finite has probably left its domain, or gone to infinity; it may stay NaN."""
    lost = np.flatnonzero((spent > 0) & np.isfinite(values).all(0))
    slow = lost[np.isfinite(spent[lost])]
    if len(slow) > (0 if request.order else _MOST_STIFF):
        raise request.refusal
    for lane in () if request.order else lost if len(lost) <= _MOST_STIFF else slow:
        if not _solve_stiff(request, stops[..., lane], values[:, lane], solution[..., lane]) and lane in slow:
            raise request.refusal


def _solve_stiff(request: Request, stops: Array, values: Array, solution: Array) -> bool:
    """From each time to the next. False if it ran out of steps."""
    from scipy.integrate import LSODA, Radau

    plan, control, state = request.extended.plan, request.control, values[: request.system.size]
    inputs: dict[object, Array] = dict(enumerate(values[:, None]))
    times, doses = stops[0], stops[1:]

    def rates(time: float, state: Array) -> Array:
        return np.concatenate(plan.run({**inputs, **dict(enumerate(state[:, None])), ELAPSED: np.array([time])}))

    largest = np.abs([state, request.extended.after_doses(0 * state, np.abs(doses).max(1), inputs)]).max()
    spent, floor = 0, control.tolerance * control.floor * (largest or 1)
    # LSODA is quicker, but its longest step cannot be changed as it goes.
    method = Radau if any(guard_of(request.system)) else LSODA
    with warnings.catch_warnings(action="ignore"):
        for row in range(1, int(times.argmax()) + 1):
            state = request.extended.after_doses(state, doses[:, row - 1], inputs)
            if (gap := times[row] - times[row - 1]) <= crossing(0, times[row], 0):
                # No solver can control its error across a jump.
                solution[row] = state = state + gap * rates(times[row - 1], state)
                continue
            solver = method(rates, times[row - 1], state, times[row], rtol=control.tolerance, atol=floor)
            while solver.status == "running" and np.isfinite(solver.y).all():
                # No step is more than ten times the last, and asking about a longer one would cost a search.
                place = np.c_[[solver.t, 10 * (solver.step_size or gap / 10), times.max()]]
                (solver.max_step,) = safe_step(np, request.system, inputs, solver.y[:, None], *place)
                if np.isnan(solver.max_step) or (spent := spent + 1) > _MOST_STIFF_STEPS + 100 * row:
                    return False
                try:
                    solver.step()
                except ValueError:
                    # Radau's way of saying that the rates are not finite.
                    return True
            if solver.status != "finished" or not np.isfinite(solver.y).all():
                return not np.isfinite(solver.y).all()
            solution[row] = state = solver.y
    solution[row + 1 :] = 0
    return True


def _traced(request: Request, times: Traced, *operands: Traced) -> Traced:
    values = jax.numpy.stack([spread(x, times.shape[:1]) for x in operands], 1)

    def one(lane: tuple[Traced, Traced]) -> Traced:
        return solve_traced(request.extended, request.control, *lane)

    solution = one((times[0], values[0])) if len(times) == 1 else lax.map(one, (times, values))
    return lax.reshape(solution, request.shape(times.shape))


def _pullback(g: Node, node: Node, positions: list[int]) -> Iterator[Node]:
    request: Request = node.attr
    if request.order == 2:
        raise NotImplementedError("a solution has no third derivative")
    active = tuple(sorted({*request.active, *(position - 1 for position in positions)}))
    if request.order and active != request.active:
        g = arrays.stack([arrays.pick(g, request.active.index(k)) if k in request.active else 0 for k in active])
    higher = replace(request, active=active, order=request.order + 1)
    slopes = build(SOLUTION, node.inputs, higher, higher.shape(node.inputs[0].shape))
    shares = arrays.sum_over(arrays.add_axis(g) * slopes, *range(1, g.ndim))
    for position in positions:
        share = arrays.pick(shares, active.index(position - 1))
        yield share if node.inputs[position].shape else arrays.sum_over(share)


def _work(request: Request, shape: Shape, *_: Shape) -> int:
    system = request.extended
    return shape[0] * (shape[1] + _USUAL_STEPS) * (6 * system.plan.work + 30 * system.edges[-1])


define(Op(SOLUTION, numpy=_solve, jax=_traced, gradient=_pullback, work=_work, serial=True))
