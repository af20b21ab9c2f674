"""One call of `link` or `sim`: its scenario, its draws, and the running of both."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayesdsl.arguments import Seed, check_answer_size, generator, one_of, whole
from bayesdsl.compiler.lower.simulate import Simulation
from bayesdsl.compiler.lower.values import Value
from bayesdsl.compiler.messages.of_new_data import AbsentColumn
from bayesdsl.compiler.query.scenario import Question, Scenario
from bayesdsl.data.columns import Table
from bayesdsl.errors import BayesError, listing, warn
from bayesdsl.model import ModelLike
from bayesdsl.posterior.draws import Draws
from bayesdsl.posterior.fitted import Fitted
from bayesdsl.posterior.generating import DataSource, unfitted_program
from bayesdsl.posterior.given import read_post
from bayesdsl.posterior.representations import evenly_spaced

DEFAULT_DRAWS = 1000
_LESS = "with n=, or for fewer rows or names, with data= or vars="


def as_counts(values: np.ndarray) -> np.ndarray:
    """As integers, if they all are. It uses the same memory, since a second array would take longer than the draws."""
    flat = values.reshape(-1)
    blocks = [flat[start : start + (1 << 16)] for start in range(0, flat.size, 1 << 16)]
    if not (blocks and all(np.abs(block).max() < 2**53 and np.array_equal(block, np.floor(block)) for block in blocks)):
        return values
    for block in blocks:
        block.view(np.int64)[:] = block.astype(np.int64)
    return flat.view(np.int64).reshape(values.shape)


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
            self.program, table = unfitted_program(source, data, constraints, post), None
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
                else self.program.ir.is_whole(name)
            )
            arrays[name] = as_counts(x) if counts else x
        return self.draws({name: values[name] for name in names if name in values}, arrays)
