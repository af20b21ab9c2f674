"""The square matrices of the data that typing sees in another form: large maps, and covariances with spare labels."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bayesdsl.compiler.frontend.outline import Outline
from bayesdsl.compiler.library.functions import FUNCTIONS
from bayesdsl.compiler.messages import of_space
from bayesdsl.data.columns import Column, Table
from bayesdsl.data.labels import match
from bayesdsl.syntax.tree import Call, Expression, Name, Operation, Unary, children, names, walk

# The functions that have a sparse version, and its name, which no user can write.
SPARSE_NAMES = {name: f"(sparse {name})" for name in ("diag", "diag_matrix", "kronecker")}


def keeps_sparse(node: Expression) -> bool:
    """Whether it is one of the sums and products from which a sparse precision can be made."""
    if isinstance(node, Call):
        return node.function.text in ("rowSums", "colSums", "t", *SPARSE_NAMES, *SPARSE_NAMES.values())
    signs = node.operators if isinstance(node, Operation) else (node.operator,) if isinstance(node, Unary) else ()
    return bool(signs) and set(signs) <= {"+", "-", "*", "/", "%*%"}


def _maps(outline: Outline) -> list[Name]:
    """The uses of names that may be sparse: as the map of dicar, or in a precision that is a sum of products."""
    lines = (line for priors in outline.parameters.values() for line in priors if line.form and line.form.family.on_map)
    maps = [x for line in lines if isinstance(x := line.arguments["A"], Name) and outline.is_column(x.text)]
    pending = [line.arguments["Q"] for line in outline.every_line() if line.form and line.form.specialised]
    for node in pending:
        if isinstance(node, Name):
            definition = outline.definitions.get(node.text) if node not in maps else None
            pending += [definition.statement.right] if definition and not definition.link else []
            maps.append(node)
        elif keeps_sparse(node):
            pending += children(node)
    return maps


def _other_use(outline: Outline, name: str) -> Name | None:
    """A use of the column, or of a definition that is made from it, where it would have to be dense."""
    maps = set(map(id, _maps(outline)))
    uses = (*outline.nodes, *names(*(target for line in outline.lines for target in line.targets)))
    others = (x for x in uses if isinstance(x, Name) and id(x) not in maps)
    return next((x for x in others if name in outline.reach(x)), None)


def require_only_maps(outline: Outline, name: str) -> None:
    """Refuses a sparse column that is used where it would have to be dense."""
    if use := _other_use(outline, name):
        raise of_space.sparse_elsewhere(use.span)


def with_sparse_maps(outline: Outline, table: Mapping[str, Column]) -> Mapping[str, Column]:
    """The table, with each matrix that is used only as a map kept sparse.

    A large map is then read once, and never copied.
    """
    only_maps = {x.text for x in _maps(outline) if outline.is_column(x.text) and not _other_use(outline, x.text)}
    if not only_maps or not isinstance(table, Table):
        return table
    whole: Any = table
    return ChainMap({name: table.thinned(name) for name in only_maps}, whole)


def with_fitting_covariances(outline: Outline, table: Mapping[str, Column]) -> Mapping[str, Column]:
    """A labelled covariance of a labelled outcome, without the labels that the outcome lacks."""
    smaller: dict[str, Column] = {}
    for line in (line for line in outline.lines if line.form and line.form.family.support.rank == 1):
        rows = next((table[x].index for x in outline.reach(*line.targets) if outline.is_column(x)), None)
        # A part of a precision is not the precision of that part.
        domains = line.form.parameters.items() if line.form and rows is not None and not line.form.specialised else ()
        for argument in (line.arguments[name] for name, x in domains if x.structure in ("cov_matrix", "corr_matrix")):
            reached = outline.reach(argument)
            parts = walk(
                argument, *(outline.definitions[x].statement.right for x in reached if x in outline.definitions)
            )
            if all(map(_keeps_elements_apart, parts)):
                smaller |= {
                    x: block for x in filter(outline.is_column, reached) if (block := _restricted(table[x], rows))
                }
    whole: Any = table
    return ChainMap(smaller, whole) if smaller else table


def _keeps_elements_apart(node: object) -> bool:
    if isinstance(node, Call):
        function = FUNCTIONS.get(node.function.text)
        return node.function.text.startswith("cov_") or bool(
            function and function.elementwise and not function.summarises
        )
    return not (isinstance(node, Operation) and "%*%" in node.operators)


def _restricted(matrix: Column, labels: Any) -> Column | None:
    shape = matrix.values.shape
    if len(shape) != 2 or not shape[0] == shape[1] > len(labels) or matrix.index is None or matrix.header is None:
        return None
    rows, columns = match(labels, matrix.index), match(labels, matrix.header)
    if min(rows.min(), columns.min()) < 0:
        return None
    return replace(matrix, values=matrix.values[rows][:, columns], index=labels, header=labels, table=None)
