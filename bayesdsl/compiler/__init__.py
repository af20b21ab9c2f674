"""A syntax tree and data to the IR, and the IR with values to graphs. docs/design.md follows a model through."""
