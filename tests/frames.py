def plain(frame):
    """A DataFrame as lists, with None for what is missing."""
    return {name: [None if value != value else value for value in column.tolist()] for name, column in frame.items()}
