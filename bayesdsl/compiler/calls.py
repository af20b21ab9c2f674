"""Matching a call's arguments to a signature, by position or by name."""

from collections.abc import Sequence

from bayesdsl.distributions.family import Form
from bayesdsl.distributions.table import DISTRIBUTIONS
from bayesdsl.errors import ModelError, counted, listing, suggest
from bayesdsl.syntax.tree import DENSITY_SUFFIXES, Call, Expression


def bind(call: Call, parameters: Sequence[str], required: int | None = None) -> dict[str, Expression]:
    """The arguments given, in the order of the parameters, of which the first `required` must be there."""
    function, bound = call.function.text, {}
    usage = f"write {function}({', '.join(parameters)})"
    for keyword, argument in zip(call.keywords, call.arguments, strict=True):
        if keyword is None:
            continue
        if keyword.text in ("log", "log.p") and keyword.text not in parameters:
            hint = "remove it; for a log density inside custom( ), write normal_lpdf(y | mu, sigma)"
            raise ModelError(f"'{keyword.text} =' has no place in a model", keyword.span, hint)
        if keyword.text not in parameters:
            problem = f"'{function}' has no argument named '{keyword.text}'"
            raise ModelError(problem, keyword.span, suggest(keyword.text, parameters, usage))
        if keyword.text in bound:
            raise ModelError(f"'{function}' is given '{keyword.text}' twice", keyword.span, usage)
        bound[keyword.text] = argument
    free = [parameter for parameter in parameters if parameter not in bound]
    positional = [argument for keyword, argument in zip(call.keywords, call.arguments, strict=True) if not keyword]
    if len(positional) > len(free):
        problem = f"'{function}' takes {counted(len(parameters), 'argument')}, but is given {len(call.arguments)}"
        raise ModelError(problem, positional[len(free)].span, usage)
    bound.update(zip(free, positional, strict=False))
    if absent := [parameter for parameter in parameters[:required] if parameter not in bound]:
        raise ModelError(
            f"'{function}' needs its argument{'s' * (len(absent) > 1)} {listing(absent)}", call.span, usage
        )
    return {parameter: bound[parameter] for parameter in parameters if parameter in bound}


def bind_form(call: Call, forms: Sequence[Form], leading: Sequence[str] = ()) -> tuple[Form, dict[str, Expression]]:
    """The first form that fits the call. `leading` names the arguments before the distribution's own."""
    keywords = {keyword.text for keyword in call.keywords if keyword}

    def misfit(form: Form) -> tuple[int, int]:
        unknown = keywords - {*leading, *form.parameters}
        return len(unknown), abs(len(leading) + len(form.parameters) - len(call.arguments))

    form = min(forms, key=misfit)
    return form, bind(call, [*leading, *form.parameters])


def is_distribution(expression: Expression) -> bool:
    """Whether the right side of `~` is a distribution. `logistic` with one argument is the function."""
    if not isinstance(expression, Call):
        return False
    name = expression.function.text
    return name == "custom" or (name in DISTRIBUTIONS and (name != "logistic" or len(expression.arguments) != 1))


def distribution_function(name: str) -> tuple[str, list[Form]] | None:
    """For dnorm, pnorm, normal_lpdf and their kin: "d", "p" or the suffix, and the distribution's forms."""
    if name.endswith(DENSITY_SUFFIXES):
        forms = DISTRIBUTIONS.get(name[:-6] if name.endswith("_lccdf") else name[:-5])
        return forms and (name[name.rindex("_") :], forms) or None
    forms = DISTRIBUTIONS.get("d" + name[1:]) if name[0] in "dp" and name != "dflat" else None
    return (name[0], forms) if forms else None
