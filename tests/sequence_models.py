"""Random models with sequences, each with its log density worked out one step at a time."""

import math

import numpy as np
from scipy import stats

SHAPES = {"{}": lambda x: x, "tanh({})": math.tanh, "abs({})": abs, "exp(-{}^2)": lambda x: math.exp(-(x**2))}
# Within a step, each may use those before it.
NAMES = "x", "h", "u", "k", "y", "w"
DEFINED, COLUMNS = ("h", "k"), ("y", "w")


def _terms(rng, name):
    """Each is a coefficient, a shape, a name and a lag."""
    terms = []
    for _ in range(rng.integers(1, 4)):
        source = NAMES[rng.integers(len(NAMES))]
        may_be_now = source == "w" or NAMES.index(source) < NAMES.index(name)
        shape = list(SHAPES)[rng.integers(len(SHAPES)) * (rng.random() < 0.4)]
        terms.append(("ab"[rng.integers(2)], shape, source, int(rng.integers(not may_be_now, 3))))
    return terms


def random_sequences(rng):
    """The text, the data in a random order, values for the parameters, and the log density there."""
    groups, steps, first = int(rng.integers(1, 4)), int(rng.integers(4, 8)), int(rng.choice([1, 0, 1990]))
    index = "g, {}" if groups > 1 else "{}"
    terms = {name: _terms(rng, name) for name in NAMES[:-1]}
    terms["y"].append(("a", "{}", "y", 1))
    lines, (a, b) = ["c(a, b) ~ dnorm(0, 1)"], rng.normal(0, 0.6, 2)
    for name, own in terms.items():
        parts = [f"{c}*" + f.format(f"{x}[{index.format(f't - {lag}' if lag else 't')}]") for c, f, x, lag in own]
        right, start = (
            (f"<- {' + '.join(parts)}", "<- a")
            if name in DEFINED
            else (f"~ dnorm({' + '.join(parts)}, 2)", "~ dnorm(b, 1)")
        )
        lines += [f"{name}[{index.format('t')}] {right}", f"{name}[{index.format(f'{first}:{first + 1}')}] {start}"]
    cells = {name: rng.normal(size=(groups, steps)) for name in NAMES}
    total = stats.norm.logpdf([a, b]).sum()
    for group, step in np.ndindex(groups, steps):
        for name, own in terms.items():
            past = {(x, lag): cells[x][group, step - lag] for _, _, x, lag in own}
            mean = sum({"a": a, "b": b}[c] * SHAPES[f](past[x, lag]) for c, f, x, lag in own)
            if name in DEFINED:
                cells[name][group, step] = a if step < 2 else mean
            else:
                total += stats.norm.logpdf(cells[name][group, step], *((b, 1) if step < 2 else (mean, 2)))
    rows = rng.permutation(groups * steps)
    data = {"g": rows // steps + 1, "t": rows % steps + first} | {name: cells[name].ravel()[rows] for name in COLUMNS}
    values = {"a": a, "b": b} | {name: cells[name] if groups > 1 else cells[name][0] for name in "xu"}
    return "\n".join(rng.permutation(lines)), data, values, total
