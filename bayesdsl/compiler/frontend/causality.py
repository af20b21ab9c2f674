"""What each sequence reads of the others: their order within a step, and whether each has the start that it needs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from bayesdsl.compiler.ir.expr import LAW, SITE, SUMMARY, Expr
from bayesdsl.compiler.ir.sites import ModelIR
from bayesdsl.compiler.ir.timing import AT_STEP, CELL_LABEL, ON_CELLS, Clock, Rule, Series
from bayesdsl.compiler.messages import of_time as say
from bayesdsl.errors import Span
from bayesdsl.graph.node import ordered


class Read(NamedTuple):
    name: str
    # None if it is not a fixed number of steps back.
    back: int | None
    span: Span
    # The clock by which a column is read; None for anything else.
    column_clock: Clock | None = None


def _reads(model: ModelIR, roots: Iterable[Expr], through_rows: bool = False) -> Iterator[Read]:
    """What lies behind an ordinary name is read whole; but with `through_rows`, a definition is as its body."""

    def inputs(item: tuple[Expr, int | None]) -> Sequence[tuple[Expr, int | None]]:
        expr, back = item
        if expr.op is AT_STEP:
            own = None if back is None or expr.attr.fixed is not None else back + expr.attr.back
            return [(arg, back) for arg in expr.args[1:]] + [(expr.args[0], own)] * (expr.args[0].op is not SITE)
        if expr.op is SITE and expr.attr not in model.sequences and not model.sites[expr.attr].is_column:
            site = model.sites[expr.attr]
            return [(site.body, back if through_rows and site.role == "definition" else None)]
        return [] if expr.op in (SUMMARY, ON_CELLS, CELL_LABEL) else [(arg, back) for arg in expr.args]

    starts: list[tuple[Expr, int | None]] = [(root, 0) for root in roots]
    for expr, back in ordered(starts, inputs):
        if expr.op is AT_STEP and (base := expr.args[0]).op is SITE:
            yield Read(
                base.attr, None if back is None or expr.attr.fixed is not None else back + expr.attr.back, expr.span
            )
        if expr.op is AT_STEP and expr.args[0].op is SITE and expr.args[0].attr not in model.sequences:
            behind = _reads(model, [model.sites[expr.args[0].attr].body])
            yield from (read._replace(back=None) for read in behind)
        elif expr.op is ON_CELLS:
            yield Read(expr.attr[1], back, expr.span, expr.attr[0])
        elif expr.op is SITE and expr.attr in model.sequences and model.sequences[expr.attr].role != "observed":
            yield Read(expr.attr, None, expr.span)


def _has_start(series: Series) -> bool:
    return any(rule.steps for rule in series.rules)


def columns_read(model: ModelIR, roots: Sequence[Expr]) -> dict[Clock, int]:
    """How far back the expressions look into the data: directly, or through definitions that have no start."""
    found: dict[Clock, int] = {}
    pending = [(read, 0, frozenset[str]()) for read in _reads(model, roots, through_rows=True)]
    seen = set()
    for read, earlier, path in pending:
        series = model.sequences.get(read.name)
        if read.back is None or (key := (read.name, read.column_clock, earlier + read.back)) in seen:
            continue
        seen.add(key)
        if read.column_clock and earlier + read.back:
            found[read.column_clock] = max(found.get(read.column_clock, 0), earlier + read.back)
        elif series and series.role == "definition" and not _has_start(series) and read.name not in path:
            pending += [(x, earlier + read.back, path | {read.name}) for x in _reads(model, series.parts())]
    return found


def _cycle_of(name: str, parents: Callable[[str], Sequence[str]]) -> list[str]:
    return [other for other in ordered(parents(name), parents) if name in ordered(parents(other), parents)]


def in_causal_order(model: ModelIR, data_starts: Mapping[Clock, int]) -> ModelIR:
    """The model with each sequence after those that it reads at the same step, and with what each one reads."""
    sequences = model.sequences
    every = {name: list(_reads(model, series.parts())) for name, series in sequences.items()}
    reads = {name: [x for x in own if x.name in sequences] for name, own in every.items()}
    for name, series in sequences.items():
        cycle = _cycle_of(name, lambda name: [x.name for x in reads[name]])
        for read in (x for x in reads[name] if x.name in cycle):
            clock = sequences[read.name].clock
            if read.back is None:
                raise say.uses_all_steps(read.span, name, read.name)
            if clock.time != series.clock.time or (clock != series.clock and read.column_clock):
                raise say.different_clocks(read.span, series.clock.written(name), clock.written(read.name))

    # A start may be an outcome's own value, as in level[1] <- y[1].
    given = {
        read: rule.steps
        for series in sequences.values()
        for rule in series.rules
        for read in (_reads(model, [rule.right]) if rule.steps and series.role != "observed" else ())
        if read.column_clock and read.back == 0 and read.name in sequences
    }

    def same_step(name: str) -> list[str]:
        return [x.name for x in reads[name] if x.back == 0 and x not in given]

    def defining(name: str) -> list[str]:
        return [x.name for x in reads[name] if sequences[x.name].role == "definition"]

    for name in sequences:
        if cycle := _cycle_of(name, same_step):
            span = next(x.span for x in reads[name] if x.back == 0 and x.name in cycle)
            raise say.same_step_cycle(span, cycle, sequences[name].clock)
    order, firsts, found = ordered(sequences, same_step), _firsts(model, every, data_starts), {}
    for name in order:
        series = sequences[name]
        block = tuple(sorted(_cycle_of(name, defining), key=order.index)) if series.role == "definition" else ()
        for other in (x for x in block if sequences[x].clock != series.clock):
            raise say.different_clocks(
                series.rules[0].left, series.clock.written(name), sequences[other].clock.written(other)
            )
        own = tuple(dict.fromkeys((x.name, x.back) for x in every[name] if x.back is not None))
        circular = tuple(step for read, steps in given.items() if read.name == name for step in steps or ())
        found[name] = replace(series, reads=own, block=block, first=firsts[name], circular=circular)
        if series.role != "observed":
            _require_start(model, name, firsts, data_starts)
    return replace(model, sequences=found)


def _earliest(reads: Iterable[Read], firsts: Mapping[str, int], data_starts: Mapping[Clock, int]) -> int:
    """The first step at which all of these exist."""
    known = [x for x in reads if x.back is not None]
    return max(
        [
            0,
            *(
                (x.back or 0) + (data_starts[x.column_clock] if x.column_clock else firsts.get(x.name, 0))
                for x in known
            ),
        ]
    )


def _firsts(model: ModelIR, reads: Mapping[str, list[Read]], data_starts: Mapping[Clock, int]) -> dict[str, int]:
    """A definition with no start may begin late only because the data that it looks back at does."""
    firsts, latest = dict.fromkeys(model.sequences, 0), {}
    for name, series in model.sequences.items():
        start = data_starts[series.clock]
        if series.role == "definition" and _has_start(series):
            firsts[name] = min(start, *(step for rule in series.rules for step in rule.steps or ()))
        elif series.role == "definition":
            latest[name] = start + max(columns_read(model, series.parts()).values(), default=0)
    for name in [*latest] * len(latest):
        firsts[name] = min(latest[name], _earliest(reads[name], firsts, data_starts))
    return firsts


def _likely_start(rule: Rule) -> str:
    law = rule.right.attr if rule.right.op is LAW else None
    if not law or not law.form.family.support.whole:
        return "dnorm(0, 1)"
    if law.function != "dcategorical":
        return "dbern(0.5)" if law.function == "dbern" else f"{law.function}(...)"
    count = rule.right.args[0].dims[-1].size
    return f"dcategorical(rep(1/{count}, {count}))"


def _require_start(model: ModelIR, name: str, firsts: Mapping[str, int], data_starts: Mapping[Clock, int]) -> None:
    series = model.sequences[name]
    labels, started = model.grids[series.clock].steps.names(), {x for rule in series.rules for x in rule.steps or ()}
    is_definition = series.role == "definition"
    for rule in (rule for rule in series.rules if not rule.steps):
        reads = list(_reads(model, [rule.right]))
        earliest, first = min(len(labels), _earliest(reads, firsts, data_starts)), firsts[name]
        if not started and any(x.name == name for x in reads):
            first = data_starts[series.clock]
            earliest = min(len(labels), first + max(x.back or 0 for x in reads))
        if absent := [labels[step] for step in range(first, earliest) if step not in started]:
            raise say.no_start(rule.left, name, series.clock, absent, is_definition, _likely_start(rule))
