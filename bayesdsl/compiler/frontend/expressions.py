"""An expression's tree to an `Expr`, with its dimensions."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from bayesdsl.compiler.frontend.calls import distribution_function, match_arguments, match_density
from bayesdsl.compiler.frontend.outline import is_i
from bayesdsl.compiler.frontend.resolve import check_function
from bayesdsl.compiler.ir import expr as ops
from bayesdsl.compiler.ir.dims import Dim
from bayesdsl.compiler.ir.expr import Expr, Law
from bayesdsl.compiler.ir.timing import Clock
from bayesdsl.compiler.library import categories, from_r, laws, matrices, operators, picking, vectors
from bayesdsl.compiler.library.building import Builder, Invocation
from bayesdsl.compiler.library.functions import FUNCTIONS
from bayesdsl.compiler.messages import of_formulas, of_names, of_shapes, of_values
from bayesdsl.data.labels import match
from bayesdsl.errors import Span
from bayesdsl.syntax.printer import show
from bayesdsl.syntax.tree import Call, Expression, Index, Name, Number, Operation, Outcome, Text, Unary, walk


@dataclass(frozen=True)
class Context:
    """Where an expression stands."""

    # The index column within which the columns of its rows must be constant. With `labels`, as on the right of
    # a[g] ~, they have one value for each; without, as in u[g], they have their group's in each row.
    group: str | None = None
    labels: Dim | None = None
    # What !Y stands for, inside custom( ).
    outcome: Expr | None = None
    # Inside the prior of an element: its parameter, and the elements before it by their text.
    earlier: tuple[str, Mapping[tuple[str, ...], Expr]] | None = None
    # Whether it is about all the fitted rows, as the argument of a summary is.
    fitted: bool = False
    # In a line about a sequence: the grid whose cells it is about and, for a start, its one step.
    clock: Clock | None = None
    step: int | None = None
    # On the right of z[g, h]: the contexts of a line about each g, and of one about each h.
    crossed: tuple[Context, ...] = ()


_TESTS = ("<", "<=", ">", ">=", "==", "!=", "&", "|", "!")
PLAIN, FITTED = Context(), Context(fitted=True)


class Names(Protocol):
    """What the names mean: those of a model, or those that a question about draws may use."""

    @property
    def i_is_row(self) -> bool: ...

    def lookup(self, name: Name, context: Context) -> Expr: ...

    def is_data(self, expression: Expression) -> bool: ...

    def is_of_rows(self, base: Expr, index: Name, context: Context) -> bool:
        """Whether `base` is made of columns of the same rows as the index, so that base[index] is its group's value."""


class Typer:
    def __init__(self, builder: Builder, names: Names) -> None:
        self.builder, self.names = builder, names
        # The names whose elements an ordered predictor counts through, even if its levels are numbers.
        self.by_rank: set[str] = set()
        # Forms that give some expressions a meaning of their own, and None for the rest.
        self.readers: list[Callable[[Expression, Context], Expr | None]] = []

    def number(self, node: Expression, context: Context) -> Expr:
        return self.builder.number(self.typed(node, context))

    def typed(self, node: Expression, context: Context) -> Expr:
        for read in self.readers:
            if found := read(node, context):
                return found
        match node:
            case Name():
                return self.names.lookup(node, context)
            case Number():
                return Expr(ops.NUMBER, (), (), node.span, node.value, is_data=True)
            case Text():
                return Expr(ops.TEXT, (), (), node.span, node.value, is_data=True, is_text=True)
            case Unary():
                operand = self.number(node.operand, context)
                operand = self._truth(operand) if node.operator == "!" else operand
                return self.builder.elementwise(operators.UNARY[node.operator], [operand], node.span)
            case Call():
                return self._call(node, context)
            case Index():
                return self._index(node, context)
            case Outcome():
                if context.outcome is None:
                    raise of_names.outcome_outside_custom(node.span)
                return replace(context.outcome, span=node.span) if context.outcome.op is ops.SITE else context.outcome
        return self._operation(node, context)

    def binary(self, test: Expr) -> Expr:
        """A condition. Data that is not 0 or 1 would be true almost everywhere, which is seldom meant."""
        if self.builder.edition > 1 and test.is_data and test.op.name not in _TESTS:
            values = self.builder.evaluate(test, False).values
            if len(others := values[(values != 0) & (values != 1) & ~np.isnan(values)]):
                raise of_values.condition_not_binary(test.span, float(others.ravel()[0]))
        return test

    def _truth(self, x: Expr) -> Expr:
        return self.builder.elementwise(ops.TRUTH, [x], x.span)

    def _operation(self, node: Operation, context: Context) -> Expr:
        b, sign = self.builder, node.operators[0]
        if sign == "|" and node.bracketed and b.edition > 1:
            self._refuse_bar_term(node, context)
        if sign == "%in%":
            return self._membership(node, context)
        operands = [self.typed(operand, FITTED if sign == ":" else context) for operand in node.operands]
        if sign in ("==", "!=") and any(x.is_text for x in operands):
            same = self._same_text(node, operands)
            return same if sign == "==" else b.elementwise(operators.UNARY["!"], [same], node.span)
        operands = [b.number(x) for x in operands]
        if sign in "&|":
            # A parameter among them is the graver slip, and binding finds it.
            plain = all(x.is_data or x.op.name in _TESTS for x in operands)
            operands = [self._truth(self.binary(x) if plain else x) for x in operands]
        if sign == ":":
            return vectors.whole_range(b, operands, node.span)
        if sign in "+-" and len(operands) >= operators.PRODUCT_TERMS and not any(x.looped for x in operands):
            return b.elementwise(operators.long_sum(node.operators), operands, node.span)
        result, *rest = operands
        for place, (sign, x) in enumerate(zip(node.operators, rest, strict=True), 1):
            span = node.span if place == len(rest) else node.operands[0].span.to(x.span)
            by_cell = context.crossed and len(x.dims) == len(result.dims) == 2 and all(map(b.same, x.dims, result.dims))
            if sign == "%*%" or (sign == "*" and not by_cell and matrices.is_stan_product(result, x, span)):
                result = matrices.product(b, result, x, span)
            else:
                result = b.elementwise(operators.BINARY[sign], [result, x], span)
        return result

    def _membership(self, node: Operation, context: Context) -> Expr:
        subject, values = node.operands
        listed = values.arguments if isinstance(values, Call) and values.function.text == "c" else (values,)
        if not any(isinstance(part, Text) for part in listed):
            return from_r.membership(
                self.builder, self.number(subject, context), self.number(values, FITTED), node.span
            )
        tests = tuple(Operation(("==",), (subject, label), node.span) for label in listed)
        return self.typed(Operation(("|",) * len(tests[1:]), tests, node.span) if tests[1:] else tests[0], context)

    def _refuse_bar_term(self, node: Operation, context: Context) -> None:
        """lme4's (1|g) and (1 + x|g) would be an `or` that is always true."""
        left, right = node.operands[0], node.operands[-1]
        first = left.operands[0] if isinstance(left, Operation) and left.operators[0] in "+-" else left
        if isinstance(first, Number) and not isinstance(right, Number):
            raise of_formulas.bar_term(node.span, left, right)
        if isinstance(right, Name) and self.names.is_data(right):
            column = self.builder.evaluate(self.typed(right, FITTED), False)
            if column.text or not set(column.labels()) <= {0, 1}:
                raise of_formulas.bar_term(node.span, left, right)

    def _same_text(self, node: Operation, sides: Sequence[Expr]) -> Expr:
        if not all(side.is_text for side in sides):
            text, number = sorted(sides, key=lambda side: not side.is_text)
            raise of_shapes.text_against_number(text.span, number.span, node.span)
        allowed = []
        for column, label in (node.operands, node.operands[::-1]):
            labels = None
            # A misspelt label would otherwise give a test that is quietly false in every row.
            if isinstance(label, Text) and not isinstance(column, Text) and self.names.is_data(column):
                labels = self.builder.evaluate(self.typed(column, FITTED), False).text or ()
                if match([label.value], labels)[0] < 0:
                    raise of_values.label_never_occurs(column.span, label.value, label.span, labels)
            allowed.append(labels)
        return self.builder.elementwise(ops.SAME_TEXT, sides, node.span, tuple(allowed))

    def _call(self, node: Call, context: Context) -> Expr:
        b, name = self.builder, node.function.text
        if (function := FUNCTIONS.get(name)) is None:
            check_function(node)
            return self._density(node, context)
        if function.parameters is not None:
            given = match_arguments(node, function.parameters, function.required)
            arguments, names = list(given.values()), list(given)
        elif keyword := next((keyword for keyword in node.keywords if keyword and keyword.text != "x"), None):
            raise of_names.unknown_keyword(name, keyword, (), is_function=True)
        elif not node.arguments:
            raise of_names.needs_an_argument(node)
        else:
            arguments, names = list(node.arguments), []
        if name == "sum" and len(arguments) == 1 and (partial := self._partial_sum(arguments[0], node.span, context)):
            return partial
        read = self.typed if function.takes_text else self.number
        args, subject = [read(argument, context) for argument in arguments], None
        if name == "ifelse":
            self.binary(args[0])
        if function.summarises and self.is_data(arguments[0]):
            subject = args[0] if context is FITTED else read(arguments[0], FITTED), show(arguments[0])
        return function.build(Invocation(b, name, node.span, args, names, subject))

    def is_data(self, node: Expression) -> bool:
        return self.names.is_data(node) and not any(isinstance(part, Outcome) for part in walk(node))

    def _density(self, node: Call, context: Context) -> Expr:
        found = distribution_function(node.function.text)
        assert found
        kind, (form, value, arguments, tail) = found[0], match_density(node, *found)
        if tail and not self.builder.whole_number(self.typed(tail, FITTED), "lower.tail", least=0):
            kind = "upper p"
        x = self.builder.number(categories.numbered(self.builder, form, self.typed(value, context)))
        args = [self.number(argument, context) for argument in arguments.values()]
        return laws.density(self.builder, kind, Law(node.function.text, form, x.span), x, args, node.span)

    def _partial_sum(self, node: Expression, span: Span, context: Context) -> Expr | None:
        """sum(d[1:k]) with a k for each row, or None if the expression is not of that form."""
        between = node.indexes[0] if isinstance(node, Index) and len(node.indexes) == 1 else None
        if not isinstance(node, Index) or not isinstance(between, Operation) or between.operators != (":",):
            return None
        ends = [self.typed(end, context) for end in between.operands]
        if all(end.is_data and not end.dims for end in ends):
            return None
        base = self.number(node.base, context)
        ends = [
            self._in_declared_order(end, written, base, 0) for end, written in zip(ends, between.operands, strict=True)
        ]
        return picking.partial_sum(self.builder, base, ends, span)

    def _in_declared_order(self, index: Expr, node: Expression, base: Expr, axis: int, named: bool = False) -> Expr:
        """An ordered predictor counts its levels from 1, along a dimension that has no labels of its own.

        The elements of what is `named` are 1 to n, and a number keeps naming that one unless their order matters.
        """
        b = self.builder
        if (
            not isinstance(node, Name)
            or not index.is_data
            or not index.dims
            or len(base.dims) <= axis
            or b.edition == 1
        ):
            return index
        dim = b.find(base.dims[axis])
        by_name = named and not index.is_text
        if dim.labels or "keyed" in b.traits(dim) or (by_name and base.attr not in self.by_rank):
            return index
        column = b.evaluate(self.typed(node, FITTED), False)
        if by_name and len(column.levels() or ()) != dim.size:
            return index
        return b.elementwise(ops.LEVEL, [index], index.span, column.levels()) if column.ranked else index

    def is_row_index(self, node: Expression | None) -> bool:
        return is_i(node) and self.names.i_is_row

    def _index(self, node: Index, context: Context) -> Expr:
        b, span, written = self.builder, node.span, list(node.indexes)
        if context.earlier and isinstance(node.base, Name) and node.base.text == context.earlier[0]:
            if (earlier := context.earlier[1].get(tuple(map(element_key, written)))) is None:
                raise of_names.later_element(span)
            return b.make(operators.UNARY["+"], [earlier], (), span)
        base, first = self._base(node, context), written[0]
        by_row = self.is_row_index(first)
        if by_row and len(written) == 1 and not base.dims:
            return base
        if len(written) > len(base.dims):
            raise of_shapes.too_many_indexes(b.shown(base), len(written), span)
        # One index into a vector per row, such as u[g][2], looks inside each row.
        inside_rows = base.looped and len(written) == 1 and len(base.dims) == 2 and not by_row
        if isinstance(first, Name) and not by_row and not inside_rows and self.names.is_of_rows(base, first, context):
            base = self.typed(node.base, context if context.group else replace(context, group=first.text))
            written[0], by_row = None, len(base.dims) == 2
        written = [None, *written] if inside_rows else written + [None] * (len(base.dims) - len(written))
        if written[1:] and self.is_row_index(written[1]):
            # X[k, i] is the transpose's X[i, k].
            diagonal = (
                Expr(picking.EACH_POSITION, (), base.dims[1:], span, is_data=True, looped=True) if by_row else None
            )
            base, written = matrices.transposed(b, replace(base, looped=False), base.span), written[::-1]
            if diagonal:
                return picking.select(b, base, [None, diagonal], True, span)
            by_row = True
        if self.is_row_index(written[0]) or inside_rows:
            picking.each_row(b, base, 0)
            written[0] = None
        chosen = [self._positions(index, base, axis, context) if index else None for axis, index in enumerate(written)]
        return picking.select(b, base, chosen, by_row or inside_rows, span)

    def _base(self, node: Index, context: Context) -> Expr:
        """What is looked up is a table of its own, whatever group the line is about."""
        looked_up = context.group and node.indexes[0] and not self.is_row_index(node.indexes[0])
        plain = looked_up and isinstance(node.base, Name) and self.builder.edition > 1
        return self.typed(node.base, replace(context, group=None, labels=None) if plain else context)

    def _positions(self, node: Expression, base: Expr, axis: int, context: Context) -> Expr:
        index = self._in_declared_order(self.typed(node, context), node, base, axis, named=base.op is ops.SITE)
        return picking.positions(self.builder, index, base, axis)


def element_key(index: Expression | None) -> str:
    return show(index).strip("\"'") if isinstance(index, Number | Text) else ""
