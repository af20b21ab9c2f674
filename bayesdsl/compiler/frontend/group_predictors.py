"""The pass that counts a group's predictor once for each group, where it has a line of its own."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.ir.model import Line, ModelIR
from bayesdsl.compiler.ir.nodes import Apply, Data, GroupValue
from bayesdsl.compiler.ir.outcomes import outcomes_of
from bayesdsl.compiler.library.from_r import IS_MISSING
from bayesdsl.compiler.lower.binder import Binder
from bayesdsl.compiler.lower.expressions.gaps import COUNTED_ROWS, first_in_group
from bayesdsl.compiler.messages import of_shapes
from bayesdsl.data.columns import Column


def count_once_for_each_group(model: ModelIR, table: Mapping[str, Column]) -> ModelIR:
    """Makes the line for a group's predictor count one row of each group.

    The model says that such a column is one value for each group, so its copies in other rows are no new data.
    """
    indexes = {x.name: x.index for x in model.find(GroupValue)[::-1] if x.name != x.index and x.name in table}
    outcomes, changed = outcomes_of(model) if indexes else {}, dict[Line, Line]()
    for name in indexes.keys() & outcomes.keys():
        index, body = model.sites[indexes[name]].use(), model.sites[name].body
        for line in (target.line for target in outcomes[name] if target.line.batch == index.dims):
            _require_constant(model, table, line, indexes[name])
            raw = Data(name=name, dims=body.dims, span=line.span, is_text=body.is_text)
            gaps = Apply(operator=IS_MISSING, args=(raw,), dims=raw.dims, span=line.span)
            counted = Apply(operator=COUNTED_ROWS, args=(gaps, index), dims=index.dims, span=line.span)
            changed[line] = replace(line, counted=counted)
    return replace(model, lines=tuple(changed.get(line, line) for line in model.lines)) if changed else model


def _require_constant(model: ModelIR, table: Mapping[str, Column], line: Line, index: str) -> None:
    """Any one of a group's rows must then say the same as another."""
    groups = Binder(model, table).observed.site(index).node.value
    first = first_in_group(np.ones(len(groups), bool), groups)
    shared = {x.name for x in model.find(GroupValue) if x.index == index}
    for name, span in model.reach(line.parts(), "definition").items():
        site = model.sites[name]
        if name in shared or site.role == "definition" or site.dims[:1] != line.batch:
            continue
        if name not in table or not np.array_equal(table[name].values, table[name].values[first], equal_nan=True):
            raise of_shapes.line_of_a_group_varies(line.span.text, index, span)
