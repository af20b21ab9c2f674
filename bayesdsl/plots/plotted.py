"""An outcome as a plot shows it: its observed values, its scale, and draws of its mean."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesdsl.compiler.lower.simulate import Simulation
from bayesdsl.compiler.outcomes import invert, live_names
from bayesdsl.compiler.prediction import Prediction, Request
from bayesdsl.compiler.resolve import Line
from bayesdsl.data.columns import Table
from bayesdsl.errors import BayesError
from bayesdsl.graph.node import literal, placeholder
from bayesdsl.graph.plan import evaluate
from bayesdsl.posterior.contrasts import expected
from bayesdsl.posterior.draws import Draws
from bayesdsl.posterior.fit import Fit
from bayesdsl.syntax.tree import Expression, Name

Array = np.ndarray
# These may have no mean at all.
_HEAVY_TAILED = ("dstudent", "dcauchy", "dpareto", "dinvgamma")
_QUADRATURE_POINTS = 16


@dataclass(eq=False)
class PlottedOutcome:
    fit: Fit
    name: str
    lines: list[Line]
    scope: Prediction

    @functools.cached_property
    def observed(self) -> Array:
        """With any transformation undone, as `sim` gives it."""
        target = self._target(self.lines[0])
        plain = self.name in self.scope.outline.mentioned
        return np.asarray(self.scope.fitted().number(Name(self.name, target.span) if plain else target).node.value)

    def _target(self, line: Line) -> Expression:
        return next(target for target in line.targets if invert(self.scope, target)[0] == self.name)

    @functools.cached_property
    def uses(self) -> dict[str, Name]:
        """The names that its distribution depends on, directly or through definitions."""
        return live_names(self.scope.outline, [part for line in self.lines for part in line.right_side()])

    @property
    def family(self) -> str:
        form = self.lines[0].form
        return form.family.name if form else "custom"

    def require_simulable(self) -> None:
        for line in self.lines:
            if line.form is None:
                problem = f"'{self.name}' has a custom line, which cannot be simulated, so it cannot be plotted"
                raise BayesError(problem, line.call.span, "link( ) gives draws of the model's definitions")

    @property
    def is_whole(self) -> bool:
        counts = all(line.form and line.form.family.support.whole for line in self.lines)
        return counts and not np.any(np.nan_to_num(self.observed) % 1)

    @functools.cached_property
    def size(self) -> Expression | None:
        """For a count of successes, the number of trials, if the data gives it."""
        sizes = {line.arguments.get("size") for line in self.lines}
        size = sizes.pop() if len(sizes) == 1 and self.family in ("dbinom", "dbetabinom", "dzibinom") else None
        return size if size is not None and self.scope.outline.is_data(size) else None

    @functools.cached_property
    def is_binary(self) -> bool:
        bernoulli = self.family == "dbinom" and "size" not in self.lines[0].arguments
        return bernoulli or (self.size is not None and bool(np.all(self.trials() == 1)))

    def trials(self, data: Mapping[str, Any] | None = None) -> Array:
        """What divides the outcome to make it a proportion: 1 for any other kind, and NaN where there were none."""
        if self.size is None:
            return np.array(1.0)
        scope = self.scope.fitted() if data is None else self._scope_for(data)
        sizes = scope.number(self.size).node.value
        return np.where(sizes > 0, sizes, np.nan)

    @property
    def axis_label(self) -> str:
        if self.is_binary:
            return f"probability that {self.name} = 1"
        return self.name if self.size is None else f"{self.name} / {self.size.span.text}"

    def _scope_for(self, data: Mapping[str, Any]) -> Prediction:
        return Prediction.settled(self.fit.program, Request(self.fit.program.parameters, Table(data)))

    def centre(self, data: Mapping[str, Any], post: Draws, rng: np.random.Generator) -> tuple[str, Array | None]:
        """Draws of the "mean" in each new row, or of the "median" if the mean may be infinite.

        They are None if there is no way to tell them from the noise of individual outcomes.
        """
        scope = self._scope_for(data)
        scope.simulated(self.name)
        line = self.lines[0]
        undoings = [invert(scope, self._target(own))[1] for own in self.lines]
        has_formula = all(own.form and own.form.family.mean and not own.form.half for own in self.lines)
        if has_formula and not any(undoings) and not any(own.statement.truncation for own in self.lines):
            return "mean", expected(self.fit, data, post, vars=self.name, seed=rng)[self.name]
        if len(self.lines) > 1 or len(line.targets) > 1 or line.statement.condition or self.is_whole:
            return "mean", None
        node = scope.line_draws[line][0].node
        distribution = next(variable for variable in scope.variables if variable.node is node).distribution
        if distribution.family.scipy is None:
            return "mean", None
        # Only a normal's tails are thin enough to keep a mean under any of the transformations.
        has_mean = self.family == "dnorm" or (undoings[0] is None and self.family not in _HEAVY_TAILED)
        ends = (distribution.lower, -np.inf), (distribution.upper, np.inf)
        nodes = [*(literal(widest) if end is None else end for end, widest in ends), *distribution.arguments]
        drawn = Simulation(nodes, scope.variables).run(post, post.size, rng)
        lower, upper, *arguments = (values.reshape(post.size, -1) for values in drawn)

        from scipy import stats

        points, weights = np.polynomial.hermite_e.hermegauss(_QUADRATURE_POINTS if has_mean else 1)
        undone = (undoings[0] or (lambda same: same))(placeholder("value", node.shape))
        total = np.zeros((post.size, *node.shape))
        with np.errstate(all="ignore"):
            frozen = distribution.family.scipy(stats, *arguments)
            below, kept = frozen.cdf(lower), frozen.cdf(upper) - frozen.cdf(lower)
            for share, weight in zip(stats.norm.cdf(points), weights / weights.sum(), strict=True):
                quantiles = frozen.ppf(np.minimum(below + share * kept, 1 - 1e-16)).clip(lower, upper)
                total += weight * evaluate([undone], {"value": np.broadcast_to(quantiles, total.shape)}, post.size)[0]
        return "mean" if has_mean else "median", total


def outcomes_of(fit: Fit) -> dict[str, PlottedOutcome]:
    scope = Prediction(fit.program, Request(fit.program.parameters))
    if not scope.outcomes:
        raise BayesError("the model has no outcome to plot", hint="dens and pairs show its parameters")
    return {name: PlottedOutcome(fit, name, lines, scope) for name, lines in scope.outcomes.items()}
