"""Stan's text, with no knowledge of the model: expressions, names, indexes, loops and blocks."""
