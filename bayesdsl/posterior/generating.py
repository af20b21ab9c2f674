"""A model with chosen values as the source of a whole data set.

The text does not say whether `x ~ dnorm(0, 1)` is a coefficient's prior or a variable's distribution. A name that was
given no value is taken for a variable, unless it has the marks of a parameter that was forgotten.
"""

from __future__ import annotations

import itertools
from collections import ChainMap
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.model import ModelIR
from bayesdsl.compiler.library.operators import MULTIPLY, applies
from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.pipeline import compile_program, read_settings
from bayesdsl.compiler.query.substitutes import downstream
from bayesdsl.data.columns import Column, Table
from bayesdsl.model import ModelLike, as_model
from bayesdsl.syntax import tree


@dataclass(frozen=True)
class DataSource:
    program: Program
    post: Any
    # The single values that were given none, and are to be drawn all the same.
    variables: Collection[str]


def unfitted_program(model: ModelLike, data: Any, constraints: Any, post: Any = None) -> Program:
    return compile_program(as_model(model).statements, Table(data), read_settings(None, constraints))


def read_source(model: ModelLike, data: Any, post: Any, constraints: Any, asked: Collection[str]) -> DataSource:
    """With no rows in the data, each draw is one row. A name that is `asked` for is a variable."""
    statements, settings, table = as_model(model).statements, read_settings(None, constraints), Table(data)
    described = {name.text for x in statements for name in tree.names(x.left)}
    drawn = {name.text for x in statements if x.operator == "~" for name in tree.names(x.left) if name is x.left}
    mentioned = {name.text for x in statements for name in tree.names(*x.parts())}
    # A chosen value needs no prior.
    chosen = {k: x for k, x in post.items() if k in mentioned - described - {*table}} if type(post) is dict else {}
    post = {name: x for name, x in post.items() if name not in chosen} if chosen else post
    statements, redrawn = _without_settled_lines(statements, {*table, *chosen})
    filled = _filled(table, drawn)
    kept = {name: table[name] for name in table if name not in redrawn} if redrawn else table
    values = Table({name: _by_label(x) for name, x in chosen.items()})
    layers: list[Any] = [{name: x for name, x in filled.items() if name not in redrawn}, kept, values]
    columns = ChainMap(*layers)
    program = compile_program(statements, columns, settings)
    given = {str(name).partition("[")[0] for name in post.keys()} if hasattr(post, "keys") else set()  # noqa: SIM118
    rows = [dim for x in kept if x in program.ir.sites for dim in program.ir.sites[x].dims[:1] if dim.kind == "rows"]
    predictors = [program.ir.sites[x] for x in program.ir.named("data") if x in table]
    variables = _variables(
        program.ir, statements, given, {*given, *chosen}, [*asked, *redrawn], any(x.dims for x in predictors)
    )
    lengths = {dim.size for dim in rows} or {len(table[x].values) for x in table if variables and table[x].values.ndim}
    if variables and lengths:
        statements = tuple(_declared(x, program.ir, variables, max(lengths)) for x in statements)
        program, variables = compile_program(statements, columns, settings), set()
    return DataSource(program, post, variables)


def _without_settled_lines(
    statements: Sequence[tree.Statement], known: set[str]
) -> tuple[tuple[tree.Statement, ...], set[str]]:
    """A line may have nothing unknown in it. If others use its column, that is held; if not, it is drawn again."""
    uses = [{name.text for name in tree.names(x.right)} for x in statements]
    targets = [{name.text for name in tree.names(x.left)} for x in statements]
    for _ in statements:
        known = known.union(
            *(
                own
                for x, own, used in zip(statements, targets, uses, strict=True)
                if x.operator == "<-" and used <= known
            )
        )
    settled = [
        x.operator == "~" and own | used <= known for x, own, used in zip(statements, targets, uses, strict=True)
    ]
    used_anywhere = set().union(*uses)
    kept = (
        x
        for x, own, is_settled in zip(statements, targets, settled, strict=True)
        if not (is_settled and own & used_anywhere)
    )
    return tuple(kept), set().union(*itertools.compress(targets, settled)) - used_anywhere


def _filled(table: Table, described: Collection[str]) -> dict[str, Column]:
    """A single value for a variable that has a line sets it in every row."""
    single = [name for name in described if name in table and not table[name].values.ndim]
    lengths = {len(table[name].values) for name in table if single and table[name].values.ndim}
    if len(lengths) != 1:
        return {}
    return {name: replace(table[name], values=np.full(max(lengths), table[name].values)) for name in single}


def _by_label(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return value
    import pandas as pd

    return pd.Series(value)


def _variables(
    model: ModelIR,
    statements: Sequence[tree.Statement],
    given: set[str],
    valued: set[str],
    asked: Collection[str],
    uses_rows: bool,
) -> set[str]:
    parameters = model.named("parameter")
    left_out = {name for name in parameters if name not in given and not model.sites[name].dims}
    effects = [name for name in parameters if name in given or any(x.column for x in model.sites[name].dims)]
    forgotten = set(model.reach([model.sites[name].body for name in effects], "definition", "parameter"))
    forgotten |= {x for x in left_out if not model.is_whole(x) and any(u.limits for u in model.unknowns(x))}
    for statement in statements:
        targets = {name.text for name in tree.names(statement.left)}
        forgotten |= targets if targets & given else set()
    found = left_out - forgotten
    if uses_rows:
        # Beside real columns, a left-out name is more likely a coefficient, unless it has one.
        found = {x for x in found if model.is_whole(x)} | (found & _with_coefficients(model, valued))
    found |= left_out & {*asked}
    return found | (left_out & downstream(model, found)) - forgotten


def _with_coefficients(model: ModelIR, valued: set[str]) -> set[str]:
    def uses(x: Expr) -> set[str]:
        return set(model.reach([x], "definition"))

    products = [x.args for x in model.expressions if applies(x, MULTIPLY)]
    pairs = [pair for args in products for pair in (args, args[::-1])]
    columns = {name for name in model.named("data") if model.sites[name].dims} - valued
    return {
        name
        for factor, other in pairs
        if uses(other) & valued and not uses(factor) & (columns | valued)
        for name in uses(factor)
    }


def _declared(statement: tree.Statement, model: ModelIR, variables: Collection[str], rows: int) -> tree.Statement:
    targets = {name.text for name in tree.names(statement.left)}
    if statement.operator != "~" or statement.declaration or not targets or not targets <= {*variables}:
        return statement
    span = statement.left.span
    together = len(model.unknowns(min(targets))[0].names)
    kind, sizes = ("matrix", (rows, together)) if together > 1 else ("vector", (rows,))
    return replace(statement, declaration=tree.Declaration(kind, tuple(tree.Number(x, span) for x in sizes), span))
