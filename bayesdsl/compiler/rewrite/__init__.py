"""IR to IR: the model as a question about it needs it."""
