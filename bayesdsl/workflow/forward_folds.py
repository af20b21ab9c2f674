"""The folds of a model with sequences. Neighbouring steps give one another away, so a fold never sees the future."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayesdsl.compiler.ir.dims import Dim
from bayesdsl.compiler.lower.calendar import step_numbers
from bayesdsl.compiler.lower.program import Program
from bayesdsl.data.columns import Column
from bayesdsl.errors import BayesError
from bayesdsl.posterior.pointwise import Observations

Array = np.ndarray


def grids_behind(program: Program, chosen: Sequence[Observations]) -> list[Dim]:
    """The grids that tie an outcome's rows together, with the groups where they have any."""
    model = program.ir
    sides = [part for own in chosen for term in own.terms for part in term.line.right_side()]
    reached = model.reach(sides, "definition", "parameter") if model.sequences else {}
    tied = [*reached, *(own.name for own in chosen)]
    return list(dict.fromkeys(model.sequences[name].grid for name in tied if name in model.sequences))


def _is_of_rows(program: Program, column: str, chosen: Sequence[Observations]) -> bool:
    return all(term.line.batch[:1] == program.ir.sites[column].dims for own in chosen for term in own.terms)


def keeps_series_whole(program: Program, chosen: Sequence[Observations], labels: Column | None) -> bool:
    """Whether folds that are made of these labels, or of the outcomes' own units, never split a sequence."""
    if labels is not None:
        units = [labels.values]
    else:
        units = [own.units.first if own.units else np.arange(own.terms[0].length) for own in chosen]
    for clock in (grid.clock for grid in grids_behind(program, chosen)):
        if not clock.group or not _is_of_rows(program, clock.group, chosen):
            return False
        _, first, groups = np.unique(program.column(clock.group).values, return_index=True, return_inverse=True)
        if any(np.any(own != own[first[groups]]) for own in units):
            return False
    return True


def forward_folds(
    program: Program, chosen: Sequence[Observations], rows: Array, k: int | None, is_grouped: bool
) -> list[tuple[Array, Array]]:
    """The steps are cut into k + 1 blocks. For each but the first: its rows, and those with all the later ones."""
    grid, *others = grids_behind(program, chosen)
    clock = grid.clock
    hint = f"leave out whole series with group='{clock.group}'" if clock.group else "use psis"
    if is_grouped:
        problem = f"these groups split a sequence, so a fit would see the future of the '{clock.time}' that it predicts"
        raise BayesError(problem, hint="leave out group=, and kfold leaves out the future")
    if any(own.units for own in chosen):
        raise BayesError("a hidden chain ties all the rows together, so its future cannot be left out", hint=hint)
    if any(other.clock.time != clock.time for other in others) or not _is_of_rows(program, clock.time, chosen):
        problem = f"kfold must leave out the future, but '{clock.time}' does not give the one time of every row"
        raise BayesError(problem, hint="choose one outcome with outcome=, or use psis")
    steps = step_numbers(program.column(clock.time), grid.timing.levels)
    distinct = np.unique(steps[rows])
    if len(distinct) <= (k := k or max(1, min(10, len(distinct) - 1))):
        raise BayesError(f"{k} folds need {k + 1} steps that are scored, and there are {len(distinct)}", hint="lower k")
    blocks = np.array_split(distinct, k + 1)[1:]
    return [(rows[np.isin(steps[rows], block)], rows[steps[rows] >= block[0]]) for block in blocks]
