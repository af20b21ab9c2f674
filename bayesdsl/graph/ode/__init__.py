"""Ordinary differential equations, as a primitive of the graph."""
