"""Which outcome a regression's picture shows, in a fit, in each fit of an ensemble, or in a model's prior."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesdsl.arguments import one_of
from bayesdsl.compiler.ir.nodes import Ref
from bayesdsl.compiler.query.varying import Groups, group_predictors, indexes_of
from bayesdsl.errors import BayesError
from bayesdsl.model import as_model
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.fitted import Fitted
from bayesdsl.posterior.predict.calls import read_groups
from bayesdsl.posterior.predict.ensembles import Ensemble
from bayesdsl.posterior.predict.extraction import prior_draws
from bayesdsl.posterior.predict.generating import unfitted_program
from bayesdsl.posterior.representations import Sample
from bayesdsl.posterior.views.outcome_view import OutcomeView, outcome_views

_LATENT_DRAWS = 400


@dataclass(frozen=True)
class Shown:
    # The outcome in each model, with that model's share of the draws. The first uses `x`, if any does.
    shares: list[tuple[OutcomeView, float]]
    # A column that only measures a latent variable gives way to it.
    x: Any
    # Whether the outcome was observed at all.
    has_data: bool


def choose_shown(
    source: Any, data: Any, prior: bool, x: Any, named: Collection[Any], outcome: str | None, groups: Any
) -> Shown:
    """Chooses the outcome that `plot_fit` draws against `x`, in each model.

    `named` are the other predictors that the picture sets.
    """
    absent: Collection[str] = ()
    if isinstance(source, Fitted | Ensemble) and data is not None:
        raise BayesError("a fit is drawn with its own data", hint="leave out data=; xlim= and at= choose other rows")
    if not isinstance(source, Fitted | Ensemble):
        if not prior or data is None:
            hint = "make one with fit(model, data), or draw the prior with plot_fit(model, x, data=..., prior=True)"
            raise BayesError(f"plot_fit needs a fit, not a {type(source).__name__}", hint=hint)
        source, absent = _before_fitting(source, data)
    groups = read_groups(source, groups)
    fits: list[Any] = (
        [(source.fits[k], w) for k, w in source.weights.items()] if isinstance(source, Ensemble) else [(source, 1)]
    )
    fits.sort(key=lambda pair: not isinstance(x, str) or x not in pair[0].program.ir.sites)
    shares: list[tuple[OutcomeView, float]] = []
    for fit, weight in fits:
        views = outcome_views(fit)
        x = _measured(views[x]) or x if isinstance(x, str) and x in views else x
        own = [name for name in (x, *named) if isinstance(name, str)]
        view = _choose_outcome(views, x, shares[0][0].name if shares else outcome)
        placed = {name: column for name in own if (column := view.placing(name, _LATENT_DRAWS))}
        shares.append((replace(view, groups=_with_moving_groups(view, groups, own), named=own, placed=placed), weight))
    return Shown(shares, x, shares[0][0].name not in absent)


def _with_moving_groups(view: OutcomeView, groups: Groups, named: Collection[str]) -> Groups:
    """A fitted group has only one value of its own predictors. So a picture that sets one is of the average group."""
    program = view.fit.program
    indexes = {name for columns in indexes_of(program.ir).values() for name in columns if name and name not in named}
    wanted = {name for name in named if name in view.uses and name not in view.predictors}
    moving = [name for name in sorted(indexes) if not wanted.isdisjoint(group_predictors(program.ir, name))]
    if not moving or (isinstance(groups, str) and groups != "fitted"):
        return groups
    return dict.fromkeys(moving, "average") | ({} if isinstance(groups, str) else dict(groups))


def _before_fitting(model: Any, data: Any) -> tuple[Fit, list[str]]:
    """The model with one draw of its prior for a posterior. Outcomes that the data lacks are taken from that draw."""
    program, rng = unfitted_program(model, data, None), np.random.default_rng(0)
    sites, draw = program.ir.sites, prior_draws(program, 1, rng)
    absent = [
        x for x in program.parameters if x not in program.ir.used and any(d.kind == "rows" for d in sites[x].dims)
    ]
    if absent:
        program = unfitted_program(model, {**program.table, **{name: draw[name][0] for name in absent}}, None)
        draw = prior_draws(program, 1, rng)
    return Fit(as_model(model), program, Sample(draw, 1, {}, {}), "importance"), absent


def _measured(view: OutcomeView) -> str | None:
    """The latent variable on which an outcome's distribution is centred."""
    centre = view.lines[0].density.args[0] if view.lines[0].law and view.lines[0].density.args else None
    return centre.name if isinstance(centre, Ref) and centre.name in view.latents else None


def _choose_outcome(outcomes: dict[str, OutcomeView], x: Any, name: str | None) -> OutcomeView:
    """Unless one is named, the first that `x` predicts."""
    predicted = [one for one in outcomes.values() if isinstance(x, str) and x in one.uses and x != one.name]
    predicted.sort(key=lambda one: _measured(one) == x)
    chosen = [*predicted, *outcomes.values()][0] if name is None else outcomes[one_of(name, "outcome", list(outcomes))]
    chosen.require_simulable()
    line = chosen.lines[0]
    if chosen.observed.ndim > 1 or (line.law and line.law.form.family.support.rank and len(line.targets) == 1):
        problem = f"'{chosen.name}' is modelled as a whole vector, so it has no band for a single row"
        raise BayesError(problem, line.span, "link( ) gives draws of its mean")
    return chosen
