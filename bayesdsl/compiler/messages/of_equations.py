"""Differential equations."""

from __future__ import annotations

from bayesdsl.errors import DataError, FitError, ModelError, Span


def not_a_rate(span: Span) -> ModelError:
    hint = "write d(H)/d(t) <- ..., or d(H[id])/d(t) <- ... for one system for each label"
    return ModelError(f"'{span.text}' is not the rate of a state with respect to a column", span, hint)


def rate_with_extras(span: Span) -> ModelError:
    hint = "write it with <- alone, and put the noise in the line for the data"
    return ModelError("a rate cannot have a distribution, a type, a condition or a prefix", span, hint)


def two_rates(name: str, span: Span, earlier: Span) -> ModelError:
    return ModelError(f"'{name}' has a rate already, on line {earlier.line}", span, "add the two in one line")


def no_start(name: str, label: str | None, span: Span) -> ModelError:
    start = f"{name}[{label}, 0]" if label else f"{name}[0]"
    return ModelError(f"'{name}' has a rate, but no start", span, f"add its value at some time, as in {start} <- 1")


def two_starts(name: str, span: Span, earlier: Span) -> ModelError:
    return ModelError(f"'{name}' has a start already, on line {earlier.line}", span, "its rate decides the rest")


def bad_subscript(name: str, label: str | None, time: str, span: Span) -> ModelError:
    own = f"{name}[{label}]" if label else name
    hint = f"{own} is its value at each row's {time}, and link( ) gives it at other times"
    return ModelError(f"'{name}' is the solution of an equation, so '{span.text}' has no meaning", span, hint)


def delay(span: Span) -> ModelError:
    hint = "for a delay, pass the flow through a chain of states"
    return ModelError(f"a rate can use only the present states, and '{span.text}' is at another time", span, hint)


def other_system(name: str, span: Span) -> ModelError:
    hint = "the states of one system need the same time column, the same label and the same time for their starts"
    return ModelError(f"this rate uses '{name}', which belongs to another system", span, hint)


def not_of_a_moment(span: Span) -> ModelError:
    hint = "a rate may apply arithmetic and elementwise functions to the states and the time"
    return ModelError(f"'{span.text}' has no value between the rows' times, so it cannot be in a rate", span, hint)


def unknown_jump(span: Span) -> ModelError:
    hint = "compare the time with data only; or change gradually, with inv_logit((t - t0)/width), pmin or pmax"
    return ModelError("this rate jumps at a time that depends on a parameter or a state", span, hint)


_SPREAD_A_DOSE = "spread a dose over a short while, as in ifelse(t > 12 & t < 12.1, dose/0.1, 0)"


def one_instant(span: Span) -> ModelError:
    return ModelError(
        f"'{span.text}' singles out an instant, in which no rate can change a state", span, _SPREAD_A_DOSE
    )


def holds_at_an_instant(span: Span, time: float) -> ModelError:
    problem = (
        f"a condition here holds only for an instant, as at {round(time, 9):g}, in which no rate can change a state"
    )
    return ModelError(problem, span, _SPREAD_A_DOSE)


def countless_jumps(span: Span) -> ModelError:
    hint = "check the units of the time, and compare it with data directly, as in t %% 24 < 1"
    return ModelError("the times at which this rate may jump are too many for the solver to stop at", span, hint)


def time_not_data(span: Span) -> ModelError:
    return ModelError(f"the time '{span.text}' must be a number, or a column of the data", span)


def not_one_number(span: Span) -> ModelError:
    hint = "give a vector an index, as in k[1] or k[id]"
    return ModelError(f"a differential equation needs single numbers, and '{span.text}' is several", span, hint)


def varies_by_row(span: Span, label: str | None) -> ModelError:
    within = f" within a label of '{label}'" if label else ""
    hint = "write it as a function of the time" + ", or give each label a system, as in d(C[id])/d(t)" * (not label)
    return ModelError(f"'{span.text}' differs from row to row{within}, so the equation cannot use it", span, hint)


def before_the_start(span: Span, time: float, start: float, row: int) -> DataError:
    problem = f"'{span.text}' is {time:g} in row {row + 1:,}, which is before the start at {start:g}"
    return DataError(problem, span, f"the subscript of a start is a time; for the first row's, use min({span.text})")


def too_many_states(span: Span, most: int) -> ModelError:
    return ModelError(f"a system can have at most {most} states", span)


def too_stiff(span: Span, follows_time: bool) -> FitError:
    hint = (
        "some state changes thousands of times faster than the times span: check the units and the time of the start,"
        " keep the rates moderate with their priors, or define a fast state by its equilibrium"
    )
    also = ", or its rates change too quickly with the time" * follows_time
    return FitError(f"this system is too stiff for the solver{also}", span, hint)


def too_inexact(span: Span) -> FitError:
    hint = "the system may be chaotic, or the noise a tiny share of a state; then model the state less its level"
    return FitError("the solver's error in this system is large enough to change the posterior", span, hint)
