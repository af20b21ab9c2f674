"""Variable elimination, on all the elements of one parameter at a time.

The tables that touch a block add up to one over the block and its neighbours, and summing over the block leaves a
table over the neighbours.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bayesdsl import limits
from bayesdsl.compiler.transform.discrete.blocks import Blocks
from bayesdsl.compiler.transform.discrete.factors import MERGE_FROM, Table, alike_rows, looked_up
from bayesdsl.compiler.transform.discrete.runs import totals_of_runs
from bayesdsl.compiler.transform.discrete.states import States
from bayesdsl.compiler.transform.rows.cells import equal_rows
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.analysis.dependence import NOTHING, TooManyDependencies
from bayesdsl.graph.node import Node, constant, literal
from bayesdsl.graph.ops.markov import FLOOR, forward
from bayesdsl.graph.rewrite.cases import bare
from bayesdsl.graph.sparse.fingerprints import fingerprints, merged

Array = np.ndarray


@dataclass(frozen=True, eq=False)
class Stage:
    """Blocks of one kind, summed out."""

    # The elements by blocks, steps and places, with NOTHING in the gaps; and the number of states in each place.
    elements: Array
    sizes: list[int]
    neighbours: Array
    # By the block's states, the neighbours' states and histories; for chains, the result of `forward`.
    logs: Node
    # For each block, which of the histories it has.
    histories: Array

    @property
    def is_merged(self) -> bool:
        """Whether some blocks share a history."""
        return self.logs.shape[-1] < len(self.elements)

    @property
    def is_chain(self) -> bool:
        return self.elements.shape[1] > 1

    @property
    def last(self) -> Node:
        """`logs` at the last step."""
        return arrays.pick(self.logs, self.elements.shape[1] - 1, 2) if self.is_chain else self.logs

    @functools.cached_property
    def total(self) -> Node:
        """The log of the sum, by the neighbours' states and blocks."""
        top = maths.maximum(peak := arrays.peak(self.last, 0), FLOOR)
        # The largest term is 1, unless all are impossible. The peak then says so, and the slope is 0.
        terms = maths.maximum(arrays.sum_over(maths.exp(self.last - top), 0), 0.5)
        total = arrays.pick(peak, 0, 0) + maths.log(terms)
        total = arrays.take_last(total, self.histories) if self.is_merged else total
        # The sum also runs over the gaps, and over a step before the first, on which nothing depends.
        spare = ((self.elements == NOTHING).sum(1) + self.is_chain) @ np.log(self.sizes)
        return total - constant(spare) if spare.any() else total


@dataclass(frozen=True)
class _Rows:
    """Some of a table's rows: the block and the step of each, and the axes on which their elements lie."""

    table: Table
    rows: Array
    block: Array
    step: Array
    axes: Array


def _stages(blocks: Blocks, tables: Sequence[Table]) -> Iterator[Stage]:
    """Sums over the blocks, with one stage for each shape of block."""
    members, near = blocks.members(), blocks.neighbours()
    filled = (members[:, 0] != NOTHING) | blocks.is_chain
    for kind, kept in alike_rows(np.column_stack([filled, np.where(near == NOTHING, 0, blocks.counts[near])])):
        places, around = kind[: len(blocks.sizes)] > 0, [x for x in kind[len(blocks.sizes) :].tolist() if x]
        length = int((members[kept] != NOTHING).any((0, 2)).sum())
        elements, sizes = members[kept, :length][..., places], blocks.sizes[places].tolist()
        # The axes are the places of the step before, if it is a chain, those of the step, the neighbours, and rows.
        states = (*sizes * (1 + (length > 1)), *around)
        neighbours, axis_of = near[kept, : len(around)], places.cumsum() - 1 + len(sizes) * (length > 1)
        parts = []
        for table, of_rows in zip(tables, blocks.of_rows, strict=True):
            rows = np.flatnonzero((of_rows != NOTHING) & kept[of_rows])
            scope, block = table.scope[rows], (kept.cumsum() - 1)[of_rows[rows]]
            step = blocks.step[scope].max(1, initial=0)
            inner = axis_of[blocks.slot[scope]] - len(sizes) * (step[:, None] - blocks.step[scope])
            outer = len(states) - len(around) + (neighbours[block, None] < scope[..., None]).sum(-1)
            for axes, alike in alike_rows(np.where(blocks.block[scope] == NOTHING, outer, inner)):
                parts.append(_Rows(table, rows[alike], block[alike], step[alike], axes))
        firsts, histories = _histories(parts, len(elements))
        logs, shape = literal(0), (*states, length * len(firsts))
        for part in parts:
            if (is_first := firsts[histories[part.block]] == part.block).any():
                cells = part.step * len(firsts) + histories[part.block]
                logs += _on_axes(part.table, part.rows[is_first], cells[is_first], part.axes, shape)
        logs, combinations = arrays.broadcast(logs, shape), math.prod(sizes)
        if length > 1:
            logs = forward(arrays.reshape(logs, (combinations, combinations, math.prod(around), length, len(firsts))))
        else:
            logs = arrays.reshape(logs, (combinations, math.prod(around), len(firsts)))
        yield Stage(elements, sizes, neighbours, logs, histories)


def _histories(parts: Sequence[_Rows], count: int) -> tuple[Array, Array]:
    """Blocks with the same densities, as animals with one capture history have, are summed over just once.

    It gives the first block with each history, and the history of each block.
    """
    if count < MERGE_FROM:
        return np.arange(count), np.arange(count)
    prints = np.zeros(count, np.uint64)
    for number, part in enumerate(parts):
        densities = (_sources(piece)[part.rows] for piece in part.table.pieces)
        prints += fingerprints(part.block, [number, part.step, *densities], count)
    return merged(prints)


def _is_repeated(piece: Node) -> bool:
    """Whether a matrix has the same values in all its rows of data."""
    return piece.ndim == 2 and piece.op == "broadcast" and piece.inputs[0].shape == (piece.shape[0], 1)


def _sources(piece: Node) -> Array:
    """A number for each row of a piece, which is shared by rows that are sure to be equal."""
    if piece.known:
        return equal_rows(np.atleast_2d(piece.value), piece.shape[-1])[1]
    if _is_repeated(piece):
        return np.zeros(piece.shape[1], int)
    return looked_up(piece if piece.ndim == 1 else arrays.transpose(piece))[1]


def _on_axes(table: Table, rows: Array, places: Array, axes: Array, shape: tuple[int, ...]) -> Node:
    """Some of a table's rows, summed in their places along the last axis, and each of its elements on its own axis."""
    if all(piece.ndim == 1 and not bare(piece).shape for piece in table.pieces):
        part = _repeated(arrays.add_axis(arrays.stack(list(map(bare, table.pieces)))), places, shape[-1])
    else:
        pieces = [_totals(piece, rows, places, shape[-1]) for piece in table.pieces]
        widest = max(piece.shape[1] for piece in pieces)
        part = arrays.concat([arrays.broadcast(piece, (piece.shape[0], widest)) for piece in pieces], 0)
    length = part.shape[-1]
    if np.any(np.diff(axes) < 0):
        order = np.arange(part.shape[0]).reshape([shape[axis] for axis in axes]).transpose(np.argsort(axes))
        part = arrays.take(part, order.ravel())
    return arrays.reshape(part, (*(size if axis in axes else 1 for axis, size in enumerate(shape[:-1])), length))


def _repeated(value: Node, places: Array, size: int) -> Node:
    """The sums in each place, of rows that all have this value."""
    counts = np.bincount(places, minlength=size)
    value = value if counts.all() else maths.where(constant(counts), value, 0)
    return value * bare(constant(np.maximum(counts, 1)))


def _totals(piece: Node, rows: Array, places: Array, size: int) -> Node:
    """The sum of a piece's rows in each place, as a matrix. It has one column if all the places are alike."""
    if piece.ndim == 1 and not (value := bare(piece)).shape:
        sums = _repeated(value, places, size)
        return arrays.reshape(sums, (1, sums.size))
    if _is_repeated(piece):
        return _repeated(piece.inputs[0], places, size)
    each, cases = len(rows) // size, piece.size // piece.shape[-1]
    is_whole = np.array_equal(rows, np.arange(piece.shape[-1]))
    if is_whole and size == 1 and (running := totals_of_runs(piece)) is not None:
        return running
    if is_whole and np.array_equal(places, np.arange(size).repeat(each)) and (each == 1 or piece.ndim == 2):
        return arrays.sum_over(arrays.reshape(piece, (cases, size, each)), 2)
    x, sources = looked_up(piece if piece.ndim == 1 else arrays.transpose(piece))
    sums = _gathered(x, sources[rows], places, size)
    return arrays.reshape(sums, (1, size)) if piece.ndim == 1 else arrays.transpose(sums)


def _gathered(x: Node, rows: Array, places: Array, size: int) -> Node:
    if np.bincount(places).max() > 1:
        whole = np.array_equal(rows, np.arange(x.shape[0]))
        return arrays.scatter(x if whole else arrays.take(x, rows), constant(places), size)
    sources = np.full(size, x.shape[0])
    sources[places] = rows
    return arrays.take(x if len(rows) == size else arrays.concat([x, arrays.zeros(x.shape, 0, 1)], 0), sources)


def _rest(table: Table, blocks: Array) -> list[Table]:
    if len(rows := np.flatnonzero(blocks == NOTHING)) in (0, len(blocks)):
        return [table] if len(rows) else []
    pieces = (_totals(piece, rows, np.arange(len(rows)), len(rows)) for piece in table.pieces)
    return [Table(table.scope[rows], [arrays.broadcast(piece, (piece.shape[0], len(rows))) for piece in pieces])]


def eliminate(tables: Sequence[Table], states: States) -> list[Stage]:
    """Sums over all the discrete elements, one parameter at a time.

    The cheapest parameter goes first. The stages with no neighbours add up to the log of the whole sum.
    """
    names, stages, work = states.by_name(), list[Stage](), 0.0
    while names:
        scopes = [table.scope for table in tables]
        options: dict[tuple[str, ...], Blocks] = {(x,): Blocks(mine, scopes, states) for x, mine in names.items()}
        if len(chains := tuple(name for (name,), own in options.items() if own.is_tied)) > 1:
            options[chains] = Blocks(np.any([names[name] for name in chains], 0), scopes, states)
        chosen, blocks = min(options.items(), key=lambda pair: pair[1].cost)
        if (work := work + blocks.cost) > limits.SUMMED_TERMS:
            raise TooManyDependencies(blocks.widest)
        new = list(_stages(blocks, tables))
        tables = [rest for table, own in zip(tables, blocks.of_rows, strict=True) for rest in _rest(table, own)]
        tables += [Table(stage.neighbours, [stage.total]) for stage in new if stage.neighbours.size]
        stages, names = stages + new, {name: mine for name, mine in names.items() if name not in chosen}
    return stages
