"""Saves fits of models that are now slips, with a release that took them: python tests/saved/make_slips.py"""

import json
import warnings
from pathlib import Path

import numpy as np

import bayesdsl as bd

DATA = {"t": [4, 3, 2, 1], "x": [2.0, 3, 5, 7], "k": [1, 2, 3, 3], "gappy": [1, np.nan, 2, 3], "low": [0, 1, 0, 0]}
MODELS = {
    "step_by_row": "k ~ dnorm(b*x[pmax(t - 1, 1)], 1); b ~ dnorm(0, 1)",
    "narrow_simplex": "k ~ dcategorical(w); simplex[3]:w ~ dunif(0, 0.5)",
    "censored_blank": "gappy ~ dexp(r) & censored(left = low == 1); r ~ dexp(1)",
}


def answers(fit):
    simulated = {name: x.mean(0).tolist() for name, x in bd.sim(fit, seed=1).items()}
    return {"coef": fit.coef.tolist(), **simulated}


if __name__ == "__main__":
    warnings.simplefilter("ignore", bd.BayesWarning)
    folder, expected = Path(__file__).parent / "slips", {}
    folder.mkdir()
    for name, text in MODELS.items():
        fit = bd.ulam(text, DATA, chains=1, draws=10, warmup=50, seed=1)
        fit.save(folder / f"{name}.fit")
        expected[name] = answers(fit)
    (folder / "answers.json").write_text(json.dumps(expected, indent=1))
