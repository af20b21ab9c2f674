"""Integrating out a variable whose prior is conjugate to all that uses it, and drawing it afterwards.

The pairs are a beta with binomial or geometric counts, a gamma with Poisson counts or exponential times, and a
Dirichlet with categories. In each, the data only add to the prior's arguments.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayesdsl.compiler.lower.program import Program, Term, Variable
from bayesdsl.compiler.transform.marginal_program import integral_term, marginal_program, terms_using
from bayesdsl.compiler.transform.natural import new_total
from bayesdsl.distributions.continuous import BETA, EXPONENTIAL, GAMMA
from bayesdsl.distributions.discrete import BINOMIAL, CATEGORICAL, GEOMETRIC, POISSON
from bayesdsl.distributions.family import Family
from bayesdsl.distributions.multivariate import DIRICHLET, MULTINOMIAL, MULTINOMIAL_GIVEN_TOTAL
from bayesdsl.graph.analysis.affine import has_fixed_index
from bayesdsl.graph.analysis.dependence import copied_elements
from bayesdsl.graph.arrays import broadcast, sum_over
from bayesdsl.graph.backends.plan import evaluate
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.maths import lgamma, log, log1p, log_choose, log_rising, where, xlogy
from bayesdsl.graph.node import Node, constant, inputs_under, literal
from bayesdsl.graph.op import Array
from bayesdsl.graph.substitution import Substitution


def _beta_mean(arguments: Sequence[Node], updates: Sequence[Node]) -> Node:
    (a, b), (won, lost) = arguments, updates
    return log_rising(a, won) + log_rising(b, lost) - log_rising(a + b, won + lost)


def _gamma_mean(arguments: Sequence[Node], updates: Sequence[Node]) -> Node:
    (shape, rate), (events, exposure) = arguments, updates
    return log_rising(shape, events) - shape * log1p(exposure / rate) - events * log(rate + exposure)


def _dirichlet_mean(arguments: Sequence[Node], updates: Sequence[Node]) -> Node:
    (alpha,), (counts,) = arguments, updates
    alpha = broadcast(alpha, (*alpha.shape[:-1], counts.shape[-1]))
    return sum_over(log_rising(alpha, counts), -1) - log_rising(sum_over(alpha, -1), sum_over(counts, -1))


# For each prior: the log of its mean of the likelihood's kernel, such as p^won (1 - p)^lost.
_LOG_MEANS = {BETA: _beta_mean, GAMMA: _gamma_mean, DIRICHLET: _dirichlet_mean}


@dataclass(frozen=True)
class _Likelihood:
    """A family whose last argument has a conjugate prior. Both functions are taken where the variable is all ones."""

    prior: Family
    # (x, the variable's element in each row, *arguments): terms whose slopes in the variable are what the rows add to
    # the prior's arguments.
    updates: Callable[..., tuple[Node, ...]]
    # (x, *arguments): the part of the log density that is not in the kernel.
    remainder: Callable[..., Node]
    # Whether the argument may be a multiple of the variable, as it is with an exposure.
    may_be_scaled: bool = False


def _of_categories(family: Family) -> _Likelihood:
    return _Likelihood(DIRICHLET, lambda x, _, *arguments: (family.log_density(x, *arguments),), family.log_density)


def _poisson_remainder(x: Node, rate: Node) -> Node:
    return where(rate < 0, -math.inf, xlogy(x, rate) - lgamma(x + 1))


_LIKELIHOODS = {
    BINOMIAL: _Likelihood(BETA, lambda x, p, size, _: (x * p, (size - x) * p), lambda x, size, _: log_choose(size, x)),
    GEOMETRIC: _Likelihood(BETA, lambda x, p, _: (p, x * p), lambda x, _: literal(0)),
    POISSON: _Likelihood(GAMMA, lambda x, element, rate: (x * element, rate), _poisson_remainder, True),
    EXPONENTIAL: _Likelihood(GAMMA, lambda x, element, rate: (element, x * rate), lambda x, rate: log(rate), True),
    **{family: _of_categories(family) for family in (CATEGORICAL, MULTINOMIAL, MULTINOMIAL_GIVEN_TOTAL)},
}


def _picked(node: Node, source: Node, may_be_scaled: bool) -> Node | None:
    """The source's element in each of the node's. None unless the node is that, or an allowed multiple."""
    if node is source:
        return node
    moving = [place for place, x in enumerate(node.inputs) if source in inputs_under([x])]
    if len(moving) != 1 or (inner := _picked(node.inputs[moving[0]], source, may_be_scaled)) is None:
        return None
    if node.op == "mul" or (node.op == "div" and moving == [0]):
        return broadcast(inner, node.shape) if may_be_scaled else None
    is_lookup = has_fixed_index(node) or node.op in ("reshape", "broadcast", "slice", "transpose")
    return Substitution({node.inputs[0]: inner})(node) if is_lookup else None


def _is_conjugate(term: Term, variable: Variable) -> bool:
    law = term.distribution
    if not law or law.is_cut or law.family not in _LIKELIHOODS:
        return False
    *others, argument = law.arguments
    is_data = all(x.known for x in (term.value, *others))
    if not is_data or _LIKELIHOODS[law.family].prior is not variable.distribution.family:
        return False
    if (picked := _picked(argument, variable.node, _LIKELIHOODS[law.family].may_be_scaled)) is None:
        return False
    # Probabilities must be a whole simplex, and not a part of one or a column of several.
    places, size = copied_elements(picked, variable.node), variable.node.shape[-1]
    return not variable.structure or (places.shape[-1:] == (size,) and not np.diff(np.sort(places) // size).any())


def conjugate_variable(program: Program) -> Variable | None:
    """The largest variable of several elements that can be integrated out, if its prior depends on other parameters."""
    for variable in sorted(program.variables, key=lambda v: -v.node.size):
        prior = variable.distribution
        if prior.family not in _LOG_MEANS or prior.is_fixed or prior.is_cut or math.prod(variable.batch_shape) < 2:
            continue
        if variable.node in program.used_in_priors() or variable.after or variable.structure != prior.support.structure:
            continue
        if (terms := terms_using(program, [variable])) and all(_is_conjugate(term, variable) for term in terms):
            return variable
    return None


class ConjugatePair:
    """A variable with a conjugate prior, integrated out of a program.

    `rest` is the program of the other variables, each of which it reports under its key.
    """

    def __init__(self, program: Program, variable: Variable) -> None:
        self.variable, law, terms = variable, variable.distribution, terms_using(program, [variable])
        self._at_ones, total = Substitution({variable.node: constant(np.ones(variable.node.shape))}), new_total()
        updates = [sum(parts[1:], parts[0]) for parts in zip(*map(self._updates, terms), strict=True)]
        self._posterior = [x + update for x, update in zip(law.arguments, updates, strict=True)]
        for term in terms:
            assert term.distribution
            remainder = _LIKELIHOODS[term.distribution.family].remainder(term.value, *term.distribution.arguments)
            total.add(self._at_ones(remainder), term.shape, merge=True)
        log_means = _LOG_MEANS[law.family](law.arguments, updates)
        for is_valid in law.validity():
            log_means = where(is_valid, log_means, -math.inf)
        total.add(log_means, variable.batch_shape, merge=True)
        kept = [term for term in program.terms if term not in terms]
        others = [v for v in program.variables if v is not variable]
        self.rest = marginal_program(program, others, [*kept, integral_term(terms, total.node())])

    def _updates(self, term: Term) -> list[Node]:
        assert term.distribution
        likelihood, arguments = _LIKELIHOODS[term.distribution.family], term.distribution.arguments
        rows = likelihood.updates(term.value, _picked(arguments[-1], self.variable.node, True), *arguments)
        return [self._at_ones(gradient(sum_over(broadcast(x, term.shape)), [self.variable.node])[0]) for x in rows]

    def draws(self, others: Mapping[str, Array], count: int, rng: np.random.Generator) -> dict[str, Array]:
        """A draw of the variable for each draw of the others, by its key."""
        draw, shape = self.variable.distribution.family.draw, (count, *self.variable.node.shape)
        assert draw
        return {self.variable.key: draw(rng, shape, *evaluate(self._posterior, others, count))}
