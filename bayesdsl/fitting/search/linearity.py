"""Whether a model is a generalised linear one. Any other needs a wider search for modes."""

from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.transform.gaussian.paths import is_linear_in, paths_of
from bayesdsl.compiler.transform.gaussian.reparameterise import score_products, score_units
from bayesdsl.graph.analysis.affine import is_affine
from bayesdsl.graph.node import Node, ordered

_LINKS = {"exp", "logistic", "ndtr"}
_MONOTONE = {"exp", "sqrt", "mul", "div", "neg", "reshape"}


def is_linear(program: Program) -> bool:
    """Whether the model is a generalised linear one, whose likelihood has a single mode for any given scales."""
    roots: list[Node] = []
    # Effects that are non-centred by hand make a model no less linear.
    units = {unit.factor for unit in score_units(program).values()}
    rules = {term for x in paths_of(program) if is_linear_in(x.members) for v in x.members for term in v.terms}
    for term in (term for term in program.terms if term not in rules):
        if not (term.distribution and term.distribution.family.log_concave and term.value.known):
            return False
        written = (node for node in term.distribution.written if not _is_monotone(node))
        roots += [node.inputs[0] if node.op in _LINKS else node for node in written]
    by_hand = set(score_products(program).values())
    nodes = ordered(roots, lambda node: () if node in by_hand else node.inputs)
    scaled = [node for node in nodes if node.op == "mul" and not units.isdisjoint(node.inputs)]
    sources = {*by_hand, *scaled, *(node for node in nodes if node.op == "input")}
    return is_affine([*roots, *(x for node in scaled for x in node.inputs)], sources)


def _is_monotone(node: Node) -> bool:
    """Whether it is one parameter on another scale, as 1/sqrt(precision) is."""
    while node.size == 1 and node.op in _MONOTONE and len(unknown := [x for x in node.inputs if not x.known]) == 1:
        node = unknown[0]
    return node.size == 1 and not node.inputs
