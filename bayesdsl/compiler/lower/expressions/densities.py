"""Laws and densities with values, and the checks on those of their arguments that are data."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayesdsl.compiler.ir.dims import Dims, shape_of
from bayesdsl.compiler.ir.nodes import Density, Law
from bayesdsl.compiler.library.broadcasting import lined_up
from bayesdsl.compiler.library.laws import own_axes
from bayesdsl.compiler.lower.binding import Binding
from bayesdsl.compiler.lower.expressions.adjacency import on_map
from bayesdsl.compiler.lower.values import Fault, Value, by_row, derive
from bayesdsl.compiler.messages import of_shapes
from bayesdsl.compiler.messages import of_values as say
from bayesdsl.distributions.areal import ADJACENCY
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.distributions.family import REAL, Domain
from bayesdsl.distributions.zero_sum import SumsToZero
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, constant, literal

# A cutpoint or a score so far out that no probability lies beyond it.
_FAR = 1e30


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
    if domain.rank == 2 and values.ndim > 2:
        return np.array([outside(matrix, domain) for matrix in values])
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


def _padded(law: Law, domain: Domain, argument: Value) -> Node:
    """A vector that ends early, with values in the other places that give their categories no chance."""
    exists, size = argument.exists, argument.node.shape[-1]
    if exists is None:
        return argument.usable()
    if (
        not (domain.structure == "simplex" or law.form.family.categories)
        or not domain.rank
        or np.any(exists[..., 1:] > exists[..., :-1])
    ):
        raise of_shapes.needs_every_element(law.span, argument.span)
    padding = _FAR * (1 + np.arange(size)) if domain.structure == "ordered" else 0 if domain.structure else -_FAR
    return maths.where(constant(exists), argument.usable(), constant(padding))


def bind_law(_: Binding, law: Law, args: Sequence[Value], axes: Dims) -> Value:
    count, rank, faults, nodes = len(law.form.parameters), law.form.family.support.rank, list[Fault](), list[Node]()
    for (name, domain), argument in zip(law.form.parameters.items(), args, strict=False):
        is_apart = (
            argument.axes and (argument.axes[0] is not axes[0] if axes else True) and len(argument.axes) > domain.rank
        )
        faults += (argument.check() if len(argument.axes) == domain.rank == 2 or is_apart else argument).faults
        faults += _argument_faults(law, name, argument.number()) if argument.exists is None else ()
    for x, argument, domain in zip(law.args, args, (*law.form.parameters.values(), REAL, REAL), strict=False):
        node, apart = _padded(law, domain, argument) if argument.axes else argument.usable(), own_axes(domain, rank)
        nodes.append(lined_up(node, x.dims[: len(x.dims) - apart], law.terms if apart else law.dims, bool(x.batch)))
    distribution = on_map(law, args, axes) if law.form.family.on_map else Distribution(law.form, tuple(nodes[:count]))
    if law.form.specialised and (special := law.form.specialised(*distribution.written)):
        distribution = Distribution(*special)
    distribution = distribution.cut(0, None) if law.form.half else distribution
    if law.cut:
        given, ends = iter(zip(args[count:], nodes[count:], strict=True)), list[Node | None]()
        for has_end, open_end in zip(law.has_ends, (-np.inf, np.inf), strict=True):
            end, bound = next(given) if has_end else (None, None)
            cuts = end is not None and not (end.number().node.known and np.all(end.node.value == open_end))
            faults += end.faults if end and cuts else ()
            ends.append(bound if cuts else None)
        distribution = distribution.cut(*ends)
    if (relation := distribution.family.relation) and (holds := relation[0](*distribution.arguments)).known:
        faults.append(Fault(by_row(holds.value == 0), lambda _: say.broken_relation(law, law.span, relation[1])))
    if distribution.is_cut:
        faults.append(Fault(by_row(distribution.leaves_nothing()), lambda _: say.nothing_left(law, law.span)))
    exists = next((argument.exists for argument in args if argument.exists is not None), None)
    return Value(
        literal(0), axes, law.span, tuple(f for f in faults if f.bad.any()), distribution=distribution, exists=exists
    )


def support_faults(law: Value, observed: Value, function: str) -> list[Fault]:
    """Observed values that the distribution cannot give."""
    distribution = law.distribution
    assert distribution
    values, support, span = observed.node.value, distribution.support, observed.span

    def unsupported(rows: np.ndarray) -> Any:
        fractional = support.whole and bool(np.any(values[np.isfinite(values)] % 1))
        return say.unsupported(function, span, support, _first_bad(values, support, rows), fractional)

    def beyond(side: str, limit: np.ndarray, bad: np.ndarray, rows: np.ndarray) -> Any:
        first = (rows[0], *np.argwhere(bad[rows[0]])[0]) if bad.ndim else ()
        value_and_row = float(np.broadcast_to(values, bad.shape)[first]), int(rows[0]) if first else None
        return say.beyond_range(function, span, value_and_row, side, float(limit[first]))

    faults = [Fault(by_row(outside(values, support)), unsupported)]
    least, most = distribution.range()
    if law.exists is not None and (order := distribution.family.categories):
        most = constant(law.exists.sum(-1) + (order == "ordered"))
    for side, end in (("least", least), ("most", most)):
        if end is not None and end.known and not support.rank:
            limit = np.broadcast_to(end.value, np.broadcast_shapes(end.shape, values.shape))
            bad = np.asarray(values < limit if side == "least" else values > limit)
            faults.append(Fault(by_row(bad), functools.partial(beyond, side, limit, bad)))
    return faults


def bind_density(_: Binding, expr: Density, args: Sequence[Value], axes: Dims) -> Value:
    (value, law), (subject, written), kind = args, expr.args, expr.part
    assert isinstance(written, Law)
    if value.exists is not None:
        raise of_shapes.needs_every_element(expr.span, value.span)
    distribution = law.distribution
    assert distribution
    x = value.number().node if distribution.is_fixed else value.number().usable()
    x = lined_up(x, subject.dims, written.dims, bool(subject.batch))
    if kind in ("d", "_lpdf", "_lpmf"):
        if value.node.known and kind != "d":
            unsupported = support_faults(law, value, written.function)[0]
            value = replace(value, faults=(*value.faults, unsupported))
        node = distribution.log_density(x)
    else:
        node = distribution.log_tail(x, kind in ("upper p", "_lccdf"))
    node = arrays.broadcast(node if kind.startswith("_") else maths.exp(node), shape_of(axes))
    return derive(node, axes, expr.span, [value, law])
