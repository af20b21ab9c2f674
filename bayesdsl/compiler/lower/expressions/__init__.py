"""The binder's handlers for operators, lookups, distributions and the other plain kinds of expression."""
