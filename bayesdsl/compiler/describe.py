"""What each name of a compiled model is, for `bayesdsl check`."""

from collections.abc import Iterator, Sequence

import numpy as np

from bayesdsl.compiler.bounds import infer_uses
from bayesdsl.compiler.calls import is_distribution
from bayesdsl.compiler.functions import is_function, unknown_function
from bayesdsl.compiler.program import Program, Variable
from bayesdsl.compiler.resolve import resolve
from bayesdsl.compiler.values import Axes
from bayesdsl.distributions.family import REAL
from bayesdsl.errors import counted, listing
from bayesdsl.graph.node import Node
from bayesdsl.syntax import tree
from bayesdsl.syntax.tree import Call, Index, Name, Statement


def _size(axes: Axes) -> str:
    parts = [
        f"{axis.size:,} by {axis.column} ({listing(axis.names(), 4, quote=False)})" if axis.column
        else counted(axis.size, "row") if axis.rows else f"{axis.size:,}"
        for axis in axes
    ]  # fmt: skip
    return " x ".join(parts) or "1"


def _end(node: Node | None, otherwise: str) -> str:
    if node is None:
        return otherwise
    return f"{np.ravel(node.value)[0]:g}" if node.known and not np.ptp(node.value) else "varies"


def _range(variable: Variable) -> str:
    lower, upper = variable.distribution.range()
    span = f"({variable.after.key if variable.after else _end(lower, '-Inf')}, {_end(upper, 'Inf')})"
    kind = variable.structure or ("whole numbers" if variable.distribution.support.whole else None)
    return span if kind is None else f"{kind} in {span}" if kind in ("ordered", "whole numbers") else kind


def describe(program: Program) -> Iterator[tuple[str, str, str, str]]:
    """Each name, its role, its size and its range."""
    scope = program.scope
    for name, column in scope.table.items():
        shape, present = column.values.shape, column.values[~column.missing]
        size = " x ".join([counted(shape[0], "row"), *map(str, shape[1:])]) if shape else "1"
        span = counted(len(column.labels()), "label") if column.text or not present.size else f"{present.min():g} to {present.max():g}"
        missing = f", {column.missing.sum():,} missing" if column.missing.any() else ""
        yield name, "outcome" if name in scope.outcome_columns else "data", size, span + missing
    for name, value in program.definitions.items():
        yield name, "definition" + " (reported)" * (name in program.reported), _size(value.axes), ""
    for name, value in program.parameters.items():
        for variable in (variable for variable in program.variables if name in variable.names):
            whole = variable.position is None
            yield name if whole else variable.key, "parameter", _size(value.axes if whole else ()), _range(variable)


def describe_without_data(statements: Sequence[Statement]) -> Iterator[tuple[str, str, str, str]]:
    """What can be told from the text alone. A name that the model never introduces is taken for data."""
    everything = [name.text for s in statements for name in tree.names(s.left, s.right, s.condition, *(s.declaration.sizes if s.declaration else ()), *((s.truncation.lower, s.truncation.upper) if s.truncation else ()))]
    introduced, observed = set(), set()
    for statement in statements:
        base = statement.left.base if isinstance(statement.left, Index) else statement.left
        transformed = not isinstance(base, Name) and not (isinstance(base, Call) and base.function.text == "c")
        on_data = is_distribution(statement.right) and (statement.condition or transformed or statement.operator == "~" and base in tree.names(statement.right) and base is statement.left)
        (observed if on_data else introduced).update(name.text for name in tree.names(base))
        introduced |= {call.arguments[-1].span.text for call in tree.walk(statement.right) if isinstance(call, Call) and call.function.text == "merge_missing" and call.arguments}
    data = [name for name in dict.fromkeys(everything) if name in observed or name not in (*introduced, "i", "pi")]
    outline = resolve(statements, data)
    for call in (node for node in outline.nodes if isinstance(node, Call)):
        if not is_function(call.function.text) and not is_distribution(call):
            raise unknown_function(call)
    uses = infer_uses(outline, {})
    yield from ((name, "outcome" if name in observed else "data", "", "") for name in data)
    yield from ((name, "definition", "", "") for name in outline.definitions)
    for name, lines in outline.parameters.items():
        support = lines[0].form.family.support if lines and lines[0].form else REAL
        lower, upper = support.lower, support.upper
        if lines and lines[0].form and lines[0].form.family.name == "dunif":
            lower, upper = (end.span.text for end in lines[0].arguments.values())  # type: ignore[assignment]
        elif lines and lines[0].form and lines[0].form.half:
            lower = 0
        for _, (low, high) in uses[name].limits:
            lower, upper = low if lower is None else lower, high if upper is None else upper
        span = uses[name].structure or support.structure or f"({'-Inf' if lower is None else lower}, {'Inf' if upper is None else upper})"
        written = lines[0].statement if lines else None
        size = written.declaration.span.text if written and written.declaration else f"by {lines[0].indexes[0].span.text}" if lines and lines[0].indexes and not lines[0].is_element() else ""
        yield name, "parameter" if name in outline.used else "outcome", size, span if name in outline.used else ""
