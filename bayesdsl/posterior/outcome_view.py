"""An outcome as a plot shows it: its observed values, its scale, and draws of its mean."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.model import Line
from bayesdsl.compiler.ir.nodes import GroupValue, Level, OnCells, Positions, Ref, Scan
from bayesdsl.compiler.ir.outcomes import Target, size_argument, trials_of
from bayesdsl.compiler.library.operators import BINARY, applies
from bayesdsl.compiler.lower.program import Variable
from bayesdsl.compiler.lower.simulate import Simulation
from bayesdsl.compiler.query.expectation import category_shares, expectation
from bayesdsl.compiler.query.scenario import Scenario
from bayesdsl.compiler.query.varying import mere_labels, varying_effects
from bayesdsl.data.columns import Column
from bayesdsl.data.labels import as_label
from bayesdsl.distributions.continuous import FLAT
from bayesdsl.distributions.family import Family
from bayesdsl.errors import BayesError
from bayesdsl.graph.node import inputs_under, literal, ordered
from bayesdsl.graph.plan import evaluate
from bayesdsl.posterior.draws import Draws
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.job import Job

Array = np.ndarray
# These may have no mean at all.
_QUADRATURE_POINTS = 16


@dataclass(eq=False)
class OutcomeView:
    fit: Fit
    name: str
    targets: list[Target]
    scenario: Scenario
    # For a regression: which varying effects it uses, the names that it sets, and where it places any that are latent.
    groups: str = "fitted"
    named: Sequence[str] = ()
    placed: Mapping[str, Array] = field(default_factory=dict)

    @property
    def lines(self) -> list[Line]:
        return [target.line for target in self.targets]

    def _fitted(self, expr: Expr) -> Array:
        value = self.scenario.binder.observed.value(expr)
        return np.asarray(value.node.value + bool(value.text))

    @functools.cached_property
    def observed(self) -> Array:
        """With any transformation undone, as `sim` gives it."""
        return self._fitted(self.targets[0].source)

    @functools.cached_property
    def uses(self) -> Mapping[str, Any]:
        """The names that its distribution depends on, directly or through definitions and unknowns."""
        sides = [part for line in self.lines for part in line.right_side()]
        return self.fit.program.ir.reach(sides, "definition", "parameter")

    @functools.cached_property
    def latents(self) -> list[str]:
        """The unknowns that it depends on which have a value in each of its rows."""
        ir, rows = self.fit.program.ir, self.lines[0].value.dims[:1]
        found = (x for x in ir.named("parameter") if x in self.uses and x not in ir.imputed and x not in ir.sequences)
        return [name for name in found if rows and ir.sites[name].dims == rows]

    @functools.cached_property
    def regrouped(self) -> set[str]:
        return set() if self.groups == "fitted" else varying_effects(self.fit.program, self.named)

    @functools.cached_property
    def _row_by_row(self) -> list[Expr]:
        sites, drawn = self.fit.program.ir.sites, {*self.latents, *self.regrouped} - {*self.placed}

        def inputs(expr: Expr) -> Sequence[Expr]:
            if isinstance(expr, Ref):
                return [sites[expr.name].body] if sites[expr.name].role == "definition" or expr.name in drawn else []
            is_by_label = isinstance(expr, GroupValue) and expr.is_by_label and not self.regrouped
            return () if expr.is_frozen or is_by_label or isinstance(expr, Scan) else expr.args

        return ordered([part for line in self.lines for part in line.right_side()], inputs)

    @functools.cached_property
    def predictors(self) -> dict[str, Column]:
        """The columns of its own rows that it depends on."""
        program, rows = self.fit.program, self.lines[0].value.dims[:1]
        idle = mere_labels(program.ir, self.regrouped).keys() - {*self.named} if self.regrouped else ()
        table = {name: x for name, x in program.table.items() if name not in idle}
        table |= {name: Column(values) for name, values in self.placed.items()}
        used = [x.name for x in self._row_by_row if isinstance(x, Ref) and rows and x.dims[:1] == rows]
        if any(grid.clock.time in used for grid in program.ir.time_grids):
            # The rules of a sequence may read columns too.
            sites, on_cells = program.ir.sites, program.ir.find(OnCells)
            starts = {x.name for x in on_cells if x.is_start} - {x.name for x in on_cells if not x.is_start}
            read = [x for x in self.uses if x not in (*used, *starts)]
            used += [x for x in read if sites[x].role == "data" and sites[x].dims[:1] == rows]
        return {name: table[name] for name in used if name in table and name != self.name}

    @functools.cached_property
    def label_columns(self) -> set[str]:
        """A value between two labels means nothing as an index, or on one side of ==."""
        exact: list[Expr] = [x for x in self._row_by_row if isinstance(x, Positions)]
        exact += [
            arg
            for x in self._row_by_row
            if applies(x, BINARY["=="], BINARY["!="])
            for arg in x.args
            if isinstance(arg, Ref)
        ]
        model = self.fit.program.ir
        exact += [model.sites[grid.clock.time].use() for grid in model.time_grids]
        return set(model.reach(exact, "definition"))

    @functools.cached_property
    def size_columns(self) -> set[str]:
        return set(self.fit.program.ir.reach(filter(None, map(size_argument, self.lines)), "definition"))

    def columns_behind(self, name: str) -> list[str]:
        """The names that a definition of data alone is computed from."""
        ir = self.fit.program.ir
        site = ir.sites.get(name)
        return (
            list(ir.reach([site.body], "definition"))
            if site and site.role == "definition" and site.body.is_data
            else []
        )

    @property
    def family(self) -> Family:
        """That of its first line. A custom density has none, and stands as flat."""
        law = self.lines[0].law
        return law.form.family if law else FLAT

    def require_simulable(self) -> None:
        for line in self.lines:
            if line.law is None:
                problem = f"'{self.name}' has a custom line, which cannot be simulated, so it cannot be plotted"
                raise BayesError(problem, line.call, "link( ) gives draws of the model's definitions")

    @property
    def is_censored(self) -> bool:
        return any(line.is_censored for line in self.lines)

    @property
    def is_whole(self) -> bool:
        counts = all(line.law and line.law.form.family.support.whole for line in self.lines)
        return counts and not np.any(np.nan_to_num(self.observed) % 1)

    @functools.cached_property
    def size(self) -> Expr | None:
        """For a count of successes, the number of trials, if the data gives it."""
        return trials_of(self.lines)

    @functools.cached_property
    def is_binary(self) -> bool:
        bernoulli = self.family.counts_successes and size_argument(self.lines[0]) is None
        return bernoulli or (self.size is not None and bool(np.all(self.trials() == 1)))

    def trials(self, data: Mapping[str, Any] | None = None) -> Array:
        """What divides the outcome to make it a proportion: 1 for any other kind, and NaN where there were none."""
        if self.size is None:
            return np.array(1.0)
        sizes = (
            self._fitted(self.size)
            if data is None
            else self.job(data, None, None).scenario.binder.value(self.size).node.value
        )
        return np.where(sizes > 0, sizes, np.nan)

    @property
    def axis_label(self) -> str:
        if self.is_binary:
            return f"probability that {self.name} = 1"
        return self.name if self.size is None else f"{self.name} / {self.size.span.text}"

    def job(self, data: Mapping[str, Any], post: Draws | None, rng: np.random.Generator | None) -> Job:
        """A plot sets its predictors, so none of them tells about anything else."""
        return Job(self.fit, data, post, None, rng, informed=False, groups=self.groups, own_groups=self.named)

    def simulate(self, data: Mapping[str, Any], post: Draws, rng: np.random.Generator) -> Array:
        return self.job(data, post, rng).simulate([self.name], insist=True)[self.name]

    def expected(self, count: int, rng: np.random.Generator) -> Array:
        """Draws of its mean in each fitted row."""
        node = expectation(self.scenario.value(self.name, simulated=True).node, self.scenario.variables)
        return Simulation([node], self.scenario.variables).run(self.fit.draws(count, rng), count, rng)[0]

    @functools.cached_property
    def categories(self) -> list[str]:
        """Their names, in the order of their numbers; none unless the outcome is a category."""
        line = self.lines[0]
        if not self.family.categories:
            return []
        if isinstance(line.value, Level):
            return [str(as_label(level)) for level in line.value.levels]
        own = self.scenario.binder.value(line.density).distribution
        assert own
        return [str(k + 1) for k in range(own.arguments[-1].shape[-1] + (self.family.categories == "ordered"))]

    @functools.cached_property
    def observed_categories(self) -> Array:
        """Counted from 0."""
        return np.asarray(self.scenario.binder.observed.value(self.lines[0].value).node.value - 1)

    def _of_individuals(self, scenario: Scenario) -> list[Variable]:
        """The variables that a mean is taken over, which those of a new group are not."""
        return [v for v in scenario.variables if v.names[0] not in self.regrouped]

    def chances(self, data: Mapping[str, Any], post: Draws, rng: np.random.Generator) -> Array:
        """Draws of each category's probability in each new row."""
        scenario = self.job(data, post, rng).scenario
        drawn = scenario.binder.value(scenario.model.simulated[self.name].drawn).check().node
        own = self._of_individuals(scenario)
        node = expectation(category_shares(drawn, len(self.categories), own), own)
        return Simulation([node], scenario.variables).run(post, post.size, rng)[0]

    def centre(self, data: Mapping[str, Any], post: Draws, rng: np.random.Generator) -> tuple[str, Array | None]:
        """Draws of the "mean" in each new row, or of the "median" if the mean may be infinite.

        They are None if there is no way to tell them from the noise of individual outcomes.
        """
        scenario, transformed = self.job(data, post, rng).scenario, any(target.steps for target in self.targets)
        value = scenario.value(self.name, simulated=True)
        node = value.node + 1 if value.text else value.node
        own = [v for v in scenario.variables if v.span in [x.span for x in self.lines]]
        latent = [v for v in scenario.variables if v.names[0] in self.latents]
        mean = expectation(node, [v for v in scenario.variables if v in own or v in latent])
        is_exact = not {v.node for v in (*own, *latent)} & set(inputs_under([mean]))
        if is_exact and (self.is_whole or not transformed or (latent and self.family.is_normal)):
            return "mean", Simulation([mean], scenario.variables).run(post, post.size, rng)[0]
        if latent or len(self.lines) > 1 or len(self.lines[0].targets) > 1 or self.lines[0].condition or self.is_whole:
            return "mean", None
        distribution = own[0].distribution
        if distribution.family.scipy is None:
            return "mean", None
        # Only a normal's tails are thin enough to keep a mean under any of the transformations.
        has_mean = self.family.is_normal or (not transformed and not self.family.heavy_tailed)
        ends = (distribution.lower, -np.inf), (distribution.upper, np.inf)
        nodes = [*(literal(widest) if end is None else end for end, widest in ends), *distribution.arguments]
        drawn = Simulation(nodes, scenario.variables).run(post, post.size, rng)
        lower, upper, *arguments = (values.reshape(post.size, -1) for values in drawn)

        from scipy import stats

        points, weights = np.polynomial.hermite_e.hermegauss(_QUADRATURE_POINTS if has_mean else 1)
        total = np.zeros((post.size, *node.shape))
        with np.errstate(all="ignore"):
            frozen = distribution.family.scipy(stats, *arguments)
            below, kept = frozen.cdf(lower), frozen.cdf(upper) - frozen.cdf(lower)
            for share, weight in zip(stats.norm.cdf(points), weights / weights.sum(), strict=True):
                quantiles = frozen.ppf(np.minimum(below + share * kept, 1 - 1e-16)).clip(lower, upper)
                total += weight * evaluate([node], {own[0].key: np.broadcast_to(quantiles, total.shape)}, post.size)[0]
        return "mean" if has_mean else "median", total


def outcome_views(fit: Fit) -> dict[str, OutcomeView]:
    scenario = Scenario(fit.program)
    if not scenario.outcomes:
        raise BayesError("the model has no outcome to plot", hint="dens and pairs show its parameters")
    return {name: OutcomeView(fit, name, targets, scenario) for name, targets in scenario.outcomes.items()}
