"""Rewrites that make a graph quicker to run, or that give it for some rows or some cases."""
