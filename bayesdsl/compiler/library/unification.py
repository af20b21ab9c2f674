"""Finding which dimensions are the same. Those that the model lines up are merged, and pool what is known of them."""

from __future__ import annotations

from typing import Literal

from bayesdsl.compiler.ir.dims import Dim
from bayesdsl.data.labels import same_labels

# "per row": the model uses it as a value in each row of an outcome. "as long": it is data, and could be so used.
# "terms": a custom prior has a term for each element. "keyed": pandas labelled it. "searched": it is picked from
# or summed over. "looked up": another table's rows name its elements. "pinned": it meets a fixed size.
# "in a table": it runs down a table, and not down an array of a dict.
Trait = Literal[
    "per row", "as long", "terms", "keyed", "searched", "looked up", "observed", "owned", "pinned", "in a table"
]


def _precedence(dim: Dim) -> tuple[int, bool, bool]:
    """Of two that merge, the one that says more stands for both."""
    return ("fixed", "rows", "labels").index(dim.kind), bool(dim.labels), bool(dim.time)


class Unifier:
    def __init__(self) -> None:
        self._parents: dict[Dim, Dim] = {}
        self._traits: dict[Dim, set[Trait]] = {}

    def find(self, dim: Dim) -> Dim:
        """The one that stands for all that were merged with this."""
        root = dim
        while root in self._parents:
            root = self._parents[root]
        if root is not dim:
            self._parents[dim] = root
        return root

    def same(self, first: Dim, second: Dim) -> bool:
        return first is second or self.find(first) is self.find(second)

    def traits(self, dim: Dim) -> set[Trait]:
        return self._traits.setdefault(self.find(dim), set())

    def noting(self, dim: Dim, *traits: Trait) -> Dim:
        self.traits(dim).update(traits)
        return dim

    def is_per_row(self, dim: Dim) -> bool:
        root = self.find(dim)
        is_noted = not self.traits(root).isdisjoint(("per row", "as long"))
        return root.kind != "labels" and (root.observed or bool(root.factors) or is_noted)

    def refreshed(self, dim: Dim) -> Dim:
        """Itself, whose source a message can name, unless merging has told more about it."""
        root = self.find(dim)
        return dim if root.kind == dim.kind and root.labels is dim.labels else root

    def unify(self, first: Dim, second: Dim, by_position: bool = False) -> bool:
        """Merges them if they can line up. Labels meet a column of the data only `by_position`, as in a product."""
        first, second = self.find(first), self.find(second)
        if first is second:
            return True
        # The cells of a grid are in no order of the user's, so nothing may meet them by position.
        if first.size != second.size or first.factors or second.factors:
            return False
        if _precedence(second) > _precedence(first):
            first, second = second, first
        if first.labels and second.labels and not same_labels(first.labels, second.labels):
            return False
        if first.kind == "labels" and second.kind == "rows" and not (by_position or self._meets_labels(second)):
            return False
        self.traits(first).update(self._traits.pop(second, ()))
        self.traits(first).update(["pinned"] if second.kind == "fixed" else [])
        self._parents[second] = first
        return True

    def _meets_labels(self, rows: Dim) -> bool:
        traits = self.traits(rows)
        return not rows.observed and "per row" not in traits and not traits.isdisjoint(("keyed", "owned"))
