"""An expression with values bound to it: a graph node, and the rows in which its data cannot be used."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesdsl.compiler.ir.dims import Dims
from bayesdsl.compiler.messages import of_shapes, of_values
from bayesdsl.data.columns import Column, SparseMatrix
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.errors import BayesError, Span
from bayesdsl.graph.maths import where
from bayesdsl.graph.node import Node, constant
from bayesdsl.graph.sparse.matrices import from_entries


@dataclass(frozen=True, eq=False)
class Fault:
    """Data that cannot be used in some rows. It is an error only if one of those rows is needed."""

    bad: np.ndarray
    # Given the bad rows that are needed, counted from 0.
    error: Callable[[np.ndarray], BayesError]
    # A value that is merely not finite stops being a fault if a later step, such as pmax, makes it finite.
    curable: bool = False
    missing_from: str | None = None
    # The first steps of a sequence have no past. What is asked about them is missing, and that is no mistake.
    is_early: bool = False

    def only_in(self, needed: np.ndarray) -> Fault:
        return replace(self, bad=self.bad & (needed if needed.shape == self.bad.shape else needed.any()))

    def check(self, needed: np.ndarray | None = None) -> None:
        is_by_row = needed is not None and self.bad.shape[: needed.ndim] == needed.shape
        bad = (self.bad.T & needed.T).T if needed is not None and is_by_row else self.bad
        if bad.any():
            raise self.error(np.flatnonzero(bad))


def by_row(bad: np.ndarray) -> np.ndarray:
    return np.asarray(bad.any(tuple(range(1, bad.ndim))) if bad.ndim > 1 else bad)


@dataclass(frozen=True, eq=False, slots=True)
class Value:
    node: Node
    axes: Dims
    span: Span
    faults: tuple[Fault, ...] = ()
    # For text, the labels that the node's values count into.
    text: tuple[str, ...] | None = None
    # The data behind it, while it is still a plain column.
    column: Column | None = None
    # What a law is bound to. Its node means nothing.
    distribution: Distribution | None = None
    # Which elements exist, if not all do. The graph holds some finite number for the others.
    exists: np.ndarray | None = None

    def at(self, span: Span) -> Value:
        """As it is used at another place in the text."""
        return Value(self.node, self.axes, span, self.faults, self.text, self.column, self.distribution, self.exists)

    def shown(self) -> Value:
        """As a user gets it, with NaN for the elements that do not exist."""
        return self if self.exists is None else replace(self, node=where(constant(self.exists), self.node, np.nan))

    def as_column(self) -> Column:
        return self.column or Column(np.asarray(self.node.value), self.text)

    def check(self, needed: np.ndarray | None = None) -> Value:
        """This value, once its data is found usable in the rows that are needed."""
        for fault in self.faults:
            fault.check(needed)
        return replace(self, faults=()) if self.faults else self

    def number(self) -> Value:
        """New data may have text where the fitted data had numbers."""
        if self.text is not None:
            raise of_shapes.text_as_number(self.span, self.as_column() if self.node.known else None)
        return self

    def usable(self) -> Node:
        """The node with its bad data replaced, so that rows which are never needed cannot spoil a gradient."""
        if self.faults and self.node.known:
            return constant(np.where(np.isfinite(self.node.value), self.node.value, 1.0))
        return self.node


def column_value(name: str, column: Column, axes: Dims, span: Span, is_new: bool) -> Value:
    if isinstance(column, SparseMatrix):
        return Value(from_entries(column.entries), axes, span, column=column)
    values, faults = column.values, []
    if not column.is_finite:
        missing = Fault(by_row(column.missing), lambda rows: of_values.missing(span, rows, is_new), missing_from=name)
        faults = [missing, _not_finite(values, by_row(np.isinf(values)), span)]
    return Value(constant(values), axes, span, tuple(f for f in faults if f.bad.any()), column.text, column)


def derive(node: Node, axes: Dims, span: Span, parents: Sequence[Value]) -> Value:
    """A value computed row by row from its parents, whose faults it inherits."""
    faults = tuple(dict.fromkeys([fault for parent in parents for fault in parent.faults]))
    if node.known and (faults or not np.isfinite(node.value).all()):
        faults = _reassess(node, span, faults, parents)
    return Value(node, axes, span, tuple(fault for fault in faults if fault.bad.any()) if faults else ())


def _reassess(node: Node, span: Span, faults: tuple[Fault, ...], parents: Sequence[Value]) -> tuple[Fault, ...]:
    bad = by_row(~np.isfinite(node.value))
    faults = tuple(replace(f, bad=f.bad & bad) if f.curable and f.bad.shape == bad.shape else f for f in faults)
    for fault in faults:
        bad = bad & ~(fault.bad if fault.bad.shape == bad.shape else fault.bad.any())
    written_as_inf = any(p.node.known and not p.axes and not p.faults and np.isinf(p.node.value) for p in parents)
    if not bad.any() or (written_as_inf and not np.isnan(node.value).any()):
        return faults
    return (*faults, _not_finite(node.value, bad, span))


def _not_finite(values: np.ndarray, bad: np.ndarray, span: Span) -> Fault:
    return Fault(bad, lambda rows: of_values.not_finite(span, values, rows), curable=True)


def operands(values: Sequence[Value]) -> list[Node]:
    """The nodes to compute with. Among data alone a missing value is kept, so that the result shows it."""
    known = all(value.number().node.known for value in values)
    return [value.node if known else value.number().usable() for value in values]
