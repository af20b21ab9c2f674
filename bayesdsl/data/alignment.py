"""Putting axes of data that stand for the same things into one order, by their labels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayesdsl.data.columns import Column
from bayesdsl.data.labels import is_reordering, match, same_labels
from bayesdsl.errors import DataError, listing

# A column's name, and one of its axes.
Side = tuple[str, int]
# Labels that are mostly those of a default index came from the same table, and so are matched with it.
_SAME_TABLE = 0.75


def line_up(columns: dict[str, Column], sides: Sequence[Side], order: Any = None, owner: str = "") -> Any:
    """Reorders the labelled sides within `columns`, and gives the labels of their common order, or None.

    `order` is the order that is needed, if there is one already, and `owner` says whose it is. Sides with no labels
    go by position.
    """
    labelled = {side: labels for side in sides if (labels := _labels_of(columns, side, sides)) is not None}
    if labelled and order is None:
        order, owner = _first_order(columns, sides, labelled)
    for (name, axis), labels in labelled.items():
        if not same_labels(order, labels):
            places = _places(name, labels, order, owner)
            moved: dict[str, Any] = {"header" if axis else "index": np.asarray(labels)[places]}
            columns[name] = replace(columns[name], values=columns[name].values.take(places, axis), **moved)
    return order


def _labels_of(columns: dict[str, Column], side: Side, sides: Sequence[Side]) -> Any:
    """A square matrix that is labelled on one side has the same order on the other."""
    name, axis = side
    own, other = (columns[name].index, columns[name].header)[:: -1 if axis else 1]
    return other if own is None and (name, 1 - axis) in sides else own


def _first_order(columns: dict[str, Column], sides: Sequence[Side], labelled: dict[Side, Any]) -> tuple[Any, str]:
    (first, _), order = next(iter(labelled.items()))
    plain = [name for name, axis in sides if (name, axis) not in labelled]
    counted = next((name for name, axis in sides if name in plain and not axis and columns[name].counted), None)
    if counted and (match(order, positions := np.arange(len(order))) >= 0).mean() >= _SAME_TABLE:
        # A shuffled copy of a default index, or one from which other rows were dropped.
        return positions, f"'{counted}'"
    other = next((name for (name, _), labels in labelled.items() if not same_labels(order, labels)), None)
    if plain and other and is_reordering(order, next(x for (name, _), x in labelled.items() if name == other)):
        problem = f"'{first}' and '{other}' have the same index in different orders, and '{plain[0]}' has none"
        raise DataError(problem, hint="put them in one DataFrame, or give every one the index")
    return order, f"'{first}'"


def _places(name: str, labels: Any, order: Any, owner: str) -> np.ndarray:
    places, hint = match(order, labels), f"give both the same labels, or pass {name}.to_numpy() to go by position"
    if (places < 0).any():
        absent = listing(np.asarray(order, dtype=object)[places < 0])
        problem = f"'{name}' cannot be matched with {owner}: it lacks {absent}, and has {listing(labels)}"
        raise DataError(problem, hint=hint)
    if len(np.unique(places)) < len(places) or len(np.unique(match(labels, labels))) < len(labels):
        raise DataError(f"'{name}' cannot be matched with {owner}, because their labels repeat", hint=hint)
    return places
