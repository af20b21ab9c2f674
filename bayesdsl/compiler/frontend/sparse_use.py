"""The matrices that only dicar reads, which alone can be sparse."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping
from typing import Any

from bayesdsl.compiler.frontend.outline import Outline
from bayesdsl.compiler.messages import of_space
from bayesdsl.data.columns import Column, Table
from bayesdsl.distributions.areal import ICAR
from bayesdsl.syntax.tree import Name, names


def _maps(outline: Outline) -> list[Name]:
    lines = (line for own in outline.parameters.values() for line in own if line.form and line.form.family is ICAR)
    return [x for line in lines if isinstance(x := line.arguments["A"], Name) and outline.is_column(x.text)]


def _other_use(outline: Outline, name: str) -> Name | None:
    maps = set(map(id, _maps(outline)))
    uses = (*outline.nodes, *names(*(target for line in outline.lines for target in line.targets)))
    return next((x for x in uses if isinstance(x, Name) and x.text == name and id(x) not in maps), None)


def require_only_maps(outline: Outline, name: str) -> None:
    if use := _other_use(outline, name):
        raise of_space.sparse_elsewhere(use.span)


def with_sparse_maps(outline: Outline, table: Mapping[str, Column]) -> Mapping[str, Column]:
    """A large map is then read once, and never copied."""
    only_maps = {x.text for x in _maps(outline) if not _other_use(outline, x.text)}
    if not only_maps or not isinstance(table, Table):
        return table
    whole: Any = table
    return ChainMap({name: table.thinned(name) for name in only_maps}, whole)
