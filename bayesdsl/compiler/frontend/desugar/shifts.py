"""The pass that moves a shift from the left of `~` to the right, so that `rt - ndt ~ ...` is a line about `rt`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from bayesdsl.compiler.frontend.calls import forms_of, is_distribution, match_form, user_defined_call
from bayesdsl.compiler.messages import of_shifts as say
from bayesdsl.distributions.shifted import can_be_shifted, shifted
from bayesdsl.graph.node import ordered
from bayesdsl.syntax import tree
from bayesdsl.syntax.tree import Call, Expression, Index, Name, Operation, Statement, Truncation, Unary

_Term = tuple[str, Expression]
# These are frozen, so a shift may use them of the outcome itself, as share*min(rt) does.
_SUMMARIES = ("min", "max", "mean", "median", "sd")


def with_shifts(statements: Sequence[Statement], data: Collection[str]) -> Sequence[Statement]:
    """Moves each shift on the left of `~` into its distribution."""
    if not any(map(_has_formula_on_left, statements)):
        return statements
    survey = _Survey(statements, data)
    return [survey.moved(statement) if _has_formula_on_left(statement) else statement for statement in statements]


def without_shift(left: Expression) -> Expression:
    """The first term of a left side."""
    return _terms(left)[0][1]


def _has_formula_on_left(statement: Statement) -> bool:
    left = statement.left
    is_formula = isinstance(left, Operation) or (isinstance(left, Call) and left.function.text != "c")
    return is_formula and statement.operator == "~" and is_distribution(statement.right)


def _terms(node: Expression) -> list[_Term]:
    if not isinstance(node, Operation) or node.operators[0] not in ("+", "-"):
        return [("+", node)]
    return [*_terms(node.operands[0]), *zip(node.operators, node.operands[1:], strict=True)]


def _names(root: Expression, parts: Callable[[Expression], Sequence[Expression]] = tree.children) -> list[str]:
    return [node.text for node in ordered([root], parts) if isinstance(node, Name)]


def _without_subscripts(node: Expression) -> Sequence[Expression]:
    return [node.base] if isinstance(node, Index) else tree.children(node)


def _without_summaries(node: Expression) -> Sequence[Expression]:
    is_summary = isinstance(node, Call) and node.function.text in _SUMMARIES and node.keywords.count(None) == 1
    return () if is_summary else tree.children(node)


class _Survey:
    """What the other lines say about the names on a left side."""

    def __init__(self, statements: Sequence[Statement], data: Collection[str]) -> None:
        self.data, self.definitions = data, dict[str, list[Expression]]()
        # For each name, the number of lines that give a distribution to all its rows.
        self.lines: Counter[str] = Counter()
        defined_whole = set[str]()
        for statement in statements:
            subjects = set(_names(without_shift(statement.left), _without_subscripts))
            if not is_distribution(statement.right):
                if not isinstance(statement.left, Index):
                    defined_whole |= subjects
                for name in subjects:
                    self.definitions.setdefault(name, []).append(statement.right)
            elif not statement.condition:
                self.lines.update(subjects)
        # A parameter with a fixed element, or a hidden sequence with a known start, is still unknown.
        for name in self.lines.keys() - defined_whole:
            self.definitions.pop(name, None)

    def reached(self, root: Expression, parts: Callable[[Expression], Sequence[Expression]]) -> list[str]:
        """The names in an expression, and in the definitions of those."""

        def behind(name: str) -> list[str]:
            return [used for right in self.definitions.get(name, ()) for used in _names(right, parts)]

        return ordered(_names(root, parts), behind)

    def is_unknown(self, name: str) -> bool:
        return name not in self.definitions and name not in self.data and name not in ("pi", "i")

    def is_data(self, node: Expression) -> bool:
        return not any(map(self.is_unknown, self.reached(node, tree.children)))

    def _depends_on(self, shift: Expression, first: Expression, subject: str) -> bool:
        """Whether the shift uses the subject, or the one column that defines it. It would then need a Jacobian."""
        sources = [name for name in self.reached(first, _without_subscripts) if name not in self.definitions]
        forbidden = {subject, *sources} if len(sources) == 1 else {subject}
        return not forbidden.isdisjoint(self.reached(shift, _without_summaries))

    def moved(self, statement: Statement) -> Statement:
        """A left side of data and definitions has a meaning as it stands, and keeps that if it cannot be moved."""
        if self.is_data(left := statement.left):
            return statement
        (_, first), *rest = _terms(left)
        unknowns = list(filter(self.is_unknown, _names(left)))
        subject, *others = dict.fromkeys(_names(first, _without_subscripts) or [""])
        # This is a parameter with a shifted prior, or an outcome that the data lacks.
        is_drawn = isinstance(first, Name | Index) and self.is_unknown(subject)
        is_only_line = self.lines[subject] == (0 if statement.condition else 1)
        if not rest or others or not (is_drawn or self.is_data(first)) or not is_only_line:
            columns = [name for name in _names(left, _without_subscripts) if name in self.data]
            if columns and any(self.lines[name] > (name in _names(first)) for name in unknowns):
                raise say.more_than_a_shift(left.span, columns[0])
            return statement
        shift = _negated(rest)
        uses_subject = self._depends_on(shift, first, subject)
        if not uses_subject and (right := _shifted(statement.right, shift)):
            return replace(statement, left=first, right=right, truncation=_moved_cut(statement.truncation, shift))
        if not unknowns:
            return statement
        raise say.shift_uses_subject(shift.span, subject) if uses_subject else say.cannot_be_shifted(statement.right)


def _negated(terms: Sequence[_Term]) -> Expression:
    """The sum of some terms, as it stands on the other side."""
    (sign, first), *others = [("-" if sign == "+" else "+", term) for sign, term in terms]
    first = first if sign == "+" else Unary("-", first, first.span)
    if not others:
        return first
    signs, operands = zip(*others, strict=True)
    return Operation(signs, (first, *operands), first.span.to(operands[-1].span))


def _plus(node: Expression, shift: Expression) -> Expression:
    return Operation(("+",), (node, shift), node.span)


def _moved_cut(cut: Truncation | None, shift: Expression) -> Truncation | None:
    """A truncation is of the left side as it is written."""
    return cut and Truncation(cut.lower and _plus(cut.lower, shift), cut.upper and _plus(cut.upper, shift), cut.span)


def _shifted(law: Expression, shift: Expression) -> Call | None:
    """The distribution with the shift in it, or None if it can have none."""
    assert isinstance(law, Call)
    if law.function.text == "mixture":
        parts = [_shifted(part, shift) if is_distribution(part) else part for part in law.arguments]
        return replace(law, arguments=tuple(filter(None, parts))) if all(parts) else None
    if not (forms := forms_of(law.function.text)) or not can_be_shifted(forms[0].family):
        return None
    form, arguments = match_form(law, forms)
    family, values = form.family, list(arguments.values())
    if family.location_scale and not form.half and list(form.parameters.values()) == list(family.parameters.values()):
        # It stays in its family, for which the engines may have shortcuts.
        values[family.location_scale[0]] = _plus(values[family.location_scale[0]], shift)
        return replace(law, arguments=tuple(values), keywords=(None,) * len(values))
    return user_defined_call(law, shifted(form), [shift, *values])
