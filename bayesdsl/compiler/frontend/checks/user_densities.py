"""Checks, at some draws, that the model's distributions have a total of 1 and that their tails are right."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from bayesdsl.compiler.lower.assembly import bind_program
from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.messages import of_functions as say
from bayesdsl.distributions.user_defined.density import MOST_ERROR, TOTAL_HINT, Density
from bayesdsl.distributions.user_defined.family import log_tail
from bayesdsl.distributions.user_defined.quadrature import FOR_VALUES, Quadrature
from bayesdsl.distributions.user_defined.uses import Use, noting_uses
from bayesdsl.errors import BayesWarning
from bayesdsl.graph import arrays
from bayesdsl.graph.backends.plan import evaluate
from bayesdsl.graph.node import constant

Array = np.ndarray
Draws = Mapping[str, Array]

# The draws that are looked at, and the cases that are taken at random from all their rows.
_DRAWS, _CASES = 16, 48
# The log of a tail that is further out than this may have an error in proportion.
_FAR_TAIL = -30


@np.errstate(all="ignore")
def check_at_posterior(program: Program, draws: Draws) -> list[BayesWarning]:
    """A warning for each density whose total is not 1. For the others, it refuses a tail that is wrong."""
    cases, warnings = _cases(program, draws), dict[Density, BayesWarning]()
    for use, _, table in cases:
        if use.density not in warnings and (warning := _wrong_total(use.density, table, share=0)):
            warnings[use.density] = warning
    for use, x, table in cases:
        if use.upper is not None and use.density not in warnings:
            _check_tails(use.density, x, table, use.upper)
    return list(warnings.values())


@np.errstate(all="ignore")
def check_at_prior(program: Program, draws: Draws) -> BayesWarning | None:
    """A warning if a total is not 1 in most cases. A wide prior may reach a few arguments that the data rules out."""
    warnings = (_wrong_total(use.density, table, share=0.5) for use, _, table in _cases(program, draws))
    return next(filter(None, warnings), None)


def _uses(program: Program) -> list[Use]:
    with noting_uses() as uses:
        again = bind_program(program.ir, program.table, program.settings)
        for term in again.terms:
            term.density()
        for variable in again.variables:
            variable.distribution.log_density(variable.node)
    return uses


def _cases(program: Program, draws: Draws) -> list[tuple[Use, Array, Array]]:
    """For each use, values with their arguments: some from all over the draws and the data, and the most extreme."""
    cases, draws = [], program.variable_draws(draws)
    chosen = {name: x[np.linspace(0, len(x) - 1, _DRAWS).astype(int)] for name, x in draws.items()}
    for use in _uses(program):
        shape = np.broadcast_shapes(use.x.shape, *(x.shape for x in use.arguments))
        columns = evaluate([arrays.broadcast(x, shape) for x in (use.x, *use.arguments)], chosen, _DRAWS)
        table = np.column_stack([column.ravel() for column in columns])
        if len(table := table[np.isfinite(table[:, 0]) & ~np.isnan(table).any(1)]):
            spread = np.random.default_rng(0).integers(len(table), size=_CASES)
            table = np.unique(table[[*spread, *table.argmin(0), *table.argmax(0)]], axis=0)
            cases.append((use, table[:, 0], table[:, 1:]))
    return cases


def _wrong_total(density: Density, table: Array, share: float) -> BayesWarning | None:
    """A warning if the total is wrong in more than this share of the rows."""
    table = np.unique(table, axis=0)
    totals = Quadrature(density, table, FOR_VALUES, thorough=True).log_total
    # A row that the model never reads may have arguments that are out of range.
    errors = np.where(totals == -np.inf, 0, np.nan_to_num(np.abs(totals), nan=np.inf))
    if np.mean(errors >= MOST_ERROR) <= share:
        return None
    row = errors.argmax() if not share else np.argsort(errors)[len(errors) // 2]
    return say.total_is_not_one(density.wrong_total(table[row], totals[row]), density.span, TOTAL_HINT)


def _check_tails(density: Density, x: Array, table: Array, upper: bool) -> None:
    """Holds the tails that the engines use to adaptive quadrature."""
    low, high = density.range(table)
    ends = (x + density.whole, high) if upper else (low, x)
    true = Quadrature(density, table, FOR_VALUES, thorough=True, ends=ends).log_total
    used = log_tail(density, constant(x), upper, *map(constant, table.T)).value
    is_right = np.abs(used - true) < MOST_ERROR * np.maximum(true / _FAR_TAIL, 1)
    for row in np.flatnonzero(np.isfinite(true) & ~is_right):
        event = f"{'above' if upper else 'at or below'} {x[row]:.4g}{density.where(table[row])}"
        refusal = say.tails_disagree if density.below or density.above else say.too_uneven
        raise refusal(density.name, density.span, event, np.exp(true[row]), np.exp(used[row]))
