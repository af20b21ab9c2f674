"""Saves fits with the installed bayesdsl, and what it says of them: python tests/saved/make.py

Run it once, when a release brings a new version of the format. The data is simulated.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import bayesdsl as bd
from bayesdsl.posterior.storage import VERSION

numbers = np.random.default_rng(1)
DATA = pd.DataFrame(
    {
        "y": numbers.normal(1, 1, 6), "x": numbers.normal(0, 1, 6), "g": [1, 2, 3] * 2, "h": [2, 3, 4] * 2,
        "two": [1, 2] * 3,
        "k": pd.Categorical([1, 2, 3] * 2, [3, 1, 2]), "day": pd.to_datetime(["2020-03-01", "2020-03-02"] * 3),
        "grade": pd.Categorical(["low", "high", "mid"] * 2, ["low", "mid", "high"], ordered=True),
    }
)  # fmt: skip
NORMAL = "y ~ dnorm(mu, 1); mu <- "
# Most are refused, or mean something else, after the first edition of the language.
MODELS = {
    "signed_scale": NORMAL + "z[g]*s; z[g] ~ dnorm(0, 1); s ~ dnorm(0, 1)",
    "lme4_term": NORMAL + "a + (1|g); a ~ dnorm(0, 1)",
    "row_lookup": NORMAL + "b*x[g]; b ~ dnorm(0, 1)",
    "other_index": NORMAL + "b[h]; b[g] ~ dnorm(0, 1)",
    "condition": "y | g - 1 ~ dnorm(mu, 1); mu <- b*x; b ~ dnorm(0, 1)",
    "as_long_as_rows": "two ~ dcategorical(mu); mu <- softmax(c(0, b)); vector[6]:b ~ dnorm(0, 1)",
    "summed_density": NORMAL + "a + sum(normal_lpdf(v | 0, 1)); vector[2]:v ~ dnorm(0, 1); a ~ dnorm(0, 1)",
    "transposed": NORMAL + "sum(t(v)*v); vector[2]:v ~ dnorm(0, 1)",
    "levels": "k ~ dordlogit(mu, cut); mu <- b*x; b ~ dnorm(0, 1); cut ~ dnorm(0, 1)",
    "labels": NORMAL + "a[day] + b[grade]; a[day] ~ dnorm(0, 1); b[grade] ~ dnorm(0, 1)",
    "hidden_column": NORMAL + "b*h; h <- 2*x; b ~ dnorm(0, 1)",
    "ordered_text": "grade ~ dordlogit(mu, cut); mu <- b*x; b ~ dnorm(0, 1); cut ~ dnorm(0, 1)",
}


def answers(fit):
    def mean_of_mu(rows):
        return bd.link(fit, rows, post=bd.extract_samples(fit))["mu"].mean(0).tolist()

    found, rows = {"coef": fit.coef.to_dict(), "mu": mean_of_mu(None)}, DATA[::-1].reset_index(drop=True)
    # New rows may draw values of their own, and then have no one answer.
    return found | ({"new mu": new} if (new := mean_of_mu(rows)) == mean_of_mu(rows) else {})


if __name__ == "__main__":
    warnings.simplefilter("ignore", bd.BayesWarning)
    folder, expected = Path(__file__).parent / f"models_{VERSION}", {}
    folder.mkdir()
    for name, text in MODELS.items():
        try:
            fit = bd.ulam(text, DATA, chains=1, draws=10, warmup=50, seed=1)
            expected[name] = answers(fit)
        except bd.BayesError as error:
            print(f"{name} is refused: {error.message}")
        else:
            fit.save(folder / f"{name}.fit")
    (folder / "answers.json").write_text(json.dumps(expected, indent=1))
