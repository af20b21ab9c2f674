"""Finding the places that a proposal covers too thinly, and giving it parts of its own there."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bayesdsl.engines import tuning
from bayesdsl.engines.importance.pool import Pool
from bayesdsl.engines.importance.proposals import Proposal, StudentT, normalised
from bayesdsl.engines.importance.ridges import ridge_points, stencil_size
from bayesdsl.graph.op import Array


def thin_ridges(
    pool: Pool, proposal: Proposal, log_density: Callable[[Array], Array], axes: Array, work: float
) -> list[StudentT]:
    """A part for each stretch of the posterior's ridges that the proposal covers thinly.

    The pool has a pilot run of it. `log_density` takes columns, and the `axes` are the rows that give each coordinate.
    """
    size, parts = len(axes), []
    log_ratios = pool.values - proposal.log_density(pool.points)
    thin = np.logaddexp.reduce(log_ratios) + np.log(tuning.THIN_RIDGE / len(log_ratios))
    count = tuning.most_ridges(work, size, stencil_size(size))
    if not count:
        return []
    for guard in proposal.guards:
        centre, factor = guard.centre[:, None], guard.factor / tuning.GUARD_SCALE
        directions = np.vstack([axes @ factor, -axes @ factor])
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        # Where it is too dear to follow them all, the tails that the pilot found heaviest come first.
        beyond = directions @ np.linalg.solve(factor, pool.points - centre) > tuning.FIRST_RIDGE_POINT
        chosen = np.argsort(-(beyond @ pool.weights()))[:count]

        def at(rows: Array, centre: Array = centre, factor: Array = factor) -> Array:
            return log_density(centre + factor @ rows.T)

        lowest = at(np.zeros((1, size)))[0] - tuning.PLAUSIBLE_FALL
        for point, height, covariance in ridge_points(at, directions[chosen], lowest):
            placed = centre + factor @ point[:, None]
            if height - proposal.log_density(placed)[0] > thin:
                parts.append(StudentT(1, 4.0 + size, placed[:, 0], factor @ np.linalg.cholesky(covariance)))
    return parts


def with_ridges(pool: Pool, proposal: Proposal, ridges: list[StudentT]) -> Proposal:
    """Adds the parts from `thin_ridges` to the proposal, each with the mass that the proposal lacks near it."""
    if not ridges:
        return proposal
    coverages = np.array([pool.coverage(part) for part in ridges])
    covered = pool.coverage(proposal)
    lacking = coverages / (coverages.sum(0) + covered + 1e-300) @ np.maximum(pool.weights() - covered, 0)
    shares = np.maximum(tuning.LEAST_ADDED_SHARE, 2 * lacking)
    return proposal.extended([part.with_share(share) for part, share in zip(ridges, shares, strict=True)])


def with_thin_places_covered(pool: Pool, proposal: Proposal) -> Proposal:
    """Adds one part after another, each at the point that is then covered worst (Raftery and Bao 2010)."""
    weights, covered = pool.weights(), pool.coverage(proposal)
    parts: list[StudentT] = []
    for _ in range(tuning.MOST_ADDED_PARTS):
        is_thin = (weights > tuning.THINLY_COVERED * covered) & (weights > tuning.LEAST_THIN_WEIGHT)
        if not is_thin.any():
            break
        worst = pool.points[:, np.argmax(is_thin * weights / np.maximum(covered, 1e-300))]
        part, closeness = _fitted_near(pool, proposal, worst)
        lacking = np.maximum(weights - covered, 0) @ closeness
        parts.append(part.with_share(max(tuning.LEAST_ADDED_SHARE, 2 * lacking)))
        covered += pool.coverage(parts[-1])
    return proposal.extended(parts)


def _fitted_near(pool: Pool, proposal: Proposal, point: Array) -> tuple[StudentT, Array]:
    """A part at the point that is shaped as the posterior is round it, and how close to it each of the pool's is."""
    width = proposal.width_at(point) * tuning.NEIGHBOURHOOD
    offsets = pool.points - point[:, None]
    squares = np.square(np.linalg.inv(width) @ offsets).sum(0)
    # The density is flattened, or the side that faces the mode would be all that counts.
    weights = normalised(pool.log_weights() - (pool.values.clip(-1e300) + squares) / 2)
    trust = 1 / (1 + 2 * len(point) * (weights @ weights))
    offsets -= (offsets @ weights)[:, None]
    covariance = trust * (offsets * weights) @ offsets.T + (1 - trust) * width @ width.T / 2
    return StudentT(1, 4.0 + len(point), point, np.linalg.cholesky(covariance)), np.exp(-squares / 2)
