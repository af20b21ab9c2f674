"""Censoring, weights, compound distributions, and the functions that come from R."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from bayesdsl import limits
from bayesdsl.compiler.ir.model import Line
from bayesdsl.errors import BayesError, BayesWarning, DataError, ModelError, Span, counted, suggest
from bayesdsl.syntax.tree import MODIFIERS, Call, Expression

# From the outcome, the argument at fault and its row from 0, if there are rows.
Problem = Callable[[Span, Span, int | None], BayesError]
_CENSORED = "write it as in censored(right = died == 0), with any of right =, left = and upper ="


def _where(row: int | None) -> str:
    return "" if row is None else f" in row {row + 1:,}"


def unknown_modifier(part: Expression) -> ModelError:
    name = part.function.text if isinstance(part, Call) else part.span.text
    hint = suggest(name, MODIFIERS, "after a distribution may come & T[a, b], & censored( ) and & weights( )")
    return ModelError(f"'{name}' cannot follow a distribution", part.span, hint)


def censored_without_side(call: Call) -> ModelError:
    return ModelError("'censored' must be told on which side the true values lie", call.span, _CENSORED)


def modifier_twice(call: Call) -> ModelError:
    hint = "multiply the weights" if call.function.text == "weights" else "put right =, left = and upper = in one"
    return ModelError(f"this line has '{call.function.text}' twice", call.span, hint)


def modifier_on_a_prior(call: Call, subject: Span) -> ModelError:
    hint = "check the column's name; to keep a parameter within bounds, write T[a, b]"
    return ModelError(f"'{call.function.text}' is for data, and '{subject.text}' is not data", call.span, hint)


def modifier_of_unknown(name: str, span: Span) -> ModelError:
    what = "weights" if name == "weights" else "censoring"
    return ModelError(f"the {what} must come from the data, but '{span.text}' depends on an unknown", span)


def weights_on_one_observation(subject: Span, span: Span) -> ModelError:
    return ModelError(f"'{subject.text}' is one multivariate observation, so its rows cannot be weighted", span)


def cannot_be_censored(call: Call, span: Span) -> ModelError:
    hint = "censoring needs a distribution of one number on a line, such as dweibull or dpois"
    return ModelError(f"'{call.function.text}' cannot be censored", span, hint)


def upper_on_another_scale(subject: Span, top: Span, is_category: bool) -> ModelError:
    if is_category:
        problem = f"'{subject.text}' has labelled categories, so '{top.text}' cannot be the end of an interval"
        return ModelError(problem, top, "number the categories from 1, in both columns")
    hint = "transform it in the same way, as in log(y) ~ ... & censored(upper = log(top))"
    return ModelError(f"'{top.text}' must be on the scale of '{subject.text}'", top, hint)


def censored_predictor(name: str, span: Span) -> ModelError:
    hint = "make its censored values missing, and fill them with merge_missing and a bounded parameter"
    return ModelError(f"'{name}' is censored, so in some rows its value is not known and cannot be used", span, hint)


def weighted_choice(name: str, span: Span) -> ModelError:
    problem = f"each row has its own '{name}', so a weight could apply before or after '{name}' is summed out"
    return ModelError(problem, span, "write the line with mixture( ), whose weights apply to the whole row")


def flag_not_binary(_: Span, span: Span, row: int | None) -> DataError:
    hint = f"write a comparison, such as {span.text} == 1"
    return DataError(f"'{span.text}' says which rows are censored, but is not 0 or 1{_where(row)}", span, hint)


def negative_weight(_: Span, span: Span, row: int | None) -> DataError:
    return DataError(f"the weight '{span.text}' is negative{_where(row)}", span, "a weight must be 0 or more")


def large_weights(span: Span, mean: float) -> BayesWarning:
    problem = (
        f"the weights '{span.text}' are not whole numbers and average {mean:,.0f}, so each row counts as that many "
        "observations, and the posterior may be far too narrow"
    )
    return BayesWarning(problem, span, "divide survey weights by their mean, as in weights(w/mean(w))")


def interval_without_start(subject: Span, span: Span, row: int | None) -> DataError:
    hint = f"for a value that is only known to be below a limit, put the limit in '{subject.text}' and use left ="
    return DataError(f"'{span.text}' ends an interval{_where(row)}, but '{subject.text}' is missing there", span, hint)


def censored_without_value(subject: Span, row: int | None) -> DataError:
    problem = f"'{subject.text}' is censored{_where(row)}, but is missing there, so its limit is not known"
    hint = "record the limit itself, such as the limit of detection or the last time seen, as the row's value"
    return DataError(problem, subject, hint)


def censors_no_row(subject: Span, span: Span) -> BayesWarning:
    problem = f"'{span.text}' censors no row, so every value of '{subject.text}' is taken as exact"
    return BayesWarning(problem, span, "check how the column is coded; if no row is censored, remove censored( )")


def upper_missing(subject: Span, span: Span, count: int) -> BayesWarning:
    problem = f"'{span.text}' is missing in {counted(count, 'row')}, where '{subject.text}' is taken as exact"
    hint = f"make it Inf where the event has not happened yet, and equal to '{subject.text}' where the value is exact"
    return BayesWarning(problem, span, hint)


def interval_backwards(subject: Span, span: Span, row: int | None) -> DataError:
    hint = f"'{subject.text}' is the start of the interval; make '{span.text}' equal to it where a value is exact"
    return DataError(f"'{span.text}' is below '{subject.text}'{_where(row)}", span, hint)


def censored_twice(subject: Span, span: Span, row: int | None) -> DataError:
    hint = "right =, left = and upper = must apply to different rows"
    return DataError(f"'{subject.text}' is censored in two ways{_where(row)}", span, hint)


def fractional_bound(subject: Span, _: Span, row: int | None) -> DataError:
    return DataError(f"'{subject.text}' is a count, but is not a whole number{_where(row)}", subject)


def empty_interval(line: Line, rows: np.ndarray) -> DataError:
    problem = f"'{line.span.text}' is censored{_where(int(rows[0]) if line.batch else None)} to values"
    hint = "record the limit itself, such as the limit of detection, as the row's value"
    return DataError(f"{problem} that '{line.call.text}' cannot give", line.span, hint)


def _usage(call: Call) -> str:
    name = call.function.text
    return f"write it as in {name}(p, {'dnorm(m1, s), dnorm(m2, s)' if name == 'mixture' else 'dpois(lambda)'})"


def too_many_parts(call: Call, count: int) -> ModelError:
    problem = f"this '{call.function.text}' has {count:,} distributions, and the limit is {limits.COMPOUND_PARTS}"
    return ModelError(problem, call.function.span)


def probability_comes_first(call: Call, span: Span) -> ModelError:
    return ModelError(f"the first argument of '{call.function.text}' is a probability", span, _usage(call))


def part_is_no_distribution(whole: Call, part: Expression, known: Iterable[str]) -> ModelError:
    hint = suggest(part.function.text, known) if isinstance(part, Call) else None
    problem = f"'{whole.function.text}' needs a distribution here, with its arguments"
    return ModelError(problem, part.span, hint or _usage(whole))


def unfit_part(whole: Call, part: Call) -> ModelError:
    hint = "it takes proper distributions of one number or one count"
    return ModelError(f"'{part.function.text}' cannot be part of '{whole.function.text}'", part.span, hint)


def mixed_measures(call: Call) -> ModelError:
    problem = "this mixture would add probabilities to densities"
    return ModelError(problem, call.span, "mix counts or measurements, not both; for exact zeros, use hurdle( )")


def atom_as_unknown(name: str, function: str, span: Span, is_column: bool) -> ModelError:
    what = f"the missing values of '{name}' cannot be imputed" if is_column else f"'{name}' cannot be a parameter"
    hint = "drop the rows where it is missing" if is_column else "check the column's name, or use a continuous prior"
    return ModelError(f"'{function}' is either exactly 0 or continuous, so {what}", span, hint)


def custom_rows(name: str, span: Span, count: int) -> BayesWarning:
    problem = f"'{name}' has a custom line, which cannot be simulated, so it is NaN in {counted(count, 'row')}"
    return BayesWarning(problem, span, "ask only for the other rows, with data=")


def total_not_known(subject: Span, call: Span) -> ModelError:
    hint = "give the totals a column, write dmultinom(size, prob), and refit"
    return ModelError(f"'{subject.text}' cannot be simulated in new rows, whose totals are not known", call, hint)


def only_normal_informs(span: Span) -> ModelError:
    problem = f"one part of '{span.text}' can inform another only under a multivariate normal"
    return ModelError(problem, span, "leave all its parts out of the new data")


def not_a_set(span: Span) -> ModelError:
    return ModelError(
        "%in% needs fixed values on its right", span, 'write it as in g %in% c(1, 3) or g %in% c("a", "b")'
    )


def text_without_levels(name: str, span: Span) -> DataError:
    hint = "text can be an index as it is; to number it, make the column an ordered categorical"
    return DataError(f"'{span.text}' is text with no declared order, so '{name}' cannot number it", span, hint)


def degree_too_high(span: Span, degree: int) -> DataError:
    return DataError(
        f"a polynomial of degree {degree} needs more than {degree} different values of '{span.text}'", span
    )


def degree_past_limit(span: Span, degree: int) -> ModelError:
    problem = f"this polynomial has degree {degree:,}, and the limit is {limits.POLYNOMIAL_DEGREE}"
    return ModelError(problem, span, "a spline, bs(x, df), bends as much and is better behaved")


def not_calibrated(subject: Span, why: str) -> BayesError:
    return BayesError(f"fake data cannot be made for '{subject.text}', because {why}", subject)
