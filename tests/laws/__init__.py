"""Models that are put together from features, with a log density that is worked out by plain loops and SciPy.

`cases.build(seed)` gives a `Model`, `writing.write` turns it into text, data and values, and `checks.check` holds the
compiler to the laws. Only `checks` imports bayesdsl. To add a feature, write one function under `@feature`: it adds
lines to the model, and says in Python what they mean.
"""
