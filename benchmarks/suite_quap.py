"""The quadratic approximation: a first fit, refits, and large data."""

import report

ROWS = (100_000, 1_000_000)
CHANGES = {"prior": "a prior's numbers", "data": "the data's values"}
# NumPyro's mode is on the unconstrained scale, so it differs a little from the book's.
MODE_TOLERANCE = 0.1


def run(runner):
    report.paragraph("## quap")
    checks = [*first_fit(runner), *refits(runner), *large_data(runner)]
    loaded = runner.once("bayesdsl.syntax_error", preimport=False)["loaded_jax"]
    checks.append(report.target("`import bayesdsl` and a syntax error load JAX", yes_or_no(loaded), "no", not loaded))
    report.targets(checks)


def yes_or_no(answer):
    return "yes" if answer else "no"


def first_fit(runner):
    # This also fills the cache of our parser, as the next line fills PyMC's cache of compiled code.
    runner.once("bayesdsl.syntax_error", preimport=False)
    runner.once("pymc.laplace", preimport=False)
    ours = runner.median("bayesdsl.quap", model="height")
    peers = {
        "NumPyro's Laplace approximation": runner.median("numpyro.laplace"),
        "PyMC's find_MAP and Hessian": runner.median("pymc.laplace"),
    }
    rows = [["quap", ours["seconds"], 1, runner.whole_process("bayesdsl.quap", model="height")]]
    rows += [[name, x["seconds"], x["seconds"] / ours["seconds"], x["process_seconds"]] for name, x in peers.items()]
    report.table(["Height and weight, first fit", "Seconds", "Times ours", "Whole process"], rows)
    lead = min(peer["seconds"] for peer in peers.values()) / ours["seconds"]
    gap = max(abs(peer["mode"][x] - ours["mode"][x]) / ours["sd"][x] for peer in peers.values() for x in ours["mode"])
    return [
        report.at_least("first quap: times quicker than the quicker peer", lead, 10),
        report.at_most("the peers' modes: standard deviations from ours", gap, MODE_TOLERANCE),
    ]


def refits(runner):
    result = runner.median("bayesdsl.refit")
    rows, checks = [["first fit", result["seconds"], result["first_compilations"]]], []
    for change, words in CHANGES.items():
        seconds, compilations = result[f"{change}_seconds"], result[f"{change}_compilations"]
        rows.append([f"after changing {words}", seconds, compilations])
        checks.append(report.at_least(f"new {change}: times quicker than the first", result["seconds"] / seconds, 25))
        # A count of none means nothing unless the same counter saw the first fit compile.
        uncompiled = compilations == 0 and result["first_compilations"] > 0
        checks.append(report.target(f"new {change}: compilations", compilations, 0, uncompiled))
    report.table(["Height and weight, refits", "Seconds", "XLA compilations"], rows)
    return checks


def large_data(runner):
    small, large = results = [runner.median("bayesdsl.quap", model="logistic", rows=rows) for rows in ROWS]
    report.table(
        ["Logistic regression, rows", "Seconds", "Peak MB", "CPU / wall"],
        [[rows, x["seconds"], x["peak_megabytes"], x["busy_cores"]] for rows, x in zip(ROWS, results, strict=True)],
    )
    return [
        report.at_most("ten times the rows: growth in time", large["seconds"] / small["seconds"], 12),
        report.at_most(f"{ROWS[1]:,} rows: peak MB of the process", large["peak_megabytes"], 1000),
    ]
