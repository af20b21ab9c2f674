"""Densities, tails and quantiles of univariate families, on arrays with one row for each value.

SciPy answers where it can. The family's own formulas answer where it has no twin, and far out in the tails.
Arguments must be valid, values must not be NaN, and the caller silences NumPy's warnings.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesdsl.distributions.distribution import Distribution
from bayesdsl.distributions.family import Family, Form
from bayesdsl.distributions.far_tails import SMALLEST, evaluate_in_logs
from bayesdsl.graph.lazy import scipy_stats
from bayesdsl.graph.node import constant

Array = np.ndarray

# One minus a probability is good to 13 digits above this.
_SMALL = 1e-3
# Some of SciPy's quantile functions lose digits in smaller tails than this, or stop short of larger values.
_SMALL_FOR_QUANTILE, _LARGE_QUANTILE = 1e-7, 1e100
# A probability may be this far off a step of a discrete distribution function, by rounding, and still name that step.
_ROUNDING = 32 * np.finfo(float).eps


def log_complement(log_p: Array) -> Array:
    """log(1 - p)."""
    return np.where(log_p > -math.log(2), np.log(-np.expm1(log_p)), np.log1p(-np.exp(log_p)))


class Law(ABC):
    """A distribution for each row. Its quantiles need only its tails."""

    whole = False

    @abstractmethod
    def rows(self, chosen: Array) -> Law: ...

    @abstractmethod
    def ends(self) -> tuple[Array, Array]: ...

    @abstractmethod
    def density(self, x: Array, log: bool) -> Array: ...

    @abstractmethod
    def tail(self, x: Array, upper: bool, log: bool) -> Array:
        """The probability of at most x or, with `upper`, of more than x."""

    def _direct_quantile(self, p: Array, upper: bool) -> Array:
        """Quantiles that need no search, for a p of one half at most; the rest are NaN."""
        return np.full(p.shape, np.nan)

    def quantile(self, p: Array, upper: bool, log: bool) -> Array:
        log_p = p if log else np.log(p)
        low, high = self.ends()
        x = np.where(log_p == -np.inf, high if upper else low, np.where(log_p == 0, low if upper else high, np.nan))
        inside = (log_p > -np.inf) & (log_p < 0)
        if self.whole:
            slack = _ROUNDING * (np.abs(log_p) + (not log))
            x[inside] = self.rows(inside)._search((log_p + slack if upper else log_p - slack)[inside], upper)
            return x
        large = log_p > -math.log(2)
        small_p = np.where(large, -np.expm1(p), np.exp(p)) if log else np.where(large, 1 - p, p)
        small_log_p = np.where(large, np.log(small_p), log_p)
        for side, chosen in ((upper, inside & ~large), (not upper, inside & large)):
            if np.any(direct := chosen & (small_p > _SMALL_FOR_QUANTILE)):
                x[direct] = self.rows(direct)._direct_quantile(small_p[direct], side)
            if np.any(left := chosen & ~(np.abs(x) < _LARGE_QUANTILE)):
                x[left] = self.rows(left)._search(small_log_p[left], side)
        return x

    def _search(self, log_p: Array, upper: bool) -> Array:
        """The least value at which the tail reaches p."""

        def reached(x: Array) -> Array:
            log_tail = self.tail(x, upper, log=True)
            return log_tail <= log_p if upper else log_tail >= log_p

        return (_least_whole if self.whole else _least_float)(reached, *self.ends())


def _least_whole(reached: Callable[[Array], Array], low: Array, high: Array) -> Array:
    short, enough = low - 1, low
    while np.any(growing := ~reached(enough) & (enough < high)):
        short, enough = np.where(growing, enough, short), np.where(growing, np.minimum(4 * enough + 3, high), enough)
    while np.any(unsettled := (short < (middle := np.floor(short / 2 + enough / 2))) & (middle < enough)):
        hit = reached(middle)
        short, enough = np.where(unsettled & ~hit, middle, short), np.where(unsettled & hit, middle, enough)
    return enough


def _least_float(reached: Callable[[Array], Array], low: Array, high: Array) -> Array:
    """Bisects the floats in their order, not their range, so 64 steps find every digit at any magnitude."""

    def value(rank: Array) -> Array:
        return np.copysign(np.abs(rank).view(float), rank)

    short, enough = (np.where(end < 0, -1, 1) * np.abs(end).view(np.int64) for end in (low, high))
    for _ in range(64):
        middle = (short >> 1) + (enough >> 1) + (short & enough & 1)
        hit = reached(value(middle))
        short, enough = np.where(hit, short, middle), np.where(hit, middle, enough)
    # A quantile beyond the largest float, or below the smallest, is the end itself.
    return np.where(value(short) == low, low, value(enough))


class _Unfrozen:
    """Stands in for `scipy.stats` and calls one method, since freezing a distribution takes a millisecond."""

    def __init__(self, method: str, x: Array) -> None:
        self.method, self.x = method, x

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return lambda *shapes, **keywords: getattr(getattr(scipy_stats, name), self.method)(self.x, *shapes, **keywords)


class FamilyLaw(Law):
    def __init__(self, family: Family, arguments: Sequence[Array]) -> None:
        self.family, self.arguments, self.whole = family, arguments, family.support.whole

    def rows(self, chosen: Array) -> FamilyLaw:
        return self if chosen.all() else FamilyLaw(self.family, [argument[chosen] for argument in self.arguments])

    def _distribution(self) -> Distribution:
        return Distribution(Form(self.family, self.family.parameters), tuple(map(constant, self.arguments)))

    def _from_scipy(self, method: str, x: Array) -> Array:
        """NaN where SciPy has no answer."""
        if self.family.scipy:
            try:
                return np.asarray(self.family.scipy(_Unfrozen(method, x), *self.arguments), float)
            except OverflowError:
                # Its beta density raises this next to a pole; only the rows at fault are given up.
                if len(x) > 1:
                    first = np.arange(len(x)) < len(x) // 2
                    return np.concatenate([self.rows(half)._from_scipy(method, x[half]) for half in (first, ~first)])
        return np.full(x.shape, np.nan)

    def _is_doubtful(self, from_scipy: Array) -> Array:
        return ~(from_scipy > (_SMALL if self.family.scipy_subtracts else SMALLEST))

    def ends(self) -> tuple[Array, Array]:
        low, high = self._distribution().natural_range()
        zeros = np.zeros(len(self.arguments[0]))
        return zeros + (-np.inf if low is None else low.value), zeros + (np.inf if high is None else high.value)

    def density(self, x: Array, log: bool) -> Array:
        plain = np.where(np.isinf(x), 0, self._from_scipy("pmf" if self.whole else "pdf", x))
        logs = np.log(plain)
        doubtful = (self._is_doubtful(plain) | ((plain > 1 - _SMALL) & self.whole)) & np.isfinite(x)
        if np.any(doubtful):
            own = evaluate_in_logs(self.rows(doubtful)._distribution().log_density, x[doubtful])
            # The formulas leave out the ends of an open support, where SciPy has the limit.
            logs[doubtful] = np.where(own > -np.inf, own, np.fmax(own, logs[doubtful]))
        return logs if log else np.where(doubtful, np.exp(logs), plain)

    def tail(self, x: Array, upper: bool, log: bool) -> Array:
        plain, logs = self._tail_and_log(x, upper)
        if log and np.any(nearly_all := plain > 1 - _SMALL):
            logs[nearly_all] = np.log1p(0 - self.rows(nearly_all)._tail_and_log(x[nearly_all], not upper)[0])
        return logs if log else plain

    def _tail_and_log(self, x: Array, upper: bool) -> tuple[Array, Array]:
        x = np.floor(x) if self.whole else x
        if self.family.summed_tails:
            logs = self._summed_tail(x, upper)
            return np.exp(logs), logs
        plain = np.where(np.isinf(x), (x < 0) == upper, self._from_scipy("sf" if upper else "cdf", x))
        logs = np.log(plain)
        if np.any(doubtful := self._is_doubtful(plain) & np.isfinite(x)):
            distribution = self.rows(doubtful)._distribution()
            own = evaluate_in_logs(lambda at: distribution.log_tail(at, upper), x[doubtful])
            logs[doubtful] = np.where(np.isnan(own), logs[doubtful], np.minimum(own, 0))
            plain[doubtful] = np.exp(logs[doubtful])
        return plain, logs

    def _summed_tail(self, x: Array, upper: bool) -> Array:
        """For a tail with no closed form. Unlike in the family's formula, rows with equal arguments share one sum."""
        logs, high = np.empty(x.shape), self.ends()[1]
        distinct, group = np.unique(np.column_stack(self.arguments), axis=0, return_inverse=True)
        for number, arguments in enumerate(distinct):
            rows = np.flatnonzero(group.ravel() == number)
            counts = np.arange(high[rows[0]] + 1)
            masses = self.family.log_density(constant(counts), *map(constant, arguments)).value
            sums = np.logaddexp.accumulate(np.append(-np.inf, masses[::-1] if upper else masses))
            included = np.clip(counts[-1] - x[rows] if upper else x[rows] + 1, 0, len(counts))
            logs[rows] = sums[included.astype(np.intp)] - sums[-1]
        return logs

    def _direct_quantile(self, p: Array, upper: bool) -> Array:
        return self._from_scipy("isf" if upper else "ppf", p)


class HalfLaw(Law):
    """A continuous law cut off below 0."""

    def __init__(self, base: FamilyLaw) -> None:
        self.base, self.zero = base, np.zeros(len(base.arguments[0]))
        self.log_mass = base.tail(self.zero, upper=True, log=True)

    def rows(self, chosen: Array) -> HalfLaw:
        return self if chosen.all() else HalfLaw(self.base.rows(chosen))

    def ends(self) -> tuple[Array, Array]:
        return self.zero, self.zero + np.inf

    def density(self, x: Array, log: bool) -> Array:
        logs = np.where(x < 0, -np.inf, self.base.density(x, log=True) - self.log_mass)
        return logs if log else np.exp(logs)

    def tail(self, x: Array, upper: bool, log: bool) -> Array:
        x = np.maximum(x, 0)
        above = np.minimum(self.base.tail(x, upper=True, log=True) - self.log_mass, 0)
        below = log_complement(above)
        if np.any(close := above > -_SMALL):
            below[close] = _log_mass_from_zero(self.base.rows(close), x[close]) - self.log_mass[close]
            above[close] = log_complement(below[close])
        logs = above if upper else below
        return logs if log else np.exp(logs)

    def _direct_quantile(self, p: Array, upper: bool) -> Array:
        log_above = self.log_mass + (np.log(p) if upper else np.log1p(-p))
        return np.where(upper | (p > _SMALL), self.base.quantile(log_above, upper=True, log=True), np.nan)


def _log_mass_from_zero(law: Law, x: Array) -> Array:
    """The log probability between 0 and x, for an x that leaves nearly all of the mass above 0 beyond it."""
    to_zero, to_x = (law.tail(end, upper=False, log=True) for end in (0 * x, x))
    start, middle, stop = (law.density(share * x, log=True) for share in (0, 0.5, 1))
    # Where the two tails would cancel, the density is smooth enough for Simpson's rule.
    simpson = np.log(x) + middle + np.log((np.exp(start - middle) + 4 + np.exp(stop - middle)) / 6)
    return np.where(to_x - to_zero < 2 * _SMALL, simpson, to_x + log_complement(to_zero - to_x))


@dataclass(frozen=True)
class PointMass(Law):
    at: Array

    def rows(self, chosen: Array) -> PointMass:
        return PointMass(self.at[chosen])

    def ends(self) -> tuple[Array, Array]:
        return self.at, self.at

    def density(self, x: Array, log: bool) -> Array:
        return np.where(x == self.at, np.inf, -np.inf if log else 0.0)

    def tail(self, x: Array, upper: bool, log: bool) -> Array:
        plain = ((x < self.at) == upper).astype(float)
        return np.log(plain) if log else plain

    def _direct_quantile(self, p: Array, upper: bool) -> Array:
        return self.at
