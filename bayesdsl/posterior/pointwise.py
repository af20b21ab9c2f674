"""The log likelihood of each observation, under each draw."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayesdsl.arguments import name_list
from bayesdsl.compiler.lower.program import Program, Term
from bayesdsl.compiler.lower.summation import Total
from bayesdsl.compiler.terms import select_term_rows, target_value
from bayesdsl.distributions.continuous import NORMAL
from bayesdsl.distributions.multivariate import MULTI_NORMAL
from bayesdsl.errors import BayesError, listing
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, constant, literal
from bayesdsl.graph.plan import evaluate

Array = np.ndarray
_BLOCK_ELEMENTS = 1 << 21


def total_log_likelihood(program: Program, draws: Mapping[str, Array]) -> Array:
    """Of all that was observed, for each draw of the parameters."""
    total = Total(merge_from=2000)
    for term in program.likelihood:
        scored = term.scored if term.scored is not None and term.scored.shape == term.shape[:1] else None
        total.add(term.density(), term.shape, None if scored is None else scored.astype(float), merge=True)
    return evaluate([total.node()], program.variable_draws(draws), len(next(iter(draws.values()))))[0]


def is_whole_column(term: Term) -> bool:
    """Whether all the rows are one multivariate normal observation."""
    return (
        term.distribution is not None
        and term.distribution.family is MULTI_NORMAL
        and not term.shape
        and len(term.line.targets) == 1
    )


def _given_other_rows(term: Term) -> Node:
    """Each row's density given all the others, which is what leaving one row out needs."""
    assert term.distribution
    mu, lower, sigma = term.distribution.arguments
    inverse = arrays.solve(lower, constant(np.eye(lower.shape[0])))
    precision = arrays.sum_over(maths.square(inverse), 0)
    pull = arrays.matmul(arrays.transpose(inverse), arrays.matmul(inverse, (term.value - mu) / sigma))
    return (
        NORMAL.log_density(pull / maths.sqrt(precision), literal(0), literal(1))
        + 0.5 * maths.log(precision)
        - maths.log(sigma)
    )


@dataclass(frozen=True)
class Observations:
    """The scored observations of one outcome. Its conditional lines are merged, in the order of the rows."""

    name: str
    terms: Sequence[Term]
    # The row of each observation, from 0, and the value observed there, after any transformation.
    rows: Array
    values: Array

    def blocks(self, draws: Mapping[str, Array], count: int) -> Iterator[tuple[Array, Array]]:
        """Some of the rows, and their log likelihoods as draws by rows. `draws` are of the variables."""
        for term in self.terms:
            if is_whole_column(term):
                yield self.rows, evaluate([_given_other_rows(term)], draws, count)[0][:, self.rows]
                continue
            if not term.shape:
                yield self.rows, evaluate([term.pointwise()], draws, count)[0][:, None]
                continue
            own = np.flatnonzero(np.isin(np.arange(term.length) if term.rows is None else term.rows, self.rows))
            step = max(1, _BLOCK_ELEMENTS // (count * math.prod(term.shape[1:])))
            for start in range(0, len(own), step):
                part = select_term_rows(term, own[start : start + step])
                assert part.rows is not None
                yield part.rows, evaluate([part.pointwise()], draws, count)[0].reshape(count, len(part.rows), -1).sum(2)

    def among(self, rows: Array) -> Observations:
        kept = np.isin(self.rows, rows)
        return Observations(self.name, self.terms, self.rows[kept], self.values[kept])

    def matrix(self, draws: Mapping[str, Array], count: int) -> Array:
        result = np.empty((count, len(self.rows)))
        for rows, block in self.blocks(draws, count):
            result[:, np.searchsorted(self.rows, rows)] = block
        return result


def _scored_rows(term: Term) -> Array:
    length = term.value.size if is_whole_column(term) else term.shape[0] if term.shape else 1
    return np.ones(length, bool) if term.scored is None else np.asarray(term.scored.reshape(length, -1).all(1))


def observations(program: Program) -> dict[str, Observations]:
    grouped: dict[str, list[Term]] = {}
    for term in program.likelihood:
        grouped.setdefault(str(term.outcome), []).append(term)
    found = {}
    for name, terms in grouped.items():
        rows, values = [], []
        for term in terms:
            scored = _scored_rows(term)
            own = np.flatnonzero(scored) if term.rows is None else term.rows[scored]
            observed = target_value(program.scope.fitted(), term.line).node.value
            length = term.value.size if is_whole_column(term) else term.length
            rows.append(own)
            values.append(
                (observed.reshape(length, -1) if observed.size >= length else np.full((length, 1), observed))[own]
            )
        order = np.argsort(every := np.concatenate(rows))
        if len(every):
            found[name] = Observations(name, terms, every[order], np.vstack(values)[order])
    return found


def chosen_observations(program: Program, outcome: str | Iterable[str] | None) -> list[Observations]:
    found = observations(program)
    if not found:
        raise BayesError("the model has no observed outcome to score")
    if outcome is None:
        if len(found) > 1:
            raise BayesError(
                f"the model has several outcomes, {listing(found)}",
                hint=f"choose one or more with outcome='{next(iter(found))}'",
            )
        return list(found.values())
    # One of several outcomes that share a multivariate line stands for the whole line.
    aliases = {part: name for name in found for part in name.split(",")} | {name: name for name in found}
    return [
        found[name] for name in dict.fromkeys(aliases[name] for name in name_list(outcome, "outcome", list(aliases)))
    ]
