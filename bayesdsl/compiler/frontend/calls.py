"""Matching a call's arguments to a signature, by position or by name."""

from collections.abc import Sequence
from dataclasses import replace

from bayesdsl.compiler.library.functions import FUNCTIONS
from bayesdsl.compiler.messages import of_modifiers
from bayesdsl.compiler.messages import of_names as say
from bayesdsl.distributions.family import Form
from bayesdsl.distributions.table import DISTRIBUTIONS
from bayesdsl.errors import Span
from bayesdsl.syntax.tree import DENSITY_SUFFIXES, MODIFIERS, Call, Expression, Name, Number

# The distributions whose arguments are distributions.
COMPOUNDS = ("hurdle", "zero_inflated", "zero_one_inflated", "mixture")


class UserDefinedName(str):
    """The name in a call to a distribution that is in no table, such as one that the model defines.

    It is not equal to the plain name, so no table can give a built-in function or distribution in its place.
    """

    form: Form

    def __eq__(self, other: object) -> bool:
        return isinstance(other, UserDefinedName) and self.form is other.form and str.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


def user_defined_call(call: Call, form: Form, arguments: Sequence[Expression]) -> Call:
    """The call, as one to this form. It hides any distribution of ours with the same name."""
    name = UserDefinedName(call.function.text)
    name.form = form
    return Call(replace(call.function, text=name), tuple(arguments), (None,) * len(arguments), call.span)


def forms_of(name: str) -> list[Form] | None:
    """The forms of a distribution that is no compound."""
    return [name.form] if isinstance(name, UserDefinedName) else DISTRIBUTIONS.get(name)


def match_arguments(call: Call, parameters: Sequence[str], required: int | None = None) -> dict[str, Expression]:
    """The arguments given, in the order of the parameters, of which the first `required` must be there."""
    function, given = call.function.text, {}
    for keyword, argument in zip(call.keywords, call.arguments, strict=True):
        if keyword is None:
            continue
        if keyword.text not in parameters:
            raise say.unknown_keyword(function, keyword, parameters, is_function=function in FUNCTIONS)
        if keyword.text in given:
            raise say.repeated_keyword(function, keyword, parameters)
        given[keyword.text] = argument
    free = [parameter for parameter in parameters if parameter not in given]
    positional = [argument for keyword, argument in zip(call.keywords, call.arguments, strict=True) if not keyword]
    if len(positional) > len(free):
        raise say.extra_argument(call, positional[len(free)].span, parameters, is_function=function in FUNCTIONS)
    given.update(zip(free, positional, strict=False))
    if absent := [parameter for parameter in parameters[:required] if parameter not in given]:
        raise say.absent_arguments(call, absent, parameters)
    return {parameter: given[parameter] for parameter in parameters if parameter in given}


def match_modifiers(calls: Sequence[Call]) -> dict[str, Expression]:
    """The arguments of a line's censored( ) and weights( ), by the keys "right", "left", "upper" and "weights"."""
    arguments: dict[str, Expression] = {}
    for place, call in enumerate(calls):
        if any(call.function == earlier.function for earlier in calls[:place]):
            raise of_modifiers.modifier_twice(call)
        if call.function.text == "weights":
            arguments["weights"] = match_arguments(call, MODIFIERS["weights"])["w"]
        elif call.keywords and all(call.keywords):
            arguments |= match_arguments(call, MODIFIERS["censored"], required=0)
        else:
            raise of_modifiers.censored_without_side(call)
    return arguments


def match_form(call: Call, forms: Sequence[Form], leading: Sequence[str] = ()) -> tuple[Form, dict[str, Expression]]:
    """The first form that fits the call. `leading` names the arguments before the distribution's own."""
    keywords = {keyword.text for keyword in call.keywords if keyword}

    def misfit(form: Form) -> tuple[int, int]:
        unknown = keywords - {*leading, *form.parameters}
        return len(unknown), abs(len(leading) + len(form.parameters) - len(call.arguments))

    form = min(forms, key=misfit)
    return form, match_arguments(call, [*leading, *form.parameters])


def is_distribution(expression: Expression) -> bool:
    """Whether the right side of `~` is a distribution. `logistic` with one argument is the function."""
    if not isinstance(expression, Call):
        return False
    name = expression.function.text
    if isinstance(name, UserDefinedName):
        return not name.endswith(DENSITY_SUFFIXES)
    return name in ("custom", *COMPOUNDS) or (
        name in DISTRIBUTIONS and (name != "logistic" or len(expression.arguments) != 1)
    )


def distribution_function(name: str) -> tuple[str, list[Form]] | None:
    """For dnorm, pnorm, normal_lpdf and their kin: "d", "p" or the suffix, and the distribution's forms."""
    if name.endswith(DENSITY_SUFFIXES):
        forms = forms_of(name if isinstance(name, UserDefinedName) else name.rpartition("_")[0])
        return (name[name.rindex("_") :], forms) if forms else None
    forms = DISTRIBUTIONS.get("d" + name[1:]) if name[0] in "dp" and name != "dflat" else None
    return (name[0], forms) if forms else None


def is_function(name: str) -> bool:
    return name in FUNCTIONS or distribution_function(name) is not None


def match_density(
    call: Call, kind: str, forms: Sequence[Form]
) -> tuple[Form, Expression, dict[str, Expression], Expression | None]:
    """For a distribution inside an expression: its form, the value, its arguments, and R's `lower.tail`."""
    first, form, tail = {"d": "x", "p": "q"}.get(kind, "y"), forms[0], None
    for place, keyword in enumerate(call.keywords):
        if kind == "p" and keyword and keyword.text == "lower.tail" and tail is None:
            tail, others = call.arguments[place], [k for k in range(len(call.arguments)) if k != place]
            call = replace(
                call,
                arguments=tuple(call.arguments[k] for k in others),
                keywords=tuple(call.keywords[k] for k in others),
            )
    # R's defaults apply to a p function, as in pnorm(z). A d function that is short of arguments was meant for `~`.
    short = kind == "p" and len(call.arguments) <= len(form.parameters) and len(forms) == 1
    if short or (kind == "d" and len(call.arguments) == 1 and set(form.defaults) == set(form.parameters)):
        given: dict[str, Expression] = {name: Number(number, call.span) for name, number in form.defaults.items()}
        given |= match_arguments(call, [first, *form.parameters], required=1)
        if absent := [name for name in form.parameters if name not in given]:
            raise say.absent_arguments(call, absent, [first, *form.parameters])
    else:
        form, given = match_form(call, forms, [first])
    return form, given[first], {name: given[name] for name in form.parameters}, tail


def is_call_to(node: Expression, *functions: str) -> bool:
    return isinstance(node, Call) and node.function.text in functions


def call_to(function: str, span: Span, *arguments: Expression | float) -> Call:
    """A call that the compiler adds to the model."""
    parts = tuple(Number(x, span) if isinstance(x, int | float) else x for x in arguments)
    return Call(Name(function, span), parts, (None,) * len(parts), span)
