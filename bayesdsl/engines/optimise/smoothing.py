"""The centre of a density with many latent coordinates, whose joint mode says little about where its mass lies.

The mode of a multilevel model lies where its effects are all alike, or where a factor has grown to make up for their
shrinking. So the effects are integrated out, by Laplace's method. Its determinant would be too dear to differentiate,
and is taken from how far the density falls at points one sd to either side in each effect. That is a variational bound
on the density of the other parameters, and has no spike that the latter lacks.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bayesdsl.engines import tuning
from bayesdsl.engines.density import Array, Density
from bayesdsl.engines.optimise.curvature import Curvature, Pattern
from bayesdsl.engines.optimise.lbfgs import lbfgs
from bayesdsl.engines.optimise.mode import Mode
from bayesdsl.engines.optimise.views import Held, Slice


@dataclass(frozen=True)
class Smoothing:
    """How a density is averaged. The density may have further coordinates after these, which stay at 0."""

    pattern: Pattern
    bounded: Array
    # In rows: the side to which each coordinate is moved, for each of the points in the average.
    signs: Array
    # The largest offset in each coordinate, which is 0 if it is not latent.
    widest: Array

    def spreads(self, curvature: Curvature) -> Array:
        """Each latent coordinate's sd, given the rest."""
        return np.minimum(self.widest, np.maximum(np.abs(curvature.diagonal), 1e-12) ** -0.5)

    def offsets(self, density: Density, point: Array, spreads: Array) -> Array:
        """With these spreads, or narrower ones if the density falls away far more steeply than they imply."""
        unmoved = leading_slice(density, np.zeros((1, len(point))))
        for share in tuning.SPREAD_SHARES:
            offsets = self.signs * (share * spreads)
            *moved, here = unmoved.values(np.vstack([point + offsets, point]))
            if min(moved) >= here - tuning.STEEPEST_FALL * (np.count_nonzero(spreads) + 1) - 1e-3 * abs(here):
                break
        return offsets

    @np.errstate(all="ignore")
    def climb(
        self, density: Density, point: Array, spreads: Array, tolerance: float, held: Array | None = None
    ) -> Mode | None:
        """The peak of the averaged density, whose spreads follow its curvature. None if the climb cannot begin."""
        offsets = self.offsets(density, point, spreads)

        def averaged() -> Density:
            whole = leading_slice(density, offsets)
            return whole if held is None else Held(whole, held)

        def adapt(point: Array, curvature: Curvature) -> Density | None:
            nonlocal spreads, offsets
            measured = self.spreads(curvature)
            if not np.abs(measured - spreads).sum() > tuning.SPREADS_MOVED * measured.sum():
                return None
            spreads, offsets = measured, self.offsets(density, point, measured)
            return averaged()

        if not (ends := lbfgs(averaged(), point[None], self.pattern, self.bounded, tolerance, adapt)):
            return None
        loss = 0.5 * np.square(ends[0].distances(ends[0].point + offsets)).mean()
        return replace(ends[0], smoothing_loss=float(loss))


def leading_slice(density: Density, offsets: Array) -> Slice:
    """The density of as many of the first coordinates as the offsets have, averaged over those offsets."""
    bases = np.zeros((len(offsets), density.size))
    bases[:, : offsets.shape[1]] = offsets
    return Slice(density, bases, slice(offsets.shape[1]))
