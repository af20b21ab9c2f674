"""Pictures, on top of the public functions."""
