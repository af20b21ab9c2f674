"""Draws from the posterior and the prior, and predictions from them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayesdsl.arguments import Seed, check_answer_size, generator, name_list, one_of, whole
from bayesdsl.compiler.binding.values import Value
from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.lower.scenario import Question, Scenario
from bayesdsl.compiler.lower.simulate import Simulation
from bayesdsl.compiler.lower.varying import GROUPS, varying_effects
from bayesdsl.compiler.messages.of_estimands import no_varying_effects
from bayesdsl.compiler.messages.of_new_data import AbsentColumn, density_in_prior
from bayesdsl.compiler.pipeline import compile_program, read_settings
from bayesdsl.compiler.rewrite.substitutes import downstream, is_whole
from bayesdsl.data.columns import Table
from bayesdsl.errors import BayesError, listing, warn
from bayesdsl.model import ModelLike, as_model
from bayesdsl.posterior.draws import Draws
from bayesdsl.posterior.ensembles import Ensemble, members
from bayesdsl.posterior.fitted import Fitted, require_fit
from bayesdsl.posterior.generating import DataSource, read_source
from bayesdsl.posterior.given import read_post
from bayesdsl.posterior.representations import evenly_spaced

DEFAULT_DRAWS = 1000
_LESS = "with n=, or for fewer rows or names, with data= or vars="


def as_draws(program: Program, arrays: Mapping[str, np.ndarray]) -> Draws:
    return Draws(arrays, program.output_axes, lambda: Scenario(program).binder)


def unfitted_program(model: ModelLike, data: Any, constraints: Any) -> Program:
    return compile_program(as_model(model).statements, Table(data), read_settings(None, constraints))


def extract_samples(fit: Fitted, n: int | None = None, *, seed: Seed = None) -> Draws:
    """Draws of the parameters and the reported definitions: all of a sampled fit's, or else 10,000."""
    count = require_fit(fit, "extract_samples").default_draws(10_000) if n is None else whole(n, "n")
    return as_draws(require_fit(fit, "extract_samples").program, fit.draws(count, generator(seed)))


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
    return as_draws(program, _whole_numbers(program.variables, prior_draws(program, count, rng)))


def prior_draws(program: Program, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    for term in program.terms:
        if not term.line.involves_data and term not in program.rules:
            raise density_in_prior(term.line.span)
    check_answer_size(count, program.output_size, "with n=")
    # The gaps in a sequence of outcomes depend on one another, and so come from a simulation of all its steps.
    gaps = {f"{name}_impute": name for name in program.ir.sequences if f"{name}_impute" in program.ir.imputed}
    later = {*gaps, *downstream(program.ir, gaps)} & program.outputs.keys() if gaps else set()
    first = [name for name in program.outputs if name not in later]
    nodes = [program.outputs[name].node for name in first]
    draws = dict(zip(first, Simulation(nodes, program.variables, program.terms).run({}, count, rng), strict=True))
    if gaps:
        scenario = Scenario(program, Question(first, redrawn=[*gaps.values()]))
        values = {name: scenario.value(gaps.get(name, name)) for name in sorted(later)}
        nodes = [value.node + 1 if value.text else value.node for value in values.values()]
        draws |= zip(values, Simulation(nodes, scenario.variables).run(draws, count, rng), strict=True)
        draws |= {key: draws[key][:, program.table[name].missing] for key, name in gaps.items()}
    return {name: draws[name] for name in program.outputs}


def _as_counts(values: np.ndarray) -> np.ndarray:
    """As integers, if they all are. It uses the same memory, since a second array would take longer than the draws."""
    flat = values.reshape(-1)
    blocks = [flat[start : start + (1 << 16)] for start in range(0, flat.size, 1 << 16)]
    if not (blocks and all(np.abs(block).max() < 2**53 and np.array_equal(block, np.floor(block)) for block in blocks)):
        return values
    for block in blocks:
        block.view(np.int64)[:] = block.astype(np.int64)
    return flat.view(np.int64).reshape(values.shape)


def _whole_numbers(variables: Iterable[Any], arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    discrete = {v.key for v in variables if v.distribution.support.whole}
    return {name: _as_counts(values) if name in discrete else values for name, values in arrays.items()}


class Job:
    """What `link` and `sim` share: the scenario for the rows asked for, and the parameter draws to use."""

    def __init__(
        self,
        source: Fitted | DataSource | ModelLike,
        data: Any,
        post: Any,
        n: int | None,
        seed: Seed,
        new_groups: str = "error",
        constraints: Any = None,
        informed: bool = True,
        groups: str = "fitted",
        own_groups: Collection[str] = (),
    ) -> None:
        """Unless it is `informed`, an outcome in the data is only held fixed, as a predictor is."""
        self.rng, self.fit = generator(seed), source if isinstance(source, Fitted) else None
        sample = one_of(new_groups, "new_groups", ("error", "sample")) == "sample"
        if isinstance(source, Fitted):
            self.program, table = source.program, None if data is None else Table(data)
        elif isinstance(source, DataSource):
            self.program, table = source.program, None
        elif post is None:
            hint = "pass a fit, or values such as post={'a': 1, 'sigma': 2}; extract_prior draws from the prior"
            raise BayesError("a model without a fit needs values for its parameters", hint=hint)
        else:
            self.program, table = unfitted_program(source, data, constraints), None
        self._variables = source.variables if isinstance(source, DataSource) else ()
        read = None if post is None else read_post(self.program, post)
        self.post: dict[str, np.ndarray] | None = read[0] if read else None
        held = read[1] if read else None
        default = self.fit.default_draws(DEFAULT_DRAWS) if self.fit and post is None else held or DEFAULT_DRAWS
        self.count = default if n is None else whole(n, "n")
        silent = () if informed else list(table or ())
        self.scenario = Scenario(
            self.program,
            Question(
                self.post, table, sample_new_groups=sample, uninformative=silent, groups=groups, own_groups=own_groups
            ),
        )
        for warning in self.scenario.warnings():
            warn(warning)

    @functools.cached_property
    def given(self) -> Mapping[str, np.ndarray]:
        if self.post is None:
            assert self.fit
            return self.fit.draws(self.count, self.rng)
        chosen = evenly_spaced(self.count, max(map(len, self.post.values()), default=1))
        return {
            name: x[chosen] if len(x) > 1 else np.broadcast_to(x, (self.count, *x.shape[1:]))
            for name, x in self.post.items()
        }

    def collect(
        self, scenario: Scenario, names: Iterable[str], insist: bool, simulated: Collection[str] = ()
    ) -> dict[str, Value]:
        """The values, leaving out those of a table of the model for which no new rows were given."""
        values = {}
        for name in names:
            try:
                values[name] = scenario.value(name, name in simulated)
            except AbsentColumn as error:
                if insist or not error.other_table:
                    raise
        return values

    def run(
        self, scenario: Scenario, values: dict[str, Value], simulated: Collection[str] = ()
    ) -> dict[str, np.ndarray]:
        if scenario.has_new_rows:
            # A sequence is given at all its steps, with no value at those that the data does not reach.
            sequences = scenario.model.sequences.keys() - scenario.outcomes.keys()
            for value in (value for name, value in values.items() if name not in (*simulated, *sequences)):
                replace(value, faults=tuple(x for x in value.faults if not x.is_early)).check()
        check_answer_size(self.count, sum(value.node.size for value in values.values()), _LESS)
        asked = [scenario.expression(name, name in simulated) for name in values]
        # Text is numbered from 1, as categories are.
        nodes = [value.node + 1 if value.text else value.node for value in values.values()]
        if self.post is not None:
            self._refuse_forgotten(Simulation(nodes, scenario.variables))
        arrays = dict(zip(values, scenario.run(asked, nodes, self.given, self.count, self.rng), strict=True))
        for name, value in values.items():
            # On the fitted rows, a definition has no value where a conditional line let the data be missing.
            for fault in value.faults:
                arrays[name][
                    (slice(None), fault.bad) if fault.bad.shape in (value.node.shape[:1], value.node.shape) else ...
                ] = np.nan
        return arrays

    def draws(self, values: Mapping[str, Value], arrays: Mapping[str, np.ndarray]) -> Draws:
        binder = self.scenario.binder
        return Draws(
            {name: arrays[name] for name in values}, {name: x.axes for name, x in values.items()}, lambda: binder
        )

    def _refuse_forgotten(self, simulation: Simulation) -> None:
        """A vector of effects may be left to its distribution, but a scalar with a fixed prior was forgotten."""
        assert self.post is not None
        absent = [name for name in simulation.given if name not in self.post]
        for variable in simulation.order:
            name, distribution = variable.names[0], variable.distribution
            if variable.stepping:
                continue
            forgotten = distribution.is_fixed and (not variable.axes or self.fit) and name not in self.post
            forgotten = forgotten and name not in self.scenario.regrouped and name not in self._variables
            if name in self.program.parameters and (distribution.family.draw is None or forgotten):
                absent += variable.names
        if absent:
            raise BayesError(
                f"post has no values for {listing(dict.fromkeys(absent))}",
                hint="give a value or draws for each" + "; to draw one for each row, name it in vars=" * (not self.fit),
            )

    def simulate(self, names: Sequence[str], insist: bool) -> Draws:
        """An outcome that the data has is predicted from all the rest, and never from its own value."""
        base, groups = self.scenario, dict[frozenset[str], list[str]]()
        for name in names:
            groups.setdefault(base.own_evidence(name, names), []).append(name)
        values, arrays = dict[str, Value](), dict[str, np.ndarray]()
        for silent, own in groups.items():
            scenario = Scenario(self.program, replace(base.question, uninformative=silent)) if silent else base
            found = self.collect(scenario, own, insist, base.outcomes)
            values, arrays = values | found, arrays | self.run(scenario, found, base.outcomes)
        for name, x in arrays.items():
            targets = base.outcomes.get(name)
            laws = [target.line.law for target in targets or ()]
            counts = (
                all(law and law.form.family.support.whole for law in laws)
                if targets
                else is_whole(self.program.ir, name)
            )
            arrays[name] = _as_counts(x) if counts else x
        return self.draws({name: values[name] for name in names if name in values}, arrays)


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
    return _predict(
        ask, source, post, n, seed, data=data, new_groups=new_groups, constraints=constraints, groups=groups
    )


def _outcomes(job: Job, vars: str | Iterable[str] | None) -> Draws:
    program, outcomes = job.program, job.scenario.outcomes
    written = [name for name in program.parameters if name not in program.ir.imputed]
    drawn = [name for name in written if job.post is not None and job.fit is None and name not in job.post]
    choices = list(dict.fromkeys([*outcomes, *written, *program.definitions]))
    names = [*outcomes, *drawn] if vars is None else name_list(vars, "vars", choices)
    if not names:
        raise BayesError("the model has no outcome to simulate", hint="extract_samples gives draws of its parameters")
    return job.simulate(names, insist=vars is not None)
