"""Warnings that a fit may mislead: an improper density, a joint mode far from the mass, or several modes."""
