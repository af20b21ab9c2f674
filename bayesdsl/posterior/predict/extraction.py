"""Draws from the posterior and from the prior."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayesdsl.arguments import Seed, check_answer_size, generator, whole
from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.messages.of_new_data import density_in_prior
from bayesdsl.compiler.pipeline import compile_program, read_settings
from bayesdsl.compiler.query.scenario import Question, Scenario
from bayesdsl.compiler.query.substitutes import downstream
from bayesdsl.data.columns import Table
from bayesdsl.model import ModelLike
from bayesdsl.posterior.draws import Draws
from bayesdsl.posterior.fitted import Fitted, require_fit
from bayesdsl.posterior.outputs import Outputs
from bayesdsl.posterior.predict.generating import unfitted_program
from bayesdsl.posterior.predict.query import Query, as_counts
from bayesdsl.posterior.predict.source import DEFAULT_DRAWS, Source


def as_draws(outputs: Outputs, arrays: Mapping[str, np.ndarray]) -> Draws:
    """With a program, expressions on them may use the model's data and definitions, and they keep its summaries."""
    if (program := outputs.program) is None:
        return Draws(arrays, outputs.axes)
    return Draws(arrays, outputs.axes, lambda: Scenario(program).binder, program.ir.summaries)


def extract_samples(fit: Fitted, n: int | None = None, *, seed: Seed = None) -> Draws:
    """Draws of the parameters and the reported definitions: all of a sampled fit's, or else 10,000."""
    count = require_fit(fit, "extract_samples").default_draws(10_000) if n is None else whole(n, "n")
    return as_draws(require_fit(fit, "extract_samples").outputs, fit.draws(count, generator(seed)))


def extract_prior(
    fit_or_model: Fitted | ModelLike,
    data: Any = None,
    n: int = DEFAULT_DRAWS,
    *,
    seed: Seed = None,
    constraints: Any = None,
) -> Draws:
    """Draws from the prior. It needs no fit, and draws an outcome too if that is not in the data."""
    count, rng = whole(n, "n"), generator(seed)
    if isinstance(fit_or_model, Fitted) and data is None:
        program = fit_or_model.program
    elif isinstance(fit_or_model, Fitted):
        fitted = fit_or_model.program.settings
        settings = replace(
            fitted,
            start={},
            impute=True,
            constraints=read_settings(None, constraints).constraints or fitted.constraints,
        )
        program = compile_program(fit_or_model.model.statements, Table(data), settings)
    else:
        program = unfitted_program(fit_or_model, data, constraints)
    return as_draws(Outputs.of(program), _whole_numbers(program.variables, prior_draws(program, count, rng)))


def prior_draws(program: Program, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Draws of a program's outputs from its prior, by name."""
    for term in program.terms:
        if not term.line.involves_data and term not in program.rules:
            raise density_in_prior(term.line.span)
    check_answer_size(count, program.output_size, "with n=")
    # The gaps in a sequence of outcomes depend on one another, and so come from a simulation of all its steps.
    model = program.ir
    gaps = {key: name for key, name in model.imputed.items() if name in model.sequences}
    later = {*gaps, *downstream(model, gaps)} & program.outputs.keys() if gaps else set()
    first = [name for name in program.outputs if name not in later]
    draws = dict(Query(program, Question(given=())).draw(Source(program, None, count, rng), first, simulated=False))
    if not gaps:
        return draws
    query, source = (
        Query(program, Question(first, redrawn=[*gaps.values()])),
        Source(program, Draws(draws, Outputs.of(program).axes), count, rng),
    )
    values = {name: query.value(name) for name in program.parameters if name in later and name not in gaps}
    for key, name in gaps.items():
        target = query.outcomes[name][0]
        values[key] = query.binder.value(target.line.targets[target.place])
    draws |= query.run(source, values)
    draws |= {key: draws[key][:, program.table[name].missing] for key, name in gaps.items()}
    return program.named_draws(program.variable_draws(draws), count)


def _whole_numbers(variables: Iterable[Any], arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    discrete = {v.key for v in variables if v.distribution.support.whole}
    return {name: as_counts(values) if name in discrete else values for name, values in arrays.items()}
