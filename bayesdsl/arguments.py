"""Checks on the arguments that many public functions share."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from bayesdsl import limits
from bayesdsl.errors import BayesError, listing, suggest

Seed = int | np.random.Generator | None


def generator(seed: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise BayesError(f"seed must be a whole number, 0 or more, or a NumPy Generator, not {seed!r}") from None


def whole(value: Any, name: str, least: int = 1, most: float = np.inf) -> int:
    """R users write n=1e4, so a float that is whole will do."""
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Real)
        or not least <= float(value) <= most
        or float(value) % 1 != 0
    ):
        span = f"{least:,} or more" if most == np.inf else f"from {least:,} to {most:,}"
        raise BayesError(f"{name} must be a whole number, {span}, not {value!r}")
    return int(float(value))


def probability(value: Any, name: str = "prob") -> float:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
        percent = isinstance(value, numbers.Real) and 1 < float(value) < 100
        hint = f"for {value}%, write {float(value) / 100:g}" if percent else None
        raise BayesError(f"{name} must be between 0 and 1, not {value!r}", hint=hint)
    return float(value)


def one_of(value: Any, name: str, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise BayesError(
            f"{name} cannot be {value!r}", hint=suggest(str(value), choices, f"the choices are {listing(choices)}")
        )
    return value


def name_list(given: str | Iterable[str], name: str, choices: Sequence[str]) -> list[str]:
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return [one_of(item, name, choices) for item in names]


def check_answer_size(draws: int, elements: int, advice: str) -> None:
    if (size := 8 * draws * elements) > limits.ANSWER_BYTES:
        problem = f"{draws:,} draws of {elements:,} values would take {size / 1024**3:,.1f} GB"
        fitting = limits.ANSWER_BYTES // (8 * elements)
        raise BayesError(
            f"{problem}, and the limit is {limits.ANSWER_BYTES / 1024**3:g} GB",
            hint=f"ask for {fitting:,} draws at most, {advice}",
        )
