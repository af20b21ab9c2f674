"""Questions about a graph: whether it is affine, what depends on what, and which values it can take."""
