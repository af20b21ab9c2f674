"""The graphs that no observation can tell apart."""

from __future__ import annotations

from collections.abc import Iterator

from bayesdsl.causal.dagitty import DagLike, as_dag
from bayesdsl.causal.dags import Dag, Edge, Vertex
from bayesdsl.causal.separation import first_of


def equivalent_dags(graph: DagLike, *, max_results: int = 1000) -> list[Dag]:
    """The graphs with the same edges and the same independencies, this one first. Each `<->` stays as it is."""
    graph = as_dag(graph)
    return [graph.with_edges(edges) for edges in first_of(_orientations(graph), max_results, "graphs")]


def _orientations(graph: Dag) -> Iterator[frozenset[Edge]]:
    """All are reached by reversing arrows whose ends have the same other parents (Chickering, 1995)."""
    queue = [frozenset(graph.edges)]
    seen = set(queue)
    yield queue[0]
    for edges in queue:
        parents: dict[str, set[Vertex]] = {name: set() for name in graph.nodes}
        for cause, effect in [*edges, *((pair, end) for pair in graph.bidirected for end in pair)]:
            parents[effect].add(cause)
        for cause, effect in sorted(edges):
            covered = parents[effect] == parents[cause] | {cause}
            if covered and (other := edges ^ {(cause, effect), (effect, cause)}) not in seen:
                seen.add(other)
                queue.append(other)
                yield other
