"""What an expression stands for: a graph node, with the meaning of each axis."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bayesdsl import limits
from bayesdsl.data.columns import Column, Label
from bayesdsl.errors import BayesError, ModelError, Span, counted
from bayesdsl.graph.node import Node, constant
from bayesdsl.syntax.tree import Name


@dataclass(frozen=True, slots=True)
class Axis:
    """One axis of a value.

    `source` says where the axis came from: a data column, an index column or a place in the text. Axes that get
    lined up have their sources tied, which is how prediction knows which of them follow the rows of new data.
    """

    size: int
    source: str | None = None
    # The labels, if they are not 1 to size.
    labels: tuple[Label, ...] | None = None
    # The index column whose labels these are.
    column: str | None = None
    # Whether it runs over the rows of a data column.
    rows: bool = False
    # For a data matrix, the names of its rows, or () if it has none.
    row_names: tuple[str, ...] | None = None
    # For labels: whether the table has one row for each, in another order.
    shuffled: bool = False

    def names(self) -> Sequence[Label]:
        return range(1, self.size + 1) if self.labels is None else self.labels


Axes = tuple[Axis, ...]


def shape_of(axes: Iterable[Axis]) -> tuple[int, ...]:
    return tuple(axis.size for axis in axes)


def element_names(name: str, axes: Axes) -> list[str]:
    """`a`, `a[female]` or `Rho[1,2]`, in the order of the flattened array."""
    if not axes:
        return [name]
    return [f"{name}[{','.join(map(str, labels))}]" for labels in itertools.product(*(axis.names() for axis in axes))]


def check_size(shape: Sequence[int], span: Span) -> None:
    if np.prod(shape, dtype=float) > limits.ARRAY_ELEMENTS:
        size = " by ".join(f"{length:,.12g}" for length in shape)
        raise ModelError(f"'{span.text}' would have {size} elements, and the limit is {limits.ARRAY_ELEMENTS:,}", span)


@dataclass(frozen=True, eq=False)
class Fault:
    """Data that cannot be used in some rows. It is an error only if one of those rows is needed."""

    bad: np.ndarray
    # Given the bad rows that are needed, counted from 0.
    error: Callable[[np.ndarray], BayesError]
    # A value that is merely not finite stops being a fault if a later step, such as pmax, makes it finite.
    curable: bool = False
    missing_from: str | None = None

    def check(self, needed: np.ndarray | None = None) -> None:
        bad = self.bad & needed if needed is not None and needed.shape == self.bad.shape else self.bad
        if bad.any():
            raise self.error(np.flatnonzero(bad))


def by_row(bad: np.ndarray) -> np.ndarray:
    return np.asarray(bad.any(1) if bad.ndim == 2 else bad)


@dataclass(frozen=True, eq=False)
class Value:
    node: Node
    axes: Axes
    span: Span
    # Whether the first axis is a loop over rows, as after x[i], so that a vector combines with each row.
    looped: bool = False
    # The data behind it, while it is still a plain column or a text.
    column: Column | None = None
    faults: tuple[Fault, ...] = ()
    # Where a parameter with labels was used without its index.
    bare: Name | None = field(default=None, repr=False)

    @property
    def is_text(self) -> bool:
        return self.column is not None and self.column.text is not None

    def as_column(self) -> Column:
        return self.column or Column(self.node.value)

    def check(self, needed: np.ndarray | None = None) -> Value:
        """This value, once its data is found usable in the rows that are needed."""
        for fault in self.faults:
            fault.check(needed)
        return replace(self, faults=()) if self.faults else self

    def describe(self) -> str:
        """Its size in words, to follow "has"."""
        if len(self.axes) == 2:
            return f"{counted(self.axes[0].size, 'row')} and {counted(self.axes[1].size, 'column')}"
        if not self.axes:
            return "a single value"
        axis = self.axes[0]
        return f"{counted(axis.size, 'row')}{origin(axis, self.span)}" if axis.rows else counted(axis.size, "element")


def origin(axis: Axis, span: Span) -> str:
    return "" if axis.source in (None, span.text) else f" (those of '{axis.source}')"


def derive(node: Node, axes: Axes, span: Span, parents: Sequence[Value], looped: bool = False) -> Value:
    """A value computed row by row from its parents, whose faults it inherits."""
    faults = tuple(dict.fromkeys(fault for parent in parents for fault in parent.faults))
    bare = next((parent.bare for parent in parents if parent.bare), None)
    if node.known and (faults or not np.isfinite(node.value).all()):
        faults = _reassess(node, span, faults, parents)
    return Value(node, axes, span, looped, None, tuple(fault for fault in faults if fault.bad.any()), bare)


def _reassess(node: Node, span: Span, faults: tuple[Fault, ...], parents: Sequence[Value]) -> tuple[Fault, ...]:
    bad = by_row(~np.isfinite(node.value))
    faults = tuple(replace(f, bad=f.bad & bad) if f.curable and f.bad.shape == bad.shape else f for f in faults)
    for fault in faults:
        bad = bad & ~(fault.bad if fault.bad.shape == bad.shape else fault.bad.any())
    written_as_inf = any(p.node.known and not p.axes and not p.faults and np.isinf(p.node.value) for p in parents)
    if not bad.any() or (written_as_inf and not np.isnan(node.value).any()):
        return faults
    return (*faults, not_finite(node.value, bad, span))


def not_finite(values: np.ndarray, bad: np.ndarray, span: Span) -> Fault:
    def error(rows: np.ndarray) -> BayesError:
        row = np.atleast_1d(values[rows[0]] if values.ndim else values)
        value = str(row[~np.isfinite(row)][0]).replace("inf", "Inf").replace("nan", "NaN")
        place = f" in row {rows[0] + 1:,}" + (f" and {len(rows) - 1:,} more" if len(rows) > 1 else "")
        hint = "look for a division by 0, or a log or root of a number that is too small"
        return ModelError(f"'{span.text}' is not finite: it is {value}{place if values.ndim else ''}", span, hint)

    return Fault(bad, error, curable=True)


def usable(value: Value) -> Node:
    """The node with its bad data replaced, so that rows which are never needed cannot spoil a gradient."""
    if value.faults and value.node.known:
        return constant(np.where(np.isfinite(value.node.value), value.node.value, 1.0))
    return value.node


def operands(values: Sequence[Value]) -> list[Node]:
    """The nodes to compute with. Among data alone a missing value is kept, so that the result shows it."""
    known = all(value.node.known for value in values)
    return [value.node if known else usable(value) for value in values]
