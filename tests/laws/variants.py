"""The ways to write one model that the laws say must all have the same log density."""

from dataclasses import replace

import numpy as np

from laws.cases import build
from laws.lags import at_step
from laws.writing import write


def with_unrelated_columns(model):
    """Adds data that no line uses, as long as the rows, the groups and the steps, and longer than all of them."""
    written, table = write(model), model.table
    lengths = {len(table.rows), len(table.rows) + 1, table.sizes["g"], len(table.steps), 1}
    return replace(written, data={f"unrelated{n}": np.arange(n) for n in sorted(lengths)} | written.data)


def with_repeated_rows(model):
    """Writes each row as many times as its weight, with no weights."""
    weights = model.outcomes[0].weights
    written = write(model, [row for row in model.rows for _ in range(row[weights])])
    return replace(written, text=written.text.replace(f" & weights({weights})", ""))


def with_unused_lag(model):
    """Adds a lag, further back than any other, of a new column or of the outcome."""
    outcome = model.outcomes[0]
    column = outcome.name if model.rng.random() < 0.5 and not outcome.modifiers else model.column("spare")
    return write(model, more_lines=[f"unused <- {at_step(model, column, 't - 3')}"])


def variants(seed, names=None):
    """Yields the name of each variant and its `Written`. The plain one is first."""
    model, rng = build(seed, names=names), np.random.default_rng([seed, 1])

    def shuffled(rows):
        return [rows[place] for place in rng.permutation(len(rows))]

    yield "plain", write(model)
    for spelling in (1, 2):
        yield f"spelling {spelling}", write(build(seed, spelling, names))
    yield "order of rows", write(model, shuffled(model.rows))
    yield "order of labels", write(model, relabel=rng)
    yield "order of lines", write(model, reorder=rng)
    yield "DataFrame", write(model, frame=True)
    yield "unrelated columns", with_unrelated_columns(model)
    other = build(seed, 3, names)
    yield "all at once", write(other, shuffled(other.rows), relabel=rng, reorder=rng, frame=True)
    if model.rows_can_repeat and len(model.outcomes) == 1 and model.outcomes[0].weights:
        yield "repeated rows", with_repeated_rows(model)
    unused = f"unused <- 2*{model.column('spare')} + {'a' if model.stems['a'] else 1}"
    yield "unused definition", write(model, more_lines=[unused])
    yield "unused lag", with_unused_lag(model)
