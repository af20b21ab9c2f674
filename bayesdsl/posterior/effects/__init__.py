"""Averages over a population: means, contrasts, slopes, survival and R², and their check against a graph."""
