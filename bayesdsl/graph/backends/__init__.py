"""Running a graph: as a `Plan` of steps, which NumPy evaluates, or JAX traces and XLA compiles."""
