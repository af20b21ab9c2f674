"""The Dormand-Prince 5(4) pair, with each step's error controlled.

Every system has steps of its own, which its states alone decide. So a solution does not depend on what is solved beside
it, and its derivatives are those of the very steps that were taken. Each step ends at or before the next wanted time.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesdsl.graph.backends.jax_ops import spread, trace
from bayesdsl.graph.lazy import jax, lax
from bayesdsl.graph.ode.step_limit import crossing, safe_step
from bayesdsl.graph.ode.systems import ELAPSED, SHORTEST, Extended, System
from bayesdsl.graph.op import Array, Traced

_WHEN = (1 / 5, 3 / 10, 4 / 5, 8 / 9, 1.0, 1.0)
_WEIGHTS = [
    np.array(row)
    for row in (
        [1 / 5],
        [3 / 40, 9 / 40],
        [44 / 45, -56 / 15, 32 / 9],
        [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729],
        [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656],
        [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
    )
]
_ERROR = np.array([71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40])
# A step that is taken whatever its error counts as this many, so that a system with many is given up.
_FORCED_COST = 50
_FIRST, _MOST_GROWTH, _TINY = 1 / 64, 5.0, 1e-40
# After this share of its steps, a system is given up if at its pace it would need this many times all of them.
_TRIAL, _HOPELESS = 0.08, 3
# The solution is as quick after each dose as after the first, so each brings this many steps of its own.
_STEPS_FOR_A_DOSE = 100.0


@dataclass(frozen=True)
class Control:
    """A step's error in each state is below `tolerance` times the state, or times `floor` of its largest value."""

    tolerance: float
    floor: float
    # Beyond one for each wanted time.
    most_steps: int


class _Place(NamedTuple):
    """Where a system has got to. In NumPy the last axis runs over systems."""

    time: Any
    step: Any
    state: Any
    rate: Any
    peak: Any
    # The number of the next wanted time, and the steps spent beyond those that reached one.
    goal: Any
    spent: Any


class _Step(NamedTuple):
    length: Any
    # Whether it reaches the target, and whether it only crosses a corner.
    arrives: Any
    crosses: Any
    # The shortest step that may be asked for here.
    shortest: Any


def _step_towards(xp: Any, system: System, inputs: Mapping[Any, Any], at: _Place, target: Any, span: Any) -> _Step:
    """One of the equal steps that reach the target, cut short if it might pass over a pulse."""
    count = xp.maximum(xp.ceil((target - at.time) / at.step), 1.0)
    wanted = (target - at.time) / count
    if not system.follows_time:
        return _Step(wanted, count == 1, False, SHORTEST * span)
    step = safe_step(xp, system, inputs, at.state, at.time, wanted, span)
    crosses = (step < wanted) & (step <= crossing(inputs[system.size], at.time, span))
    # An early pulse is followed as finely however late the last time is.
    shortest = SHORTEST * xp.where(at.time > 0, xp.minimum(span, 100 * at.time), span)
    return _Step(step, (count == 1) & (step == wanted), crosses, shortest)


def _moved(xp: Any, control: Control, at: _Place, target: Any, span: Any, attempt: Sequence[Any]) -> tuple[_Place, Any]:
    """The place after a step was tried, and whether it has reached the target."""
    (step, arrives, crosses, shortest), state, rate, error = attempt
    size = xp.abs(state[: len(error)])
    allowed = control.tolerance * (xp.maximum(size, xp.abs(at.state[: len(error)])) + control.floor * at.peak) + _TINY
    excess = (xp.abs(error) / allowed).max(0)
    # XLA's maximum may drop a NaN.
    finite = (size + xp.abs(error)).sum(0) < np.inf
    forced, excess = step <= 2 * shortest, xp.where(finite, xp.where(crosses, _TINY, excess), np.inf)
    taken = (excess <= 1) | (forced & finite)
    growth = xp.minimum(xp.maximum(0.9 * excess**-0.2, 0.1), _MOST_GROWTH)
    # A step that was cut short says nothing against the longer one.
    proposed = xp.where(growth == _MOST_GROWTH, xp.maximum(at.step, step * growth), step * growth)
    arrived = taken & arrives
    cost = xp.where(forced, xp.where(finite, xp.where(crosses, 0.5, float(_FORCED_COST)), np.inf), 1.0)
    return _Place(
        xp.where(arrived, target, xp.where(taken, at.time + step, at.time)),
        xp.minimum(xp.maximum(proposed, shortest), span),
        xp.where(taken, state, at.state),
        xp.where(taken, rate, at.rate),
        xp.where(taken, xp.maximum(at.peak, size), at.peak),
        at.goal + arrived,
        at.spent + xp.where(arrived, 0.0, cost),
    ), arrived


def _dosed(xp: Any, system: Extended, inputs: Mapping[Any, Any], at: _Place, doses: Any) -> _Place:
    """The place after these doses, but for its rate."""
    spent = xp.where((doses != 0).any(0), xp.maximum(at.spent - _STEPS_FOR_A_DOSE, 0), at.spent)
    return at._replace(state=system.after_doses(at.state, doses, inputs), spent=spent)


def _goes_on(control: Control, at: _Place, span: Any) -> Any:
    most = control.most_steps
    hopeful = (at.spent < _TRIAL * most) | (at.spent * span < _HOPELESS * most * at.time)
    # The step is NaN after one that could not be made safe.
    return (at.time < span) & (at.spent < most) & hopeful & (at.step >= 0)


def _has_run_away(at: _Place, halved: Array, span: Array) -> Array:
    """Whether a state is near overflow, or near a pole. If that happens at once, it is the solver that was unstable.

    `halved` has the rates at half the states. One that they leave as it was is a pulse, and no pole.
    """
    state, rate = at.state[: len(at.peak)], at.rate[: len(at.peak)]
    soaring = (np.abs(state) == at.peak) & (rate * state * at.time > 1e6 * state**2)
    soaring &= ~(np.abs(halved[: len(rate)] - rate) < np.abs(rate) / 8)
    return np.asarray((soaring | (at.peak > 1e100)).any(0) & (at.time > 1e-6 * span))


def solve_many(system: Extended, control: Control, stops: Array, values: Array) -> tuple[Array, Array]:
    """The last axis runs over systems. `stops` has the times and the doses, and `values` the starts and coefficients.

    Gives the highest derivatives at each time, before its doses, which are NaN from where a system is given up; and
    the steps spent on each that was given up but may yet have a solution.
    """
    times, doses = stops[0], stops[1:]
    size, (count, lanes), kept = system.size, times.shape, system.edges[-1] - system.highest
    blocks, follows_time = list(system.blocks()), system.system.follows_time
    inputs: dict[Any, Array] = dict(enumerate(values))

    def rates(time: Array, state: Array, out: Array) -> Array:
        inputs[ELAPSED] = time
        for name, place, shape in blocks:
            inputs[name] = state[place].reshape(*shape, -1)
        for (_, place, shape), rate in zip(blocks, system.plan.run(inputs), strict=True):
            out[place].reshape(*shape, -1)[...] = rate
        return out

    state, zero = np.vstack([values[:size], system.seeds[:, None].repeat(lanes, 1)]), np.zeros(lanes)
    solution, spent = np.zeros((lanes, count, len(state) - kept)), np.zeros(lanes)
    solution[:, 0], active, span = state[kept:].T, np.arange(lanes), times[-1]
    state = system.after_doses(state, doses[:, 0], inputs)
    first = rates(zero, state, np.empty_like(state))
    at = _Place(zero, _FIRST * span, state, first, np.abs(state[:size]), np.ones(lanes, int), zero)
    stages = np.empty((7, *state.shape))
    while True:
        if not (going := _goes_on(control, at, span)).all():
            if (lost := ~going & (at.time < span)).any():
                halved = rates(at.time, at.state / 2, np.empty_like(at.state))
                spent[active[lost]] = np.where(_has_run_away(at, halved, span), 0, at.spent)[lost]
            for lane, goal in zip(active[lost], at.goal[lost], strict=True):
                solution[lane, goal:] = np.nan
            if not going.any():
                return np.moveaxis(solution, 0, -1), spent
            at, active, span = _Place(*(x[..., going] for x in at)), active[going], span[going]
            inputs, stages = dict(enumerate(values[:, active])), np.empty((7, *at.state.shape))
        target, flat = times[at.goal, active], stages.reshape(7, -1)
        tried, stages[0] = _step_towards(np, system.system, inputs, at, target, span), at.rate
        step = tried.length
        for k, (when, weights) in enumerate(zip(_WHEN, _WEIGHTS, strict=True), 1):
            state = (weights @ flat[:k]).reshape(at.state.shape)
            state *= step
            state += at.state
            rates(at.time + when * step if follows_time else zero, state, stages[k])
        error = (_ERROR @ flat[:, : size * len(active)]).reshape(size, -1) * step
        at, arrived = _moved(np, control, at, target, span, (tried, state, stages[6], error))
        if arrived.any():
            solution[active[arrived], at.goal[arrived] - 1] = at.state[kept:, arrived].T
            if (given := doses[:, at.goal - 1, active] * arrived).any():
                at = _dosed(np, system, inputs, at, given)
                rates(at.time, at.state, at.rate)


def solve_traced(system: Extended, control: Control, stops: Traced, values: Traced) -> Traced:
    """The same for one system, in JAX."""
    times, doses = stops[0], stops[1:]
    xp, size, span, kept = jax.numpy, system.size, times[-1], system.edges[-1] - system.highest
    coefficients = dict(enumerate(values))

    @jax.jit
    def rates(time: Traced, state: Traced) -> Traced:
        inputs = {name: lax.reshape(state[place], shape) for name, place, shape in system.blocks()}
        traced = zip(trace(system.plan, coefficients | inputs | {ELAPSED: time}), system.shapes, strict=True)
        return lax.concatenate([xp.ravel(spread(rate, shape)) for rate, shape in traced], 0)

    def combined(weights: Array, stages: list[Traced]) -> Traced:
        first, *others = (lax.mul(weight, stage) for weight, stage in zip(weights, stages, strict=True) if weight)
        return sum(others, first)

    def advance(carry: tuple[_Place, Traced]) -> tuple[_Place, Traced]:
        at, solution = carry
        target, stages = lax.dynamic_index_in_dim(times, at.goal, keepdims=False), [at.rate]
        tried = _step_towards(xp, system.system, coefficients, at, target, span)
        step = tried.length
        for when, weights in zip(_WHEN, _WEIGHTS, strict=True):
            state = at.state + step * combined(weights, stages)
            stages.append(rates(at.time + when * step, state))
        error = step * combined(_ERROR, [stage[:size] for stage in stages])
        moved, arrived = _moved(xp, control, at, target, span, (tried, state, stages[6], error))
        if system.system.pulses:
            given = lax.dynamic_index_in_dim(doses, at.goal, 1, keepdims=False) * arrived
            moved = _dosed(xp, system, coefficients, moved, given)
            moved = moved._replace(rate=rates(moved.time, moved.state))
        # The step that arrives is the last to write in this row.
        return moved, lax.dynamic_update_index_in_dim(solution, state[kept:], at.goal, 0)

    state, zero = xp.concatenate([values[:size], system.seeds]), xp.zeros(())
    rows = spread(state[kept:], (len(times), len(state) - kept))
    state = system.after_doses(state, doses[:, 0], coefficients)
    start = _Place(zero, _FIRST * span, state, rates(zero, state), xp.abs(state[:size]), xp.ones((), np.int32), zero)
    end, solution = lax.while_loop(lambda carry: _goes_on(control, carry[0], span), advance, (start, rows))
    return xp.where((end.time < span) & (xp.arange(len(times))[:, None] >= end.goal), np.nan, solution)
