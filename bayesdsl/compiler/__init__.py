"""A syntax tree and data to a Program, and a Program to a log density."""
