"""A syntax tree and the data to the IR, in the passes that passes.py lists."""
