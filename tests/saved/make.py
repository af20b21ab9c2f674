"""Saves a fit of each model in `models.py` with the installed bayesdsl, and what it says of each fit.

When a release brings a new version of the format, run `python tests/saved/make.py` with that release. A fit that is
already here is never rewritten.
"""

import contextlib
import json
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

import bayesdsl as bd

FOLDER = Path(__file__).parent
sys.path.insert(0, str(FOLDER.parent))
from saved.models import CASES  # noqa: E402

ENGINES = {
    "nuts": lambda *given, **options: bd.ulam(*given, chains=1, draws=10, warmup=50, seed=1, **options),
    "auto": lambda *given, **options: bd.fit(*given, n=20, seed=1, **options),
    "quap": bd.quap,
    "grid": lambda *given, **options: bd.grid(*given, points=9, **options),
}


def manifest_of(file):
    with zipfile.ZipFile(file) as archive:
        return json.loads(archive.read("fit.json"))


def new_rows(path):
    """The rows at which the fit in a file is asked to predict, or None."""
    case = CASES.get(path.stem.partition(".")[0]) if path.parent.name.startswith("models") else None
    if case is None or case.new is not None:
        return case and case.new
    if isinstance(case.data, pd.DataFrame):
        return case.data[::-1].reset_index(drop=True)
    return {name: values[::-1] for name, values in case.data.items()}


def mean_of_mu(fit, rows, seed=1):
    """At the fit's own draws, or at `coef` if it has none."""
    post = dict(fit.coef) if fit.method in ("quap", "grid") else None
    return bd.link(fit, rows, post=post, vars="mu", seed=seed)["mu"].mean(0)


def _rounded(values):
    return np.vectorize(lambda x: float(f"{x:.9g}"))(values).tolist()


def answers(path):
    fit = bd.load_fit(path)
    table = bd.precis(fit, depth=3).iloc[:, :4]
    found = {
        "coef": dict(zip(fit.coef.index, _rounded(fit.coef), strict=True)),
        "precis": dict(zip(table.index, _rounded(table), strict=True)),
    }
    with contextlib.suppress(bd.BayesError):
        found["log_likelihood"] = fit.log_likelihood
    for key, rows in {"mu": None, "new mu": new_rows(path)}.items():
        with contextlib.suppress(bd.BayesError):
            # New rows may draw values of their own, and then have no one answer.
            if np.array_equal(mu := mean_of_mu(fit, rows), mean_of_mu(fit, rows, 2), equal_nan=True):
                found |= {key: _rounded(mu)} if key == "mu" or rows is not None else {}
    return found


def save_fits(folder):
    folder.mkdir(exist_ok=True)
    for name, case in CASES.items():
        for method in case.methods.split():
            path = folder / (f"{name}.fit" if method == "nuts" else f"{name}.{method}.fit")
            try:
                if not path.exists():
                    ENGINES[method](case.model, case.data, **case.options or {}).save(path)
            except bd.BayesError as error:
                print(f"{path.stem} is refused: {error.message}")


def format_version():
    fit = bd.quap("y ~ dnorm(a, 1); a ~ dnorm(0, 1)", {"y": [1.0]})
    with tempfile.TemporaryDirectory() as folder:
        fit.save(path := Path(folder) / "any.fit")
        return manifest_of(path)["version"]


if __name__ == "__main__":
    warnings.simplefilter("ignore", bd.BayesWarning)
    version = format_version()
    save_fits(FOLDER / f"models_{version}")
    paths = [path for path in sorted(FOLDER.rglob("*.fit")) if manifest_of(path)["version"] == version]
    lines = [f'"{path.relative_to(FOLDER).as_posix()}": {json.dumps(answers(path))}' for path in paths]
    (FOLDER / f"answers_{version}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
