"""The table of distributions, the transforms for their supports, and R's d, p, q and r functions."""
