"""A discrete unknown that puts an argument on the edge of its range, as z does in dexp(z*r).

An invalid argument makes a state impossible, which is wrong if the distribution has a limit there that the data allow.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesdsl.compiler.lower.program import Term
from bayesdsl.compiler.messages import of_discrete as say
from bayesdsl.compiler.transform.discrete.states import States
from bayesdsl.graph import maths
from bayesdsl.graph.backends.plan import evaluate
from bayesdsl.graph.node import inputs_under

# So near the edge, a density that vanishes there is far below this log.
_NEAR, _POSSIBLE = 1e-100, -100


def refuse_states_on_edges(term: Term, states: States) -> None:
    """Refuses a term in which some state puts an argument on the edge of its range.

    It tries the least and the greatest values. The other parameters are ordinary, and then too small to overflow.
    """
    if (law := term.distribution) is None:
        return
    hidden = {variable.node for variable in states.numbers}
    for place, (argument, (name, domain)) in enumerate(zip(law.written, law.form.parameters.items(), strict=True)):
        if domain.closed or domain.lower is None or hidden.isdisjoint(inputs_under([argument])):
            continue
        rng, sizes = np.random.default_rng(0), np.array([1, 1, 1e-9, 1e-9])
        draws = {x.attr: np.multiply.outer(sizes, rng.uniform(0.5, 0.9, x.shape)) for x in inputs_under(term.nodes())}
        extremes = states.values(np.outer([0, 1, 0, 1], states.count))
        draws |= {variable.node.attr: values for variable, values in extremes.items()}
        edges = [edge for edge in (domain.lower, domain.upper) if edge is not None]
        low, high = np.asarray(np.isin(evaluate([argument], draws, 4)[0], edges).reshape(2, 2, -1).all(0))
        if np.array_equal(low, high):
            continue
        inside = maths.maximum(argument, domain.lower + _NEAR)
        inside = inside if domain.upper is None else maths.minimum(inside, np.nextafter(domain.upper, 0))
        nudged = replace(
            term, distribution=replace(law, written=(*law.written[:place], inside, *law.written[place + 1 :]))
        )
        exact, limit = evaluate([term.pointwise(), nudged.pointwise()], {k: x[:2] for k, x in draws.items()}, 2)
        if np.any(~(exact > -np.inf) & (limit > _POSSIBLE)) or not (term.value.known or term.outcome):
            raise say.state_on_edge(term.line.span, name)
