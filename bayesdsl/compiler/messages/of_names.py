"""Mistakes in statements, names and calls."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from bayesdsl.distributions.table import DISTRIBUTIONS
from bayesdsl.errors import BayesWarning, DataError, ModelError, Span, counted, listing, nearest, suggest
from bayesdsl.syntax.printer import show
from bayesdsl.syntax.tree import Call, Name, Statement

_R_CONSTANTS = {
    "T": "write TRUE",
    "F": "write FALSE",
    "NA": "drop or model missing values instead",
    "e": "write exp(1)",
}
# What to write for functions of R's formulas. {} is the first argument.
_FORMULA_TERMS = {
    **dict.fromkeys(("factor", "as.factor"), "to give each label its own value, use it as an index, as in a[{}]"),
    **dict.fromkeys(("s", "te"), "for a penalised spline, write smooth({}, s) and give s a prior"),
    "rbind": "join rows with append_row(t({}), ...)",
    "cbind": "join columns with append_col({}, ...)",
    "offset": "add {} to the linear model, with no coefficient",
}
# Functions of R and Stan that we lack. Each is no slip for the function of ours that is spelt most like it.
_OTHER_FUNCTIONS = {
    "asinh": "write log(x + sqrt(x^2 + 1))",
    "acosh": "write log(x + sqrt(x^2 - 1))",
    "atanh": "write log((1 + x)/(1 - x))/2",
    "sinh": "write (exp(x) - exp(-x))/2",
    "cosh": "write (exp(x) + exp(-x))/2",
    **dict.fromkeys(("gamma", "tgamma"), "for positive values, write exp(lgamma(x))"),
    **dict.fromkeys(
        (
            "sinpi", "cospi", "tanpi", "sign", "digamma", "trigamma", "beta",
            "cummax", "cummin", "rowMeans", "colMeans", "exp2", "log1p_exp", "log_softmax",
            "inv_sqrt", "inv_square", "inv_cloglog", "inv_probit", "expm", "logm", "sqrtm", "mad", "norm", "rev",
        ),
        "the language reference lists those that there are",
    ),
}  # fmt: skip

_FROM_BUGS = {"dcat": "dcategorical", "ddirch": "ddirichlet", "dmulti": "dmultinom"}


def _usage(function: str, parameters: Iterable[str]) -> str:
    return f"write {function}({', '.join(parameters)})"


def _arguments(function: str, parameters: Sequence[str], is_function: bool) -> str:
    """Dropping a function's argument would change what it computes, so that is never advised."""
    if not is_function:
        return _usage(function, parameters)
    takes = f"it takes only {listing(parameters)}" if parameters else "it takes only values"
    return f"{takes}; compute anything else in the data"


def unknown_keyword(function: str, keyword: Name, parameters: Sequence[str], is_function: bool) -> ModelError:
    if keyword.text in ("log", "log.p"):
        forms = DISTRIBUTIONS.get("d" + function[1:]) or DISTRIBUTIONS.get(function) or DISTRIBUTIONS["dnorm"]
        # Stan's name for it comes after R's.
        name = [name for name, own in DISTRIBUTIONS.items() if own[0] is forms[0]][:2][-1]
        suffix = "_lcdf" if keyword.text == "log.p" else "_lpmf" if forms[0].family.support.whole else "_lpdf"
        written = f"{name}{suffix}(y | {', '.join(forms[0].parameters)})"
        hint = f"remove it after ~; for the log inside custom( ), write {written}"
        return ModelError(f"'{keyword.text} =' has no place in a model", keyword.span, hint)
    hint = suggest(keyword.text, parameters, _arguments(function, parameters, is_function)) or ""
    hint = "missing values are never dropped silently" if keyword.text == "na.rm" else hint
    return ModelError(f"'{function}' has no argument named '{keyword.text}'", keyword.span, hint)


def repeated_keyword(function: str, keyword: Name, parameters: Sequence[str]) -> ModelError:
    return ModelError(f"'{function}' is given '{keyword.text}' twice", keyword.span, _usage(function, parameters))


def extra_argument(call: Call, span: Span, parameters: Sequence[str], is_function: bool) -> ModelError:
    problem = f"'{call.function.text}' takes {counted(len(parameters), 'argument')}, but is given {len(call.arguments)}"
    return ModelError(problem, span, _arguments(call.function.text, parameters, is_function))


def absent_arguments(call: Call, absent: Sequence[str], parameters: Sequence[str]) -> ModelError:
    problem = f"'{call.function.text}' needs its argument{'s' * (len(absent) > 1)} {listing(absent)}"
    return ModelError(problem, call.span, _usage(call.function.text, parameters))


def needs_an_argument(call: Call) -> ModelError:
    return ModelError(f"'{call.function.text}' needs an argument", call.span)


def _other_meaning(name: str) -> str | None:
    """The hint for a function that exists elsewhere, where the nearest spelling would be another model."""
    law = "d" + name[1:]
    if law in DISTRIBUTIONS and name[0] == "r":
        return f"a model draws nothing itself; give the value a name and a line of its own, as in z ~ {law}( )"
    if law in DISTRIBUTIONS and name[0] in "pq":
        return "the language reference lists those that there are; for data, compute it beforehand"
    return _OTHER_FUNCTIONS.get(name)


def unknown_function(call: Call, known: Iterable[str], is_a_name: bool) -> ModelError:
    name = call.function.text
    if is_a_name:
        hint: str | None = f"to multiply, write {name}*( ); to index, write {name}[ ]"
    elif name in _FORMULA_TERMS and call.arguments:
        hint = _FORMULA_TERMS[name].format(call.arguments[0].span.text)
    else:
        hint = _other_meaning(name) or suggest(name, known, "the language reference lists them")
    return ModelError(f"there is no function named '{name}'", call.function.span, hint)


def distribution_as_function(name: Name) -> ModelError:
    hint = f"put it alone after '~', or write {name.text}_lpdf(y | ...) for its log density"
    return ModelError(f"'{name.text}' is a distribution, not a function", name.span, hint)


def unknown_distribution(name: Name, distributions: Iterable[str], functions: Iterable[str]) -> ModelError:
    hint = suggest(name.text, distributions) or suggest(name.text, functions, "the language reference lists them")
    hint = _OTHER_FUNCTIONS.get(name.text, hint) if "d" + name.text not in DISTRIBUTIONS else hint
    hint = f"here it is {_FROM_BUGS[name.text]}" if name.text in _FROM_BUGS else hint
    return ModelError(f"there is no distribution named '{name.text}'", name.span, hint)


def distribution_without_arguments(name: Name, parameters: Iterable[str]) -> ModelError:
    return ModelError(f"'{name.text}' needs its arguments", name.span, _usage(name.text, parameters))


def arrow_for_tilde(statement: Statement, call: Call) -> ModelError:
    hint = f"write {statement.left.span.text} ~ {call.span.text}"
    return ModelError(f"'{call.function.text}' is a distribution, so it follows '~'", statement.span, hint)


def number_after_tilde(left: Span, right: Span) -> ModelError:
    return ModelError(f"'{left.text}' needs a distribution after '~'", right, "for a constant, write '<-'")


def formula_after_tilde(name: Name, statement: Statement) -> ModelError:
    hint = f"write {statement.left.span.text} ~ dnorm(mu, sigma) and mu <- {statement.right.span.text}"
    return ModelError(f"'{name.text}' is data, so it needs a distribution after '~'", statement.right.span, hint)


def unknown_link(name: Name, links: Collection[str]) -> ModelError:
    hint = suggest(name.text, links, f"the links are {listing(links)}")
    return ModelError(f"'{name.text}' is not a link function", name.span, hint)


def cannot_be_defined(left: Span) -> ModelError:
    return ModelError(f"'{left.text}' cannot be defined", left, "the left side is one name, or a link of one")


def element_defined(name: Name, left: Span) -> ModelError:
    hint = f"define all of it at once, as in {name.text} <- c(0, b1, b2)"
    return ModelError(f"one element of '{name.text}' cannot be defined alone", left, hint)


def condition_on_definition(span: Span) -> ModelError:
    return ModelError("only a line with a distribution can have a condition or a truncation", span, "use ifelse( )")


def defined_twice(name: Name, earlier: Span) -> ModelError:
    problem = f"'{name.text}' is defined twice, here and on line {earlier.line}"
    return ModelError(problem, name.span, "remove or rename one")


def cannot_be_truncated(function: Name, cut: Span) -> ModelError:
    return ModelError(f"'{function.text}' cannot be truncated", cut)


def target_is_no_name(span: Span) -> ModelError:
    return ModelError(f"'{span.text}' is not a name, so it cannot have a distribution", span)


def also_a_parameter(name: Name, is_defined: bool, left: Span) -> ModelError:
    problem = (
        f"'{name.text}' is {'defined' if is_defined else 'a column of the data'}, so it cannot also be a parameter"
    )
    hint = f"if this line describes it, write {name.text} ~ with no index; if not, rename the parameter or the column"
    if is_defined:
        hint = (
            f'rename one of them; to fix an element, name its label, as in {name.text}["first"] <- 0; to fix the values'
        )
        hint += " that a column marks, make them certain, as in dbern(ifelse(known, 1, p))"
    return ModelError(problem, left, hint if "[" in left.text else "rename the parameter or the column")


def no_column(span: Span, closest: str | None) -> ModelError:
    return ModelError(
        f"the data has no column '{span.text.strip('`')}'", span, closest and _did_you_mean(closest, span)
    )


def _did_you_mean(column: str, span: Span) -> str:
    written = show(Name(column, span))
    return f"did you mean '{column}'?" + (f" Write it in backticks: {written}" if written != column else "")


def column_needs_backticks(span: Span) -> ModelError:
    return ModelError(f"the column '{span.text}' is read here as a formula", span, f"write `{span.text}`, in backticks")


def transformed_parameter(name: Name, left: Span) -> ModelError:
    problem = f"'{name.text}' is not in the data, and a parameter cannot be transformed on the left of '~'"
    hint = f"for a normal prior on its log, write {name.text} ~ dlnorm(0, 1)"
    if left.text.partition("(")[0].strip() in ("sum", "mean"):
        hint = f"to make it sum to 0, declare it so, as in sum_to_zero[g]:{name.text} ~ dnorm(0, 1)"
    return ModelError(problem, left, hint)


def condition_on_prior(name: Name, columns: Iterable[str]) -> ModelError:
    problem = f"the data has no column '{name.text}', and a prior cannot have a condition"
    return ModelError(problem, name.span, suggest(name.text, columns))


def two_priors(shown: str, span: Span, earlier: Span) -> ModelError:
    return ModelError(f"'{shown}' has two priors, here and on line {earlier.line}", span, "keep one")


def unknown_name(name: Name, closest: str | None, unused: Span | None, columns: Collection[str]) -> ModelError:
    """`unused` is where the closest name is introduced, if nothing uses it."""
    having = f", which has {listing(columns)}" if columns else ""
    prior = f"{name.text} ~ dnorm( ) with a mean and sd that suit your data"
    hint = _R_CONSTANTS.get(name.text, f"give it a prior, such as {prior}, or add it to the data{having}")
    if unused:
        hint = f"line {unused.line} has '{closest}', which nothing uses: is one a slip for the other?"
    elif closest:
        hint = f"did you mean '{closest}'?"
    return ModelError(f"'{name.text}' has no prior and no definition, and is not in the data", name.span, hint)


def cycle(names: Sequence[str], use: Name, is_parameter: bool, columns: Collection[str]) -> ModelError:
    if len(names) > 1:
        return ModelError(f"{listing(names)} depend on each other", use.span, "one of them must not use the others")
    hint = "a definition hides the column of its name, so choose a new name" if use.text in columns else None
    hint = suggest(use.text, columns, "if it is an outcome, add it to the data") if is_parameter else hint
    return ModelError(f"'{use.text}' depends on itself", use.span, hint or "give one of the two another name")


def outcome_outside_custom(span: Span) -> ModelError:
    return ModelError("'!Y' means the outcome only inside custom( )", span)


def row_as_value(span: Span) -> ModelError:
    hint = "for an element in each row, put the number of rows in the data and write vector[N]:"
    return ModelError("'i' means the current row, so it cannot be a size or a value", span, hint)


def later_element(span: Span) -> ModelError:
    return ModelError(
        f"'{span.text}' cannot be used here", span, "the prior of an element may use only the elements before it"
    )


def prior_by_another_index(name: str, own: str, use: Span) -> ModelError:
    problem = f"the prior of '{name}' is by '{own}', but it is used only as '{use.text}', whose labels differ"
    return ModelError(problem, use, "use the same column in both places")


def link_twice(outer: Span, inner: Span) -> BayesWarning:
    problem = (
        f"a link is applied twice: '{inner.text}' is on the outcome's scale already, and '{outer.text}' takes "
        "it there again"
    )
    return BayesWarning(problem, outer, "keep one of the two")


def not_in_draws(name: Name, known: Collection[str]) -> ModelError:
    hint = suggest(name.text, known, f"the names here are {listing(sorted(known), 12)}")
    return ModelError(f"'{name.text}' is not in these draws or in the model", name.span, hint)


def not_in_table(name: Name, columns: Collection[str]) -> DataError:
    hint = suggest(name.text, columns, f'it has {listing(columns)}; put a label in quotes, as in "male"')
    return DataError(f"the data has no column '{name.text}'", name.span, hint)


def absent_outcome(
    span: Span, name: str, unused: Collection[str], columns: Collection[str], has_likelihood: bool
) -> ModelError:
    closest = nearest(name, unused, 0.5)
    hint = _did_you_mean(closest, span) if closest else f"its columns are {listing(columns)}"
    problem = f"the data has no column '{name}'" + ("" if has_likelihood else ", so the model has no likelihood")
    return ModelError(problem, span, hint if columns else "pass the data")


def no_parameters() -> ModelError:
    return ModelError("the model has no parameters", hint="add a prior, such as mu ~ dnorm(0, 1)")


def no_likelihood() -> ModelError:
    return ModelError("the model has no likelihood", hint="put a column of the data on the left of a '~'")


def only_the_prior() -> BayesWarning:
    return BayesWarning("the model has no likelihood, so these are draws from its prior", hint="no line describes data")


def unused_prior(name: str, span: Span) -> BayesWarning:
    problem = f"'{name}' has a prior, but no outcome depends on it, so its estimate is only that prior"
    return BayesWarning(problem, span, "add it to the model, or remove this line")


def line_without_parameter(span: Span, is_column: bool) -> ModelError:
    name, what = span.text, "a column of the data" if is_column else "computed from the data"
    hint = f"if '{name}' is meant to be a parameter, rename it or the column; if an outcome, use a parameter here"
    return ModelError(f"'{name}' is {what}, and its line has no parameter in it", span, hint)


def two_distributions(name: str, span: Span, earlier: Span, row: int | None = None) -> ModelError:
    problem = f"'{name}' has two distributions, here and on line {earlier.line}"
    if row is None:
        return ModelError(problem, span, "keep one, or give each a condition, as in y | x > 0 ~ ...")
    return ModelError(f"{problem}, in row {row + 1:,}", span, "make the conditions exclusive")


def uncovered_rows(name: str, span: Span, count: int, first: int) -> BayesWarning:
    problem = (
        f"no line covers some rows where '{name}' was observed: {count:,} in all, the first being row {first + 1:,}"
    )
    return BayesWarning(
        problem, span, "add a line for those rows; if they are meant to be left out, drop them or make them missing"
    )
