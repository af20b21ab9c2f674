"""The IR with data bound to it, as graphs: a `Variable` for each unknown, and a `Term` for each line."""
