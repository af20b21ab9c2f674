"""Draws from the posterior and the prior, and predictions from them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayesdsl.arguments import Seed, check_answer_size, generator, name_list, one_of, whole
from bayesdsl.compiler.bounds import read_constraints
from bayesdsl.compiler.elaborate import Settings, elaborate
from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.lower.simulate import Simulation
from bayesdsl.compiler.new_data import new_data_warnings
from bayesdsl.compiler.prediction import AbsentColumn, Prediction, Request
from bayesdsl.compiler.values import Value
from bayesdsl.data.columns import Table
from bayesdsl.errors import BayesError, ModelError, listing, warn
from bayesdsl.fitting.prepare import read_problem
from bayesdsl.model import ModelLike
from bayesdsl.posterior.draws import Draws
from bayesdsl.posterior.fit import Fit, require_fit
from bayesdsl.posterior.given import read_post
from bayesdsl.posterior.representations import evenly_spaced

DEFAULT_DRAWS = 1000
_LESS = "with n=, or for fewer rows or names, with data= or vars="


def as_draws(program: Program, arrays: Mapping[str, np.ndarray]) -> Draws:
    return Draws(arrays, program.output_axes, Prediction(program, Request(program.parameters)))


def extract_samples(fit: Fit, n: int | None = None, *, seed: Seed = None) -> Draws:
    """Draws of the parameters and the reported definitions: all of a sampled fit's, or else 10,000."""
    count = require_fit(fit, "extract_samples").default_draws(10_000) if n is None else whole(n, "n")
    return as_draws(require_fit(fit, "extract_samples").program, fit.draws(count, generator(seed)))


def extract_prior(
    fit_or_model: Fit | ModelLike,
    data: Any = None,
    n: int = DEFAULT_DRAWS,
    *,
    seed: Seed = None,
    constraints: Any = None,
) -> Draws:
    """Draws from the prior. It needs no fit, and draws an outcome too if that is not in the data."""
    count, rng = whole(n, "n"), generator(seed)
    if isinstance(fit_or_model, Fit) and data is None:
        program = fit_or_model.program
    elif isinstance(fit_or_model, Fit):
        fitted = fit_or_model.program.scope
        settings = Settings(constraints=read_constraints(constraints) or fitted.settings.constraints)
        program = elaborate(fit_or_model.model.statements, Table(data), settings, False, fitted.summaries())
    else:
        program = read_problem(fit_or_model, data, constraints=constraints, fitting=False).program
    return as_draws(program, _whole_numbers(program.variables, prior_draws(program, count, rng)))


def prior_draws(program: Program, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    for term in program.terms:
        if not program.scope.outline.involves_data(term.line):
            problem = (
                f"the line for '{term.line.span.text}' adds a density to the prior, which then cannot be simulated"
            )
            raise ModelError(problem, term.line.span, "ulam can sample a model without its likelihood")
    nodes = [value.node for value in program.outputs.values()]
    check_answer_size(count, program.output_size, "with n=")
    return dict(
        zip(program.outputs, Simulation(nodes, program.variables, program.terms).run({}, count, rng), strict=True)
    )


def _as_counts(values: np.ndarray) -> np.ndarray:
    return values.astype(np.int64) if values.size and np.abs(values).max() < 2**53 else values


def _whole_numbers(variables: Iterable[Any], arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    discrete = {v.key for v in variables if v.distribution.support.whole}
    return {name: _as_counts(values) if name in discrete else values for name, values in arrays.items()}


class Job:
    """What `link` and `sim` share: the scope for the rows asked for, and the parameter draws to use."""

    def __init__(
        self,
        source: Fit | ModelLike,
        data: Any,
        post: Any,
        n: int | None,
        seed: Seed,
        new_groups: str,
        constraints: Any,
    ) -> None:
        self.rng, self.fit = generator(seed), source if isinstance(source, Fit) else None
        sample = one_of(new_groups, "new_groups", ("error", "sample")) == "sample"
        if isinstance(source, Fit):
            self.program, table = source.program, None if data is None else Table(data)
        elif post is None:
            hint = "pass a fit, or values such as post={'a': 1, 'sigma': 2}; extract_prior draws from the prior"
            raise BayesError("a model without a fit needs values for its parameters", hint=hint)
        else:
            self.program, table = read_problem(source, data, constraints=constraints, fitting=False).program, None
        self.post: dict[str, np.ndarray] | None = None
        held = None
        if post is not None:
            self.post, held = read_post(self.program, post)
        default = self.fit.default_draws(DEFAULT_DRAWS) if self.fit and post is None else held or DEFAULT_DRAWS
        self.count = default if n is None else whole(n, "n")
        given = self.program.parameters if self.post is None else self.post
        self.scope = Prediction.settled(self.program, Request(list(given), table, sample_new_groups=sample))
        for warning in new_data_warnings(self.scope):
            warn(warning)

    def collect(self, names: Iterable[str], find: Any, insist: bool) -> dict[str, Value]:
        """The values, leaving out those of a table of the model for which no new rows were given."""
        values = {}
        for name in names:
            try:
                values[name] = find(name)
            except AbsentColumn as error:
                if insist or not error.other_table:
                    raise
        return values

    def run(self, values: dict[str, Value]) -> Draws:
        scope = self.scope
        if scope.new_rows:
            values = {name: value.check() for name, value in values.items()}
        check_answer_size(self.count, sum(value.node.size for value in values.values()), _LESS)
        simulation = Simulation([value.node for value in values.values()], scope.variables)
        if self.post is None:
            assert self.fit
            given = self.fit.draws(self.count, self.rng)
        else:
            self._refuse_forgotten(simulation)
            chosen = evenly_spaced(self.count, max(map(len, self.post.values()), default=1))
            given = {
                name: x[chosen] if len(x) > 1 else np.broadcast_to(x, (self.count, *x.shape[1:]))
                for name, x in self.post.items()
            }
        arrays = dict(zip(values, simulation.run(given, self.count, self.rng), strict=True))
        for name, value in values.items():
            # On the fitted rows, a definition has no value where a conditional line let the data be missing.
            for fault in value.faults:
                arrays[name][(slice(None), fault.bad) if fault.bad.shape == value.node.shape[:1] else ...] = np.nan
        return Draws(arrays, {name: value.axes for name, value in values.items()}, scope)

    def _refuse_forgotten(self, simulation: Simulation) -> None:
        """A vector of effects may be left to its distribution, but a scalar with a fixed prior was forgotten."""
        assert self.post is not None
        absent = [name for name in simulation.given if name not in self.post]
        for variable in simulation.order:
            own = variable.names[0] in self.program.parameters
            fixed = variable.distribution.is_fixed
            if own and (
                variable.distribution.family.draw is None
                or (fixed and (not variable.axes or self.fit) and variable.names[0] not in self.post)
            ):
                absent += variable.names
        if absent:
            raise BayesError(
                f"post has no values for {listing(dict.fromkeys(absent))}", hint="give a value or draws for each"
            )


def _is_shown(value: Value) -> bool:
    """A large square matrix, such as a covariance between rows, comes only when it is asked for."""
    shape = value.node.shape
    return not value.is_text and not (len(shape) == 2 and shape[0] == shape[1] > 20)


def link(
    fit: Fit | ModelLike,
    data: Any = None,
    post: Any = None,
    n: int | None = None,
    *,
    vars: str | Iterable[str] | None = None,
    new_groups: str = "error",
    seed: Seed = None,
    constraints: Any = None,
) -> Draws:
    """Draws of the model's definitions, such as `mu`, for the fitted rows or for new ones."""
    job = Job(fit, data, post, n, seed, new_groups, constraints)
    program, outline = job.program, job.program.scope.outline

    def find(name: str) -> Value:
        return job.scope.number(outline.mention(name))

    if vars is not None:
        return job.run(job.collect(name_list(vars, "vars", list(program.definitions)), find, insist=True))
    names = [name for name, value in program.definitions.items() if _is_shown(value) and name not in job.scope.outcomes]
    needed = outline.reach(*(part for line in outline.every_line() for part in line.right_side()))
    values = job.collect([name for name in names if name in needed], find, insist=False)
    for name in names:
        # A definition that no line uses, such as a gq> of the outcome, is given only where the data allows.
        try:
            values[name] = values.get(name) or find(name)
        except BayesError:
            if not values:
                raise
    return job.run({name: values[name] for name in names if name in values})


def sim(
    fit: Fit | ModelLike,
    data: Any = None,
    post: Any = None,
    n: int | None = None,
    *,
    vars: str | Iterable[str] | None = None,
    new_groups: str = "error",
    seed: Seed = None,
    constraints: Any = None,
) -> Draws:
    """Draws of simulated outcomes.

    An outcome that is in `data` is held fixed for those that depend on it; one left out is simulated first.
    With a model in place of a fit, `post` holds the parameter values to simulate from.
    """
    job = Job(fit, data, post, n, seed, new_groups, constraints)
    scope, outline = job.scope, job.program.scope.outline
    drawn = [name for name in outline.parameters if job.post is not None and job.fit is None and name not in job.post]

    def find(name: str) -> Value:
        value = scope.simulated(name).value if name in scope.outcomes else scope.number(outline.mention(name))
        return replace(value, faults=()) if name in scope.outcomes else value

    choices = [*scope.outcomes, *outline.parameters, *outline.definitions]
    names = [*scope.outcomes, *drawn] if vars is None else name_list(vars, "vars", choices)
    if not names:
        raise BayesError("the model has no outcome to simulate", hint="extract_samples gives draws of its parameters")
    draws = job.run(job.collect(names, find, insist=vars is not None))
    lines = scope.outcomes | {name: outline.parameters[name] for name in drawn}
    counts = {
        name for name, own in lines.items() if own and all(line.form and line.form.family.support.whole for line in own)
    }
    return Draws(
        {name: _as_counts(x) if name in counts and not np.any(x % 1) else x for name, x in draws.items()},
        draws.axes,
        scope,
    )
