"""Laws and densities with values, and the checks on those of their arguments that are data."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayesdsl.compiler.ir.dims import Dims, shape_of
from bayesdsl.compiler.ir.expr import Expr, Law
from bayesdsl.compiler.lower.adjacency import on_map
from bayesdsl.compiler.lower.values import Fault, Value, by_row, derive
from bayesdsl.compiler.messages import of_values as say
from bayesdsl.distributions.areal import ADJACENCY, ICAR
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.distributions.family import Domain
from bayesdsl.distributions.zero_sum import SumsToZero
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, constant, literal


def outside(values: np.ndarray, domain: Domain) -> np.ndarray:
    """Which elements, or whole vectors and matrices, are not in the domain."""
    bad: Any = ~domain.admits(values)
    if domain.rank == 1 and values.ndim:
        bad = bad.any(-1)
        if domain.structure == "simplex":
            bad |= np.abs(values.sum(-1) - 1) > 1e-6
        elif isinstance(domain.structure, SumsToZero):
            bad |= domain.structure.holds(constant(values)).value == 0
        elif domain.structure:
            bad |= (np.diff(values) <= 0).any(-1)
    if domain.rank == 2:
        full = values if domain.structure in ("cov_matrix", "corr_matrix") else values @ values.T
        valid = np.allclose(full, full.T) and np.isfinite(arrays.cholesky(constant(full)).value).all()
        valid &= full is values or (not np.triu(values, 1).any() and (np.diag(values) > 0).all())
        return np.array(not valid or ("corr" in (domain.structure or "") and not np.allclose(np.diag(full), 1)))
    return np.asarray(bad)


def _first_bad(values: np.ndarray, domain: Domain, rows: np.ndarray) -> say.Found:
    if values.ndim <= domain.rank:
        return None if values.ndim else float(values), None
    first = values[rows[0]]
    first = first[outside(first, domain)][0] if np.ndim(first) > domain.rank else first
    return None if domain.rank else float(first), int(rows[0])


@functools.lru_cache(256)
def _admits(domain: Domain, number: float) -> bool:
    """Most arguments are one of a few numbers."""
    return not domain.rank and bool(domain.admits(np.array(number)))


def _argument_faults(law: Law, name: str, argument: Value) -> list[Fault]:
    values, domain = argument.node.value, law.form.parameters[name]
    if values is None or (not values.ndim and _admits(domain, float(values))):
        return []
    if domain is ADJACENCY or not (bad := by_row(outside(values, domain))).any():
        return []
    return [Fault(bad, lambda rows: say.bad_argument(law, name, argument.span, _first_bad(values, domain, rows)))]


def bind_law(expr: Expr, args: Sequence[Value], axes: Dims) -> Value:
    law: Law = expr.attr
    count, faults = len(law.form.parameters), []
    for (name, domain), argument in zip(law.form.parameters.items(), args, strict=False):
        faults += [
            *(argument.check() if domain.rank == 2 else argument).faults,
            *_argument_faults(law, name, argument.number()),
        ]
    nodes = [arrays.add_axis(x.usable()) if k in expr.lifted else x.usable() for k, x in enumerate(args)]
    distribution = Distribution(law.form, tuple(nodes[:count]))
    distribution = on_map(expr, args, axes) if law.form.family is ICAR else distribution
    distribution = distribution.cut(0, None) if law.form.half else distribution
    if law.cut:
        given, ends = iter(zip(args[count:], nodes[count:], strict=True)), list[Node | None]()
        for has_end, open_end in zip(law.has_ends, (-np.inf, np.inf), strict=True):
            end, node = next(given) if has_end else (None, None)
            cuts = end is not None and not (end.number().node.known and np.all(end.node.value == open_end))
            faults += end.faults if end and cuts else ()
            ends.append(node if cuts else None)
        distribution = distribution.cut(*ends)
    if (relation := distribution.family.relation) and (holds := relation[0](*distribution.arguments)).known:
        faults.append(Fault(by_row(holds.value == 0), lambda _: say.broken_relation(law, expr.span, relation[1])))
    if distribution.is_cut:
        faults.append(Fault(by_row(distribution.leaves_nothing()), lambda _: say.nothing_left(law, expr.span)))
    return Value(literal(0), axes, expr.span, tuple(f for f in faults if f.bad.any()), distribution=distribution)


def support_faults(distribution: Distribution, observed: Value, function: str) -> list[Fault]:
    """Observed values that the distribution cannot give."""
    values, support, span = observed.node.value, distribution.support, observed.span

    def unsupported(rows: np.ndarray) -> Any:
        fractional = support.whole and bool(np.any(values[np.isfinite(values)] % 1))
        return say.unsupported(function, span, support, _first_bad(values, support, rows), fractional)

    def beyond(side: str, limit: np.ndarray, bad: np.ndarray, rows: np.ndarray) -> Any:
        first = (rows[0], *np.argwhere(bad[rows[0]])[0]) if bad.ndim else ()
        found = float(np.broadcast_to(values, bad.shape)[first]), int(rows[0]) if first else None
        return say.beyond_range(function, span, found, side, float(limit[first]))

    faults = [Fault(by_row(outside(values, support)), unsupported)]
    for side, end in zip(("least", "most"), distribution.range(), strict=True):
        if end is not None and end.known and not support.rank:
            limit = np.broadcast_to(end.value, np.broadcast_shapes(end.shape, values.shape))
            bad = np.asarray(values < limit if side == "least" else values > limit)
            faults.append(Fault(by_row(bad), functools.partial(beyond, side, limit, bad)))
    return faults


def bind_density(expr: Expr, args: Sequence[Value], axes: Dims) -> Value:
    (value, law), kind = args, expr.attr
    distribution = law.distribution
    assert distribution
    x = value.number().node if distribution.is_fixed else value.number().usable()
    x = arrays.add_axis(x) if expr.lifted else x
    if kind in ("d", "_lpdf", "_lpmf"):
        if value.node.known and kind != "d":
            unsupported = support_faults(distribution, value, expr.args[1].attr.function)[0]
            value = replace(value, faults=(*value.faults, unsupported))
        node = distribution.log_density(x)
    else:
        node = distribution.log_tail(x, kind in ("upper p", "_lccdf"))
    node = arrays.broadcast(node if kind.startswith("_") else maths.exp(node), shape_of(axes))
    return derive(node, axes, expr.span, [value, law])
