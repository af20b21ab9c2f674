"""Effective draws per second, beside NumPyro and PyMC with nutpie."""

import math
import subprocess
from statistics import geometric_mean

import report

REGRESSIONS = ["height", "stan_names_regression", "gamma_poisson", "zero_inflated_poisson"]
# Whether the peers do better centred. `run.py forms` tries both ways.
CENTRED = {
    "funnel_centred": {"numpyro": False, "pymc": False},
    "varying_intercepts_centred": {"numpyro": True, "pymc": True},
    "cross_classified_gq": {"numpyro": False, "pymc": False},
    "varying_slopes_c_multi_normal": {"numpyro": True, "pymc": True},
}
MULTILEVEL = list(CENTRED)
BOOK_SIZED = REGRESSIONS + MULTILEVEL
MODELS = [*BOOK_SIZED, "logistic", "trolley"]
TITLES = {"ulam": "ulam", "fit": "fit", "numpyro": "NumPyro", "pymc": "PyMC with nutpie"}
OURS, PEERS = ("ulam", "fit"), ("numpyro", "pymc")
# Hundreds of means are compared in a run, so a smaller allowance would often be passed by chance.
MONTE_CARLO_ERRORS = 4.5


def chosen(runner, models):
    return [model for model in models if not runner.only or model in runner.only]


def run(runner):
    results = {model: measure(runner, model) for model in chosen(runner, MODELS)}
    report.paragraph("## Sampling")
    report.paragraph("Effective draws per second, by the least bulk ESS. A ratio below 1 is a loss.")
    report.table(
        ["Model", *TITLES.values(), *(f"{name} / quicker peer" for name in OURS)],
        [
            [model, *(runs[x]["rate"] if x in runs else "" for x in TITLES), *(lead(runs, x) or "" for x in OURS)]
            for model, runs in results.items()
        ],
    )
    report.table(
        ["Model", "Contender", "Seconds", "Whole process", "Least ESS", "Divergences", "Gap from fit's means, in MCSE"],
        [details(model, runs, name) for model, runs in results.items() for name in runs],
    )
    report.targets(checks(results))


def measure(runner, model):
    runs = {}
    for name in OURS if model in BOOK_SIZED else ["fit"]:
        runs[name] = runner.median(f"bayesdsl.{name}", model=model)
        runs[name]["process_seconds"] = runner.whole_process(f"bayesdsl.{name}", model=model)
    for peer in PEERS:
        form = {"centred": CENTRED[model][peer]} if model in CENTRED else {}
        try:
            runs[peer] = measure_peer(runner, peer, model, runs["fit"]["parameters"], form)
        except subprocess.TimeoutExpired:
            report.paragraph(f"On {model}, {TITLES[peer]} had not finished after {runner.limit:g} s, and is left out.")
    return runs


def measure_peer(runner, peer, model, parameters, form):
    if peer == "pymc":
        runner.once("pymc.warm_cache", preimport=False, model=model, **form)
    return runner.median(f"{peer}.nuts", model=model, parameters=parameters, **form)


def lead(runs, name):
    return runs[name]["rate"] / max(runs[peer]["rate"] for peer in PEERS if peer in runs) if name in runs else None


def largest_gap(result, reference):
    pairs = [(result["elements"][name], element) for name, element in reference["elements"].items()]
    return max(abs(one["mean"] - other["mean"]) / math.hypot(one["error"], other["error"]) for one, other in pairs)


def details(model, runs, name):
    result = runs[name]
    title = f"fit ({result['method']})" if name == "fit" else TITLES[name]
    figures = [result[key] for key in ("seconds", "process_seconds", "ess", "divergences")]
    return [model, title, *figures, "" if name == "fit" else largest_gap(result, runs["fit"])]


def checks(results):
    corpus = [model for model in BOOK_SIZED if model != "height"]
    goals = [
        ("ulam", "corpus models, geometric mean", corpus, geometric_mean, 5),
        ("ulam", "its worst model", BOOK_SIZED, min, 1),
        ("fit", "regressions of the book's size, geometric mean", REGRESSIONS, geometric_mean, 10),
        ("fit", "the worst of those regressions", REGRESSIONS, min, 10),
        ("fit", "multilevel models, geometric mean", MULTILEVEL, geometric_mean, 5),
        ("fit", "the worst multilevel model", MULTILEVEL, min, 5),
        ("fit", "logistic regression with 100,000 rows", ["logistic"], min, 10),
        ("fit", "ordered logit of Trolley", ["trolley"], min, 30),
    ]
    rows = [
        report.at_least(f"{name} / quicker peer: {what}", combine(lead(results[x], name) for x in models), bound)
        for name, what, models, combine, bound in goals
        if set(models) <= set(results)
    ]
    gap = max(largest_gap(result, runs["fit"]) for runs in results.values() for result in runs.values())
    return [*rows, report.at_most("all fit the same model: largest gap in means, in MCSE", gap, MONTE_CARLO_ERRORS)]


def compare_forms(runner):
    rows = []
    for model in chosen(runner, MULTILEVEL):
        ours = runner.once("bayesdsl.fit", model=model)
        for peer in PEERS:
            for centred in (True, False):
                result = measure_peer(runner, peer, model, ours["parameters"], {"centred": centred})
                form = ("centred" if centred else "non-centred") + " (used)" * (centred == CENTRED[model][peer])
                figures = [result["rate"], result["divergences"], largest_gap(result, ours)]
                rows.append([model, TITLES[peer], form, *figures])
    report.paragraph("## The peers' parameterisations")
    report.table(["Model", "Peer", "Form", "Effective draws per second", "Divergences", "Gap in means, in MCSE"], rows)
