"""Finding the modes of a density, and the curvature at each."""
