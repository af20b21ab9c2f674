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
