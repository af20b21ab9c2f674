"""The average group, and a new one: a model's varying effects, no longer as they were fitted."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from bayesdsl.compiler.ir.dims import Dim
from bayesdsl.compiler.ir.model import ModelIR
from bayesdsl.compiler.ir.nodes import GroupValue, OnCells, Positions, Ref, Solution, Unknown
from bayesdsl.compiler.library.operators import applies
from bayesdsl.compiler.library.smooths import CURVE
from bayesdsl.compiler.lower.program import Program, Variable
from bayesdsl.compiler.messages import of_estimands as say
from bayesdsl.compiler.messages import of_time
from bayesdsl.compiler.query.binder import QueryBinder
from bayesdsl.compiler.transform.gaussian.reparameterise import standard_scores
from bayesdsl.data.columns import Column, as_column
from bayesdsl.graph import arrays
from bayesdsl.graph.node import Node, inputs_under

GROUPS = ("fitted", "average", "new")
_COLUMNS = (Ref, GroupValue, OnCells)


def indexes_of(model: ModelIR) -> dict[Dim, set[str | None]]:
    """Each dimension of groups, with the columns that look it up. None stands for anything but a column."""
    found: dict[Dim, set[str | None]] = {}
    for x in model.find(Positions):
        if (index := x.args[0]).dims and not x.searched.follows_data:
            name = index.name if isinstance(index, _COLUMNS) else None
            found.setdefault(x.searched, set()).add(name if name and model.sites[name].is_column else None)
    for dim in (dim for site in model.sites.values() for dim in site.dims if dim.column in model.sites):
        found.setdefault(dim, set()).add(dim.column)
    return found


def _is_non_centred(program: Program, variable: Variable, factors: Collection[Node]) -> bool:
    """Whether it is centred on 0 and multiplied by a scale, as z is in a + z[g]*sigma."""
    places = variable.distribution.family.location_scale
    scales = {v.node for v in program.variables if v.distribution.range()[0] is not None and not v.structure}
    scales -= {v.node for v in program.variables if v.distribution.support.rank}
    centred = places is not None and not np.any(variable.distribution.arguments[places[0]].value)
    return centred and (any(x.op == "exp" for x in factors) or not scales.isdisjoint(inputs_under(factors)))


def varying_effects(program: Program, kept: Collection[str] = ()) -> set[str]:
    """The parameters with an element for each group, from a population that was fitted too.

    Those indexed by a `kept` column are left out.
    """
    groups = {dim for dim, columns in indexes_of(program.ir).items() if columns.isdisjoint(kept)}
    for name, scan in program.ir.sequences.items():
        for group in (group for group in scan.grid.clock.groups if group not in kept):
            raise of_time.no_typical_series(program.ir.sites[name].span, name, group)
    # The coefficients of a group's smooth are its own curve, and no departure from an average one.
    curves = program.ir.reach([x.args[1] for x in program.ir.expressions if applies(x, CURVE)])
    scores = {v: x for v, x in standard_scores(program, fewest=1).items() if v.key not in curves}
    return {
        name
        for v in program.variables
        if not groups.isdisjoint(v.axes) and v.distribution.family.draw and not v.structure
        if not v.distribution.support.whole
        if not v.distribution.is_fixed or (v in scores and _is_non_centred(program, v, scores[v]))
        for name in v.names
    }


def mere_labels(model: ModelIR, effects: Collection[str]) -> dict[str, list[str]]:
    """The columns that do nothing but choose among these effects, each with its group-level predictors."""
    indexes, expressions = indexes_of(model), model.expressions
    own = {dim for name in effects for dim in model.sites[name].dims}
    sites = [site for site in model.sites.values() if site.role != "definition" and site.name not in effects]
    free = own - {dim for site in sites for dim in site.dims}
    needed = {name for dim, columns in indexes.items() if dim not in free for name in columns}
    for x in (x for x in expressions if not isinstance(x, (Positions, *_COLUMNS))):
        # The label of a system of equations only tells its rows apart.
        label = x.args[x.times] if isinstance(x, Solution) and x.label else None
        needed |= {arg.name for arg in x.args if isinstance(arg, _COLUMNS) and arg is not label}
    names = {name for dim in free for name in indexes.get(dim, ()) if name} - needed
    predictors = [x for x in expressions if isinstance(x, GroupValue) and x.is_by_label and x.name != x.index]
    return {name: list(dict.fromkeys(x.name for x in predictors if x.index == name)) for name in sorted(names)}


def with_stand_in_labels(
    program: Program, new: Mapping[str, Column], effects: Collection[str], average: bool, awaited: Collection[str]
) -> dict[str, Column]:
    """New data with labels for the index columns that it lacks. For the average, those that it has mean nothing.

    All rows are then of one group; or, where groups have predictors, of a new one for each set of their values.
    The `awaited` columns may be absent, since they are yet to be set.
    """
    columns, labels = dict(new), mere_labels(program.ir, effects)
    for name in sorted(labels, key=lambda name: _depth(name, labels)):
        predictors = labels[name]
        if predictors and all(x in columns for x in predictors) and (average or name not in columns):
            values = np.broadcast_arrays(*(columns[x].values.T for x in predictors))
            cells = np.unique(np.vstack(values), axis=1, return_inverse=True)[1].ravel()
            codes = cells.astype(float) if values[0].ndim else np.zeros(())
            columns[name] = Column(codes, tuple(f"new {name} {k + 1}" for k in range(cells.max() + 1)))
        elif name not in columns and (absent := [x for x in predictors if x not in columns and x not in awaited]):
            raise say.group_predictor_needed(absent[0], name, program.ir.sites[absent[0]].span)
        elif not predictors and (average or name not in columns):
            label = program.table[name].labels()[0]
            columns[name] = as_column(name, np.full(columns[name].values.shape if name in columns else (), label))
    return columns


def _depth(name: str, labels: Mapping[str, Sequence[str]]) -> int:
    return 1 + max((_depth(x, {**labels, name: ()}) for x in labels.get(name, ())), default=0)


class AveragingBinder(QueryBinder):
    """Binds each of the `averaged` effects to the mean of its population."""

    def __init__(self, averaged: Collection[str], *arguments: Any) -> None:
        super().__init__(*arguments)
        self._averaged = averaged

    def drawn(self, expr: Unknown, variable: Variable) -> Node:
        if expr.names[0] not in self._averaged:
            return super().drawn(expr, variable)
        distribution = variable.distribution
        if distribution.family.mean is None or distribution.is_cut:
            raise say.no_average_group(expr.names[0], expr.span)
        return arrays.broadcast(distribution.family.mean(*distribution.arguments), variable.node.shape)
