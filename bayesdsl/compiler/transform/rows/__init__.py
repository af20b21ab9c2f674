"""Summing a density over its rows with less work than one evaluation for each."""
