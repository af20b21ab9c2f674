"""The functions and operators of the language: for each, the dimensions of its result and its code."""
