"""Measures bayesdsl beside stanli, NumPyro, PyMC and Bambi, and prints Markdown tables.

    pip install ".[benchmark]"
    python benchmarks/run.py --shared ../shared
    python benchmarks/run.py sampling --shared ../shared --only poisson --peers stanli
    python benchmarks/run.py sampling --shared ../shared --remember peers.json

With `--remember`, the peers' results are kept in a file, and a later run times only what the file lacks.
"""

import argparse
import time
from pathlib import Path

import report
import suite_formulas
import suite_functions
import suite_sampling
import suite_small
import suite_solo
from runner import BRIEF, BRIEF_REPEATS, Runner

SUITES = {
    "sampling": suite_sampling.run,
    "formulas": suite_formulas.run,
    "small": suite_small.run,
    "after": suite_solo.after_a_fit,
    "questions": suite_solo.questions,
    "hard": suite_solo.hard_cases,
    "scale": suite_solo.scale,
    "growth": suite_solo.growth,
    "functions": suite_functions.run,
}


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("suites", nargs="*", metavar="suite", help=f"by default all: {' '.join(SUITES)}")
    add("--shared", type=Path, required=True, help="the folder that holds the book's tables in data/rethinking/")
    add("--only", nargs="+", metavar="MODEL", choices=[*suite_sampling.MODELS, *suite_solo.HARD], help="%(choices)s")
    add("--peers", nargs="*", choices=suite_sampling.PEERS, default=list(suite_sampling.PEERS), help="or none at all")
    add("--finish", action="store_true", help="let a peer finish even when it can no longer be the quickest")
    add("--remember", type=Path, metavar="FILE", help="a JSON file of the peers' results")
    add("--data-seed", type=int, default=0, help="for other simulated data (default 0)")
    add("--repeats", type=int, default=3, help="processes for each short measurement (default 3)")
    add("--patience", type=float, default=0.6, help="seconds from which a measurement is not short (default 0.6)")
    add("--limit", type=float, default=240, help="seconds after which anything is stopped (default 240)")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no suite is called {min(unknown)}; choose from {', '.join(SUITES)}")
    if not (arguments.shared / "data" / "rethinking").is_dir():
        parser.error(f"{arguments.shared} has no data/rethinking/ folder")
    return arguments


def main():
    settings, began = parse_arguments(), time.perf_counter()
    runner = Runner(settings)
    report.machine()
    report.paragraph(
        f"Times are in seconds, from the model's text and data in memory to the result, with compilation and without "
        f"imports. Each is from a fresh process; one under {settings.patience:g} s is the median of "
        f"{settings.repeats}, and one under {BRIEF:g} s the least of {BRIEF_REPEATS}."
    )
    for name in settings.suites or (["sampling", "hard"] if settings.only else SUITES):
        SUITES[name](runner)
    report.late_imports(runner.late_imports)
    report.paragraph(f"The run took {(time.perf_counter() - began) / 60:.1f} minutes.")


if __name__ == "__main__":
    main()
