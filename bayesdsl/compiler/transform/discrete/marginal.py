"""A Program without its discrete unknowns, which is what the engines see, and the way back to them."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesdsl.compiler.lower.program import Program, Term, Variable
from bayesdsl.compiler.lower.simulate import Simulation
from bayesdsl.compiler.lower.variables import FLAT_PRIOR
from bayesdsl.compiler.messages import of_discrete as say
from bayesdsl.compiler.messages import of_modifiers
from bayesdsl.compiler.transform.discrete.backward import draw_states
from bayesdsl.compiler.transform.discrete.edges import refuse_states_on_edges
from bayesdsl.compiler.transform.discrete.elimination import Stage, eliminate
from bayesdsl.compiler.transform.discrete.factors import (
    Factor,
    Table,
    as_factor,
    as_matrix,
    beyond_range,
    misses_an_element,
    prior_term,
    tabulated,
    with_values,
    without_leaves,
)
from bayesdsl.compiler.transform.discrete.states import (
    States,
    childless,
    cutoff_of,
    endless,
    is_discrete,
    own_line,
    ranges,
)
from bayesdsl.errors import FitError, Span
from bayesdsl.graph import arrays
from bayesdsl.graph.analysis.dependence import NOTHING, DependenceSets, TooManyDependencies
from bayesdsl.graph.backends.plan import evaluate
from bayesdsl.graph.node import Node, constant, inputs_under, literal
from bayesdsl.graph.rewrite.cases import Simplifier

Array = np.ndarray


def _reaches(nodes: Sequence[Node], variables: Collection[Variable]) -> bool:
    return not {variable.node for variable in variables}.isdisjoint(inputs_under(nodes))


class Summing:
    """The densities of a Program, split into those that depend on the unknowns to sum over, and the rest.

    Discrete unknowns that are `held` are inputs, as the continuous ones are.
    """

    def __init__(self, program: Program, held: Collection[Variable] = ()) -> None:
        self.afterwards, limits = childless(program), ranges(program)
        self.states = states = States.of({v: ends for v, ends in limits.items() if v not in (*self.afterwards, *held)})
        # Where a row does not depend on an unknown, any of its values will do.
        self._anything = {v.node: constant(limits[v][0]) for v in self.afterwards}
        lowest = {v.node: constant(limits[v][0]) for v in states.numbers}
        self.tied = [
            v for v in program.variables if v not in limits and _reaches(v.distribution.nodes(), states.numbers)
        ]
        priors = [v for v in (*states.numbers, *self.tied) if not (v.stepping or own_line(program, v))]
        dependence, self._simplify = DependenceSets({v.node: own for v, own in states.numbers.items()}), Simplifier()
        # The rows that depend on no element are `free`, and terms that never use an unknown are left `alone`.
        self.factors, self.free, self.alone = list[Factor](), list[Factor](), list[Term]()
        self._tables: dict[Factor, list[Table]] = {}
        used = {term: _reaches(term.nodes(), [*states.numbers, *self.afterwards]) for term in program.terms}
        outcomes = {term.outcome for term in program.terms if used[term]} - {None}
        self._is_cut_off, rules = bool(cutoff_of(program)), set(program.rules)
        for term in (*program.terms, *(prior_term(variable) for variable in priors)):
            if not used.get(term, True) and term.outcome not in outcomes:
                self.alone.append(term)
                continue
            with self._explaining():
                is_prior = bool(term.distribution and (term.outcome or term in rules or term not in used))
                for factor in self._without_gaps(term, dependence, is_prior):
                    self.factors += factor.where(~factor.is_free)
                    self.free += [replace(x, term=with_values(x.term, lowest)) for x in factor.where(factor.is_free)]

    def _without_gaps(self, term: Term, dependence: DependenceSets, is_prior: bool) -> list[Factor]:
        """The rows of missing values that are drawn afterwards are left out."""
        gaps = _reaches([term.value], self.afterwards)
        factor = as_factor(with_values(term, self._anything) if gaps else term, dependence, gaps, is_prior)
        return factor.where(factor.is_observed) if gaps else [factor]

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except TooManyDependencies as crowded:
            elements = crowded.args[0][crowded.args[0] != NOTHING]
            span = self.states.variables_of(elements)[0].span
            raise say.too_long_a_sum(self._names(elements), span, len(elements)) from None

    def _names(self, elements: Array) -> list[str]:
        return list(dict.fromkeys(v.names[0] for v in self.states.variables_of(elements[elements != NOTHING])))

    def tables(self, factor: Factor) -> list[Table]:
        """The factor's tables, which are built only once."""
        if factor not in self._tables:
            with self._explaining():
                self._tables[factor] = list(tabulated(factor, self.states, self._simplify))
            if misses_an_element(self._tables[factor]):
                raise say.names_no_element(self._names(factor.sets), factor.term.line.call)
        return self._tables[factor]

    def stages(self, factors: Sequence[Factor], more: Sequence[Table] = ()) -> list[Stage]:
        """The stages of the sum over these factors and any further tables."""
        tables = [table for factor in factors for table in self.tables(factor)]
        with self._explaining():
            return eliminate([*tables, *more, *beyond_range(self.states)], self.states)

    @property
    def outcomes(self) -> list[str]:
        """Those that were observed in some row that depends on an element."""
        return list(dict.fromkeys(x.term.outcome for x in self.factors if x.term.outcome and x.is_observed.any()))

    def split(self, outcomes: Collection[str | None]) -> tuple[list[Factor], list[Factor]]:
        """The rows in which one of the outcomes was observed, and all the others."""
        observed, others = list[Factor](), list[Factor]()
        for factor in self.factors:
            is_chosen = factor.is_observed & (factor.term.outcome in outcomes)
            observed, others = observed + factor.where(is_chosen), others + factor.where(~is_chosen)
        return observed, others

    def stages_without(self, outcomes: Collection[str | None]) -> list[Stage]:
        """The sum without some outcomes. A cutoff was chosen with them, and may leave out much of a prior alone."""
        others = self.split(outcomes)[1]
        return self.stages(*without_leaves(others, self.states)) if self._is_cut_off else self.stages(others)

    def impossibility(self, draws: Mapping[str, Array], span: Span) -> FitError:
        """Why the sum is 0 at one draw of the rest: the unknowns of the first row that no state allows, or else all."""
        states, row = self.states, None
        elements = np.arange(len(states.low))
        for factor, table in ((x, own) for x in self.factors for own in self.tables(x)):
            if (bad := ~(evaluate([as_matrix(table)], draws, 1)[0][0] > -np.inf).any(0)).any():
                elements, span = table.scope[bad.argmax()], factor.term.line.span
                row = int(table.rows[bad.argmax()]) if table.rows is not None and factor.term.shape else None
                break
        owned = {name: elements[own[elements]] for name, own in states.by_name().items()}
        limits = {name: (states.low[own].min(), states.high[own].max()) for name, own in owned.items() if own.size}
        return say.impossible_data(limits, span, row, bool(draws))


@dataclass(eq=False, kw_only=True)
class SummedTerm(Term):
    """The log of the sum over all the discrete unknowns."""

    summing: Summing


def log_total(stages: Sequence[Stage]) -> Node:
    """The log of the whole sum, from the stages that `eliminate` gives."""
    return sum((arrays.sum_over(stage.total) for stage in stages if not stage.neighbours.size), literal(0))


@dataclass(frozen=True, eq=False)
class Marginal:
    """A program with its discrete unknowns summed out, and what is needed to draw them afterwards.

    `program` has neither the discrete unknowns nor what is computed from them.
    """

    program: Program
    summing: Summing
    stages: list[Stage]

    def completed(
        self, whole: Program, draws: Mapping[str, Array], count: int, rng: np.random.Generator
    ) -> dict[str, Array]:
        """Draws of all the outputs, given those of the continuous parameters."""
        states, later = self.summing.states, self.summing.afterwards
        by_key = self.program.variable_draws(draws)
        if self.stages:
            by_key |= draw_states(self.stages, states, by_key, count, rng)
        if later:
            drawn = Simulation([v.node for v in later], later, whole.terms).run(by_key, count, rng)
            by_key |= {variable.key: x for variable, x in zip(later, drawn, strict=True)}
        ready = {name: by_key[name] for name, value in whole.parameters.items() if value.node.attr == name}
        ready |= {name: draws[name] for name in self.program.outputs if name in draws}
        rest = replace(whole, parameters={k: x for k, x in whole.outputs.items() if k not in ready}, reported=[])
        if rest.parameters:
            ready |= rest.named_draws(by_key, count)
        return {name: ready[name] for name in whole.outputs}


_FOUND: weakref.WeakKeyDictionary[Program, Marginal | None] = weakref.WeakKeyDictionary()


def marginal(program: Program) -> Marginal | None:
    """Sums the discrete unknowns out of a program.

    None if it has no discrete unknowns, or one with no greatest value and no cutoff.
    """
    if program not in _FOUND:
        summable = any(map(is_discrete, program.variables)) and not endless(program)
        _FOUND[program] = _sum_out(program) if summable else None
    return _FOUND[program]


def continuous(program: Program) -> Program:
    """The program with its discrete unknowns summed out, or the program itself if none can be."""
    return summed.program if (summed := marginal(program)) else program


def _sum_out(program: Program) -> Marginal:
    summing, hidden = Summing(program), list(filter(is_discrete, program.variables))
    for factor in (factor for factor in summing.factors if "weights" in factor.term.line.modifiers):
        for variable in summing.states.variables_of(factor.sets[factor.sets != NOTHING]):
            if variable.names[0] in program.ir.imputed:
                raise of_modifiers.weighted_choice(variable.names[0], factor.term.line.modifiers["weights"].span)
    for factor in summing.factors:
        refuse_states_on_edges(factor.term, summing.states)
    stages, terms = summing.stages(summing.factors), [*summing.alone, *(factor.term for factor in summing.free)]
    if stages:
        line, total = (summing.factors[0].term if summing.factors else program.terms[0]).line, log_total(stages)
        terms.append(SummedTerm(line, None, total, None, total, (), summing=summing))
    flat = {variable: _with_flat_prior(variable, hidden) for variable in summing.tied}
    # A sequence whose rules are inside the sum is sampled as it is written.
    flat |= {
        v: replace(v, stepping=None)
        for v in program.variables
        if v.stepping and not set(v.stepping.terms) <= set(terms)
    }
    variables = [flat.get(variable, variable) for variable in program.variables if variable not in hidden]
    parameters, definitions = (
        {name: value for name, value in values.items() if not _reaches([value.node], hidden)}
        for values in (program.parameters, program.definitions)
    )
    for variable in variables:
        if variable.names[0] not in parameters:
            raise say.partly_discrete(variable.names[0], variable.span)
    reported = [name for name in program.reported if name in definitions]
    rest = replace(
        program, variables=variables, terms=terms, parameters=parameters, definitions=definitions, reported=reported
    )
    return Marginal(rest, summing, stages)


def _with_flat_prior(variable: Variable, hidden: Sequence[Variable]) -> Variable:
    """The variable with only the range of its prior, since the prior itself is inside the sum."""
    ends = variable.distribution.range() if variable.structure in (None, "ordered") else (None, None)
    if variable.after or _reaches([end for end in ends if end is not None], hidden):
        raise say.range_depends_on_discrete(variable.key, variable.span)
    return replace(variable, distribution=FLAT_PRIOR.cut(*ends))
