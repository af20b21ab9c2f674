"""Whether what a model conditions on identifies a total effect, and if not, what is to blame."""

from __future__ import annotations

from collections.abc import Iterable

import networkx as nx

from bayesdsl.causal.adjustment import minimal_sets
from bayesdsl.causal.dagitty import DagLike, as_dag
from bayesdsl.causal.dags import Names, Vertex
from bayesdsl.causal.effect_paths import Effect
from bayesdsl.errors import BayesError, listing


def require_identified(
    graph: DagLike, exposure: Names, outcome: Names, conditioned: Iterable[str], note: str = ""
) -> None:
    """Refuses unless `conditioned`, less exposures and outcomes, meets the adjustment criterion for the total effect.

    Every name must be in the graph. An unobserved variable may be among them, as a model's latent variable is.
    A `note` is added to the refusal.
    """
    effect = Effect(as_dag(graph), exposure, outcome)
    given = effect.graph.named(conditioned) - effect.exposures - effect.outcomes
    if fault := _mediator(effect, given) or _open_path(effect, given) or _descendant(effect, given):
        asked = f"the total effect of {listing(sorted(effect.exposures))} on {listing(sorted(effect.outcomes))}"
        raise BayesError(f"this model does not identify {asked}: {fault}{note}", hint=_remedy(effect, given))


def _route(network: nx.DiGraph, starts: Iterable[Vertex], ends: Iterable[Vertex]) -> list[Vertex]:
    """A shortest directed path."""
    paths = nx.multi_source_dijkstra_path(network, sorted(starts))
    return list(min((paths[end] for end in sorted(ends) if end in paths), key=len))


def _mediator(effect: Effect, given: frozenset[str]) -> str | None:
    if not (name := min(given & effect.carriers, default=None)):
        return None
    causal = nx.DiGraph(effect.causal_edges())
    path = _route(causal, effect.exposures & set(causal), [name]) + _route(causal, [name], effect.outcomes)[1:]
    return f"it conditions on the mediator '{name}', which blocks the causal path {effect.show(path)}"


def _open_path(effect: Effect, given: frozenset[str]) -> str | None:
    path = effect.open_back_door(given, through_colliders=False) or effect.open_back_door(given, through_colliders=True)
    if not path:
        return None
    shown, arrow = effect.show(path), effect.network.has_edge
    triples = list(zip(path, path[1:], path[2:], strict=False))
    if collider := next((here for before, here, after in triples if arrow(before, here) and arrow(after, here)), None):
        name = _route(effect.back_doors, [collider], given)[-1]
        culprit = (
            f"the collider '{name}'" if name == collider else f"'{name}', a descendant of the collider '{collider}'"
        )
        return f"it conditions on {culprit}, which opens the path {shown}"
    fork = next((here for before, here, after in triples if arrow(here, before) and arrow(here, after)), None)
    if fork is None:
        return f"'{path[-1]}' causes '{path[0]}', by the path {shown}"
    if isinstance(fork, tuple):
        return f"an unobserved confounder of {listing(fork)} opens the back-door path {shown}"
    kind = "confounder" if fork in effect.graph.observed else "unobserved confounder"
    return f"it leaves out the {kind} '{fork}', so the back-door path {shown} is open"


def _descendant(effect: Effect, given: frozenset[str]) -> str | None:
    if not (names := given & effect.forbidden):
        return None
    tail = _route(effect.network, effect.carriers, names)
    path = _route(effect.network, effect.exposures, tail[:1]) + tail[1:]
    role = "outcome" if tail[0] in effect.outcomes else "mediator"
    return f"it conditions on '{tail[-1]}', a descendant of the {role} '{tail[0]}', by the path {effect.show(path)}"


def _remedy(effect: Effect, given: frozenset[str]) -> str:
    """A valid set near the model's: one that keeps as much as a single removal allows."""
    harmless = given - effect.forbidden
    for kept in (harmless, *(harmless - {name} for name in sorted(harmless)), frozenset()):
        if (valid := next(minimal_sets(effect, kept), None)) is not None:
            changes = (("add", valid - given), ("leave out", given - valid))
            return ", and ".join(f"{verb} {listing(sorted(names), 20)}" for verb, names in changes if names)
    return "no set of observed variables does; see whether instruments( ) finds another way"
