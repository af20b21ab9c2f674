"""What the outcomes that are observed in new rows say about later steps, and about new groups' discrete unknowns."""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.model import Line
from bayesdsl.compiler.ir.outcomes import outcomes_of
from bayesdsl.compiler.lower.calendar import Calendar
from bayesdsl.compiler.lower.program import Program, Variable
from bayesdsl.compiler.lower.simulate import Simulation
from bayesdsl.compiler.lower.terms import bind_term
from bayesdsl.compiler.lower.values import by_row
from bayesdsl.compiler.messages import of_new_data as say
from bayesdsl.compiler.query.binder import QueryBinder
from bayesdsl.compiler.query.measurements import latents_under
from bayesdsl.compiler.query.steps import kept_cells
from bayesdsl.compiler.transform.discrete.backward import draw_states
from bayesdsl.compiler.transform.discrete.cutoffs import far_enough, open_counts
from bayesdsl.compiler.transform.discrete.marginal import Summing, log_total
from bayesdsl.compiler.transform.discrete.states import is_discrete
from bayesdsl.compiler.transform.natural import natural_log_density
from bayesdsl.errors import Span
from bayesdsl.graph.backends.plan import evaluate
from bayesdsl.graph.node import Node

Array = np.ndarray


@dataclass(frozen=True, eq=False)
class Filtering:
    """The fresh variables behind the observed rows, all discrete or all continuous, with those rows' terms."""

    program: Program
    span: Span

    @property
    def variables(self) -> list[Variable]:
        return self.program.variables

    @property
    def is_discrete(self) -> bool:
        return is_discrete(self.variables[0])

    def log_density(self) -> Node:
        return natural_log_density(self.program)

    @functools.cached_property
    def _summing(self) -> Summing:
        return Summing(self.program)

    def discrete_draws(self, draws: Mapping[str, Array], count: int, rng: np.random.Generator) -> dict[str, Array]:
        """Exact draws, by key."""
        summing = Summing(far_enough(self.program, draws, count)) if open_counts(self.program) else self._summing
        stages = summing.stages(summing.factors)
        if not np.isfinite(evaluate([log_total(stages)], draws, count)[0]).all():
            raise say.impossible_observation(self.span)
        return draw_states(stages, summing.states, draws, count, rng)


def filtering(
    program: Program, binder: QueryBinder, observed: Collection[str], asked: Sequence[Expr]
) -> Filtering | None:
    """Finds the fresh unknowns that the observed rows inform jointly, as the later steps of a series are.

    None if the unknowns that matter can be taken one row or one group at a time, as `measurements` does.
    """
    model, wanted = binder.model, latents_under(binder.model, asked)
    lines = list(dict.fromkeys(target.line for name in sorted(observed) for target in outcomes_of(model)[name]))
    latents = latents_under(model, [line.density for line in lines])
    shared = {x.names[0] for x, dim in latents.items() if not dim.follows_data} & program.parameters.keys()
    is_discrete_shared = any(map(program.ir.is_whole, shared))
    states = [name for line in lines for name in shared if _reads_new_state(binder, line, name)]
    if not (states or is_discrete_shared) or latents.keys().isdisjoint(wanted):
        return None
    single = [line for line in lines if len(line.targets) == 1]
    terms = [bind_term(binder, line, ~by_row(np.isnan(binder.value(line.value).node.value))) for line in single]
    terms = [term for term in terms if term.shape[0]]
    behind = Simulation([node for term in terms for node in term.nodes()], binder.variables).order
    observed_program = replace(program, variables=behind, terms=terms, ir=model)
    observed_program.terms += observed_program.rules
    is_summable = all(map(is_discrete, behind))
    is_smooth = bool(states) and not any(is_discrete(v) or v.structure for v in behind)
    if behind and len(single) == len(lines) and (is_summable or is_smooth):
        return Filtering(observed_program, lines[0].span)
    for name in (*states, *(v.names[0] for v in behind if v.stepping and is_discrete(v))):
        raise say.cannot_inform(lines[0].span, name)
    return None


def _reads_new_state(binder: QueryBinder, line: Line, name: str) -> bool:
    """Whether a line has an observed row at a step of a continuous sequence that the question draws."""
    model = binder.model
    if name not in model.sequences or model.is_whole(name):
        return False
    if name not in {x.names[0] for x in latents_under(model, [line.density])}:
        return False
    grid, seen = model.sequences[name].grid, binder.value(line.value).node
    rows = ~by_row(np.isnan(seen.value)) if seen.known else np.array(True)
    if line.batch[:1] == model.sites[grid.clock.time].dims:
        rows = rows & ~kept_cells(binder, name)[Calendar(binder.dim(grid)).cells_of_rows(binder)]
    return bool(rows.any())
