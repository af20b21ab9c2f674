"""Drawing variables from their distributions, each after those that it depends on."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from bayesdsl.compiler.lower.program import Term, Variable
from bayesdsl.compiler.lower.sequences import stepping
from bayesdsl.compiler.lower.variables import same_distribution
from bayesdsl.compiler.messages import of_new_data as say
from bayesdsl.distributions import sampling
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.errors import warn
from bayesdsl.graph.analysis.cycles import cycles
from bayesdsl.graph.analysis.dependence import DependenceSets, copied_elements
from bayesdsl.graph.backends.plan import Plan
from bayesdsl.graph.node import Node, Shape, inputs_under, literal, ordered

Array = np.ndarray
_CHUNK_ELEMENTS = 1 << 20
_STEPPING_CHUNKS = 16
_MOST_THREADS = 4
_ORDERING_ROUNDS = 3000


class _Source:
    """Draws of one distribution, given draws of what its arguments depend on."""

    def __init__(self, distribution: Distribution, shape: Shape) -> None:
        self.distribution, self.shape = distribution, shape
        tests = [] if distribution.support.rank else distribution.validity()
        valid = functools.reduce(Node.__mul__, tests, literal(1))
        bounds = [
            literal(end) if bound is None else bound
            for bound, end in ((distribution.lower, -math.inf), (distribution.upper, math.inf))
        ]
        self.nodes = [valid, *bounds, *distribution.arguments]
        self.plan = Plan(self.nodes)

    def draw(self, draws: Mapping[str, Array], count: int, rng: np.random.Generator) -> Array:
        family, shape = self.distribution.family, (count, *self.shape)
        batch = len(self.shape) - family.support.rank
        ranks = [family.support.rank] * 3 + [domain.rank for domain in family.parameters.values()]
        valid, lower, upper, *arguments = (
            x.reshape(len(x), *[1] * (batch + rank + 1 - x.ndim), *x.shape[1:])
            for x, rank in zip(self.plan.over_draws(draws, count if self.plan.inputs else 1), ranks, strict=True)
        )
        bounds = (lower, upper) if self.distribution.is_cut else ()
        if not family.support.rank:
            # A link keeps an argument in range only until it overflows or underflows.
            for x, domain in zip(arguments, family.parameters.values(), strict=True):
                if domain.rank or domain.whole or (x.size and not domain.admits(np.array([x.min(), x.max()])).all()):
                    # A lognormal about the log of 0, as before a first dose, is 0.
                    is_zero = np.isneginf(x) & bool(family.of_log and x is arguments[0])
                    valid = np.where(~np.isnan(x).any(-1) if domain.rank else domain.admits(x) | is_zero, valid, 0)
        if family.location_scale and not (bounds or family.of_log or np.all(valid == 1)):
            # So is an outcome whose error is in proportion to a level of 0.
            location, scale = (arguments[place] for place in family.location_scale)
            valid = np.where((location == 0) & (scale == 0), 1, valid)
        if np.all(valid == 1):
            return sampling.draw(family, rng, shape, arguments, *bounds)
        chosen = np.broadcast_to(valid == 1, shape)
        subsets = [np.broadcast_to(x, shape + x.shape[len(shape) :])[chosen] for x in (*arguments, *bounds)]
        values = np.full(shape, np.nan)
        values[chosen] = sampling.draw(
            family, rng, (int(chosen.sum()),), subsets[: len(arguments)], *subsets[len(arguments) :]
        )
        return values


class Simulation:
    """Draws of some nodes. Inputs that are not among the variables must be given."""

    def __init__(self, outputs: Sequence[Node], variables: Sequence[Variable], terms: Sequence[Term] = ()) -> None:
        self.plan = Plan(outputs)
        self._by_node = {variable.node: variable for variable in variables}
        self._followers = {variable.after: variable for variable in variables if variable.after}
        self._terms = terms
        self._sources: dict[object, _Source] = {}
        self._placements: dict[Variable, tuple[Term, Array]] = {}
        needed = ordered(inputs_under(outputs), self._parents)
        self.order = [self._by_node[node] for node in needed if node in self._by_node]
        self.given = list(dict.fromkeys(node.attr for node in needed if node not in self._by_node))
        # Only a value that is placed in another's cells can come to depend on itself.
        for node in cycles(needed, self._parents) if self._placements else ():
            raise say.depends_on_itself(self._by_node[node].name, self._by_node[node].span)

    def _chain(self, variable: Variable) -> list[Variable]:
        while variable.after:
            variable = variable.after
        chain = [variable]
        while chain[-1] in self._followers:
            chain.append(self._followers[chain[-1]])
        return chain

    @functools.cached_property
    def _circles(self) -> dict[Node, list[Node]]:
        in_turn = sorted(self._by_node.values(), key=lambda x: x.stepping.turn if x.stepping else 0)
        return cycles([x.node for x in in_turn], lambda node: stepping.inputs_of(self._by_node[node]))

    def _circle(self, variable: Variable) -> list[Variable]:
        """The sequences that must be drawn together with this one, in their order within a step."""
        return [self._by_node[node] for node in self._circles.get(variable.node, [variable.node])]

    def _parents(self, node: Node) -> list[Node]:
        variable = self._by_node.get(node)
        if variable is None:
            return []
        if variable.stepping:
            circle = self._circle(variable)
            return [x for member in circle for x in stepping.inputs_of(member) if self._by_node.get(x) not in circle]
        if variable.distribution.family.draw is None:
            term = (self._placements.get(variable) or self._place(variable))[0]
            assert term.distribution
            return inputs_under(term.distribution.nodes())
        if variable.structure not in (None, "ordered", variable.distribution.support.structure):
            raise say.prior_not_simulable(variable.name, variable.span)
        return inputs_under(node for member in self._chain(variable) for node in member.distribution.nodes())

    def _place(self, variable: Variable) -> tuple[Term, Array]:
        if found := placement(variable, self._terms):
            return self._placements.setdefault(variable, found)
        custom = any(term.distribution is None and variable.node in inputs_under([term.value]) for term in self._terms)
        raise say.improper_prior(variable.name, variable.span, custom)

    def _source(self, key: object, distribution: Distribution, shape: Shape) -> _Source:
        if key not in self._sources:
            self._sources[key] = _Source(distribution, shape)
        return self._sources[key]

    def run(self, given: Mapping[str, Array], count: int, rng: np.random.Generator) -> list[Array]:
        results = [np.empty((count, *self.plan.steps[slot].shape)) for slot in self.plan.outputs]
        chunk = max(1, _CHUNK_ELEMENTS // max([self.plan.widest, *(variable.node.size for variable in self.order)]))
        # Each chunk goes through all the steps, so small ones would make the time grow as their square.
        chunk *= _STEPPING_CHUNKS if any(variable.stepping for variable in self.order) else 1

        def fill(start: int, rng: np.random.Generator) -> list[int]:
            """Gives the number of each variable's values that are NaN."""
            draws = {name: given[name][start : start + chunk] for name in self.given}
            size = min(chunk, count - start)
            shared: dict[Term, Array] = {}
            for variable in self.order:
                if variable.key not in draws:
                    self._draw(variable, draws, size, rng, shared)
            self.plan.over_draws(draws, size, out=[result[start : start + chunk] for result in results])
            return [int(np.count_nonzero(np.isnan(draws[variable.key]))) for variable in self.order]

        lost = [fill(0, rng)]
        if later := range(chunk, count, chunk):
            # Each chunk has a generator of its own, so the draws are the same with any number of cores.
            generators = map(np.random.default_rng, rng.integers(2**63, size=(len(later), 2)))
            with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as pool:
                lost += pool.map(fill, later, generators)
        for variable, failures in zip(self.order, np.sum(lost, 0), strict=True):
            if failures:
                warn(say.simulated_nan(variable.span, failures / (count * variable.node.size)))
                break
        return results

    def _draw(
        self,
        variable: Variable,
        draws: dict[str, Array],
        count: int,
        rng: np.random.Generator,
        shared: dict[Term, Array],
    ) -> None:
        if variable.stepping:
            stepping.draw_in_steps(self._circle(variable), draws, count, lambda *law: _Source(*law).draw, rng)
            return
        if variable in self._placements:
            term, cells = self._placements[variable]
            assert term.distribution
            if term not in shared:
                shared[term] = self._source(term, term.distribution, term.value.shape).draw(draws, count, rng)
            draws[variable.key] = shared[term].reshape(count, -1)[:, cells].reshape(count, *variable.node.shape)
            return
        chain = self._chain(variable)
        sources = [self._source(member, member.distribution, member.node.shape) for member in chain]
        if len(chain) == 1 and variable.structure != "ordered":
            draws[variable.key] = sources[0].draw(draws, count, rng)
            return
        values = _draw_in_order(variable, sources, draws, count, rng)
        draws.update(
            {member.key: values[..., place] for place, member in enumerate(chain)}
            if len(chain) > 1
            else {variable.key: values}
        )


def _draw_in_order(
    variable: Variable, sources: list[_Source], draws: Mapping[str, Array], count: int, rng: np.random.Generator
) -> Array:
    def attempt() -> Array:
        parts = [source.draw(draws, count, rng) for source in sources]
        return np.stack(parts, -1) if len(parts) > 1 else parts[0]

    first = sources[0].distribution
    # Sorting is exact for priors that are all alike. Others are drawn until they come out in order.
    if all(same_distribution(first, source.distribution) for source in sources) and not any(
        x.shape for x in first.nodes()
    ):
        return np.sort(attempt(), -1)
    values = attempt()
    for _ in range(_ORDERING_ROUNDS):
        pending = (np.diff(values) <= 0).any(-1)
        if not pending.any():
            return values
        values[pending] = attempt()[pending]
    raise say.seldom_in_order(variable.name, variable.span)


def placement(variable: Variable, terms: Sequence[Term]) -> tuple[Term, Array] | None:
    """Imputed values have no prior of their own: they are cells of a value that has a distribution."""
    for term in (term for term in terms if term.distribution):
        if variable.distribution.support.whole and variable.key == f"{term.outcome}_impute":
            # On its way to its cell, a category's number may become a label and a number again.
            numbers = {variable.node: np.arange(variable.node.size)}
            sources = DependenceSets(numbers).element_of(term.value).ravel()
        else:
            sources = copied_elements(term.value, variable.node).ravel()
        if len(found := np.flatnonzero(sources >= 0)) == variable.node.size:
            return term, found[np.argsort(sources[found])]
    return None
