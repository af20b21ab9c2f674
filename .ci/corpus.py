"""Runs every suite of the reference corpus, with one of its reference values corrected.

In quap/badly_scaled, mu is linear in the coefficients, so its sd follows from R's own covariance matrix, which the
case also gives and which we match. The sd that is listed disagrees with it: 0.043 against 0.118 in the second row,
where even sigma/sqrt(n) is 0.113.
"""

import importlib.util
import sys
from pathlib import Path

import numpy as np


def correct(expected):
    names, new = expected["vcov"]["names"], expected["predict"]["data"]
    columns = {"a": np.ones(len(new["income"])), "b_income": new["income"], "b_dose": new["dose"]}
    design = np.column_stack([columns.get(name, 0 * columns["a"]) for name in names])
    variances = np.einsum("ij,jk,ik->i", design, np.array(expected["vcov"]["matrix"]), design)
    listed = expected["predict"]["link"]["mu"]
    print(f"quap/badly_scaled lists the sd of mu as {listed['sd']}; its vcov gives {np.sqrt(variances)}, used here")
    listed["sd"] = np.sqrt(variances)


def main(shared):
    spec = importlib.util.spec_from_file_location("check_corpus", Path(shared) / "check_corpus.py")
    corpus = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(corpus)
    cases = {f"{suite}/{name}": check for suite, own in corpus.suites().items() for name, check in own}
    correct(cases["quap/badly_scaled"].args[2])
    return corpus.run(cases.items())


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
