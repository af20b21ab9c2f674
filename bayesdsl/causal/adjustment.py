"""The sets of variables that identify an effect."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from bayesdsl.arguments import one_of
from bayesdsl.causal.dagitty import DagLike, as_dag
from bayesdsl.causal.dags import Names
from bayesdsl.causal.effect_paths import Effect
from bayesdsl.causal.separation import Separators, first_of, progeny
from bayesdsl.errors import BayesWarning, listing, warn


def adjustment_sets(
    graph: DagLike, exposure: Names = None, outcome: Names = None, effect: str = "total", *, max_results: int = 1000
) -> list[set[str]]:
    """The minimal sets of observed variables that identify the "total" or the "direct" effect, smallest first.

    The result is `[set()]` if nothing is needed, and `[]` if no set works. `exposure` and `outcome` are a name or
    several, by default those marked in the graph. Variables marked `[adjusted]` are in every set.

    Sets for the direct effect assume a linear model. A list longer than `max_results` is cut, with a warning.
    """
    direct = one_of(effect, "effect", ("total", "direct")) == "direct"
    asked = Effect(as_dag(graph), exposure, outcome)
    found = first_of(minimal_sets(asked, asked.graph.adjusted, direct), max_results, "sets")
    if not found and asked.graph.adjusted and _has_set(asked, (), direct):
        marked = sorted(asked.graph.adjusted - asked.exposures - asked.outcomes)
        spoilers = [name for name in marked if not _has_set(asked, [name], direct)] or marked
        problem = f"no set works with {listing(spoilers)} marked [adjusted], though one does without the marks"
        warn(BayesWarning(problem, hint="remove the mark, and do not adjust for that variable"))
    return sorted(map(set, found), key=lambda names: (len(names), sorted(names)))


def _has_set(effect: Effect, required: Collection[str], direct: bool) -> bool:
    return next(minimal_sets(effect, required, direct), None) is not None


def minimal_sets(effect: Effect, required: Collection[str], direct: bool = False) -> Iterator[frozenset[str]]:
    """By the complete adjustment criterion (Shpitser and others, 2010), or for a direct effect Pearl's single door."""
    network = effect.without(effect.outcomes) if direct else effect.back_doors
    forbidden = progeny(effect.network, effect.outcomes) if direct else effect.forbidden
    required = set(required) - effect.exposures - effect.outcomes
    if not required & forbidden:
        allowed = effect.graph.observed - forbidden
        yield from Separators(network).between(effect.exposures, effect.outcomes, allowed, required)
