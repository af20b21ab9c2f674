"""Model text to an immutable tree with source spans."""
