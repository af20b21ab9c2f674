"""The pass that keeps the Q of multi_normal_prec sparse, by marking the calls in it that would make a dense matrix."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from bayesdsl.compiler.frontend.calls import match_arguments
from bayesdsl.compiler.frontend.matrices import SPARSE_NAMES, keeps_sparse
from bayesdsl.compiler.library.functions import FUNCTIONS
from bayesdsl.syntax import tree
from bayesdsl.syntax.tree import Call, Expression, Name, Statement


def with_sparse_precisions(statements: Sequence[Statement]) -> Sequence[Statement]:
    """Renames the calls such as diag( ) inside a precision matrix to their sparse versions."""
    laws = [x.right for x in statements if isinstance(x.right, Call) and x.right.function.text == "multi_normal_prec"]
    if not laws:
        return statements
    bodies = {x.left.text: x.right for x in statements if x.operator == "<-" and isinstance(x.left, Name)}
    pending, inside = [match_arguments(law, ["mu", "Q"])["Q"] for law in laws], set[int]()
    for node in pending:
        if isinstance(node, Name) and node.text in bodies:
            pending.append(bodies.pop(node.text))
        elif keeps_sparse(node):
            inside.add(id(node))
            pending += tree.children(node)

    def marked(node: Expression) -> Expression | None:
        if not (isinstance(node, Call) and id(node) in inside and (name := node.function.text) in SPARSE_NAMES):
            return None
        # A mistake in the arguments is reported now, under the name that was written.
        match_arguments(node, FUNCTIONS[name].parameters or (), FUNCTIONS[name].required)
        arguments = tuple(tree.rewritten(x, marked) for x in node.arguments)
        return replace(node, function=replace(node.function, text=SPARSE_NAMES[name]), arguments=arguments)

    return [replace(x, right=tree.rewritten(x.right, marked)) for x in statements]
