"""The order in which to factorise a sparse symmetric matrix, by nested dissection (George 1973).

Taking out a separator leaves parts that do not touch, and so can be eliminated side by side. The groups of a multilevel
model fall apart at once, a series is halved again and again, and a dense matrix is never split.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.sparse import csgraph

from bayesdsl.graph.op import Array

# A row belongs to the border if it touches this share of the others. Rows within a tenth of the fullest go together.
_BORDER_SHARE, _NEARLY_FULLEST = 0.25, 0.9
# A part is not split if this share of its entries is filled, or if its separator would be this share of its rows.
_FULL_SHARE, _WIDEST_SEPARATOR = 0.8, 0.34
# A hub has so many times the entries of the average row in its part. Hubs must leave no larger piece than this share.
_HUB_FACTORS, _LARGEST_PIECE = (1, 3), 0.67
# A row that touches fewer others than this is neither.
_FEWEST_LINKS = 4


def border(pattern: Any) -> Array:
    """Which rows touch so many of the others that they are best kept dense, as those of an intercept do."""
    is_inner = np.ones(pattern.shape[0], bool)
    while is_inner.any():
        degrees = np.where(is_inner, pattern @ is_inner.astype(float) - 1, 0)
        if degrees.max() < max(_BORDER_SHARE * is_inner.sum(), _FEWEST_LINKS):
            break
        is_inner &= degrees < _NEARLY_FULLEST * degrees.max()
    return ~is_inner


def stages(pattern: Any) -> list[Array]:
    """The blocks that are eliminated together, first to last. Each stage has a row for each block, padded with -1."""
    is_waiting, inner, last_first = np.ones(pattern.shape[0], bool), pattern, list[Array]()
    while len(waiting := np.flatnonzero(is_waiting)):
        parts = _parts(inner)
        sizes = np.bincount(parts)
        is_whole = np.bincount(parts, np.diff(inner.indptr)) >= _FULL_SHARE * sizes**2
        if last_first:
            # Most of the work for a block goes with the square of its neighbours, so a smaller one saves nothing.
            is_whole |= sizes <= _neighbour_counts(pattern[waiting], parts, ~is_waiting)
        is_taken = is_whole[parts] if is_whole.all() else is_whole[parts] | _separators(inner, parts)
        last_first += _stacked(waiting[is_taken], parts[is_taken])
        is_waiting[waiting[is_taken]] = False
        inner = _without(inner, is_taken) if is_waiting.any() else inner
    return last_first[::-1]


def _parts(pattern: Any) -> Array:
    return np.asarray(csgraph.connected_components(pattern, directed=False)[1])


def _without(pattern: Any, is_taken: Array) -> Any:
    return pattern[~is_taken][:, ~is_taken]


def _neighbour_counts(rows: Any, parts: Array, is_outside: Array) -> Array:
    links = parts.astype(np.int64).repeat(np.diff(rows.indptr)) * len(is_outside) + rows.indices
    return np.bincount(np.unique(links[is_outside[rows.indices]]) // len(is_outside), minlength=parts.max() + 1)


def _separators(pattern: Any, parts: Array) -> Array:
    """For each part, the fewest rows that split it: its hubs, or a cut across its middle. Failing those, all."""
    degrees, sizes = np.diff(pattern.indptr), np.bincount(parts)
    candidates = _cuts(pattern, parts)
    for factor in _HUB_FACTORS:
        is_hub = degrees > (factor * np.bincount(parts, degrees) / sizes)[parts]
        if np.any(is_hub & (degrees > _FEWEST_LINKS)):
            pieces, largest = _parts(_without(pattern, is_hub)), np.zeros(len(sizes), int)
            np.maximum.at(largest, parts[~is_hub], np.bincount(pieces)[pieces])
            candidates.append(is_hub | (largest > _LARGEST_PIECE * sizes)[parts])
    counts = np.array([np.bincount(parts, is_taken) for is_taken in candidates])
    best = np.array(candidates)[counts.argmin(0)[parts], np.arange(len(parts))]
    return np.asarray(best | (counts.min(0) > _WIDEST_SEPARATOR * sizes)[parts])


def _cuts(pattern: Any, parts: Array) -> list[Array]:
    """The rows on either side of each part's middle, once reverse Cuthill-McKee has laid it along a line."""
    order, sizes = csgraph.reverse_cuthill_mckee(pattern, symmetric_mode=True), np.bincount(parts)
    places = np.empty(len(parts), int)
    places[order[np.argsort(parts[order], kind="stable")]] = np.arange(len(parts))
    is_late = 2 * (places - (sizes.cumsum() - sizes)[parts]) >= sizes[parts]
    return [~side & (pattern @ side.astype(float) > 0) for side in (is_late, ~is_late)]


def _stacked(rows: Array, parts: Array) -> list[Array]:
    """Blocks are padded to within a factor of two."""
    classes = np.ceil(np.log2(np.bincount(parts)[parts]))
    return [padded_lists(rows[classes == kind], parts[classes == kind]) for kind in np.unique(classes)]


def padded_lists(items: Array, owners: Array, count: int | None = None) -> Array:
    """A row for each owner, with its items and then -1. Without a `count`, only owners that have any get a row."""
    if count is None:
        labels, owners = np.unique(owners, return_inverse=True)
        count = len(labels)
    order, sizes = np.argsort(owners, kind="stable"), np.bincount(owners, minlength=count)
    lists = np.full((count, sizes.max(initial=0)), -1)
    lists[owners[order], np.arange(len(items)) - (sizes.cumsum() - sizes)[owners[order]]] = items[order]
    return lists
