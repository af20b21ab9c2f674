"""The model as a question rewrites it, and the kinds of expression that only a question makes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Literal

from bayesdsl.compiler.ir.dims import Dim, Dims, Levels
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.model import Line, ModelIR
from bayesdsl.compiler.ir.nodes import node

# From which step: the first of the new rows, the first after its start, or the first that the fit does not have.
RedrawFrom = Literal["asked", "all", "later"]


@dataclass(frozen=True, eq=False)
class Simulated:
    """An outcome to simulate: as its distribution gives it, and in the data's own terms."""

    drawn: Expr
    value: Expr
    lines: tuple[Line, ...]
    # Its custom lines, in whose rows it has no value.
    stopped: tuple[Line, ...] = ()


@dataclass(frozen=True, eq=False)
class RewrittenModel(ModelIR):
    # Each dimension that has other elements than in the fit, and what it is now.
    resized: Mapping[Dim, Dim] = field(default_factory=dict)
    # The dimensions whose elements are the fitted ones, but have other values.
    altered: frozenset[Dim] = frozenset()
    simulated: Mapping[str, Simulated] = field(default_factory=dict)
    # The names that an intervention sets or changes.
    intervened: frozenset[str] = frozenset()
    # The varying effects that have given draws but are not as they were fitted, and those that are at their mean.
    regrouped: frozenset[str] = frozenset()
    averaged: frozenset[str] = frozenset()
    # The parameters that follow their prior with their own noise.
    moved: frozenset[str] = frozenset()
    # The sequences of which some steps are drawn afresh.
    redrawn_from: Mapping[str, RedrawFrom] = field(default_factory=dict)

    @classmethod
    def of(cls, model: ModelIR) -> RewrittenModel:
        return cls(*(getattr(model, entry.name) for entry in fields(ModelIR)))

    def current(self, dims: Dims) -> Dims:
        return tuple([self.resized.get(dim, dim) for dim in dims]) if self.resized else dims


@node
class Extended(Expr):
    """A parameter's given draws, which are the first argument, with those of the second for the new labels."""


@node
class GivenSites(Expr):
    """A process at new sites. Its arguments are the given draws, a fresh draw at all the sites, and that draw's law."""


@node
class PartlyRedrawn(Expr):
    """A sequence from its given draws, and from the second argument in the cells that are not kept."""

    name: str


@node
class AsFitted(Expr):
    """A definition, with the value that it has in the fit."""

    name: str


@node
class GivenOthers(Expr):
    """A multivariate normal draw, moved to agree with the parts that were observed.

    Its arguments are the draw and its law, then each observed part and what was taken out of the law's mean for it.
    """

    places: tuple[int, ...]
    # The places that inform only the rows in which one of them is missing.
    partial: tuple[int, ...]


@node
class OfLevel(Expr):
    """The category that each number from 1 stands for."""

    levels: Levels


@node
class ObservedTotal(Expr):
    """The sum of the counts in each row of a line."""

    line: Line


@node
class Stepped(Expr):
    """The draws of one rule of an outcome, in the cells that are simulated."""


@node
class FedBack(Expr):
    """The simulated rows of an outcome, with the values that later steps were given, or that it starts from."""

    name: str
