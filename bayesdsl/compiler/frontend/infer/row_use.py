"""Which names the model uses as a value in each row of an outcome. A declared size lines up with the rows only then."""

from __future__ import annotations

from collections.abc import Sequence

from bayesdsl.compiler.frontend.calls import distribution_function
from bayesdsl.compiler.frontend.desugar.equations import Solution
from bayesdsl.compiler.frontend.group_calls import is_by_group
from bayesdsl.compiler.frontend.outline import Outline, Tilde, is_i
from bayesdsl.compiler.library.functions import FUNCTIONS
from bayesdsl.compiler.library.schema import Schema
from bayesdsl.syntax.tree import DENSITY_SUFFIXES, Call, Expression, Index, Name, Operation, Outcome, Unary, walk


def find_row_use(outline: Outline, schema: Schema) -> set[str]:
    """The names that have a value in each row of an outcome, found by following the likelihood's arguments."""
    per_row, pending = set[str](), list[Expression]()
    for line in outline.lines:
        if outline.involves_data(line):
            pending += [*line.targets, *_per_row_arguments(outline, schema, line)]
    for node in pending:
        if isinstance(node, Name) and node.text not in per_row:
            per_row.add(node.text)
            if definition := outline.definitions.get(node.text):
                pending.append(definition.statement.right)
            for prior in outline.parameters.get(node.text, ()):
                if prior.form:
                    pending += _per_row_arguments(outline, schema, prior)
        elif isinstance(node, Index):
            by_row = node.indexes[0] is None or (is_i(node.indexes[0]) and outline.i_is_row)
            if by_row:
                pending.append(node.base)
            pending += [index for index in node.indexes if index]
        else:
            pending += _row_operands(outline, schema, node)
    return per_row


def _is_matrix(outline: Outline, schema: Schema, node: Expression) -> bool:
    """As far as the text shows. What stands beside a matrix goes with its columns."""
    node = _through_definitions(outline, node)
    if isinstance(node, Name) and outline.is_column(node.text):
        return schema[node.text].shape[1:] != ()
    if isinstance(node, Name):
        return any(
            x.statement.declaration and len(x.statement.declaration.sizes) == 2
            for x in outline.parameters.get(node.text, ())
        )
    if isinstance(node, Call):
        return node.function.text in ("t", "bs", "poly", "append_col", "rep_matrix", "diag_matrix", "diag_pre_multiply")
    return isinstance(node, Index) and len(node.indexes) == 2 and node.indexes[1] is None


def _through_definitions(outline: Outline, node: Expression) -> Expression:
    while isinstance(node, Name) and node.text in outline.definitions:
        node = outline.definitions[node.text].statement.right
    return node


def _row_operands(outline: Outline, schema: Schema, node: Expression) -> Sequence[Expression]:
    parts: Sequence[Expression] = ()
    if isinstance(node, Unary):
        return [node.operand]
    if isinstance(node, Operation):
        parts = node.operands[: {"%*%": 1, "%in%": 1, ":": 0}.get(node.operators[0])]
    elif isinstance(node, Call):
        function = FUNCTIONS.get(node.function.text)
        each = function.elementwise if function else isinstance(node, Solution) or _is_univariate(node.function.text)
        each = each or is_by_group(node)
        if each:
            parts = node.arguments
        elif node.function.text == "merge_missing":
            parts = node.arguments[:1]
        if node.function.text.endswith(DENSITY_SUFFIXES) and not any(_is_column_of(outline, part) for part in parts):
            # Stan's sum explains a vector, unless it meets a column.
            parts = [part for part in parts if isinstance(part, Index)]
    return [part for part in parts if _is_matrix(outline, schema, part)][:1] or parts


def _is_column_of(outline: Outline, node: Expression) -> bool:
    """Whether it is made of whole columns, and not of one row's values."""
    if isinstance(node, Index) and is_i(node.indexes[0]):
        return False
    return any(isinstance(part, Outcome) for part in walk(node)) or any(map(outline.is_column, outline.reach(node)))


def _is_univariate(function: str) -> bool:
    density = distribution_function(function)
    return density is not None and not any(domain.rank for domain in density[1][0].parameters.values())


def _per_row_arguments(outline: Outline, schema: Schema, line: Tilde) -> list[Expression]:
    per_row = [part for part in (line.statement.condition, *line.ends, *line.modifiers.values()) if part]
    if line.form is None:
        return [*per_row, *line.arguments.values()]
    wide = len(line.targets) > 1 or _is_matrix(outline, schema, line.targets[0])
    for name, domain in line.form.parameters.items():
        argument = _through_definitions(outline, line.arguments[name])
        if not line.form.family.support.rank:
            per_row += [] if domain.rank or wide else [line.arguments[name]]
        elif domain.rank == 1 and not wide:
            per_row.append(line.arguments[name])
        elif isinstance(argument, Call) and argument.function.text == "c":
            # A part for each column of the outcome leaves no room for a vector among them.
            per_row += argument.arguments if len(argument.arguments) == _width(outline, schema, line) else ()
    return per_row


def _width(outline: Outline, schema: Schema, line: Tilde) -> int:
    target = line.targets[0]
    is_column = isinstance(target, Name) and outline.is_column(target.text)
    return (
        (schema[target.span.text.strip("`")].shape[1:] or (len(line.targets),))[0] if is_column else len(line.targets)
    )
