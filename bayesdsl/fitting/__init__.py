"""The calls that take a model and data to a Fit, by joining the compiler to an engine."""
