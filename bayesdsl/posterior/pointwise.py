"""The log likelihood of each observation, under each draw."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesdsl.arguments import name_list
from bayesdsl.compiler.lower.program import Program, Rewrite, Term
from bayesdsl.compiler.transform.discrete.units import Units, summed_likelihood, units_of
from bayesdsl.compiler.transform.rows.summation import Total
from bayesdsl.distributions.continuous import NORMAL
from bayesdsl.distributions.modified import Kind, record_of
from bayesdsl.distributions.multivariate import given_the_rest
from bayesdsl.errors import BayesError, listing
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.backends.plan import evaluate
from bayesdsl.graph.node import Node
from bayesdsl.graph.rewrite.rows import in_row_blocks

Array = np.ndarray
# In posterior sds of the bound.
_PRESSING = 0.02


def total_log_likelihood(program: Program, draws: Mapping[str, Array], summed: bool = False) -> Array:
    """The log likelihood of all the data under each draw, with the discrete unknowns `summed` out if asked."""
    total, (terms, rest) = Total(merge_from=2000), summed_likelihood(program) if summed else (program.likelihood, 0)
    for term in terms:
        scored = term.scored if term.scored is not None and term.scored.shape == term.shape[:1] else None
        total.add(term.density(), term.shape, None if scored is None else scored.astype(float), merge=True)
    return evaluate([total.node() + rest], program.variable_draws(draws), len(next(iter(draws.values()))))[0]


def is_whole_column(term: Term) -> bool:
    """Whether all the rows are one multivariate normal observation."""
    return (
        term.distribution is not None
        and term.distribution.family.is_multi_normal
        and not term.shape
        and len(term.line.targets) == 1
    )


def given_other_rows(term: Term) -> Node:
    """Each row's density given all the others, which is what leaving one row out needs."""
    assert term.distribution
    return NORMAL.log_density(term.value, *given_the_rest(term.value, *term.distribution.arguments))


def by_observation(term: Term, rewrite: Rewrite = lambda node: node) -> Node:
    """The log density of each of a term's rows."""
    density = term.pointwise(rewrite)
    return arrays.sum_over(density, *range(1, density.ndim)) if density.ndim > 1 else density


def data_rows(term: Term) -> Array:
    """The row of the data behind each of a term's own."""
    return np.arange(term.length) if term.rows is None else term.rows


@dataclass(frozen=True)
class Observations:
    """The scored observations of one outcome. Its conditional lines are merged, in the order of the rows."""

    name: str
    terms: Sequence[Term]
    # The row of each observation, from 0, and the value observed there, after any transformation.
    rows: Array
    values: Array
    # If it is a choice, or depends on discrete unknowns: the sets of rows that are left out together.
    units: Units | None = None

    @property
    def unit(self) -> str:
        return self.units.name if self.units else "row"

    def by_unit(self) -> Observations:
        """What is scored. A unit stands in the place of its first row."""
        if self.units is None:
            return self
        starts, places = np.unique(self.units.first[self.rows], return_index=True)
        return Observations(self.name, self.units.terms, starts, self.values[places])

    def with_their_units(self, rows: Array) -> Array:
        """These rows, and all that share a unit with one of them."""
        return np.flatnonzero(np.isin(self.units.first, self.units.first[rows])) if self.units else rows

    def places(self, term: Term) -> Array:
        """Which of a term's own rows are among these."""
        return np.flatnonzero(np.isin(data_rows(term), self.rows))

    def blocks(self, draws: Mapping[str, Array], count: int) -> Iterator[tuple[Array, Array]]:
        """Some of the rows, and their log likelihoods as rows by draws. `draws` are of the variables."""
        for term in self.terms:
            if is_whole_column(term):
                yield self.rows, evaluate([given_other_rows(term)], draws, count)[0].T[self.rows]
            elif not term.shape:
                yield self.rows, evaluate([term.pointwise()], draws, count)[0][None]
            else:
                rows = data_rows(term)
                for places, (block,) in in_row_blocks([by_observation(term)], self.places(term), draws, count):
                    yield rows[places], block

    def counted(self) -> Array:
        """For each row, 1 if its likelihood is a probability, 0 if a density, and NaN if custom( ) hides which."""
        kinds = np.full(len(self.rows), np.nan)
        for term in self.terms:
            if term.distribution:
                in_term = np.isin(self.rows, data_rows(term)) if term.shape else ...
                at_atom = term.distribution.family.is_atom(self.values[in_term]).any(-1)
                kinds[in_term] = term.distribution.support.whole | at_atom
        return kinds

    def recorded(self) -> Array:
        """For each row, a column with how it is censored and weighted; NaN if custom( ) hides that."""
        records = np.tile([[Kind.EXACT], [0.0], [0], [1]], len(self.rows))
        for term in self.terms:
            in_term = np.isin(self.rows, data_rows(term)) if term.shape else slice(None)
            if not term.distribution:
                records[:, in_term] = np.nan
            elif record := record_of(term.distribution):
                kind, low, high, weight = (x.reshape(*term.shape[:1] or (1,), -1).mean(1) for x in record)
                records[:, in_term] = np.array([kind, low * (kind > 0), high * (kind > 0), weight])[
                    :, self.places(term)
                ]
        return records

    def weights(self) -> Array:
        """How many rows each stands for."""
        if not any(record_of(term.distribution) for term in self.terms):
            return np.ones(len(self.rows))
        kind, _, _, weight = self.recorded()
        return np.where(kind == Kind.IGNORED, 0, np.nan_to_num(weight, nan=1))

    def among(self, rows: Array) -> Observations:
        kept = np.isin(self.rows, rows)
        return replace(self, rows=self.rows[kept], values=self.values[kept])

    def matrix(self, draws: Mapping[str, Array], count: int) -> Array:
        """The log likelihoods, as draws by rows."""
        result = np.empty((len(self.rows), count))
        for rows, block in self.blocks(draws, count):
            result[np.searchsorted(self.rows, rows)] = block
        return result.T


def rows_on_a_bound(outcome: Observations, draws: Mapping[str, Array], count: int) -> Array:
    """The rows that the posterior presses a bound of their support against, as dunif(0, t) does its largest value."""
    pressed = [np.zeros(0, int)]
    for term in outcome.terms:
        if term.distribution and len(term.shape) == 1:
            for bound in term.distribution.range():
                if bound is not None and not bound.known and term.value.shape == term.shape:
                    margin = arrays.broadcast(maths.absolute(bound - term.value), term.shape)
                    for places, (gaps,) in in_row_blocks([margin], outcome.places(term), draws, count):
                        pressed.append(data_rows(term)[places[gaps.min(1) < _PRESSING * gaps.std(1)]])
    return np.concatenate(pressed)


def _scored_rows(term: Term) -> Array:
    length = term.value.size if is_whole_column(term) else term.shape[0] if term.shape else 1
    return np.ones(length, bool) if term.scored is None else np.asarray(term.scored.reshape(length, -1).all(1))


def observations(program: Program) -> dict[str, Observations]:
    """The scored observations of each outcome."""
    grouped: dict[str, list[Term]] = {}
    for term in program.likelihood:
        grouped.setdefault(str(term.outcome), []).append(term)
    by_outcome, units = {}, units_of(program)
    for name, terms in grouped.items():
        rows, values = [], []
        for term in terms:
            scored = _scored_rows(term)
            term_rows = np.flatnonzero(scored) if term.rows is None else term.rows[scored]
            observed = term.observed
            assert observed is not None
            length = term.value.size if is_whole_column(term) else term.length
            rows.append(term_rows)
            values.append(
                (observed.reshape(length, -1) if observed.size >= length else np.full((length, 1), observed))[term_rows]
            )
        order = np.argsort(every := np.concatenate(rows))
        if len(every):
            by_outcome[name] = Observations(name, terms, every[order], np.vstack(values)[order], units.get(name))
    return by_outcome


def chosen_observations(program: Program, outcome: str | Iterable[str] | None) -> list[Observations]:
    """The observations of the outcomes that the user's `outcome=` names."""
    by_outcome = observations(program)
    if not by_outcome:
        raise BayesError("the model has no observed outcome to score")
    if outcome is None:
        if len(by_outcome) > 1:
            raise BayesError(
                f"the model has several outcomes, {listing(by_outcome)}",
                hint=f"choose one or more with outcome='{next(iter(by_outcome))}'",
            )
        return list(by_outcome.values())
    # One of several outcomes that share a multivariate line stands for the whole line.
    aliases = {part: name for name in by_outcome for part in name.split(",")} | {name: name for name in by_outcome}
    return [
        by_outcome[name]
        for name in dict.fromkeys(aliases[name] for name in name_list(outcome, "outcome", list(aliases)))
    ]
