"""Whether today's compiler reads a saved model as it was read when it was fitted."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.transform.discrete.marginal import continuous
from bayesdsl.compiler.transform.natural import natural_log_density
from bayesdsl.errors import BayesError, listing
from bayesdsl.graph.backends.plan import evaluate
from bayesdsl.posterior.io.contents import ChangedMeaning, Check, Contents
from bayesdsl.posterior.outputs import Named, Outputs
from bayesdsl.posterior.representations import Gaussian, Posterior, described_by

_CHECKED_DRAWS = 4
# Another machine, or another solver of equations, may differ by this much. A change so small moves no posterior.
_ABSOLUTE, _RELATIVE = 1e-3, 1e-7
# The error allowed in a reported definition, as a share of its largest value.
_DEFINITION_SHARE = 1e-4


def _checked_program(posterior: Posterior, program: Program) -> Program:
    """A Gaussian describes the model with its discrete unknowns summed out."""
    return continuous(program) if isinstance(posterior, Gaussian) else program


def _evaluated(program: Program, draws: Mapping[str, np.ndarray]) -> Check:
    parameters = {name: draws[name] for name in program.parameters}
    reported = {name: value.node for name, value in program.outputs.items() if name not in parameters}
    nodes, count = [natural_log_density(program), *reported.values()], len(next(iter(parameters.values())))
    with np.errstate(all="ignore"):
        log_density, *values = evaluate(nodes, program.variable_draws(parameters), count)
    return Check(parameters | dict(zip(reported, values, strict=True)), log_density)


def _some_draws(posterior: Posterior, outputs: Outputs) -> Named:
    try:
        return posterior.draw(outputs, _CHECKED_DRAWS, np.random.default_rng(0))
    except BayesError:
        # Nearly all of a Gaussian may lie outside the parameters' ranges, and its mode never does.
        return outputs.unflatten(posterior.mean(outputs)[None])


def make_check(posterior: Posterior, program: Program) -> Check | None:
    """The check that is saved with a fit, or None if its density cannot be had at its own draws."""
    program = _checked_program(posterior, program)
    try:
        return _evaluated(program, _some_draws(posterior, Outputs.of(program)))
    except BayesError:
        return None


def verify(contents: Contents) -> None:
    """Raises ChangedMeaning unless the model gives the outputs, and the values at its check, that were saved."""
    program, stored, check = contents.saved.program, contents.outputs, contents.check
    today = described_by(contents.posterior, Outputs.of(program))
    require_same_names([*stored.axes, *contents.derived], list(program.outputs))
    require_same_names(list(stored.axes), list(today.axes))
    if list(stored.free) != list(today.free):
        raise ChangedMeaning(f"its parameters were {listing(stored.free)}, and are now {listing(today.free)}")
    for name in stored.axes:
        is_same = [list(x.names()) for x in stored.axes[name]] == [list(x.names()) for x in today.axes[name]]
        if not is_same or not np.array_equal(stored.free.get(name, ()), today.free.get(name, ())):
            raise other_elements(name)
    if check:
        now = _evaluated(_checked_program(contents.posterior, program), check.draws)
        if not np.allclose(now.log_density, check.log_density, _RELATIVE, _ABSOLUTE, equal_nan=True):
            raise ChangedMeaning("its log density at the saved draws is not what it was")
        require_same_definitions(check.draws, now.draws)


def require_same_names(before: list[str], now: list[str]) -> None:
    if lost := [name for name in before if name not in now]:
        raise ChangedMeaning(f"it no longer has {listing(lost)}")
    if gained := [name for name in now if name not in before]:
        raise ChangedMeaning(f"it now has {listing(gained)} too")


def other_elements(name: str) -> ChangedMeaning:
    return ChangedMeaning(f"'{name}' now has other elements")


def require_same_definitions(before: Named, now: Named) -> None:
    """An element that had no value in a draw is not compared."""
    for name, values in now.items():
        if values.shape != before[name].shape:
            raise other_elements(name)
        known = np.isfinite(before[name])
        allowed = _DEFINITION_SHARE * np.abs(before[name][known]).max(initial=1e-8)
        if not np.allclose(values[known], before[name][known], 0, allowed):
            raise ChangedMeaning(f"'{name}' at the saved draws is not what it was")
