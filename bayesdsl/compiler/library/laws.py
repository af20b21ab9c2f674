"""Applying a distribution to a value: how its arguments line up, and its density as a function."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from bayesdsl.compiler.ir.dims import Dims
from bayesdsl.compiler.ir.expr import DENSITY, LAW, Expr, Law, Operator
from bayesdsl.compiler.library.building import Builder, Layout
from bayesdsl.compiler.messages import of_shapes as say
from bayesdsl.distributions.family import Domain
from bayesdsl.errors import Span
from bayesdsl.graph import arrays

_SUM_ACROSS = Operator("sum", lambda x: arrays.sum_over(x, -1))
_SUM_ALL = Operator("sum", arrays.sum_over)


def applied(b: Builder, law: Law, value: Expr, args: Sequence[Expr], span: Span, exact: bool) -> tuple[Expr, Layout]:
    """The law, and how it lines up with the value. With `exact`, the value must have all its dimensions."""
    form, rank = law.form, law.form.family.support.rank
    if len(value.dims) < rank or (rank == 2 and not b.unify(value.dims[0], value.dims[1], by_position=True)):
        raise say.wrong_value_for(law, b.shown(value))
    operands = [replace(value, looped=True) if rank == 1 and len(value.dims) == 2 else value]
    for (name, domain), arg in zip(form.parameters.items(), args, strict=False):
        if domain.rank == 2:
            b.inner(b.square(arg), arg.dims[0], value, value.dims[-1], span)
        elif arg.dims and (rank == 2 or (rank and not domain.rank and not domain.whole)):
            raise say.argument_not_single(name, law.function, arg.span)
        operands.append(_batch_part(arg, domain, rank, law.function, name))
    operands += args[len(form.parameters) :]
    # The arguments of a distribution over labels, such as a mean from the data, match them by position.
    layout = b.line_up(operands, span, by_position=rank == 1 and len(value.dims) == 1)
    if exact and len(layout.dims) > len(value.dims):
        wider = max(operands[1:], key=lambda operand: len(operand.dims))
        raise b.mismatch(value, wider, span)
    whole = [place for place, domain in enumerate(form.parameters.values(), 1) if domain.rank > min(rank, 1)]
    lifted = tuple(place - 1 for place in layout.lifted if place and place not in whole)
    return b.make(LAW, args, layout.dims, span, attr=law, lifted=lifted), layout


def _batch_part(arg: Expr, domain: Domain, rank: int, function: str, name: str) -> Expr:
    """The argument as far as it must line up with the value."""
    if domain.rank <= min(rank, 1):
        return replace(arg, looped=True) if rank == 1 and len(arg.dims) == 2 else arg
    if not arg.dims:
        raise say.argument_not_a_vector(name, function, arg.span)
    return replace(arg, dims=arg.dims[: -domain.rank], looped=False)


def batch_of(law: Expr) -> Dims:
    """The dimensions over which its density has separate terms."""
    return law.dims[: len(law.dims) - law.attr.form.family.support.rank]


def density(b: Builder, kind: str, law: Law, value: Expr, args: Sequence[Expr], span: Span) -> Expr:
    """`kind` is "d", "p" or "upper p", as in R, or one of Stan's suffixes."""
    if kind not in ("d", "_lpdf", "_lpmf") and (law.form.family.log_tail is None or law.form.half):
        raise say.no_tail(law.function, span)
    expr, layout = applied(b, law, value, args, span, exact=False)
    batch, lifted = batch_of(expr), layout.lifted[:1] if 0 in layout.lifted else ()
    mixes = expr.dims[len(batch) :]
    x = b.make(
        DENSITY, [value, expr], batch, span, attr=kind, looped=layout.looped and bool(batch), lifted=lifted, mixes=mixes
    )
    if not kind.startswith("_") or not batch or b.edition == 1:
        return x
    # As in Stan, these sum over a vector. The rows stand for Stan's loop, so they stay.
    first = b.find(batch[0])
    if not (x.looped or b.is_per_row(first) or "terms" in b.traits(first)):
        return b.make(_SUM_ALL, [x], (), span, mixes=batch)
    return b.make(_SUM_ACROSS, [x], batch[:1], span, looped=x.looped, mixes=batch[1:]) if len(batch) == 2 else x
