"""The likelihood of a row with an effect of its own integrated out.

Leaving such a row out sends its effect back to the prior, which is too far for importance weights to reach. But the
other parameters hardly move, and their weights are those of the row's likelihood averaged over that prior.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from bayesdsl.compiler.lower.program import Program, Term, Variable
from bayesdsl.compiler.lower.terms import select_term_rows
from bayesdsl.distributions import transforms
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.distributions.multivariate import MULTI_NORMAL, given_the_rest
from bayesdsl.distributions.table import DISTRIBUTIONS
from bayesdsl.engines.quadrature import log_integrals
from bayesdsl.graph import arrays
from bayesdsl.graph.analysis.dependence import NOTHING as NONE
from bayesdsl.graph.analysis.dependence import Dependence
from bayesdsl.graph.backends.plan import Plan, with_draws_last
from bayesdsl.graph.node import Node, placeholder
from bayesdsl.graph.substitution import Substitution, hoisted
from bayesdsl.posterior.pointwise import Observations, by_observation, data_rows

Array = np.ndarray
_MOST_EFFECTS_IN_A_ROW = 8
_ROWS_AT_ONCE, _CHUNK_ELEMENTS = 1024, 1 << 15
# A row whose integrals are wrong by more than this share, on average, keeps its plain weights.
_LARGEST_ERROR = 0.05


def _can_be_integrated(variable: Variable) -> bool:
    prior = variable.distribution
    if variable.node.size < 2 or variable.structure or prior.support.whole or prior.family.draw is None:
        return False
    return not prior.support.rank or (prior.family is MULTI_NORMAL and not prior.is_cut)


def _candidates(variable: Variable) -> Iterator[Array]:
    """Sets of elements to try: all, and then one of each group's several effects at a time."""
    elements = np.arange(variable.node.size).reshape(variable.node.shape)
    yield elements.ravel()
    for axis, size in enumerate(elements.shape if elements.ndim > 1 else ()):
        if 1 < size <= _MOST_EFFECTS_IN_A_ROW:
            yield from (elements.take(place, axis).ravel() for place in range(size))


def _own_elements(program: Program, term: Term, variable: Variable, candidates: Array) -> Array:
    """For each of a term's rows, the candidate that nothing else in the model depends on, or NONE."""
    dependence = Dependence(variable.node, candidates)
    elements = dependence.element_of(by_observation(term))
    others = [node for other in program.terms if other is not term for node in other.nodes()]
    for node in others + [node for other in program.variables for node in other.distribution.nodes()]:
        dependence.entangle(node)
    alone = (np.bincount(elements[elements != NONE], minlength=variable.node.size) == 1) & ~dependence.entangled
    return np.where((elements != NONE) & alone[elements], elements, NONE)


def _picked(node: Node, variable: Variable, elements: Array) -> Node:
    whole = variable.node
    return arrays.take(arrays.reshape(arrays.broadcast(node, whole.shape), (whole.size,)), elements)


def _prior_of(variable: Variable, elements: Array) -> Distribution:
    """The prior of each element, given everything else."""
    prior = variable.distribution
    if prior.family is MULTI_NORMAL:
        prior = Distribution(DISTRIBUTIONS["dnorm"][0], given_the_rest(variable.node, *prior.arguments))
    return prior.rewritten(lambda node: _picked(node, variable, elements) if node.shape else node)


def _integrated(term: Term, variable: Variable, elements: Array, draws: Mapping[str, Array], count: int) -> Array:
    """The log of the integral over each row's element, as rows by draws. It is NaN in a row where that fails."""
    whole, prior, free = variable.node, _prior_of(variable, elements), placeholder("free", elements.shape)
    value, log_jacobian = transforms.constrain(free, None, free.shape, *prior.range())
    # In a vector, the rows depend on no other element; in a matrix, they may on the rest of their group's.
    pool = value if whole.ndim == 1 else arrays.concat([value, arrays.reshape(whole, (whole.size,))])
    positions = np.arange(whole.size) + len(elements) if whole.ndim > 1 else np.zeros(whole.size, int)
    positions[elements] = np.arange(len(elements))
    varied = Substitution({whole: arrays.reshape(arrays.take(pool, positions), whole.shape)})
    integrand, parts = hoisted(by_observation(term, varied) + prior.log_density(value, True) + log_jacobian, free)
    plan = Plan([integrand])
    now = transforms.unconstrain(_picked(whole, variable, elements), None, *prior.range())
    starts, *values = with_draws_last([now, *parts.values()], draws, count)
    # A draw can round to the very end of its range.
    starts = np.nan_to_num(starts, posinf=30, neginf=-30)
    widths, errors = starts.std(1, keepdims=True), np.zeros(len(elements))
    results, step = np.empty(starts.shape), max(32, _CHUNK_ELEMENTS // len(elements))
    for chunk in (slice(first, first + step) for first in range(0, count, step)):
        inputs = {name: np.ascontiguousarray(x[..., chunk]) for name, x in zip(parts, values, strict=True)}
        results[:, chunk], error = log_integrals(
            lambda points, inputs=inputs: plan.run(inputs | {"free": points})[0],  # type: ignore[misc]
            np.ascontiguousarray(starts[:, chunk]),
            widths,
        )
        errors += error.sum(1) / count
    results[~(errors < _LARGEST_ERROR)] = np.nan
    return results


def integrated_blocks(
    program: Program, outcome: Observations, draws: Mapping[str, Array], count: int
) -> Iterator[tuple[Array, Array]]:
    """Rows that have an effect of their own, and their log likelihoods without it, as rows by draws.

    A row comes once for each such effect.
    """
    for term in (term for term in outcome.terms if term.shape and len(outcome.rows)):
        wanted = outcome.places(term)
        for variable in filter(_can_be_integrated, program.variables):
            done = np.zeros(0, int)
            for candidates in _candidates(variable):
                own = _own_elements(program, term, variable, candidates)
                places = wanted[(own[wanted] != NONE) & ~np.isin(own[wanted], done)]
                done = np.append(done, own[places])
                for block in (places[first : first + _ROWS_AT_ONCE] for first in range(0, len(places), _ROWS_AT_ONCE)):
                    logs = _integrated(select_term_rows(term, block), variable, own[block], draws, count)
                    if (settled := np.isfinite(logs).all(1)).any():
                        yield data_rows(term)[block[settled]], logs[settled]
