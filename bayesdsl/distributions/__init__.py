"""The table of distributions, and the transforms for their supports."""
