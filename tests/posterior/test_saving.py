import io
import json
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cases import LINE
from saved import make_slips
from saved.make import answers

import bayesdsl as bd

SAVED = Path(__file__).parents[1] / "saved"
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


@pytest.mark.parametrize("method", ENGINES)
def test_version_1_keeps_opening(method):
    expected = json.loads((SAVED / "version_1.json").read_text())[method]
    loaded = bd.load_fit(SAVED / f"version_1_{method}.fit")
    assert loaded.method == method and loaded.coef.to_dict() == pytest.approx(expected["coef"], rel=1e-12)
    assert loaded.log_likelihood == pytest.approx(expected["log_likelihood"])
    mu = bd.link(loaded, {"x": [2.5], "g": ["low"]}, post=dict(loaded.coef), n=1)["mu"]
    assert mu[0, 0] == pytest.approx(expected["coef"]["a[low]"])
    assert bd.extract_samples(loaded, 4000, seed=1)["b"].mean() == pytest.approx(expected["coef"]["b"], abs=0.05)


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


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("models_*/*.fit")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_a_saved_model_keeps_the_meaning_that_it_was_fitted_with(path):
    expected = json.loads((path.parent / "answers.json").read_text())[path.stem]
    for loaded in (first := bd.load_fit(path), pickle.loads(pickle.dumps(first))):
        found = answers(loaded)
        assert found.keys() == expected.keys() and found.pop("coef") == pytest.approx(expected["coef"])
        for name, values in found.items():
            np.testing.assert_allclose(values, expected[name])


def test_version_1_opens_though_a_definition_that_nothing_uses_is_now_refused():
    loaded = bd.load_fit(SAVED / "version_1_unused_definition.fit")
    assert bd.precis(loaded).loc["a", "sd"] == pytest.approx(7**-0.5)
    assert bd.sim(loaded, n=20_000, seed=1)["y"].var() == pytest.approx(1 + 1 / 7, rel=0.03)


@pytest.mark.parametrize("name", make_slips.MODELS)
def test_a_saved_fit_opens_whole_though_its_model_is_now_a_slip(name):
    expected = json.loads((SAVED / "slips" / "answers.json").read_text())[name]
    for loaded in (first := bd.load_fit(SAVED / "slips" / f"{name}.fit"), pickle.loads(pickle.dumps(first))):
        found = make_slips.answers(loaded)
        assert found.keys() == expected.keys()
        for key, values in found.items():
            np.testing.assert_allclose(values, expected[key])
