"""What cannot be predicted or simulated, and new data that will not do what was meant."""

from __future__ import annotations

from collections.abc import Iterable

from bayesdsl.compiler.ir.dims import Dim, Dims, shape_of
from bayesdsl.errors import BayesWarning, DataError, ModelError, Span, counted, listing, nearest, suggest

SAMPLE_NEW_GROUPS = 'to draw a new group from the population, pass new_groups="sample"'


class AbsentColumn(DataError):
    """New data lacks a column that is needed."""

    # Whether it belongs to a table of the model for which no new rows were given at all.
    other_table = False


def absent_column(
    name: str, span: Span, unused: Iterable[str], other_table: bool, is_group: bool = False
) -> AbsentColumn:
    closest = nearest(name, unused)
    hint = f"is it '{closest}'?" if closest else "add it, as a column or a single value"
    if is_group and not closest:
        hint += '; or pass groups="average" for the average group, or groups="new" for one that was not fitted'
    error = AbsentColumn(f"the new data has no column '{name}'", span, hint)
    error.other_table = other_table
    return error


def misspelt_column(given: str, name: str, span: Span) -> DataError:
    problem = f"the new data has '{given}', which the model does not use, and lacks '{name}'"
    return DataError(problem, span, f"if it is '{name}', rename it; if not, leave it out")


def different_lengths(first: str, length: int, second: str, other: int) -> DataError:
    problem = f"in the new data '{first}' has {counted(length, 'row')}, but '{second}' has {other:,}"
    return DataError(problem, hint="give every column the same length, or a single value")


def wrong_shape(span: Span, shape: tuple[int, ...], dims: Dims, is_new: bool) -> DataError:
    def described(sizes: tuple[int, ...]) -> str:
        return " by ".join(f"{size:,}" for size in sizes) + " values" if sizes else "a single value"

    problem = (
        f"'{span.text}' has {described(shape)} in the {'new' if is_new else 'fitted'} data, but needs "
        f"{described(shape_of(dims))}"
    )
    return DataError(problem, span, None if is_new else "give it in the new data, for the new rows or groups too")


def unplaced_groups(span: Span, labels: Iterable[object]) -> DataError:
    problem = f"'{span.text}' has no labels, so its values for the new groups {listing(labels)} cannot be found"
    return DataError(problem, span, "pass it as a pandas object, labelled by group")


def _changed(dim: Dim) -> str:
    return "new rows" if dim.kind == "rows" and dim.observed else "a new group"


def mixes_fitted(span: Span, dim: Dim) -> ModelError:
    what = "rows" if dim.observed else "groups"
    problem = f"'{span.text}' combines the fitted {what} with each other, so it has no meaning for {_changed(dim)}"
    return ModelError(problem, span, "predict the fitted rows, or give its definition's value in the new data")


def written_for_fitted(span: Span, dim: Dim) -> ModelError:
    problem = f"'{span.text}' has just {counted(dim.size, 'value')}, as in the fit, and none for {_changed(dim)}"
    return ModelError(problem, span, "make it a column of the data")


def sized_by_fitted(span: Span, dim: Dim, size: int) -> ModelError:
    problem = f"'{span.text}' was sized for the {counted(dim.size, 'value')} of the fit, and the new data has {size}"
    return ModelError(problem, span, "make it a column of the data")


def cannot_add_group(name: str, span: Span, correlated: bool) -> ModelError:
    why = "its elements are correlated" if correlated else "each of its elements has a prior of its own"
    return ModelError(f"a new element of '{name}' cannot be drawn", span, f"{why}, so refit with it in the data")


def not_simulable(name: str, function: str, span: Span) -> ModelError:
    hint = "a log density does not say how to draw from it; name the other outcomes with vars="
    return ModelError(f"'{name}' has a {function} line, which cannot be simulated", span, hint)


def uses_itself(name: str, span: Span) -> ModelError:
    hint = "give what the line needs as a column of its own; a number of trials may be defined, as in n <- W + L"
    return ModelError(f"'{name}' cannot be simulated, because its own line uses it", span, hint)


def circular_outcomes(span: Span) -> ModelError:
    problem = f"'{span.text}' cannot be simulated, because the outcomes behind it depend on each other"
    return ModelError(problem, span, "give one of them in the data, or leave one out of it")


def cannot_inform(observed: Span, unknown: str) -> ModelError:
    problem = (
        f"the new values of '{observed.text}' tell about '{unknown}' in a way that cannot be taken one row or "
        "group at a time"
    )
    return ModelError(problem, observed, f"leave '{observed.text}' out of the new data, or refit with the new rows")


def impossible_observation(observed: Span) -> ModelError:
    problem = (
        f"some new values of '{observed.text}' are so unlike the fitted ones that what lies behind them cannot be drawn"
    )
    return ModelError(problem, observed, "check them, or refit with the new rows")


def parameter_in_new_data(name: str, span: Span) -> BayesWarning:
    problem = f"'{name}' is a parameter, so its value in the new data is not used"
    return BayesWarning(problem, span, f"to set it, pass post=dict(extract_samples(fit), {name}=0)")


def hidden_column(name: str, span: Span) -> BayesWarning:
    problem = f"the definition of '{name}' hides the column of that name, in the new data as in the fitted data"
    return BayesWarning(problem, span, "to set it, refit without that column")


def new_label_of_fixed_effect(name: str, span: Span, label: str, fitted: Iterable[object]) -> BayesWarning:
    problem = f"'{name}' is not a varying effect, so its new label '{label}' is drawn from its prior"
    return BayesWarning(problem, span, suggest(label, map(str, fitted)))


def changed_group_predictor(column: str, index: str, name: str, span: Span) -> BayesWarning:
    problem = f"the new data changes '{column}' for a fitted '{index}', which keeps its fitted '{name}'"
    return BayesWarning(problem, span, 'use contrast( ), or a new label with new_groups="sample"')


def prior_not_simulable(key: str, span: Span) -> ModelError:
    hint = "give it a prior made for its type, such as dirichlet or lkj_corr"
    return ModelError(f"the prior of '{key}' cannot be simulated", span, hint)


def depends_on_itself(key: str, span: Span) -> ModelError:
    return ModelError(f"'{key}' cannot be simulated: its distribution depends on itself", span)


def improper_prior(name: str, span: Span, custom: bool) -> ModelError:
    problem = f"'{name}' has a {'custom' if custom else 'flat'} prior, which cannot be simulated"
    return ModelError(problem, span, "give it a distribution, such as dnorm(0, 10)")


def density_in_prior(span: Span) -> ModelError:
    problem = f"the line for '{span.text}' adds a density to the prior, which then cannot be simulated"
    return ModelError(problem, span, "ulam can sample a model without its likelihood")


def simulated_nan(span: Span, share: float) -> BayesWarning:
    problem = (
        f"{share:.2%} of the simulated values of '{span.text}' are NaN: an argument of its distribution was "
        "out of range"
    )
    return BayesWarning(problem, span, "a link, as in log(sigma) <- ..., keeps an argument in range")


def seldom_in_order(key: str, span: Span) -> ModelError:
    problem = f"the priors of the cutpoints seldom put them in order, so '{key}' cannot be simulated"
    return ModelError(problem, span, "give them the same prior, or priors with increasing means")


def table_among_rows(span: Span, indexes: Iterable[str]) -> DataError:
    problem = (
        f"'{span.text}' is a table that {listing(indexes)} look up, but the new data has it as a column beside them"
    )
    return DataError(problem, span, "pass it as a Series, labelled by group")
