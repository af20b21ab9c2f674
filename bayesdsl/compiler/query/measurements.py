"""What the outcomes that are observed in new rows say about the unknowns that those rows draw afresh."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bayesdsl.compiler.ir.dims import Dim, shape_of
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.grouped import GroupStatistic
from bayesdsl.compiler.ir.model import Line, ModelIR
from bayesdsl.compiler.ir.nodes import Positions, Ref, Scan, Unknown
from bayesdsl.compiler.ir.outcomes import outcomes_of
from bayesdsl.compiler.lower.expressions.by_group import spans_units
from bayesdsl.compiler.lower.program import Variable
from bayesdsl.compiler.lower.terms import bind_term, on_rows, rows_where
from bayesdsl.compiler.lower.values import by_row
from bayesdsl.compiler.messages import of_new_data as say
from bayesdsl.compiler.query.binder import QueryBinder
from bayesdsl.compiler.query.model import RewrittenModel
from bayesdsl.compiler.query.other_outcomes import observed_patterns
from bayesdsl.compiler.query.simulation import residual_law, separate_means
from bayesdsl.distributions.multivariate import MULTI_NORMAL
from bayesdsl.errors import Span
from bayesdsl.graph import arrays
from bayesdsl.graph.node import Node, constant, ordered

Latent = Unknown | Scan


@dataclass(frozen=True)
class Measured:
    """Unknowns with an element for each unit, a row or a new group, and the log likelihood of each unit."""

    # Each with its axis that runs over the units.
    latents: dict[Variable, int]
    likelihood: Node
    span: Span


def _under(model: ModelIR, roots: Iterable[Expr], through_unknowns: bool = True) -> list[Expr]:
    def inputs(expr: Expr) -> Sequence[Expr]:
        if isinstance(expr, Ref):
            return [model.sites[expr.name].body]
        is_leaf = expr.is_frozen or isinstance(expr, Scan) or (isinstance(expr, Unknown) and not through_unknowns)
        return () if is_leaf else expr.args

    return ordered(roots, inputs)


def latents_under(model: RewrittenModel, roots: Iterable[Expr]) -> dict[Latent, Dim]:
    """The unknowns that are drawn afresh, each with the first of its dimensions that makes it so."""
    unknowns = (
        x for x in _under(model, roots) if isinstance(x, Unknown) or (isinstance(x, Scan) and x.role == "parameter")
    )
    return {
        x: dim
        for x in unknowns
        for dim in x.dims[::-1]
        if dim in model.resized or (x.names[0] in model.redrawn_from and dim.time)
    }


def measurements(binder: QueryBinder, asked: Sequence[Expr], observed: Collection[str]) -> Iterator[Measured]:
    """Groups come before rows, whose unknowns may depend on them."""
    model, places = binder.model, dict[Line, list[int]]()
    for name in observed:
        for target in outcomes_of(model)[name]:
            places.setdefault(target.line, []).append(target.place)
    behind = {line: latents_under(model, _evidence_parts(model, line, parts)) for line, parts in places.items()}
    # A new group's effect is the population's, unless the new rows measure it to predict another outcome.
    predicted = latents_under(model, [part for line in model.lines if line not in places for part in line.right_side()])
    # A discrete one is a fact about the group, which its rows may settle.
    predicted |= {x: dim for latents in behind.values() for x, dim in latents.items() if _is_discrete(x)}
    related = set(latents_under(model, asked))
    for _ in behind:
        related.update(*(latents for latents in behind.values() if not related.isdisjoint(latents)))
    lines: dict[Dim, list[Line]] = {}
    for line, latents in behind.items():
        dims = {dim for x, dim in latents.items() if x in related and (dim.follows_data or x in predicted)}
        dims = dims & set(line.batch[:1]) or dims
        if len(dims) > 1 or (dims and not line.batch):
            raise say.cannot_inform(line.span, next(iter(latents)).names[0])
        for dim in dims:
            lines.setdefault(dim, []).append(line)
    for dim in sorted(lines, key=lambda dim: dim.follows_data):
        units = binder.dim(dim).size
        parts = [part for line in lines[dim] for part in _by_unit(binder, line, sorted(places[line]), dim)]
        unknowns = {x: x.dims.index(dim) for line in lines[dim] for x, fresh in behind[line].items() if fresh is dim}
        for x, axis in unknowns.items():
            binder.value(x)
            variable = binder.variable_of.get(x)
            if not variable or variable.node.shape != shape_of(variable.axes) or axis >= len(variable.batch_shape):
                raise say.cannot_inform(lines[dim][0].span, x.names[0])
        if parts:
            total = sum((arrays.scatter(node, constant(rows), units) for node, rows in parts), constant(0))
            yield Measured({binder.variable_of[x]: axis for x, axis in unknowns.items()}, total, lines[dim][0].span)


def _is_discrete(latent: Latent) -> bool:
    return isinstance(latent, Unknown) and bool(latent.law and latent.law.form.family.support.whole)


def _evidence_parts(model: ModelIR, line: Line, places: Sequence[int]) -> list[Expr]:
    """Only the means of the observed parts count, since another part's mean may use them."""
    means = separate_means(model, line)
    return [*(means[place] for place in places), *line.density.args[1:]] if means else [line.density]


def _units_of_rows(binder: QueryBinder, line: Line, dim: Dim) -> np.ndarray:
    reached = _under(binder.model, [line.density], through_unknowns=False)
    lookups = [x for x in reached if isinstance(x, Positions) and x.searched is dim and x.dims]
    units = [binder.value(x).node.value for x in lookups if x.dims == line.batch[:1]]
    if line.batch[0] is dim:
        return np.arange(binder.dim(dim).size)
    if not units or len(units) < len(lookups) or any(x is None or not np.array_equal(x, units[0]) for x in units):
        raise say.cannot_inform(line.span, lookups[0].owner if lookups else "an unknown")
    return np.asarray(units[0])


def _by_unit(binder: QueryBinder, line: Line, places: Sequence[int], dim: Dim) -> Iterator[tuple[Node, np.ndarray]]:
    """The log density of some rows, and the unit of each. A missing value says nothing."""
    units, rows = _units_of_rows(binder, line, dim), shape_of(binder.model.current(line.batch[:1]))
    for statistic in (x for x in _under(binder.model, [line.density], False) if isinstance(x, GroupStatistic)):
        for latent in (x for x, fresh in latents_under(binder.model, [statistic]).items() if fresh is dim):
            if spans_units(binder, statistic, units):
                raise say.cannot_inform(line.span, latent.names[0])
    if len(line.targets) == 1:
        value = binder.value(line.value).node.value
        term = bind_term(binder, line, ~by_row(np.isnan(value)))
        if term.shape[0]:
            node = term.pointwise()
            yield arrays.sum_over(node, 1) if node.ndim == 2 else node, units[term.rows]
        return
    if not line.law or not line.law.form.family.is_multi_normal:
        raise say.cannot_inform(line.span, "an unknown")
    parts, means = [binder.value(line.targets[place]) for place in places], separate_means(binder.model, line)
    law = binder.value(residual_law(line) if means else line.density)
    for pattern, seen in observed_patterns(parts, rows):
        seen = seen & rows_where(binder.value(line.condition), rows[0]) if line.condition else seen
        whole, kept, chosen = law.check(seen).distribution, np.flatnonzero(seen), np.array(places)[pattern]
        assert whole
        shifts = [binder.value(means[place]).check(seen).usable() if means else constant(0) for place in chosen]
        x = arrays.take(
            arrays.stack([parts[k].usable() - shift for k, shift in zip(pattern, shifts, strict=True)]), kept
        )
        mu, lower, scales = on_rows(whole, 1, rows[0], kept).arguments
        mu, scales = (
            arrays.stack([arrays.pick(arrays.broadcast(v, (*v.shape[:-1], len(line.targets))), k) for k in chosen])
            for v in (mu, scales)
        )
        factor = arrays.transpose(arrays.take_last(arrays.transpose(lower), chosen))
        if len(kept):
            yield (
                MULTI_NORMAL.log_density(
                    x, mu, arrays.cholesky(arrays.matmul(factor, arrays.transpose(factor))), scales
                ),
                units[kept],
            )
