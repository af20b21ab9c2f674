"""What a regression's picture shows of a fit: a centre, and the bands about it, at each point of a grid."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesdsl.data.columns import Column
from bayesdsl.errors import BayesError
from bayesdsl.posterior.draws import Draws
from bayesdsl.posterior.predict.extraction import extract_prior, extract_samples
from bayesdsl.posterior.views.outcome_view import OutcomeView

Array = np.ndarray
# The outcome in each model that is drawn, and that model's share of the draws.
Shares = Sequence[tuple[OutcomeView, float]]
_DRAWS, _SIMULATED_VALUES = 2000, 3_000_000


@dataclass(frozen=True, eq=False)
class Prediction:
    """Each array ends in groups by positions along the horizontal axis."""

    # "mean", "median" or "probability".
    kind: str
    centre: Array
    draws: Array | None
    centre_band: Array | None
    individual_band: Array | None


def posts_for(
    shares: Shares, lines: int | None, values: int, prior: bool, rng: np.random.Generator
) -> list[tuple[OutcomeView, Draws]]:
    size = lines or int(np.clip(_SIMULATED_VALUES // values, 200, _DRAWS))
    counts = np.diff(np.round(np.cumsum([share for _, share in shares]) * size).astype(int), prepend=0)
    extract = extract_prior if prior else extract_samples
    return [(view, extract(view.fit, n=int(n), seed=rng)) for (view, _), n in zip(shares, counts, strict=True) if n]


def summarised(kind: str, draws: Array, prior: bool, prob: float, individual_band: Array | None) -> Prediction:
    # Under a log link, a prior's average is set by its few wildest draws.
    centre = quantiles(draws, [0.5])[0] if prior else draws.mean(0)
    return Prediction(kind, centre, draws, quantiles(draws, [(1 - prob) / 2, (1 + prob) / 2]), individual_band)


def predict_bands(
    shares: Shares,
    data: dict[str, Column],
    shape: tuple[int, int],
    lines: int | None,
    prior: bool,
    prob: float,
    centre_only: bool,
    rng: np.random.Generator,
) -> Prediction:
    outcome, count = shares[0][0], shape[0] * shape[1]
    posts = posts_for(shares, lines, count, prior, rng)
    trials = np.broadcast_to(outcome.trials(data), count).reshape(shape)
    kinds, centres = zip(*(view.centre(data, post, rng) for view, post in posts), strict=True)
    has_centre = len(set(kinds)) == 1 and all(x is not None for x in centres)
    if lines and not has_centre:
        raise BayesError(
            f"the mean of '{outcome.name}' has no formula, so there are no lines to draw", hint="leave out lines="
        )
    individual_band = None
    if not has_centre or not (lines or centre_only or outcome.is_binary):
        # Several individuals for each draw, so that the band's edges are smooth.
        repeats = int(np.clip(_SIMULATED_VALUES // (count * sum(post.size for _, post in posts)), 1, 20))
        tiled = {name: column.rows(np.tile(np.arange(count), repeats)) for name, column in data.items()}
        individuals = np.concatenate([view.simulate(tiled, post, rng).reshape(-1, *shape) for view, post in posts])
        individuals = individuals / trials
        individual_band = quantiles(individuals, [(1 - prob) / 2, (1 + prob) / 2])
        if not has_centre:
            return Prediction("mean", individuals.mean(0), None, None, individual_band)
    return summarised(kinds[0], np.concatenate(centres).reshape(-1, *shape) / trials, prior, prob, individual_band)


def predict_categories(
    shares: Shares,
    data: dict[str, Column],
    shape: tuple[int, int],
    lines: int | None,
    prior: bool,
    prob: float,
    rng: np.random.Generator,
) -> list[Prediction]:
    """One for each category."""
    size = len(shares[0][0].categories)
    posts = posts_for(shares, lines, shape[0] * shape[1] * size, prior, rng)
    draws = np.concatenate([view.chances(data, post, rng) for view, post in posts]).reshape(-1, *shape, size)
    return [summarised("probability", draws[..., k], prior, prob, None) for k in range(size)]


def quantiles(draws: Array, shares: list[float]) -> Array:
    """Values that were drawn, so that counts stay whole. NaN, which sorts last, is left out."""
    usable = (~np.isnan(draws)).sum(0)
    places = np.maximum(np.ceil(np.multiply.outer(shares, usable)).astype(int) - 1, 0)
    return np.take_along_axis(np.sort(draws, axis=0), places, 0)
