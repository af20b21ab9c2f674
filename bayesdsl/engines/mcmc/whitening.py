"""A density in the whitened coordinates of a sparse curvature, as a graph, so that NUTS compiles it like any other."""

from __future__ import annotations

import numpy as np

from bayesdsl.engines.density import Density
from bayesdsl.engines.optimise.mode import Mode
from bayesdsl.graph import arrays
from bayesdsl.graph.node import constant, inputs_under, literal, placeholder
from bayesdsl.graph.substitution import Substitution


def is_worth_whitening(density: Density, mode: Mode) -> bool:
    """Whether the products with the factor cost no more than about one gradient."""
    curvature = mode.curvature
    is_exact = not curvature.pattern.is_diagonal and isinstance(curvature.coupling, np.ndarray)
    return is_exact and curvature.entries <= 8 * density.work


def whitened(density: Density, mode: Mode) -> Density:
    """The density of w, where x is the mode's point plus `curvature.colour(w)`."""
    curvature, w = mode.curvature, placeholder("x", (density.size,))
    blocks, shared = curvature.pattern.blocks, curvature.pattern.shared
    width, groups = blocks.shape
    own, pieces = arrays.part(w, 0, blocks.size), []
    if len(shared):
        pieces.append(arrays.matmul(constant(curvature.factor), arrays.part(w, blocks.size, density.size)))
        own = own - arrays.matmul(constant(curvature.coupling), pieces[0]) if width else own
    for roots in curvature.roots:
        parts = (constant(root) * arrays.part(own, k * groups, (k + 1) * groups) for k, root in enumerate(roots))
        pieces.append(sum(parts, literal(0)))
    x = constant(mode.point) + arrays.take(arrays.concat(pieces), np.argsort(np.append(shared, blocks)))
    return Density(Substitution(dict.fromkeys(inputs_under([density.node]), x))(density.node), density.size)
