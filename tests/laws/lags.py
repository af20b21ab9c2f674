"""Terms that read a column at other steps of the row's series."""

import numpy as np

from laws.features import feature
from laws.model import subscripted


def at_step(model, text, step):
    return subscripted(text, *model.table.keys, step)


def shifted(model, row, column, by):
    return model.table.at_step(row, row["t"] + by)[column]


@feature("lag of data")
def lag(model, outcome):
    b, x, back = model.coefficient("b"), model.column("x"), int(model.rng.integers(1, 3))
    outcome.look(back=back)
    step = f"t - {model.either(back, model.constant('delay', back))}"
    outcome.add(f"{b}*{at_step(model, x, step)}", lambda row, unknowns: b.value * shifted(model, row, x, -back))


@feature("lead of data", excludes=["missing outcome"])
def lead(model, outcome):
    b, x = model.coefficient("b"), model.column("x")
    outcome.look(ahead=1)
    outcome.add(f"{b}*{at_step(model, x, 't + 1')}", lambda row, unknowns: b.value * shifted(model, row, x, 1))


@feature("lag of an expression")
def lag_of_expression(model, outcome):
    b, x = model.coefficient("b"), model.column("dose", draw=lambda: model.rng.uniform(0.3, 3))
    outcome.look(back=1)
    text = model.either(at_step(model, f"log({x})", "t - 1"), f"log({at_step(model, x, 't - 1')})")
    outcome.add(f"{b}*{text}", lambda row, unknowns: b.value * np.log(shifted(model, row, x, -1)))


@feature("lag that stops at the start")
def clamped_lag(model, outcome):
    table, b, x = model.table, model.coefficient("b"), model.column("x")
    outcome.look()
    least = "first" if table.late_starts else table.steps[0]
    step = model.either(f"pmax(t - 1, {least})", f"ifelse(t > {least}, t - 1, t)")
    outcome.add(
        f"{b}*{at_step(model, x, step)}",
        lambda row, unknowns: b.value * table.at_step(row, max(row["t"] - 1, row["first"]))[x],
    )


@feature("lagged outcome", traits=["lagged outcome"], excludes=["censored"])
def lagged_outcome(model, outcome):
    b, y = model.coefficient("b"), outcome.name
    outcome.look(back=1)

    def value(row, unknowns):
        before = shifted(model, row, y, -1)
        return b.value * np.tanh(np.exp(before) if y in model.logged else before)

    outcome.add(f"{b}*tanh({at_step(model, y, 't - 1')})", value)


def window(model, outcome, axes):
    """Adds a weighted sum of the last two values of a column, with weights for each label of `axes`."""
    f, x = model.coefficient("lagged", *axes, size=2), model.column("x")
    outcome.look(back=2)
    past = at_step(model, x, f"(t - 1):(t - {model.either(model.constant('lags', 2), 2)})")
    one_by_one = " + ".join(f"{subscripted(f.name, *axes, k)}*{at_step(model, x, f't - {k}')}" for k in (1, 2))
    weights = subscripted(f.name, *axes, "") if axes else f.name
    outcome.add(
        model.either(f"sum({weights}*{past})", f"sum({past}*{weights})", one_by_one),
        lambda row, unknowns: sum(f.at(row)[k - 1] * shifted(model, row, x, -k) for k in (1, 2)),
    )


@feature("window")
def shared_window(model, outcome):
    window(model, outcome, ())


@feature("window with weights for each group", least_keys=1)
def window_for_each_group(model, outcome):
    window(model, outcome, ("g",))
