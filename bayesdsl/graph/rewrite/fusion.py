"""A sum over rows, rewritten for NumPy, which pays for each pass over an array and cannot merge passes as XLA does.

A linear predictor becomes one or two matrix products, whose gradients are products too. Very many rows are taken in
blocks that stay in the cache. The result holds its data, so it is never compiled.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from bayesdsl.graph import arrays
from bayesdsl.graph.analysis.affine import AffinePiece, affine_form, design, has_fixed_index
from bayesdsl.graph.node import Node, build, constant, literal, ordered
from bayesdsl.graph.op import Array
from bayesdsl.graph.rewrite.gram import as_quadratic_form
from bayesdsl.graph.rewrite.linear_maps import DENSE_UP_TO, LinearMap, mapped, picked_rows, summed_rows
from bayesdsl.graph.rewrite.rows import row_sources, select_rows

_FEWEST_ROWS = 16
_LONG_PRODUCT = 1000
_BLOCK_ROWS = 8192
# Up to this many entries, one dense matrix serves a whole predictor.
_ONE_MATRIX = 8000


def fused(total: Node) -> Node:
    """Rewrites a scalar so that NumPy computes the same value in fewer passes."""
    root = _long_sums_rewritten(total)
    uses = Counter(source for node in ordered([root]) for source in node.inputs)
    forms: dict[Node, tuple[Array, list[AffinePiece]]] = {}

    def sources(node: Node) -> Sequence[Node]:
        if node.ndim == 1 and node.size >= _FEWEST_ROWS and node.op in ("add", "sub", "matmul", "reshape"):
            offset, pieces = form = affine_form(node, lambda part: uses[part] == 1)
            gathered = [piece for piece in pieces if piece.index is not None]
            worthwhile = len(gathered) > 1 or any(not piece.is_dense or piece.weights.size > 1 for piece in gathered)
            if worthwhile and all(np.isfinite(x).all() for x in (offset, *(piece.weights for piece in pieces))):
                forms[node] = form
                return [piece.source for piece in pieces]
        return node.inputs

    done: dict[Node, Node] = {}
    flat = functools.cache(lambda source: arrays.reshape(done[source], (source.size,)))
    for node in ordered([root], sources):
        done[node] = _predictor(node.size, *forms[node], flat) if node in forms else _rebuilt(node, done)
    return done[root]


def _rebuilt(node: Node, done: Mapping[Node, Node]) -> Node:
    inputs = tuple([done[source] for source in node.inputs])
    if has_fixed_index(node):
        return picked_rows(inputs[0], inputs[1].value)
    # A small map would be dense, and its zeros times a term of minus infinity would give NaN.
    if (
        node.op == "scatter"
        and inputs[1].known
        and inputs[1].ndim == 1
        and inputs[1].size * node.shape[0] > DENSE_UP_TO
    ):
        positions = inputs[1].value
        if positions.min() >= 0 and positions.max() < node.shape[0] and inputs[0].shape[:1] == positions.shape:
            return summed_rows(inputs[0], positions, node.shape[0])
    if node.op == "sum" and (x := inputs[0]).size >= _FEWEST_ROWS:
        if x.ndim == 1 and x.op == "mul" and any(part.known and part.size > 1 for part in x.inputs):
            return arrays.reshape(mapped(LinearMap(np.ones((1, x.size))), x), ())
        if x.ndim == 1 and x.op == "softplus" and x.size >= _LONG_PRODUCT:
            return build("total softplus", x.inputs, None, ())
        if node.attr == (1,) and _is_diagonal(x):
            return picked_rows(arrays.reshape(x.inputs[1], (x.size,)), np.arange(node.size) * (node.size + 1))
    return node if inputs == node.inputs else build(node.op, inputs, node.attr, node.shape)


def _is_diagonal(x: Node) -> bool:
    if x.op != "where" or x.ndim != 2 or x.inputs[1].shape != x.shape:
        return False
    test, _, elsewhere = x.inputs
    return test.known and elsewhere.is_literal(0) and np.array_equal(test.value, np.eye(x.shape[0]))


def _predictor(rows: int, offset: Array, pieces: list[AffinePiece], flat: Callable[[Node], Node]) -> Node:
    """`flat` gives a source as it has been rewritten, as a vector."""
    gathered = [piece for piece in pieces if piece.index is not None]
    is_small = rows * sum(source.size for source in {piece.source for piece in gathered}) <= _ONE_MATRIX
    dense = [piece for piece in gathered if piece.is_dense and not is_small]
    indexed = [piece for piece in gathered if is_small or not piece.is_dense]
    total = literal(0)
    if dense:
        matrix = np.vstack([np.broadcast_to(x.weights, (rows, x.source.size)).T for x in dense]).T
        coefficients = [flat(piece.source) for piece in dense]
        if offset.size > 1:
            # As one more column it costs next to nothing, where adding it would take a slow pass.
            matrix, offset = np.column_stack([matrix, offset]), np.zeros(1)
            coefficients.append(constant([1]))
        total += mapped(LinearMap(matrix), arrays.concat(coefficients))
    if indexed:
        joined, weights, index = design(indexed, rows, flat)
        total += build("linear", (joined,), LinearMap.of_rows(index, weights, joined.size), (rows,))
    for source, weights in ((piece.source, piece.weights) for piece in pieces if piece.index is None):
        if np.all(weights == -1):
            total -= flat(source)
        else:
            total += flat(source) if np.all(weights == 1) else constant(weights[:, 0]) * flat(source)
    return total + constant(offset) if offset.any() else total


def _scaled_terms(total: Node) -> Iterator[tuple[Node, Node]]:
    """The summands of a scalar, each as a factor times a node that is a `sum` if it can be."""
    pending = [(literal(1), total)]
    while pending:
        factor, node = pending.pop()
        if node.op == "add":
            pending += [(factor, source) for source in reversed(node.inputs)]
        elif node.op == "neg":
            pending.append((-factor, node.inputs[0]))
        elif node.op == "div":
            pending.append((factor / node.inputs[1], node.inputs[0]))
        elif node.op == "mul" and node.inputs[1].op == "sum":
            yield factor * node.inputs[0], node.inputs[1]
        else:
            yield factor, node


def _long_sums_rewritten(total: Node) -> Node:
    """Each as a quadratic form if it can be, or else in blocks of rows."""
    long: dict[int, list[tuple[Node, Node]]] = {}
    kept, forms = [], []
    for factor, node in _scaled_terms(total):
        x = node.inputs[0] if node.op == "sum" else node
        if x is not node and x.ndim == 1 and (form := as_quadratic_form(x)) is not None:
            forms.append(factor * form)
        elif x.ndim == 1 and x.size > 4 * _BLOCK_ROWS and all(source.known for source in row_sources([x])):
            long.setdefault(x.size, []).append((factor, x))
        else:
            kept.append(factor * node)
    if not long and not forms:
        return total
    for rows, terms in long.items():
        factors, vectors = zip(*terms, strict=True)
        lookups = [
            node.inputs for node in ordered(vectors) if has_fixed_index(node) and node.inputs[1].shape == (rows,)
        ]
        sizes = {index: source.shape[0] for source, index in lookups}
        # In the order of the largest index, a block reads few of its groups. It must be long beside any other's.
        main = max(sizes, key=sizes.__getitem__, default=None)
        order = np.arange(rows) if main is None else np.argsort(main.value, kind="stable")
        length = max([_BLOCK_ROWS, *(4 * size for size in sizes.values() if size < max(sizes.values()))])
        # Within a block they stay mixed, since each sum over neighbours would wait for the one before.
        for block in map(np.sort, np.array_split(order, -(-rows // length))):
            kept += [f * arrays.sum_over(x) for f, x in zip(factors, select_rows(vectors, block), strict=True)]
    return functools.reduce(Node.__add__, kept + forms)
