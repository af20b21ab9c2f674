import pickle
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesdsl as bd

EXPORTED = r"""dag {
bb="-3.1,-2,3.5,2"
"Age at \"entry\"" [adjusted,pos="-1.200,0.5"]
"U (genes)" [latent,pos="0,-1"]
X [exposure,pos="-2,1"]
Y [outcome,pos="2,1"]
"Age at \"entry\"" -> X [pos="-1.5,0.2"]
"U (genes)" -> Y [beta=-.5]
X -> Y
X <-> Y [pos="0,2"]
}"""


def test_what_dagitty_exports(tmp_path):
    age, genes = 'Age at "entry"', "U (genes)"
    edges, marks = [(age, "X"), (genes, "Y"), ("X", "Y")], {"exposures": "X", "outcomes": "Y", "adjusted": [age]}
    (tmp_path / "a.dag").write_text(EXPORTED.replace("\n", "\r\n"), encoding="utf-8-sig", newline="")
    graph = bd.dag(EXPORTED)
    for same in (graph, bd.dag(str(graph)), bd.dag(tmp_path / "a.dag"), pickle.loads(pickle.dumps(graph))):
        assert same == bd.Dag([], edges, [genes], bidirected=[("Y", "X")], **marks)
        assert same.positions[age] == (-1.2, 0.5)


@pytest.mark.parametrize(
    "text",
    ["Z->X Z->Y X->Y", "dag{Y<-Z->X->Y}", "dag G {\n Z -> {X Y} # a comment\n X -> Y;; }", "Z -> {X -> Y}",
     "{Z, X} -> Y; Z → X", "DAG { Y <- {X <- Z} }", "“Z” -> X --> Y <- Z; X -> Y [beta=1e-3, label=a]"],
)  # fmt: skip
def test_spellings(text):
    assert bd.dag(text) == bd.Dag(edges=[("Z", "X"), ("Z", "Y"), ("X", "Y")])


def test_names_that_look_like_something_else():
    assert bd.dag("dag -> {graph 1 x.2 2nd größe bb}; mag").nodes == (
        "1",
        "2nd",
        "bb",
        "dag",
        "graph",
        "größe",
        "mag",
        "x.2",
    )
    assert bd.dag("{A B} [u] C").unobserved == {"A", "B"}


@pytest.mark.parametrize(
    ("line", "carets", "message"),
    [
        ("X -> ; Y", "   ^", "no variable after it"),
        ("X ->", "   ^", "no variable after it"),
        ("; -> Y", "  ^^", "no variable before it"),
        ("X - > Y", "  ^", "write an arrow as"),
        ("X => Y", "   ^", "write an arrow as"),
        ("X -- Y", "  ^^", "a DAG has no edge '--'"),
        ("U [unobservd]", "   ^^^^^^^^^", "did you mean 'unobserved'"),
        ("X -> Y [outcome]", "        ^^^^^^^", r"marks a variable, not an arrow; write ; Y \[outcome\]"),
        ("U [latent; U -> Y", "  ^", "never closed"),
        ("X -> {Y {Z}", "     ^", "never closed"),
        ("X -> Y }", "       ^", "cannot stand here"),
        ('"X -> Y', "^", "quote is never closed"),
        ("X, Z -> Y", " ^", r"\{A B\} -> Y"),
        ("Y ~ X + Z", "  ^", r"\{A B\} -> Y"),
        ("covid-19 -> Y", "     ^", "quotes round a name with a hyphen"),
        ('X [pos="1"]', "       ^^^", "two numbers"),
        ("B -> C -> A", "       ^^", "cycle, A -> B -> C -> A"),
    ],
)
def test_a_mistake_gets_a_line_a_caret_and_a_fix(line, carets, message):
    with pytest.raises(bd.BayesError) as caught:
        bd.dag(f"A -> B\n{line}")
    assert caught.value.line == 2 and caught.value.span.quote() == (line, carets)
    assert re.search(message, caught.value.message)


@pytest.mark.parametrize(
    ("text", "message"),
    [("dag { }", "empty"), ("pag { A -> B }", "not a DAG"), (3, "not a int"), ("dagitty('dag{A}')", "text inside"),
     (" ".join(f"V{k}" for k in range(300)), "limit is 200")],
)  # fmt: skip
def test_other_refusals(text, message):
    with pytest.raises(bd.BayesError, match=message):
        bd.dag(text)


CONFOUNDED = bd.Dag(edges=[("U", "X"), ("U", "Y"), ("X", "Y")], unobserved=["U"])


@pytest.mark.parametrize(
    "text",
    [
        'digraph { U [observed="no"]; X [observed=yes]; U -> X; U -> Y; X -> Y }',
        'digraph "my graph" { U [label="Unobserved Confounders"]; U -> {X Y}; X -> Y }',
        'dag { graph [bb="0,0,1,1"] U [latent=true] X [latent=no] U -> {X Y} X -> Y }',
        "strict digraph { rankdir=LR; node [shape=box]; Edge [color=red]; /* a */ U [hidden=1]; U -> X -> Y <- U }",
        'digraph { subgraph s { label="a"; X -> Y } {rank=same; U [observed=False]} U -> X; Y -> U [dir=back] }',
        'graph[directed 1 node[id "u" label "U" observed "no"] node[id "X" label "X"] node[id "Y" label "Y"]\n'
        'edge[source "u" target "X"] edge[source "u" target "Y"] edge[source "X" target "Y"]]',
    ],
)
def test_what_graphviz_and_dowhy_write(text):
    assert bd.dag(text) == CONFOUNDED


def test_an_arrow_with_two_heads_in_graphviz():
    assert bd.dag("digraph { X -> Y [dir=both, style=dashed] }") == bd.dag("X <-> Y")


def test_graphvizs_keywords_may_name_variables():
    graph = bd.dag('node [exposure] edge [pos="1,2"] node -> edge -> graph [beta=1]')
    assert graph == bd.Dag(edges=[("node", "edge"), ("edge", "graph")], exposures=["node"]) == bd.dag(str(graph))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("X E\nY O\nZ 1\n\nX Y\nZ X Y", "older text"),
        ("X E @0,1\nY O @1,1\n\nX Y @0.5,-1", "older text"),
        ("Z X\nZ Y", "list of pairs"),
        ("graph TD\nX --> Y", "Mermaid"),
        ("absent.dot", "cannot read 'absent.dot'"),
        ('digraph { node [observed="no"]; U; U -> X }', "every node at once"),
        ("digraph { edge [dir=both]; X -> Y }", "every edge at once"),
        ("digraph { X -> Y [dir=none] }", "not an arrow"),
        ("digraph { X -> Y [style=invis] }", "not an arrow"),
        ('digraph { U [observed="partly"] }', "yes or no"),
        ('graph [ node [ id 1 label "X" ] ]', "directed 1"),
        ('graph [ directed 1 node [ id 1 label "X" ] edge [ source 1 target 2 ] ]', "GML"),
    ],
)
def test_text_that_would_be_misread_is_refused(text, message):
    with pytest.raises(bd.BayesError, match=message):
        bd.dag(text)


PIECES = [*'AB{}[];,="\\ \n-1', "->", "<-", "<->", "dag{", "pos", "u", '"a b"', "bb", "pos=1"]


@settings(derandomize=True, deadline=None, max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=9).map("".join))
def test_any_text_is_refused_clearly_or_prints_as_itself(text):
    try:
        graph = bd.dag(text)
    except bd.BayesError as error:
        assert str(error)
    else:
        assert bd.dag(str(graph)) == graph
