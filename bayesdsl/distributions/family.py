"""What a table entry holds."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from bayesdsl.graph.node import Node, Operand

Bounds = tuple[Operand | None, Operand | None]


@dataclass(frozen=True)
class Domain:
    """The values that an argument or an outcome may take."""

    description: str
    lower: float | None = None
    upper: float | None = None
    closed: bool = True
    whole: bool = False
    rank: int = 0
    # The declared type with this structure, such as "simplex".
    structure: str | None = None

    def admits(self, values: np.ndarray) -> np.ndarray:
        """Which elements are finite, in range, and whole if they must be."""
        inside = np.isfinite(values)
        if self.lower is not None:
            inside &= values >= self.lower if self.closed else values > self.lower
        if self.upper is not None:
            inside &= values <= self.upper if self.closed else values < self.upper
        return np.asarray(inside & (values == np.floor(values)) if self.whole else inside)


REAL = Domain("a finite number")
POSITIVE = Domain("above 0", lower=0, closed=False)
NONNEGATIVE = Domain("0 or more", lower=0)
PROBABILITY = Domain("between 0 and 1", lower=0, upper=1)
OPEN_UNIT = Domain("strictly between 0 and 1", lower=0, upper=1, closed=False)
COUNT = Domain("a whole number, 0 or more", lower=0, whole=True)
BINARY = Domain("0 or 1", lower=0, upper=1, whole=True)
CATEGORY = Domain("a whole number from 1", lower=1, whole=True)
VECTOR = Domain("finite numbers", rank=1)
POSITIVE_VECTOR = Domain("above 0", lower=0, closed=False, rank=1)
CUTPOINTS = Domain("in increasing order", rank=1, structure="ordered")
COUNTS = Domain("whole numbers, 0 or more", lower=0, whole=True, rank=1)
SIMPLEX = Domain("probabilities that sum to 1", lower=0, upper=1, rank=1, structure="simplex")
COVARIANCE = Domain("a symmetric, positive definite matrix", rank=2, structure="cov_matrix")
CORRELATION = Domain("a correlation matrix", rank=2, structure="corr_matrix")
CORRELATION_FACTOR = Domain("the Cholesky factor of a correlation matrix", rank=2, structure="cholesky_factor_corr")
FACTOR = Domain("a lower triangular matrix with a positive diagonal", rank=2)


@dataclass(frozen=True, eq=False)
class Family:
    """The mathematics of a distribution. The checker, the engines, `sim` and the d/p/q/r functions all read it.

    `log_density`, `log_tail`, `bounds` and `mean` work on graph nodes, and may assume valid arguments and a value
    inside the support. `draw` works on NumPy arrays; so does `scipy`, which is handed `scipy.stats`.
    """

    name: str
    parameters: Mapping[str, Domain]
    support: Domain
    log_density: Callable[..., Node]
    # (generator, shape, *arguments)
    draw: Callable[..., np.ndarray] | None
    mean: Callable[..., Operand] | None = None
    # (x, upper, *arguments): the log probability of at most x or, with `upper`, of more than x.
    log_tail: Callable[..., Node] | None = None
    # The support's ends, where the arguments set them.
    bounds: Callable[..., Bounds] | None = None
    # (x, *arguments): the log density's limit at x, an end of an open support, if it need not vanish there.
    limit_at_end: Callable[..., Node] | None = None
    # A typical value to start a search from, where the mean is none.
    centre: Callable[..., Operand] | None = None
    scipy: Callable[..., Any] | None = None
    # (*arguments), on arrays: the variance, where SciPy has no formula. A vector argument has one more axis, the last.
    variance: Callable[..., np.ndarray] | None = None
    # A rule between the arguments, and its wording.
    relation: tuple[Callable[..., Node], str] | None = None
    # The positions of the location and the scale among the arguments, if it is symmetric about that location.
    location_scale: tuple[int, int] | None = None
    # Whether a linear model with this likelihood has a single mode.
    log_concave: bool = False
    # Whether it is continuous but for a probability of exactly 0.
    has_atom: bool = False
    # The values that then have a probability of their own, which may include 1.
    atoms: tuple[float, ...] = (0,)
    # (generator, shape, lower, upper, *arguments): draws within a cut, if it can make those directly.
    draw_between: Callable[..., np.ndarray] | None = None
    # Whether it is the normal distribution, of one number or of a vector.
    gaussian: bool = False
    # Whether it is continuous, with one density all over its range. Any arguments are that range's ends.
    flat: bool = False
    # The family of its log, if that takes the same arguments.
    of_log: Family | None = None
    # Roughly the location and the scale of its log, or of its logit, for a family that has none of its own.
    unconstrained: Callable[..., tuple[Node, Node]] | None = None
    # The position of the argument that says how large its values are, and its power: 1 for a scale, -1 for a rate.
    magnitude: tuple[int, int] | None = None
    # Whether some arguments leave it with no finite mean.
    heavy_tailed: bool = False
    # Whether it counts the successes in a number of trials, which is the argument named "size".
    counts_successes: bool = False
    # If its values are the numbers of categories: whether those have an order.
    categories: Literal["ordered", "unordered"] | None = None
    # Whether its first argument is a map of neighbours, from which the family that is used is made.
    on_map: bool = False
    # Whether one row of each set is 1, so that its rows are not independent. Its last argument numbers the sets.
    in_sets: bool = False
    # For a mixture, what it mixes.
    components: tuple[Form, ...] = ()
    # If it takes each row's total as given: the form that it is simulated by, whose first argument is that total.
    with_total: Form | None = None
    # Whether SciPy gets its small probabilities by subtracting from 1, and so loses their digits.
    scipy_subtracts: bool = False
    # Whether its tails have no closed form, and are sums of its masses.
    summed_tails: bool = False

    @property
    def has_variance(self) -> bool:
        return bool(self.variance or self.scipy)

    def variance_at(self, *arguments: np.ndarray) -> np.ndarray:
        if self.variance:
            return self.variance(*arguments)
        from scipy import stats

        assert self.scipy
        return np.asarray(self.scipy(stats, *arguments).var())

    def is_atom(self, values: Any) -> np.ndarray:
        return np.isin(values, self.atoms if self.has_atom else ())

    @property
    def is_normal(self) -> bool:
        return self.gaussian and not self.support.rank

    @property
    def is_multi_normal(self) -> bool:
        """Its arguments are then a mean, a lower triangular factor, and a scale for each element."""
        return self.gaussian and self.support.rank == 1

    @property
    def is_uniform(self) -> bool:
        return self.flat and self.bounds is not None

    @property
    def linked_location_scale(self) -> tuple[int, int] | None:
        """`location_scale`, of the value or else of its log."""
        return (self.of_log or self).location_scale


@dataclass(frozen=True, eq=False)
class Form:
    """One way to write a family: its arguments, and how they become the family's own."""

    family: Family
    parameters: Mapping[str, Domain]
    convert: Callable[..., tuple[Node, ...]] = lambda *arguments: arguments
    # R's defaults, for the d/p/q/r functions only.
    defaults: Mapping[str, float] = field(default_factory=dict)
    # Whether the form is cut off below 0.
    half: bool = False
    support: Domain | None = None
    # If it applies an inverse link itself: the position of that argument, and what the link makes of it.
    link: tuple[int, Literal["probability", "positive"]] | None = None
    # From the graphs of its arguments: a form that suits those better, and that form's arguments; or None.
    specialised: Callable[..., tuple[Form, tuple[Node, ...]] | None] | None = None
    # If it is made of other forms: how, as in "hurdle", and of which. Their arguments follow its own.
    compound: tuple[str, tuple[Form, ...]] | None = None

    @property
    def trials(self) -> int | None:
        """The position of the number of trials, if it counts successes and that number is written."""
        counts = self.family.counts_successes and "size" in self.parameters
        return list(self.parameters).index("size") if counts else None
