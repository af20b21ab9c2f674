"""Which other parameters the pseudo-data about an effect must follow.

What the data say about a group's intercept moves with the slope of a predictor that is not centred, and how firmly
they say it goes with the noise. Pseudo-data that stood still would leave a curved ridge for the sampler to follow.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, field

from bayesdsl.compiler.lower.program import Program, Term, Variable
from bayesdsl.compiler.lower.sequences.stepping import inputs_of
from bayesdsl.compiler.transform.gaussian.paths import paths_of
from bayesdsl.compiler.transform.gaussian.reparameterise import products
from bayesdsl.distributions.transforms import free_shape
from bayesdsl.distributions.zero_sum import SumsToZero
from bayesdsl.graph.node import Node, inputs_under

_MOST_LEADING, _MOST_COARSE = 32, 100


@dataclass(frozen=True)
class Following:
    """The parameters that each effect's pseudo-data follow, and the order of lowering that this demands."""

    # The variables with fixed priors, which can be lowered before any effect.
    early: list[Variable]
    # For some effects, the variables in which the mean of their pseudo-data is linear.
    leaders: dict[Variable, list[Variable]]
    # The one effect that follows other effects, and so is lowered after them all.
    last: Variable | None
    # For some effects, the scale of all the outcomes that bear on them.
    noise: dict[Variable, Variable]
    # The levels of hidden sequences, which are lowered with them.
    levels: list[Variable] = field(default_factory=list)

    def width(self, effect: Variable) -> int:
        """How many numbers it follows."""
        leaders = self.leaders.get(effect, ())
        return sum(math.prod(free_shape(v.structure if v in self.early else None, v.node.shape)) for v in leaders)


def _scale(term: Term) -> Node | None:
    if term.distribution is None:
        return None
    places = term.distribution.family.linked_location_scale
    return term.distribution.arguments[places[1]] if places else None


def following(program: Program, keys: Collection[str]) -> Following:
    """Finds which other parameters the pseudo-data must follow, for the effects with these keys."""
    effects = [v for v in program.variables if v.key in keys]
    if not effects:
        return Following([], {}, None, {})
    early = [v for v in program.variables if v.key not in keys and v.distribution.is_fixed and not v.after]
    paths = [path for path in paths_of(program) if path.members[0].key in keys]
    levels = [path.level for path in paths if path.level]
    early = [v for v in early if v not in levels]
    in_term = {term: set(inputs_under(term.nodes())) for term in program.terms if term not in program.rules}
    in_prior = {v: set(inputs_of(v)) - {v.node} for v in program.variables}
    in_terms, in_priors = set().union(*in_term.values()), set().union(*in_prior.values())
    fixed: list[Variable] = []
    for v in sorted(early, key=lambda v: (v.node.size, v.key)):
        is_linear = (not v.structure or isinstance(v.structure, SumsToZero)) and v.distribution.range() == (None, None)
        if is_linear and v.node in in_terms and sum(own.node.size for own in (*fixed, v)) <= _MOST_LEADING:
            fixed.append(v)
    # Of crossed effects that do not follow each other only one may follow these, or a move would be made up for twice.
    direct = [v for v in effects if v.node in in_terms and v.distribution.support.lower is None]
    followers = sorted(direct, key=lambda v: (not _mean(v).known, v.node.size, v.key))[-1:]
    for v in reversed(effects):
        if any(v.node in inputs_under([_mean(own)]) for own in followers):
            followers.append(v)
    leaders, last = dict.fromkeys(followers, fixed), None
    *coarse, fine = sorted(direct, key=lambda v: (v.node.size, v.key)) or effects[:1]
    if (
        coarse
        and fine.node not in in_priors
        and sum(v.node.size for v in coarse) <= _MOST_COARSE
        and not products(program)
        and not any(v.stepping for v in coarse)
        and not any(fine in path.members and path.members[1:] for path in paths)
    ):
        leaders[fine], last = [*fixed, *coarse], fine
    noise, scalars = {}, {v.node: v for v in early if not v.node.shape}
    for v in effects:
        scale, *others = {_scale(term) for term, used in in_term.items() if v.node in used} or {None}
        if scale is not None and scale in scalars and not others and v.node not in in_priors:
            noise[v] = scalars[scale]
    return Following(early, leaders, last, noise, levels)


def _mean(effect: Variable) -> Node:
    law = (effect.stepping and effect.stepping.terms[0].distribution) or effect.distribution
    places = law.family.location_scale
    return law.arguments[places[0] if places else 0]
