"""Instrumental variables."""

from __future__ import annotations

from typing import NamedTuple

import networkx as nx

from bayesdsl.causal.dagitty import DagLike, as_dag
from bayesdsl.causal.dags import Names, written
from bayesdsl.causal.effect_paths import Effect
from bayesdsl.causal.independence import Lines, condition_text
from bayesdsl.causal.separation import Separators
from bayesdsl.errors import BayesError


class Instrument(NamedTuple):
    name: str
    given: frozenset[str]

    def __repr__(self) -> str:
        return written(self.name) + condition_text(self.given)


def instruments(graph: DagLike, exposure: Names = None, outcome: Names = None) -> list[Instrument]:
    """The observed instruments for the total effect in a linear model, as `(name, given)`.

    `given` is what must be conditioned on as well: the separator nearest to the outcome, which serves if any set of
    their ancestors does (van der Zander, Textor and Liśkiewicz, 2015).
    """
    effect = Effect(as_dag(graph), exposure, outcome)
    if len(effect.exposures) > 1 or len(effect.outcomes) > 1:
        raise BayesError("instruments takes one exposure and one outcome", hint="ask for each pair in turn")
    allowed = effect.graph.observed - effect.forbidden - effect.exposures - effect.outcomes
    separators, found = Separators(effect.back_doors), Lines[Instrument]()
    for name in sorted(allowed):
        given = next(separators.between(effect.outcomes, [name], allowed), None)
        if given is not None and not nx.is_d_separator(effect.back_doors, {name}, set(effect.exposures), set(given)):
            found.append(Instrument(name, given))
    return found
