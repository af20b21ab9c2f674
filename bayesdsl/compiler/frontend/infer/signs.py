"""Scales that nothing marks as such. In z[g]*s with symmetric priors, the sign of s means nothing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from bayesdsl.compiler.frontend.infer.bounds import Uses
from bayesdsl.compiler.frontend.outline import Outline, Tilde, is_i
from bayesdsl.graph.node import ordered
from bayesdsl.syntax.tree import Expression, Index, Name, Number, Operation, Text, Unary, children, names

# A parameter, and for each of its indexes the element that it names, or None if it varies.
_Part = tuple[str, tuple[Expression | None, ...]]


def _part(outline: Outline, node: Expression) -> _Part | None:
    base, indexes = (node.base, node.indexes) if isinstance(node, Index) else (node, ())
    if not isinstance(base, Name) or base.text not in outline.parameters:
        return None
    literal = tuple(index if isinstance(index, Number | Text) else None for index in indexes)
    return base.text, literal if any(literal) else ()


def _is_vector(outline: Outline, node: Expression) -> bool:
    if isinstance(node, Index):
        return not all(isinstance(index, Number | Text) for index in node.indexes)
    assert isinstance(node, Name)
    declared = any(
        line.indexes or (line.statement.declaration and line.statement.declaration.sizes)
        for line in outline.parameters[node.text]
    )
    return declared or any(not is_i(use.indexes[0]) for use in outline.indexed.get(node.text, ()))


def _is_symmetric(line: Tilde) -> bool:
    form, arguments = line.form, list(line.arguments.values())
    if form is None or form.half or line.statement.truncation or len(line.targets) > 1:
        return False
    declaration = line.statement.declaration
    if declaration and declaration.kind not in ("real", "vector", "row_vector", "matrix"):
        return False
    if form.family.is_uniform:
        return isinstance(arguments[0], Unary) and arguments[0].operator == "-" and arguments[0].operand == arguments[1]
    places = form.family.location_scale
    if places is None or len(arguments) < len(form.family.parameters):
        return places is not None or form.family.flat
    return isinstance(centre := arguments[places[0]], Number) and centre.value == 0


def _factors(node: Expression) -> list[Expression]:
    if isinstance(node, Operation) and node.operators[0] in ("*", ".*", "/", "./"):
        return [factor for operand in node.operands for factor in _factors(operand)]
    return _factors(node.operand) if isinstance(node, Unary) and node.operator == "-" else [node]


def _products(outline: Outline) -> Iterator[list[Expression]]:
    """The parameters in each product. One that stands alone is a product of one."""
    pending = [part for line in outline.every_line() for part in line.right_side()]
    pending += [target for line in outline.lines for target in line.targets]
    rights = {
        name: [x.statement.right for x in (own, *outline.fixed.get(name, ()))]
        for name, own in outline.definitions.items()
    }
    # A definition that is only reported has no say in the model.
    needed = ordered([x.text for x in names(*pending)], lambda name: [x.text for x in names(*rights.get(name, ()))])
    pending += [right for name, own in rights.items() if name in needed or not outline.lines for right in own]
    for node in pending:
        factors = _factors(node)
        if own := [factor for factor in factors if _part(outline, factor)]:
            yield own
        for factor in factors:
            pending += children(factor)[1 if isinstance(factor, Index) and _part(outline, factor) else 0 :]


def with_positive_scales(outline: Outline, uses: Mapping[str, Uses]) -> dict[str, Uses]:
    """Adds a lower limit of 0 to each scale whose sign would otherwise mean nothing."""
    free = {
        name
        for name, lines in outline.parameters.items()
        if lines
        and name not in outline.fixed
        and all(map(_is_symmetric, lines))
        and not (uses[name].limits or uses[name].structure or uses[name].chain)
    }
    bounded = dict(uses)
    if len(free) < 2 or not any(_is_vector(outline, outline.mention(name)) for name in free):
        return bounded
    places: dict[_Part, list[int]] = {}
    vectors = set()
    for place, product in enumerate(_products(outline)):
        for node in product:
            part = _part(outline, node)
            assert part
            places.setdefault(part, []).append(place)
            if _is_vector(outline, node):
                vectors.add(part)
    # A parameter that is used both whole and in part, or by row and by column, is used elsewhere.
    patterns = {
        name: {tuple(x is None for x in indexes) for other, indexes in places if other == name} for name in free
    }
    together: dict[tuple[int, ...], list[_Part]] = {}
    for part, products in places.items():
        if part[0] in free and len(patterns[part[0]]) == 1 and len(set(products)) == len(products):
            together.setdefault(tuple(products), []).append(part)
    for parts in together.values():
        if vectors.intersection(parts):
            for name, indexes in parts:
                if (name, indexes) not in vectors and len(indexes) < 2:
                    limit = indexes[0] if indexes else None, (0.0, None)
                    bounded[name] = replace(bounded[name], limits=[*bounded[name].limits, limit])
    return bounded
