"""Fitting a model that has Gaussian processes: choosing their knots, integrating them out, and checking both."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from bayesdsl import limits, switches
from bayesdsl.compiler.library.kriging import Knots
from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.lower.simulate import Simulation
from bayesdsl.compiler.messages import of_space as say
from bayesdsl.compiler.transform.discrete.marginal import continuous
from bayesdsl.compiler.transform.gaussian.integration import DEAREST_SCORES, Method, completed, integrated, scored
from bayesdsl.compiler.transform.gaussian.knots import (
    KnotChooser,
    StandIn,
    kriged,
    leaves_a_pattern,
    shortfall,
    uncorrelated_processes,
)
from bayesdsl.compiler.transform.gaussian.laplace import Scored
from bayesdsl.compiler.transform.gaussian.marginal import ProcessMarginal, layer_of, process_variables
from bayesdsl.compiler.transform.gaussian.spectral import LengthRange
from bayesdsl.compiler.transform.lowered import Options
from bayesdsl.compiler.transform.standard_form.kernels import with_kernels_as_processes
from bayesdsl.engines import tuning
from bayesdsl.errors import BayesError, holding_warnings
from bayesdsl.fitting.marginalise.discrete import with_discrete_draws
from bayesdsl.fitting.problem import Problem, Recipe
from bayesdsl.fitting.search.exploration import explore
from bayesdsl.fitting.search.modes import lowered_density, prior_starts
from bayesdsl.graph.node import Node
from bayesdsl.graph.op import Array
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.representations import Sample
from bayesdsl.threads import serial_blas

Named = Mapping[str, Array]
# Fits the program of a method for the processes, or with no method the whole problem.
Engine = Callable[[Problem, Method | None], Fit]


def by_sampling(engine: Callable[[Problem], Fit], rng: np.random.Generator, chains: int, draws: int) -> Engine:
    """The sampling engine, with what was summed or integrated out drawn given each of its draws."""

    def run(problem: Problem, method: Method | None) -> Fit:
        if method is None:
            return with_discrete_draws(problem, engine, rng, chains, draws)
        if method.program.variables:
            fit = with_discrete_draws(replace(problem, program=method.program), engine, rng, chains, draws)
        else:
            fit = Fit(problem.model, method.program, Sample({}, chains, {}, {"ess": chains * draws}), "exact")
        assert isinstance(sample := fit.posterior, Sample)
        count = sample.size if sample.draws else chains * draws
        fit.posterior = replace(sample, draws=completed(problem.program, method, sample.draws, count, rng))
        how = "sampled about its Laplace approximation" if isinstance(method, Scored) else "integrated out"
        fit.reason = "; ".join(filter(None, [f"the Gaussian process was {how}", fit.reason]))
        return fit

    return run


def fit_with_processes(problem: Problem, engine: Engine, chooses_knots: bool, at_the_mode: bool = False) -> Fit:
    """Runs the engine until any processes have enough knots. Unless it `chooses_knots`, too few get a warning."""
    written = problem.program
    if not at_the_mode and switches.enabled("reparameterise"):
        problem = replace(problem, program=with_kernels_as_processes(written, DEAREST_SCORES))
    if not process_variables(problem.program):
        return engine(problem, None)
    with serial_blas():
        run = _Run(problem, at_the_mode)
        if problem.program is not written:
            fit = run.fit(engine, at_the_mode)[0]
            fit.program = written
            return fit
        if chooses_knots:
            run.choose_knots()
        fit, draws = run.fit(engine, at_the_mode)
        while chooses_knots and run.adds_knots(draws):
            fit, draws = run.fit(engine, at_the_mode)
        for kriging, trials in () if chooses_knots else run.stand_in.trials(draws):
            if shortfall(kriging, trials) > tuning.KNOTS_WARNED:
                fit.warnings.append(say.too_few_process_knots(kriging.span))
        fit.warnings += [say.process_is_noise(v.span) for v in uncorrelated_processes(fit.program, draws)]
    knots = [node.attr.knots for node in run.stand_in.regressions]
    notes = [f"{len(x.places):,} knots stand for {x.fitted:,} places" for x in knots]
    fit.reason = "; ".join(filter(None, [*dict.fromkeys(notes), fit.reason]))
    return fit


def program_to_integrate(problem: Problem, engine: Engine) -> Program:
    """A program with the same integral, in which any processes are as the engine would fit them."""
    if not process_variables(problem.program):
        return problem.program
    with serial_blas(), holding_warnings():
        run = _Run(problem, False)
        if not isinstance(method := run.method(approximate=True), ProcessMarginal | None):
            run.fit(engine, approximate=False)
            method = run.last_method
    return method.program if method else run.stand_in.program


def with_exact_processes(problem: Problem) -> Problem:
    """The problem with a knot at every place."""
    choices = {node.attr: KnotChooser(node.attr) for node in kriged(problem.program)}
    for kriging, choice in choices.items():
        if len(choice.places) > limits.PROCESS_KNOTS:
            raise say.process_too_large_to_compile(kriging.span, len(choice.places), limits.PROCESS_KNOTS)
    return _with_knots(problem, {kriging.table: choice.every() for kriging, choice in choices.items()})


def _with_knots(problem: Problem, knots: Mapping[str, Knots]) -> Problem:
    if not knots:
        return problem
    recipe = Recipe.of(problem.model, problem.program)
    summaries = {**recipe.settings.summaries, **{table: x.flat() for table, x in knots.items()}}
    with holding_warnings():
        return replace(recipe, settings=replace(recipe.settings, summaries=summaries)).problem()


def _prior_draws(program: Program, node: Node) -> Array:
    """Draws of something positive. A flat prior has none, so these are then merely wide apart."""
    with contextlib.suppress(BayesError), holding_warnings():
        draws = Simulation([node], program.variables).run({}, tuning.PILOT_DRAWS, np.random.default_rng(0))[0]
        return np.asarray(draws[draws > 0])
    return np.geomspace(1e-2, 1e2)


def _rough_fit(problem: Problem) -> Fit:
    """Draws of the Gaussians at the modes."""
    explored, rng = explore(problem), np.random.default_rng(0)
    modes = explored.modes or [explored.origin]
    counts = rng.multinomial(tuning.PILOT_DRAWS, explored.shares if explored.modes else [1])
    points = np.vstack([mode.point + mode.curvature.draw(rng, n).T for mode, n in zip(modes, counts, strict=True)])
    return Fit(problem.model, problem.program, Sample(explored.lowered.constrain(points), 1, {}, {}), "importance")


def _middle_of_priors(problem: Problem) -> Named:
    program = continuous(problem.program)
    lowered, density = lowered_density(replace(problem, program=replace(program, reported=[])), Options(most_rows=0))
    return program.variable_draws(lowered.constrain(prior_starts(lowered, density).centre[None]))


class _Run:
    """A problem whose knots may change, and where its fits so far have put the parameters."""

    def __init__(self, problem: Problem, at_the_mode: bool) -> None:
        self._problem, self._at_the_mode = problem, at_the_mode
        self._earlier: Named = {}
        self._ranges: dict[str, LengthRange] = {}
        self._stand_in: StandIn | None = None
        self.last_method: Method | None = None

    @property
    def stand_in(self) -> StandIn:
        self._stand_in = self._stand_in or StandIn(self._problem.program)
        return self._stand_in

    def _change(self, knots: Mapping[str, Knots]) -> bool:
        if knots:
            self._problem, self._stand_in = _with_knots(self._problem, knots), None
        return bool(knots)

    def _range(self, key: str) -> LengthRange:
        if key in self._ranges:
            return self._ranges[key]
        if key in self._earlier:
            return LengthRange.around(self._earlier[key])
        program = self._problem.program
        return LengthRange.over_prior(_prior_draws(program, next(v.node for v in program.variables if v.key == key)))

    def _centre(self) -> Named:
        draws = self._earlier or _middle_of_priors(replace(self._problem, program=self.stand_in.program))
        return {key: np.median(x, 0) if x.ndim == 1 else x.mean(0) for key, x in draws.items()}

    def method(self, approximate: bool) -> Method | None:
        """How the processes are fitted, given what is known by now. It may be Laplace's if it may be `approximate`."""
        program = self.stand_in.program
        if exact := integrated(program, self._range, with_others=not self._at_the_mode):
            return exact
        if not (self._earlier or approximate) and scored(program, self._range, self._centre, True):
            self._pilot()
        return scored(program, self._range, self._centre, approximate)

    def _pilot(self) -> Named:
        """Some draws of a rough fit."""
        with holding_warnings():
            return self.fit(by_sampling(_rough_fit, np.random.default_rng(0), 1, tuning.PILOT_DRAWS), True, True)[1]

    def fit(self, engine: Engine, approximate: bool, is_rough: bool = False) -> tuple[Fit, Named]:
        """The fit and some of its draws, once they lie where the method was made for."""
        problem, self._ranges = replace(self._problem, program=self.stand_in.program), {}
        for _ in range(tuning.MOST_RANGES):
            self.last_method = method = self.method(approximate)
            # Earlier draws can show that an interpolation is too coarse, which saves a fit.
            is_checked = isinstance(method, Scored) and self._earlier and not is_rough
            if method and is_checked and (finer := method.better_range(self._earlier, tuning.RANGE_MARGIN)):
                self._ranges = finer
                continue
            is_stale = isinstance(method, Scored) and not self._earlier
            fit = engine(problem, method)
            fit.program = self._problem.program
            draws = fit.draws(fit.default_draws(tuning.PILOT_DRAWS), np.random.default_rng(0))
            self._earlier = problem.program.variable_draws(draws)
            self._ranges = method.better_range(self._earlier, math.inf if is_rough else 1) if method else {}
            if not (self._ranges or is_stale):
                return fit, draws
        if is_rough:
            return fit, draws
        raise say.length_not_found(process_variables(problem.program)[0].span)

    def _first_knots(self, node: Node) -> Knots:
        choice, periods = KnotChooser(node.attr), node.inputs[3:]
        # No one regression suits two periods.
        if any(not x.known or np.ptp(x.value) for x in periods):
            if len(choice.places) > limits.PERIODIC_PLACES:
                raise say.period_to_learn(node.attr.span, len(choice.places), limits.PERIODIC_PLACES)
            return choice.every()
        count = tuning.FIRST_KNOTS[node.attr.places.shape[1] > 1]
        return choice.spread(count, periods[0].value.max() if periods else None, node.inputs[2].shape[1] > 1)

    def choose_knots(self) -> None:
        """Rough fits, with more knots each time, show how many are needed."""
        self._change({node.attr.table: self._first_knots(node) for node in kriged(self._problem.program)})
        if len(krigings := [node.attr for node in self.stand_in.regressions]) == 1:
            program, (kriging,) = self.stand_in.program, krigings
            is_small = len(kriging.places) <= tuning.EXACT_PLACES and len(process_variables(program)) == 1
            if is_small and layer_of(program, False, tuning.EXACT_PLACES):
                self._change({kriging.table: KnotChooser(kriging).every()})
        is_settled = False
        while self.stand_in.regressions and not is_settled:
            knots, is_settled = {}, True
            for kriging, trials in self.stand_in.trials(self._pilot()):
                choice, count = KnotChooser(kriging), len(kriging.knots.places)
                is_doubtful = choice.may_hide_a_pattern(trials) and leaves_a_pattern(kriging, trials)
                enough = (
                    None if is_doubtful else choice.enough(trials, tuning.KNOTS_MARGIN, tuning.KNOTS_TRUSTED * count)
                )
                more = tuning.KNOTS_GROWTH * count, kriging.knots.scales[1], trials[0].length.shape[1] > 1
                knots[kriging.table] = enough or choice.spread(*more)
                if enough is None:
                    is_settled = False
            self._change(knots)

    def adds_knots(self, draws: Named) -> bool:
        """Whether the draws show that a process had too few, and it now has more."""
        knots = {}
        for kriging, trials in self.stand_in.trials(draws):
            if shortfall(kriging, trials) > 1:
                choice, count = KnotChooser(kriging), len(kriging.knots.places)
                enough = choice.enough(trials, tuning.KNOTS_MARGIN, choice.most, count + 1)
                knots[kriging.table] = enough or choice.every()
        return self._change(knots)
