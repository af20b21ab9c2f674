"""Discrete unknowns: summed out of a Program exactly, and drawn afterwards."""
