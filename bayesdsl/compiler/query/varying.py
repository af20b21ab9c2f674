"""The average group, and a new one: a model's varying effects, no longer as they were fitted."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from bayesdsl.compiler.ir.dims import Dim
from bayesdsl.compiler.ir.model import ModelIR
from bayesdsl.compiler.ir.nodes import GroupValue, OnCells, Part, Positions, Ref, Schedule, Solution
from bayesdsl.compiler.library.operators import applies
from bayesdsl.compiler.library.smooths import CURVE
from bayesdsl.compiler.lower.program import Program, Variable
from bayesdsl.compiler.messages import of_estimands as say
from bayesdsl.compiler.query.regimens import dosed_labels
from bayesdsl.data.columns import Column, as_column
from bayesdsl.graph.node import Node, inputs_under, ordered

GROUPS = ("fitted", "average", "new")
# One of those for every index, or one for each of some.
Groups = str | Mapping[str, str]
_COLUMNS = (Ref, GroupValue, OnCells)
_COPYING = ("take", "reshape", "slice", "permute", "broadcast")


def indexes_of(model: ModelIR) -> dict[Dim, set[str | None]]:
    """Each dimension of groups, with the columns that look it up. None stands for anything but a column."""
    indexes: dict[Dim, set[str | None]] = {}
    for x in model.find(Positions):
        if (index := x.args[0]).dims and not x.searched.follows_data:
            name = index.name if isinstance(index, _COLUMNS) else None
            is_data = name and (model.sites[name].is_column or model.sites[name].body.is_data)
            indexes.setdefault(x.searched, set()).add(name if is_data else None)
    for dim in (dim for site in model.sites.values() for dim in site.dims if dim.column in model.sites):
        indexes.setdefault(dim, set()).add(dim.column)
    return indexes


def choice_for(groups: Groups, indexes: Collection[str | None], kept: Collection[str]) -> str:
    """The choice for a dimension that these columns look up. That of a `kept` column stays as it was fitted."""
    if any(name in kept for name in indexes):
        return "fitted"
    if isinstance(groups, str):
        return groups
    return next((groups[name] for name in groups if name in indexes), "fitted")


def refuse_two_choices(model: ModelIR, groups: Groups, kept: Collection[str]) -> None:
    """Refuses different `groups` for indexes that share their effects, as in skill[home] - skill[away]."""
    for columns in () if isinstance(groups, str) else indexes_of(model).values():
        if len({choice_for(groups, [name], kept) for name in columns if name}) > 1:
            raise say.one_effect_for_both(sorted(filter(None, columns)))


def _scaled(program: Program, group_dims: Collection[Dim]) -> Iterator[Node]:
    """The unknowns that are multiplied by a scale, as z is in a + z[g]*sigma, and u in sigma*(u[g] + v[g])."""
    scales = {v.node for v in program.variables if v.distribution.range()[0] is not None and not v.structure}
    scales -= {v.node for v in program.variables if v.distribution.support.rank}
    of_groups = {v.node for v in program.variables if any(dim in group_dims for dim in v.axes)}
    roots = [node for term in program.terms for node in term.nodes()]
    roots += [node for v in program.variables for node in v.distribution.nodes()]
    for node in ordered(roots):
        if node.op not in ("mul", "matmul", "div") or any(x.known for x in node.inputs):
            continue
        for part, factor in [node.inputs] if node.op == "div" else (node.inputs, node.inputs[::-1]):
            behind = inputs_under([factor])
            if factor.op == "exp" or not scales.isdisjoint(behind):
                # An item's own slope times skill - hardness is no scale of the hardness.
                linear = ("add", "sub", "neg", "mul", "matmul") if of_groups.isdisjoint(behind) else ()

                def inputs(x: Node, linear: Collection[str] = linear) -> Sequence[Node]:
                    return x.inputs[:1] if x.op in _COPYING else x.inputs if x.op in linear else ()

                yield from ordered([part], inputs)


def _is_centred(variable: Variable) -> bool:
    family, arguments = variable.distribution.family, variable.distribution.arguments
    if family.location_scale:
        return not np.any(arguments[family.location_scale[0]].value) and not variable.distribution.is_cut
    mean = family.mean(*arguments) if family.mean and family.support.rank else 1
    return not np.any(mean.value if isinstance(mean, Node) else mean)


def varying_effects(program: Program, groups: Groups = "new", kept: Collection[str] = ()) -> dict[str, str]:
    """The parameters with an element for each group, from a population: "average" or "new" for each that is chosen.

    A population is a prior that has parameters, a discrete one, or a standard one that is multiplied by a scale.
    """
    model = program.ir
    choices = {dim: choice_for(groups, columns, kept) for dim, columns in indexes_of(model).items()}
    if set(choices.values()) <= {"fitted"}:
        return {}
    # The coefficients of a group's smooth are its own curve, and no departure from an average one.
    curves = model.reach([x.args[1] for x in model.expressions if applies(x, CURVE)])
    scaled, effects = set(_scaled(program, choices)), dict[str, str]()
    for v in program.variables:
        chosen, law = {choices.get(dim, "fitted") for dim in v.axes if not dim.time} - {"fitted"}, v.distribution
        is_score = law.is_fixed and v.node in scaled and v.key not in curves and _is_centred(v)
        if chosen and law.family.draw and (not law.is_fixed or law.support.whole or is_score):
            # Averaged over one of its indexes, an interaction is at its mean whatever the other is.
            effects |= dict.fromkeys(v.names, "average" if "average" in chosen else "new")
    return effects


def group_predictors(model: ModelIR, index: str) -> list[str]:
    """The columns that the model takes to be constant within each label of an index."""
    values = [x for x in model.find(GroupValue) if x.index == index != x.name]
    names = model.reach([model.sites[x.name].use() for x in values], "definition")
    rows = model.sites[index].dims[:1]
    return [x for x in names if model.sites[x].is_column and model.sites[x].dims[:1] == rows and x != index]


def mere_labels(model: ModelIR, effects: Collection[str]) -> dict[str, list[str]]:
    """The columns that do nothing but choose among these effects, each with its group-level predictors."""
    indexes = indexes_of(model)
    effect_dims = {dim for name in effects for dim in model.sites[name].dims}
    # A square matrix, such as a map, only says how the effects are tied to one another.
    sites = [x for x in model.sites.values() if x.role != "definition" and x.name not in effects and not x.scan]
    free = effect_dims - {dim for x in sites if not (x.is_column and x.dims[1:] == x.dims[:1]) for dim in x.dims}
    needed = {name for dim, columns in indexes.items() if dim not in free for name in columns}
    # An index into any other table picks that group's own data.
    lookups = (x.args[0] for x in model.find(Positions) if x.searched not in free)
    needed |= {index.name for index in lookups if isinstance(index, _COLUMNS)}
    for x in (x for x in model.expressions if not isinstance(x, (Positions, Schedule, *_COLUMNS))):
        # The label of a system of equations only tells its rows apart.
        label = x.args[x.times] if isinstance(x, Solution) and x.label else None
        needed |= {arg.name for arg in x.args if isinstance(arg, _COLUMNS) and arg is not label}
    names = {name for dim in free for name in indexes.get(dim, ()) if name and model.sites[name].is_column} - needed
    return {name: group_predictors(model, name) for name in sorted(names)}


def group_labels(program: Program) -> list[str]:
    """The columns that a question needs no longer once it is about the average group, or a new one."""
    return list(mere_labels(program.ir, varying_effects(program)))


def with_stand_in_labels(
    program: Program, new: Mapping[str, Column], effects: Collection[str], groups: Groups, kept: Collection[str]
) -> dict[str, Column]:
    """New data with labels for the index columns that it lacks.

    All rows are then of one group; or, where groups have predictors, of a new one for each set of their values. The
    average group follows such predictors whatever its label. The `kept` columns are yet to be set, and may be absent.
    """
    model = program.ir
    columns, labels = dict(new), mere_labels(model, effects)
    # Here a label says more than which effect: it has a past, or a line of its own.
    telling = {name for grid in model.time_grids for name in grid.clock.groups} | dosed_labels(model)
    singled_out = {dim for x in model.find(Part) for index in x.args[1:] for dim in index.mixes}
    telling |= {name for dim, names in indexes_of(model).items() if dim in singled_out for name in names if name}
    for name in sorted(labels, key=lambda name: _depth(name, labels)):
        predictors, choice = labels[name], choice_for(groups, [name], kept)
        if choice == "fitted":
            continue
        if predictors and all(x in columns for x in predictors) and (choice == "average" or name not in columns):
            values = np.broadcast_arrays(*(columns[x].values.T for x in predictors))
            cells = np.unique(np.vstack(values), axis=1, return_inverse=True)[1].ravel()
            codes = cells.astype(float) if values[0].ndim else np.zeros(())
            columns[name] = Column(codes, tuple(f"new {name} {k + 1}" for k in range(cells.max() + 1)))
        elif name not in columns and (absent := [x for x in predictors if x not in columns and x not in kept]):
            raise say.group_predictor_needed(absent[0], name, model.sites[absent[0]].span)
        elif not predictors and (name not in columns or (choice == "average" and name not in telling)):
            # Otherwise a fitted label will do, and a map can have no other.
            label = f"new {name}" if name in telling else program.table[name].labels()[0]
            columns[name] = as_column(name, np.full(columns[name].values.shape if name in columns else (), label))
    return columns


def _depth(name: str, labels: Mapping[str, Sequence[str]]) -> int:
    return 1 + max((_depth(x, {**labels, name: ()}) for x in labels.get(name, ())), default=0)
