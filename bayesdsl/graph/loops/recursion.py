"""Vectors that are given by formulas in their own earlier elements.

The elements are the cells of a grid, each group's steps together. A formula is written for all the cells at once, and
reads a stand-in for each vector at the cell itself or a fixed number of steps before it.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from bayesdsl.graph import arrays
from bayesdsl.graph.analysis.affine import is_affine
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.loops.recurrences import Edge, recurrence, shifted
from bayesdsl.graph.loops.scan import fold
from bayesdsl.graph.loops.windows import with_long_sums_joined
from bayesdsl.graph.node import Node, apply, downstream, literal, ordered, placeholder
from bayesdsl.graph.rewrite.rows import RowFunction, keeps_rows_apart
from bayesdsl.graph.substitution import Substitution

_INVERSES = {"sqrt": "square", "exp": "log"}


def solved(formulas: Sequence[Node], pasts: Sequence[Node], grid: tuple[int, int]) -> list[Node]:
    """Solves the formulas for their vectors, by a linear recurrence if it can, and otherwise by a loop.

    Each formula comes after those whose vectors it reads at its own step.
    """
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
    if by_cell and is_affine(formulas, reads):
        solutions = _linear(formulas, reads, grid)
    else:
        solutions = (by_cell and _linear_on_another_scale(formulas, reads, grid)) or _looped(formulas, reads, grid)
    return [arrays.reshape(x, pasts[0].shape) for x in solutions]


def _before(inverse: str, node: Node) -> Node:
    """The node on the other scale. It passes through the choices between rules, and undoes what it can."""
    if node.op == "where" and node.inputs[0].known:
        return apply("where", node.inputs[0], *(_before(inverse, x) for x in node.inputs[1:]))
    return node.inputs[0] if _INVERSES.get(node.op) == inverse else apply(inverse, node)


def _linear_on_another_scale(
    formulas: Sequence[Node], reads: Mapping[Node, tuple[int, int]], grid: tuple[int, int]
) -> list[Node] | None:
    """For one sequence whose square or log is a linear recurrence, as the sd of a GARCH model is. Otherwise None."""
    if formulas[1:]:
        return None
    shape, nodes = grid if grid[0] > 1 else grid[1:], ordered(formulas)
    for forward, inverse in _INVERSES.items():
        # Each read is supposed to be a function of the other scale, which the formula must then undo at once.
        supposed = Substitution({read: apply(forward, read) for read in reads})
        uses = [x for x in nodes if x.op == inverse and _picks_among(x.inputs[0], reads)]
        rewritten = Substitution({x: _before(inverse, supposed(x.inputs[0])) for x in uses})
        is_only_use = reads.keys().isdisjoint(ordered([Substitution(dict.fromkeys(uses, literal(1)))(formulas[0])]))
        if not (uses and is_only_use):
            continue
        formula = rewritten(formulas[0])
        linear = _before(inverse, formula)
        if is_affine([linear], reads):
            solution = arrays.reshape(_linear([linear], reads, grid)[0], shape)
            lags = {read: arrays.reshape(shifted(solution, back), read.shape) for read, (_, back) in reads.items()}
            return [Substitution(lags)(formula)]
    return None


def _picks_among(node: Node, reads: Collection[Node]) -> bool:
    """Whether it is a read in the cells where it is not known."""
    if node.op == "where" and node.inputs[0].known:
        return all(x.known or _picks_among(x, reads) for x in node.inputs[1:])
    return node in reads


def _linear(formulas: Sequence[Node], reads: Mapping[Node, tuple[int, int]], grid: tuple[int, int]) -> list[Node]:
    shape = grid if grid[0] > 1 else grid[1:]
    at_zero = Substitution({node: arrays.broadcast(literal(0), node.shape) for node in reads})
    slopes = {}
    for state, formula in enumerate(formulas):
        used = [node for node in ordered([formula]) if node in reads and (reads[node][1] or reads[node][0] < state)]
        for node, slope in zip(used, gradient(formula, used), strict=True):
            slopes[Edge(state, *reads[node])] = arrays.reshape(slope, shape)
    return recurrence([arrays.reshape(at_zero(x), shape) for x in formulas], slopes)


def _with_windows(
    formulas: Sequence[Node], reads: Mapping[Node, tuple[int, int]]
) -> tuple[list[Node], dict[Node, tuple[int, tuple[int, ...]]]]:
    """The formulas with a stand-in for each long run of lags; and for each of those, its state and its lags."""
    windows: dict[Node, tuple[int, tuple[int, ...]]] = {}

    def join(nodes: Sequence[Node]) -> Node | None:
        if not all(node in reads and reads[node][1] and reads[node][0] == reads[nodes[0]][0] for node in nodes):
            return None
        window = placeholder(f"window {len(windows)}", (nodes[0].size, len(nodes)))
        windows[window] = reads[nodes[0]][0], tuple(reads[node][1] for node in nodes)
        return window

    return [with_long_sums_joined(formula, join) for formula in formulas], windows


def _looped(formulas: Sequence[Node], reads: Mapping[Node, tuple[int, int]], grid: tuple[int, int]) -> list[Node]:
    groups, steps = grid
    formulas, windows = _with_windows(formulas, reads)
    functions = [RowFunction([formula], [*reads, *windows]) for formula in formulas]
    given = list(dict.fromkeys(x for function in functions for x in function.given))
    by_step = np.arange(groups * steps).reshape(grid).T
    depths = [max([1, *(back for source, back in reads.values() if source == state)]) for state in range(len(formulas))]
    # The loop carries a vector for each lag of a state, or one matrix with a column for each if it has a window.
    wide = sorted({state for state, _ in windows.values()})
    keys = [(state, back) for state, depth in enumerate(depths) if state not in wide for back in range(1, depth + 1)]

    def body(carried: list[Node], rows: list[Node]) -> list[Node]:
        known, pasts = dict(zip(keys, carried, strict=False)), dict(zip(wide, carried[len(keys) :], strict=True))
        known |= {(state, k + 1): arrays.pick(past, k) for state, past in pasts.items() for k in range(depths[state])}
        read = {node: _columns(pasts[state], np.array(lags) - 1) for node, (state, lags) in windows.items()}
        for state, function in enumerate(functions):
            read |= {node: known.get(key, known[0, 1]) for node, key in reads.items()}
            known[state, 0] = function(groups, dict(zip(given, rows, strict=True)) | read)[0]
        now = [arrays.broadcast(known[state, 0], (groups,)) for state in range(len(formulas))]
        moved = [arrays.concat([arrays.add_axis(now[s]), arrays.part(pasts[s], 0, depths[s] - 1)]) for s in wide]
        lags = [now[state] if back == 1 else known[state, back - 1] for state, back in keys]
        # The gradient needs the lags at every step, but of a window only what is computed from it.
        windowed = downstream(now, pasts.values())
        reduced = [x for x in windowed if x.ndim == 1 and any(y.ndim > 1 and y in windowed for y in x.inputs)]
        return [*lags, *moved, *lags, *(now[state] for state in wide), *reduced]

    sequences = [arrays.take(x, by_step) if groups > 1 else arrays.add_axis(x, 1) for x in given]
    starts = [arrays.broadcast(1, shape) for shape in [(groups,)] * len(keys) + [(groups, depths[s]) for s in wide]]
    kept = fold(body, starts, sequences, steps)[len(starts) :]
    places = [len(keys) + wide.index(s) if s in wide else keys.index((s, 1)) for s in range(len(formulas))]
    return [arrays.transpose(kept[place]) for place in places]


def _columns(matrix: Node, chosen: np.ndarray) -> Node:
    if np.all(np.diff(chosen) == 1):
        return arrays.part(matrix, int(chosen[0]), int(chosen[-1]) + 1)
    return arrays.transpose(arrays.take(arrays.transpose(matrix), chosen))
