"""The IR, with its data, to a Stan program that has the same posterior."""
