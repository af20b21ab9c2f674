"""One call of a d, p, q or r function: its arguments broadcast to rows, and each row sent to the law that fits it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from bayesdsl.distributions import continuous as c
from bayesdsl.distributions import discrete as d
from bayesdsl.distributions import sampling
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.distributions.family import Family, Form
from bayesdsl.distributions.numerical_laws import FamilyLaw, HalfLaw, Law, PointMass
from bayesdsl.errors import BayesError, listing
from bayesdsl.graph.node import as_node, constant

Array = np.ndarray

# Arguments that a model may not have but that R takes for a point mass: in which functions, where, and the point.
_POINT_MASSES: dict[Family, tuple[str, Callable[..., tuple[Array, Array]]]] = {
    c.NORMAL: ("dpqr", lambda mean, sd: (sd == 0, mean)),
    c.LOGNORMAL: ("dpqr", lambda meanlog, sdlog: (sdlog == 0, np.exp(meanlog))),
    c.GAMMA: ("dpqr", lambda shape, rate: ((shape == 0) & (rate > 0), 0 * shape)),
    c.UNIFORM: ("pqr", lambda low, high: (low == high, low)),
    c.CAUCHY: ("qr", lambda location, scale: (scale == 0, location)),
    c.LOGISTIC: ("qr", lambda location, scale: (scale == 0, location)),
}
# Where a family is closer to its limit than its own formulas can compute: the limit, where, and its arguments.
_LIMITS: dict[Family, tuple[Family, Callable[..., tuple[Array, list[Array]]]]] = {
    c.STUDENT: (c.NORMAL, lambda nu, mu, sigma: (nu > 1e15, [mu, sigma])),
    d.GAMMA_POISSON: (d.POISSON, lambda mu, scale: (scale > 1e8 * (1 + mu), [mu])),
}


def _nearest_whole(x: Array) -> Array:
    """As in R, a count may be off by rounding, as 0.1*3*10 is."""
    rounded = np.round(x)
    return np.where(np.abs(x - rounded) < 1e-7, rounded, x)


def common_shape(function: str, shapes: dict[str, tuple[int, ...]]) -> tuple[int, ...]:
    try:
        shape = np.broadcast_shapes(*shapes.values())
        if shapes.get("n", shape) == shape:
            return shape
    except ValueError:
        pass
    sizes = [f"{name} ({' by '.join(map(str, shape))})" for name, shape in shapes.items() if shape]
    raise BayesError(
        f"{function}: the sizes of {listing(sizes, quote=False)} do not match",
        hint="give each one value, or as many as the others; shorter ones are not recycled",
    )


class Batch:
    """`first` and `shape` are the name and shape of the call's first argument."""

    def __init__(self, function: str, form: Form, written: Sequence[Array], first: str, shape: tuple[int, ...]) -> None:
        self.form, self.family = form, form.family
        shapes, nodes = {first: shape}, []
        for (name, domain), argument in zip(form.parameters.items(), written, strict=True):
            if domain.rank and not (argument := np.atleast_1d(argument)).shape[-1]:
                raise BayesError(f"{function}: {name} is empty")
            shapes[name] = argument.shape[: argument.ndim - domain.rank]
            nodes.append(constant(_nearest_whole(argument) if domain.whole else argument))
        self.shape = common_shape(function, shapes)
        distribution = Distribution(form, tuple(nodes))
        self.arguments = [
            self._by_row(np.asarray(argument.value), domain.rank)
            for argument, domain in zip(distribution.arguments, self.family.parameters.values(), strict=True)
        ]
        tests = [test.value == 1 for test in distribution.validity()]
        tests += [
            ~np.isnan(node.value).any(tuple(range(-domain.rank, 0)))
            for node, domain in zip(nodes, form.parameters.values(), strict=True)
        ]
        if self.family.support.whole and self.family.mean:
            # With no chance of success, the count of failures has no distribution.
            tests.append(np.isfinite(as_node(self.family.mean(*distribution.arguments)).value))
        self.valid = self._by_row(np.asarray(functools.reduce(np.logical_and, tests)))

    def _by_row(self, values: Array, rank: int = 0) -> Array:
        own = values.shape[values.ndim - rank :]
        return np.broadcast_to(values, self.shape + own).reshape(-1, *own)

    def _laws(self, kind: str, wanted: Array) -> Iterator[tuple[Array, FamilyLaw | PointMass]]:
        """The wanted rows in groups that share a formula. Rows with invalid arguments are in none."""
        regular = wanted & self.valid
        if self.family in _POINT_MASSES and kind in _POINT_MASSES[self.family][0]:
            degenerate, at = _POINT_MASSES[self.family][1](*self.arguments)
            if np.any(rows := wanted & degenerate & (at >= (0 if self.form.half else -np.inf))):
                yield rows, PointMass(at[rows])
        if self.family in _LIMITS:
            limit, locate = _LIMITS[self.family]
            reached, arguments = locate(*self.arguments)
            if np.any(rows := regular & reached):
                yield rows, FamilyLaw(limit, arguments).rows(rows)
            regular = regular & ~reached
        if np.any(regular):
            yield regular, FamilyLaw(self.family, self.arguments).rows(regular)

    def _apply(self, kind: str, x: Array, compute: Callable[[Law, Array], Array]) -> Array:
        x = self._by_row(_nearest_whole(x) if self.family.support.whole and kind != "q" else x)
        values = np.full(x.shape, np.nan)
        for rows, law in self._laws(kind, ~np.isnan(x)):
            values[rows] = compute(HalfLaw(law) if self.form.half and isinstance(law, FamilyLaw) else law, x[rows])
        return values.reshape(self.shape)

    def density(self, x: Array, log: bool) -> Array:
        return self._apply("d", x, lambda law, x: law.density(x, log))

    def tail(self, x: Array, upper: bool, log: bool) -> Array:
        return self._apply("p", x, lambda law, x: law.tail(x, upper, log))

    def quantile(self, p: Array, upper: bool, log: bool) -> Array:
        return self._apply("q", p, lambda law, p: law.quantile(p, upper, log))

    def draw(self, rng: np.random.Generator) -> Array:
        """Counts are integers, unless some are NaN or too large."""
        values, lower = np.full(self.valid.shape, np.nan), np.zeros(()) if self.form.half else None
        for rows, law in self._laws("r", np.ones(values.shape, bool)):
            if isinstance(law, PointMass):
                values[rows] = law.at
            else:
                values[rows] = sampling.draw(law.family, rng, (int(rows.sum()),), law.arguments, lower)
        countable = self.family.support.whole and np.all(values < 2**62)
        return (values.astype(np.int64) if countable else values).reshape(self.shape)
