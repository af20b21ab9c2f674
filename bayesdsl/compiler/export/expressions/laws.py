"""A law of the model, with its arguments and its truncation, at some of its elements."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.export.distributions.compounds import COMPOUNDS, guarded, truncated
from bayesdsl.compiler.export.distributions.distribution import ABOVE, BELOW, DENSITY, Distribution, Ends, NoTail
from bayesdsl.compiler.export.distributions.families import FORMS, LINKED, NoPrimitive, user_family
from bayesdsl.compiler.export.expressions.domains import failures, is_interior
from bayesdsl.compiler.export.expressions.lookups import integer
from bayesdsl.compiler.export.text.code import Code, NeedsLoop, call, extreme, joined, number
from bayesdsl.compiler.export.text.indexes import At, along, counts, require_one
from bayesdsl.compiler.export.text.names import name_for
from bayesdsl.compiler.export.writer import Writer
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.nodes import Apply, Density, Law, Limits, Ref
from bayesdsl.compiler.library.broadcasting import TO_CELLS, places_among
from bayesdsl.compiler.library.laws import own_axes
from bayesdsl.compiler.library.operators import applies
from bayesdsl.compiler.lower.sequences import hidden
from bayesdsl.compiler.messages import of_stan as say
from bayesdsl.distributions.cox import COX, Clock
from bayesdsl.distributions.family import Domain, Form
from bayesdsl.distributions.user_defined.family import UserFamily
from bayesdsl.graph.node import constant

Array = np.ndarray
# What stands for an infinite end of a truncation, at which Stan has no gradient: for real numbers, and for counts.
_FAR = (1e100, 1e9)
# For each inverse link: a word for its argument, and its function in Stan.
_LINKS = {"inv_logit": ("logit", "inv_logit"), "inv_log": ("log", "exp"), "softmax": ("scores", "softmax")}


def _argument(w: Writer, law: Law, x: Expr, domain: Domain, at: At, is_int: bool) -> Code:
    """One argument of a law. `at` is on the law's terms."""
    rank = law.form.family.support.rank
    if apart := own_axes(domain, rank):
        return w.core_of(x, apart, law.terms, at)
    if not rank or not domain.rank:
        own = along(x.dims, law.terms, at, bool(x.batch)) if rank == 0 or x.dims[-1:] != law.dims[-1:] else ()
        return integer(w, x, own) if is_int else w.code(x, own)
    every = (*at, *w.all_of(law.dims[len(at) :]))
    places = places_among(x.dims, law.dims, bool(x.batch)) if law.terms else range(len(x.dims))
    return w.spread(w.whole(x, tuple(every[place] for place in places)), every[-1:])


def _applied(w: Writer, law: Law, form: Form, args: Sequence[Code], is_part: bool) -> Distribution:
    """The distribution that a form has in Stan, with these arguments.

    A part of a compound needs its tails, which a form that applies its own link lacks in Stan.
    """
    if form.compound:
        kind, forms = form.compound
        count = len(args) - sum(len(part.parameters) for part in forms)
        rest, parts = iter(args[count:]), []
        for part in forms:
            own = _applied(w, law, part, [*itertools.islice(rest, len(part.parameters))], is_part=True)
            parts.append(truncated(own, number(0) if part.half else None, None))
        return COMPOUNDS[kind](args[:count], *parts)
    if isinstance(form.family, UserFamily):
        return Distribution(user_family(w, form.family.density, len(args)), tuple(args))
    if is_part and form in LINKED:
        form, operator = LINKED[form]
        args = [*args[:-1], call(_LINKS[operator][1], args[-1])]
    if form not in FORMS or (is_part and form.family is COX):
        raise say.no_distribution(law.function, law.span)
    pairs = zip(law.args, law.form.parameters.values(), strict=False)
    can_be_certain = w.state and not all(is_interior(w, x, domain) for x, domain in pairs)
    return guarded(FORMS[form](*args)) if can_be_certain else FORMS[form](*args)


def _with_link_inside(w: Writer, law: Law) -> tuple[Form, tuple[Expr, ...]]:
    """Stan's forms that apply the inverse link themselves are exact where a probability would round to 1."""
    written = law.args[len(law.form.parameters) - 1] if law.form.parameters else law
    last = w.model.behind(written)
    for linked, (plain, operator) in LINKED.items():
        if plain is law.form and isinstance(last, Apply) and last.operator.name == operator:
            scores = last.args[0]
            if isinstance(written, Ref) and not isinstance(scores, Ref) and w.can_store(scores):
                w.define(scores, w.names.once(f"{_LINKS[operator][0]}_{name_for(written.name)}", scores))
            return linked, (*law.args[: len(law.form.parameters) - 1], scores)
    return law.form, law.args


def plain(w: Writer, law: Law, at: At, needs_tails: bool = False) -> Distribution:
    """The law before any truncation."""
    form, args = (law.form, law.args) if needs_tails else _with_link_inside(w, law)
    domains = list(form.parameters.values())
    is_int = [domain.whole for domain in domains]
    if form.compound and form.compound[0] == "shifted":
        is_int[0] = form.family.support.whole
    if form.family.support.rank and counts(at):
        raise NeedsLoop
    codes = [_argument(w, law, x, domain, at, own) for x, domain, own in zip(args, domains, is_int, strict=False)]
    distribution = _applied(w, law, form, codes, needs_tails and form.family is not COX)
    if not (w.state or DENSITY in distribution.family.formulas or form.family.is_multi_normal):
        return distribution
    tests = [test for own in zip(args, domains, codes, strict=False) for test in failures(w, *own)]
    return replace(distribution, invalid=joined("||", tests))


def on_own_scale(w: Writer, law: Law, values: Array) -> Array:
    """Times become readings of the baseline's clock, on which dcox is simple. That changes a density by a constant."""
    if law.form.family is not COX:
        return values
    clock = Clock(*(w.binder.value(x).node.value for x in law.args[2:4]))
    is_time = np.isfinite(values) & (values > 0)
    return np.where(is_time, clock.at(constant(np.where(is_time, values, 1)))[0].value, values)


def _end(w: Writer, law: Law, end: Expr, side: int, at: At) -> Code | None:
    """One end of a truncation, where side 0 is the lower; None if it is infinite."""
    own, values = along(end.dims, law.dims, at, bool(end.batch)), w.known(end)
    if values is not None and np.all(values == (-np.inf, np.inf)[side]):
        return None
    if law.form.family is COX:
        if values is None:
            raise say.no_translation(end.span)
        readings = np.nan_to_num(on_own_scale(w, law, values))
        return w.pass_data(
            f"{name_for(end.span.text)}_clock", readings, end.dims, f"{end.span.text} on the baseline's clock"
        ).at(own)
    if values is not None and np.isinf(values).any():
        far, is_whole = _FAR[law.form.family.support.whole], law.form.family.support.whole
        values = np.nan_to_num(values, nan=1).clip(-far, far)
        values = (np.ceil, np.floor)[side](values).astype(int) if is_whole else values
        return w.pass_data(name_for(end.span.text), values, end.dims, f"{end.span.text}; {far:g} for Inf").at(own)
    if not law.form.family.support.whole:
        return w.code(end, own)
    if values is not None and not end.dims:
        return number((np.ceil, np.floor)[side](values))
    return integer(w, end, own)


def cuts(w: Writer, law: Law, limits: Sequence[Limits], at: At) -> Ends:
    """The ends of the truncation, of a half distribution and of any limits, where they cut something off."""
    bound = functools.reduce(hidden.cut, limits, w.binder.value(law).distribution)
    assert bound
    written, ends = iter(law.args[len(law.form.parameters) :]), list[Code | None]()
    for side, (has_end, cut) in enumerate(zip(law.has_ends, (bound.lower, bound.upper), strict=True)):
        end = next(written) if has_end else None
        fixed = [pair[side] for pair in limits]
        if law.form.half and side == 0:
            fixed.append(0)
        rounded = (np.ceil, np.floor)[side] if law.form.family.support.whole else float
        candidates = [number(rounded(x)) for x in fixed if x is not None]
        if cut is None:
            ends.append(None)
        else:
            written_end = _end(w, law, end, side, at) if end else None
            ends.append(extreme(("fmax", "fmin")[side], [written_end, *candidates]))
    if any(ends) and law.form.family.has_atom:
        raise say.truncated_atoms(law.function, law.span)
    return ends[0], ends[1]


@contextlib.contextmanager
def refusing_law(law: Law) -> Iterator[None]:
    """Turns what the tables lack into an error about this law."""
    try:
        yield
    except NoTail:
        raise say.no_tail(law.function, law.span) from None
    except NoPrimitive:
        raise say.no_distribution(law.function, law.span) from None


def is_inside(w: Writer, law: Law, value: Expr) -> bool:
    """Whether the value is data, or a discrete unknown, that is within the law's support at any parameters."""
    values, bound = w.known(value), w.binder.value(law).distribution
    name = value.args[0] if applies(value, TO_CELLS) else value
    if isinstance(name, Ref) and name.name in w.ranges:
        values = np.reshape(w.ranges[name.name], (2, *[1] * len(law.dims)))
    if values is None or bound is None or not all(end is None or end.known for end in bound.natural_range()):
        return False
    low, high = (
        side * np.inf if end is None else end.value for side, end in zip((-1, 1), bound.natural_range(), strict=True)
    )
    with np.errstate(invalid="ignore"):
        return not np.any((values < low) | (values > high))


def subject(w: Writer, law: Law, value: Expr, at: At) -> Code:
    """What the law describes, with the type that Stan needs. `at` is on the law's terms."""
    support = law.form.family.support
    if law.form.family is COX:
        if (times := w.known(value)) is None:
            raise say.no_translation(value.span)
        readings = np.nan_to_num(on_own_scale(w, law, times), nan=1)
        note = f"{value.span.text} on the baseline's clock"
        return w.pass_data(f"{name_for(value.span.text)}_clock", readings, value.dims, note).at(at)
    if support.rank and not support.whole:
        return w.core_of(value, support.rank, law.terms, at)
    own = along(value.dims[: len(value.dims) - support.rank], law.terms, at, bool(value.batch or support.rank))
    own += w.all_of(value.dims[len(own) :])
    if not support.whole:
        return w.code(value, own)
    if (code := integer(w, value, own)).branches:
        name = w.names.new(f"{name_for(value.span.text)}_value")
        w.emit(f"int {name} = {code};")
        return Code(name, is_int=True)
    return code


def density(w: Writer, expr: Density, at: At) -> Code | None:
    """A density or a tail that the model calls as a function."""
    value, law = expr.args
    assert isinstance(law, Law)
    if w.known(expr) is not None:
        return None
    require_one(at)
    with refusing_law(law):
        x = subject(w, law, value, at)
        if expr.part not in ("d", "_lpdf", "_lpmf"):
            code = plain(w, law, at, needs_tails=True).tail(
                w, ABOVE if expr.part in ("upper p", "_lccdf") else BELOW, x
            )
        elif law.form.family is COX:
            raise say.no_distribution(law.function, law.span)
        else:
            cut = truncated(plain(w, law, at, law.form.half), *cuts(w, law, (), at))
            code = cut.density(w, x, is_inside(w, law, value))
    return code if expr.part.startswith("_") else call("exp", code)
