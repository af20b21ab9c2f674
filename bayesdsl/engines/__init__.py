"""Inference on a log density. Nothing here sees a model."""
