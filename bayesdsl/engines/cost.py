"""The work of one run of a plan in NumPy. Each call from Python counts as the arithmetic that it delays."""

from __future__ import annotations

import math
from dataclasses import dataclass

from bayesdsl.engines import tuning
from bayesdsl.graph.backends.plan import Plan
from bayesdsl.graph.op import OPS


def calls_of(plan: Plan) -> int:
    """Counts the NumPy calls in one run of a plan. A loop makes the calls of its body at every step."""
    return sum(
        step.attr.steps * calls_of(step.attr.body) if step.op == "loop" else 1 for step in plan.steps if step.inputs
    )


@dataclass(frozen=True)
class Cost:
    """What one run of a plan costs: its calls from Python, and its arithmetic."""

    calls: int
    # The arithmetic for each point, and that for each direction, which is the input "v".
    of_point: int
    of_direction: int
    # The elements in the largest array that each direction needs.
    widest: int

    @classmethod
    def of(cls, plan: Plan) -> Cost:
        if "v" not in plan.inputs:
            return cls(calls_of(plan), plan.work, 0, 1)
        directed, work, widest = {plan.inputs["v"]}, 0, 1
        for slot, step in enumerate(plan.steps):
            if not directed.isdisjoint(step.inputs):
                directed.add(slot)
                counted, size = OPS[step.op].work, math.prod(step.shape)
                work += counted(step.attr, step.shape, *(plan.steps[x].shape for x in step.inputs)) if counted else size
                widest = max(widest, size)
        return cls(calls_of(plan), plan.work - work, work, widest)

    def work(self, points: int, directions: int = 0) -> int:
        return tuning.CALL_WORK * self.calls + points * self.of_point + directions * self.of_direction
