"""Checking, at a posterior's draws, that the solver of its differential equations was good enough."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.ir.nodes import Solution
from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.messages import of_equations as say
from bayesdsl.compiler.transform.natural import natural_log_density
from bayesdsl.graph.backends.plan import evaluate
from bayesdsl.graph.ode.solutions import QUICK, solutions_under, with_control

_SPREAD, _EXTREME = 48, 24
# An error in the log density that varies by more than this from draw to draw would move a mean by that share of an sd.
_MOST_ERROR = 0.05


def has_equations(program: Program) -> bool:
    return bool(program.ir.find(Solution))


def check_solver(program: Program, draws: Mapping[str, np.ndarray], for_error: bool = True) -> None:
    """Raises an error if the solver held the sampler back, or was too inexact at the draws.

    A sampler cannot go where the solver gives up. If no draw needs half its steps, it was not held back.
    """
    if not has_equations(program):
        return
    variables = program.variable_draws(draws)
    flat = np.hstack([x.reshape(len(x), -1) for x in sorted(variables.values(), key=np.size)])[:, :_EXTREME]
    chosen = np.unique([*np.linspace(0, len(flat) - 1, _SPREAD).astype(int), *flat.argmin(0), *flat.argmax(0)])
    variables = {key: x[chosen] for key, x in variables.items()}
    density = natural_log_density(program)
    if not (solutions := solutions_under([density])):
        return
    hurried = replace(QUICK, most_steps=QUICK.most_steps // 2)
    for node in solutions:
        in_a_hurry = evaluate([with_control(node, hurried)], variables, len(chosen))[0]
        if (lost := np.isnan(in_a_hurry).reshape(len(in_a_hurry), -1).any(1)).any():
            # One that has no solution at all is truly impossible.
            again = evaluate([node], {key: x[lost][:4] for key, x in variables.items()}, min(lost.sum(), 4))[0]
            if np.isfinite(again).reshape(len(again), -1).all(1).any():
                raise node.attr.refusal
    if for_error:
        with np.errstate(invalid="ignore"):
            errors = np.subtract(*evaluate([density, with_control(density, QUICK)], variables, len(chosen)))
        if np.isfinite(errors).any() and errors[np.isfinite(errors)].std() > _MOST_ERROR:
            raise say.too_inexact(solutions[0].attr.refusal.span)
