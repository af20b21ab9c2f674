"""Graphs in GML, as DoWhy and networkx write them."""

from __future__ import annotations

from bayesdsl.causal.dags import written
from bayesdsl.errors import ParseError


def as_dot(text: str) -> str:
    """The same graph in Graphviz's text, so that its marks are read in the same way."""
    import networkx as nx

    try:
        network = nx.parse_gml(text)
    except (nx.NetworkXError, TypeError, AttributeError, ValueError) as error:
        raise ParseError(f"cannot read this graph as GML: {error}", hint="write its arrows as in A -> B") from None
    if not network.is_directed():
        raise ParseError("the edges of this GML graph have no direction", hint="add directed 1 after graph [")
    lines = [f"{written(str(cause))} -> {written(str(effect))};" for cause, effect in network.edges()]
    for name, attributes in network.nodes.items():
        marks = {"label": name} | {key: value for key, value in attributes.items() if key != "pos"}
        lines.append(f"{written(str(name))} [{' '.join(f'{key}={written(str(x))}' for key, x in marks.items())}];")
    return "\n".join(["digraph {", *lines, "}"])
