"""Tree to tree: the forms that stand for plainer ones."""
