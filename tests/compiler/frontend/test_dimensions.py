"""Axes are the same because the model or the data says so."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from compiling import density, ir_of
from scipy import special, stats

import bayesdsl as bd

norm = stats.norm.logpdf


def test_equal_lengths_do_not_make_one_table_but_a_data_frame_does():
    text, data = "y ~ dnorm(a*x, 1); z ~ dnorm(a*w, 1); a ~ dnorm(0, 1)", {name: [1, 2] for name in "yxzw"}
    rows = {name: site.dims for name, site in ir_of(text, data).sites.items()}
    assert rows["y"] == rows["x"] != rows["z"] == rows["w"]
    for table in (pd.DataFrame(data), {**pd.DataFrame(data)}):
        assert len({ir.dims for name, ir in ir_of(text, table).sites.items() if name != "a"}) == 1


def test_the_ir_is_immutable_and_holds_no_columns():
    ir = ir_of("y ~ dnorm(b*(x - mean(x)), 1); b ~ dnorm(0, 1)", {"y": [1.5, 2.5], "x": [3, 4]})
    held = [getattr(x, field.name) for x in ir.expressions for field in dataclasses.fields(x)]
    assert ir.summaries == {"mean(x)": 3.5} and not any(isinstance(value, np.ndarray) for value in held)
    assert {name: site.role for name, site in ir.sites.items()} == {"y": "observed", "x": "data", "b": "parameter"}
    for part in (ir, ir.sites["y"], ir.lines[0], ir.lines[0].density, ir.sites["y"].dims[0]):
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(part, dataclasses.fields(part)[0].name, None)


@pytest.mark.parametrize("rows", [2, 3, 4])
@pytest.mark.parametrize("scores", ["c(0, b)", "0, b", "append_row(0, b + 0*x[i])"])
def test_a_vector_of_scores_is_never_taken_for_rows(scores, rows):
    y, b = np.array([1, 2, 1, 2][:rows]), np.array([0.5, -1, 2])
    found = density(f"y ~ dcategorical(softmax({scores})); vector[3]:b ~ dflat()", {"y": y, "x": y * 0.5}, b=b)
    assert found == pytest.approx(special.log_softmax([0, *b])[y - 1].sum())


def test_a_declared_size_belongs_to_the_rows_where_it_is_a_value_in_each():
    t, data = np.array([0.5, -1, 2]), {"y": [1, 2, 1], "z": [0.0, 1, 2]}
    found = density("y ~ dcategorical(softmax(0, t)); z ~ dnorm(t, 1); vector[3]:t ~ dflat()", data, t=t)
    assert found == pytest.approx(special.log_expit(t * [-1, 1, -1]).sum() + norm(data["z"], t).sum())


def test_rows_joined_into_categories_are_refused():
    with pytest.raises(bd.ModelError, match=r"more than there are rows[\s\S]*s\[i\]"):
        bd.compile_model("y ~ dcategorical(softmax(0, s)); vector[30]:s ~ dnorm(0, 1)", {"y": [1, 2] * 15})


@pytest.mark.parametrize("groups", [2, 3])
def test_a_vector_for_each_group_even_with_as_many_groups(groups):
    text = "y ~ dnorm(dot_product(X[i, ], v[g]), 1); v[g] ~ multi_normal(c(0, 0), diag_matrix(c(1, 1)))"
    ir = ir_of(text, {"y": [1] * 6, "g": np.arange(6) % groups, "X": np.ones((6, 2))})
    assert [dim.size for dim in ir.sites["v"].dims] == [groups, 2]


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_sizes_come_from_use_in_any_order_of_statements(order):
    lines = ["y ~ dnorm(v[g, 1], 1)", "v ~ multi_normal(c(0, 0, 0), R, s)", "R ~ lkj_corr(2)", "s ~ dexp(1)"]
    sites = ir_of("; ".join(lines[order]), {"y": [1, 2], "g": [5, 6]}).sites
    assert [[dim.size for dim in sites[name].dims] for name in "vRs"] == [[2, 3], [3, 3], [3]]


def test_a_long_chain_of_definitions_needs_no_deep_recursion():
    chain = "; ".join(f"m{k + 1} <- m{k} + 1" for k in range(1500))
    assert density(f"y ~ dnorm(m1500, 1); {chain}; m0 ~ dflat()", {"y": [1501]}, m0=1) == pytest.approx(norm(0))


def test_cutpoints_are_counted_on_the_rows_of_their_line():
    text = "y | s == 0 ~ dordlogit(0, j); y | s == 1 ~ dordlogit(0, k); c(j, k) ~ dnorm(0, 1)"
    sites = ir_of(text, {"y": [1, 3, 2, 5], "s": [0, 0, 1, 1]}).sites
    assert (sites["j"].dims[0].size, sites["k"].dims[0].size) == (2, 4)


def test_cutpoints_by_group_are_ordered_in_each():
    text = "y ~ dordlogit(0, c(j[g], k[g])); j[g] ~ dnorm(0, 1); k[g] ~ dnorm(0, 1)"
    data = {"y": [1, 2, 3, 2], "g": [1, 1, 2, 2]}
    compiled, prior = bd.compile_model(text, data), bd.extract_prior(text, data, seed=1)
    free = compiled.constrain(np.random.default_rng(0).normal(size=(50, 4)))
    assert (free["j"] < free["k"]).all() and (prior["j"] < prior["k"]).all()
    assert compiled.log_density({"j": [0, 1], "k": [1, 0]}) == -np.inf


@pytest.mark.parametrize("levels", [["none", "some", "lots", "all"], [40, 30, 20, 10]])
def test_declared_levels_hold_for_an_outcome_and_a_predictor(levels):
    codes = np.array([0, 2, 1, 2])
    text = "y ~ dordlogit(sum(d[1:x]), k); vector[4]:d ~ dflat(); k ~ dflat()"
    declared = {
        name: pd.Categorical.from_codes(x, levels, ordered=True) for name, x in (("y", codes), ("x", 3 - codes))
    }
    values = {"d": [0.1, 0.2, 0.4, 0.8], "k": [-1, 0, 2]}
    numbered = bd.compile_model(text, {"y": codes + 1, "x": 4 - codes}, start={"k": [-1, 0, 1]})
    assert density(text, declared, **values) == pytest.approx(numbered.log_density(values))


def test_an_unordered_outcome_may_be_text_and_an_ordered_one_needs_its_order():
    data = {"y": ["tea", "coffee", "tea", "milk"]}
    assert density("y ~ dcategorical(p); p ~ dirichlet(1)", data, p=[0.2, 0.3, 0.5]) == pytest.approx(np.log(0.015 * 2))
    for y in (data["y"], pd.Series(data["y"], dtype="category")):
        with pytest.raises(bd.ModelError, match="no declared order"):
            bd.compile_model("y ~ dordlogit(0, k); k ~ dnorm(0, 1)", {"y": y})
    with pytest.raises(bd.ModelError, match="the 3 categories 'coffee', 'milk' and 'tea', but 'softmax.*makes 2"):
        bd.compile_model("y ~ dcategorical(softmax(0, a)); a ~ dnorm(0, 1)", data)
