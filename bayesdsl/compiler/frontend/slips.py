"""Models that are legal, but almost surely not what was meant."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from bayesdsl.compiler.frontend.outline import Outline
from bayesdsl.compiler.ir.expr import LAW, SITE, UNKNOWN, Expr
from bayesdsl.compiler.ir.sites import ModelIR
from bayesdsl.compiler.messages import of_modifiers, of_space, of_time
from bayesdsl.compiler.messages import of_names as say
from bayesdsl.data.columns import Column
from bayesdsl.data.labels import is_reordering
from bayesdsl.distributions.areal import ICAR
from bayesdsl.errors import BayesWarning, nearest
from bayesdsl.syntax.tree import Expression, Index, Name, walk

_COEFFICIENT_PREFIX = r"(a|b|beta|β)[_.]?"
# The ending of a distribution that applies a link itself, the place of that argument, and what the link makes.
_OWN_LINKS = {
    "_logit": (-1, "probability"),
    "_log": (-1, "positive"),
    "dordlogit": (0, "probability"),
    "dordprobit": (0, "probability"),
    "ordered_logistic": (0, "probability"),
}
# The ways to write a date as one number: for each part after the year, its digits and its greatest value.
_DATE_CODES = {"quarters": ((1, 4),), "months": ((2, 12),), "weeks": ((2, 53),), "days": ((2, 12), (2, 31))}


def refuse_misspelt_outcome(outline: Outline) -> None:
    unused = (
        [name for name in outline.data if name not in outline.mentioned]
        if set(outline.parameters) - outline.used
        else []
    )
    for name in (name for name in outline.parameters if name not in outline.used and len(name) >= 3):
        closest = nearest(name, unused, 0.8)
        if closest and not re.fullmatch(_COEFFICIENT_PREFIX + re.escape(closest), name, re.IGNORECASE):
            raise say.no_column(outline.mention(name).span, closest)


def refuse_atom_priors(outline: Outline) -> None:
    for name, lines in outline.parameters.items():
        for line in (line for line in lines if line.form and line.form.family.has_atom):
            raise of_modifiers.atom_as_unknown(name, line.call, is_column=False)


def _indexed_uses(outline: Outline, name: str) -> list[Index] | None:
    """Where it is indexed, itself or through the definitions that are made of it; None if a line uses it whole."""
    uses = list(outline.indexed.get(name, ()))
    whole = sum(isinstance(node, Name) and node.text == name for node in outline.nodes) - len(uses)
    for other, definition in outline.definitions.items() if whole else ():
        nodes = walk(definition.statement.right)
        bases = [node.base for node in nodes if isinstance(node, Index)]
        if count := sum(isinstance(x, Name) and x.text == name and not any(x is y for y in bases) for x in nodes):
            if (further := _indexed_uses(outline, other)) is None:
                return None
            uses, whole = uses + further, whole - count
    return None if whole else uses


def refuse_other_index(outline: Outline, table: Mapping[str, Column]) -> None:
    """A prior b[actor] that is used only as b[block]."""

    def columns_in(indexes: Iterable[Expression | None]) -> list[Name]:
        return [x for x in indexes if isinstance(x, Name) and outline.is_column(x.text) and table[x.text].values.ndim]

    for name, lines in outline.parameters.items():
        declaration = lines[0].statement.declaration if lines else None
        written = columns_in([*lines[0].indexes, *(declaration.sizes if declaration else ())]) if lines else []
        if len(written) != 1 or not (uses := _indexed_uses(outline, name)):
            continue
        own, others = written[0], [columns_in(use.indexes) for use in uses]
        if not all(len(x) == 1 and x != written for x in others):
            continue
        columns, index = [table[x.text] for (x,) in others], table[own.text]
        same_rows = index.values.ndim == 1 and all(column.values.shape == index.values.shape for column in columns)
        # A list of the groups, one in each row, is a table of its own that happens to be as long.
        lists_groups = len(index.labels()) == index.values.size and (
            index.table is None or index.table != columns[0].table
        )
        used = list(dict.fromkeys(label for column in columns for label in column.labels()))
        if same_rows and not lists_groups and not is_reordering(used, index.labels()):
            raise say.prior_by_another_index(name, own, uses[0])


def links_applied_twice(model: ModelIR) -> Iterator[BayesWarning]:
    def behind(expr: Expr) -> Expr:
        while expr.op is SITE and model.sites[expr.attr].role == "definition":
            expr = model.sites[expr.attr].body
        return expr

    for expr in model.expressions():
        place, link = 0, expr.op.link
        if expr.op is LAW:
            ending = next((ending for ending in _OWN_LINKS if expr.attr.function.endswith(ending)), "")
            place, link = _OWN_LINKS.get(ending, (0, ""))
            place %= max(1, len(expr.attr.form.parameters))
        if not link or (inner := behind(expr.args[place])).op.link != link:
            continue
        # exp(exp(x)), written out, is meant.
        if link == "probability" or expr.op is LAW or "link" in (expr.attr, inner.attr):
            yield say.link_twice(expr.span, inner.span)


def _jump_in_dates(steps: np.ndarray, parts: tuple[tuple[int, int], ...]) -> tuple[int, int] | None:
    """If the sorted steps are all dates with these parts, the first two between which the last part starts again."""
    rest = steps
    for digits, greatest in parts[::-1]:
        rest, part = np.divmod(rest, 10**digits)
        if part.min() < 1 or part.max() > greatest:
            return None
    falls = np.flatnonzero(np.diff(steps % 10 ** parts[-1][0]) < 0)
    is_date = len(falls) and rest.min() >= 1600 and rest.max() <= 2200
    return (int(steps[falls[0]]), int(steps[falls[0] + 1])) if is_date else None


def dates_as_steps(model: ModelIR, table: Mapping[str, Column]) -> Iterator[BayesWarning]:
    """A time such as 202112, whose next month is 89 steps on."""
    for time in dict.fromkeys(clock.time for clock, grid in model.grids.items() if not grid.levels):
        steps = np.unique(table[time].values).astype(np.int64)
        for unit, parts in _DATE_CODES.items():
            if jump := _jump_in_dates(steps, parts):
                yield of_time.date_as_number(model.sites[time].span, time, unit, *jump)
                break


def maps_counted_from_zero(model: ModelIR, table: Mapping[str, Column]) -> Iterator[BayesWarning]:
    """pandas shows default labels from 0, and we count from 1. Only a row in the last area settles which is meant."""
    for expr in model.expressions():
        law = expr.args[0] if expr.op is UNKNOWN and expr.args else expr
        if law is expr or law.op is not LAW or law.attr.form.family is not ICAR:
            continue
        areas, matrix = expr.dims[0], law.args[0]
        frames = [table[name] for name in model.reach([matrix], "definition") if name in table]
        if (
            areas.column
            and areas.column in table
            and any(x.counted and x.header is None and x.values.ndim == 2 for x in frames)
        ):
            labels = table[areas.column].labels()
            if len(labels) < areas.size and set(labels) <= set(range(1, areas.size)):
                yield of_space.map_from_zero(matrix.span, areas.size, areas.column)
