"""Tables of doses as they come: in NONMEM's layout, and with dates. The truth is a sum over the earlier doses."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesdsl as bd
from bayesdsl.compiler.transform.lowered import Options
from bayesdsl.compiler.transform.unconstrained import lower
from bayesdsl.fitting.problem import fitting_problem
from bayesdsl.graph.ode.solutions import solutions_under

TABLE = pd.DataFrame(
    {
        "ID": [1, 1, 1, 1, 2, 2, 2],
        "TIME": [0, 2, 12, 15, 0, 3, 20],
        "AMT": [10, np.nan, 6, np.nan, 8, np.nan, np.nan],
        "DV": [np.nan, 5.4, np.nan, 2.6, np.nan, 3.1, 0.02],
        "EVID": [1, 0, 1, 0, 1, 0, 0],
    }
)
IS_DOSE = TABLE.EVID == 1
MODEL = "DV ~ dlnorm(log(C), 0.1); d(C[ID])/d(TIME) <- pulse(AMT) - k*C; C[ID, 0] <- 0; k ~ dlnorm(-1, 0.3)"
REPEATED = MODEL.replace("pulse(AMT)", "pulse(AMT, addl = ADDL, ii = II)")
INFUSED = MODEL.replace("pulse(AMT)", "flow") + (
    "; d(flow[ID])/d(TIME) <- pulse(RATE) - pulse(RATE, at = TIME + AMT/RATE); flow[ID, 0] <- 0"
)


def level(model, rows):
    return bd.link(model, rows, post={"k": 0.3}, n=1)["C"][0]


def left(times, *doses, k=0.3):
    """What is left at each time of doses that are given as pairs of a time and an amount."""
    return sum(size * np.exp(-k * (np.array(times) - at)) * (np.array(times) > at) for at, size in doses)


def expected(k=0.3):
    return np.r_[left(TABLE.TIME[:4], (0, 10), (12, 6), k=k), left(TABLE.TIME[4:], (0, 8), k=k)]


@pytest.fixture(scope="module")
def fitted():
    return bd.quap(MODEL, TABLE)


@pytest.mark.parametrize(
    ("columns", "problem"),
    [
        ({"RATE": 5 * IS_DOSE}, "'RATE' makes the dose in row 1 an infusion"),
        ({"dur": [0, 0, 2, 0, 0, 0, 0]}, "'dur' makes the dose in row 3 an infusion"),
        ({"ADDL": 1 * IS_DOSE, "II": 6}, "'ADDL' repeats the dose in row 1"),
        ({"SS": 1 * IS_DOSE, "II": 12}, "'SS' puts the dose in row 1 at a steady state"),
        ({"CMT": [1, 2, 2, 2, 1, 2, 2]}, "'CMT' sends the doses to several compartments"),
        ({"CMT": [1, 2, 1, 3, 1, 2, 2]}, "'CMT' says that 'DV' measures several things"),
        ({"EVID": [1, 0, 4, 0, 1, 0, 0]}, "'EVID' empties the states in row 3"),
        ({"EVID": [1, 0, 2, 0, 1, 0, 0]}, "'EVID' says that row 3 is not a dose"),
        ({"MDV": [1, 0, 1, 1, 1, 0, 0]}, "'MDV' says that row 4 has no measurement"),
        ({"DV": TABLE.DV.fillna(0)}, "'EVID' says that row 1 has no measurement"),
        ({"AMT": [10, 0, np.nan, 0, 8, 0, 0]}, "row 3 is a dose, but its 'AMT' is missing"),
        ({"CMT": [1, 1, 1, 1, 1, -1, 1]}, "'CMT' empties the states in row 6"),
        ({"CENS": [0, 0, 0, 0, 0, 0, 1]}, "'DV' is only a limit in row 7"),
    ],
)
def test_a_column_that_matters_is_not_passed_over(fitted, columns, problem):
    with pytest.raises(bd.DataError, match=problem):
        bd.quap(MODEL, TABLE.assign(**columns))
    with pytest.raises(bd.DataError, match=problem):
        level(fitted, TABLE.assign(**columns))


@pytest.mark.parametrize(
    ("model", "columns", "problem"),
    [
        (INFUSED, {"RATE": [2, 0, 0, 0, 2, 0, 0]}, "row 3 has a dose in 'AMT', but with its 'RATE' no pulse"),
        (INFUSED, {"RATE": [2, 0, -2, 0, 2, 0, 0]}, "'RATE' is negative in row 3"),
        (MODEL.replace("AMT", "AMT*(CMT == 1)"), {"CMT": [1, 2, 2, 2, 1, 2, 2]}, "row 3 has a dose"),
        (MODEL.replace("AMT", "AMT*(EVID == 1)"), {"EVID": [1, 0, 1, 0, 4, 0, 0]}, "row 5 has a dose"),
        (REPEATED.replace("= II", "= 1"), {"ADDL": 1 * IS_DOSE, "II": 6}, "'II' is the interval"),
        (MODEL.replace("DV ~", "DV | EVID == 0 ~"), {"MDV": [1, 0, 1, 1, 1, 0, 0]}, "'MDV' says that row 4"),
        (MODEL.replace("DV ~", "DV | CMT == 2 ~"), {"CMT": 2 - IS_DOSE, "DVID": [0, 1, 0, 2, 0, 1, 1]}, "'DVID' says"),
    ],
)
def test_a_model_that_reads_one_column_does_not_pass_over_another_or_over_some_doses(model, columns, problem):
    with pytest.raises(bd.DataError, match=problem):
        bd.quap(model, TABLE.assign(**columns))


def test_a_bolus_among_infusions():
    model = INFUSED.replace("flow - k", "flow + pulse(AMT*(RATE == 0)) - k")
    assert_allclose(level(model, TABLE.assign(RATE=[0, 0, 0, 0, 2, 0, 0]))[:4], expected()[:4])


@pytest.mark.parametrize("loss", ["k*C", "k*C*(1 + 1e-12*C)"])
@pytest.mark.parametrize(
    ("times", "interval"),
    [(np.round(0.7 * np.arange(8), 1), 0.7), (pd.date_range("2021-03-01 08:00", periods=8, freq="8h"), 1 / 3)],
)
def test_a_trough_comes_before_its_dose_however_their_times_are_rounded(loss, times, interval):
    model = REPEATED.replace("k*C", loss).replace("ID, 0]", "ID, min(TIME)]")
    rows = {"ID": np.ones(8), "TIME": times, "AMT": np.eye(8)[0], "ADDL": np.full(8, 9), "II": np.full(8, interval)}
    troughs = left(range(8), *((at, 1) for at in range(8)), k=0.3 * interval)
    assert_allclose(level(model, rows), troughs, 1e-6)


def test_columns_that_change_nothing_are_accepted():
    idle = {"RATE": 0, "SS": np.nan, "ADDL": 0, "II": 12, "CMT": 2 - IS_DOSE, "MDV": 1 * IS_DOSE, "dur": 3}
    assert_allclose(level(MODEL, TABLE.assign(**idle, EVID=[4, 0, 1, 0, 4, 0, 0])), expected())


def test_a_reset_is_refused_although_the_model_reads_its_column():
    with pytest.raises(bd.DataError, match="empties the states"):
        bd.quap(MODEL.replace("DV ~", "DV | EVID == 0 ~"), TABLE.assign(EVID=[1, 0, 4, 0, 1, 0, 0]))


@pytest.mark.filterwarnings("error")
def test_zeros_in_the_rows_of_the_doses_are_left_out_by_a_condition():
    model = MODEL.replace("dlnorm(log(C)", "dnorm(C")
    assert_allclose(
        bd.quap(model.replace("DV ~", "DV | EVID == 0 ~"), TABLE.fillna(0)).coef, bd.quap(model, TABLE).coef
    )
    with pytest.warns(bd.BayesWarning, match="the first being row 7"):
        bd.quap(model.replace("DV ~", "DV | TIME < 20 ~"), TABLE)


def test_each_compartment_takes_its_own_doses():
    model = MODEL.replace("pulse(AMT)", "pulse(AMT*(CMT == 2)) + 0.5*pulse(AMT*(CMT == 1))")
    assert_allclose(level(model, TABLE.assign(CMT=[1, 2, 2, 2, 2, 2, 2]))[:4], left(TABLE.TIME[:4], (0, 5), (12, 6)))


def test_a_row_after_a_dose_at_its_own_time_is_noticed():
    with pytest.warns(bd.BayesWarning, match="row 4 follows a dose at its own time"):
        bd.quap(MODEL, TABLE.assign(TIME=[0, 2, 12, 12, 0, 3, 20]))


def test_additional_doses_in_the_fitted_rows_and_in_new_ones():
    fitted = bd.quap(REPEATED, TABLE.assign(ADDL=[np.nan, 0, 2, 0, 1, 0, 0], II=[np.nan, 0, 2, 0, 16, 0, 0]))
    first = [(0, 10), (12, 6), (14, 6), (16, 6)]
    assert_allclose(level(fitted, {"ID": 1, "TIME": [13, 14, 17]}), left([13, 14, 17], *first))
    assert_allclose(level(fitted, {"ID": 2, "TIME": [17]}), left([17], (0, 8), (16, 8)))
    regimen = {"ID": 1, "TIME": [0, 9], "AMT": [3, 0], "ADDL": 2, "II": 4}
    assert_allclose(level(fitted, regimen), left([0, 9], (0, 3), (4, 3), (8, 3)))
    later = regimen | {"TIME": [15.5, 18], "II": 0.5}
    assert_allclose(level(fitted, later), left([15.5, 18], *first, (15.5, 3), (16, 3), (16.5, 3)))
    with pytest.raises(bd.DataError, match="'II' is set in the new rows, but they keep the fitted doses"):
        level(fitted, {"ID": 1, "TIME": [13], "II": 1})
    with pytest.raises(bd.DataError, match="row 1 is repeated, so its interval 'II' must be above 0"):
        level(fitted, regimen | {"II": np.nan})
    with pytest.raises(bd.DataError, match=r"cannot be 0\.5"):
        level(fitted, regimen | {"ADDL": 0.5})


def test_an_infusion_has_a_closed_form_and_a_new_one_replaces_it():
    def infused(times, start, rate, duration):
        since = np.array(times) - start
        return rate / 0.3 * (np.exp(-0.3 * (since - duration).clip(0)) - np.exp(-0.3 * since.clip(0)))

    table = TABLE.assign(RATE=2.0 * IS_DOSE)
    assert not solutions_under([lower(fitting_problem(INFUSED, table, None, None).program, Options()).log_density])
    fitted, times = bd.quap(INFUSED, table), [0, 4, 13, 60]
    assert_allclose(level(fitted, {"ID": 1, "TIME": times}), infused(times, 0, 2, 5) + infused(times, 12, 2, 3))
    # This one ends after the last fitted row.
    regimen = {"ID": 1, "TIME": times, "AMT": [50, 0, 0, 0], "RATE": [1, 0, 0, 0]}
    assert_allclose(level(fitted, regimen), infused(times, 0, 1, 50))


def test_a_new_regimen_of_one_kind_of_dose_has_none_of_the_other():
    fitted = bd.quap(MODEL.replace("pulse(AMT)", "pulse(AMT) + pulse(IV)"), TABLE.assign(IV=[1, 0, 0, 0, 1, 0, 0]))
    with pytest.warns(bd.BayesWarning, match="the fitted dose at 0 is not given"):
        new = level(fitted, {"ID": 1, "TIME": [0, 2], "AMT": [3, np.nan], "IV": [np.nan, np.nan]})
    assert_allclose(new, left([0, 2], (0, 3)))


def test_a_table_of_doses_that_is_as_long_as_the_rows():
    model = MODEL.replace("pulse(AMT)", "pulse(size, at = given, by = who)")
    rows = {"ID": [1, 1, 2], "TIME": [2, 15, 3], "DV": [5.4, 2.6, 3.1]}
    fitted = bd.quap(model, rows | {"who": [2, 1, 1], "given": [0, 12, 0], "size": [8, 6, 10]})
    assert_allclose(level(fitted, None), expected()[[1, 3, 5]])
    assert_allclose(level(fitted, {"ID": 2, "TIME": [20, 3]}), expected()[[6, 5]])


def test_r2_is_about_the_measured_rows(fitted):
    k = fitted.draws(4000, np.random.default_rng(1))["k"]
    means = np.array([expected(x)[~IS_DOSE] for x in k[:200]]) * np.exp(0.005)
    shares = means.var(1) / (means.var(1) + (means**2 * np.expm1(0.01)).mean(1))
    assert_allclose(bd.r2(fitted, seed=1)["DV"].mean(), shares.mean(), 1e-3)


def test_calibration_measures_nothing_in_the_rows_of_the_doses():
    ranks = bd.calibrate(MODEL, TABLE, bd.quap, n=12, seed=1).ranks["k"]
    assert len(ranks) == 12
    assert 25 < ranks.mean() < 75


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("law", ["dlnorm(log(C), 0.1)", "dnorm(C, 0.1*C)"])
def test_nothing_is_simulated_before_the_first_dose(law):
    fitted = bd.quap(MODEL.replace("dlnorm(log(C), 0.1)", law), TABLE)
    assert not bd.sim(fitted, n=3, seed=1)["DV"][:, [0, 4]].any()


def test_a_picture_holds_a_numbered_subject_at_one_of_its_labels(fitted):
    (curve,) = (x for x in bd.plot_fit(fitted, "TIME").lines if x.get_gid() == "mean")
    times, heights = curve.get_data()
    assert_allclose(heights, left(times, (0, 10), (12, 6), k=fitted.coef["k"]), 0.03)


def as_dates(days, zone):
    """The clocks in Berlin go forward on the second day."""
    dates = pd.Timestamp("2021-03-27 08:00", tz="UTC") + pd.to_timedelta(list(days), "D")
    return dates.tz_convert(zone)


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_doses_at_dates(fitted, zone, tmp_path):
    model, rows = MODEL.replace("C[ID, 0]", "C[ID, min(TIME)]"), TABLE.assign(TIME=as_dates(TABLE.TIME, zone))
    bd.quap(model, rows).save(tmp_path / "dated.fit")
    dated = bd.load_fit(tmp_path / "dated.fit")
    assert_allclose(dated.coef, fitted.coef, 1e-6)
    times = [12, 12.5]
    assert_allclose(level(dated, {"ID": 1, "TIME": as_dates(times, zone)}), left(times, (0, 10), (12, 6)))
    regimen = {"ID": 1, "TIME": as_dates([0, 2], zone), "AMT": [3, 0]}
    assert_allclose(level(dated, regimen), left([0, 2], (0, 3)))
    doses = {"who": [1, 1, 2], "given": as_dates([0, 12, 0], zone), "size": [10, 6, 8]}
    apart = model.replace("pulse(AMT)", "pulse(size, at = given, by = who)")
    assert_allclose(level(apart, dict(rows[["ID", "TIME"]]) | doses), expected())
    with pytest.raises(bd.DataError, match="a dose at 2021-03-26"):
        level(apart, dict(rows[["ID", "TIME"]]) | doses | {"given": as_dates([0, -1, 0], zone)})


def test_a_measured_input_at_dates():
    model = "y ~ dnorm(C, k); d(C)/d(when) <- interpolate(air); C[min(when)] <- 0; k ~ dexp(1)"
    rows = {"when": ["2021-01-30", "2021-02-01", "2021-02-05"], "air": [1, 3, 0]}
    assert_allclose(level(model, rows), [0, 4, 10])
    with pytest.raises(bd.DataError, match="needed at 2021-02-05, but is measured only from 2021-01-30 to 2021-02-01"):
        level(model, rows | {"air": [1, 3, None]})
