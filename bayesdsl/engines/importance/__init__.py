"""Importance sampling: proposals, their weights, and integrating out what is Gaussian."""
