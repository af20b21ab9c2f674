"""`link` and `sim`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

from bayesdsl.arguments import Seed, generator, name_list, one_of
from bayesdsl.compiler.lower.values import Value
from bayesdsl.compiler.messages.of_estimands import no_varying_effects
from bayesdsl.compiler.query.varying import GROUPS, varying_effects
from bayesdsl.errors import BayesError
from bayesdsl.model import ModelLike
from bayesdsl.posterior.draws import Draws
from bayesdsl.posterior.ensembles import Ensemble, members
from bayesdsl.posterior.fitted import Fitted
from bayesdsl.posterior.generating import DataSource, read_source
from bayesdsl.posterior.job import DEFAULT_DRAWS, Job


def _is_shown(value: Value) -> bool:
    """A large square matrix, such as a covariance between rows, comes only when it is asked for."""
    shape = value.node.shape
    return value.text is None and not (len(shape) == 2 and shape[0] == shape[1] > 20)


def read_groups(source: Any, groups: Any) -> str:
    groups = one_of("fitted" if groups is None else groups, "groups", GROUPS)
    fits = members(source) if isinstance(source, Fitted | Ensemble) else []
    if groups != "fitted" and fits and not any(varying_effects(fit.program) for fit in fits):
        raise no_varying_effects(groups)
    return groups


def _predict(ask: Callable[[Job], Draws], source: Any, post: Any, n: int | None, seed: Seed, **job: Any) -> Draws:
    job["groups"] = read_groups(source, job["groups"])
    if not isinstance(source, Ensemble):
        return ask(Job(source, post=post, n=n, seed=seed, **job))
    if post is not None:
        raise BayesError("an ensemble takes no post, since each of its models has parameters of its own")
    rng = generator(seed)
    return source.mix(lambda fit, count: ask(Job(fit, post=None, n=count, seed=rng, **job)), n, DEFAULT_DRAWS)


def link(
    fit: Fitted | Ensemble | ModelLike,
    data: Any = None,
    post: Any = None,
    n: int | None = None,
    *,
    vars: str | Iterable[str] | None = None,
    groups: str = "fitted",
    new_groups: str = "error",
    seed: Seed = None,
    constraints: Any = None,
) -> Draws:
    """Draws of the model's definitions, such as `mu`, for the fitted rows or for new ones.

    `groups` puts every varying effect at its population's mean ("average"), or draws it afresh ("new").
    """
    ask = functools.partial(_definitions, vars=vars)
    return _predict(ask, fit, post, n, seed, data=data, new_groups=new_groups, constraints=constraints, groups=groups)


def _definitions(job: Job, vars: str | Iterable[str] | None) -> Draws:
    program, scenario = job.program, job.scenario
    if vars is not None:
        values = job.collect(scenario, name_list(vars, "vars", list(program.definitions)), insist=True)
        values = {name: value.number() for name, value in values.items()}
        return job.draws(values, job.run(scenario, values))
    names = [name for name, value in program.definitions.items() if _is_shown(value) and name not in scenario.outcomes]
    sides = [part for line in program.ir.lines for part in line.right_side()]
    needed = program.ir.reach([*sides, *(program.ir.sites[name].body for name in program.parameters)], "definition")
    values = job.collect(scenario, [name for name in names if name in needed], insist=False)
    for name in names:
        # A definition that no line uses, such as a gq> of the outcome, is given only where the data allows.
        try:
            values[name] = values.get(name) or scenario.value(name)
        except BayesError:
            if not values:
                raise
    values = {name: values[name] for name in names if name in values}
    return job.draws(values, job.run(scenario, values))


def sim(
    fit: Fitted | Ensemble | ModelLike,
    data: Any = None,
    post: Any = None,
    n: int | None = None,
    *,
    vars: str | Iterable[str] | None = None,
    groups: str = "fitted",
    new_groups: str = "error",
    seed: Seed = None,
    constraints: Any = None,
) -> Draws:
    """Draws of simulated outcomes.

    An outcome that is in `data` is held fixed for those that depend on it, and informs what it depends on; one
    left out is simulated first.
    With a model in place of a fit, `post` holds the parameter values to simulate from, and the other names are drawn:
    for each row of `data`, or without it, as one row in each draw.
    """
    source: Any = fit
    vars = vars if vars is None or isinstance(vars, str) or not isinstance(vars, Iterable) else list(vars)
    if not isinstance(fit, Fitted | Ensemble) and (post is not None or data is None):
        asked = vars if isinstance(vars, list) else [str(vars)]
        source = read_source(fit, data, {} if post is None else post, constraints, asked)
        post = source.post
    ask = functools.partial(_outcomes, vars=vars)
    draws = _predict(
        ask, source, post, n, seed, data=data, new_groups=new_groups, constraints=constraints, groups=groups
    )
    return source.on_rows(draws) if isinstance(source, DataSource) else draws


def _outcomes(job: Job, vars: str | Iterable[str] | None) -> Draws:
    program, outcomes = job.program, job.scenario.outcomes
    written = [name for name in program.parameters if name not in program.ir.imputed]
    drawn = [name for name in written if job.post is not None and job.fit is None and name not in job.post]
    choices = list(dict.fromkeys([*outcomes, *written, *program.definitions]))
    names = [*outcomes, *drawn] if vars is None else name_list(vars, "vars", choices)
    if not names:
        raise BayesError("the model has no outcome to simulate", hint="extract_samples gives draws of its parameters")
    return job.simulate(names, insist=vars is not None)
