"""Questions about interventions and about groups that have no answer."""

from __future__ import annotations

from bayesdsl.errors import DataError, ModelError, Span


def group_predictor_needed(column: str, index: str, span: Span) -> DataError:
    problem = f"the new data has no column '{column}', on which the effects of each '{index}' depend"
    return DataError(problem, span, f"add it, or give the fitted labels of '{index}'")


def no_average_group(name: str, span: Span) -> ModelError:
    problem = f"the population of '{name}' has no mean that can stand for a group"
    return ModelError(problem, span, 'draw groups from it with groups="new"')


def no_varying_effects(groups: str) -> ModelError:
    problem = f'the model has no varying effects, so groups="{groups}" has no meaning for it'
    return ModelError(problem, hint="an effect varies if its prior has parameters, as in a[g] ~ dnorm(a_bar, tau)")
