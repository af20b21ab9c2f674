"""Fits one of the multilevel examples to its simulated data, and prints the estimates beside the true values.

python examples/multilevel.py varying_slopes
"""

import argparse
from pathlib import Path

import numpy as np
from simulate_data import TRUE_VALUES

import bayesdsl as bd

FOLDER = Path(__file__).parent
# The table that each model is fitted to.
TABLES = {name: name for name in TRUE_VALUES} | {"declared_shapes": "varying_slopes"}


def read_table(name):
    table = bd.read_data(FOLDER / "data" / f"{TABLES[name]}.csv")
    if name != "gaussian_process":
        return table
    km = table.groupby("site")["km"].first().to_numpy()
    return {**table, "D": np.abs(km[:, None] - km)}


def estimates_and_truth(name, seed=1):
    fit = bd.fit(FOLDER / f"{name}.model", read_table(name), seed=seed)
    truth = TRUE_VALUES[TABLES[name]]
    table = bd.precis(fit, pars=list(truth))[["mean", "sd", "5.5%", "94.5%"]]
    table.insert(0, "true", list(truth.values()))
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="+", choices=sorted(TABLES), metavar="NAME", help=", ".join(sorted(TABLES)))
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    for name in arguments.names:
        print(f"{name} (simulated data)")
        print(estimates_and_truth(name, arguments.seed).round(2), end="\n\n")
