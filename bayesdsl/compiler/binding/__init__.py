"""An expression of the IR and values for its columns to a graph."""
