"""Rewrites that change what names stand for: given draws, values that are set, and new rows or groups."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TypeVar

from bayesdsl.compiler.ir.dims import Dim
from bayesdsl.compiler.ir.expr import Expr, rewrite, with_args
from bayesdsl.compiler.ir.model import ModelIR, Site
from bayesdsl.compiler.ir.nodes import Data, Given, Ref, Refused
from bayesdsl.compiler.ir.outcomes import causes
from bayesdsl.compiler.lower.values import Value
from bayesdsl.compiler.messages import of_new_data as say
from bayesdsl.compiler.query.model import Extended, GivenSites, PartlyRedrawn, RewrittenModel
from bayesdsl.compiler.query.new_sites import is_process
from bayesdsl.errors import BayesError
from bayesdsl.graph.node import ordered

Model = TypeVar("Model", bound=ModelIR)


def with_bodies(model: Model, bodies: Mapping[str, Expr]) -> Model:
    changed = {name: replace(model.sites[name], body=body) for name, body in bodies.items()}
    return replace(model, sites={**model.sites, **changed}) if changed else model


def refusal(like: Expr, error: BayesError) -> Expr:
    return Refused(
        error=error, dims=like.dims, kind=like.kind, span=like.span, is_data=like.is_data, is_text=like.is_text
    )


def intervene(model: Model, names: Collection[str]) -> Model:
    """Each of these is now a column of the new data, whatever gave it its value before."""
    uses = [model.sites[name].use() for name in names]
    return with_bodies(
        model, {x.name: Data(name=x.name, dims=x.dims, kind=x.kind, span=x.span, is_text=x.is_text) for x in uses}
    )


def with_expressions(model: Model, expressions: Mapping[str, Expr]) -> Model:
    """Each of these names is now an expression, in which all of them stand for what they were before."""

    def as_before(expr: Expr, args: tuple[Expr, ...]) -> Expr:
        if isinstance(expr, Ref) and expr.name in expressions:
            return model.sites[expr.name].body
        return expr if expr.is_frozen else with_args(expr, args)

    done = rewrite(list(expressions.values()), as_before)
    return with_bodies(model, {name: done[x] for name, x in expressions.items()})


def downstream(model: ModelIR, names: Collection[str]) -> set[str]:
    """The names that depend on these, however indirectly."""
    effects: dict[str, list[str]] = {}
    for name, parents in causes(model).items():
        for parent in parents:
            effects.setdefault(parent, []).append(name)
    return set(ordered(names, lambda name: effects.get(name, ()))) - set(names)


def with_draws(model: RewrittenModel, given: Mapping[str, Value]) -> RewrittenModel:
    """The draws of these parameters are given. What they lack, for a new group or a new row, is drawn afresh."""
    bodies = {}
    for site in (model.sites[name] for name in model.named("parameter")):
        if isinstance(site.body, Data):
            continue
        name, resized = site.name, [dim for dim in site.dims if dim in model.resized]
        body = _drawn_anew(model, site, resized, name in given) if resized else site.body
        if name in given and not any(dim.follows_data for dim in resized):
            # Copies of its dimensions keep their fitted sizes.
            dims = tuple(replace(dim) if dim in resized else dim for dim in site.dims)
            kind, span = site.body.kind, site.span
            draws = Given(
                name=name, is_whole=model.is_whole(name), exists=given[name].exists, dims=dims, kind=kind, span=span
            )
            if site.scan and (resized or name in model.redrawn_from):
                body = PartlyRedrawn(name=name, args=(draws, body), dims=site.dims, kind=kind, span=span)
            elif resized and is_process(body):
                body = GivenSites(args=(draws, body, *body.args), dims=site.dims, kind=kind, span=span)
            else:
                body = Extended(args=(draws, body), dims=site.dims, kind=kind, span=span) if resized else draws
        bodies[name] = body
    return with_bodies(model, bodies)


def _drawn_anew(model: ModelIR, site: Site, resized: list[Dim], is_given: bool) -> Expr:
    for unknown in () if is_process(site.body) else model.unknowns(site.name):
        rank = max(unknown.law.form.family.support.rank if unknown.law else 0, bool(unknown.structure))
        is_kept = is_given and not resized[0].follows_data
        if unknown.position is not None or (rank and is_kept and unknown.dims[-1] in resized):
            return refusal(site.body, say.cannot_add_group(site.name, site.span, unknown.position is None))
    return site.body
