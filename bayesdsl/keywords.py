"""The error for a keyword argument that a public function does not have."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterable
from typing import Any

from bayesdsl.errors import BayesError, suggest

# What stands for the arguments of lme4 and brms.
_FROM_R = {
    "family": "a formula's family goes to glimmer, as in fit(glimmer(formula, data, family), data)",
    "prior": "each prior is a line of the model's text, so edit that and fit it",
    **dict.fromkeys(("re_form", "re_formula"), 'for the average group, pass groups="average"'),
    "allow_new_levels": 'pass new_groups="sample"',
}


class UnknownArgument(BayesError, TypeError):
    """A TypeError too, as Python's own would be."""


def require_known(function: str, given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            hint = _FROM_R.get(name) or suggest(name, known, f"the call is {function}({', '.join(known)})")
            raise UnknownArgument(f"{function} has no argument '{name}'", hint=hint)


def checking_keywords(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function as `bayesdsl` offers it, with its own signature and docstring."""
    parameters = inspect.signature(function).parameters.values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return function
    known = [parameter.name for parameter in parameters if parameter.kind is not parameter.VAR_POSITIONAL]

    @functools.wraps(function)
    def checked(*values: Any, **named: Any) -> Any:
        require_known(function.__name__, named, known)
        return function(*values, **named)

    # Pickle finds a function by its module and name, and must find this one.
    checked.__module__ = "bayesdsl"
    return checked
