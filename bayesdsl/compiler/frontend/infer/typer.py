"""An expression's tree to an `Expr`. What its names mean is left to subclasses."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from bayesdsl.compiler.frontend.calls import distribution_function, match_arguments, match_density
from bayesdsl.compiler.frontend.desugar.windows import Window
from bayesdsl.compiler.frontend.group_calls import is_by_group
from bayesdsl.compiler.frontend.infer.by_group import typed_by_group
from bayesdsl.compiler.frontend.outline import is_i
from bayesdsl.compiler.frontend.resolve import check_function
from bayesdsl.compiler.ir import nodes
from bayesdsl.compiler.ir.dims import Dim
from bayesdsl.compiler.ir.expr import Expr, kind_of
from bayesdsl.compiler.library import categories, dates, from_r, indexing, laws, matrices, operators, vectors
from bayesdsl.compiler.library.broadcasting import each, elementwise, to_cells
from bayesdsl.compiler.library.builder import Builder, Invocation
from bayesdsl.compiler.library.functions import FUNCTIONS
from bayesdsl.compiler.library.operators import BINARY, TESTS, TRUTH, UNARY, applies
from bayesdsl.compiler.messages import of_formulas, of_names, of_shapes, of_values
from bayesdsl.data.labels import match
from bayesdsl.errors import Span
from bayesdsl.syntax.printer import show
from bayesdsl.syntax.tree import Call, Expression, Index, Name, Number, Operation, Outcome, Text, Unary, walk


@dataclass(frozen=True)
class Context:
    """Where an expression stands. By default that is in a line about the rows."""

    # The index within which the columns of its rows must be constant. With `labels`, as on the right of a[g] ~, they
    # have one value for each; without, as in u[g], they have their group's in each row.
    group: str | None = None
    labels: Dim | None = None
    # Whether the line is about a vector or a matrix for each of those labels.
    loops: bool = False
    # On the right of z[g, h] or of a sequence: the grid in whose cells the columns have their values.
    grid: Dim | None = None
    # In the start of a sequence: its subscript.
    start: Expression | None = None
    # What !Y stands for, inside custom( ).
    outcome: Expr | None = None
    # Inside the prior of an element: its parameter, and the elements before it by their text.
    earlier: tuple[str, Mapping[tuple[str, ...], Expr]] | None = None
    # Whether it is about all the fitted rows, as the argument of a summary is.
    fitted: bool = False


PLAIN, FITTED = Context(), Context(fitted=True)


class Typer(Builder):
    """Types expressions. A subclass says what the names mean, by `lookup` and `is_data_name`."""

    i_is_row = True

    def lookup(self, name: Name, context: Context) -> Expr:
        raise NotImplementedError

    def is_data_name(self, name: str) -> bool:
        raise NotImplementedError

    def is_group_value(self, base: Expr, index: Name) -> bool:
        """Whether `base` is made of columns of the index's own rows, so that base[index] is its group's value."""
        return False

    def counts_levels(self, base: Expr) -> bool:
        """Whether an ordered predictor counts through the elements of this, even if its levels are numbers."""
        return not isinstance(base, nodes.Ref)

    def is_data(self, root: Expression) -> bool:
        return all(self.is_data_name(x.text) if type(x) is Name else type(x) is not Outcome for x in walk(root))

    def is_row_index(self, node: Expression | None) -> bool:
        return is_i(node) and self.i_is_row

    def number(self, node: Expression, context: Context) -> Expr:
        """An expression that must not be text."""
        return self.numeric(self.typed(node, context))

    def typed(self, node: Expression, context: Context) -> Expr:
        """The IR of an expression that stands in this context."""
        match node:
            case Name():
                return self.lookup(node, context)
            case Number():
                return nodes.Number(value=node.value, span=node.span)
            case Operation():
                return self._operation(node, context)
            case Index():
                return self.index(node, context)
            case Window():
                lags = [self.number(lag, context) for lag in node.arguments]
                return vectors.join(self, [replace(x, kind=kind_of(len(x.dims[1:]))) for x in lags], node.span)
            case Call():
                return self._call(node, context)
            case Text():
                return nodes.Text(value=node.value, span=node.span)
            case Unary():
                operand = self.number(node.operand, context)
                operand = elementwise(self, TRUTH, [operand], operand.span) if node.operator == "!" else operand
                return elementwise(self, UNARY[node.operator], [operand], node.span)
        if context.outcome is None:
            raise of_names.outcome_outside_custom(node.span)
        return replace(context.outcome, span=node.span) if isinstance(context.outcome, nodes.Ref) else context.outcome

    def condition(self, test: Expr) -> Expr:
        """The test itself, once any data in it is found to be 0 or 1.

        Data that is not 0 or 1 would be true almost everywhere, which is seldom meant.
        """
        is_doubtful = test.is_data and not applies(test, *TESTS)
        if is_doubtful and (other := self.describe(test).other_than_0_or_1()) is not None:
            raise of_values.condition_not_binary(test.span, other)
        return test

    def _operation(self, node: Operation, context: Context) -> Expr:
        sign = node.operators[0]
        if sign == "|" and node.bracketed:
            self._refuse_bar_term(node)
        if sign == "%in%":
            return self._membership(node, context)
        operands = [self.typed(operand, FITTED if sign == ":" else context) for operand in node.operands]
        if dates.is_about_dates(self, sign, operands):
            return dates.operation(self, node.operators, operands, node.span)
        if sign in ("==", "!=") and any(x.is_text for x in operands):
            same = self._same_text(node, operands)
            return same if sign == "==" else elementwise(self, UNARY["!"], [same], node.span)
        operands = [self.numeric(x) for x in operands]
        if sign in "&|":
            # A parameter among them is the graver slip, and binding finds it.
            plain = all(x.is_data or applies(x, *TESTS) for x in operands)
            operands = [elementwise(self, TRUTH, [self.condition(x) if plain else x], x.span) for x in operands]
        if sign == ":":
            return vectors.whole_range(self, operands, node.span)
        if sign in "+-" and len(operands) >= operators.PRODUCT_TERMS and all(len(x.dims) < 2 for x in operands):
            signed = zip(("+", *node.operators), operands, strict=True)
            terms = [x if operator == "+" else elementwise(self, UNARY["-"], [x], x.span) for operator, x in signed]
            return elementwise(self, operators.LONG_SUM, terms, node.span)
        result, *rest = operands
        for place, (sign, x) in enumerate(zip(node.operators, rest, strict=True), 1):
            span = node.span if place == len(rest) else node.operands[0].span.to(x.span)
            result = self._binary(sign, result, x, span, context)
        return result

    def _binary(self, sign: str, left: Expr, right: Expr, span: Span, context: Context) -> Expr:
        if sign == "*" and (grid := context.grid) and left.dims and right.dims:
            # In a line about each cell, an array over the grid stands for its element there.
            is_whole = len(right.dims) == len(grid.factors) > 1 and all(map(self.same, right.dims, grid.factors))
            if right.dims[0] is grid or (is_whole and left.dims[0] is grid) or (is_whole and left.dims == right.dims):
                left, right = to_cells(self, left, grid), to_cells(self, right, grid)
        if sign == "%*%" or (sign == "*" and matrices.is_stan_product(left, right, span)):
            return matrices.product(self, left, right, span)
        return elementwise(self, BINARY[sign], [left, right], span)

    def _membership(self, node: Operation, context: Context) -> Expr:
        subject, values = node.operands
        listed = values.arguments if isinstance(values, Call) and values.function.text == "c" else (values,)
        x = self.typed(subject, context)
        labels = [self.typed(part, FITTED) for part in listed if isinstance(part, Text)]
        if not labels or all(part.is_data and dates.is_date(self, part) for part in (x, *labels)):
            x, members = dates.members_in_days(self, x, self.typed(values, FITTED), node.span)
            fitted = (members, show(values)) if members.is_data else None
            return from_r.membership(Invocation(self, "%in%", node.span, [x, members], subject=fitted))
        tests = tuple(Operation(("==",), (subject, label), node.span) for label in listed)
        return self.typed(Operation(("|",) * len(tests[1:]), tests, node.span) if tests[1:] else tests[0], context)

    def _refuse_bar_term(self, node: Operation) -> None:
        """lme4's (1|g) and (1 + x|g) would be an `or` that is always true."""
        left, right = node.operands[0], node.operands[-1]
        first = left.operands[0] if isinstance(left, Operation) and left.operators[0] in "+-" else left
        if isinstance(first, Number) and not isinstance(right, Number):
            raise of_formulas.bar_term(node)
        if isinstance(right, Name) and self.is_data(right):
            column = self.describe(self.typed(right, FITTED))
            if column.is_text or not set(column.labels) <= {0, 1}:
                raise of_formulas.bar_term(node)

    def _same_text(self, node: Operation, sides: Sequence[Expr]) -> Expr:
        if not all(side.is_text for side in sides):
            text, number = sorted(sides, key=lambda side: not side.is_text)
            raise of_shapes.text_against_number(text.span, number.span, node.span)
        allowed = []
        for column, label in (node.operands, node.operands[::-1]):
            labels = None
            # A misspelt label would otherwise give a test that is quietly false in every row.
            if isinstance(label, Text) and not isinstance(column, Text) and self.is_data(column):
                labels = self.describe(self.typed(column, FITTED)).texts
                if match([label.value], labels)[0] < 0:
                    raise of_values.label_never_occurs(column.span, label.value, label.span, labels)
            allowed.append(labels)
        return each(self, nodes.SameText, sides, node.span, allowed=tuple(allowed))

    def _call(self, node: Call, context: Context) -> Expr:
        name = node.function.text
        if is_by_group(node):
            rows = Context(outcome=context.outcome, fitted=context.fitted)
            return typed_by_group(self, node, lambda x: self.typed(x, context), lambda x: self.typed(x, rows))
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
        args, subject = [self.typed(argument, context) for argument in arguments], None
        if name == "ifelse":
            self.condition(self.numeric(args[0]))
        if function.summarises and self.is_data(arguments[0]):
            subject = args[0] if context.fitted else self.typed(arguments[0], FITTED), show(arguments[0])
        call = Invocation(self, name, node.span, args, names, subject)
        return dates.with_dates(call, function.build, function.summarises, function.takes_text)

    def _density(self, node: Call, context: Context) -> Expr:
        density = distribution_function(node.function.text)
        assert density
        part, (form, value, arguments, tail) = density[0], match_density(node, *density)
        if tail and not self.whole_number(self.typed(tail, FITTED), "lower.tail", least=0):
            part = "upper p"
        x = self.numeric(categories.numbered(self, form, self.typed(value, context)))
        args = [self.number(argument, context) for argument in arguments.values()]
        law = nodes.Law(function=node.function.text, form=form, subject=x.span, span=node.span)
        return laws.density(self, part, law, x, args)

    def _partial_sum(self, node: Expression, span: Span, context: Context) -> Expr | None:
        """sum(d[1:k]) with a k for each row, or None if the expression is not of that form."""
        between = node.indexes[0] if isinstance(node, Index) and len(node.indexes) == 1 else None
        if not isinstance(node, Index) or not isinstance(between, Operation) or between.operators != (":",):
            return None
        ends = [self.typed(end, context) for end in between.operands]
        if all(end.is_data and not end.dims for end in ends):
            return None
        base = self.number(node.base, replace(context, grid=None))
        if len(base.dims) == 1:
            pairs = zip(ends, between.operands, strict=True)
            ends = [self._in_declared_order(end, written, base.dims[0], counts=True) for end, written in pairs]
        return indexing.partial_sum(self, base, ends, span)

    def _in_declared_order(self, index: Expr, node: Expression, dim: Dim, counts: bool, is_named: bool = False) -> Expr:
        """An ordered predictor counts its levels from 1, along a dimension that has no labels of its own.

        The elements of what `is_named` are 1 to n, and a number keeps naming that one unless the predictor `counts`.
        """
        if not isinstance(node, Name) or not index.is_data or not index.dims:
            return index
        by_name = is_named and not index.is_text
        if self.find(dim).labels or "keyed" in self.traits(dim) or (by_name and not counts):
            return index
        column = self.describe(self.typed(node, FITTED))
        if not column.is_ranked or (by_name and len(column.levels or ()) != dim.size):
            return index
        return each(self, nodes.Level, [index], index.span, levels=column.levels)

    def index(self, node: Index, context: Context) -> Expr:
        """Types a subscript such as a[g], X[i, ] or u[g][2]."""
        span, written = node.span, list(node.indexes)
        if context.earlier and isinstance(node.base, Name) and node.base.text == context.earlier[0]:
            if (earlier := context.earlier[1].get(tuple(map(_element_key, written)))) is None:
                raise of_names.later_element(span)
            return elementwise(self, UNARY["+"], [earlier], span)
        first = written[0]
        is_looked_up = first is not None and not self.is_row_index(first)
        # What is looked up is a table of its own, whatever group or grid the line is about.
        outside = replace(context, group=None, labels=None, grid=None) if context.group or context.grid else context
        base = self.typed(node.base, outside if is_looked_up and isinstance(node.base, Name) else context)
        if self.is_row_index(first) and len(written) == 1 and not base.dims:
            return base
        if len(written) > len(base.dims):
            raise of_shapes.too_many_indexes(self.shown(base), len(written), span)
        # Indexes into a vector or a matrix in each row, as in u[g][2], look inside each row.
        has_rows = len(base.batch) == 1 and (not isinstance(base, nodes.Ref) or self.is_per_row(base.dims[0]))
        if has_rows and len(written) <= len(base.core) and not self.is_row_index(first):
            base = self.typed(node.base, context) if context.grid else base
            return self._within_rows(base, written, context, span)
        if isinstance(first, Name) and is_looked_up and self.is_group_value(base, first):
            is_framed = context.group or context.grid
            base = self.typed(node.base, context if is_framed else replace(context, group=first.text))
            if len(base.dims) > 1:
                return self._within_rows(replace(base, kind=kind_of(len(base.dims) - 1)), written[1:], context, span)
            return replace(base, span=span)
        return self.select(base, written, context, span)

    def select(self, base: Expr, written: Sequence[Expression | None], context: Context, span: Span) -> Expr:
        chosen = {axis: self.positions(index, base, axis, context) for axis, index in enumerate(written) if index}
        return indexing.select(self, base, chosen, span)

    def _within_rows(self, base: Expr, written: Sequence[Expression | None], context: Context, span: Span) -> Expr:
        chosen = {axis: self.positions(index, base, axis, context) for axis, index in enumerate(written, 1) if index}
        if any(indexing.is_per_row(self, index) for index in chosen.values()):
            chosen[0] = self.apply(indexing.EACH_ROW, [], base.dims[:1], base.span, "scalar")
        return indexing.select(self, base, chosen, span)

    def positions(self, node: Expression, base: Expr, axis: int, context: Context) -> Expr:
        """Where an index points along one axis of the base."""
        if self.is_row_index(node):
            return indexing.each_row(self, base, axis)
        dim, is_named = base.dims[axis], isinstance(base, nodes.Ref)
        index = self._in_declared_order(self.typed(node, context), node, dim, self.counts_levels(base), is_named)
        return indexing.positions(self, index, dim, base.span.text, is_first_axis=not axis)


def _element_key(index: Expression | None) -> str:
    return show(index).strip("\"'") if isinstance(index, Number | Text) else ""
