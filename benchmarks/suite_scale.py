"""Growth with the size of the data, use of the cores, and the cost of what follows a fit."""

import report

# What grows, the model's name, its argument for size, the two sizes, and enough iterations to time a gradient.
GROWTH = [("rows", "logistic", "rows", (100_000, 1_000_000), 20), ("groups", "groups", "count", (500, 5000), 100)]
# Clearly more than one core, allowing for the parts that are serial.
BUSY_CORES = 1.3


def run(runner):
    report.paragraph("## Scale")
    report.targets([*growth(runner), *after_quap(runner)])


def growth(runner):
    rows, checks = [], []
    for unit, model, argument, sizes, iterations in GROWTH:
        small, large = results = [
            runner.median("bayesdsl.gradients", model=model, iterations=iterations, **{argument: size})
            for size in sizes
        ]
        columns = ("steps", "microseconds", "peak_megabytes", "sampling_busy_cores")
        rows += [[f"{size:,} {unit}", *(x[key] for key in columns)] for size, x in zip(sizes, results, strict=True)]
        for what, key in (("time per gradient", "microseconds"), ("peak memory", "peak_megabytes")):
            checks.append(report.at_most(f"ten times the {unit}: growth in {what}", large[key] / small[key], 12))
        checks.append(cores_used(f"ulam's sampling, {sizes[1]:,} {unit}", large["sampling_busy_cores"]))
    report.paragraph("A gradient's time is the wall time after warm-up, over the leapfrog steps of all four chains.")
    report.table(["ulam on", "Leapfrog steps", "µs per gradient", "Peak MB", "CPU / wall"], rows)
    return [*checks, cores_used("fit, 100,000 rows", runner.median("bayesdsl.fit", model="logistic")["busy_cores"])]


def cores_used(what, busy_cores):
    return report.at_least(f"CPU time / wall time of {what}", busy_cores, BUSY_CORES)


def after_quap(runner):
    result, names = runner.median("bayesdsl.after_quap"), ("link", "sim", "extract_prior", "precis")
    rows = [["first quap", result["seconds"]], *([name, result[name]] for name in names)]
    report.table(["Height and weight", "Seconds"], rows)
    return [
        report.at_most(f"{name}: time over the first quap's", result[name] / result["seconds"], 1) for name in names
    ]
