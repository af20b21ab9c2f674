"""The discrete unknowns of a Program: which need no sum, and the values that the others can take."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesdsl.compiler.lower.program import Program, Term, Variable
from bayesdsl.compiler.lower.simulate import placement
from bayesdsl.graph.maths import value_range
from bayesdsl.graph.node import Node, constant, inputs_under, ordered
from bayesdsl.graph.op import OPS
from bayesdsl.graph.substitution import Substitution

Array = np.ndarray
# The name under which a cutoff is kept among the frozen numbers, and so is saved with a fit.
CUTOFF = "cutoff of sums"


def cutoff_of(program: Program) -> float | None:
    """How far above its least value a count with no greatest value is summed, once that has been chosen."""
    return float(cutoff) if (cutoff := program.settings.summaries.get(CUTOFF)) is not None else None


def is_discrete(variable: Variable) -> bool:
    return variable.distribution.support.whole


def own_line(program: Program, variable: Variable) -> tuple[Term, Array] | None:
    """For missing values: the term that describes their column, and their cells in it."""
    return placement(variable, program.terms) if variable.names[0] in program.ir.imputed else None


def childless(program: Program) -> list[Variable]:
    """The discrete unknowns on which nothing depends but others of their kind. Their probabilities sum to 1."""
    leaves: list[Variable] = []
    while True:
        rest, before = [v for v in program.variables if v not in leaves], len(leaves)
        for variable in filter(is_discrete, rest):
            line = own_line(program, variable)
            own_term = line[0] if line else None
            users = [node for v in rest if v is not variable for node in v.distribution.nodes()]
            for term in program.terms:
                # A term's first node is the value that it describes, which is no use of it.
                users += term.nodes()[1:] if term is own_term else term.nodes()
            law = own_term.distribution if own_term else variable.distribution
            if law and law.family.draw and variable.node not in inputs_under(users):
                leaves.append(variable)
        if len(leaves) == before:
            return leaves


def ranges(program: Program) -> dict[Variable, tuple[Array, Array]]:
    """The least and the greatest value that each element of each discrete unknown can have, or is summed to."""
    by_variable: dict[Variable, tuple[Array, Array]] = {}

    def limit(end: Node | None, side: int) -> Array:
        if end is None:
            return np.array((-math.inf, math.inf)[side])
        if all(OPS[node.op].copies for node in ordered([end]) if node.inputs):
            end = Substitution({v.node: constant(ends[side]) for v, ends in by_variable.items()})(end)
        return np.asarray(end.value if end.known else value_range(end)[side])

    for variable in filter(is_discrete, program.variables):
        line, shape = own_line(program, variable), variable.node.shape
        law = (line and line[0].distribution) or variable.distribution
        ends = [limit(end, side) for side, end in enumerate(law.range())]
        if variable.stepping and not np.isfinite(ends[1]):
            # A rule such as dbinom(n[t - 1], p) never goes above where it started.
            tops = [term.distribution.range()[1] for term in variable.stepping.terms if term.distribution]
            start = max(
                (highest_start for top in tops if np.isfinite(highest_start := limit(top, 1).max())), default=math.inf
            )
            by_variable[variable] = np.zeros(shape), np.full(shape, start)
            ends[1] = np.array(start if all(limit(top, 1).max() <= start for top in tops) else math.inf)
        if line:
            ends = [np.broadcast_to(end, line[0].value.shape).ravel()[line[1]] for end in ends]
        lowest = np.maximum(np.ceil(ends[0]), law.support.lower or 0)
        highest = np.where(np.isfinite(ends[1]), np.floor(ends[1]), lowest + (cutoff_of(program) or math.inf))
        by_variable[variable] = np.broadcast_to(lowest, shape), np.broadcast_to(highest, shape)
    return by_variable


def endless(program: Program) -> list[Variable]:
    """The discrete unknowns that would need a sum with no end."""
    if not any(map(is_discrete, program.variables)):
        return []
    spared = childless(program)
    return [v for v, (_, high) in ranges(program).items() if v not in spared and not np.isfinite(high).all()]


@dataclass(frozen=True, eq=False)
class States:
    """The elements to sum over, numbered through all their variables. State k of one is its least value plus k."""

    numbers: dict[Variable, Array]
    # For each element: its range, its variable's place in `numbers`, and how many states its parameter has.
    low: Array
    high: Array
    owner: Array
    count: Array

    @classmethod
    def of(cls, limits: dict[Variable, tuple[Array, Array]]) -> States:
        sizes = [variable.node.size for variable in limits]
        parts = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
        numbers = {variable: part.reshape(variable.node.shape) for variable, part in zip(limits, parts, strict=False)}
        low, high = (np.concatenate([[], *(ends[side].ravel() for ends in limits.values())]) for side in (0, 1))
        most: dict[str, int] = {}
        for variable, (least, greatest) in limits.items():
            name = variable.names[0]
            most[name] = max(most.get(name, 1), int(min(np.max(greatest - least) + 1, 2**62)))
        count = np.repeat(np.array([most[variable.names[0]] for variable in limits], int), sizes)
        return cls(numbers, low, high, np.repeat(np.arange(len(sizes)), sizes), count)

    def variables_of(self, elements: Sequence[int] | Array) -> list[Variable]:
        variables = list(self.numbers)
        return [variables[place] for place in np.unique(self.owner[elements])]

    def by_name(self) -> dict[str, Array]:
        """Which elements belong to each parameter."""
        names = np.array([variable.names[0] for variable in self.numbers])
        return {str(name): (names == name)[self.owner] for name in dict.fromkeys(names)}

    def values(self, states: Array) -> dict[Variable, Array]:
        """The value of each variable in these states, which have the elements last.

        A state beyond an element's range counts as its greatest value.
        """
        values = np.minimum(self.low + states, self.high)
        return {variable: values[..., numbers] for variable, numbers in self.numbers.items()}
