"""The heights of adults: from priors to predictions. By default it runs on simulated data.

python examples/heights.py FOLDER [--data Howell1.csv]
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import bayesdsl as bd

SIMULATED = Path(__file__).parent / "data" / "heights.csv"

MEAN_ONLY = """
    height ~ dnorm(mu, sigma)
    mu ~ dnorm(178, {spread})
    sigma ~ dunif(0, 50)
"""
WEIGHT = """
    height ~ dnorm(mu, sigma)
    mu <- a + b*(weight - mean(weight))
    a ~ dnorm(178, 20)
    b ~ {slope}
    sigma ~ dunif(0, 50)
"""
WEIGHT_AND_SEX = """
    height ~ dnorm(mu, sigma)
    mu <- a[sex] + b*(weight - mean(weight))
    a[sex] ~ dnorm(178, 20)
    b ~ dlnorm(0, 1)
    sigma ~ dunif(0, 50)
"""


def save(figure, path):
    figure.savefig(path, dpi=80)
    plt.close(figure)


def check_priors(adults, folder):
    # With no data, the outcome is drawn too.
    heights = {
        f"mu ~ dnorm(178, {spread})": bd.extract_prior(MEAN_ONLY.format(spread=spread), n=20_000, seed=1)["height"]
        for spread in (20, 100)
    }
    for prior, height in heights.items():
        print(f"{prior}: {(height < 0).mean():.1%} are below 0 cm, and {(height > 272).mean():.1%} above 272 cm")
    ax = bd.dens(heights, estimates=None)
    ax.set_xlabel("height (cm), simulated from the prior")
    save(ax.figure, folder / "heights_prior.png")

    figure, axes = plt.subplots(1, 2, figsize=(9, 3.8), sharey=True, layout="constrained")
    for ax, slope in zip(axes, ("dnorm(0, 10)", "dlnorm(0, 1)"), strict=True):
        bd.plot_fit(bd.quap(WEIGHT.format(slope=slope), adults), "weight", lines=50, prior=True, ax=ax)
        ax.set(title=f"b ~ {slope}", ylim=(-100, 400))
    save(figure, folder / "heights_prior_lines.png")


def predict(fit, folder):
    weights = np.arange(30, 66, 5)
    average = bd.mean_pi(bd.link(fit, {"weight": weights}, n=20_000, seed=1)["mu"], 0.95).set_index(weights)
    individual = bd.mean_pi(bd.sim(fit, {"weight": weights}, n=20_000, seed=1)["height"], 0.95).set_index(weights)
    print("\n95% intervals of height")
    for weight in weights:
        mean, one = average.loc[weight], individual.loc[weight]
        print(
            f"{weight} kg: average {mean.lower:.1f} to {mean.upper:.1f}, individual {one.lower:.1f} to {one.upper:.1f}"
        )
    ax = bd.plot_fit(fit, "weight", prob=0.95, xlim=(30, 65))
    ax.set(xlabel="weight (kg)", ylabel="height (cm)")
    save(ax.figure, folder / "heights_bands.png")


def main(folder, data=SIMULATED):
    folder.mkdir(parents=True, exist_ok=True)
    people = bd.read_data(data)
    adults = people[people.age >= 18]
    print(f"{len(adults)} adults{' (simulated)' if data == SIMULATED else ''}", bd.precis(adults).round(2), sep="\n")
    adults = adults.assign(sex=np.where(adults.male == 1, "male", "female"))
    print()
    check_priors(adults, folder)

    fits = {
        "mean only": bd.quap(MEAN_ONLY.format(spread=20), adults),
        "weight": bd.quap(WEIGHT.format(slope="dlnorm(0, 1)"), adults),
        "weight and sex": bd.quap(WEIGHT_AND_SEX, adults),
    }
    for name, fit in fits.items():
        print(f"\n{name}", bd.precis(fit).round(2), sep="\n")
    save(bd.plot_fit(fits["weight and sex"], "weight", by="sex").figure, folder / "heights_by_sex.png")

    # `a` is the height at the average weight. The intercept at 0 kg follows from it and the slope.
    draws = bd.extract_samples(fits["weight"], seed=1).assign(intercept="a - b*mean(weight)")
    print("\nderived", bd.precis(draws, pars="intercept").round(2), sep="\n")
    save(bd.pairs(draws), folder / "heights_pairs.png")
    predict(fits["weight"], folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help="where to save the figures")
    parser.add_argument("--data", type=Path, default=SIMULATED, help="a table of height, weight, age and male")
    arguments = parser.parse_args()
    main(arguments.folder, arguments.data)
