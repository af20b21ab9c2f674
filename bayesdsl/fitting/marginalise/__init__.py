"""Fitting a smaller model, with some unknowns summed or integrated out, and drawing those afterwards."""
