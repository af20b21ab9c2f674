"""Choosing the pattern by which a density's Hessian is measured and factorised."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from bayesdsl import switches
from bayesdsl.engines import tuning
from bayesdsl.engines.density import Array, Density, Submatrix
from bayesdsl.engines.optimise.curvature import Pattern
from bayesdsl.engines.optimise.links import Links
from bayesdsl.engines.optimise.ordering import column_colours, elimination_rounds
from bayesdsl.graph.analysis.sparsity import Sparsity


def find_pattern(density: Density, point: Array, candidates: Iterable[Array], colours: Array, long: Array) -> Pattern:
    """The cheapest pattern that describes the Hessian at the point, or else a rough one.

    `candidates` are coordinates that may fall into blocks, and `long` has those of the long vectors. Coordinates that
    share one of the `colours` are elements of one vector.
    """
    blocked = _in_blocks(density, point, candidates)
    plain = blocked or Pattern.dense(density.size)
    if len(plain.shared) <= tuning.MOST_BORDER or not (len(long) and switches.enabled("sparse_factor")):
        return plain if _is_affordable(plain, density) else Pattern.diagonal(colours)
    sparsity = density.sparsity(long)
    is_sparse = sparsity is not None and sparsity.rank <= tuning.MOST_HELD_SUMS
    linked = _sparse(density, long, sparsity) if sparsity and is_sparse else None
    if linked and 2 * linked.products < plain.products and _is_affordable(linked, density):
        return linked
    # Crossed effects fill their factor, but each has so many links that none of them matters much.
    is_dear = is_sparse and tuning.dense_work(len(plain.shared)) > tuning.DEAR_CORNER * density.work
    if is_dear or not _is_affordable(plain, density):
        return rough_pattern(colours, long)
    return blocked or Pattern.linked(Links(Submatrix(long), None, [], np.arange(len(long)), 0), density.size)


def rough_pattern(colours: Array, long: Array) -> Pattern:
    """The diagonal of the long vectors, corrected in a few directions, and all the entries of the other coordinates."""
    from scipy import sparse

    if not (len(long) and switches.enabled("sparse_factor")):
        return Pattern.diagonal(colours)
    diagonal, renumbered = sparse.eye_array(len(long), format="csr"), np.unique(colours[long], return_inverse=True)[1]
    return Pattern.linked(Links(Submatrix(long), diagonal, [len(long)], renumbered, None), len(colours))


def _is_affordable(pattern: Pattern, density: Density) -> bool:
    count = pattern.products
    return (
        count <= tuning.MOST_SHARED
        and count * density.size <= tuning.MOST_ELEMENTS_AT_ONCE
        and count * density.work <= tuning.MOST_HESSIAN_WORK
    )


def _in_blocks(density: Density, point: Array, candidates: Iterable[Array]) -> Pattern | None:
    """The first candidate whose groups are in fact uncoupled at the point."""
    size, rng = density.size, np.random.default_rng(0)
    tolerance = 0.3 if density.work * size > tuning.DEAR_HESSIAN and density.calls_lapack else 1e-7
    for blocks in candidates:
        if not _is_affordable(pattern := Pattern.around(blocks, size), density):
            continue
        probes, trial = Pattern(blocks, pattern.shared[:0]).probes(size), np.zeros(size)
        trial[blocks] = rng.standard_normal(blocks.shape)
        products = density.curvatures(point[None], np.vstack([probes, trial]))[2][0][:, blocks]
        with np.errstate(all="ignore"):
            predicted = (products[:-1] * trial[blocks][:, None]).sum(0)
            if np.abs(predicted - products[-1]).sum() <= tolerance * np.abs(predicted).sum() < np.inf:
                return pattern
    return None


def _sparse(density: Density, long: Array, sparsity: Sparsity) -> Pattern | None:
    """None if the factor would fill. Coordinates with very many links are shared, to spare colours."""
    from scipy import sparse

    entries = sparsity.entries + sparsity.entries.T.tocsr() + sparse.eye_array(len(long), dtype=bool, format="csr")
    degrees = np.diff(entries.indptr)
    by_degree = np.argsort(-degrees, kind="stable")
    # With k of them shared, it takes k products, and at least as many more as the next one has links.
    hubs = int(np.argmin((2 * np.arange(len(long)) + degrees[by_degree])[: tuning.MOST_BORDER]))
    kept = np.sort(by_degree[hubs:])
    if degrees[by_degree[hubs]] > tuning.MOST_LINKS:
        return None
    if not (elimination := elimination_rounds(entries[kept][:, kept], tuning.DEAREST_SOLVE * density.work)):
        return None
    kept = kept[elimination[0]]
    entries = entries[kept][:, kept].sorted_indices()
    links = Links(Submatrix(long[kept], sparsity.sums), entries, elimination[1], column_colours(entries), sparsity.rank)
    return Pattern.linked(links, density.size)
