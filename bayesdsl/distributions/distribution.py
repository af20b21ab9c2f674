"""A distribution with its arguments: the density with all its checks, tails, truncation and draws."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesdsl.distributions.family import Domain, Family, Form
from bayesdsl.graph.arrays import broadcast, part, repeated_rows, sum_over, take
from bayesdsl.graph.maths import absolute, equal, exp, is_softmax, log1mexp, maximum, minimum, value_range, where
from bayesdsl.graph.node import Node, Operand, apply, as_node, constant, literal

Range = tuple[Node | None, Node | None]
# Steps that pass a probability at exactly 0 or 1, and nothing else.
JUST_ABOVE_ZERO, JUST_ABOVE_ONE = 1e-300, float(np.finfo(float).eps)


@dataclass(frozen=True, eq=False)
class Distribution:
    """A form applied to arguments, and cut off outside `lower` and `upper` if they are given."""

    form: Form
    written: tuple[Node, ...]
    lower: Node | None = None
    upper: Node | None = None

    @property
    def family(self) -> Family:
        return self.form.family

    @property
    def support(self) -> Domain:
        return self.form.support or self.family.support

    @property
    def is_cut(self) -> bool:
        return self.lower is not None or self.upper is not None

    @property
    def is_fixed(self) -> bool:
        """Whether it depends on no parameter."""
        return all(node.known for node in self.nodes())

    @functools.cached_property
    def arguments(self) -> tuple[Node, ...]:
        """The family's own arguments."""
        return self.form.convert(*self.written)

    def nodes(self) -> list[Node]:
        return [*self.written, *(bound for bound in (self.lower, self.upper) if bound is not None)]

    def rewritten(self, rewrite: Callable[[Node], Node]) -> Distribution:
        lower, upper = (None if bound is None else rewrite(bound) for bound in (self.lower, self.upper))
        return Distribution(self.form, tuple(map(rewrite, self.written)), lower, upper)

    def natural_range(self) -> Range:
        """The least and the greatest value before any cut, with None for an end that is open."""
        ends = self.family.bounds(*self.arguments) if self.family.bounds else (self.support.lower, self.support.upper)
        lower, upper = (None if end is None else as_node(end) for end in ends)
        return lower, upper

    def range(self) -> Range:
        """The least and the greatest value after any cut, with None for an end that is open."""
        lower, upper = self.natural_range()
        return tighter(maximum, lower, self.lower), tighter(minimum, upper, self.upper)

    def leaves_nothing(self) -> np.ndarray:
        """Where the cut is known to keep no value at all."""
        if not self.is_cut:
            return np.array(False)
        lower, upper = (
            end.value if end is not None and end.known else open_end
            for end, open_end in zip(self.range(), (-math.inf, math.inf), strict=True)
        )
        if self.support.whole:
            return np.asarray((np.ceil(lower) > upper) | (lower == math.inf))
        return np.asarray((lower >= upper) & ~np.asarray(self.family.is_atom(lower) & (lower == upper)))

    def cut(self, lower: Operand | None, upper: Operand | None) -> Distribution:
        """This distribution, narrowed. A bound that cuts nothing off is left out."""
        if lower is None and upper is None:
            return self
        low, high = self.range()
        if lower is not None and value_range(as_node(lower))[1] <= (-math.inf if low is None else value_range(low)[0]):
            lower = None
        if upper is not None and value_range(as_node(upper))[0] >= (math.inf if high is None else value_range(high)[1]):
            upper = None
        return replace(self, lower=tighter(maximum, self.lower, lower), upper=tighter(minimum, self.upper, upper))

    def log_density(self, x: Node, inside: bool = False) -> Node:
        """The log density of x, renormalised if it is cut.

        Minus infinity for invalid arguments and, unless x is known to be `inside` it, outside the range.
        """
        tests = self.validity()
        if not inside:
            tests += _within(x, self.support, *self.range()) + _structure_tests(x, self.support)
        density = self.family.log_density(x if inside or self.support.rank else self._moved_inside(x), *self.arguments)
        if self.is_cut:
            density = density - self.log_mass()
        return where(_all(tests), density, self._outside(x)) if tests else density

    def _moved_inside(self, x: Node) -> Node:
        """Outside the support the formula's value is discarded, but it must not index with x, or have a NaN slope."""
        ends = zip(self.natural_range(), (self.support.lower, self.support.upper), strict=True)
        low, high = (end if end is None or end.known else None if far is None else literal(far) for end, far in ends)
        tests = _within(x, self.support, low, high)
        return where(_all(tests), x, self._interior(low, high)) if tests else x

    def _outside(self, x: Node) -> Operand:
        """Minus infinity, but for data at the very end of an open support, where the density has a limit."""
        if not (self.family.limit_at_end and x.known):
            return -math.inf
        at_end = np.isin(x.value, [end for end in (self.support.lower, self.support.upper) if end is not None])
        if not at_end.any():
            return -math.inf
        tests = [constant(at_end), *self.validity()]
        if self.lower is not None:
            tests.append(x >= self.lower)
        if self.upper is not None:
            tests.append(x <= self.upper)
        limit = self.family.limit_at_end(x, *self.arguments)
        return where(_all(tests), limit - self.log_mass() if self.is_cut else limit, -math.inf)

    def validity(self) -> list[Node]:
        """Tests that the arguments are valid, leaving out those that are sure to pass."""
        tests = []
        for argument, domain in zip(self.written, self.form.parameters.values(), strict=True):
            ends = (None if end is None else literal(end) for end in (domain.lower, domain.upper))
            table, rows = (domain.rank == 1 and repeated_rows(argument)) or (argument, None)
            own = _within(table, domain, *ends) + _structure_tests(table, domain)
            tests += own if rows is None else [take(broadcast(test, table.shape[:1]), rows) > 0 for test in own]
        if self.family.relation:
            tests += _doubtful([self.family.relation[0](*self.arguments)])
        return tests

    def log_tail(self, x: Node, upper: bool) -> Node:
        """The log probability of at most x, or of more than x, before any cut."""
        assert self.family.log_tail
        x = apply("floor", x) if self.support.whole else x
        low, high = self.natural_range()
        infinite = x.known and np.isinf(x.value).any()
        closed = self.support.whole or self.family.has_atom
        below = (x < low if closed else x <= low) if low is not None else x <= -math.inf if infinite else None
        above = x >= high if high is not None else x >= math.inf if infinite else None
        outside = [
            (test, 0.0 if full else -math.inf)
            for test, full in ((below, upper), (above, not upper))
            if test is not None and not (test.known and not np.any(test.value))
        ]
        # Outside the support the formula is replaced, but its derivative must still be finite.
        for test, _ in outside:
            x = where(test, self._interior(low, high), x)
        tail = self.family.log_tail(x, upper, *self.arguments)
        for test, value in outside:
            tail = where(test, value, tail)
        return tail

    def interior(self) -> Operand:
        """A value that it can give."""
        return self._interior(*self.range())

    def log_between(self, low: Node | None, high: Node | None) -> Node:
        """The log probability from `low` to `high`, both included, after any cut."""
        lower, upper = tighter(maximum, self.lower, low), tighter(minimum, self.upper, high)
        if not self.is_cut:
            return replace(self, lower=lower, upper=upper).log_mass()
        if lower is None or upper is None:
            return replace(self, lower=lower, upper=upper).log_mass() - self.log_mass()
        # The cut may leave nothing between them, and then the formula gets a stretch that has a slope.
        empty = lower > upper if self.support.whole else lower >= upper
        start = self.interior()
        kept = replace(self, lower=where(empty, start, lower), upper=where(empty, start + 1, upper))
        return where(empty, -math.inf, kept.log_mass() - self.log_mass())

    def mass(self) -> Node:
        return exp(self.log_mass())

    def _interior(self, low: Node | None, high: Node | None) -> Operand:
        """A point at which the density and both tails have a finite slope."""
        if low is None:
            return 0 if high is None else high - 1
        return low if self.support.whole else low + 1 if high is None else (low + high) / 2

    def log_mass(self) -> Node:
        """The log probability that the cut keeps."""
        if self.family.log_tail is None:
            return literal(0)
        lower, upper = self.lower, self.upper
        if lower is not None and self.support.whole:
            lower = -apply("floor", -lower) - 1
        elif lower is not None and self.family.has_atom:
            lower = lower - JUST_ABOVE_ZERO - equal(lower, 1) * JUST_ABOVE_ONE
        if lower is None or upper is None:
            only = upper if lower is None else lower
            assert only is not None
            return self.log_tail(only, upper is None)
        # The difference is taken in whichever tail is the smaller.
        below = self.log_tail(lower, False)
        left = below < -math.log(2)
        wide = where(left, self.log_tail(upper, False), self.log_tail(lower, True))
        return wide + log1mexp(where(left, below, self.log_tail(upper, True)) - wide)


def tighter(choose: Callable[..., Node], first: Operand | None, second: Operand | None) -> Node | None:
    """Combines two bounds by `choose`, where None is no bound."""
    if first is None or second is None:
        only = second if first is None else first
        return None if only is None else as_node(only)
    return choose(first, second)


def _all(tests: Sequence[Node]) -> Node:
    return functools.reduce(Node.__mul__, tests)


def _doubtful(tests: Sequence[Node]) -> list[Node]:
    return [test for test in tests if not (test.known and np.all(test.value == 1))]


def _within(x: Node, domain: Domain, lower: Node | None, upper: Node | None) -> list[Node]:
    if lower is None and upper is None:
        return []
    least, most = (-math.inf, math.inf) if x.known else value_range(x)
    tests = []
    if lower is not None and least < value_range(lower)[1]:
        tests.append(x >= lower if domain.closed or not lower.is_literal(domain.lower or 0) else x > lower)
    if upper is not None and most > value_range(upper)[0]:
        tests.append(x <= upper if domain.closed or not upper.is_literal(domain.upper or 0) else x < upper)
    if domain.whole:
        tests.append(equal(x, apply("floor", x)))
    if domain.structure == "simplex" and x.op == "exp":
        # It is positive, and the test of its sum shows that it is at most 1.
        return []
    return _doubtful([_every(test) if domain.rank and test.shape else test for test in tests])


def _every(test: Node) -> Node:
    return equal(sum_over(1 - test, -1), 0)


def _structure_tests(x: Node, domain: Domain) -> list[Node]:
    size = x.shape[-1] if x.shape else 0
    if domain.structure == "simplex" and not is_softmax(x):
        return _doubtful([absolute(sum_over(x, -1) - 1) < 1e-6])
    if domain.structure == "ordered" and size > 1 and x.op != "cumsum":
        return _doubtful([_every(part(x, 0, size - 1) < part(x, 1, size))])
    return []
