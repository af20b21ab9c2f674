"""Type inference: the outline and the schema to the IR."""
