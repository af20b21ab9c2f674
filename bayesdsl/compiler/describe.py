"""What each name of a compiled model is, for `bayesdsl check`."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from bayesdsl.compiler.frontend.calls import is_distribution
from bayesdsl.compiler.frontend.checks.terms import conditioned_on
from bayesdsl.compiler.frontend.desugar.equations import with_equations
from bayesdsl.compiler.frontend.desugar.pasted import with_pasted_forms
from bayesdsl.compiler.frontend.desugar.shifts import without_shift
from bayesdsl.compiler.frontend.desugar.windows import with_windows
from bayesdsl.compiler.frontend.infer.bounds import Uses, infer_uses
from bayesdsl.compiler.frontend.infer.signs import with_positive_scales
from bayesdsl.compiler.frontend.outline import Tilde
from bayesdsl.compiler.frontend.passes import outline_of
from bayesdsl.compiler.frontend.resolve import filling
from bayesdsl.compiler.frontend.timeline import lagged_outcomes
from bayesdsl.compiler.frontend.user_defined.inlining import with_own_functions
from bayesdsl.compiler.ir.dims import Dim, Dims
from bayesdsl.compiler.lower.calendar import dates_in_words
from bayesdsl.compiler.lower.program import Program, Variable
from bayesdsl.data.columns import Column, SparseMatrix
from bayesdsl.distributions.family import REAL
from bayesdsl.errors import counted, listing
from bayesdsl.graph.node import Node
from bayesdsl.syntax import tree
from bayesdsl.syntax.tree import Call, Index, Name, Statement

# A name, its role, its size and its range.
Row = tuple[str, str, str, str]


def _size(dims: Dims, tables: Mapping[Dim, str]) -> str:
    parts = [
        f"{dim.size:,} by {dim.column} ({listing(dim.names(), 4, quote=False)})" if dim.column
        else counted(dim.size, "row") + tables.get(dim, "") if dim.follows_data
        else f"{dim.size:,}" + (f" ({listing(labels, 4, quote=False)})" if (labels := dim.labels or dim.keys) else "")
        for dim in dims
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


def describe(program: Program) -> Iterator[Row]:
    sites, tables = program.ir.sites, dict[Dim, str]()
    # Where the model has several tables, each is named after one of its columns, an outcome if it has one.
    for name in (*program.ir.named("observed"), *program.table):
        tables |= {dim: f" of {name}" for dim in sites[name].dims if dim.follows_data and dim not in tables}
    tables = tables if len(tables) > 1 else {}
    for name, column in program.table.items():
        if isinstance(column, SparseMatrix):
            column = Column(np.array([column.entries.min(), column.entries.max()]))
        present = column.values[~column.missing]
        span = dates_in_words(program.ir, name, column) or (
            counted(len(column.labels()), "label")
            if column.text or not present.size
            else f"{present.min():g} to {present.max():g}"
        )
        missing = f", {column.missing.sum():,} missing" if column.missing.any() else ""
        terms = [term for term in program.terms if name in (term.outcome or "").split(",")]
        if terms and (count := int(conditioned_on(program, terms).sum())):
            missing += f", {counted(count, 'first value')} conditioned on"
        yield (
            name,
            "outcome" if sites[name].role == "observed" else "data",
            _size(sites[name].dims, tables),
            span + missing,
        )
    for name, value in program.definitions.items():
        yield (
            name,
            "definition (reported)" if name in program.reported else "definition",
            _size(value.axes, tables),
            dates_in_words(program.ir, name, value.column) if value.text else "",
        )
    for name, value in program.parameters.items():
        for variable in (variable for variable in program.variables if name in variable.names):
            size = _size(value.axes if variable.axes else (), tables)
            if variable.positions is not None and variable.axes:
                size = f"{variable.node.size:,} of {size}"
            yield name if variable.positions is None else variable.key, "parameter", size, _range(variable)


def describe_without_data(statements: Sequence[Statement]) -> Iterator[Row]:
    """What can be told from the text alone."""
    statements = with_own_functions(statements)
    data, observed = _likely_data(with_windows(with_equations(with_pasted_forms(statements)), None))
    outline = outline_of(statements, data, None)
    uses = with_positive_scales(outline, infer_uses(outline, {}))
    yield from ((name, "outcome" if name in observed else "data", "", "") for name in data)
    yield from ((name, "definition", "", "") for name in outline.definitions)
    for name, lines in outline.parameters.items():
        line = lines[0] if lines else None
        if name in outline.used:
            yield name, "parameter", _written_size(line), _written_range(line, uses[name])
        else:
            yield name, "outcome", "", ""


def _likely_data(statements: Sequence[Statement]) -> tuple[list[str], set[str]]:
    """The names that the model never introduces, and those whose line can only be a likelihood."""
    introduced, observed = {"i", "pi"}, lagged_outcomes(statements)
    for statement in statements:
        # A shift by a number, as in nu - 1, is as likely in a prior as in a likelihood.
        left = without_shift(statement.left) if len(tree.names(statement.left)) == 1 else statement.left
        base = left.base if isinstance(left, Index) else left
        plain = isinstance(base, Name) or (isinstance(base, Call) and base.function.text == "c")
        on_data = (
            statement.condition or statement.modifiers or not plain or statement.left in tree.names(statement.right)
        )
        (observed if on_data and is_distribution(statement.right) else introduced).update(
            name.text for name in tree.names(without_shift(base))
        )
        introduced.update(name.text for name in map(filling, tree.walk(statement.right)) if name)
    every = dict.fromkeys(name.text for statement in statements for name in tree.names(*statement.parts()))
    return [name for name in every if name in observed or name not in introduced], observed


def _written_size(line: Tilde | None) -> str:
    if line is None or line.is_element():
        return ""
    declaration = line.statement.declaration
    parts = [declaration.span.text] if declaration else []
    return " ".join(parts + [f"by {index.span.text}" for index in line.indexes])


def _written_range(line: Tilde | None, uses: Uses) -> str:
    support = line.form.family.support if line and line.form else REAL
    ends: list[object] = [support.lower, support.upper]
    if line and line.form and line.form.family.is_uniform:
        ends = [end.span.text for end in line.arguments.values()]
    elif line and (cut := line.statement.truncation):
        ends = [own if end is None else end.span.text for own, end in zip(ends, (cut.lower, cut.upper), strict=True)]
    half = [(0, None)] if line and line.form and line.form.half else []
    for limits in half + [limits for _, limits in uses.limits]:
        ends = [limit if end is None else end for end, limit in zip(ends, limits, strict=True)]
    lower, upper = (far if end is None else end for end, far in zip(ends, ("-Inf", "Inf"), strict=True))
    return uses.structure or support.structure or f"({lower}, {upper})"
