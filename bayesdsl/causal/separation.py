"""The minimal sets that d-separate two sets of variables.

They are the minimal separators of the moral graph of the ancestors (van der Zander, Liśkiewicz and Textor, 2019).
networkx finds one; listing all takes many searches, so a set of vertices is held here as the bits of a whole number.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from functools import reduce
from operator import or_
from typing import TypeVar

import networkx as nx

from bayesdsl.arguments import whole
from bayesdsl.causal.dags import Vertex
from bayesdsl.errors import BayesWarning, warn

Item = TypeVar("Item")


def ancestry(network: nx.DiGraph, vertices: Iterable[Vertex]) -> set[Vertex]:
    """The vertices and their ancestors."""
    return progeny(network.reverse(copy=False), vertices)


def progeny(network: nx.DiGraph, vertices: Iterable[Vertex]) -> set[Vertex]:
    """The vertices and their descendants."""
    return set().union(*nx.bfs_layers(network, list(vertices)))


def first_of(items: Iterable[Item], max_results: int, what: str) -> list[Item]:
    most = whole(max_results, "max_results")
    found = list(itertools.islice(items, most + 1))
    if len(found) > most:
        warn(BayesWarning(f"the list is cut at {most:,} {what}, and there are more", hint="raise max_results"))
    return found[:most]


def _places(bits: int) -> Iterator[int]:
    while bits:
        yield (lowest := bits & -bits).bit_length() - 1
        bits ^= lowest


class Separators:
    def __init__(self, network: nx.DiGraph) -> None:
        self._vertices = list(network)
        self._bit = {vertex: 1 << place for place, vertex in enumerate(network)}
        self._families = [self._bits([vertex, *network.pred[vertex]]) for vertex in network]
        self._ancestries = {vertex: self._bits([vertex, *nx.ancestors(network, vertex)]) for vertex in network}

    def _bits(self, vertices: Iterable[Vertex]) -> int:
        return reduce(or_, map(self._bit.__getitem__, vertices), 0)

    def between(
        self, first: Iterable[str], second: Iterable[str], allowed: Iterable[str], required: Iterable[str] = ()
    ) -> Iterator[frozenset[str]]:
        """Each minimal set of allowed variables that separates, with the required. The nearest to `first` leads."""
        first, second, required = list(first), list(second), frozenset(required)
        source, target, removed = self._bits(first), self._bits(second), self._bits(required)
        neighbours = [0] * len(self._vertices)
        for child in _places(reduce(or_, (self._ancestries[name] for name in (*first, *second, *required)))):
            for member in _places(family := self._families[child] & ~removed):
                neighbours[member] |= family
        uncuttable = ~self._bits(allowed) | source | target

        def spread(side: int, through: int) -> tuple[int, int]:
            """The side with all that it reaches through these vertices, and the vertices that then border it."""
            touched, new = 0, side
            while new:
                for place in _places(new):
                    touched |= neighbours[place]
                side |= (new := touched & through & ~side)
            return side, touched & ~side

        # A task is a part of the first side, and vertices that the separator must hold. It gives a new set or none.
        tasks = [(source, 0)]
        while tasks:
            side, kept = tasks.pop()
            side, border = spread(side, uncuttable)
            if side & target:
                continue
            _, separator = spread(target, ~border)
            if kept & ~separator:
                continue
            yield required | {self._vertices[place] for place in _places(separator)}
            side, _ = spread(side, ~separator)
            for place in _places(separator & ~kept):
                tasks.append((side | 1 << place, kept))
                kept |= 1 << place
