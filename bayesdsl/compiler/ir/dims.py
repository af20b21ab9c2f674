"""Dimensions. Two axes are the same if they are the same `Dim`, never because they are equally long."""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from bayesdsl.data.labels import Label

Kind = Literal["rows", "labels", "fixed"]


@dataclass(frozen=True, eq=False, slots=True)
class Dim:
    """It runs down a column of the data ("rows"), over an index column's labels, or over a number of elements."""

    size: int
    kind: Kind = "fixed"
    # The column whose rows or labels these are.
    source: str | None = None
    # The names of its elements, if they are not 1 to size.
    labels: tuple[Label, ...] | None = None
    # The labels that pandas gave it, by which it is looked up and other data is matched with it.
    keys: tuple[Label, ...] | None = None
    # Whether an outcome runs along it, and whether a parameter does.
    observed: bool = False
    owned: bool = False

    @property
    def column(self) -> str | None:
        """The index column whose labels these are."""
        return self.source if self.kind == "labels" else None

    @property
    def follows_data(self) -> bool:
        """Whether new data may give it another length."""
        return self.kind == "rows" and (self.observed or not self.owned)

    def names(self) -> Sequence[Label]:
        return range(1, self.size + 1) if self.labels is None else self.labels


Dims = tuple[Dim, ...]


def shape_of(dims: Iterable[Dim]) -> tuple[int, ...]:
    return tuple([dim.size for dim in dims])


def name_of(element: str, names: Container[str]) -> str:
    """The name that an element belongs to. That of a state's start, such as `H[0]`, has a subscript of its own."""
    start = element.partition("]")[0] + "]"
    return element if element in names else start if start in names else element.partition("[")[0]


def element_names(name: str, dims: Dims) -> list[str]:
    """`a`, `a[female]` or `Rho[1,2]`, in the order of the flattened array."""
    if not dims:
        return [name]
    return [f"{name}[{','.join(map(str, labels))}]" for labels in itertools.product(*(dim.names() for dim in dims))]
