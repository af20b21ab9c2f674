"""The whole model: what each name is, and the lines that describe data."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from bayesdsl.compiler.ir.dims import Dim, Dims
from bayesdsl.compiler.ir.expr import COLUMN, GIVEN, LAW, SITE, UNKNOWN, Expr, Law, subexpressions
from bayesdsl.compiler.ir.timing import Clock, Grid, Series
from bayesdsl.errors import Span
from bayesdsl.graph.node import ordered

# From which step: the first of the new rows, the first after its start, or the first after each group's last row.
Reopening = Literal["asked", "all", "unobserved"]
Role = Literal["data", "observed", "parameter", "definition"]


@dataclass(frozen=True, eq=False)
class Site:
    """A name. The body of data is its column, and that of a parameter is made of its unknowns."""

    name: str
    role: Role
    body: Expr
    span: Span
    # Whether a definition is reported with the parameters.
    reported: bool = False
    # Whether the model accounts for a column's missing values, so that its summaries may skip them.
    has_gaps: bool = False

    @property
    def dims(self) -> Dims:
        return self.body.dims

    @property
    def is_column(self) -> bool:
        return self.role in ("data", "observed")

    def use(self, span: Span | None = None) -> Expr:
        """The name, as it stands in an expression."""
        body, span = self.body, span or self.span
        bare = body.bare or (span if any(dim.kind == "labels" for dim in body.dims) else None)
        return Expr(
            SITE, (), body.dims, span, self.name, self.is_column or body.is_data, body.is_text, body.looped,
            body.across, bare=bare,
        )  # fmt: skip


@dataclass(frozen=True, eq=False)
class Line:
    """A `~` line that adds a density: that of data, of a defined value, or a custom prior."""

    span: Span
    # Several only for a multivariate distribution of c( ); `value` is all of them together.
    targets: tuple[Expr, ...]
    value: Expr
    # A law, or for custom( ) the log density.
    density: Expr
    condition: Expr | None
    # The dimensions over which the density has separate terms.
    batch: Dims
    # The outcome, as the user would name it; None if the line does not describe data alone.
    outcome: str | None
    # Whether data enters what it describes, which makes it a likelihood and no part of the prior.
    involves_data: bool
    # Where the distribution is written.
    call: Span
    # How its rows were recorded, by "right", "left", "upper" and "weights". None of it bears on simulation.
    modifiers: Mapping[str, Expr] = field(default_factory=dict)

    @property
    def is_censored(self) -> bool:
        return any(name != "weights" for name in self.modifiers)

    @property
    def law(self) -> Law | None:
        return self.density.attr if self.density.op is LAW else None

    def right_side(self) -> list[Expr]:
        return [self.density, *([self.condition] if self.condition else [])]


@dataclass(frozen=True, eq=False)
class Simulated:
    """An outcome to simulate: as its distribution gives it, and in the data's own terms."""

    drawn: Expr
    value: Expr
    lines: tuple[Line, ...]
    # Its custom lines, in whose rows it has no value.
    stopped: tuple[Line, ...] = ()


@dataclass(frozen=True, eq=False)
class ModelIR:
    """It holds no values of the data but labels and frozen summaries."""

    # Columns, then parameters as their priors appear, then definitions.
    sites: Mapping[str, Site]
    lines: tuple[Line, ...]
    summaries: Mapping[str, np.ndarray] = field(default_factory=dict)
    # The parameters that stand for a column's missing values, and were not written in the model.
    imputed: tuple[str, ...] = ()
    # Whether `i` in an index is the current row, and not a column.
    i_is_row: bool = True
    # The sequences, each after those that it reads at the same step, and the steps and groups that they lie on.
    sequences: Mapping[str, Series] = field(default_factory=dict)
    grids: Mapping[Clock, Grid] = field(default_factory=dict)
    # What rewrites add: each dimension that has other elements than in the fit, and what it is now;
    resized: Mapping[Dim, Dim] = field(default_factory=dict)
    # the dimensions whose elements are the fitted ones, but have other values; and the outcomes to simulate.
    altered: frozenset[Dim] = frozenset()
    simulated: Mapping[str, Simulated] = field(default_factory=dict)
    # The names that an intervention sets or changes.
    intervened: frozenset[str] = frozenset()
    # The sequences of which some fitted steps are drawn again.
    reopened: Mapping[str, Reopening] = field(default_factory=dict)

    def named(self, *roles: Role) -> list[str]:
        return [name for name, site in self.sites.items() if site.role in roles]

    @functools.cached_property
    def _uses(self) -> dict[str, list[Expr]]:
        return {name: site_uses([site.body, *self._rules(site)]) for name, site in self.sites.items()}

    def _rules(self, site: Site) -> list[Expr]:
        """What gives a sequence its values, unless a question has set them."""
        series = self.sequences.get(site.name)
        return series.parts() if series and series.role != "observed" and site.body.op not in (COLUMN, GIVEN) else []

    def parents(self, name: str) -> list[str]:
        return list(dict.fromkeys(use.attr for use in self._uses[name] if use.attr != name))

    def reach(self, roots: Iterable[Expr], *through: Role) -> dict[str, Span]:
        """The names that the expressions use, and where: directly, or through sites with these roles."""
        uses = ordered(site_uses(roots), lambda use: self._uses[use.attr] * (self.sites[use.attr].role in through))
        return {use.attr: use.span for use in reversed(uses)}

    def expressions(self) -> list[Expr]:
        """Every expression of the sites and the lines, but for those inside summaries."""
        parts = [part for line in self.lines for part in (line.value, *line.right_side(), *line.modifiers.values())]
        parts += [part for series in self.sequences.values() for part in series.parts()]
        return subexpressions([*(site.body for site in self.sites.values()), *parts])

    def unknowns(self, name: str) -> list[Expr]:
        """The draws that make up a parameter."""
        found = subexpressions([self.sites[name].body])
        return [expr for expr in found if expr.op is UNKNOWN and name in expr.attr.names]

    @functools.cached_property
    def used(self) -> frozenset[str]:
        """The names on the right sides."""
        sides = [part for line in self.lines for part in line.right_side()]
        return frozenset(
            [*(parent for name in self.sites for parent in self.parents(name)), *(x.attr for x in site_uses(sides))]
        )

    def is_time(self, dim: Dim) -> bool:
        return any(dim is grid.steps for grid in self.grids.values())

    def current(self, dims: Dims) -> Dims:
        return tuple([self.resized.get(dim, dim) for dim in dims]) if self.resized else dims


def site_uses(roots: Iterable[Expr]) -> list[Expr]:
    return [expr for expr in subexpressions(roots) if expr.op is SITE]
