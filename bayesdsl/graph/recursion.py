"""Vectors that are given by formulas in their own earlier elements.

The elements are the cells of a grid, each group's steps together. A formula is written for all the cells at once, and
reads a stand-in for each vector at the cell itself or a fixed number of steps before it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from bayesdsl.graph import arrays
from bayesdsl.graph.affine import is_affine
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.loops import scan
from bayesdsl.graph.node import Node, literal, ordered, placeholder
from bayesdsl.graph.recurrences import Edge, recurrence
from bayesdsl.graph.rows import RowFunction, keeps_rows_apart
from bayesdsl.graph.substitution import Substitution


def solved(formulas: Sequence[Node], pasts: Sequence[Node], grid: tuple[int, int]) -> list[Node]:
    """Each formula comes after those whose vectors it reads at its own step."""
    stand_ins: dict[tuple[int, int], Node] = {}
    replaced = {}
    for node in ordered(formulas):
        source = node.inputs[0] if node.op == "take" else node
        if source in pasts:
            back = int((np.arange(node.size) - node.inputs[1].value).max()) if node.inputs else 0
            key = pasts.index(source), back
            replaced[node] = stand_ins.setdefault(key, placeholder(f"{source.attr} {back}", node.shape))
    formulas = list(map(Substitution(replaced), formulas))
    reads = {node: key for key, node in stand_ins.items()}
    # A linear recurrence has one slope in each cell for each thing that it reads.
    by_cell = all(x.ndim == 1 for x in reads) and keeps_rows_apart(formulas, reads)
    found = (_linear if by_cell and is_affine(formulas, reads) else _looped)(formulas, reads, grid)
    return [arrays.reshape(x, pasts[0].shape) for x in found]


def _linear(formulas: Sequence[Node], reads: Mapping[Node, tuple[int, int]], grid: tuple[int, int]) -> list[Node]:
    shape = grid if grid[0] > 1 else grid[1:]
    at_zero = Substitution({node: arrays.broadcast(literal(0), node.shape) for node in reads})
    slopes = {}
    for state, formula in enumerate(formulas):
        own = [node for node in ordered([formula]) if node in reads and (reads[node][1] or reads[node][0] < state)]
        for node, slope in zip(own, gradient(formula, own), strict=True):
            slopes[Edge(state, *reads[node])] = arrays.reshape(slope, shape)
    return recurrence([arrays.reshape(at_zero(x), shape) for x in formulas], slopes)


def _looped(formulas: Sequence[Node], reads: Mapping[Node, tuple[int, int]], grid: tuple[int, int]) -> list[Node]:
    groups, steps = grid
    functions = [RowFunction([formula], reads) for formula in formulas]
    given = list(dict.fromkeys(x for function in functions for x in function.given))
    by_step = np.arange(groups * steps).reshape(grid).T
    depths = [max([1, *(back for own, back in reads.values() if own == state)]) for state in range(len(formulas))]
    keys = [(state, back) for state, depth in enumerate(depths) for back in range(1, depth + 1)]

    def body(states: list[Node], rows: list[Node]) -> list[Node]:
        known = dict(zip(keys, states, strict=True))
        for state, function in enumerate(functions):
            read = {node: known.get(key, states[0]) for node, key in reads.items()}
            known[state, 0] = function(groups, dict(zip(given, rows, strict=True)) | read)[0]
        return [known[state, back - 1] for state, back in keys]

    sequences = [arrays.take(x, by_step) if groups > 1 else arrays.add_axis(x, 1) for x in given]
    found = scan(body, [arrays.broadcast(1, (groups,))] * len(keys), sequences, steps)
    return [arrays.transpose(found[keys.index((state, 1))]) for state in range(len(formulas))]
