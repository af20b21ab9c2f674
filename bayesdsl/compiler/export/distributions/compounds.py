"""Distributions that are made of others: by truncation, extra values, mixing or a shift."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from bayesdsl.compiler.export.distributions.distribution import (
    ABOVE,
    BELOW,
    DENSITY,
    Distribution,
    Ends,
    Family,
    Formula,
    outside,
)
from bayesdsl.compiler.export.text.code import (
    IMPOSSIBLE,
    Code,
    call,
    choose,
    extreme,
    infix,
    number,
    vector_of,
)
from bayesdsl.compiler.export.text.draft import Draft
from bayesdsl.compiler.export.text.helpers import helper


def compound(
    name: str,
    formals: Sequence[str],
    args: Sequence[Code],
    parts: Sequence[Distribution],
    density: Formula,
    tail: Formula,
    ends: Callable[..., Ends],
) -> Distribution:
    """A distribution whose arguments are those of its parts and then its own.

    Its formulas are given the parts, as distributions, in the place of their arguments.
    """

    def with_parts(arguments: Sequence[Code]) -> list[Distribution | Code]:
        rest = iter(arguments)
        return [*(replace(x, args=tuple(itertools.islice(rest, len(x.args))), invalid=None) for x in parts), *rest]

    every = [x for part in parts for x in part.family.formals] + list(formals)
    names = [x.split()[1] for x in every]
    every = [x if names.count(names[k]) == 1 else f"{x}_{names[: k + 1].count(names[k])}" for k, x in enumerate(every)]
    formulas: dict[str, Formula] = {
        DENSITY: lambda draft, y, *own: density(draft, y, *with_parts(own)),
        BELOW: lambda draft, y, *own: tail(draft, BELOW, y, *with_parts(own)),
        ABOVE: lambda draft, y, *own: tail(draft, ABOVE, y, *with_parts(own)),
    }
    family = Family(
        name,
        tuple(every),
        parts[0].family.whole,
        lambda *own: ends(*with_parts(own)),
        formulas,
        all(x.family.has_tails for x in parts),
        takes_any_value=True,
    )
    return Distribution(family, (*(x for part in parts for x in part.args), *args), parts[0].invalid)


def truncated(base: Distribution, low: Code | None, high: Code | None) -> Distribution:
    """Cut off outside the ends that are given, and renormalised if it has tails."""
    if not (low or high):
        return base
    step, given = int(base.family.whole), {name: x for name, x in (("low", low), ("high", high)) if x}

    def cuts(own: Sequence[Code]) -> Ends:
        return own[0] if low else None, own[-1] if high else None

    def mass(draft: Draft, part: Distribution, own: Sequence[Code]) -> Code:
        least, most = cuts(own)
        return part.between(draft, least and least - step, most)

    def density(draft: Draft, y: Code, part: Distribution, *own: Code) -> Code:
        inside = number(0) if part.family.is_flat else part.density(draft, y, is_inside=True) - mass(draft, part, own)
        return choose(outside(y, ends(part, *own)), IMPOSSIBLE, inside)

    def tail(draft: Draft, side: str, y: Code, part: Distribution, *own: Code) -> Code:
        least, most = cuts(own)
        kept = part.between(draft, least and least - step, y) if side == BELOW else part.between(draft, y, most)
        return kept - mass(draft, part, own)

    def ends(part: Distribution, *own: Code) -> Ends:
        return extreme("fmax", [part.ends[0], cuts(own)[0]]), extreme("fmin", [part.ends[1], cuts(own)[1]])

    name = f"{base.family.name}_{'between' if low and high else 'above' if low else 'below'}"
    formals = [f"{'int' if step else 'real'} {side}" for side in given]
    return compound(name, formals, [*given.values()], [base], density, tail, ends)


def guarded(base: Distribution) -> Distribution:
    """The distribution, safe where an argument is at its limit, as the probability can be in dbern(z*p)."""
    if not (certain := base.family.certain):
        return base

    def density(draft: Draft, y: Code, part: Distribution) -> Code:
        code = part.applied(draft, DENSITY, y)
        for test, value in reversed(certain(y, *part.args)):
            code = choose(test, value, code)
        return choose(outside(y, part.ends), IMPOSSIBLE, code)

    return compound(
        f"safe_{base.family.name}",
        [],
        [],
        [base],
        density,
        lambda draft, side, y, part: part.tail(draft, side, y),
        lambda part: part.ends,
    )


def _widest(*ranges: Ends) -> Ends:
    lows, highs = zip(*ranges, strict=True)
    return extreme("fmin", lows) if all(lows) else None, extreme("fmax", highs) if all(highs) else None


def _with_atoms(name: str, base: Distribution, chances: Sequence[Code], shares_atoms: bool) -> Distribution:
    """0, and with two chances 1 as well, and otherwise the base, which may also give those values."""

    def rest(own: Sequence[Code]) -> Code:
        return call("log1m", functools.reduce(Code.__add__, own))

    def density(draft: Draft, y: Code, part: Distribution, *own: Code) -> Code:
        code = others = rest(own) + part.density(draft, y, is_inside=_widest(part.ends, atoms) == part.ends)
        for atom, chance in reversed([*enumerate(own)]):
            at_atom = call("log_sum_exp", call("log", chance), others) if shares_atoms else call("log", chance)
            code = choose(infix(y, "==", atom), at_atom, code)
        return code

    def tail(draft: Draft, side: str, y: Code, part: Distribution, *own: Code) -> Code:
        shares = (choose(infix(y, ">=" if side == BELOW else "<", atom), x, 0) for atom, x in enumerate(own))
        total, others = functools.reduce(Code.__add__, shares), rest(own) + part.tail(draft, side, y)
        return choose(infix(total, ">", 0), call("log_sum_exp", call("log", total), others), others)

    formals = ["real p_zero", "real p_one"][: len(chances)]
    atoms = (number(0), number(len(chances) - 1))
    made = compound(
        f"{name}_{base.family.name}",
        formals,
        chances,
        [base],
        density,
        tail,
        lambda part, *_: _widest(part.ends, atoms),
    )
    return replace(made, family=replace(made.family, has_atoms=True, takes_any_value=False))


def _hurdle(args: Sequence[Code], base: Distribution) -> Distribution:
    return _with_atoms("hurdle", truncated(base, number(1), None) if base.family.whole else base, args, False)


def _mixture(args: Sequence[Code], *parts: Distribution) -> Distribution:
    is_simplex = bool(args[0].rank)

    def total(draft: Draft, share: Code, terms: Sequence[Code]) -> Code:
        logs = call("log", share) if is_simplex else vector_of([call("log", share), call("log1m", share)])
        return helper(draft, "log_sum_possible", logs + vector_of(terms), rank=0)

    def density(draft: Draft, y: Code, *own: Any) -> Code:
        return total(draft, own[-1], [part.density(draft, y) for part in own[:-1]])

    def tail(draft: Draft, side: str, y: Code, *own: Any) -> Code:
        return total(draft, own[-1], [part.tail(draft, side, y) for part in own[:-1]])

    name = "_".join(["mixture_by_simplex" if is_simplex else "mixture", *(part.family.name for part in parts)])
    formal = "vector shares" if is_simplex else "real share"
    made = compound(name, [formal], args, parts, density, tail, lambda *own: _widest(*(x.ends for x in own[:-1])))
    return replace(made, family=replace(made.family, has_atoms=parts[0].family.has_atoms))


def _shifted(args: Sequence[Code], base: Distribution) -> Distribution:
    def ends(part: Distribution, shift: Code) -> Ends:
        low, high = (end and shift + end for end in part.ends)
        return low, high

    return compound(
        f"shifted_{base.family.name}", [f"{'int' if base.family.whole else 'real'} shift"], args, [base],
        lambda draft, y, part, shift: part.density(draft, y - shift),
        lambda draft, side, y, part, shift: part.tail(draft, side, y - shift), ends,
    )  # fmt: skip


# Each is given the compound's own arguments, and then its parts.
COMPOUNDS: dict[str, Callable[..., Distribution]] = {
    "hurdle": _hurdle,
    "zero_inflated": lambda args, base: _with_atoms("zero_inflated", base, args, base.family.whole),
    "zero_one_inflated": lambda args, base: _with_atoms("zero_one_inflated", base, args, base.family.whole),
    "mixture": _mixture,
    "shifted": _shifted,
}
