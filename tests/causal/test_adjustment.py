import re

import networkx as nx
import numpy as np
import pytest
from random_graphs import adjustment_criterion, linear_system, minimal, random_dag, subsets

import bayesdsl as bd
from bayesdsl.causal.identification import require_identified
from bayesdsl.errors import holding_warnings


def questions(count):
    for seed in range(count):
        graph = random_dag(seed)
        spare = sorted(graph.observed - {"X", "Y"})
        yield graph, {"X", *spare[: seed % 3 == 1]}, {"Y", *spare[1 : 1 + (seed % 4 == 1)]}


def test_sets_are_the_minimal_ones_that_meet_the_criterion():
    for graph, x, y in questions(300):
        valid = list(filter(adjustment_criterion(graph.network, x, y), subsets(graph.observed - x - y)))
        assert sorted(map(sorted, bd.adjustment_sets(graph, x, y))) == minimal(valid), graph
        for name in sorted(graph.observed - x - y)[:2]:
            with holding_warnings() as said:
                found = bd.adjustment_sets(f"{graph}"[:-1] + f"{name} [adjusted] }}", x, y)
            assert [f"'{name}' marked" in str(warning) for warning in said] == [True] * (bool(valid) and not found)
            assert sorted(map(sorted, found)) == minimal([names for names in valid if name in names]), graph


def test_the_check_refuses_exactly_the_sets_that_fail_and_its_advice_works():
    for graph, x, y in questions(120):
        meets = adjustment_criterion(graph.network, x, y)
        for given in subsets(graph.observed - x - y):
            if meets(given):
                require_identified(graph, x, y, given | x)
                continue
            with pytest.raises(bd.BayesError, match="path") as caught:
                require_identified(graph, x, y, given)
            if caught.value.hint.startswith("no set"):
                assert not bd.adjustment_sets(graph, x, y)
            else:
                assert meets(given ^ set(re.findall(r"'(\w+)'", caught.value.hint)))


def test_adjusting_recovers_the_true_effect():
    errors, unadjusted = [], []
    for seed in range(150):
        graph = random_dag(seed, size=9)
        vertices, slopes, totals = linear_system(graph, seed)
        rows = np.random.default_rng(seed).normal(size=(5000, len(vertices))) @ totals
        x, y = vertices.index("X"), vertices.index("Y")

        def error(names, truth, rows=rows, vertices=vertices, x=x, y=y):
            design = rows[:, [x, *map(vertices.index, names)]]
            inverse = np.linalg.inv(design.T @ design)
            estimates = inverse @ design.T @ rows[:, y]
            return (estimates[0] - truth) / (np.std(rows[:, y] - design @ estimates) * inverse[0, 0] ** 0.5)

        for effect, truth in (("total", totals[x, y]), ("direct", slopes[x, y])):
            sets = bd.adjustment_sets(graph, "X", "Y", effect)
            errors += [error(names, truth) for names in sets]
            unadjusted += [error([], truth)] * any(sets)
    assert len(errors) > 150 and np.abs(errors).max() < 4.5 and 0.8 < np.std(errors) < 1.2
    assert np.median(np.abs(unadjusted)) > 10


def test_direct_sets_are_the_minimal_single_doors():
    for graph, x, y in questions(200):
        cut = nx.restricted_view(graph.network, [], [(a, b) for a in x for b in y])
        allowed = (graph.observed - x - y).difference(*(nx.descendants(graph.network, name) for name in y))
        valid = [given for given in subsets(allowed) if nx.is_d_separator(cut, x, y, given)]
        assert sorted(map(sorted, bd.adjustment_sets(graph, x, y, "direct"))) == minimal(valid), graph


@pytest.mark.parametrize(
    ("graph", "given", "message"),
    [
        ("x <- z -> y", "", "the confounder 'z', so the back-door path x <- z -> y is open; add 'z'"),
        ("x <- a <- u -> y; u [latent]", "", "unobserved confounder 'u', .* x <- a <- u -> y is open; add 'a'"),
        ("x <-> y", "", "confounder of 'x' and 'y' opens the back-door path x <-> y; no set"),
        ("x -> m -> y", "m", "the mediator 'm', which blocks the causal path x -> m -> y; leave out 'm'"),
        ("x -> c <- y", "c", "the collider 'c', which opens the path x -> c <- y; leave out 'c'"),
        ("x <-> c <-> y; c -> d", "d", "'d', a descendant of the collider 'c', which opens the path x <-> c <-> y"),
        ("x -> m -> {y d}", "d", "'d', a descendant of the mediator 'm', by the path x -> m -> d"),
        ("y -> d", "d", "'d', a descendant of the outcome 'y', by the path x -> y -> d"),
        ("age -> y", ["ages"], "no variable 'ages'; did you mean 'age'"),
    ],
)
def test_the_culprit_is_named(graph, given, message):
    with pytest.raises(bd.BayesError, match=message):
        require_identified(f"x -> y; {graph}", ["x"], "y", set(given))


def test_the_marks_are_the_default_question():
    graph = "X [exposure]; Y [outcome]; X <- Z -> Y; X -> M -> Y"
    assert bd.adjustment_sets(graph) == [{"Z"}] and bd.adjustment_sets(graph, effect="direct") == [{"M", "Z"}]
    assert bd.adjustment_sets(graph, outcome="M") == [set()]
    for text, message in [("X -> Y", "no exposure"), ("X [e,o]", "both"), (f"{graph}; M [selected]", "not supported")]:
        with pytest.raises(bd.BayesError, match=message):
            bd.adjustment_sets(text)


def test_a_list_too_long_is_cut_with_a_word():
    graph = "X -> Y;" + "".join(f"X <- A{k} -> B{k} -> Y;" for k in range(19))
    with pytest.warns(bd.BayesWarning, match="cut at 1,000 sets"):
        sets = bd.adjustment_sets(graph, "X", "Y")
    assert len(set(map(frozenset, sets))) == 1000 and {len(names) for names in sets} == {19}
