"""Measures bayesdsl beside NumPyro and PyMC, and prints Markdown tables.

    pip install ".[benchmark]"
    python benchmarks/run.py [quap|sampling|scale|forms ...] --shared ../shared

`forms` runs only when named: it tries the peers' multilevel models both centred and not.
"""

import argparse
import time
from pathlib import Path

import report
import suite_quap
import suite_sampling
import suite_scale
from runner import Runner

SUITES = {
    "quap": suite_quap.run,
    "sampling": suite_sampling.run,
    "scale": suite_scale.run,
    "forms": suite_sampling.compare_forms,
}
USUAL_SUITES = ["quap", "sampling", "scale"]


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="*", metavar="suite", help=f"by default: {' '.join(USUAL_SUITES)}")
    parser.add_argument("--shared", type=Path, required=True, help="the folder that holds corpus/ and data/")
    parser.add_argument("--repeats", type=int, default=3, help="processes for each short measurement (default 3)")
    parser.add_argument(
        "--patience", type=float, default=8, help="seconds after which a measurement is not repeated (default 8)"
    )
    parser.add_argument("--limit", type=float, default=180, help="seconds after which a peer is stopped (default 180)")
    parser.add_argument("--only", nargs="+", default=[], metavar="MODEL", help="sample just these models")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no suite is called {min(unknown)}; choose from {', '.join(SUITES)}")
    if unknown := set(arguments.only) - set(suite_sampling.MODELS):
        parser.error(f"no model is called {min(unknown)}; choose from {', '.join(suite_sampling.MODELS)}")
    if not (arguments.shared / "corpus").is_dir():
        parser.error(f"{arguments.shared} has no corpus/ folder")
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    return arguments


def main():
    arguments, began = parse_arguments(), time.perf_counter()
    runner = Runner(arguments.shared.resolve(), arguments.repeats, arguments.patience, arguments.only, arguments.limit)
    report.machine()
    report.paragraph(
        f"Times are in seconds, from the model's definition and data in memory to the result, with compilation and "
        f"without imports. Each is the median over fresh processes: {runner.repeats}, or fewer once they have taken "
        f"{runner.patience:g} s. A whole process is timed from its launch to the same result."
    )
    for name in arguments.suites or USUAL_SUITES:
        SUITES[name](runner)
    report.late_imports(runner.late_imports)
    report.paragraph(f"The run took {(time.perf_counter() - began) / 60:.1f} minutes.")


if __name__ == "__main__":
    main()
