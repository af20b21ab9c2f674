"""Applying a distribution to a value: how its arguments line up, and its density as a function."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from bayesdsl.compiler.ir.expr import Expr, kind_of
from bayesdsl.compiler.ir.nodes import Density, Law
from bayesdsl.compiler.library.broadcasting import meet, to_cells
from bayesdsl.compiler.library.builder import Builder
from bayesdsl.compiler.library.reductions import SUM
from bayesdsl.compiler.messages import of_shapes as say
from bayesdsl.distributions.family import Domain


def own_axes(domain: Domain, rank: int) -> int:
    """How many last axes of an argument are apart from those of a value of this rank, as those of cutpoints are."""
    return domain.rank if domain.rank > min(rank, 1) else 0


def _as_vectors(x: Expr, rank: int) -> Expr:
    """For a distribution of vectors or matrices, any further axes are a batch."""
    return replace(x, kind=kind_of(rank)) if rank and len(x.dims) > rank and len(x.core) >= rank else x


def applied(b: Builder, law: Law, value: Expr, args: Sequence[Expr], exact: bool) -> Law:
    """The law with these arguments, lined up with the value. With `exact`, the value must have all its dimensions."""
    form, rank, span = law.form, law.form.family.support.rank, law.span
    if len(value.dims) < rank or (rank == 2 and not b.unify(value.dims[-2], value.dims[-1], by_position=True)):
        raise say.wrong_value_for(law, b.shown(value))
    if value.dims and value.dims[0].factors:
        ranks = [*(domain.rank for domain in form.parameters.values()), 0, 0]
        args = [to_cells(b, arg, value.dims[0], own) for arg, own in zip(args, ranks, strict=False)]
    operands = [replace(value, kind=kind_of(rank)) if rank and len(value.dims) > rank else value]
    for (name, domain), arg in zip(form.parameters.items(), args, strict=False):
        if domain.rank == 2:
            b.inner(b.square(arg), arg.dims[-1], value, value.dims[-1], span)
        elif arg.dims and (rank == 2 or (rank and not domain.rank and not domain.whole)):
            raise say.argument_not_single(name, law.function, arg.span)
        if not (count := own_axes(domain, rank)):
            operands.append(_as_vectors(arg, rank))
        elif not arg.dims:
            raise say.argument_not_a_vector(name, law.function, arg.span)
        else:
            batch = arg.dims[:-count]
            operands.append(replace(arg, dims=batch, kind="scalar" if rank else kind_of(len(batch))))
    operands += args[len(form.parameters) :]
    # The arguments of a distribution over labels, such as a mean from the data, match them by position.
    dims, kind = meet(b, operands, span, by_position=rank == 1 and len(value.dims) == 1)
    is_one_for_a_vector = rank and not b.same(value.dims[-1], dims[-1])
    if is_one_for_a_vector or (exact and len(dims) > len(value.dims)):
        raise b.mismatch(value, max(operands[1:], key=lambda operand: len(operand.dims)), span)
    return replace(law, args=tuple(args), dims=dims, kind=kind, is_data=all(arg.is_data for arg in args))


def density(b: Builder, part: str, law: Law, value: Expr, args: Sequence[Expr]) -> Expr:
    """`part` is "d", "p" or "upper p", as in R, or one of Stan's suffixes."""
    span, rank = law.span, law.form.family.support.rank
    if part not in ("d", "_lpdf", "_lpmf") and (law.form.family.log_tail is None or law.form.half):
        raise say.no_tail(law.function, span)
    law = applied(b, law, value, args, exact=False)
    terms = law.terms
    kind = "scalar" if rank else "vector" if law.kind == "row vector" else law.kind
    x = b.make(Density, [value, law], terms, span, kind, part=part, mixes=law.dims[len(terms) :])
    if not part.startswith("_") or not terms:
        return x
    # As in Stan, these sum over a vector. The rows stand for Stan's loop, so they stay.
    first = b.find(terms[0])
    if not (x.batch or b.is_per_row(first) or "terms" in b.traits(first)):
        return b.apply(SUM, [x], (), span, mixes=terms)
    return b.apply(SUM, [x], terms[:1], span, "scalar" if x.batch else None, mixes=terms[1:]) if terms[1:] else x
