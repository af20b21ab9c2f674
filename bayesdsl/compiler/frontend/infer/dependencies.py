"""What each sequence reads of the others: their order within a step, their starts, and how far each must go."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from bayesdsl.compiler.ir.dims import Dim
from bayesdsl.compiler.ir.expr import Expr, subexpressions
from bayesdsl.compiler.ir.model import ModelIR
from bayesdsl.compiler.ir.nodes import Gather, Law, OnCells, Positions, Ref, Rule, Scan, Step
from bayesdsl.compiler.messages import of_time as say
from bayesdsl.data.columns import Column
from bayesdsl.errors import Span
from bayesdsl.graph.analysis.cycles import cycles
from bayesdsl.graph.node import ordered


class Read(NamedTuple):
    """One use of a sequence or a column, and how many steps back it looks."""

    name: str
    # None if it is not a fixed number of steps back.
    back: int | None
    span: Span
    # The grid on which a column is read; None for anything else.
    grid: Dim | None = None
    # Whether each group reads only itself.
    is_own_group: bool = True


def _step_of(expr: Expr) -> Step | None:
    """The time's subscript, if the expression is a lookup by one."""
    return next((x for x in expr.args[1:] if isinstance(x, Step)), None) if isinstance(expr, Gather) else None


def _is_own_group(lookup: Gather) -> bool:
    """Whether each group's subscript is that group's own index."""
    step = _step_of(lookup)
    groups = lookup.args[1 : lookup.args.index(step)] if step else ()
    if not step or len(groups) < lookup.axes[len(groups)]:
        return False
    labels = [(x.args[0], x.searched) if isinstance(x, Positions) else (None, None) for x in groups]
    return all(isinstance(x, Ref | OnCells) and dim and x.name == dim.column for x, dim in labels)


def _reads(model: ModelIR, roots: Iterable[Expr], through_rows: bool = False) -> Iterator[Read]:
    """Lists the sequences and columns that the expressions read.

    What lies behind an ordinary name is read whole; but with `through_rows`, a definition is as its body.
    """

    def further_back(back: int | None, step: Step) -> int | None:
        return back - step.offset if back is not None and step.is_shift else None

    def inputs(item: tuple[Expr, int | None]) -> Sequence[tuple[Expr, int | None]]:
        expr, back = item
        if step := _step_of(expr):
            base, reads = expr.args[0], [(arg, back) for arg in expr.args[1:]]
            if not isinstance(base, Ref):
                return [*reads, (base, further_back(back, step))]
            return reads if model.sites[base.name].scan else [*reads, (base, None)]
        if isinstance(expr, Ref) and not model.sites[expr.name].scan and not model.sites[expr.name].is_column:
            site = model.sites[expr.name]
            return [(site.body, back if through_rows and site.role == "definition" else None)]
        return [] if expr.is_frozen or isinstance(expr, OnCells) else [(arg, back) for arg in expr.args]

    starts: list[tuple[Expr, int | None]] = [(root, 0) for root in roots]
    for expr, back in ordered(starts, inputs):
        if isinstance(expr, Gather) and (step := _step_of(expr)) and isinstance(base := expr.args[0], Ref):
            yield Read(base.name, further_back(back, step), expr.span, is_own_group=_is_own_group(expr))
        elif isinstance(expr, OnCells) and expr.dims[0].is_timed and expr.name not in expr.dims[0].clock.names:
            yield Read(expr.name, back, expr.span, expr.dims[0])
        elif isinstance(expr, Ref) and (scan := model.sites[expr.name].scan) and scan.role != "observed":
            yield Read(expr.name, None, expr.span)


def _has_start(scan: Scan) -> bool:
    return any(rule.is_start for rule in scan.rules)


def columns_read(model: ModelIR, roots: Sequence[Expr]) -> dict[Dim, int]:
    """How far back the expressions look into the data, by grid: directly, or through definitions with no start."""
    furthest: dict[Dim, int] = {}
    pending = [(read, 0, frozenset[str]()) for read in _reads(model, roots, through_rows=True)]
    seen = set()
    for read, earlier, path in pending:
        scan = model.sites[read.name].scan
        if read.back is None or (key := (read.name, read.grid, earlier + read.back)) in seen:
            continue
        seen.add(key)
        if read.grid and earlier + read.back > 0:
            furthest[read.grid] = max(furthest.get(read.grid, 0), earlier + read.back)
        elif scan and scan.role == "definition" and not _has_start(scan) and read.name not in path:
            pending += [(x, earlier + read.back, path | {read.name}) for x in _reads(model, scan.rules)]
    return furthest


def order_sequences(model: ModelIR, table: Mapping[str, Column]) -> ModelIR:
    """The model with each `Scan` told its turn within a step, its block, its first step and how far it goes."""
    if not (scans := model.sequences):
        return model
    every = {name: list(_reads(model, scan.rules)) for name, scan in scans.items()}
    reads = {name: [x for x in its_reads if x.name in scans] for name, its_reads in every.items()}
    _refuse_reading_ahead(scans, reads)
    # A start may be an outcome's own value, as in level[1] <- y[1].
    given = {
        read: rule.steps
        for scan in scans.values()
        for rule in scan.rules
        for read in (_reads(model, [rule.right]) if rule.is_start and scan.role != "observed" else ())
        if read.grid and read.back == 0 and read.name in scans
    }
    now = {name: [x for x in its_reads if x.back == 0 and x not in given] for name, its_reads in reads.items()}
    if at_one_step := cycles(scans, lambda name: [x.name for x in now[name]]):
        name, cycle = next(iter(at_one_step.items()))
        raise say.same_step_cycle(next(x.span for x in now[name] if x.name in cycle), cycle, scans[name].grid.clock)
    order = ordered(scans, lambda name: [x.name for x in now[name]])
    blocks = cycles(order, lambda name: [x.name for x in reads[name] if scans[x.name].role == "definition"])
    firsts, through, sites = _firsts(model, every), _steps_needed(model), dict(model.sites)
    for turn, name in enumerate(order):
        scan, block = scans[name], tuple(blocks.get(name, ()))
        for other in block:
            if scans[other].grid is not scan.grid:
                raise say.different_clocks(
                    scan.rules[0].span, scan.grid.clock.written(name), scans[other].grid.clock.written(other)
                )
        for read in reads[name]:
            if read.name in block and not read.is_own_group:
                raise say.other_indexes(read.span, read.name, scan.grid.clock)
        if scan.role != "observed":
            _require_start(model, scan, firsts)
        scan = replace(
            scan, turn=turn, block=block, first=firsts[name], through=through.get(scan.grid.factors[-1], 0),
            reads_now=tuple(x.name for x in reads[name] if x.back == 0 and x.name in block),
            circular=tuple(step for read, steps in given.items() if read.name == name for step in steps),
        )  # fmt: skip
        sites[name] = replace(sites[name], scan=scan, body=sites[name].body if scan.role == "observed" else scan)
    return replace(model, sites=sites)


def _refuse_reading_ahead(scans: Mapping[str, Scan], reads: Mapping[str, list[Read]]) -> None:
    """Sequences that depend on one another must read each other a fixed number of steps back, on the same steps."""
    for name, cycle in cycles(scans, lambda name: [x.name for x in reads[name]]).items():
        grid, is_observed = scans[name].grid, all(scans[x].role == "observed" for x in cycle)
        for read in (x for x in reads[name] if x.name in cycle):
            other = scans[read.name].grid
            # Outcomes can be fitted whatever they read. Simulating them then checks the steps one by one.
            if read.back is None and not is_observed:
                raise say.uses_all_steps(read.span, name, read.name)
            if read.back is not None and read.back < 0:
                raise say.uses_future(read.span)
            if other.factors[-1] is not grid.factors[-1] or (other is not grid and read.grid):
                raise say.different_clocks(read.span, grid.clock.written(name), other.clock.written(read.name))


def _steps_needed(model: ModelIR) -> dict[Dim, int | None]:
    """For each time, the last step that the model needs of every group, beyond each one's own rows; None for all."""
    roots = [part for line in model.lines for part in line.parts()]
    roots += [site.use() for site in model.sites.values() if site.role == "parameter" or site.reported]
    used = [model.sites[name].body for name in model.reach(roots, "definition", "parameter")]
    expressions = subexpressions([*(part for line in model.lines for part in line.parts()), *used])
    last_steps: dict[Dim, int | None] = {}
    for expr in expressions:
        for base in (x for x in expr.args if isinstance(x, Ref)):
            scan = model.sites[base.name].scan
            if scan and scan.role != "observed" and len(scan.grid.factors) > 1:
                steps, step = scan.grid.factors[-1], _step_of(expr) if base is expr.args[0] else None
                is_own_row = isinstance(expr, Gather) and step and step.is_shift and _is_own_group(expr)
                needed = 0 if is_own_row else step.offset if step and not step.args else None
                before = last_steps.get(steps, 0)
                last_steps[steps] = None if needed is None or before is None else max(needed, before)
    return last_steps


def _earliest(reads: Iterable[Read], firsts: Mapping[str, int]) -> int:
    """The first step at which all of these exist."""
    known = [x for x in reads if x.back is not None]
    return max([0, *((x.back or 0) + (x.grid.timing.first_row if x.grid else firsts.get(x.name, 0)) for x in known)])


def _firsts(model: ModelIR, reads: Mapping[str, list[Read]]) -> dict[str, int]:
    """A definition with no start may begin late only because the data that it looks back at does."""
    firsts, latest = dict.fromkeys(model.sequences, 0), {}
    for name, scan in model.sequences.items():
        start = scan.grid.timing.first_row
        if scan.role == "definition" and _has_start(scan):
            firsts[name] = min(start, *(step for x in scan.rules if x.is_start for step in x.steps or [0]))
        elif scan.role == "definition":
            latest[name] = start + max(columns_read(model, scan.rules).values(), default=0)
    # One definition may wait for another, so it takes a round for each.
    for _ in latest:
        for name in latest:
            firsts[name] = min(latest[name], _earliest(reads[name], firsts))
    return firsts


def _likely_start(rule: Rule) -> str:
    law = rule.right
    if not isinstance(law, Law) or not (law.form.family.support.whole or law.form.family.support.rank):
        return "dnorm(0, 1)"
    if law.function != "dcategorical":
        return "dbern(0.5)" if law.function == "dbern" else f"{law.function}(...)"
    count = law.args[0].dims[-1].size
    return f"dcategorical(rep(1/{count}, {count}))"


def _require_start(model: ModelIR, scan: Scan, firsts: Mapping[str, int]) -> None:
    """Where a column gives each group its own start, a step that is missing is found when it is looked up."""
    if any(rule.is_start and not rule.steps for rule in scan.rules):
        return
    labels, started = scan.grid.factors[-1].names(), {step for rule in scan.rules for step in rule.steps}
    for rule in (rule for rule in scan.rules if not rule.is_start):
        reads = list(_reads(model, [rule.right]))
        earliest, first = min(len(labels), _earliest(reads, firsts)), firsts[scan.name]
        if not started and any(x.name == scan.name for x in reads):
            first = scan.grid.timing.first_row
            earliest = min(len(labels), first + max(x.back or 0 for x in reads))
        if absent := [labels[step] for step in range(first, earliest) if step not in started]:
            is_definition = scan.role == "definition"
            raise say.no_start(rule.span, scan.name, scan.grid.clock, absent, is_definition, _likely_start(rule))
