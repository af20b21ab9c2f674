"""The rules of the language that changed after version 1: what can be respelt to keep its meaning, and what cannot."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from bayesdsl.compiler.lower.program import Program
from bayesdsl.data.columns import Column
from bayesdsl.graph.node import ordered
from bayesdsl.posterior.io.contents import ChangedMeaning, SavedModel
from bayesdsl.posterior.io.older_outputs import subjects
from bayesdsl.syntax import tree
from bayesdsl.syntax.tree import Call, Expression, Index, Name, Number, Operation, Outcome, Statement, Unary

_TESTS = ("<", "<=", ">", ">=", "==", "!=", "&", "|")
# The functions that join vectors end to end, and values of the rows side by side.
_JOINING = ("c", "softmax", "append_row", "log_sum_exp")


def respelt(saved: SavedModel) -> SavedModel:
    """The text, the data and the settings that mean today what these did, as far as there are any."""
    saved = _with_unlabelled_data(saved)
    for repair in (_with_explicit_tests, _without_unused):
        saved = saved if saved.compiles else saved.with_statements(repair(saved.statements))
    saved = _without_orientation(saved)
    return _with_signed_scales(saved) if saved.compiles else saved


def require_same_meaning(saved: SavedModel) -> None:
    """Raises ChangedMeaning for the forms that have no such spelling."""
    program = saved.program
    for variable in program.variables:
        if variable.after and variable.axes:
            raise ChangedMeaning(f"the prior now keeps each group's '{variable.key}' above the cutpoint before it")
    for name in _outcomes(saved):
        column = saved.columns[name]
        if (
            column.order
            and min(column.order) < 1
            and any(name in subjects(x) and x.condition for x in saved.statements)
        ):
            raise ChangedMeaning(f"the categories of '{name}' may now be numbered by their declared order")
    if _transposed_vectors(saved) != []:
        raise ChangedMeaning("t( ) may now turn a vector across")
    _require_elementwise_densities(saved)
    _require_no_vector_as_rows(saved)


def _outcomes(saved: SavedModel) -> list[str]:
    described = (name for x in saved.statements if x.operator == "~" for name in subjects(x))
    return [name for name in described if name in saved.columns and saved.columns[name].values.ndim]


def _definitions(statements: Sequence[Statement]) -> dict[str, Statement]:
    return {name: x for x in statements if x.operator == "<-" for name in subjects(x)[:1]}


def _calls(statements: Sequence[Statement], is_wanted: Callable[[str], bool]) -> list[tuple[Statement, Call]]:
    nodes = ((x, node) for x in statements for node in tree.walk(*x.parts()))
    return [(x, node) for x, node in nodes if isinstance(node, Call) and is_wanted(node.function.text)]


def _rewritten(statement: Statement, change: Callable[[Expression], Expression]) -> Statement:
    """With `change` applied to each node of its right side and its condition, the innermost first."""

    def visit(node: Expression) -> Expression:
        return change(tree.rewritten(node, lambda child: None if child is node else visit(child)))

    return replace(
        statement, right=visit(statement.right), condition=statement.condition and visit(statement.condition)
    )


def _ranks(saved: SavedModel, expressions: Sequence[Expression]) -> list[int] | None:
    """The number of axes that today's compiler gives each expression, or None if it refuses one."""
    probes = [Statement(Name(f"probe {place}", x.span), "<-", x, x.span) for place, x in enumerate(expressions)]
    probed = saved.with_statements([*saved.statements, *probes])
    if not probed.compiles:
        return None
    return [len(probed.program.definitions[subjects(probe)[0]].axes) for probe in probes]


def _with_unlabelled_data(saved: SavedModel) -> SavedModel:
    """Unused categories did not count, equally long outcomes were one table, and a definition hid a new column."""
    outcomes = _outcomes(saved)

    def plain(name: str, column: Column) -> Column:
        if column.order:
            present = set(column.values.ravel().tolist())
            column = replace(column, order=tuple(level for level in column.order if level in present))
        return replace(column, table=len(column.values)) if name in outcomes else column

    # A `~` with no distribution defines a name too. The names of parameters are no columns, and so do no harm here.
    hidden = [name for x in saved.statements for name in subjects(x)[:1] if name not in saved.columns]
    columns = {name: plain(name, column) for name, column in saved.columns.items()}
    return replace(saved, columns=columns, settings=replace(saved.settings, ignored=tuple(dict.fromkeys(hidden))))


def _with_explicit_tests(statements: Sequence[Statement]) -> list[Statement]:
    """Any number but 0 was true in a condition, and `(1|g)` was an "or"."""

    def test(node: Expression) -> Expression:
        if isinstance(node, Operation) and node.operators[0] in _TESTS:
            return node
        return Operation(("!=",), (node, Number(0.0, node.span)), node.span)

    def explicit(node: Expression) -> Expression:
        match node:
            case Operation(("&" | "|", *_)):
                return replace(node, operands=tuple(map(test, node.operands)))
            case Unary("!"):
                return replace(node, operand=test(node.operand))
            case Call(Name("ifelse"), (first, *rest), (None, *_)):
                return replace(node, arguments=(test(first), *rest))
        return node

    rewritten = [_rewritten(x, explicit) for x in statements]
    return [replace(x, condition=x.condition and test(x.condition)) for x in rewritten]


def _without_unused(statements: Sequence[Statement]) -> list[Statement]:
    """Some definitions passed that mean nothing. One that no line uses, and that is not reported, has no draws."""
    defined = {id(x): name for name, x in _definitions(statements).items() if not x.report}

    def names_in(name: str | None) -> list[str]:
        """In the line that defines this name; for None, in all the other kinds of line."""
        return [used.text for x in statements if defined.get(id(x)) == name for used in tree.names(*x.parts())]

    needed = {None, *ordered(names_in(None), names_in)}
    return [x for x in statements if defined.get(id(x)) in needed]


def _transposed_vectors(saved: SavedModel) -> list[Call] | None:
    calls = [call for _, call in _calls(saved.statements, "t".__eq__)]
    ranks = _ranks(saved, [call.arguments[0] for call in calls])
    return None if ranks is None else [call for call, rank in zip(calls, ranks, strict=True) if rank == 1]


def _without_orientation(saved: SavedModel) -> SavedModel:
    """A `row_vector` was a vector, and `t( )` left a vector as it was."""

    def upright(x: Statement) -> Statement:
        is_across = x.declaration and x.declaration.kind == "row_vector"
        return replace(x, declaration=replace(x.declaration, kind="vector")) if x.declaration and is_across else x

    saved = saved.with_statements(map(upright, saved.statements))
    vectors = _transposed_vectors(saved) or []

    def untransposed(node: Expression) -> Expression:
        return node.arguments[0] if isinstance(node, Call) and node in vectors else node

    return saved.with_statements(_rewritten(x, untransposed) for x in saved.statements)


def _bounded_by_use(program: Program) -> set[str]:
    laws = [(v.names[0], v.distribution) for v in program.variables]
    return {name for name, law in laws if law.range()[0] is not None and law.natural_range()[0] is None}


def _with_signed_scales(saved: SavedModel) -> SavedModel:
    """The `s` of `z[g]*s` kept its sign. It still does if it has a constraint, even one with no bounds."""

    def with_open_constraints(names: set[str]) -> SavedModel:
        constraints = dict.fromkeys(sorted(names), (None, None)) | dict(saved.settings.constraints)
        return replace(saved, settings=replace(saved.settings, constraints=constraints)) if names else saved

    bounded = _bounded_by_use(saved.program)
    opened = with_open_constraints(bounded)
    return with_open_constraints(bounded - _bounded_by_use(opened.program)) if opened.compiles else saved


def _with_outcome(root: Expression, outcome: Expression) -> Expression:
    return tree.rewritten(root, lambda node: outcome if isinstance(node, Outcome) else None)


def _require_elementwise_densities(saved: SavedModel) -> None:
    """`normal_lpdf` and its kin gave a value for each element, and now sum over every axis but the rows."""
    summed = [call.arguments[0] for _, call in _calls(saved.statements, "sum".__eq__)]
    calls: list[Expression] = []
    for line, call in _calls(saved.statements, lambda name: name.endswith(tree.DENSITY_SUFFIXES)):
        # The density of a line is summed in any case.
        is_term = isinstance(line.right, Call) and line.right.function.text == "custom" and call in line.right.arguments
        calls += [] if is_term or any(call is x for x in summed) else [_with_outcome(call, line.left)]
    ranks = _ranks(saved, [x for call in calls for x in (call, *tree.children(call))])
    for density in calls:
        count = 1 + len(tree.children(density))
        if ranks is None or ranks[0] < max(ranks[:count]):
            raise ChangedMeaning(f"'{density.span.text}' may now be summed over its elements")
        ranks = ranks[count:]


def _require_no_vector_as_rows(saved: SavedModel) -> None:
    """A parameter that was as long as the rows had a value for each row, where it may now be one vector."""
    counts = {len(saved.columns[name].values) for name in _outcomes(saved)}
    parameters, definitions = saved.program.parameters, _definitions(saved.statements)
    as_long = {name for name, x in parameters.items() if x.axes and x.axes[0].size in counts}

    def whole_names(root: Expression) -> list[str]:
        picked = [node.base for node in tree.walk(root) if isinstance(node, Index)]
        return [name.text for name in tree.names(root) if not any(name is base for base in picked)]

    for _, call in _calls(saved.statements, _JOINING.__contains__):
        reached = ordered(whole_names(call), lambda x: whole_names(definitions[x].right) if x in definitions else [])
        for name in sorted(as_long.intersection(reached)):
            raise ChangedMeaning(f"'{name}' is as long as the rows, and '{call.span.text}' may now take it as a vector")
