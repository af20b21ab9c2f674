"""Recursive definitions in a long forecast.

One that feeds a simulated sequence and is fed by it would be solved from its start at every step. So its later cells
become a variable with no noise, which is drawn step by step with that sequence.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.nodes import Law, Rule, Scan
from bayesdsl.compiler.ir.outcomes import causes
from bayesdsl.compiler.query.model import AsFitted, PartlyRedrawn, RewrittenModel
from bayesdsl.compiler.query.substitutes import with_bodies
from bayesdsl.distributions.transport import CERTAIN
from bayesdsl.graph.node import ordered

# With fewer new steps than this, solving it again each time is the quicker.
_FEWEST_STEPS = 10


def recursions_to_step(model: RewrittenModel, simulated: Collection[str]) -> list[str]:
    """`simulated` are the outcomes that the rows lack."""
    scans = {x: scan for x, scan in model.sequences.items() if scan.block and model.sites[x].body is scan}
    times = {x: scan.grid.factors[-1] for x, scan in scans.items()}
    long = [x for x, time in times.items() if model.resized.get(time, time).size >= time.size + _FEWEST_STEPS]
    if not long or model.intervened:
        return []
    drawn = {x for x, scan in model.sequences.items() if scan.role == "parameter" or x in simulated}
    parents = causes(model)
    for name, scan in model.sequences.items():
        parents[name] = [*parents[name], *model.reach([scan])]
    behind = {name: set(ordered(parents[name], lambda x: parents.get(x, ()))) for name in (*long, *drawn)}
    return [name for name in long if any(name in behind[other] for other in drawn & behind[name])]


def with_stepped_recursions(model: RewrittenModel, names: Collection[str]) -> RewrittenModel:
    return with_bodies(model, {name: _stepped(model.sequences[name]) for name in names})


def _stepped(scan: Scan) -> Expr:
    rules = tuple(_certain(x) if isinstance(x, Rule) and not x.is_start else x for x in scan.args)
    # Copies of its dimensions keep their fitted sizes.
    fitted = AsFitted(name=scan.name, dims=tuple(map(replace, scan.dims)), span=scan.span)
    later = replace(scan, args=rules, role="parameter")
    return PartlyRedrawn(name=scan.name, args=(fitted, later), dims=scan.dims, kind=scan.kind, span=scan.span)


def _certain(rule: Rule) -> Rule:
    law = Law(function="<-", form=CERTAIN, subject=rule.span, args=(rule.right,), dims=rule.dims, span=rule.span)
    return replace(rule, args=(law, rule.condition))
