"""Variable elimination, on all the elements of one parameter at a time.

Its elements fall into blocks, which no table joins. The tables that touch a block add up to one over the block and its
neighbours, and summing over the block leaves a table over the neighbours. A block in which only successive elements
meet is a Markov chain, and is summed by the forward algorithm.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bayesdsl import limits
from bayesdsl.compiler.lower.summing.factors import Table, alike_rows
from bayesdsl.compiler.lower.summing.states import States
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.cases import bare
from bayesdsl.graph.involvement import NOTHING, Crowded
from bayesdsl.graph.node import Node, constant, literal
from bayesdsl.graph.ops.markov import FLOOR, forward

Array = np.ndarray


@dataclass(frozen=True, eq=False)
class Stage:
    """Blocks of one kind, summed out."""

    # Blocks by elements. A chain that is shorter than the others ends in NOTHING.
    own: Array
    neighbours: Array
    # By the block's states, the neighbours' states and blocks; for chains, the result of `forward`.
    logs: Node
    is_chain: bool
    # The log of the sum, by the neighbours' states and blocks.
    total: Node


def connected(scopes: Sequence[Array], size: int) -> Array:
    """A number for each element, which is shared by those that some rows link. NOTHING links nothing."""
    links = [np.column_stack([scope.max(1), column])[column != NOTHING] for scope in scopes for column in scope.T]
    pairs = np.concatenate([np.zeros((0, 2), int), *links])
    if np.all(pairs[:, 0] == pairs[:, 1]):
        return np.arange(size)
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), (size, size))
    return np.asarray(csgraph.connected_components(graph, directed=False)[1], int)


def _ranks(groups: Array) -> Array:
    """How many earlier items are in the same group."""
    order, ranks = np.argsort(groups, kind="stable"), np.empty(len(groups), int)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks


def _listed(groups: Array, items: Array, count: int) -> Array:
    """Each group's items in a row, filled up with NOTHING."""
    ranks = _ranks(groups)
    rows = np.full((count, ranks.max(initial=-1) + 1), NOTHING)
    rows[groups, ranks] = items
    return rows


class _Blocks:
    """The blocks of one parameter, and what summing them out next would cost."""

    def __init__(self, mine: Array, tables: Sequence[Table], states: States) -> None:
        size, elements = len(mine), np.flatnonzero(mine)
        inner = [np.where(mine[table.scope], table.scope, NOTHING) for table in tables]
        # The extra place is for NOTHING.
        self.block, self.rank = np.full((2, size + 1), NOTHING)
        self.block[elements] = np.unique(connected(inner, size)[elements], return_inverse=True)[1]
        self.rank[elements], count = _ranks(self.block[elements]), self.block.max() + 1
        self.of_rows = [self.block[scope.max(1, initial=NOTHING)] for scope in inner]
        pairs = [
            (own[:, None] * size + table.scope)[(own >= 0)[:, None] & ~mine[table.scope]]
            for own, table in zip(self.of_rows, tables, strict=True)
        ]
        blocks, others = np.divmod(np.unique(np.concatenate([elements[:0], *pairs])), size)
        self.states, self.counts, self.elements = int(states.count[elements[0]]), states.count, elements
        lengths, self.near = np.bincount(self.block[elements]), (blocks, others)
        self.is_chain = lengths.max() > 2 and all(map(self._joins_only_successors, inner))
        around = np.bincount(blocks, np.log(states.count[others]), count)
        logs = around + (
            np.log(self.states**2 * float(lengths.max())) if self.is_chain else lengths * math.log(self.states)
        )
        self.cost = float(np.exp(np.minimum(logs, 100)).sum())
        self.widest = np.r_[elements[self.block[elements] == logs.argmax()], others[blocks == logs.argmax()]]
        self.lengths = lengths

    def _joins_only_successors(self, inner: Array) -> bool:
        ranks = self.rank[inner]
        return bool(np.all((inner == NOTHING) | (ranks >= ranks.max(1, keepdims=True, initial=0) - 1)))

    def stages(self, tables: Sequence[Table]) -> Iterator[Stage]:
        count = len(self.lengths)
        members, near = _listed(self.block[self.elements], self.elements, count), _listed(*self.near, count)
        kinds = np.column_stack([self.lengths * (not self.is_chain), np.where(near == NOTHING, 0, self.counts[near])])
        for kind, kept in alike_rows(kinds):
            sizes = kind[1:][kind[1:] > 0].tolist()
            own, neighbours = members[kept, : self.lengths[kept].max()], near[kept, : len(sizes)]
            width = 2 if self.is_chain else own.shape[1]
            shape = (*[self.states] * width, *sizes, own.size if self.is_chain else len(own))
            parts = (
                part
                for table, blocks in zip(tables, self.of_rows, strict=True)
                for part in self._parts(table, blocks, kept, neighbours, shape)
            )
            logs = arrays.broadcast(sum(parts, literal(0)), shape)
            if self.is_chain:
                logs = forward(arrays.reshape(logs, (self.states, self.states, math.prod(sizes), *own.shape[::-1])))
                # The state before the first, and those after a short chain's last, are free.
                spare = constant(math.log(self.states) * (1 + (own == NOTHING).sum(1)))
                yield Stage(own, neighbours, logs, True, log_sum(arrays.pick(logs, len(own.T) - 1, 2)) - spare)
            else:
                logs = arrays.reshape(logs, (self.states**width, math.prod(sizes), len(own)))
                yield Stage(own, neighbours, logs, False, log_sum(logs))

    def _parts(
        self, table: Table, blocks: Array, kept: Array, neighbours: Array, shape: tuple[int, ...]
    ) -> Iterator[Node]:
        """A table's rows in the blocks that are kept, on the axes of `shape`."""
        rows = np.flatnonzero((blocks >= 0) & kept[blocks])
        scope, slots = table.scope[rows], (kept.cumsum() - 1)[blocks[rows]]
        ranks, first = self.rank[scope], len(shape) - 1 - neighbours.shape[1]
        outer = first + ((neighbours[slots, None] < scope[..., None]).sum(-1))
        steps = ranks.max(1, initial=0) * self.is_chain
        axes = np.where(ranks == NOTHING, outer, ranks - steps[:, None] + self.is_chain)
        for own, alike in alike_rows(axes):
            places = (steps * len(neighbours) + slots)[alike]
            pieces = [_totals(piece, rows[alike], places, shape[-1]) for piece in table.pieces]
            length = max(piece.shape[-1] for piece in pieces)
            part = arrays.concat([arrays.broadcast(piece, (piece.shape[0], length)) for piece in pieces], 0)
            if np.any(np.diff(own) < 0):
                order = np.arange(part.shape[0]).reshape([shape[axis] for axis in own]).transpose(np.argsort(own))
                part = arrays.take(part, order.ravel())
            yield arrays.reshape(part, (*(size if axis in own else 1 for axis, size in enumerate(shape[:-1])), length))


def _totals(piece: Node, rows: Array, places: Array, size: int) -> Node:
    """The sum of a piece's rows in each place, as a matrix. It has one column if all the places are alike."""
    if piece.ndim == 1 and not (value := bare(piece)).shape:
        counts = bare(constant(np.bincount(places, minlength=size)))
        sums = maths.where(counts, value, 0) * counts if counts.shape else value * counts
        return arrays.reshape(sums, (1, sums.size))
    each, cases = len(rows) // size, piece.size // piece.shape[-1]
    is_whole = np.array_equal(rows, np.arange(piece.shape[-1]))
    if is_whole and size == 1 and (sums := _on_either_side(piece)) is not None:
        return sums
    if is_whole and np.array_equal(places, np.arange(size).repeat(each)) and (each == 1 or piece.ndim == 2):
        return arrays.sum_over(arrays.reshape(piece, (cases, size, each)), 2)
    x = piece if piece.ndim == 1 else arrays.transpose(piece)
    if x.op == "take" and x.attr is None and x.inputs[1].ndim == 1:
        x, rows = x.inputs[0], x.inputs[1].value[rows]
    sums = _gathered(x, rows, places, size)
    return arrays.reshape(sums, (1, size)) if piece.ndim == 1 else arrays.transpose(sums)


def _on_either_side(piece: Node) -> Node | None:
    """Where each case takes one vector up to some row and another from there, two running sums give all the totals."""
    if (
        piece.op != "where"
        or piece.ndim != 2
        or not piece.inputs[0].known
        or any(x.ndim != 1 for x in piece.inputs[1:])
    ):
        return None
    mask, zero = np.broadcast_to(piece.inputs[0].value != 0, piece.shape), constant([0])
    order, counts = np.argsort(-mask.sum(0), kind="stable"), mask.sum(1)
    if not np.array_equal(mask[:, order], np.arange(len(order)) < counts[:, None]):
        return None
    yes, no = (arrays.take(arrays.broadcast(x, order.shape), order) for x in piece.inputs[1:])
    sums = arrays.concat([zero, arrays.cumsum(yes)]) + arrays.concat([arrays.cumsum(no, backwards=True), zero])
    return arrays.add_axis(arrays.take(sums, counts))


def _gathered(x: Node, rows: Array, places: Array, size: int) -> Node:
    if np.bincount(places).max() > 1:
        whole = np.array_equal(rows, np.arange(x.shape[0]))
        return arrays.scatter(x if whole else arrays.take(x, rows), constant(places), size)
    sources = np.full(size, x.shape[0])
    sources[places] = rows
    return arrays.take(x if len(rows) == size else arrays.concat([x, arrays.zeros(x.shape, 0, 1)], 0), sources)


def log_sum(logs: Node) -> Node:
    """Over the first axis. Where every term is impossible, so is the sum, and its slope is 0."""
    top = maths.maximum(arrays.peak(logs, 0), FLOOR)
    return arrays.pick(top, 0, 0) + maths.log_or_impossible(arrays.sum_over(maths.exp(logs - top), 0))


def _rest(table: Table, blocks: Array) -> list[Table]:
    if len(rows := np.flatnonzero(blocks == NOTHING)) in (0, len(blocks)):
        return [table] * bool(len(rows))
    return [
        Table(
            table.scope[rows],
            [
                _totals(piece, rows, np.arange(len(rows)), len(rows)) * constant(np.ones(len(rows)))
                for piece in table.pieces
            ],
        )
    ]


def eliminate(tables: Sequence[Table], states: States) -> list[Stage]:
    """The cheapest parameter goes first. The stages with no neighbours add up to the log of the whole sum."""
    names, stages, work = states.by_name(), list[Stage](), 0.0
    while names:
        options = {name: _Blocks(mine, tables, states) for name, mine in names.items()}
        blocks = options[name := min(options, key=lambda name: options[name].cost)]
        if (work := work + blocks.cost) > limits.SUMMED_TERMS:
            raise Crowded(blocks.widest)
        new = list(blocks.stages(tables))
        tables = [rest for table, own in zip(tables, blocks.of_rows, strict=True) for rest in _rest(table, own)]
        tables += [Table(stage.neighbours, [stage.total]) for stage in new if stage.neighbours.size]
        stages += new
        del names[name]
    return stages
