import io
import json
import os
import pickle
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cases import LINE
from saved import make
from saved.make import manifest_of, mean_of_mu, new_rows
from saved.models import ROWS

import bayesdsl as bd
from bayesdsl.errors import holding_warnings
from bayesdsl.posterior.representations import described_by

SAVED = Path(__file__).parents[1] / "saved"
ANSWERS = {name: x for path in sorted(SAVED.glob("answers_*.json")) for name, x in json.loads(path.read_text()).items()}
# The files that open without their model, by the start of their names, and part of the reason that each gives.
DETACHED = {
    "models_1/as_long_as_rows": "softmax(c(0, b))",
    "models_1/group_cutpoints": "'hi'",
    "models_1/group_value": "u[g]",
    "models_1/lag_by_row": "x[t - 1]",
    "models_1/lookup_or_group_value": "u",
    "models_1/other_index": "b[h]",
    "models_1/row_lookup": "x",
    "models_1/vector_density": "normal_lpdf",
    "models_2/half_step": "x[t %/% 2]",
    "models_2/modelled_group_value": "once for each group",
    "models_2/own_prior_and_step": "u[1]",
    "models_2/own_prior_with_gaps": "'d'",
    "models_2/steps_and_switches": "pmax(t - 1, 1)",
    "slips/narrow_simplex": "simplex",
    "slips/step_by_row": "pmax(t - 1, 1)",
} | {
    f"models_{version}/{name}": reason
    for version in (1, 2)
    for name, reason in {
        "lead_shuffled": "t + 1",
        "logged_lag_shuffled": "t - 1",
        "narrow_simplex": "simplex",
        "steps_defined": "last",
        "steps_shuffled": "pmax(t - 1, 1)",
    }.items()
}
ENGINES = {
    "quap": bd.quap,
    "grid": lambda *given: bd.grid(*given, points=12),
    "importance": lambda *given: bd.fit(*given, seed=1),
    "nuts": lambda *given: bd.ulam(*given, seed=1),
}


@pytest.fixture(scope="module", params=ENGINES)
def fit(request, people):
    return ENGINES[request.param](
        LINE, people | {"sex": pd.Categorical(people["sex"], ["male", "female"]), "secret": 1}
    )


def test_a_loaded_fit_behaves_exactly_as_the_original(fit, tmp_path):
    fit.save(tmp_path / "heights.fit")
    new = {"weight": [40, 60], "sex": "female"}
    for loaded in (bd.load_fit(tmp_path / "heights.fit"), pickle.loads(pickle.dumps(fit))):
        assert (loaded.method, loaded.model, repr(loaded)) == (fit.method, fit.model, repr(fit))
        assert bd.precis(loaded).equals(bd.precis(fit)) and loaded.coef.index[0] == "a[male]"
        assert bd.sim(loaded, new, seed=1) == bd.sim(fit, new, seed=1)
        assert bd.compare(a=fit, b=loaded, func=bd.psis, seed=1)["difference"].tolist() == [0, 0]
    assert os.listdir(tmp_path) == ["heights.fit"] and b"secret" not in (tmp_path / "heights.fit").read_bytes()


def rewritten(path, change):
    """The file's bytes after `change` has edited its members."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(members)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def _newer(members):
    members["fit.json"] = members["fit.json"].replace(b'"version": 1', b'"version": 99')


def _pickled(members):
    np.save(buffer := io.BytesIO(), np.array([{}]), allow_pickle=True)
    members["arrays/0.npy"] = buffer.getvalue()


def _flipped(content):
    place = content.index(b"NUMPY") + 130
    return content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.read_bytes()[:-40], "damaged or truncated"),
        (lambda path: _flipped(path.read_bytes()), "damaged or truncated"),
        (lambda path: rewritten(path, _pickled), "damaged or truncated"),
        (lambda path: rewritten(path, _newer), "newer bayesdsl, in version 99"),
        (lambda path: rewritten(path, lambda members: members.pop("fit.json")), "not a saved bayesdsl fit"),
        (lambda path: pickle.dumps([1]), "not a saved bayesdsl fit"),
        (lambda path: b"", "not a saved bayesdsl fit"),
    ],
)
def test_a_bad_file_gets_a_clear_error(tmp_path, spoil, message):
    (tmp_path / "bad.fit").write_bytes(spoil(SAVED / "version_1_quap.fit"))
    with pytest.raises(bd.DataError, match=message):
        bd.load_fit(tmp_path / "bad.fit")


def test_a_failed_save_leaves_the_earlier_file(line_fit, tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "kept.fit").write_text("earlier")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(bd.DataError, match="No space left"):
        line_fit.save(tmp_path / "kept.fit")
    assert os.listdir(tmp_path) == ["kept.fit"] and (tmp_path / "kept.fit").read_text() == "earlier"


def test_arviz_reads_the_datatree(fit, people):
    import arviz
    import matplotlib.pyplot as plt

    tree = fit.to_datatree()
    assert list(tree["posterior"]["sex"].values) == ["male", "female"]
    np.testing.assert_array_equal(tree["observed_data"]["height"], people["height"])
    assert ("sample_stats" in tree.children) == (fit.method == "nuts")
    # ArviZ takes a DataTree as it is from version 1, which needs Python 3.12.
    given = arviz.from_datatree(tree) if arviz.__version__.startswith("0.") else tree
    summary = arviz.summary(given, kind="stats", round_to=6)
    np.testing.assert_allclose(summary.loc[fit.coef.index, "mean"].astype(float), fit.coef, atol=0.05)
    loo = arviz.loo(given)
    assert -2 * (loo.elpd_loo if hasattr(loo, "elpd_loo") else loo.elpd) == pytest.approx(
        bd.psis(fit, seed=0)["psis"], abs=0.1
    )
    arviz.plot_forest(given)
    assert any("female" in text.get_text() for text in plt.gcf().findobj(plt.Text))
    plt.close("all")


def reason_for(name):
    return DETACHED.get(name.partition(".")[0])


def under_todays_names(values, fit):
    """An answer by element, as the migrations rename and drop elements."""
    known = {element for name in fit.outputs.axes for element in fit.elements(name)}
    renamed = {}
    for element, value in values.items():
        name, _, label = element.partition("[")
        if element in known:
            renamed.setdefault(element, value)
        elif name.endswith("_drawn"):
            renamed[element.replace("_drawn", "")] = value
        elif name in fit.outputs.axes and label[:-1].isdigit():
            renamed[fit.elements(name)[int(label[:-1]) - 1]] = value
    return renamed


def test_every_saved_file_has_its_answers():
    assert {path.relative_to(SAVED).as_posix() for path in SAVED.rglob("*.fit")} == ANSWERS.keys()
    assert DETACHED.keys() <= {name.partition(".")[0] for name in ANSWERS}


@pytest.mark.parametrize("name", ANSWERS)
def test_a_fit_of_an_earlier_release_opens_whole_and_predicts_as_before_or_says_why_not(name):
    expected, manifest, first = ANSWERS[name], manifest_of(SAVED / name), bd.load_fit(SAVED / name)
    for fit in (first, pickle.loads(pickle.dumps(first))):
        assert (fit.model, list(fit.coef.index)) == (first.model, list(first.coef.index))
        assert_summaries_are(expected, fit, manifest["version"])
        if reason := reason_for(name):
            with pytest.raises(bd.BayesError, match=f"cannot predict.*{re.escape(reason)}.*fit the model again"):
                bd.sim(fit)
            continue
        assert fit.data.keys() == manifest["data"].keys() or "unused_definition" in name
        if "log_likelihood" in expected:
            assert fit.log_likelihood == pytest.approx(expected["log_likelihood"], nan_ok=True)
        for key, rows in {"mu": None, "new mu": new_rows(SAVED / name)}.items():
            if key in expected:
                np.testing.assert_allclose(mean_of_mu(fit, rows), expected[key], 1e-6, 1e-9)


def assert_summaries_are(expected, fit, version):
    coef, rows = (under_todays_names(expected[key], fit) for key in ("coef", "precis"))
    table, draws = bd.precis(fit, depth=3).iloc[:, :4], bd.extract_samples(fit, 20, seed=1)
    assert list(fit.vcov.index) == list(fit.coef.index) and set(fit.coef.index) <= set(draws.to_frame())
    if fit.refusal:
        # Nothing is dropped but the discrete unknowns of quap, which only the model can draw.
        lost = [x for x in expected["coef"] if x not in fit.coef]
        assert all(f"'{x.partition('[')[0]}'" in repr(fit) and fit.method == "quap" for x in lost)
    held = described_by(fit.posterior, fit.outputs)
    exact = {element for name in held.axes for element in held.elements(name)}
    for element, row in table.iterrows():
        # What comes from random draws is the same only to within their error.
        slack = 1e-9 + 0.1 * row["sd"] * (element not in exact)
        assert list(row[:2]) == pytest.approx(rows[element][:2], rel=1e-7, abs=slack)
        assert element not in fit.coef or fit.coef[element] == pytest.approx(coef[element], rel=1e-7, abs=slack)
        # The intervals of quap are cut to the ranges that the model gives, and were not at version 1.
        if element in exact and (fit.method != "quap" or (version > 1 and not fit.refusal)):
            slack += 0.05 * row["sd"] * (fit.method == "quap")
            assert list(row[2:]) == pytest.approx(rows[element][2:], rel=1e-7, abs=slack)


def with_manifest(path, change):
    """Loads the file after `change` has edited its manifest, which it does with the archive's members to hand."""

    def edit(members):
        manifest = json.loads(members["fit.json"])
        change(manifest, members)
        members["fit.json"] = json.dumps(manifest)

    (edited := path.with_name("edited.fit")).write_bytes(rewritten(path, edit))
    return bd.load_fit(edited)


def replacing(old, new):
    def change(manifest, members):
        assert old in manifest["model"]
        manifest["model"] = manifest["model"].replace(old, new)

    return change


def _other_density(manifest, members):
    member = manifest["check"]["log_density"]
    np.save(buffer := io.BytesIO(), np.load(io.BytesIO(members[member])) + 0.01)
    members[member] = buffer.getvalue()


@pytest.fixture(scope="module", params=["quap", "grid", "nuts"])
def small_file(request, tmp_path_factory):
    model = "y ~ dnorm(mu, 1); mu <- a[two] + b*x; a[two] ~ dnorm(0, 1); b ~ dnorm(0, 2); gq> twice <- 2*b"
    with holding_warnings():
        make.ENGINES[request.param](model, ROWS).save(path := tmp_path_factory.mktemp("fits") / "small.fit")
    return path


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (replacing("b*x", "b*x^2"), "log density"),
        (replacing("dnorm(0, 2)", "dnorm(0, 3)"), "log density"),
        (_other_density, "log density"),
        (replacing("2*b", "3*b"), "'twice' at the saved draws"),
        (replacing("a[two] ~", "vector[3]:a ~"), "'a' now has other elements"),
        (replacing("gq> ", ""), "no longer has 'twice'"),
        (replacing("dnorm(0, 2)", "dunheard(0, 2)"), "now refused"),
        (replacing("gq>", "gq> ("), "now refused"),
    ],
)
def test_a_change_of_meaning_is_noticed_on_opening(small_file, change, reason):
    original, changed = bd.load_fit(small_file), with_manifest(small_file, change)
    for fit in (changed, pickle.loads(pickle.dumps(changed))):
        assert fit.coef.equals(original.coef) and fit.vcov.equals(original.vcov) and reason in repr(fit)
        assert fit.data.keys() == {"y", "x", "two"} and ("does not hold 'twice'" in repr(fit)) == (fit.method != "nuts")
        with pytest.raises(bd.BayesError, match=f"cannot predict.*{reason}"):
            bd.link(fit)


def test_a_fit_without_its_model_gives_all_that_needs_none_and_refuses_the_rest(small_file, tmp_path):
    import matplotlib.pyplot as plt

    original, fit = bd.load_fit(small_file), with_manifest(small_file, _other_density)
    assert bd.precis(fit, pars=["a", "b"]).equals(bd.precis(original, pars=["a", "b"]))
    assert bd.point_estimates(fit).equals(bd.point_estimates(original).loc[bd.precis(fit).index])
    assert bd.prob(fit, "a[1] > a[2]") == pytest.approx(bd.prob(original, "a[1] > a[2]"), abs=0.02)
    assert bd.coeftab(fit, original).notna().all(axis=None) and "cannot predict" in fit._repr_html_()
    assert "b" in fit.to_datatree(log_likelihood=False)["posterior"]
    if fit.method == "nuts":
        assert fit.convergence.equals(original.convergence) and fit.sampler == original.sampler
        assert bd.extract_samples(fit) == bd.extract_samples(original)
    for plot in (bd.plot_precis, bd.pairs, bd.dens, *[bd.traceplot, bd.trankplot] * (fit.method == "nuts")):
        plot(fit)
    plt.close("all")
    fit.save(tmp_path / "again.fit")
    assert repr(bd.load_fit(tmp_path / "again.fit")) == repr(fit)
    for call in (
        *(bd.link, bd.sim, bd.waic, bd.psis, bd.kfold, bd.diagnose, bd.extract_prior, bd.dag, bd.ulam),
        lambda fit: bd.contrast(fit, {"x": 1}, {"x": 0}),
        lambda fit: bd.slopes(fit, "x"),
        lambda fit: bd.compare(fit, original),
        lambda fit: bd.plot_fit(fit, "x"),
        lambda fit: fit.log_likelihood,
        lambda fit: fit.to_datatree(),
    ):
        with pytest.raises(bd.BayesError, match="cannot predict or be scored"):
            call(fit)


def test_a_posterior_that_does_not_match_its_outputs_is_damage(small_file):
    with pytest.raises(bd.DataError, match="damaged"):
        with_manifest(small_file, lambda manifest, _: manifest["outputs"]["b"].update(shape=[2], labels=[None]))


@pytest.mark.parametrize(
    ("name", "elements"),
    [
        ("correlated", ["a[1]", "b[3]", "Rho[2,2]"]),
        ("text_categories", ["w[3]"]),
        ("smooth", ["a", "q", "smooth_x_slope"]),
        ("known_start", ["w_drawn[6]", "q"]),
        ("steps_defined", ["cut[2]", "b[2]"]),
    ],
)
def test_the_sizes_in_an_older_quap_fit_are_worked_out_without_the_compiler(name, elements, monkeypatch):
    def faulty(*_):
        raise ZeroDivisionError

    monkeypatch.setattr("bayesdsl.posterior.io.contents.compile_program", faulty)
    fit = bd.load_fit(SAVED / (path := f"models_2/{name}.quap.fit"))
    assert set(elements) <= set(fit.coef.index) and "ZeroDivisionError" in repr(fit)
    assert list(fit.coef) == pytest.approx(list(ANSWERS[path]["coef"].values()))


def test_parameters_of_an_older_quap_fit_whose_sizes_nothing_gives_are_one_vector(tmp_path):
    (path := tmp_path / "old.fit").write_bytes((SAVED / "models_2/steps_defined.quap.fit").read_bytes())
    fit = with_manifest(path, lambda manifest, _: manifest.update(model="no longer ( a model"))
    assert list(fit.coef.index) == [f"cut_and_b[{k}]" for k in range(1, 5)]
    assert list(fit.coef) == list(bd.load_fit(path).coef)


def test_a_fit_of_version_1_that_was_saved_again_in_version_2_keeps_its_rules(tmp_path):
    def as_version_2(manifest, _):
        unlabelled = {"ranked": False, "index": None, "header": None, "counted": False, "table": None}
        data = {name: column | unlabelled for name, column in manifest["data"].items()}
        manifest.update(version=2, edition=1, ignored=[], data=data)

    (path := tmp_path / "old.fit").write_bytes((SAVED / "models_1/outer_product.fit").read_bytes())
    mu = mean_of_mu(with_manifest(path, as_version_2), None)
    np.testing.assert_allclose(mu, ANSWERS["models_1/outer_product.fit"]["mu"], 1e-6)


def test_a_quap_fit_is_saved_though_it_can_give_no_draws(tmp_path, monkeypatch):
    def outside(*_):
        raise bd.FitError("nearly all of the quadratic approximation lies outside the range")

    fit = bd.quap("y ~ dnorm(a, 1); a ~ dnorm(0, 1)", ROWS)
    monkeypatch.setattr(type(fit.posterior), "draw", outside)
    fit.save(path := tmp_path / "mode.fit")
    assert not bd.load_fit(path).refusal and "log density" in with_manifest(path, replacing("(a,", "(2*a,")).refusal
