"""Rewrites that change what names stand for: given draws, values that are set, and new rows or groups."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

from bayesdsl.compiler.ir import expr as ops
from bayesdsl.compiler.ir.dims import Dim
from bayesdsl.compiler.ir.expr import Expr, Operator, subexpressions
from bayesdsl.compiler.ir.outcomes import causes
from bayesdsl.compiler.ir.sites import ModelIR, Site
from bayesdsl.compiler.messages import of_new_data as say
from bayesdsl.compiler.query.new_sites import GIVEN_SITES, is_process
from bayesdsl.errors import BayesError
from bayesdsl.graph import arrays
from bayesdsl.graph.node import Node, ordered


def with_bodies(model: ModelIR, bodies: Mapping[str, Expr]) -> ModelIR:
    changed = {name: replace(model.sites[name], body=body) for name, body in bodies.items()}
    return replace(model, sites={**model.sites, **changed}) if changed else model


def refusal(like: Expr, error: BayesError) -> Expr:
    return replace(like, op=ops.REFUSED, args=(), attr=error, mixes=(), lifted=())


def intervene(model: ModelIR, names: Collection[str]) -> ModelIR:
    """Each of these is now a column of the new data, whatever gave it its value before."""
    sites = [model.sites[name] for name in names]
    return with_bodies(model, {x.name: replace(x.use(), op=ops.COLUMN, is_data=True) for x in sites})


def with_expressions(model: ModelIR, expressions: Mapping[str, Expr]) -> ModelIR:
    """Each of these names is now an expression, in which all of them stand for what they were before."""
    done: dict[Expr, Expr] = {}
    for x in subexpressions(expressions.values()):
        was_set = x.op is ops.SITE and x.attr in expressions
        done[x] = model.sites[x.attr].body if was_set else replace(x, args=tuple(done.get(arg, arg) for arg in x.args))
    return with_bodies(model, {name: done[x] for name, x in expressions.items()})


def downstream(model: ModelIR, names: Collection[str]) -> set[str]:
    """The names that depend on these, however indirectly."""
    effects: dict[str, list[str]] = {}
    for name, parents in causes(model).items():
        # A row's time and group only say where to look in a sequence, which is the same whichever are asked for.
        series = model.sequences.get(name)
        places = series.clock if series and series.role != "observed" else ()
        for parent in (parent for parent in parents if parent not in places):
            effects.setdefault(parent, []).append(name)
    return set(ordered(names, lambda name: effects.get(name, ()))) - set(names)


def is_whole(model: ModelIR, name: str) -> bool:
    laws = [x.args[0].attr for x in model.unknowns(name) if x.args and x.args[0].op is ops.LAW]
    series = model.sequences.get(name)
    laws += [rule.right.attr for rule in series.rules] if series and series.role == "parameter" else []
    fills_gaps = any(x.attr.whole for x in model.unknowns(name))
    return fills_gaps or (bool(laws) and all(law.form.family.support.whole for law in laws))


def with_draws(model: ModelIR, names: Collection[str]) -> ModelIR:
    """The draws of these parameters are given. What they lack, for a new group or a new row, is drawn afresh."""
    bodies = {}
    for site in (model.sites[name] for name in model.named("parameter")):
        if site.body.op is ops.COLUMN:
            continue
        resized = [dim for dim in site.dims if dim in model.resized]
        drawn = _drawn_anew(model, site, resized, site.name in names) if resized else site.body
        if site.name in names and not any(dim.follows_data for dim in resized):
            # Copies of its dimensions keep their fitted sizes.
            dims = tuple(replace(dim) if dim in resized else dim for dim in site.dims)
            given = Expr(
                ops.GIVEN, (), dims, site.span, (site.name, is_whole(model, site.name)), across=site.body.across
            )
            if site.name in model.reopened:
                drawn = replace(given, op=REOPENED, args=(given, drawn), dims=site.dims, attr=site.name)
            elif resized:
                op, args = (GIVEN_SITES, drawn.args) if is_process(drawn) else (_EXTENDED, ())
                drawn = replace(given, op=op, args=(given, drawn, *args), dims=site.dims, attr=None)
            else:
                drawn = given
        bodies[site.name] = drawn
    return with_bodies(model, bodies)


def _drawn_anew(model: ModelIR, site: Site, resized: list[Dim], is_given: bool) -> Expr:
    for unknown in () if is_process(site.body) else model.unknowns(site.name):
        law = unknown.args[0].attr if unknown.args and unknown.args[0].op is ops.LAW else None
        joint = unknown.attr.structure or (law and law.form.family.support.rank)
        kept = is_given and not resized[0].follows_data
        if unknown.attr.position is not None or (joint and kept and unknown.dims[-1] in resized):
            return refusal(site.body, say.cannot_add_group(site.name, site.span, unknown.attr.position is None))
    return site.body


def _extended(given: Node, drawn: Node) -> Node:
    """Fresh draws for the new labels, and the given ones for the rest."""
    for axis, size in enumerate(drawn.shape):
        if size > given.shape[axis]:
            fresh = arrays.part(drawn, given.shape[axis], size, axis)
            fresh = arrays.part(fresh, 0, given.shape[1], 1) if axis == 0 and drawn.ndim == 2 else fresh
            given = arrays.concat([given, fresh], axis)
    return given


_EXTENDED = Operator("extended", _extended)
# A sequence from its given draws, and from fresh ones in the cells that are not kept.
REOPENED = Operator("reopened")
