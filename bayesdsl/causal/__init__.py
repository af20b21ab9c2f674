"""Causal graphs: reading them, and what they imply."""
