"""Where a model may use a sparse matrix."""

from __future__ import annotations

from bayesdsl.compiler.frontend.outline import Outline
from bayesdsl.compiler.messages import of_space
from bayesdsl.distributions.areal import ICAR
from bayesdsl.syntax.tree import Name, names


def require_only_maps(outline: Outline, name: str) -> None:
    """Nothing but dicar can read one without making it dense."""
    maps = [x.arguments["A"] for own in outline.parameters.values() for x in own if x.form and x.form.family is ICAR]
    for use in (*outline.nodes, *names(*(target for line in outline.lines for target in line.targets))):
        if isinstance(use, Name) and use.text == name and not any(use is own for own in maps):
            raise of_space.sparse_elsewhere(use.span)
