"""A look along each scale of a multilevel model, over many decades, for a mode that the search did not reach.

What the groups share can be explained by their mean or by a wide scale, and no small step leads from one to the other.
"""

from __future__ import annotations

import numpy as np

from bayesdsl.engines.density import Array, Density
from bayesdsl.engines.optimise.search import Starts

_STEP = 0.6
_OFFSETS = _STEP * np.arange(-11, 20)
_MOST_SCALES, _MOST_FOUND, _APART = 8, 3, 1.5
# A rise counts if it comes this near the peak, with an allowance for falling between the steps of a narrow one.
_NEAR, _FOR_EACH_SCORE = 15, _STEP**2 / 4


def other_basins(density: Density, starts: Starts, scores: Array, peak: Array) -> Array:
    """Points in rows, best first. With its scores at 0, the density is about that with the effects integrated out."""
    scales, here = np.flatnonzero(starts.floored & ~scores), np.where(scores, 0, peak)
    if not (scores.any() and len(scales)):
        return np.empty((0, len(peak)))
    moves = [scales[k : k + 1] for k in range(min(len(scales), _MOST_SCALES))] + [scales] * (len(scales) > 1)
    least, found = density.values(here[None])[0] - _NEAR - _FOR_EACH_SCORE * scores.sum(), []
    for base in (here, np.where(starts.bounded | scores, here, starts.centre)):
        for moved in moves:
            line = np.tile(base, (len(_OFFSETS), 1))
            line[:, moved] += _OFFSETS[:, None]
            values = density.values(line)
            rises = (values > np.append(np.inf, values[:-1])) & (values >= np.append(values[1:], -np.inf))
            chosen = np.flatnonzero(rises & (values > least) & (np.abs(_OFFSETS) > _APART))
            found += [(values[k], line[k].copy()) for k in chosen]
    return np.reshape([point for _, point in sorted(found, key=lambda x: -x[0])[:_MOST_FOUND]], (-1, len(peak)))
