"""A causal graph."""

from __future__ import annotations

import graphlib
import io
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import bayesdsl
from bayesdsl import limits
from bayesdsl.errors import BayesError, ModelError, listing, suggest

if TYPE_CHECKING:
    import networkx as nx

Edge = tuple[str, str]
# A variable's name, or for the hidden cause that `a <-> b` stands for, that edge.
Vertex = Any
Names = str | Iterable[str] | None

# The word that dagitty prints for each set of marked variables.
_WORDS = {
    "adjusted": "adjusted",
    "exposures": "exposure",
    "unobserved": "latent",
    "outcomes": "outcome",
    "selected": "selected",
}


class Dag:
    """A causal graph. `dag(text)` reads one; it prints as dagitty's text, and shows as a picture in a notebook.

    Each of `edges` is a cause and its effect, and each of `bidirected` is a pair with an unobserved common cause.
    """

    def __init__(
        self,
        nodes: Iterable[str] = (),
        edges: Iterable[Edge] = (),
        unobserved: Iterable[str] = (),
        *,
        bidirected: Iterable[Edge] = (),
        exposures: Iterable[str] = (),
        outcomes: Iterable[str] = (),
        adjusted: Iterable[str] = (),
        selected: Iterable[str] = (),
        positions: Mapping[str, tuple[float, float]] | None = None,
    ) -> None:
        if isinstance(nodes, str):
            raise BayesError("Dag takes lists of nodes and edges", hint="to read a graph's text, use dag(text)")
        self.edges = tuple(sorted(set(_pairs(edges))))
        self.bidirected = tuple(sorted({(min(pair), max(pair)) for pair in _pairs(bidirected)}))
        self.nodes = tuple(sorted({*map(str, nodes), *(end for edge in self.edges + self.bidirected for end in edge)}))
        require_few(len(self.nodes))
        if cycle := find_cycle(self.edges):
            raise ModelError(f"the graph has a cycle, {' -> '.join(cycle)}", hint="remove or reverse one of its arrows")
        self.unobserved, self.adjusted = self.named(unobserved), self.named(adjusted)
        self.exposures, self.outcomes, self.selected = self.named(exposures), self.named(outcomes), self.named(selected)
        self.positions = dict(positions or {})

    @property
    def observed(self) -> frozenset[str]:
        return frozenset(self.nodes) - self.unobserved

    def named(self, names: Names, otherwise: frozenset[str] = frozenset()) -> frozenset[str]:
        """One name or several, each of which must be in the graph."""
        if names is None:
            return otherwise
        given = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
        for name in given:
            if name not in self.nodes:
                hint = suggest(str(name), self.nodes, f"it has {listing(self.nodes, 12)}")
                raise BayesError(f"the graph has no variable {name!r}", hint=hint)
        return frozenset(given)

    def question(self, exposure: Names, outcome: Names) -> tuple[frozenset[str], frozenset[str]]:
        """The exposures and the outcomes: those given, or else those marked in the graph."""
        sides = self.named(exposure, self.exposures), self.named(outcome, self.outcomes)
        for role, names in zip(("exposure", "outcome"), sides, strict=True):
            if not names:
                raise BayesError(f"no {role} is given", hint=f"pass {role}=, or mark one in the graph with [{role}]")
        if both := sides[0] & sides[1]:
            raise BayesError(f"{listing(sorted(both))} cannot be both exposure and outcome")
        if self.selected:
            hint = "mark it [adjusted], to see what conditioning on it does"
            raise BayesError(f"{listing(sorted(self.selected))} is [selected], which is not supported", hint=hint)
        return sides

    def with_edges(self, edges: Iterable[Edge]) -> Dag:
        marks = {kind: getattr(self, kind) for kind in _WORDS}
        return Dag(self.nodes, edges, bidirected=self.bidirected, positions=self.positions, **marks)

    @cached_property
    def network(self) -> nx.DiGraph:
        """The graph for networkx, with a vertex for the hidden cause of each bidirected edge."""
        import networkx as nx

        network = nx.DiGraph()
        network.add_nodes_from(self.nodes)
        network.add_edges_from([*self.edges, *((pair, end) for pair in self.bidirected for end in pair)])
        return nx.freeze(network)

    def _meaning(self) -> tuple[Any, ...]:
        return self.nodes, self.edges, self.bidirected, *(getattr(self, kind) for kind in _WORDS)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dag) and self._meaning() == other._meaning()

    def __hash__(self) -> int:
        return hash(self._meaning())

    def __repr__(self) -> str:
        joined, lines = {end for edge in self.edges + self.bidirected for end in edge}, []
        for name in self.nodes:
            marks = [word for kind, word in _WORDS.items() if name in getattr(self, kind)]
            marks += ['pos="{:g},{:g}"'.format(*self.positions[name])] if name in self.positions else []
            if marks or name not in joined:
                lines.append(written(name) + f" [{','.join(marks)}]" * bool(marks))
        for arrow, edges in (("->", self.edges), ("<->", self.bidirected)):
            lines += [f"{written(first)} {arrow} {written(second)}" for first, second in edges]
        return "\n".join(["dag {", *lines, "}"])

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        from matplotlib import pyplot

        # By its public name, as a user would call it: plots are built on graphs, and not the reverse.
        figure = bayesdsl.plot_dag(self).figure
        pyplot.close(figure)
        figure.savefig(picture := io.BytesIO(), format="png", dpi=192, facecolor="white")
        return picture.getvalue(), {"width": round(96 * figure.get_figwidth())}


def _pairs(edges: Iterable[Any]) -> list[Edge]:
    pairs = []
    for edge in edges:
        if not isinstance(edge, tuple | list) or len(edge) != 2:
            raise BayesError(f"an edge is a pair of names, such as ('X', 'Y'), not {edge!r}")
        pairs.append((str(edge[0]), str(edge[1])))
    return pairs


def require_few(variables: int) -> None:
    if variables > limits.GRAPH_VARIABLES:
        problem = f"the graph has {variables:,} variables, and the limit is {limits.GRAPH_VARIABLES}"
        raise BayesError(problem, hint="let one variable stand for a group that have the same causes and effects")


def find_cycle(edges: Iterable[Edge]) -> list[str]:
    """A cycle's variables, with the first again at the end; none if there is no cycle."""
    sorter: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
    for cause, effect in edges:
        sorter.add(effect, cause)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][:-1]
        start = cycle.index(min(cycle))
        return [*cycle[start:], *cycle[: start + 1]]
    return []


def written(name: str) -> str:
    """A name as dagitty's text must have it."""
    return name if re.fullmatch(r"[\w.]+", name, re.ASCII) else '"' + re.sub(r'(["\\])', r"\\\1", name) + '"'
