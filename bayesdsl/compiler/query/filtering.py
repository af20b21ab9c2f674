"""What the outcomes that are observed in new rows say about the discrete unknowns of new groups and later steps."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.ir.outcomes import outcomes_of
from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.lower.simulate import Simulation
from bayesdsl.compiler.lower.terms import bind_term
from bayesdsl.compiler.lower.values import by_row
from bayesdsl.compiler.messages import of_new_data as say
from bayesdsl.compiler.query.binder import QueryBinder
from bayesdsl.compiler.query.measurements import latents_under
from bayesdsl.compiler.transform.discrete.backward import draw_states
from bayesdsl.compiler.transform.discrete.marginal import Summing, log_total
from bayesdsl.compiler.transform.discrete.states import endless, is_discrete
from bayesdsl.graph.node import Node
from bayesdsl.graph.plan import evaluate

Array = np.ndarray


def filtered_states(
    program: Program,
    binder: QueryBinder,
    observed: Collection[str],
    wanted: Sequence[Node],
    draws: Mapping[str, Array],
    count: int,
    rng: np.random.Generator,
) -> dict[str, Array]:
    """Exact draws by key, if all that the observed rows draw afresh is discrete. Otherwise there are none."""
    model = binder.model
    lines = list(dict.fromkeys(target.line for name in sorted(observed) for target in outcomes_of(model)[name]))
    latents = latents_under(model, [line.density for line in lines])
    shared = {x.names[0] for x, dim in latents.items() if not dim.follows_data}
    if not any(name in program.parameters and program.ir.is_whole(name) for name in shared):
        return {}
    single = [line for line in lines if len(line.targets) == 1]
    terms = [bind_term(binder, line, ~by_row(np.isnan(binder.value(line.value).node.value))) for line in single]
    terms, fresh = [term for term in terms if term.shape[0]], [v for v in binder.variables if v.key not in draws]
    behind = Simulation([node for term in terms for node in term.nodes()], fresh).order
    if set(behind).isdisjoint(Simulation(wanted, fresh).order):
        return {}
    own = replace(program, variables=behind, terms=terms, ir=model)
    own.terms += own.rules
    if len(single) < len(lines) or not all(map(is_discrete, behind)) or endless(own):
        for chain in (v for v in behind if v.stepping and is_discrete(v)):
            raise say.cannot_inform(lines[0].span, chain.names[0])
        return {}
    summing = Summing(own)
    stages = summing.stages(summing.factors)
    if not np.isfinite(evaluate([log_total(stages)], draws, count)[0]).all():
        raise say.impossible_observation(lines[0].span)
    return draw_states(stages, summing.states, draws, count, rng)
