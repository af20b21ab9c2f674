"""From a formula to a posterior, beside Bambi. Each has its own default priors, so the posteriors are not compared."""

import report
from formula_models import MODELS

WANTED, MOST_MILLISECONDS = 20, 50


def run(runner):
    rows, targets = [], []
    for name, (formula, family) in MODELS.items():
        ours, theirs = (runner.median(f"{contender}.formula", model=name) for contender in ("bayesdsl", "bambi"))
        title = f"`{formula}`, {family}".replace("|", "\\|")
        rows.append([title, *(result[key] for result in (ours, theirs) for key in ("seconds", "ess"))])
        targets.append(report.at_least(f"fit / Bambi: {name}", ours["rate"] / theirs["rate"], WANTED))
        targets.append(report.at_most(f"ms to write the model: {name}", 1000 * ours["writing"], MOST_MILLISECONDS))
    report.paragraph("### Formulas")
    report.table(["Model", "Our seconds", "Our least ESS", "Bambi's seconds", "Bambi's least ESS"], rows)
    report.targets(targets)
