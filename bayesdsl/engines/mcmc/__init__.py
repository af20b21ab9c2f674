"""Markov chain Monte Carlo: NUTS, many short chains side by side, and their diagnostics."""
