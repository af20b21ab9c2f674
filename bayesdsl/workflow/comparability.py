"""Whether several fits describe the same data, so that their scores or their evidence can be compared."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from bayesdsl.compiler.ir.nodes import Level
from bayesdsl.errors import BayesError
from bayesdsl.posterior.pointwise import Observations

# What each fit describes, by the fit's name.
Observed = Mapping[str, Sequence[Observations]]


def _same_values(*sides: Observations) -> bool:
    """Categories are the same by their labels, whatever numbers each fit gave them."""
    levels = [own.levels if isinstance(own := x.terms[0].line.value, Level) else None for x in sides]
    if all(levels):
        first, second = (np.array(own)[x.values.astype(int) - 1] for own, x in zip(levels, sides, strict=True))
        return np.array_equal(first, second)
    return np.allclose(sides[0].values, sides[1].values, rtol=1e-12, atol=0)


def _refuse_different_outcomes(observed: Observed) -> None:
    (first, own), *others = observed.items()
    for name, theirs in others:
        for ours, other in zip(own, theirs, strict=False):
            if (
                len(own) == len(theirs)
                and np.array_equal(ours.rows, other.rows)
                and ours.values.shape == other.values.shape
                and _same_values(ours, other)
            ):
                continue
            if ours.values.shape != other.values.shape or len(own) != len(theirs):
                how, hint = (
                    f"they score {ours.values.size:,} and {other.values.size:,} values",
                    "fit both to the same rows",
                )
            elif np.array_equal(np.sort(ours.values, 0), np.sort(other.values, 0)):
                how = "the same values are in different rows"
                hint = (
                    "fit both to the same table, in the same order; drop rows with missing values from both or neither"
                )
            else:
                how = f"the values of '{ours.terms[0].line.span.text}' and '{other.terms[0].line.span.text}' differ"
                hint = "model the outcome on one scale; in place of log(y) ~ dnorm, write y ~ dlnorm"
            raise BayesError(
                f"'{first}' and '{name}' cannot be compared, because their outcomes differ: {how}", hint=hint
            )


def _pairs(observed: Observed) -> Iterator[tuple[str, Observations, str, Observations]]:
    """Each outcome of each fit with the same of each other fit, both ways round."""
    for same in zip(*observed.values(), strict=True):
        for first, second in itertools.permutations(zip(observed, same, strict=True), 2):
            yield *first, *second


def refuse_different_data(observed: Observed) -> None:
    """Refuses fits whose outcomes differ in their values, their measure or how they were recorded."""
    _refuse_different_outcomes(observed)
    for first, ours, second, theirs in _pairs(observed):
        # A density depends on the outcome's units and a probability does not, so their difference means nothing.
        if np.any(ours.counted() > theirs.counted()):
            raise BayesError(
                f"'{first}' and '{second}' cannot be compared: '{first}' gives '{ours.name}' a probability, and "
                f"'{second}' gives it a density",
                hint="use discrete distributions in both, or continuous ones in both; a hurdle's 0 is discrete",
            )
        if np.any(ours.recorded() > theirs.recorded()):
            raise BayesError(
                f"'{first}' and '{second}' cannot be compared: they censor or weight '{ours.name}' differently",
                hint="give both the same censored( ) and weights( )",
            )


def refuse_different_units(observed: Observed) -> None:
    """Refuses fits whose scores leave out different sets of rows."""
    for first, ours, second, theirs in _pairs(observed):
        if not np.array_equal(ours.by_unit().rows, theirs.by_unit().rows):
            raise BayesError(
                f"'{first}' and '{second}' cannot be compared: '{first}' leaves out one {ours.unit} at a time, and "
                f"'{second}' one {theirs.unit}",
                hint="give both the same sets and the same discrete unknowns; a prior such as dbern(1) fixes one",
            )
