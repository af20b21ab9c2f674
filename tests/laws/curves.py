"""Smooths and differential equations."""

import numpy as np
from scipy import integrate, interpolate

from laws.features import feature


def column_values(model, name):
    model.rows_can_repeat = False
    return np.array([row[name] for row in model.rows])


@feature("B-spline")
def b_spline(model, outcome):
    """Five cubic B-splines, with their one inner knot at the median."""
    x, w = model.column("x"), model.coefficient("w", size=5)
    values = column_values(model, x)
    curve = interpolate.BSpline([values.min()] * 4 + [np.median(values)] + [values.max()] * 4, w.value, 3)
    basis = model.either(f"bs({x}, 5)", f"bs({x}, df = 5, degree = 3)")
    outcome.add(f"{basis} %*% {w}", lambda row, unknowns: float(curve(row[x])))


@feature("orthogonal polynomial")
def polynomial(model, outcome):
    """R's basis: the powers are made orthonormal over the fitted rows, and keep their signs."""
    x, w = model.column("x"), model.coefficient("w", size=2)
    triangle = np.linalg.qr(np.vander(column_values(model, x), 3, increasing=True), mode="r")
    powers = np.linalg.solve(triangle * np.sign(np.diag(triangle))[:, None], [0, *w.value])
    outcome.add(f"poly({x}, 2) %*% {w}", lambda row, unknowns: np.polyval(powers[::-1], row[x]))


@feature("smooth")
def smooth(model, outcome):
    """The basis is not documented exactly, so the spellings are held only to one another."""
    x, s = model.column("along"), model.scale("wiggle")
    model.exact = model.rows_can_repeat = False
    model.parameter(f"smooth_{x}_slope", 0.3)
    model.parameter(f"smooth_{x}_curves", model.rng.normal(0, 0.5, 3))
    outcome.add(f"smooth({x}, {s}, k = 5)", lambda row, unknowns: 0.0)


def hours(model):
    return model.column("hour", draw=lambda: model.rng.integers(0, 13) / 4)


@feature("linear differential equations")
def absorption(model, outcome):
    """A drug is absorbed and cleared, with a dose and a rate for each label. The solution has a closed form."""
    hour, dose = hours(model), model.column("dose", ["g"], lambda: model.rng.uniform(1, 2))
    ka, ke, gut, blood = model.scale("ka"), model.scale("ke", "g"), model.name("G"), model.name("C")
    model.say(
        f"d({gut}[g])/d({hour}) <- -(1 + {ka})*{gut}[g]",
        f"d({blood}[g])/d({hour}) <- (1 + {ka})*{gut}[g] - {ke}*{blood}[g]",
        f"{gut}[g, 0] <- {dose}",
        f"{blood}[g, 0] <- 0",
    )

    def level(row, unknowns):
        into, out = 1 + ka.value, ke.at(row)
        return row[dose] * into / (into - out) * (np.exp(-out * row[hour]) - np.exp(-into * row[hour]))

    outcome.add(f"{blood}[g]", level)


@feature("nonlinear differential equation")
def forced_growth(model, outcome):
    hour, r, start, n = hours(model), model.scale("growth"), model.scale("outset"), model.name("N")
    rate = model.either(f"{r}*{n}*(1 - {n}) + 0.2*sin({hour})", f"0.2*sin({hour}) + {r}*({n} - {n}^2)")
    model.say(f"d({n})/d({hour}) <- {rate}", f"{n}[0] <- {start}")
    solved = integrate.solve_ivp(
        lambda t, size: r.value * size * (1 - size) + 0.2 * np.sin(t),
        (0, 3),
        [float(start.value)],
        method="DOP853",
        dense_output=True,
        rtol=1e-12,
        atol=1e-12,
    )
    outcome.add(n, lambda row, unknowns: solved.sol(row[hour])[0])
