"""Reading new data against the IR: which names it sets, how many rows it has, and which groups are new."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.ir.dims import Dim, shape_of
from bayesdsl.compiler.ir.expr import find
from bayesdsl.compiler.ir.model import ModelIR, Site
from bayesdsl.compiler.ir.nodes import GroupValue, Positions, Schedule
from bayesdsl.compiler.ir.outcomes import outcomes_of
from bayesdsl.compiler.library.matrices import PRODUCT
from bayesdsl.compiler.library.operators import applies
from bayesdsl.compiler.lower.binder import Binder
from bayesdsl.compiler.lower.calendar import step_numbers
from bayesdsl.compiler.lower.expressions.lookups import places_on
from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.messages import of_new_data as say
from bayesdsl.compiler.messages import of_space, of_values
from bayesdsl.compiler.query.model import RewrittenModel
from bayesdsl.data.alignment import line_up
from bayesdsl.data.columns import Column, SparseMatrix
from bayesdsl.data.dates import date_labels
from bayesdsl.data.frequency import Frequency
from bayesdsl.data.labels import Label, as_label, label_key, match
from bayesdsl.errors import BayesError, BayesWarning, nearest
from bayesdsl.graph.node import ordered


def _misspelt(given: str, names: Collection[str]) -> str | None:
    """The name that `given` looks like a slip for. x1 and x2 are simply different."""
    closest = nearest(given, names, 0.75 if len(given) > 3 else 0.8)
    numbered = closest is not None and given.rstrip("0123456789") == closest.rstrip("0123456789")
    return None if numbered else closest


def misleading_names(model: ModelIR, unused: Sequence[str]) -> list[str]:
    """The fitted data's other columns that new data could seem to use: a definition's name, or one like a column's."""
    columns = model.named("data", "observed") if unused else []
    return [name for name in unused if name in model.sites or _misspelt(name, columns)]


def can_be_set(site: Site) -> bool:
    """Columns, definitions, and the parameters that belong to rows."""
    return site.role != "parameter" or any(dim.follows_data for dim in site.dims)


def read_new_columns(
    program: Program, table: Mapping[str, Column], intervened: Collection[str] = ()
) -> dict[str, Column]:
    """Reads the new columns that stand for one of the model's names, each in the shape that the name has."""
    model, columns = program.ir, {}
    hidden = program.settings.ignored
    for name, site in model.sites.items():
        is_read = name in intervened or (can_be_set(site) and (name not in hidden or name in outcomes_of(model)))
        if name in table and is_read:
            column, shape = table[name], shape_of(site.dims)
            if not column.values.size:
                raise of_values.no_rows(site.span, is_new=True)
            if isinstance(column, SparseMatrix) and not isinstance(program.table.get(name), SparseMatrix):
                raise of_space.sparse_elsewhere(site.span)
            if len(shape) == 2 and column.values.shape == shape[1:]:
                column = replace(column, values=column.values[None], index=None, header=column.index)
            elif not shape and len(np.unique(column.values)) == 1:
                column = replace(column, values=column.values.ravel()[0].reshape(()))
            columns[name] = column
    return columns


def new_lengths(model: ModelIR, new: Mapping[str, Column], table: Mapping[str, Column]) -> dict[Dim, Dim]:
    """Each dimension for which the new data has rows, as it is there."""
    lengths: dict[Dim, tuple[int, str]] = {}
    for name, column in new.items():
        for dim, size in zip(model.sites[name].dims, column.values.shape or (None,), strict=False):
            if dim.follows_data:
                length, other = lengths.setdefault(dim, (1, ""))
                if size is not None and other and size != length:
                    raise say.different_lengths(other, length, name, size)
                lengths[dim] = (length, other) if size is None else (size, name)
    carried = carried_over(model)
    # A single value fills a table that is looked up, and leaves it as long as it was.
    sizes = {dim: length for dim, (length, name) in lengths.items() if name or dim not in carried}
    given = {length for dim, (length, name) in lengths.items() if name and dim not in carried}
    if len(given) == 1:
        sizes |= {dim: min(given) for dim in sizes if not lengths[dim][1]}
    rows = {dim for line in model.lines for dim in line.value.dims[:1] if dim.observed and dim not in carried}
    if rows & sizes.keys():
        # An outcome with no predictors is simulated for as many rows as the others.
        rows -= {dim for name in model.named("data", "parameter") for dim in model.sites[name].dims}
    else:
        # With no predictor of any outcome, other columns say how many rows are wanted.
        given = given or {len(x) for name in table if name not in model.sites and (x := table[name].values).ndim}
    sizes = dict.fromkeys(rows, min(given)) | sizes if len(given) == 1 else sizes
    return {dim: replace(dim, size=size, keys=None) for dim, size in sizes.items()}


def carried_over(model: ModelIR) -> set[Dim]:
    """The tables that other rows look up or sum over, as z is in z[g]. New rows keep the fitted ones."""
    searches = (x for x in model.expressions if isinstance(x, Positions) or applies(x, PRODUCT))
    searched = {
        dim for x in searches for dim in x.mixes if x.dims and x.dims[0] is not dim and x.dims[0].kind != "fixed"
    }
    return searched | {dim for x in model.find(Schedule) for dim in x.at.dims if dim not in x.time.dims}


def filled(model: RewrittenModel, new: Mapping[str, Column]) -> dict[str, Column]:
    """The columns with single values repeated."""
    columns = dict(new)
    for name, column in new.items():
        shape = shape_of(model.current(model.sites[name].dims))
        if shape and column.values.shape in ((), (1, *shape[1:]) if len(shape) == 2 and model.altered else ()):
            columns[name] = replace(column, values=np.broadcast_to(column.values, shape), index=None)
    return columns


def aligned(
    model: RewrittenModel, new: Mapping[str, Column], dims: Collection[Dim] | None = None
) -> tuple[RewrittenModel, dict[str, Column]]:
    """The columns in the order of their dimensions, and the model with the labels of those that are new tables."""
    columns, resized, sides = dict(new), dict(model.resized), dict[Dim, list[tuple[str, int]]]()
    for name in new:
        for axis, dim in enumerate(model.sites[name].dims[: new[name].values.ndim]):
            sides.setdefault(dim, []).append((name, axis))
    for dim, column_axes in ((dim, column_axes) for dim, column_axes in sides.items() if dims is None or dim in dims):
        now = resized.get(dim, dim)
        if dim in resized and dim.follows_data:
            labels = line_up(columns, column_axes)
            keyed = labels is not None and (not dim.observed or dim in carried_over(model))
            now = replace(now, keys=tuple(map(as_label, labels)) if keyed else None)
            resized[dim] = now if keyed else replace(now, labels=_dates_of_rows(model, columns, dim))
            continue
        order = now.labels if now.column or now.keys is None else now.keys
        for name, _ in column_axes if now.size > dim.size else ():
            columns[name] = _numbered(columns[name], dim, now)
        line_up(columns, column_axes, order, f"the labels of '{now.column}'" if now.column else "the fitted data")
        added = list(now.names()[dim.size :])
        for name, axis in column_axes if added and added != list(range(dim.size + 1, now.size + 1)) else ():
            if (
                len(added) > 1
                and (columns[name].index, columns[name].header)[axis] is None
                and columns[name].values.shape[axis] == now.size
            ):
                raise say.unplaced_groups(model.sites[name].span, added)
    return replace(model, resized=resized), columns


def _dates_of_rows(model: ModelIR, new: Mapping[str, Column], rows: Dim) -> tuple[str, ...] | None:
    """The rows of a forecast are named by their groups and dates, if those tell them apart."""
    for grid in model.time_grids if rows.observed else ():
        levels, time = grid.timing.levels, grid.clock.time
        if isinstance(levels, Frequency) and time in new and model.sites[time].dims == (rows,):
            steps = step_numbers(new[time], levels)
            groups = [new[name] for name in grid.clock.groups if name in new]
            if steps.ndim != 1 or np.isnan(steps).any() or any(x.values.shape != steps.shape for x in groups):
                return None
            if len(np.unique(np.c_[steps, *(x.values for x in groups)], axis=0)) == len(steps):
                parts = [
                    *(map(as_label, x.plain().tolist()) for x in groups),
                    date_labels(levels.days(steps.astype(int))),
                ]
                return tuple(",".join(map(str, row)) for row in zip(*parts, strict=True))
    return None


def _numbered(column: Column, fitted: Dim, now: Dim) -> Column:
    """Where the sites are numbered from 1, a square matrix with no labels may cover more than those asked for."""
    shape, labels = column.values.shape, list(now.names())
    if len(shape) != 2 or shape[0] != shape[1] or column.index is not None or column.header is not None:
        return column
    numbers = np.arange(1, shape[0] + 1)
    counted = labels[: fitted.size] == list(range(1, fitted.size + 1)) and (match(labels, numbers) >= 0).all()
    return replace(column, index=numbers, header=numbers) if counted else column


def refuse_moved_sites(model: RewrittenModel, fitted: Mapping[str, Column], new: Mapping[str, Column]) -> None:
    """A square matrix that gains sites must keep what it said of the fitted ones."""
    for name in new.keys() & fitted.keys():
        dims, before, now = model.sites[name].dims, fitted[name].values, new[name].values
        grown = len(dims) == 2 and dims[0] is dims[1] and dims[0] in model.resized and not dims[0].follows_data
        grown = grown and now.shape == shape_of(model.current(dims))
        if grown and not np.allclose(now[: len(before), : len(before)], before, 1e-4, 0, equal_nan=True):
            raise of_space.fitted_sites_differ(model.sites[name].span)


def lookups_in_order(model: ModelIR) -> list[Positions]:
    """The lookups on dimensions that can grow. A new town may bring a new region, so towns come first."""
    lookups = [x for x in model.find(Positions) if (x.searched.owned or x.searched.column)]
    lookups = [x for x in lookups if not x.searched.follows_data and x.args[0].dims and not x.searched.time]
    order = _ordered_dims(
        {
            x.searched: [dim for y in lookups if y.searched is x.searched for dim in y.dims[0].factors or y.dims[:1]]
            for x in lookups
        }
    )
    return sorted(lookups, key=lambda x: order.index(x.searched))


def _ordered_dims(sources: Mapping[Dim, Sequence[Dim]]) -> list[Dim]:
    return ordered(sources, lambda dim: sources.get(dim, ()))


def with_unseen_labels(binder: Binder, lookup: Positions) -> Dim | None:
    """The dimension that is searched, with the labels that the index has and it lacks; None if there are none."""
    dim = binder.dim(lookup.searched)
    # If the index cannot be had, whatever needs it says so later.
    with contextlib.suppress(BayesError):
        if (index := binder.value(lookup.args[0])).node.known:
            labels: list[Label] = list(index.as_column().labels())
            if unseen := [
                x for x, place in zip(labels, places_on(dim, labels, lookup.by_position), strict=True) if place < 0
            ]:
                by_keys = (
                    dim.keys is not None and dim.labels is None and (match(labels, range(1, dim.size + 1)) < 0).all()
                )
                names = dim.keys if by_keys and dim.keys else dim.labels or range(1, dim.size + 1)
                return replace(dim, size=dim.size + len(unseen), labels=(*names, *unseen), keys=None)
    return None


def refuse_misspellings(program: Program, table: Mapping[str, Column], filled_in: Collection[str]) -> None:
    """`filled_in` are the columns that matter to the answer, and will be simulated or kept as they were fitted."""
    for given in table if filled_in else ():
        if (
            given not in program.ir.sites
            and given not in program.settings.ignored
            and (name := _misspelt(given, filled_in))
        ):
            raise say.misspelt_column(given, name, program.ir.sites[name].span)


def unused_values(program: Program, table: Mapping[str, Column], new: Mapping[str, Column]) -> Iterator[BayesWarning]:
    model = program.ir
    like_the_fitted = all(name in table for name in model.named("observed"))
    for name, site in model.sites.items():
        if name in table and name not in new and site.role == "parameter":
            yield say.parameter_in_new_data(name, site.span)
        elif name in table and name not in new and not like_the_fitted:
            yield say.hidden_column(name, site.span)
    for site in model.sites.values():
        for x in find(GroupValue, [site.body]) if site.dims and site.dims[0].column else ():
            is_given = x.is_by_label and {x.name, x.index} <= new.keys() & program.table.keys()
            if is_given and _differs(program.table, new, x.name, x.index):
                yield say.changed_group_predictor(x.name, x.index, site.name, x.span)


def _differs(fitted: Mapping[str, Column], new: Mapping[str, Column], name: str, index: str) -> bool:
    def pairs(table: Mapping[str, Column]) -> set[tuple[object, object]]:
        values, labels, is_given = table[name].plain(), table[index].plain(), ~table[name].missing
        if values.shape != labels.shape:
            return set()
        return set(zip(labels[is_given].tolist(), values[is_given].tolist(), strict=True))

    known = {label_key(label): value for label, value in pairs(fitted)}
    return any(known.get(label_key(label), value) != value for label, value in pairs(new))
