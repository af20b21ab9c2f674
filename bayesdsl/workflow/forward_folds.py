"""The folds of a model with sequences. Neighbouring steps give one another away, so a fold never sees the future."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayesdsl.compiler.ir.dims import Dim
from bayesdsl.compiler.lower.calendar import step_numbers
from bayesdsl.compiler.lower.program import Program, Term
from bayesdsl.data.columns import Column
from bayesdsl.errors import BayesError
from bayesdsl.posterior.fitted import Fitted
from bayesdsl.posterior.pointwise import Observations, chosen_observations
from bayesdsl.posterior.scores.criteria import OutcomeNames
from bayesdsl.workflow.folds import Fold

Array = np.ndarray


def _grids_behind(program: Program, terms: Sequence[Term]) -> list[Dim]:
    """The grids that tie an outcome's rows together, with the groups where they have any."""
    model = program.ir
    sides = [part for term in terms for part in term.line.right_side()]
    reached = model.reach(sides, "definition", "parameter") if model.sequences else {}
    tied = [*reached, *(term.outcome or "" for term in terms)]
    return list(dict.fromkeys(model.sequences[name].grid for name in tied if name in model.sequences))


def _is_of_rows(program: Program, column: str, terms: Sequence[Term]) -> bool:
    return all(term.line.batch[:1] == program.ir.sites[column].dims for term in terms)


def _terms(chosen: Sequence[Observations]) -> list[Term]:
    return [term for own in chosen for term in own.terms]


def _are_tied(chosen: Sequence[Observations], steps: Array) -> bool:
    """Whether rows at different steps are scored together, as those that share a discrete unknown are."""
    return any(own.units and np.any(steps[own.units.first] != steps) for own in chosen)


def _keeps_series_whole(program: Program, chosen: Sequence[Observations], labels: Column | None) -> bool:
    """Whether folds that are made of these labels, or of the outcomes' own units, never split a sequence."""
    if labels is not None:
        units = [labels.values]
    else:
        units = [own.units.first if own.units else np.arange(own.terms[0].length) for own in chosen]
    for clock in (grid.clock for grid in _grids_behind(program, _terms(chosen))):
        if not clock.group or not _is_of_rows(program, clock.group, _terms(chosen)):
            return False
        _, first, groups = np.unique(program.column(clock.group).values, return_index=True, return_inverse=True)
        if any(np.any(own != own[first[groups]]) for own in units):
            return False
    return True


def _steps(program: Program, chosen: Sequence[Observations], is_grouped: bool) -> Array:
    grid, *others = _grids_behind(program, _terms(chosen))
    clock = grid.clock
    if is_grouped:
        problem = f"these groups split a sequence, so a fit would see the future of the '{clock.time}' that it predicts"
        raise BayesError(problem, hint="leave out group=, and kfold leaves out the future")
    if any(other.clock.time != clock.time for other in others) or not _is_of_rows(program, clock.time, _terms(chosen)):
        problem = f"kfold must leave out the future, but '{clock.time}' does not give the one time of every row"
        raise BayesError(problem, hint="choose one outcome with outcome=, or use psis")
    if _are_tied(chosen, steps := step_numbers(program.column(clock.time), grid.timing.levels)):
        hint = f"leave out whole series with group='{clock.group}'" if clock.group else "use psis"
        raise BayesError("discrete unknowns tie the rows together, so their future cannot be left out", hint=hint)
    return steps


def has_sequence(fit: Fitted, outcome: OutcomeNames) -> bool:
    return bool(_grids_behind(fit.program, _terms(chosen_observations(fit.program, outcome))))


def steps_to_leave_out(
    fits: Sequence[Fitted], outcome: OutcomeNames, rows: Array, labels: Column | None
) -> Array | None:
    """The step of each row of the data, if any of the fits needs folds that leave out the future."""
    steps_by_fit, each = [], [chosen_observations(fit.program, outcome) for fit in fits]
    if len({chosen[0].terms[0].length for chosen in each}) > 1:
        raise BayesError("fits of different tables cannot have the same folds", hint="fit both to the same table")
    for fit, chosen in zip(fits, each, strict=True):
        if not _keeps_series_whole(fit.program, chosen, labels):
            steps_by_fit.append(_steps(fit.program, chosen, labels is not None))
    if steps_by_fit and _are_tied(each[0], steps_by_fit[0]):
        raise BayesError("rows that share a discrete unknown cannot be put in folds by their time", hint="use psis")
    if len({np.unique(steps[rows], return_inverse=True)[1].tobytes() for steps in steps_by_fit}) > 1:
        raise BayesError("the fits order their rows by different times, so no folds suit both", hint="use psis")
    return steps_by_fit[0] if steps_by_fit else None


def _timed_lines(program: Program, chosen: Sequence[Observations]) -> list[int]:
    """The places of the lines about data that have the outcome's rows, and so its future."""
    terms, lines = _terms(chosen), program.ir.lines
    grids, batch = set(_grids_behind(program, terms)), terms[0].line.batch[:1]
    for term in (term for term in program.terms if term.line.involves_data and term.line.batch[:1] != batch):
        if grids.intersection(_grids_behind(program, [term])):
            problem = f"'{term.line.value.span.text}' is not in the rows of '{chosen[0].name}'"
            hint = "put both in one table, with missing values where one was not measured, or use psis"
            raise BayesError(f"{problem}, so a fold cannot leave out its future", term.line.span, hint)
    return [place for place, line in enumerate(lines) if line.involves_data and line.batch[:1] == batch]


def forward_folds(
    program: Program, chosen: Sequence[Observations], rows: Array, steps: Array, k: int | None
) -> list[Fold]:
    """The steps are cut into k + 1 blocks, and each but the first is a fold. No outcome is seen from its start on."""
    distinct, lines, folds = np.unique(steps[rows]), _timed_lines(program, chosen), []
    if len(distinct) <= (k := k or max(1, min(10, len(distinct) - 1))):
        raise BayesError(f"{k} folds need {k + 1} steps that are scored, and there are {len(distinct)}", hint="lower k")
    for block in np.array_split(distinct, k + 1)[1:]:
        scored, future = rows[np.isin(steps[rows], block)], dict.fromkeys(lines, np.flatnonzero(steps >= block[0]))
        folds.append(Fold([own.name for own in chosen], scored, np.ones(len(scored)), future))
    return folds
