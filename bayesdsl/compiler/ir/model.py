"""The whole model: what each name is, and the lines that describe data."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np

from bayesdsl.compiler.ir.dims import Dim, Dims
from bayesdsl.compiler.ir.expr import Expr, SomeExpr, find, rewrite, subexpressions
from bayesdsl.compiler.ir.nodes import Law, Ref, Scan, Unknown
from bayesdsl.errors import Span
from bayesdsl.graph.node import ordered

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
    # How a sequence is made step by step. It is the body too, but for an outcome, which needs it only in a forecast.
    scan: Scan | None = None

    @property
    def dims(self) -> Dims:
        return self.body.dims

    @property
    def is_column(self) -> bool:
        return self.role in ("data", "observed")

    @functools.cached_property
    def unknowns(self) -> list[Unknown]:
        """The draws that make up a parameter that is no sequence."""
        return [unknown for unknown in find(Unknown, [self.body]) if self.name in unknown.names]

    def use(self, span: Span | None = None) -> Ref:
        """The name, as it stands in an expression."""
        body = self.body
        is_data = self.is_column or body.is_data
        return Ref(
            name=self.name,
            span=span or self.span,
            dims=body.dims,
            kind=body.kind,
            is_data=is_data,
            is_text=body.is_text,
        )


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
    # Whether the user gave it a condition. The compiler adds its own for starts and lags.
    is_restricted: bool = False
    # For a group's predictor: the rows that add a term, one for each group. Its last argument is the index.
    # In a table with doses: the rows that were measured.
    counted: Expr | None = None
    # Whether `counted` is of the second kind.
    is_among_doses: bool = False

    @property
    def is_censored(self) -> bool:
        return any(name != "weights" for name in self.modifiers)

    @property
    def law(self) -> Law | None:
        return self.density if isinstance(self.density, Law) else None

    def right_side(self) -> list[Expr]:
        return [self.density, self.condition] if self.condition else [self.density]

    def parts(self) -> list[Expr]:
        """Every expression in it."""
        counted = [self.counted] if self.counted else []
        return [self.value, *self.targets, *self.right_side(), *self.modifiers.values(), *counted]


@dataclass(frozen=True, eq=False)
class ModelIR:
    """A typed model. It holds no values of the data but labels and frozen summaries."""

    # Columns, then parameters as their priors appear, then definitions.
    sites: Mapping[str, Site]
    lines: tuple[Line, ...] = ()
    summaries: Mapping[str, np.ndarray] = field(default_factory=dict)
    # The parameters that stand for missing values and were not written in the model, each with its column.
    imputed: Mapping[str, str] = field(default_factory=dict)
    # Whether `i` in an index is the current row, and not a column.
    i_is_row: bool = True

    def named(self, *roles: Role) -> list[str]:
        return [name for name, site in self.sites.items() if site.role in roles]

    def roots(self) -> list[Expr]:
        sites = [root for site in self.sites.values() for root in (site.body, site.scan) if root]
        return [*sites, *(part for line in self.lines for part in line.parts())]

    @functools.cached_property
    def expressions(self) -> list[Expr]:
        """Every expression of the sites and the lines, but for those inside summaries."""
        return subexpressions(self.roots())

    def find(self, kind: type[SomeExpr]) -> list[SomeExpr]:
        return [expr for expr in self.expressions if isinstance(expr, kind)]

    def rewritten(self, change: Callable[[Expr, tuple[Expr, ...]], Expr]) -> Self:
        """The model with each expression changed. `change` is given one, and what its arguments became."""
        done: Mapping[Any, Any] = rewrite(self.roots(), change)
        sites = {name: replace(x, body=done[x.body], scan=done.get(x.scan)) for name, x in self.sites.items()}
        lines = tuple(
            replace(
                line,
                targets=tuple(done[target] for target in line.targets),
                value=done[line.value],
                density=done[line.density],
                condition=done.get(line.condition),
                modifiers={name: done[part] for name, part in line.modifiers.items()},
                counted=done.get(line.counted),
            )
            for line in self.lines
        )
        return replace(self, sites=sites, lines=lines)

    def behind(self, expr: Expr) -> Expr:
        """The expression, or what the definition that it names stands for."""
        while isinstance(expr, Ref) and self.sites[expr.name].role == "definition":
            expr = self.sites[expr.name].body
        return expr

    @functools.cached_property
    def sequences(self) -> dict[str, Scan]:
        """Each comes after those that it reads at the same step."""
        scans = [site.scan for site in self.sites.values() if site.scan]
        return {scan.name: scan for scan in sorted(scans, key=lambda scan: scan.turn)}

    @functools.cached_property
    def grids(self) -> list[Dim]:
        return list(dict.fromkeys(x.dims[0] for x in self.expressions if x.dims and x.dims[0].factors))

    @property
    def time_grids(self) -> list[Dim]:
        return [grid for grid in self.grids if grid.is_timed]

    @functools.cached_property
    def _uses(self) -> dict[str, list[Ref]]:
        return {name: find(Ref, [site.body]) for name, site in self.sites.items()}

    def parents(self, name: str) -> list[str]:
        return list(dict.fromkeys(use.name for use in self._uses[name] if use.name != name))

    def reach(self, roots: Iterable[Expr], *through: Role) -> dict[str, Span]:
        """The names that the expressions use, and where: directly, or through sites with these roles."""

        def further(use: Ref) -> list[Ref]:
            return self._uses[use.name] if self.sites[use.name].role in through else []

        return {use.name: use.span for use in reversed(ordered(find(Ref, roots), further))}

    def unknowns(self, name: str) -> list[Unknown]:
        """The draws that make up a parameter that is no sequence."""
        return self.sites[name].unknowns

    def priors(self, name: str) -> list[Law]:
        scan = self.sites[name].scan
        return scan.laws if scan and scan.role == "parameter" else [x.law for x in self.unknowns(name) if x.law]

    def is_whole(self, name: str) -> bool:
        """Whether a parameter is discrete."""
        laws, fills_gaps = self.priors(name), any(x.is_whole for x in self.unknowns(name))
        return fills_gaps or (bool(laws) and all(law.form.family.support.whole for law in laws))

    @functools.cached_property
    def used(self) -> frozenset[str]:
        """The names on the right sides."""
        in_lines = find(Ref, [part for line in self.lines for part in line.right_side()])
        in_sites = [parent for name in self.sites for parent in self.parents(name)]
        return frozenset([*in_sites, *(use.name for use in in_lines)])
