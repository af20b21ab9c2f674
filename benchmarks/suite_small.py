"""Small work beside stanli: a first quap, and a whole script with its imports."""

import compileall
import importlib.util
import statistics
import subprocess
import sys
import time
from pathlib import Path

import report

# stanli's mode is on the unconstrained scale, so it differs a little from the book's.
MODE_TOLERANCE = 0.1
SCRIPT_REPEATS = 7
HEAVY = ["jax", "scipy.stats", "arviz_stats"]
OPENING = """
import sys
import pandas as pd
people = pd.read_csv(sys.argv[1], sep=";")
adults = people[people.age >= 18]
"""
SCRIPTS = {
    "bayesdsl": """
import bayesdsl as bd
model = "height ~ dnorm(a + b*(weight - mean(weight)), sigma); a ~ dnorm(178, 20); b ~ dlnorm(0, 1)"
model += "; sigma ~ dunif(0, 50)"
print(bd.precis(bd.fit(model, adults, seed=1)))
""",
    "stanli": """
import stanli
data = {"N": len(adults), "height": adults.height.to_numpy(), "weight": adults.weight.to_numpy()}
print(stanli.Model(stan_file=sys.argv[2], data=data, fast_math=True).sample(seed=1, refresh=0).summary())
""",
}
CLOSING = f"print(sum(name in sys.modules for name in {HEAVY}))"


def run(runner):
    report.paragraph("### Small work")
    report.targets([*whole_script(runner), *first_quap(runner)])


def whole_script(runner):
    files = [runner.settings.shared / "data/rethinking/Howell1.csv", Path(__file__).parent / "stan/height.stan"]
    # pip does this when it installs a package, but a clone may never have had it done.
    compileall.compile_dir(importlib.util.find_spec("bayesdsl").submodule_search_locations[0], quiet=1)
    times, loaded = {name: [] for name in SCRIPTS}, {}
    # The two take turns, so that a change in the machine's speed falls on both.
    for name in list(SCRIPTS) * SCRIPT_REPEATS:
        began = time.perf_counter()
        output = subprocess.check_output([sys.executable, "-c", OPENING + SCRIPTS[name] + CLOSING, *files], text=True)
        times[name].append(time.perf_counter() - began)
        loaded[name] = int(output.split()[-1])
    ours, theirs = (statistics.median(times[name]) for name in SCRIPTS)
    report.table(["A script that fits the heights, with imports", "Seconds"], [["fit", ours], ["stanli", theirs]])
    return [
        report.at_most("a whole script: time over stanli's", ours / theirs, 1),
        report.at_most(f"how many of {', '.join(HEAVY)} it imports", loaded["bayesdsl"], 0),
    ]


def first_quap(runner):
    ours, theirs = runner.median("bayesdsl.quap", model="height"), runner.median("stanli.optimise")
    rows = [["first quap", ours["seconds"]], ["quap on new values", ours["refit_seconds"]]]
    report.table(["Height and weight", "Seconds"], [*rows, ["stanli compiles and optimises", theirs["seconds"]]])
    gap = max(abs(theirs["mode"][name] - mode) / ours["sd"][name] for name, mode in ours["mode"].items())
    return [
        report.at_most("a first quap: time over stanli's", ours["seconds"] / theirs["seconds"], 2),
        report.at_most("a first quap: compilations", ours["compilations"], 0),
        report.at_most("stanli's mode: standard deviations from ours", gap, MODE_TOLERANCE),
    ]
