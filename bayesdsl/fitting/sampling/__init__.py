"""Running chains on a model whose modes have been searched for, and keeping their draws."""
