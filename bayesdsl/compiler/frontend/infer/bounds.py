"""The ranges that parameters get from their use and from `constraints=`."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from bayesdsl.compiler.frontend.calls import distribution_function, match_arguments, match_form
from bayesdsl.compiler.frontend.outline import Outline
from bayesdsl.compiler.ir.nodes import Limits
from bayesdsl.compiler.library.functions import FUNCTIONS
from bayesdsl.compiler.messages import of_parameters as say
from bayesdsl.distributions.family import POSITIVE, Domain, Form
from bayesdsl.syntax.tree import Call, Expression, Index, Name, Number, Text


@dataclass
class Uses:
    """What one parameter's uses demand of it."""

    # Each is for the whole parameter (None) or for the element with that index.
    limits: list[tuple[Expression | None, Limits]] = field(default_factory=list)
    structure: str | None = None
    # The cutpoints that it is one of, in order.
    chain: tuple[Name, ...] = ()


def _arguments_with_domains(outline: Outline) -> Iterator[tuple[Expression, Domain]]:
    for line in outline.every_line():
        if line.form:
            yield from ((line.arguments[name], domain) for name, domain in line.form.parameters.items())
            # What is merged into a column has the range of the column's distribution.
            target = line.targets[0]
            definition = outline.definitions.get(target.text) if isinstance(target, Name) else None
            merged = definition.statement.right if definition else None
            if isinstance(merged, Call) and merged.function.text == "merge_missing":
                yield merged.arguments[-1], POSITIVE if line.form.half else line.form.family.support
    for node in outline.calls:
        name = node.function.text
        if (function := FUNCTIONS.get(name)) and function.domains:
            arguments = match_arguments(node, function.parameters or (), function.required)
            yield from ((arguments[x], domain) for x, domain in function.domains.items() if x in arguments)
        elif (density := distribution_function(name)) and _has_every_argument(node, density[1]):
            form, arguments = match_form(node, density[1], ["x"])
            yield from ((arguments[parameter], domain) for parameter, domain in form.parameters.items())


def _has_every_argument(call: Call, forms: list[Form]) -> bool:
    return not any(call.keywords) and any(len(form.parameters) == len(call.arguments) - 1 for form in forms)


def infer_uses(outline: Outline, constraints: Mapping[str, Limits]) -> dict[str, Uses]:
    """Finds the range and the structure that each parameter must have, from the arguments that it is passed as."""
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
            raise say.not_a_parameter("constraints", name, uses)
        uses[name].limits.append((None, limits))
    return uses


def _note_parts(uses: dict[str, Uses], joined: Call, domain: Domain, pending: list[tuple[Expression, Domain]]) -> None:
    if domain.structure != "ordered":
        pending.extend((part, Domain(domain.description, domain.lower, domain.upper)) for part in joined.arguments)
        return
    names = tuple(part for part in joined.arguments if isinstance(part, Name) and part.text in uses)
    indexed = [part for part in joined.arguments if isinstance(part, Index) and isinstance(part.base, Name)]
    if not names and len({part.indexes for part in indexed}) == 1:
        # Cutpoints for each group, as in c(k1[g], k2[g]).
        names = tuple(part.base for part in indexed if isinstance(part.base, Name) and part.base.text in uses)
    if len({name.text for name in names}) == len(names) > 1:
        for name in names:
            uses[name.text].chain = names
    bases = {part.base for part in joined.arguments if isinstance(part, Index)}
    if len(bases) == 1 and not any(isinstance(part, Name) and part.text in uses for part in joined.arguments):
        pending.append((bases.pop(), domain))


def read_constraints(constraints: Any) -> dict[str, Limits]:
    """Reads the user's `constraints=` as a lower and an upper limit for each name."""
    if constraints is not None and not isinstance(constraints, Mapping):
        raise say.constraints_not_a_dict()
    return {str(name): _read_limits(name, given) for name, given in (constraints or {}).items()}


def _read_limits(name: str, given: Any) -> Limits:
    error = say.unreadable_constraint(name, given)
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
        raise say.empty_constraint(name)
    return lower, upper
