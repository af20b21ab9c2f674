"""Which hidden sequences are reparameterised, which of them together, and with which parameter as their level."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayesdsl.compiler.lower.program import Program, Term, Variable
from bayesdsl.compiler.lower.sequences.stepping import inputs_of, lookups_in
from bayesdsl.compiler.transform.gaussian.effect_forms import unconstrained_shape
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.graph.analysis.affine import is_affine
from bayesdsl.graph.analysis.cycles import cycles
from bayesdsl.graph.node import Node, inputs_under, ordered

# The work at each step goes with the square of the band's width. Monthly seasons need 11.
_WIDEST_BAND = 13


@dataclass(frozen=True, eq=False)
class Path:
    """Sequences whose means use one another, as a level and its trend do, in their order within a step."""

    members: list[Variable]
    # A number that moves the whole path, such as its mean or its drift. As the memory of the path grows, the data says
    # ever less about it, so it is reparameterised too.
    level: Variable | None = None
    # The member that the level is added to, if it is an intercept and not part of the rules.
    lifted: Variable | None = None


def rule_shape(variable: Variable, term: Term) -> tuple[Node, Node] | None:
    """Roughly a rule's location and scale, for the sequence in its unconstrained form."""
    assert term.distribution
    law, ends = term.distribution, variable.distribution.range()
    family, places = law.family, law.family.location_scale
    if ends == (None, None) and family.is_uniform:
        return 0.5 * (law.arguments[0] + law.arguments[1]), 0.3 * (law.arguments[1] - law.arguments[0])
    if ends == (None, None):
        return (law.arguments[places[0]], law.arguments[places[1]]) if places else None
    if not _has_range(law, ends):
        return None
    if family.of_log and (of_log := family.linked_location_scale) and not law.is_cut:
        return law.arguments[of_log[0]], law.arguments[of_log[1]]
    return unconstrained_shape(law) if places or (family.unconstrained and not law.is_cut) else None


def _has_range(law: Distribution, ends: Sequence[Node | None]) -> bool:
    pairs = zip(ends, law.range(), strict=True)
    return all(a is b or (a is not None and b is not None and np.all(a.value == b.value)) for a, b in pairs)


def _shaped(members: Sequence[Variable]) -> Iterator[tuple[Variable, Term, tuple[Node, Node]]]:
    return ((x, term, shape) for x in members for term in x.terms if (shape := rule_shape(x, term)))


def places_in(members: Sequence[Variable]) -> tuple[dict[Variable, np.ndarray], int]:
    """Where each member's cells lie among those that any of them has, and how many of those there are."""
    cells = {x: x.stepping.cells for x in members if x.stepping}
    every = np.unique(np.concatenate([*cells.values()]))
    return {x: np.searchsorted(every, member_cells) for x, member_cells in cells.items()}, len(every)


def lags_in(
    variable: Variable, term: Term, roots: Sequence[Node], members: Sequence[Variable]
) -> Iterator[tuple[Node, Variable, int]]:
    """The lookups in one of a sequence's rules that go a fixed number of steps back in one of the members."""
    places = places_in(members)[0]
    for node, source, cells in lookups_in(roots, term, members):
        if not np.ptp(back := places[variable][term.rows] - places[source][cells]):
            yield node, source, int(back[0])


def distance(members: Sequence[Variable], variable: Variable, source: Variable, back: int) -> int:
    """How far apart two cells lie when the sequences are interleaved."""
    return back * len(members) + members.index(variable) - members.index(source)


def paths_of(program: Program) -> list[Path]:
    """Groups the hidden sequences that can be reparameterised into paths."""
    if not any(variable.stepping for variable in program.variables):
        return []
    by_node = {variable.node: variable for variable in program.variables}
    uses = {x: [by_node[node] for node in inputs_of(x) if node in by_node] for x in program.variables}
    # A rule that was summed over a discrete unknown is no longer a term of its own.
    whole = [x for x in program.variables if x.terms and all(term in program.terms for term in x.terms)]
    eligible = [
        x
        for x in whole
        if not x.distribution.support.whole and x.terms[0].value.ndim == 1 and rule_shape(x, x.terms[0])
    ]
    tied = {x: list(own) for x, own in uses.items()}
    for variable, _, shape in _shaped(eligible):
        for source in (by_node.get(node) for node in inputs_under(shape[:1])):
            if source and source in eligible and source.axes == variable.axes:
                tied[source].append(variable)

    in_turn = sorted(program.variables, key=lambda x: x.stepping.turn if x.stepping else 0)
    circles = [cycles(in_turn, edges.__getitem__) for edges in (tied, uses)]

    def is_usable(members: list[Variable]) -> bool:
        return all(x in eligible and x.axes == members[0].axes for x in members) and all(
            distance(members, x, source, back) <= _WIDEST_BAND
            for x, term, shape in _shaped(members)
            for _, source, back in lags_in(x, term, shape[:1], members)
        )

    groups: list[list[Variable]] = []
    for variable in eligible:
        if not any(variable in members for members in groups):
            candidates = (cycle_of.get(variable, [variable]) for cycle_of in circles)
            usable = [members for members in candidates if is_usable(members)]
            groups += usable[:1]
    return [_with_level(program, members) for members in groups]


def is_linear_in(members: Sequence[Variable], *others: Node) -> bool:
    """Whether the rules are linear in the sequences and the other nodes together, with scales that use none of them."""
    for x, term, (mu, sigma) in _shaped(members):
        sources = [*others, *(node for node, *_ in lags_in(x, term, [mu], members))]
        in_scale = not {*others, *(own.node for own in members)}.isdisjoint(inputs_under([sigma]))
        if in_scale or not is_affine([mu], sources) or any(own.distribution.is_cut for own in members):
            return False
    return True


def _with_level(program: Program, members: list[Variable]) -> Path:
    """The path of these sequences, with the parameter that moves all of it, if there is one."""
    if not is_linear_in(members):
        return Path(members)
    rules = [term for x in members for term in x.terms]
    outside = ordered(node for term in program.terms if term not in rules for node in term.nodes())
    uses = Counter(source for node in outside for source in node.inputs)
    in_priors = {node for x in program.variables if x not in members for node in inputs_of(x)}
    in_rules = {node for x in members for node in inputs_of(x)}
    free = {
        x.node: x
        for x in program.variables
        if not (x.axes or x.after or x.node in in_priors) and x.distribution.is_fixed
        if x.distribution.range() == (None, None)
        and (x.distribution.family.location_scale or x.distribution.family.flat)
    }
    for root in (node for node in outside if node.op == "add"):
        summands = [x for x in ordered([root], lambda x: x.inputs if x.op == "add" else ()) if x.op != "add"]
        taken = [x.inputs[0] for x in summands if x.op == "take"]
        taken += [part for x in taken if x.op in ("reshape", "concat") for part in x.inputs]
        lifted = [x for x in members if x.node in taken]
        if len(lifted) == 1:
            for node in summands:
                if node in free and uses[node] == 1 and node not in in_rules:
                    return Path(members, free[node], lifted[0])
    general = inputs_under(rule_shape(x, x.terms[0])[0] for x in members)  # type: ignore[index]
    levels = (free[x] for x in general if x in free and x not in outside and is_linear_in(members, x))
    return Path(members, next(levels, None))


def in_lowering_order(variables: list[Variable], paths: Mapping[Variable, Path]) -> list[Variable]:
    """Sorts the variables so that each can be lowered after those that it uses.

    The last member of a path comes after all that the path's rules use, and before all that use any member.
    """
    by_node = {variable.node: variable for variable in variables}

    def earlier(variable: Variable) -> list[Variable]:
        alone = [] if variable.stepping else [variable]
        together = paths[variable].members if variable in paths else alone
        used = [by_node[node] for x in together for node in inputs_of(x) if node in by_node]
        others = [paths[x].members[-1] if x in paths else x for x in (*used, variable.after) if x and x not in together]
        return [*others, *together[: together.index(variable) if together else 0]]

    return ordered(variables, earlier) if paths else variables
