"""Families made of other families: hurdles, zero inflation and mixtures."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesdsl.distributions import sampling
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.distributions.family import COUNT, PROBABILITY, REAL, SIMPLEX, Bounds, Domain, Family, Form
from bayesdsl.graph.arrays import pick
from bayesdsl.graph.maths import complement, equal, logaddexp, maximum, minimum, where, xlog1m, xlogy
from bayesdsl.graph.node import Node, Operand, literal

Array = np.ndarray
_ONE = literal(1)


class _Parts:
    """Several forms whose arguments stand end to end."""

    def __init__(self, forms: Sequence[Form]) -> None:
        self.forms = forms
        self._own = [Form(x.family, x.family.parameters, half=x.half, support=x.support) for x in forms]

    def names(self, first: str, domain: Domain, written: bool) -> dict[str, Domain]:
        """The compound's parameters, after those in `first`. A name that is taken gets the number of its part."""
        domains = dict.fromkeys(first.split(), domain)
        for place, form in enumerate(self.forms if written else self._own, 1):
            domains |= {f"{x} of part {place}" if x in domains else x: own for x, own in form.parameters.items()}
        return domains

    def convert(self, first: Node, *written: Node) -> tuple[Node, ...]:
        rest = iter(written)
        return first, *(x for form in self.forms for x in form.convert(*itertools.islice(rest, len(form.parameters))))

    def split(self, arguments: Sequence[Any]) -> list[tuple[Form, tuple[Any, ...]]]:
        rest = iter(arguments)
        return [(form, tuple(itertools.islice(rest, len(form.parameters)))) for form in self._own]

    def of(self, arguments: Sequence[Node]) -> list[Distribution]:
        return [Distribution(form, own).cut(0 if form.half else None, None) for form, own in self.split(arguments)]

    def draws(
        self, rng: np.random.Generator, shape: tuple[int, ...], arguments: Sequence[Array], least: float | None = None
    ) -> list[Array]:
        return [
            sampling.draw(form.family, rng, shape, own, np.zeros(()) if form.half else least)  # type: ignore[arg-type]
            for form, own in self.split([np.asarray(x) for x in arguments])
        ]

    @property
    def have_means(self) -> bool:
        return all(form.family.mean and not form.half for form in self.forms)


def _mean(part: Distribution) -> Operand:
    assert part.family.mean
    return part.family.mean(*part.arguments)


def _tail(part: Distribution, x: Node, upper: bool) -> Node:
    if not part.is_cut:
        return part.log_tail(x, upper)
    return part.log_between(*((x, None) if upper else (None, x)))


def _support(form: Form) -> Domain:
    return Domain("0 or more", lower=0) if form.half else form.support or form.family.support


def _mixed_bounds(parts: Sequence[Distribution]) -> Bounds:
    lows, highs = zip(*(part.range() for part in parts), strict=True)
    low, high = (
        None if any(end is None for end in ends) else functools.reduce(widest, ends)
        for ends, widest in ((lows, minimum), (highs, maximum))
    )
    return low, high


def _relation(parts: _Parts, count: int | None = None) -> tuple[Any, str] | None:
    """`count` is the length that a simplex of weights must have."""
    rules = [form.family.relation[1] for form in parts.forms if form.family.relation]
    if count:
        rules.append(f"it needs one probability for each of its {count} distributions")

    def holds(first: Node, *arguments: Node) -> Node:
        tests = [x.family.relation[0](*x.arguments) for x in parts.of(arguments) if x.family.relation]
        return functools.reduce(Node.__mul__, tests, literal(not count or first.shape[-1] == count))

    return (holds, "; ".join(dict.fromkeys(rules))) if rules else None


@functools.cache
def with_extra_zeros(base: Form, is_hurdle: bool, chance: str = "p") -> Form:
    """0 with some probability, and otherwise `base`; in a hurdle, without its own zero."""
    parts, support = _Parts([base]), _support(base)
    loses_zero = is_hurdle and support.whole
    # Only here can a 0 have come from either source.
    shares_zero = support.whole and not is_hurdle

    def rest(arguments: Sequence[Node]) -> Distribution:
        return parts.of(arguments)[0].cut(1 if loses_zero else None, None)

    def log_density(x: Node, p: Node, *arguments: Node) -> Node:
        zero, own = equal(x, 0), rest(arguments)
        if shares_zero:
            counted = xlog1m(_ONE, p) + own.log_density(x)
            return where(zero, logaddexp(xlogy(_ONE, p), counted), counted)
        elsewhere = where(zero, own.interior(), x)
        return where(zero, xlogy(_ONE, p), xlog1m(_ONE, p) + own.log_density(elsewhere))

    def log_tail(x: Node, upper: bool, p: Node, *arguments: Node) -> Node:
        own = rest(arguments)
        others = xlog1m(_ONE, p) + _tail(own, x + 1 if upper and own.is_cut and support.whole else x, upper)
        return logaddexp(where(x < 0 if upper else x >= 0, xlogy(_ONE, p), -math.inf), others)

    def draw(rng: np.random.Generator, shape: tuple[int, ...], p: Array, *arguments: Array) -> Array:
        return np.where(rng.random(shape) < p, 0, parts.draws(rng, shape, arguments, 1 if loses_zero else None)[0])

    def mean(p: Node, *arguments: Node) -> Node:
        own = rest(arguments)
        return complement(p) * _mean(own) / (own.mass() if own.is_cut else _ONE)

    def bounds(_: Node, *arguments: Node) -> Bounds:
        low, high = parts.of(arguments)[0].range()
        return None if low is None else minimum(low, 0), None if high is None else maximum(high, 0)

    words = support.description if support.admits(np.zeros(())) else f"0, or {support.description}"
    kind = "hurdle" if is_hurdle else "zero_inflated"
    family = Family(
        f"{kind} {base.family.name}", parts.names(chance, PROBABILITY, False),
        Domain(words, support.lower and min(support.lower, 0), support.upper, whole=support.whole),
        log_density, draw, mean if parts.have_means else None, log_tail,
        bounds=bounds if base.family.bounds else None, relation=_relation(parts), has_atom=not support.whole,
        counts_successes=base.family.counts_successes,
    )  # fmt: skip
    return Form(family, parts.names(chance, PROBABILITY, True), parts.convert, compound=(kind, (base,)))


@functools.cache
def with_zeros_and_ones(base: Form) -> Form:
    """0 with the probability p0, 1 with the probability p1, and otherwise `base`."""
    parts, support = _Parts([base]), _support(base)

    def with_ends(at_zero: Node, at_one: Node, p0: Node, p1: Node, other: Node) -> Node:
        """The log of the ends' probabilities, where they count, plus the rest's."""
        ends = where(at_zero + at_one, xlogy(_ONE, where(at_zero + at_one, at_zero * p0 + at_one * p1, 1)), -math.inf)
        return logaddexp(ends, xlog1m(_ONE, p0 + p1) + other)

    def log_density(x: Node, p0: Node, p1: Node, *arguments: Node) -> Node:
        zero, one, part = equal(x, 0), equal(x, 1), parts.of(arguments)[0]
        if support.whole:
            return with_ends(zero, one, p0, p1, part.log_density(x))
        between = xlog1m(_ONE, p0 + p1) + part.log_density(where(zero + one, part.interior(), x))
        return where(zero, xlogy(_ONE, p0), where(one, xlogy(_ONE, p1), between))

    def log_tail(x: Node, upper: bool, p0: Node, p1: Node, *arguments: Node) -> Node:
        zero, one = (x < end if upper else x >= end for end in (0, 1))
        return with_ends(zero, one, p0, p1, _tail(parts.of(arguments)[0], x, upper))

    def draw(rng: np.random.Generator, shape: tuple[int, ...], p0: Array, p1: Array, *arguments: Array) -> Array:
        chance = rng.random(shape)
        return np.where(chance < p0 + p1, chance >= p0, parts.draws(rng, shape, arguments)[0])

    def mean(p0: Node, p1: Node, *arguments: Node) -> Node:
        return p1 + (1 - p0 - p1) * _mean(parts.of(arguments)[0])

    def bounds(_p0: Node, _p1: Node, *arguments: Node) -> Bounds:
        low, high = parts.of(arguments)[0].range()
        return None if low is None else minimum(low, 0), None if high is None else maximum(high, 1)

    def holds(p0: Node, p1: Node, *arguments: Node) -> Node:
        return (p0 + p1 < 1) * (inner[0](p0, *arguments) if inner else _ONE)

    inner = _relation(parts)
    words = support.description if support.admits(np.arange(2)).all() else f"0, 1, or {support.description}"
    lower, upper = support.lower and min(support.lower, 0), support.upper and max(support.upper, 1)
    family = Family(
        f"zero_one_inflated {base.family.name}",
        parts.names("p0 p1", PROBABILITY, False),
        Domain(words, lower, upper, whole=support.whole),
        log_density,
        draw,
        mean if parts.have_means else None,
        log_tail,
        bounds=bounds if base.family.bounds else None,
        relation=(holds, "p0 + p1 must be below 1" + (f"; {inner[1]}" if inner else "")),
        has_atom=not support.whole,
        atoms=(0, 1),
        counts_successes=base.family.counts_successes,
    )
    return Form(
        family,
        parts.names("p0 p1", PROBABILITY, True),
        lambda p0, *rest: (p0, *parts.convert(*rest)),
        compound=("zero_one_inflated", (base,)),
    )


@functools.cache
def mixture(forms: tuple[Form, ...], by_simplex: bool) -> Form:
    """The form that mixes some others.

    Its first argument is a simplex, or the probability of the first of two.
    """
    parts, supports = _Parts(forms), [_support(form) for form in forms]

    def shares(p: Node) -> list[Node]:
        return [pick(p, k) for k in range(len(forms))] if by_simplex else [p, complement(p)]

    def log_total(p: Node, terms: Sequence[Node]) -> Node:
        logs = [xlogy(_ONE, x) for x in shares(p)] if by_simplex else [xlogy(_ONE, p), xlog1m(_ONE, p)]
        return functools.reduce(logaddexp, map(Node.__add__, logs, terms))

    def draw(rng: np.random.Generator, shape: tuple[int, ...], p: Array, *arguments: Array) -> Array:
        edges = np.moveaxis(np.cumsum(p, -1), -1, 0)[:-1] if by_simplex else [p]
        chance, (values, *others) = rng.random(shape), parts.draws(rng, shape, arguments)
        for edge, other in zip(edges, others, strict=True):
            values = np.where(chance >= edge, other, values)
        return values

    def mean(p: Node, *arguments: Node) -> Node:
        return sum((w * _mean(x) for w, x in zip(shares(p), parts.of(arguments), strict=True)), literal(0))

    domain, alike = SIMPLEX if by_simplex else PROBABILITY, len(set(supports)) == 1
    family = Family(
        "mixture", parts.names("p", domain, False), supports[0] if alike else COUNT if supports[0].whole else REAL,
        log_density=lambda x, p, *arguments: log_total(p, [part.log_density(x) for part in parts.of(arguments)]),
        log_tail=lambda x, upper, p, *arguments: log_total(p, [_tail(part, x, upper) for part in parts.of(arguments)]),
        draw=draw, mean=mean if parts.have_means else None,
        bounds=(lambda _, *arguments: _mixed_bounds(parts.of(arguments)))
        if not alike or any(form.family.bounds for form in forms) else None,
        relation=_relation(parts, len(forms) if by_simplex else None), has_atom=forms[0].family.has_atom,
        atoms=forms[0].family.atoms, components=forms,
    )  # fmt: skip
    return Form(family, parts.names("p", domain, True), parts.convert, compound=("mixture", forms))
