"""Finding the cycles of a directed graph, by Tarjan's algorithm for strongly connected components."""

from collections.abc import Callable, Iterable
from typing import TypeVar

Item = TypeVar("Item")


def cycles(items: Iterable[Item], parents: Callable[[Item], Iterable[Item]]) -> dict[Item, list[Item]]:
    """For each item that lies on a cycle, the items that both reach it and are reached by it, itself among them.

    The keys and each list are in the order of `items`. An item that is its own parent is on a cycle, and parents that
    are not among the items are ignored.
    """
    edges: dict[Item, list[Item]] = {item: list(parents(item)) for item in items}
    # An item is open until its component is known. `low` is the earliest place among the open ones that it reaches.
    opened: list[Item] = []
    low: dict[Item, int] = {}
    components: dict[Item, list[Item]] = {}
    for root in (item for item in edges if item not in low):
        path, low[root] = [(root, 0, iter(edges[root]))], 0
        opened.append(root)
        while path:
            item, place, pending = path[-1]
            for parent in pending:
                if parent in edges and parent not in low:
                    low[parent] = len(opened)
                    path.append((parent, len(opened), iter(edges[parent])))
                    opened.append(parent)
                    break
            else:
                path.pop()
                low[item] = min([place, *(low[x] for x in edges[item] if x in edges and x not in components)])
                if low[item] == place:
                    components |= dict.fromkeys(opened[place:], list[Item]())
                    del opened[place:]
    for item in edges:
        components[item].append(item)
    return {item: components[item] for item in edges if len(components[item]) > 1 or item in edges[item]}
