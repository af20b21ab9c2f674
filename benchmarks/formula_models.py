"""Five mixed models as formulas, with their family, and one simulated table for them all."""

import numpy as np
import pandas as pd

MODELS = {
    "intercepts": ("y ~ x*f + (1 | g)", "gaussian"),
    "slopes": ("y_slopes ~ x + (1 + x | g)", "gaussian"),
    "nested": ("y_nested ~ x + (1 | g/h)", "gaussian"),
    "counts": ("visits ~ x + f + offset(log_days) + (1 | g)", "poisson"),
    "crossed": ("right ~ x + (1 | g) + (1 | item)", "bernoulli"),
}


def simulate(seed, rows=1500, groups=40):
    rng = np.random.default_rng(seed)
    g, h, item = (rng.integers(count, size=rows) for count in (groups, 4, 20))
    x, f, log_days = rng.normal(size=rows), rng.choice(["a", "b", "c"], rows), rng.uniform(0, 1, rows)
    eta = 0.5 * x + 0.4 * (f == "b") + rng.normal(0, 0.7, groups)[g]
    outcomes = {
        "y": rng.normal(eta),
        "y_slopes": rng.normal(eta + rng.normal(0, 0.4, groups)[g] * x),
        "y_nested": rng.normal(eta + rng.normal(0, 0.5, (groups, 4))[g, h]),
        "visits": rng.poisson(np.exp(eta + log_days)),
        "right": 1 * (rng.logistic(size=rows) < eta + rng.normal(0, 0.7, 20)[item]),
    }
    labels = {name: codes.astype(str) for name, codes in {"g": g, "h": h, "item": item}.items()}
    return pd.DataFrame({"x": x, "f": f, "log_days": log_days, **labels, **outcomes})
