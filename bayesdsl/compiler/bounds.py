"""The ranges that parameters get from their use and from `constraints=`."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from bayesdsl.compiler.calls import bind, bind_form, distribution_function
from bayesdsl.compiler.functions import FUNCTIONS
from bayesdsl.compiler.resolve import Outline
from bayesdsl.distributions.family import POSITIVE, PROBABILITY, Domain, Form
from bayesdsl.errors import ModelError, suggest
from bayesdsl.syntax.tree import Call, Expression, Index, Name, Number, Text

Limits = tuple[float | None, float | None]

_FUNCTION_DOMAINS = {
    "log_mix": {"p": PROBABILITY},
    "cov_GPL1": {"a": POSITIVE, "r": POSITIVE, "d": POSITIVE},
    "cov_GPL2": {"a": POSITIVE, "r": POSITIVE, "d": POSITIVE},
    "compose_noncentered": {"s": POSITIVE},
    "quad_form_diag": {"s": POSITIVE},
}


@dataclass
class Uses:
    """What one parameter's uses demand of it."""

    # Each is for the whole parameter (None) or for the element with that index.
    limits: list[tuple[Expression | None, Limits]] = field(default_factory=list)
    structure: str | None = None
    # The scalar cutpoints that it is one of, in order.
    chain: tuple[Name, ...] = ()


def _arguments_with_domains(outline: Outline) -> Iterator[tuple[Expression, Domain]]:
    lines = outline.every_line()
    for line in lines:
        if line.form:
            yield from ((line.arguments[name], domain) for name, domain in line.form.parameters.items())
            # What is merged into a column has the range of the column's distribution.
            target = line.targets[0]
            definition = outline.definitions.get(target.text) if isinstance(target, Name) else None
            merged = definition.statement.right if definition else None
            if isinstance(merged, Call) and merged.function.text == "merge_missing":
                yield merged.arguments[-1], POSITIVE if line.form.half else line.form.family.support
    own = {id(line.call) for line in lines}
    for node in outline.nodes:
        if not isinstance(node, Call) or id(node) in own:
            continue
        name = node.function.text
        if name in _FUNCTION_DOMAINS:
            arguments = bind(node, FUNCTIONS[name].parameters or ())
            yield from ((arguments[parameter], domain) for parameter, domain in _FUNCTION_DOMAINS[name].items())
        elif (found := distribution_function(name)) and _has_every_argument(node, found[1]):
            form, arguments = bind_form(node, found[1], ["x"])
            yield from ((arguments[parameter], domain) for parameter, domain in form.parameters.items())


def _has_every_argument(call: Call, forms: list[Form]) -> bool:
    return not any(call.keywords) and any(len(form.parameters) == len(call.arguments) - 1 for form in forms)


def infer_uses(outline: Outline, constraints: Mapping[str, Limits]) -> dict[str, Uses]:
    uses = {name: Uses() for name in outline.parameters}
    pending = list(_arguments_with_domains(outline))
    for argument, domain in pending:
        if domain.lower is None and not domain.structure:
            continue
        base = argument.base if isinstance(argument, Index) else argument
        if isinstance(argument, Call) and argument.function.text == "c":
            _note_parts(uses, argument, domain, pending)
        elif isinstance(base, Name) and base.text in uses:
            indexes = argument.indexes if isinstance(argument, Index) else ()
            element = indexes[0] if len(indexes) == 1 and isinstance(indexes[0], Number | Text) else None
            if domain.lower is not None and (len(indexes) < 2 or not any(isinstance(i, Number) for i in indexes)):
                uses[base.text].limits.append((element, (domain.lower, domain.upper)))
            if domain.structure and element is None:
                uses[base.text].structure = domain.structure
        elif isinstance(base, Name) and (definition := outline.definitions.get(base.text)) and not definition.link:
            # A definition that only renames or indexes a parameter is as direct a use as any.
            pending.append((definition.statement.right, domain))
    for name, limits in constraints.items():
        if name not in uses:
            raise ModelError(f"constraints names '{name}', which is not a parameter", hint=suggest(name, uses))
        uses[name].limits.append((None, limits))
    return uses


def _note_parts(uses: dict[str, Uses], joined: Call, domain: Domain, pending: list[tuple[Expression, Domain]]) -> None:
    if domain.structure != "ordered":
        pending.extend((part, Domain(domain.description, domain.lower, domain.upper)) for part in joined.arguments)
        return
    names = tuple(part for part in joined.arguments if isinstance(part, Name) and part.text in uses)
    for name in names if len({name.text for name in names}) == len(names) > 1 else ():
        uses[name.text].chain = names
    bases = {part.base for part in joined.arguments if isinstance(part, Index)}
    if len(bases) == 1 and not names:
        pending.append((bases.pop(), domain))


def read_constraints(constraints: Any) -> dict[str, Limits]:
    if constraints is not None and not isinstance(constraints, Mapping):
        raise ModelError("constraints must be a dict, such as {'sigma': 'lower=0'} or {'sigma': (0, None)}")
    return {str(name): _read_limits(name, given) for name, given in (constraints or {}).items()}


def _read_limits(name: str, given: Any) -> Limits:
    error = ModelError(
        f"the constraint on '{name}', {given!r}, cannot be read", hint="write 'lower=0,upper=1' or (0, 1)"
    )
    if isinstance(given, str):
        parts = [re.fullmatch(r"\s*(lower|upper)\s*=(.+)", part) for part in given.strip("<> ").split(",")]
        if not all(parts):
            raise error
        ends = {part[1]: part[2] for part in parts if part}
        given = ends.get("lower"), ends.get("upper")
    try:
        lower, upper = (None if end is None or math.isinf(float(end)) else float(end) for end in given)
    except (TypeError, ValueError):
        raise error from None
    if not (-math.inf if lower is None else lower) < (math.inf if upper is None else upper):
        raise ModelError(f"the constraint on '{name}' leaves it no values", hint="the lower bound comes first")
    return lower, upper
