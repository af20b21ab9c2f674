"""Terms as coefficients: which levels are references, and which predictors can be centred.

Whatever is chosen, the coefficients span what R's model matrix does.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesdsl.errors import Span
from bayesdsl.formulas.draft import Draft
from bayesdsl.formulas.variables import Factor, Measure, Variables
from bayesdsl.syntax.printer import PRODUCT, show
from bayesdsl.syntax.terms import Term
from bayesdsl.syntax.tree import Expression

# A column whose mean is less than this share of its sd is centred already.
_CENTRED = 1e-9


@dataclass(frozen=True, eq=False)
class Effect:
    """A coefficient for each combination of the factors' levels, times the product of the measures."""

    term: Term
    words: tuple[str, ...]
    factors: tuple[Factor, ...] = ()
    measures: tuple[Measure, ...] = ()
    # A coefficient is 0 if all the factors of one of these sets are at their reference level.
    references: tuple[frozenset[Factor], ...] = ()

    @property
    def span(self) -> Span:
        return self.term[-1].span

    @property
    def title(self) -> str:
        return ":".join(variable.span.text for variable in self.term) or "the intercept"

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(factor.labels) for factor in self.factors)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def sets_the_level(self) -> bool:
        """Whether it is the intercept, or one for each level in its place."""
        return not self.measures and not self.references

    def times(self, coefficient: str) -> str:
        """Its term in the linear model."""
        return "*".join([coefficient, *(measure.text for measure in self.measures)])

    def free_cells(self) -> np.ndarray:
        """Which combinations of levels have a coefficient."""
        is_free = np.ones(self.shape, bool)
        for reference in self.references:
            is_free[tuple(0 if factor in reference else slice(None) for factor in self.factors)] = False
        return is_free

    def single_columns(self) -> Iterator[Effect]:
        """An effect for each of its coefficients, with indicators in place of its factors."""
        for cell in itertools.compress(np.ndindex(self.shape), self.free_cells().ravel()):
            indicators = [factor.indicator(level) for factor, level in zip(self.factors, cell, strict=True)]
            measures = (*self.measures, *indicators)
            yield Effect(self.term, tuple(measure.words for measure in measures), (), measures)

    def cell_of_rows(self, rows: int) -> np.ndarray:
        codes = [factor.codes for factor in self.factors]
        return np.asarray(np.ravel_multi_index(codes, self.shape)) if codes else np.zeros(rows, int)


@dataclass(frozen=True)
class _Parts:
    """A term's variables, by kind."""

    numeric: frozenset[Expression]
    factors: frozenset[Factor]


def effects_of(
    terms: Sequence[Term], variables: Variables, draft: Draft, centred: bool = True, beside: Sequence[Term] = ()
) -> list[Effect]:
    """The empty term is the intercept. No coefficient repeats what the terms `beside` these span."""
    parts = [_parts(term, variables) for term in (*beside, *terms)]
    effects = []
    for place, term in enumerate(terms, len(beside)):
        factors = tuple(x for x in map(variables.__getitem__, term) if isinstance(x, Factor))
        references = _references(parts[place], parts[:place])
        shifted = _centrable(term, parts[place], parts[len(beside) :]) if centred and draft.centres else frozenset()
        for chosen in _choices(term, variables):
            measures = [_centred(x, draft) if node in shifted else x for node, x in chosen if isinstance(x, Measure)]
            effects.append(Effect(term, tuple(x.words for _, x in chosen), factors, tuple(measures), references))
    return effects


def _parts(term: Term, variables: Variables) -> _Parts:
    factors = {node: x for node in term if isinstance(x := variables[node], Factor)}
    return _Parts(frozenset(term) - factors.keys(), frozenset(factors.values()))


def _choices(term: Term, variables: Variables) -> Iterator[list[tuple[Expression, Factor | Measure]]]:
    """Each way to take one column from each of the term's variables."""
    options: list[Sequence[Factor | Measure]] = [
        [x] if isinstance(x, Factor) else x for x in map(variables.__getitem__, term)
    ]
    return (list(zip(term, chosen, strict=True)) for chosen in itertools.product(*options))


def _references(term: _Parts, earlier: Sequence[_Parts]) -> tuple[frozenset[Factor], ...]:
    """An earlier term with the same numbers spans the cells where the factors that it lacks are at reference."""
    lacked = dict.fromkeys(term.factors - other.factors for other in earlier if other.numeric == term.numeric)
    return tuple(factors for factors in lacked if not any(fewer < factors for fewer in lacked))


def _centrable(term: Term, parts: _Parts, model: Sequence[_Parts]) -> frozenset[Expression]:
    """Centring x in x:z adds a multiple of z, so it leaves the model as it was only if the model spans z."""

    def is_spanned(removed: frozenset[Expression]) -> bool:
        return any(other.numeric == parts.numeric - removed and other.factors >= parts.factors for other in model)

    subsets = [frozenset[Expression]()]
    for node in (node for node in term if node in parts.numeric):
        if all(is_spanned(subset | {node}) for subset in subsets):
            subsets += [subset | {node} for subset in subsets]
    return subsets[-1]


def _centred(measure: Measure, draft: Draft) -> Measure:
    """An indicator is left as it is, since its 0 is a reference level."""
    mean, node = measure.values.mean(), measure.node
    if node is None or measure.is_indicator or abs(mean) < _CENTRED * measure.values.std():
        return measure
    name = draft.define(f"{show(node, PRODUCT)} - mean({show(node)})", measure.words, "c")
    draft.means[show(node)] = mean
    return replace(measure, text=name, values=measure.values - mean)
