"""Effects that are non-centred in an unusual way, such as z[g]/sqrt(precision), put back in the centred form."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesdsl.compiler.lower.program import Program, Variable
from bayesdsl.compiler.transform.gaussian.reparameterise import LATENT_FROM, score_products, score_units
from bayesdsl.compiler.transform.standard_form.replacement import replaced, used_in_priors
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.graph import arrays
from bayesdsl.graph.node import Node, constant, inputs_under, literal, ordered
from bayesdsl.graph.op import OPS
from bayesdsl.graph.substitution import Substitution

_KEEP_POSITIVE = {"add", "mul", "div", "sqrt", "square", "pow", "take", "slice", "reshape"}


def with_effects_centred(program: Program) -> Program:
    """The same posterior, with each such vector of scores replaced by its product with its scale."""
    vectors = {v.node: v for v in program.variables if _is_standard(v)}
    if not vectors:
        return program
    for node in (*used_in_priors(program), *(v.node for v in (*score_units(program), *score_products(program)))):
        vectors.pop(node, None)
    uses: dict[Variable, list[tuple[Node, Node, Node]]] = {}
    for node in ordered(node for term in program.terms for node in term.nodes()):
        if (parts := _scores_and_scale(node)) and parts[0] in vectors and _is_positive(parts[1], program):
            uses.setdefault(vectors[parts[0]], []).append((node, *parts[1:]))
    for variable, (use, *others) in uses.items():
        if not others:
            return with_effects_centred(_with_centred(program, variable, *use))
    return program


def _is_standard(variable: Variable) -> bool:
    """Whether it is a long vector with a fixed prior that is centred on 0."""
    law, places = variable.distribution, variable.distribution.family.location_scale
    if variable.node.size < LATENT_FROM or variable.structure or variable.stepping or len(variable.names) > 1:
        return False
    return bool(places and law.is_fixed and not law.is_cut and np.all(law.arguments[places[0]].value == 0))


def _source(node: Node) -> Node:
    """The unknown that the node is a homogeneous linear function of, which may be itself."""
    while node.size > 1 and node.inputs:
        unknown = tuple(position for position, x in enumerate(node.inputs) if not x.known)
        if len(unknown) > 1 or unknown not in OPS[node.op].linear:
            break
        node = node.inputs[unknown[0]]
    return node


def _scores_and_scale(node: Node) -> tuple[Node, Node, Node] | None:
    """For a product or quotient of unknowns: the vector in it, the number that scales that, and the product without."""
    if node.op not in ("mul", "div") or any(x.known for x in node.inputs):
        return None
    first, second = node.inputs
    if node.op == "div":
        return (_source(first), 1 / second, first) if second.size == 1 else None
    for scaled, factor in ((first, second), (second, first)):
        if (scale := _source(factor)).size == 1:
            return _source(scaled), scale, Substitution({scale: constant(np.ones(scale.shape))})(factor) * scaled
    return None


def _is_positive(scale: Node, program: Program) -> bool:
    """Whether it is always above 0, and is made only of small variables."""
    used = set(inputs_under([scale]))
    variables = [v for v in program.variables if v.node in used]
    floors = {v.node: v.distribution.range()[0] for v in variables if not v.structure}
    positive = {node for node, floor in floors.items() if floor is not None and floor.known and floor.value.min() >= 0}
    for node in ordered([scale]):
        inputs = node.inputs[:1] if node.op in ("pow", "take") else node.inputs
        is_kept = node.op in _KEEP_POSITIVE and all(x in positive for x in inputs)
        if is_kept or node.op == "exp" or (node.known and np.all(node.value > 0)):
            positive.add(node)
    return scale in positive and all(v.node.size < LATENT_FROM for v in variables)


def _with_centred(program: Program, variable: Variable, product: Node, scale: Node, unscaled: Node) -> Program:
    """With the scores times the `scale` as the variable."""
    scale, law = arrays.reshape(scale, ()), variable.distribution
    rewrite = Substitution({product: arrays.broadcast(unscaled, product.shape), variable.node: variable.node / scale})
    assert law.family.location_scale
    arguments, (location, spread) = list(law.arguments), law.family.location_scale
    arguments[location], arguments[spread] = literal(0), arguments[spread] * scale
    form = replace(law.form, parameters=law.family.parameters, convert=lambda *given: given)
    return replaced(
        program, variable, Distribution(form, tuple(arguments)), rewrite, _scaled_start(program, variable, scale)
    )


def _scaled_start(program: Program, variable: Variable, scale: Node) -> np.ndarray | None:
    """A start for the scores is multiplied by the scale, if that has a start too."""
    start, name = program.start, variable.key
    given = {v.node: constant(start[v.key]) for v in program.variables if v.key in start}
    at_start = Substitution(given)(scale)
    return start[name] * at_start.value if name in start and at_start.known else None
