"""The conditional independencies that a graph implies."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from bayesdsl.arguments import probability
from bayesdsl.causal.dagitty import DagLike, as_dag
from bayesdsl.causal.dags import Dag, written
from bayesdsl.causal.separation import Separators, first_of

Statement = TypeVar("Statement")


class Lines(list[Statement]):
    """A list that prints one item on each line, since the items hold commas."""

    def __repr__(self) -> str:
        return "\n".join(map(repr, self)) or "[]"


def condition_text(given: Iterable[str]) -> str:
    names = ", ".join(map(written, sorted(given)))
    return names and f" | {names}"


class Independency(NamedTuple):
    a: str
    b: str
    given: frozenset[str]

    def __repr__(self) -> str:
        return f"{written(self.a)} _||_ {written(self.b)}{condition_text(self.given)}"


def implied_independencies(graph: DagLike, data: Any = None, prob: float = 0.89, *, max_results: int = 10_000) -> Any:
    """A list of `(a, b, given)`, for each minimal set of observed variables that separates two others.

    With `data`, it is a table with a row for each: the partial correlation, its interval and the rows used.

    A partial correlation sees only linear dependence, and uses the rows in which its variables are all present. A
    column of labels may be among those given, but as one of the pair it must have two labels. A list longer than
    `max_results` is cut, with a warning, so that each pair has one entry before any has two.
    """
    prob = probability(prob)
    found = first_of(_in_turns(as_dag(graph)), max_results, "independencies")
    found.sort(key=lambda statement: (statement.a, statement.b, len(statement.given), sorted(statement.given)))
    if data is None:
        return Lines(found)
    from bayesdsl.causal.correlations import partial_correlations

    return partial_correlations({repr(statement): statement for statement in found}, data, prob)


def _in_turns(graph: Dag) -> Iterator[Independency]:
    """One for each pair before a second for any, so that a list that is cut still speaks of every pair."""
    separators, observed = Separators(graph.network), graph.observed
    waiting = deque(
        (a, b, separators.between([a], [b], observed)) for a, b in itertools.combinations(sorted(observed), 2)
    )
    while waiting:
        a, b, sets = pair = waiting.popleft()
        if (given := next(sets, None)) is not None:
            yield Independency(a, b, given)
            waiting.append(pair)
