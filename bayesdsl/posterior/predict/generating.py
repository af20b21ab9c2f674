"""A model with no fit, but with chosen values or a fit's draws, as the source of predictions and whole data sets."""

from __future__ import annotations

import itertools
import re
from collections import ChainMap
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesdsl.compiler.frontend.desugar.shifts import with_shifts
from bayesdsl.compiler.frontend.user_defined.inlining import with_own_functions
from bayesdsl.compiler.ir.dims import Dims
from bayesdsl.compiler.ir.model import ModelIR
from bayesdsl.compiler.ir.settings import Settings
from bayesdsl.compiler.lower.binder import Binder
from bayesdsl.compiler.lower.calendar import Calendar
from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.pipeline import compile_program, read_settings
from bayesdsl.compiler.query.substitutes import downstream
from bayesdsl.data.columns import Column, Table
from bayesdsl.data.labels import match
from bayesdsl.distributions.rescaling import RESCALINGS, unit_of
from bayesdsl.errors import BayesWarning, warn
from bayesdsl.model import ModelLike, as_model
from bayesdsl.posterior.draws import Draws
from bayesdsl.posterior.scores.left_out import variables_among_left_out
from bayesdsl.syntax import tree
from bayesdsl.syntax.printer import show


@dataclass(frozen=True)
class DataSource:
    """A model with chosen values for its parameters, from which to simulate."""

    program: Program
    post: Any
    # The single values that were given none, and are to be drawn all the same.
    variables: Collection[str]

    def on_rows(self, draws: Draws) -> Draws:
        """The draws with each simulated series as a column of the data, where the model made it step by step."""
        model, arrays, axes = self.program.ir, dict[str, np.ndarray](), dict[str, Dims]()
        for name in (name for name in model.named("parameter") if name in draws):
            if as_column := self._places_of_rows(name):
                (index, places, rank), values = as_column, draws[name]
                arrays[name] = values.reshape(draws.size, -1, *values.shape[1 + rank :])[:, places]
                axes[name] = (*model.sites[index].dims, *draws.axes[name][rank:])
        return draws.with_arrays(arrays, axes)

    def _places_of_rows(self, name: str) -> tuple[str, np.ndarray, int] | None:
        """If a name is to be a column: its index, each row's place along its first axes, and the number of those."""
        model, table = self.program.ir, self.program.table
        site = model.sites[name]
        if site.scan:
            grid = site.scan.grid
            cells = Calendar(grid).cells_of_rows(Binder(model, table))
            # With one row for each step, nothing would show that a hidden state was in another order than the rows.
            is_like_a_column = len(grid.factors) == 1 and np.array_equal(np.sort(cells), np.arange(grid.size))
            is_column = is_like_a_column or not _is_hidden(model, name)
            return (grid.clock.time, cells, len(grid.factors)) if is_column else None
        index = site.dims[0].column if site.dims else None
        if not index or index not in table or _is_hidden(model, name):
            return None
        labels, inverse = table[index].distinct
        places = match(labels, site.dims[0].names())[inverse]
        return (index, places, 1) if np.array_equal(np.sort(places), np.arange(site.dims[0].size)) else None


def _is_hidden(model: ModelIR, name: str) -> bool:
    """Whether a name only stands behind some other variable, which does not act back on it."""
    behind = model.reach([model.sites[name].body], "definition", "parameter")
    readers = downstream(model, [name]) - {*behind}
    return any(model.sites[x].role != "definition" for x in readers & model.sites.keys())


def _frozen_settings(constraints: Any, post: Any) -> Settings:
    summaries = post.summaries if isinstance(post, Draws) else {}
    names = post.keys() if hasattr(post, "keys") and not summaries else ()
    if any(re.match(r"smooth_\w*_curves\b", str(name)) for name in names):
        problem = "post has a smooth's coefficients but not its basis, so a new basis is made from this data"
        warn(BayesWarning(problem, hint="pass the draws as extract_samples gives them, or pass the fit with post="))
    return replace(read_settings(None, constraints), summaries=summaries)


def _with_frozen_numbers(
    statements: Sequence[tree.Statement], summaries: Mapping[str, np.ndarray], table: Table
) -> Sequence[tree.Statement]:
    """A summary of a column that is now simulated is written out, since the compiler freezes only those of data."""

    def frozen(node: tree.Expression) -> tree.Expression | None:
        if not isinstance(node, tree.Call) or len(node.arguments) != 1:
            return None
        function, (x,), span = node.function.text, node.arguments, node.span
        statistics = [name for name in RESCALINGS.get(function, (function,)) if name]
        known = [summaries.get(f"{name}({show(x)})") for name in statistics]
        values = [float(value) for value in known if value is not None and not np.ndim(value)]
        if len(values) < len(known) or all(name.text in table for name in tree.names(x)):
            return None
        if function not in RESCALINGS:
            return tree.Number(values[0], span)
        shifted = tree.Operation(("-",), (x, tree.Number(values[0], span)), span, bracketed=True)
        unit = unit_of(function, *values) if values[1:] else 1.0
        return tree.Operation(("/",), (shifted, tree.Number(unit, span)), span, bracketed=True)

    return [replace(x, right=tree.rewritten(x.right, frozen)) for x in statements] if summaries else statements


def _plain_lines(model: ModelLike, table: Table) -> Sequence[tree.Statement]:
    return with_shifts(with_own_functions(as_model(model).statements), table)


def unfitted_program(model: ModelLike, data: Any, constraints: Any, post: Any = None) -> Program:
    """The model on this data. If `post` is draws of a fit or a prior, the frozen summaries are theirs."""
    settings, table = _frozen_settings(constraints, post), Table(data)
    return compile_program(_with_frozen_numbers(_plain_lines(model, table), settings.summaries, table), table, settings)


def read_source(model: ModelLike, data: Any, post: Any, constraints: Any, asked: Collection[str]) -> DataSource:
    """Compiles a model with chosen values, and finds which of its other names are to be drawn.

    With no rows in the data, each draw is one row. A name that is `asked` for is a variable.
    """
    settings, table = _frozen_settings(constraints, post), Table(data)
    statements = _with_frozen_numbers(_plain_lines(model, table), settings.summaries, table)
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
    variables = variables_among_left_out(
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


def _declared(statement: tree.Statement, model: ModelIR, variables: Collection[str], rows: int) -> tree.Statement:
    targets = {name.text for name in tree.names(statement.left)}
    if statement.operator != "~" or statement.declaration or not targets or not targets <= {*variables}:
        return statement
    span = statement.left.span
    together = len(model.unknowns(min(targets))[0].names)
    kind, sizes = ("matrix", (rows, together)) if together > 1 else ("vector", (rows,))
    return replace(statement, declaration=tree.Declaration(kind, tuple(tree.Number(x, span) for x in sizes), span))
