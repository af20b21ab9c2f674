"""The entries of the table of primitives."""
