"""Questions about interventions and about groups that have no answer."""

from __future__ import annotations

from collections.abc import Sequence

from bayesdsl.errors import DataError, ModelError, Span, listing


def group_predictor_needed(column: str, index: str, span: Span) -> DataError:
    problem = f"the new data has no column '{column}', on which the effects of each '{index}' depend"
    return DataError(problem, span, f"add it, or give the fitted labels of '{index}'")


def no_average_group(name: str, span: Span) -> ModelError:
    problem = f"the population of '{name}' has no mean that can stand for a group"
    return ModelError(problem, span, 'draw groups from it with groups="new"')


def no_varying_effects(groups: str, index: str | None = None) -> ModelError:
    effects = f"effect that varies with '{index}'" if index else "varying effects"
    problem = f'the model has no {effects}, so groups="{groups}" has no meaning for it'
    return ModelError(problem, hint="an effect varies if its prior has parameters, as in a[g] ~ dnorm(a_bar, tau)")


def noise_not_known(name: str, function: str, span: Span) -> ModelError:
    problem = f"this changes the prior of '{name}', and '{function}' does not say how a fitted value would move with it"
    return ModelError(problem, span, 'put the predictor in the outcome\'s line, or ask about groups="new"')


def first_values_not_known(outcome: str, name: str, span: Span) -> ModelError:
    problem = (
        f"the first values of '{outcome}' have no line, so the model does not say how they would follow '{name}', "
        "although later steps look back at both"
    )
    return ModelError(problem, span, f"give the first step of '{outcome}' a line of its own")


def column_not_following(outcome: str, column: str, span: Span) -> ModelError:
    problem = (
        f"'{outcome}' follows what is set, but this uses '{column}', from which it is computed, and which does not"
    )
    return ModelError(problem, span, f"use '{outcome}' here, or write the line about '{column}' itself")


def one_effect_for_both(indexes: Sequence[str]) -> ModelError:
    problem = f"{listing(indexes)} look up the same effects, so groups= cannot treat them differently"
    return ModelError(problem, hint="make the same choice for each, and set none of them")
