"""pulse( ) and interpolate( ), against SciPy's solver run from dose to dose."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import bayesdsl as bd
from bayesdsl import switches
from bayesdsl.compiler.transform.lowered import Options
from bayesdsl.compiler.transform.unconstrained import lower
from bayesdsl.engines.density import Density
from bayesdsl.fitting.problem import fitting_problem
from bayesdsl.graph.backends.jax_ops import trace
from bayesdsl.graph.backends.plan import Plan
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.ode.solutions import solutions_under

# Out of order; with a dose at the start, two at one time, and a row that is measured at the time of a dose.
ROWS = pd.DataFrame(
    {
        "id": list("abaababbaac"),
        "t": [7, 1, 0, 3, 4, 3, 2.5, 9, 3, 12, 5],
        "amt": [np.nan, 2, 5, 1, 0, 2, 0, 0, 0, 4, 0],
        "y": [1.5, np.nan, np.nan, np.nan, 1, np.nan, 1.2, 0.4, 2, 0.7, 0.1],
    }
)


def solved(rates, start, unit, rows=ROWS):
    """The states in each row. A dose of 1 adds `unit` to them."""
    found = np.zeros((len(rows), len(start)))
    for _, own in rows.reset_index(drop=True).groupby("id"):
        state, now = np.array(start, float), 0
        for time, same in own.groupby("t"):
            if time > now:
                state = integrate.solve_ivp(rates, (now, time), state, "DOP853", rtol=1e-11, atol=1e-13).y[:, -1]
            found[same.index], state, now = state, state + np.multiply(unit, same.amt.sum()), time
    return found


def text(rates, starts=(0, 0, 0)):
    states = [f"d({x}[id])/d(t) <- {rate}\n{x}[id, 0] <- {s}" for x, rate, s in zip("CGP", rates, starts, strict=False)]
    return "\n".join(["y ~ dnorm(C, 1)", *states, "c(k, F) ~ dlnorm(-1, 0.5)"])


def level(model, rows=ROWS, name="C", **post):
    return bd.link(model, rows, post={"k": 0.3, "F": 0.7} | post, n=1)[name][0]


SYSTEMS = {
    "bolus": (["F*pulse(amt)/2 - k*C"], [1], lambda t, x: -0.3 * x, [0.35]),
    "harvest": (["F - k*C - pulse(F*amt)"], [9], lambda t, x: 0.7 - 0.3 * x, [-0.7]),
    "only doses": (["pulse(amt)*k*F"], [0], lambda t, x: 0 * x, [0.21]),
    "absorbed": (
        ["F*G - k*C", "pulse(amt) - F*G"],
        [0, 1],
        lambda t, x: [0.7 * x[1] - 0.3 * x[0], -0.7 * x[1]],
        [0, 1],
    ),
    "equal rates": (
        ["k*G - k*C + (1 - F)*pulse(amt)", "F*(pulse(amt) - k*G/F)"],
        [0, 0],
        lambda t, x: [0.3 * x[1] - 0.3 * x[0], -0.3 * x[1]],
        [0.3, 0.7],
    ),
    "two compartments": (
        ["2*G - k*C - F*C + P/5", "pulse(amt) - 2*G", "F*C - P/5"],
        [0, 0, 1],
        lambda t, x: [2 * x[1] - x[0] + x[2] / 5, -2 * x[1], 0.7 * x[0] - x[2] / 5],
        [0, 1, 0],
    ),
    "a pair with an inflow": (
        ["k + pulse(amt) - F*C + k*G", "F*C - k*G"],
        [1, 2],
        lambda t, x: [0.3 - 0.7 * x[0] + 0.3 * x[1], 0.7 * x[0] - 0.3 * x[1]],
        [1, 0],
    ),
    "a pair with equal rates": (
        ["k*(G - C)", "pulse(amt) + 0*C - k*G"],
        [0, 0],
        lambda t, x: [0.3 * (x[1] - x[0]), -0.3 * x[1]],
        [0, 1],
    ),
    "a chain": (
        ["G - k*C", "P - G", "pulse(amt) - P"],
        [0, 0, 0],
        lambda t, x: [x[1] - 0.3 * x[0], x[2] - x[1], -x[2]],
        [0, 0, 1],
    ),
    "spring": (["G", "pulse(amt) - F*C - k*G"], [1, 0], lambda t, x: [x[1], -0.7 * x[0] - 0.3 * x[1]], [0, 1]),
    "Michaelis-Menten": (["pulse(F*amt) - k*C/(1 + C)"], [0], lambda t, x: -0.3 * x / (1 + x), [0.7]),
    "with the time": (
        ["F*pulse(amt) - k*C*ifelse(t > 3, 2, 1)"],
        [0],
        lambda t, x: -0.3 * x * (1 + (t > 3)),
        [0.7],
    ),
}


@pytest.mark.parametrize("name", SYSTEMS)
def test_the_solution_is_scipys(name):
    rates, starts, truth, unit = SYSTEMS[name]
    expected = solved(truth, starts, unit)[:, 0]
    assert_allclose(level(text(rates, starts)), expected, rtol=1e-6, atol=1e-8)
    with switches.disabled("closed_forms"):
        assert_allclose(level(text(rates, starts)), expected, rtol=1e-6, atol=1e-8)


def lowered(model):
    return lower(fitting_problem(model, ROWS, None, None).program, Options(jacobian=False))


def test_the_solver_and_the_closed_form_have_the_same_derivatives():
    model, point = text(*SYSTEMS["two compartments"][:2]), np.array([[-1.2, -0.4]])
    exact = lowered(model)
    with switches.disabled("closed_forms"):
        stepped = lowered(model)
    assert solutions_under([stepped.log_density])
    assert not solutions_under([exact.log_density])
    expected = Density(exact.log_density, 2).hessians(point)
    for found, own in zip(Density(stepped.log_density, 2).hessians(point), expected, strict=True):
        assert_allclose(found, own, rtol=1e-6)
    with jax.enable_x64(True):
        plan = Plan(gradient(exact.log_density, [exact.x]))
        assert_allclose(jax.jit(lambda x: trace(plan, {"x": x}))(point[0])[0], expected[1][0], rtol=1e-9)


def test_a_stiff_system_has_its_doses():
    rates = ["1e5*G - k*C^2", "pulse(amt) - 1e5*G"]
    assert_allclose(level(text(rates)), solved(lambda t, x: -0.3 * x**2, [0], [1])[:, 0], rtol=1e-3)


@pytest.mark.parametrize("closed", [True, False])
def test_one_long_regimen_among_short_ones(closed):
    rows = pd.DataFrame({"id": [0] * 100 + [*range(1, 30)] * 2, "t": np.r_[:100, [1] * 29, 2:31] * 2.0, "amt": 1.0})
    since = (rows.t.to_numpy()[:, None] - rows.t.to_numpy()) * (rows.id.to_numpy()[:, None] == rows.id.to_numpy())
    found = level(text(["pulse(amt) - k*C" + " + 0*C^2" * (not closed)]), rows)
    assert_allclose(found, (np.exp(-0.3 * since.clip(0)) * (since > 0)).sum(1), rtol=1e-6, atol=1e-10)


def test_other_ways_to_write_the_same_doses():
    expected, doses = level(text(["F*pulse(amt) - k*C"])), ROWS[ROWS.amt > 0]
    table = {"size": doses.amt.to_numpy(), "given": doses.t.to_numpy(), "who": doses.id.to_numpy()}
    own = text(["pulse(F*size, at = given, by = who) - k*C"])
    assert_allclose(level(own, dict(ROWS[["id", "t"]]) | table), expected)
    assert_allclose(level(text(["inflow[id] - k*C"]) + "; inflow[id] <- F*oral; oral <- pulse(amt)"), expected)
    assert_allclose(level(text(["F*pulse(amt*(t < 2)) + F*pulse(ifelse(t < 2, 0, amt)) - k*C"])), expected)
    named = ROWS.rename(columns={"amt": "pulse"})
    assert_allclose(level(text(["F*pulse(pulse) - k*C"]), named), expected)


def test_doses_that_every_label_shares():
    t, dose = ROWS.t.to_numpy(), ROWS.id.map({"a": 1, "b": 2, "c": 3})
    shape = sum(np.exp(-0.3 * (t - given)) * (t > given) for given in (0, 4))
    assert_allclose(level(text(["pulse(F, at = c(0, 4)) - k*C"])), 0.7 * shape)
    assert_allclose(level(text(["pulse(dose, at = c(0, 4)) - k*C"]), ROWS.assign(dose=dose)), dose * shape)
    assert_allclose(
        level(text(["pulse(dose, at = 4) - k*C"]), ROWS.assign(dose=dose)),
        dose * (shape - np.exp(-0.3 * t) * (t > 0)),
        atol=1e-12,
    )


def test_a_state_at_another_time_and_a_start_for_each_label():
    model = text(["pulse(amt) - k*C"]).replace("C[id, 0]", "C[id, first]") + "; later <- C[t + 1]"
    rows = ROWS.assign(first=ROWS.groupby("id").t.transform("min"))
    both = pd.concat([ROWS, ROWS.assign(t=ROWS.t + 1, amt=0)])
    assert_allclose(level(model, rows, "later"), solved(lambda t, x: -0.3 * x, [0], [1], both)[len(ROWS) :, 0], 1e-7)


def test_a_weight_that_is_missing_at_a_dose_does_not_cancel_the_dose():
    with pytest.raises(bd.DataError, match="'wt' has 1 missing value"):
        level(text(["pulse(wt*amt) - k*C"]), ROWS.assign(wt=[1, np.nan, *[1] * 9]))


AIR = pd.DataFrame({"id": list("aaaabbb"), "t": [0, 5, 2, 3, 4, 0, 1], "air": [0, 0, 3, np.nan, 1, 4, 0], "y": 1.0})
MEASURED = text(["F*root - k*C"], [1]) + "; root <- sqrt(interpolate(air))"


def air(row, time):
    own = AIR[AIR.id == row.id].dropna().sort_values("t")
    return np.interp(time, own.t, own.air)


def test_a_measured_input_in_each_group():
    def inflow(time, row):
        return 0.7 * air(row, time) ** 0.5 * np.exp(-0.3 * (row.t - time))

    expected = np.zeros(len(AIR))
    for place, row in enumerate(AIR.itertuples()):
        times = np.linspace(0, row.t, 60_001)
        expected[place] = np.exp(-0.3 * row.t) + integrate.trapezoid(inflow(times, row), times)
    assert_allclose(level(MEASURED, AIR), expected, 1e-5)
    assert_allclose(level(MEASURED, AIR, "root") ** 2, [air(row, row.t) for row in AIR.itertuples()], atol=1e-12)


def test_new_rows_and_a_measured_input():
    fitted, post = bd.quap(MEASURED, AIR), {"k": 0.3, "F": 0.7}

    def input_at(**new):
        return bd.link(fitted, {"id": "a", **new}, post=post, n=1)["root"][0] ** 2

    assert_allclose(input_at(t=[1, 4]), [1.5, 1])
    assert_allclose(input_at(t=[6, 7], air=[np.nan, 4]), [2, 4])
    assert_allclose(input_at(t=[0, 1, 2], air=[8, np.nan, 6]), [8, 7, 6])
    with pytest.raises(bd.DataError, match="needed at 6 for 'a', but is measured only from 0 to 5"):
        input_at(t=[1, 6])
    assert bd.plot_fit(fitted, "t", by="id", lines=2).dataLim.x1 == 5


BOLUS = text(["F*pulse(amt) - k*C"])


def bolus(rows):
    return solved(lambda t, x: -0.3 * x, [0], [0.7], rows)[:, 0]


@pytest.fixture(scope="module")
def fitted():
    return bd.fit(BOLUS, ROWS, n=2000, seed=1)


def test_the_posterior_is_that_of_a_grid(fitted):
    k, share = np.exp(np.meshgrid(*[np.linspace(-4, 2, 200)] * 2))
    logs = stats.norm.logpdf(np.log([k, share]), -1, 0.5).sum(0)
    for row in ROWS.dropna(subset="y").itertuples():
        earlier = ROWS[(ROWS.id == row.id) & (ROWS.t < row.t) & (ROWS.amt > 0)]
        mean = share * sum(dose.amt * np.exp(-k * (row.t - dose.t)) for dose in earlier.itertuples())
        logs += stats.norm.logpdf(row.y, mean)
    assert list(fitted.coef.index) == ["k", "F"]
    assert_allclose(fitted.coef, [np.average(x, weights=np.exp(logs)) for x in (k, share)], 0.04)


def test_new_rows_without_doses_keep_the_fitted_ones(fitted):
    new = pd.DataFrame({"id": list("aab"), "t": [20, 3.5, 2]})
    expected = bolus(pd.concat([new, ROWS]))[:3]
    assert_allclose(level(fitted, new), expected)
    assert_allclose(level(fitted, new.assign(amt=np.nan)), expected)


def test_new_rows_with_doses_are_the_whole_regimen(fitted):
    new = pd.DataFrame({"id": list("aaazz"), "t": [0, 2, 8, 1, 2], "amt": [0, 9, 0, 3, 0]})
    assert_allclose(level(fitted, new), bolus(new))
    assert_allclose(level(fitted, ROWS), bolus(ROWS))
    with pytest.warns(bd.BayesWarning, match="the fitted dose at 0 is not given"):
        assert_allclose(level(fitted, new[1:]), bolus(new[1:]))
    with pytest.warns(bd.BayesWarning, match="a dose in every row"):
        level(fitted, {"id": "a", "t": [0, 1], "amt": 3})
    with pytest.raises(bd.DataError, match="no label 'z'"):
        level(fitted, new[["id", "t"]])


def test_later_rows_carry_on(fitted):
    new = pd.DataFrame({"id": "a", "t": [14, 16], "amt": [9, 0]})
    assert_allclose(level(fitted, new), bolus(pd.concat([new, ROWS]))[:2])


def test_a_new_table_of_doses():
    model, rows = text(["F*pulse(size, at = given, by = who) - k*C"]), ROWS.dropna(subset="y")
    fitted = bd.quap(model, dict(rows[["id", "t", "y"]]) | {"size": [5, 2], "given": [0, 1], "who": ["a", "b"]})
    new = {"id": ["a", "b", "c"], "t": 2}
    assert_allclose(level(fitted, new), 0.7 * np.exp([-0.6, -0.3, 0]) * [5, 2, 0])
    assert_allclose(level(fitted, new | {"size": 1}), 0.7 * np.exp([-0.6, -0.3, 0]) * [1, 1, 0])
    table = {"size": [1, 1, 4, 9], "given": [1, 1, 0, 5], "who": list("aacc")}
    assert_allclose(level(fitted, new | table), 0.7 * np.exp([-0.3, -0.3, -0.6]) * [2, 2, 4])
    ratio = bd.contrast(fitted, {"size": "3*size"}, {"size": "size"}, scale="ratio", n=5)
    assert_allclose(ratio["y"], 3)


def test_to_set_the_dose_sets_the_size_of_each(fitted):
    def mean(rows):
        return bd.link(fitted, rows, seed=1)["C"].mean(1)

    unit = mean(ROWS.assign(amt=1.0 * (ROWS.amt > 0)))
    assert_allclose(bd.contrast(fitted, {"amt": 10}, {"amt": 0}, seed=1)["y"], 10 * unit)
    assert_allclose(bd.contrast(fitted, {"amt": 10}, {"amt": 0}, data=ROWS.drop(columns="y"), seed=1)["y"], 10 * unit)
    assert_allclose(bd.slopes(fitted, "amt", seed=1)["y"], unit, 1e-6)
    assert_allclose(bd.means(fitted, {"amt": np.ones(11)}, seed=1)["y"], mean(ROWS.assign(amt=1.0)))
    assert_allclose(bd.means(fitted, {"t": 6}, seed=1)["y"], mean(ROWS[["id"]].assign(t=6)))


def test_a_fold_keeps_its_doses():
    """Every row has a dose and a measurement. The prior is so narrow that leaving rows out can change nothing else."""
    rows = ROWS.assign(amt=2.0, y=1.0)
    fitted = bd.quap(BOLUS.replace("dlnorm(-1, 0.5)", "dnorm(0.5, 1e-4)"), rows)
    expected = stats.norm.logpdf(1, solved(lambda t, x: -0.5 * x, [0], [0.5], rows)[:, 0])
    assert_allclose(bd.kfold(fitted, 3, n=50, pointwise=True, seed=1)["kfold"], -2 * expected, 1e-3)


def test_dropping_the_rows_of_the_doses_is_noticed():
    with pytest.warns(bd.BayesWarning, match="no dose in any row"):
        bd.quap(BOLUS, ROWS[~(ROWS.amt > 0)])


def test_from_nonmems_layout_to_a_picture_and_a_file(tmp_path):
    lines = ["ID,TIME,AMT,DV,MDV", "1,0,10,.,1", "1,2,.,5.4,0", "1,6,10,.,1", "1,12,10,.,1", "1,15,.,4.9,0"]
    (tmp_path / "pk.csv").write_text("\n".join(lines))
    model = "DV | MDV == 0 ~ dlnorm(log(C), 0.1); d(C)/d(TIME) <- pulse(AMT) - k*C; C[0] <- 0; k ~ dlnorm(-1, 1)"
    bd.quap(model, tmp_path / "pk.csv").save(tmp_path / "pk.bayes")
    (curve,) = (x for x in bd.plot_fit(bd.load_fit(tmp_path / "pk.bayes"), "TIME").lines if x.get_gid() == "mean")
    steps = np.diff(curve.get_xydata(), axis=0)
    assert_allclose(steps[steps[:, 1] > 0], [[0, 10.05]] * 3, atol=0.01)
