"""A distribution whose arguments are distributions, as one form with all their arguments."""

from __future__ import annotations

from collections.abc import Sequence

from bayesdsl import limits
from bayesdsl.compiler.frontend.calls import COMPOUNDS, forms_of, is_distribution, match_arguments, match_form
from bayesdsl.compiler.messages import of_modifiers as say
from bayesdsl.distributions.compounds import mixture, with_extra_zeros, with_zeros_and_ones
from bayesdsl.distributions.family import SIMPLEX, Form
from bayesdsl.distributions.table import DISTRIBUTIONS
from bayesdsl.syntax.tree import Call, Expression, Index, Name, Statement


def read_distribution(call: Call, statements: Sequence[Statement]) -> tuple[Form, dict[str, Expression]]:
    """The form of a call to a distribution, compound or not, and its arguments by name."""
    name = call.function.text
    if forms_written := forms_of(name):
        return match_form(call, forms_written)
    if len(nested := parts_of(call)) > limits.COMPOUND_PARTS:
        raise say.too_many_parts(call, len(nested))
    if name == "zero_one_inflated":
        *chances, part = match_arguments(call, ["p0", "p1", "d"]).values()
        for chance in filter(is_distribution, chances):
            raise say.probability_comes_first(call, chance.span)
        base, base_arguments = _part(call, part, statements)
        form = with_zeros_and_ones(base)
        return form, dict(zip(form.parameters, (*chances, *base_arguments.values()), strict=True))
    count = max(2, len(call.arguments) - 1) if name == "mixture" else 1
    chance, *calls = match_arguments(call, ["p", *(f"d{k + 1}" if count > 1 else "d" for k in range(count))]).values()
    if is_distribution(chance):
        raise say.probability_comes_first(call, chance.span)
    forms, arguments = zip(*(_part(call, part, statements) for part in calls), strict=True)
    if name != "mixture":
        form = with_extra_zeros(forms[0], name == "hurdle")
    elif len({(form.family.support.whole, form.family.has_atom and form.family.atoms) for form in forms}) > 1:
        raise say.mixed_measures(call)
    else:
        form = mixture(forms, count > 2 or _is_simplex(chance, statements))
    return form, dict(zip(form.parameters, (chance, *(x for given in arguments for x in given.values())), strict=True))


def _part(whole: Call, part: Expression, statements: Sequence[Statement]) -> tuple[Form, dict[str, Expression]]:
    if not isinstance(part, Call) or not is_distribution(part) or part.function.text == "custom":
        raise say.part_is_no_distribution(whole, part, DISTRIBUTIONS)
    form, arguments = read_distribution(part, statements)
    family, adds_zeros = form.family, whole.function.text != "mixture"
    if family.support.rank or family.draw is None or family.categories or (adds_zeros and family.has_atom):
        raise say.unfit_part(whole, part)
    return form, arguments


def parts_of(call: Call) -> list[Call]:
    """The distributions inside a compound one, at any depth."""
    inner = call.arguments if call.function.text in COMPOUNDS else ()
    return [x for part in inner if isinstance(part, Call) and is_distribution(part) for x in (part, *parts_of(part))]


def _is_simplex(node: Expression, statements: Sequence[Statement]) -> bool:
    """Whether the text shows it to be a vector of probabilities, and not one probability."""
    for _ in statements:
        if isinstance(node, Index) and node.indexes[-1] is None:
            return True
        if isinstance(node, Call):
            return node.function.text in ("c", "softmax", "rep", "rep_vector")
        base = node.base if isinstance(node, Index) else node
        line = next((s for s in statements if base == (s.left.base if isinstance(s.left, Index) else s.left)), None)
        if not isinstance(base, Name) or line is None or isinstance(node, Index) != isinstance(line.left, Index):
            return False
        if line.declaration and line.declaration.kind == "simplex":
            return True
        if isinstance(line.right, Call) and (forms := forms_of(line.right.function.text)):
            return forms[0].family.support is SIMPLEX
        node = line.right
    return False
