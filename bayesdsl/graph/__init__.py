"""Array expressions as a graph that can be folded, differentiated, and run by NumPy or JAX."""
