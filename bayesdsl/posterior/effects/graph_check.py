"""Whether what `contrast` computes from a model is the total effect in a causal graph.

It averages over the variables that it leaves as they are, so those must be an adjustment set. It simulates the
modelled mediators on the way, so each line must have all that its outcome depends on among them.
Only what can move a line's mean adjusts for anything. Its condition, its weights and its spread can only do harm.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

import networkx as nx

from bayesdsl.causal.dagitty import DagLike, as_dag
from bayesdsl.causal.dags import Dag
from bayesdsl.causal.identification import require_identified
from bayesdsl.causal.separation import progeny
from bayesdsl.compiler.ir.model import ModelIR
from bayesdsl.compiler.query.substitutes import downstream
from bayesdsl.errors import BayesError, listing, suggest
from bayesdsl.graph.node import ordered
from bayesdsl.posterior.effects.model_graph import CausalStructure


def require_effect_identified(
    graph: DagLike, model: ModelIR, outcomes: Sequence[str], changed: Collection[str], held: Collection[str]
) -> None:
    """Raises an error unless the model computes the total effect in the graph.

    `changed` differ between the sides. What is `held` alike on both may be adjusted for, or intervened on.
    """
    check = _Check(as_dag(graph), model, [*changed, *held])
    if changed:
        for outcome in outcomes:
            try:
                check.require(outcome, changed)
            except BayesError:
                if not (held := [name for name in held if name in check.graph.nodes]):
                    raise
                check.require(outcome, [*changed, *held])


class _Check:
    def __init__(self, graph: Dag, model: ModelIR, intervened: Collection[str]) -> None:
        self.graph, self.model = graph, model
        made = {name for name in model.named("definition") if model.sites[name].body.is_data}
        latents = CausalStructure(model).latents() | {name for name in intervened if name in model.sites}
        self.structure = CausalStructure(model, {name for name in made | latents if name in graph.nodes})
        self._simulated = downstream(model, [name for name in intervened if name in model.sites])

    def _in_graph(self, names: Iterable[str]) -> set[str]:
        """A transformed column stands for the column."""
        nodes = set()
        for name in names:
            is_own = name in self.model.sites or name in self.structure.outcomes
            for own in [name] if name in self.graph.nodes or not is_own else self.structure.columns(name) or [name]:
                if own not in self.graph.nodes:
                    hint = suggest(own, self.graph.nodes, "add it to the graph, with its causes and its effects")
                    raise BayesError(f"the model uses '{own}', but the graph has no variable '{own}'", hint=hint)
                nodes.add(own)
        return nodes

    def _used(self, name: str) -> list[str]:
        """The variables in a name's distribution that the graph has, or must have."""
        structure = self.structure
        parents = structure.parents(name, predictors_only=True) | (structure.parents(name) & {*self.graph.nodes})
        # A latent variable that no other line measures is only noise, and adjusts for nothing.
        others = [other for other in structure.outcomes if other != name]
        return sorted(
            x
            for x in parents
            if self.model.sites[x].role != "parameter"
            or x in self._exposed
            or any(x in structure.parents(other) for other in others)
        )

    def _bystanders(self, name: str) -> set[str]:
        """The graph's variables that bear on how a line is fitted, as its sd or its weights do, but not on its mean."""
        structure = self.structure
        used = self._in_graph(self._used(name)) - self._in_graph([name])
        for selector in structure.selectors(name):
            is_made = selector in self.model.sites and selector not in self.graph.nodes
            used |= (structure.columns(selector) if is_made else {selector}) & {*self.graph.nodes}
        return used - self._in_graph(self._movers(name))

    def _movers(self, name: str) -> list[str]:
        return sorted(self.structure.mean_parents(name).intersection(self._used(name)))

    def _is_separated(self, own: set[str], others: set[str], given: set[str]) -> bool:
        return own.isdisjoint(others) and nx.is_d_separator(self.graph.network, own, others, given - own - others)

    def _parents(self, name: str) -> list[str]:
        """What moves its mean, less any effect of the exposures that tells nothing about it, given the rest."""
        kept, own, bystanders = self._movers(name), self._in_graph([name]), self._bystanders(name)
        if any(len(line.targets) > 1 for line in self.structure.lines(name)):
            return kept
        exposures = self._in_graph(self._exposed)
        affected = progeny(self.graph.network, exposures) - exposures
        for parent in list(kept):
            nodes, rest = self._in_graph([parent]), self._in_graph(x for x in kept if x != parent)
            if nodes <= affected and all(self._is_separated(own, nodes, x) for x in (rest, rest | bystanders)):
                kept.remove(parent)
        return kept

    def _require_no_selection(self, name: str, exposures: set[str], effects: set[str], given: set[str]) -> None:
        """A line's bystanders adjust for nothing, but they can open a path or block one."""
        own, bystanders = self._in_graph([name]), self._bystanders(name)
        if not bystanders or self._is_separated(own, bystanders, self._in_graph(self._parents(name))):
            return
        if selected := bystanders & (own | effects):
            problem = (
                f"this model does not identify the total effect of {listing(sorted(exposures))} on "
                f"{listing(sorted(effects))}: the line for '{name}' selects its rows by {listing(sorted(selected))}"
            )
            raise BayesError(problem, hint="use all the rows, or model the selection with a truncation T[ , ]")
        note = f" (the condition, weights or spread of '{name}' use {listing(sorted(bystanders))})"
        require_identified(self.graph, exposures, effects, given | bystanders, note)

    def require(self, outcome: str, changed: Collection[str]) -> None:
        self._exposed = changed
        exposures, network = self._in_graph(changed), self.graph.network
        if outcome not in self._simulated and outcome not in progeny(network, exposures):
            return
        effects = self._in_graph([outcome])
        # The outcome comes last, and each mediator after those that it uses.
        walked = ordered([outcome], lambda x: self._parents(x) if x == outcome or x in self._simulated else ())
        lines = [x for x in walked if x == outcome or x in self._simulated]
        parents = {x: self._in_graph(self._parents(x)) for x in lines}
        own = {x: self._in_graph([x]) for x in lines}
        given = set().union(*parents.values()) - set().union(*own.values()) - exposures
        bystanders = set().union(*map(self._bystanders, lines))
        if not all(self._has_instrument(outcome, changed, x, effects) for x in (given, given | bystanders - exposures)):
            idle = sorted(bystanders - given - exposures - effects)
            note = f" ({listing(idle)} cannot move the mean, which alone adjusts)" if idle else ""
            require_identified(self.graph, exposures, effects, given, note)
            for x in lines:
                self._require_no_selection(x, exposures, effects, given)
        known = exposures | given
        for x in lines:
            joint = {other for other in lines if self.structure.lines(other) & self.structure.lines(x)}
            used = parents[x] | set().union(*(own[other] for other in joint - {x})) & known
            if lacking := self._lacking(own[x], used, known):
                problem = (
                    f"this model does not identify the total effect of {listing(sorted(exposures))} on '{outcome}': "
                    f"the line for '{x}' leaves out {listing(lacking)}, on which it depends in the graph"
                )
                raise BayesError(problem, hint=f"add {listing(lacking)} to that line")
            known |= own[x]

    def _lacking(self, own: set[str], used: set[str], known: set[str]) -> list[str]:
        """Those of the known variables that still tell about a line's outcome, given the ones that it uses."""
        rest = known - used - own
        return [x for x in sorted(rest) if not nx.is_d_separator(self.graph.network, {x}, own, (known - own) - {x})]

    def _has_instrument(self, outcome: str, changed: Collection[str], given: set[str], effects: set[str]) -> bool:
        """Correlated errors stand for the confounding, if something moves the exposure and nothing else."""
        structure, network = self.structure, self.graph.network
        exposure, *others = changed
        if others or not structure.lines(exposure) & structure.lines(outcome):
            return False
        exposures = self._in_graph([exposure])
        cut = nx.restricted_view(network, (), list(network.out_edges(exposures)))
        return given.isdisjoint(progeny(network, exposures)) and any(
            nx.is_d_separator(cut, {x}, effects, given) and not nx.is_d_separator(network, {x}, exposures, given)
            for x in self._in_graph(self._parents(exposure)) - given - effects
        )
