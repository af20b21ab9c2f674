"""The paths from exposures to outcomes: which are causal, and which are open."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

import networkx as nx

from bayesdsl.causal.dags import Dag, Names, Vertex
from bayesdsl.causal.separation import ancestry, progeny

Step = tuple[Vertex, Vertex]
_MOST_STEPS = 300_000


class Effect:
    """The effect of some variables on others. Its paths leave an exposure, and meet no exposure again."""

    def __init__(self, graph: Dag, exposure: Names, outcome: Names) -> None:
        self.graph, self.network = graph, graph.network
        self.exposures, self.outcomes = graph.question(exposure, outcome)

    def causal_edges(self, given: Collection[str] = ()) -> list[Step]:
        """The arrows of the causal paths that the given variables leave open."""
        network = nx.restricted_view(self.network, given, list(self.network.in_edges(self.exposures)))
        on_paths = progeny(network, self.exposures) & ancestry(network, self.outcomes)
        return list(network.subgraph(on_paths).edges)

    @cached_property
    def carriers(self) -> set[Vertex]:
        """The mediators, and the outcomes that the exposures affect."""
        return {effect for _, effect in self.causal_edges()}

    @cached_property
    def forbidden(self) -> set[Vertex]:
        """What no adjustment for the total effect may hold."""
        return progeny(self.network, self.carriers)

    @cached_property
    def back_doors(self) -> nx.DiGraph:
        """The graph without the first arrow of each causal path."""
        return self.without(self.carriers)

    def without(self, effects: Collection[Vertex]) -> nx.DiGraph:
        """The graph without the arrows from the exposures to these."""
        network = self.network.copy()
        network.remove_edges_from(itertools.product(self.exposures, effects))
        return network

    def _onward(self, network: nx.DiGraph, step: Step, given: Collection[str], opened: set[Vertex]) -> Iterator[Vertex]:
        """Where an open path may go after this step. Of colliders, it passes the opened ones."""
        before, here = step
        for after in nx.all_neighbors(network, here):
            collides = network.has_edge(before, here) and network.has_edge(after, here)
            if after != before and after not in self.exposures and (here in opened if collides else here not in given):
                yield after

    def _first_steps(self, network: nx.DiGraph) -> list[Step]:
        steps = ((name, other) for name in sorted(self.exposures) for other in nx.all_neighbors(network, name))
        return [step for step in steps if step[1] not in self.exposures]

    def open_back_door(self, given: Collection[str], through_colliders: bool) -> list[Vertex]:
        """A shortest open path of `back_doors`, or none."""
        opened = ancestry(self.back_doors, given) if through_colliders else set()
        paths = {step: list(step) for step in self._first_steps(self.back_doors)}
        queue = list(paths)
        for step in queue:
            if step[1] in self.outcomes:
                return paths[step]
            for after in self._onward(self.back_doors, step, given, opened):
                if (following := (step[1], after)) not in paths:
                    paths[following] = [*paths[step], after]
                    queue.append(following)
        return []

    def biasing_edges(self, given: Collection[str]) -> tuple[set[Step], bool]:
        """The arrows of the open paths that are not causal, and whether all such paths were followed."""
        network = nx.DiGraph(self.network.subgraph(ancestry(self.network, [*self.exposures, *self.outcomes, *given])))
        opened, steps = ancestry(network, given), nx.DiGraph()
        for step in itertools.chain(network.edges, network.reverse(copy=False).edges):
            steps.add_node(step)
            steps.add_edges_from((step, (step[1], after)) for after in self._onward(network, step, given, opened))
        # Only steps from which an outcome can be reached are worth taking.
        useful = ancestry(steps, [step for step in steps if step[1] in self.outcomes])
        paths = [list(step) for step in self._first_steps(network) if step in useful]
        found: set[Step] = set()
        for _ in range(_MOST_STEPS):
            if not paths:
                break
            path = paths.pop()
            if path[-1] in self.outcomes and not all(itertools.starmap(network.has_edge, itertools.pairwise(path))):
                found.update(itertools.pairwise(path))
            paths += [[*path, s[1]] for s in steps.succ[path[-2], path[-1]] if s in useful and s[1] not in path]
        return {step if network.has_edge(*step) else step[::-1] for step in found}, not paths

    def show(self, path: Sequence[Vertex]) -> str:
        """A path as text, such as X <- Z -> Y."""
        text = str(path[0])
        for before, here in itertools.pairwise(path):
            if isinstance(here, str):
                arrow = "<->" if isinstance(before, tuple) else "->" if self.network.has_edge(before, here) else "<-"
                text += f" {arrow} {here}"
        return text
