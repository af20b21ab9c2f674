"""A model as a causal graph: which of its columns and latent variables each one is conditioned on."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from bayesdsl.causal.dagitty import as_dag
from bayesdsl.causal.dags import Dag
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.model import Line, ModelIR
from bayesdsl.compiler.ir.nodes import Apply, Density, Law, Ref, SameText
from bayesdsl.compiler.ir.outcomes import outcomes_of
from bayesdsl.compiler.library.operators import (
    ADD,
    BINARY,
    DIVIDE,
    LONG_SUM,
    MULTIPLY,
    NEGATE,
    SUBTRACT,
    TESTS,
    TRUTH,
    UNARY,
    applies,
)
from bayesdsl.compiler.query.simulation import separate_means
from bayesdsl.compiler.query.varying import indexes_of
from bayesdsl.distributions.mean_arguments import mean_arguments
from bayesdsl.errors import BayesError
from bayesdsl.graph.node import ordered
from bayesdsl.model import Model
from bayesdsl.posterior.fitted import Fitted
from bayesdsl.posterior.predict.generating import unfitted_program

_LINEAR = (ADD, SUBTRACT, MULTIPLY, DIVIDE, NEGATE)


def dag(graph: Any, data: Any = None) -> Dag:
    """A causal graph, from dagitty's text such as "X -> Y; X <- Z -> Y; U [unobserved]", or from a file of it.

    For a fit, or a model with its `data`, it is the graph among the model's columns and latent variables.

    It also reads Graphviz's `digraph { }` and GML. In those, `observed="no"` or `label="Unobserved Confounders"` marks
    an unobserved variable, `dir=both` is `<->`, and `dir=back` reverses an arrow. Colours, shapes and subgraphs are
    ignored. A variable is unobserved only if it is marked so, and not because the data lack it, as in DoWhy. The second
    number of `pos` counts downwards.

    Cycles, undirected edges, MAGs and PAGs are refused. So is a question about an effect in a graph with `[selected]`.
    """
    if isinstance(graph, Fitted):
        return _of_model(graph.program.ir if data is None else unfitted_program(graph.model, data, None).ir)
    text = os.fspath(graph) if isinstance(graph, str | os.PathLike) else ""
    is_model = isinstance(graph, Model) or text.endswith(".model") or ("~" in text and "(" in text and "->" not in text)
    if is_model and data is None:
        raise BayesError("a model's graph depends on which of its names are columns", hint="pass data=, or a fit")
    if not is_model and data is not None:
        raise BayesError("data is for a model's graph", hint="to test a graph, use implied_independencies(graph, data)")
    return _of_model(unfitted_program(graph, data, None).ir) if is_model else as_dag(graph)


class CausalStructure:
    """Sees through definitions and coefficients to the variables. `named` are other names at which to stop."""

    def __init__(self, model: ModelIR, named: Collection[str] = ()) -> None:
        self.model, self.outcomes = model, outcomes_of(model)
        # A matrix of distances is no variable, and nor is a vector of constants for a prior.
        groups, columns = indexes_of(model), [site for site in model.sites.values() if site.is_column and site.dims]
        self.variables = {
            site.name
            for site in columns
            if (site.dims[0].observed or site.dims[0] in groups) and site.dims[0] not in site.dims[1:]
        }
        self.variables |= {*named, *self.outcomes}

    def latents(self) -> set[str]:
        """The unknowns with a value in each row, and those of groups that several outcomes share."""
        model = self.model
        sides = [model.reach(self.inputs(name), "definition", "parameter") for name in self.outcomes]
        return {
            name
            for name in model.named("parameter")
            if name not in model.imputed and (dims := model.sites[name].dims)
            if dims[0].follows_data or (dims[0].column and sum(name in side for side in sides) > 1)
        }

    def inputs(self, name: str) -> list[Expr]:
        """The expressions that give a name its distribution or its value."""
        if name not in self.outcomes:
            return self._sources(name)
        parts = []
        for target in self.outcomes[name]:
            means = separate_means(self.model, target.line)
            parts += [means[target.place], *target.line.density.args[1:]] if means else target.line.right_side()
        return parts

    def _sources(self, name: str) -> list[Expr]:
        site = self.model.sites[name]
        return [] if site.is_column else [site.body]

    def lines(self, name: str) -> set[Line]:
        return {target.line for target in self.outcomes.get(name, ())}

    def mean_inputs(self, name: str) -> list[Expr]:
        """Those of its inputs that can move its mean."""
        if name not in self.outcomes:
            return self._sources(name)
        targets, parts = self.outcomes[name], list[Expr]()
        for target in targets:
            line, means = target.line, separate_means(self.model, target.line)
            if line.law and not all(applies(step, *_LINEAR) for step, _ in target.steps if isinstance(step, Apply)):
                # The spread of log(y) moves the mean of y.
                parts += [means[target.place], *line.law.args[1:]] if means else line.law.args
            else:
                parts.append(means[target.place] if means else line.density)
        restricted = [x.line for x in targets if x.line.is_restricted]
        formulas = {tuple(x.span.text for x in _of_mean(line.density)) for line in restricted}
        for line in (x.line for x in targets if x.line.condition):
            assert line.condition
            # A condition that chooses between means acts as ifelse( ) does. Any other adjusts only for what it fixes.
            if len(formulas) > 1 or not line.is_restricted:
                parts.append(line.condition)
            elif len(restricted) == 1:
                parts += self._fixed_by(line.condition)
        return parts

    def _fixed_by(self, condition: Expr) -> list[Expr]:
        """What has one value in all the rows that meet a condition."""
        is_negated = applies(condition, UNARY["!"]) and not applies(self.model.behind(condition.args[0]), *TESTS)
        if is_negated or applies(condition, BINARY["&"], TRUTH):
            return [x for arg in condition.args for x in self._fixed_by(arg)]
        if applies(condition, BINARY["=="]) or isinstance(condition, SameText):
            sides = [x for x in condition.args if x.dims]
            return sides if len(sides) == 1 and isinstance(sides[0], Ref) else []
        body = self.model.behind(condition)
        is_variable = isinstance(condition, Ref) and condition.name in self.variables
        return [condition] if is_variable else [] if body is condition else self._fixed_by(body)

    def selectors(self, name: str) -> set[str]:
        """The variables that say how much each row counts in its lines, or whether it does. It may be one itself."""
        lines = self.lines(name)
        weights = self.behind(line.modifiers["weights"] for line in lines if "weights" in line.modifiers)
        # A condition on the outcome itself only shares its values out among its lines.
        conditions = self.behind(line.condition for line in lines if line.condition and line.is_restricted)
        return weights | (conditions - {name})

    def behind(self, roots: Iterable[Expr], predictors_only: bool = False, of_mean: bool = False) -> set[str]:
        """The variables that expressions use. Trial counts, known scales, offsets and bounds are no predictors.

        With `of_mean`, only the arguments that can move a distribution's mean are looked into.
        """

        def inputs(x: Expr) -> Sequence[Expr]:
            if isinstance(x, Ref):
                return () if x.name in self.variables else self._sources(x.name)
            if x.is_frozen or (predictors_only and _is_incidental(x, self.model)):
                return [arg for arg in x.args if not arg.is_data]
            return _of_mean(x) if of_mean else x.args

        roots = [x for x in roots if not (predictors_only and x.is_data)]
        return {x.name for x in ordered(roots, inputs) if isinstance(x, Ref) and x.name in self.variables}

    def parents(self, name: str, predictors_only: bool = False) -> set[str]:
        return self.behind(self.inputs(name), predictors_only) - {name}

    def mean_parents(self, name: str) -> set[str]:
        return self.behind(self.mean_inputs(name), of_mean=True) - {name}

    def columns(self, name: str) -> set[str]:
        """What an outcome, or a definition of data, is made of."""
        sources = [x.source for x in self.outcomes[name]] if name not in self.model.sites else []
        site = self.model.sites.get(name)
        is_made = site is not None and site.role == "definition" and site.body.is_data
        return self.behind([site.body] if site and is_made else sources)


def _of_mean(x: Expr) -> Sequence[Expr]:
    """The arguments of an expression; of a distribution, those that can move its mean."""
    if not isinstance(x, Law) or any(x.has_ends):
        return x.args
    return [x.args[place] for place in sorted(mean_arguments(x.form))]


def _is_incidental(x: Expr, model: ModelIR) -> bool:
    """Whether data that enters here has no coefficient of its own."""
    if x.is_data:
        return False
    if applies(x, MULTIPLY):
        bodies = map(model.behind, x.args)
        return any(isinstance(body, Apply) and body.operator.link == "positive" and body.dims for body in bodies)
    return isinstance(x, Law | Density) or applies(x, ADD, SUBTRACT, LONG_SUM)


def _of_model(model: ModelIR) -> Dag:
    latents = CausalStructure(model).latents()
    structure = CausalStructure(model, latents)
    edges = {(parent, name) for name in structure.variables for parent in structure.parents(name) if name in latents}
    edges |= {(parent, name) for name in structure.outcomes for parent in structure.parents(name)}
    edges |= {(column, name) for name in structure.outcomes for column in structure.columns(name)}
    joint = [(a, b) for a in structure.outcomes for b in structure.outcomes if a < b]
    joint = [(a, b) for a, b in joint if structure.lines(a) & structure.lines(b)]
    return Dag(structure.outcomes, edges, latents & {end for edge in edges for end in edge}, bidirected=joint)
