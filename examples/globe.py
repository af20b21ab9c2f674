"""Globe tossing: what share of the globe is water, after 6 waters in 9 tosses?

python examples/globe.py FOLDER
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt

import bayesdsl as bd

TOSSES = {"W": 6, "N": 9}
FLAT = "W ~ dbinom(N, p); p ~ dunif(0, 1)"
# We may already know that more than half of the globe is water.
STEP = "W ~ dbinom(N, p); p ~ dunif(0.5, 1)"


def save(figure, path):
    figure.savefig(path, dpi=80)
    plt.close(figure)


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    flat, step = bd.grid(FLAT, TOSSES), bd.grid(STEP, TOSSES)
    print("Flat prior", bd.precis(flat).round(3), "Step prior", bd.precis(step).round(3), sep="\n")
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), sharex=True, layout="constrained")
    bd.plot_dist("p ~ dunif(0, 1)", "p ~ dunif(0.5, 1)", ax=left).set_title("Priors")
    bd.dens({"flat": flat, "step": step}, estimates=None, ax=right).set_title("Posteriors")
    save(figure, folder / "globe_priors.png")

    # The two kinds of interval, and the three estimates, differ most when the posterior is skewed.
    skewed = bd.grid(FLAT, {"W": 3, "N": 3})
    for title, fit in (("6 in 9", flat), ("3 in 3", skewed)):
        p = bd.extract_samples(fit, 100_000, seed=1)["p"]
        print(f"\n{title}: 50% PI {bd.PI(p, 0.5).round(2)}, 50% HPDI {bd.HPDI(p, 0.5).round(2)}")
        print(bd.point_estimates(fit).round(3))
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), sharey=True, layout="constrained")
    bd.dens(skewed, 0.5, estimates=None, ax=left).set_title("3 in 3: percentile")
    bd.dens(skewed, 0.5, interval="HPDI", estimates=None, ax=right).set_title("3 in 3: highest density")
    save(figure, folder / "globe_intervals.png")
    save(bd.dens(flat, None, estimates=["mean", "median", "mode"]).figure, folder / "globe_estimates.png")

    print()
    for event in ("p < 0.5", "p > 0.5 & p < 0.75"):
        print(f"P({event}) = {bd.prob(flat, event):.3f}")

    # A prediction carries the doubt about p as well as the luck of the tosses.
    waters = bd.sim(flat, n=100_000, seed=1)["W"]
    print(f"P(6 waters in 9 more tosses) = {(waters == 6).mean():.2f}")
    save(bd.postcheck(flat).figure, folder / "globe_prediction.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help="where to save the figures")
    main(parser.parse_args().folder)
