"""A question about a fit: the IR rewritten for it, with new data and given draws bound to it."""
