"""Errors about what cannot be written in Stan."""

from collections.abc import Sequence

from bayesdsl.errors import ModelError, Span, listing


def no_translation(span: Span) -> ModelError:
    return ModelError(
        f"'{span.text}' cannot be written in Stan", span, "write it in another way, or fit the model here"
    )


def too_deep(span: Span) -> ModelError:
    problem = f"'{span.text}' cannot be written in Stan: it rests on too long a chain of definitions"
    return ModelError(problem, span, "write the chain as a sequence, as in m[t] <- m[t - 1] + 1")


def no_distribution(function: str, span: Span) -> ModelError:
    return ModelError(f"this use of '{function}' cannot be written in Stan", span, "use another distribution")


def no_tail(function: str, span: Span) -> ModelError:
    problem = f"the tails of '{function}' cannot be written in Stan, and truncation and censoring need them"
    return ModelError(problem, span, "for a distribution of your own, also define its _lcdf or its _lccdf")


def truncated_atoms(function: str, span: Span) -> ModelError:
    problem = f"a truncated '{function}' of a continuous distribution cannot be written in Stan"
    return ModelError(problem, span, "write its density with custom( )")


def not_an_integer(span: Span) -> ModelError:
    problem = f"'{span.text}' cannot be written in Stan, which needs an integer here"
    return ModelError(problem, span, "use whole numbers, and only +, -, * and ifelse on a discrete unknown")


def unknown_label(span: Span) -> ModelError:
    problem = f"'{span.text}' cannot be written in Stan: it is unknown, and its labels are not consecutive numbers"
    return ModelError(problem, span, "number the labels 1, 2, 3 and so on")


def changes_within_sum(span: Span) -> ModelError:
    problem = f"'{span.text}' cannot be written in Stan, since the whole of it depends on a discrete unknown"
    return ModelError(problem, span, "let each row depend on one discrete value")


def tied_discrete(names: Sequence[str], span: Span) -> ModelError:
    problem = f"the sum over {listing(names)} cannot be written in Stan"
    return ModelError(
        problem,
        span,
        "each term may depend on the discrete unknowns of one row or label, or on two steps of a single chain",
    )


def bounds_need_statements(name: str, span: Span) -> ModelError:
    problem = f"the bounds of '{name}' cannot be written in Stan's declaration of it"
    return ModelError(problem, span, "give it fixed bounds, or ones that are plain formulas of other parameters")


def ragged(name: str, span: Span) -> ModelError:
    problem = f"'{name}' cannot be written in Stan, whose arrays cannot have a size for each label"
    return ModelError(problem, span, "give each size a parameter of its own")


def endless_sum(name: str, span: Span) -> ModelError:
    problem = f"the sum over '{name}' cannot be written in Stan, since it has no greatest value"
    return ModelError(problem, span, "truncate it well above any likely value, as with T[0, 200]; or export a fit")


def jumping_rate(span: Span) -> ModelError:
    problem = (
        f"'{span.text}' cannot be written in Stan: it makes a rate jump in time, and Stan's solver could miss that"
    )
    return ModelError(problem, span, "let the rate change smoothly")
