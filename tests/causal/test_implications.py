import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from random_graphs import linear_system, minimal, random_dag, subsets
from scipy import stats

import bayesdsl as bd


def test_independencies_are_the_minimal_separators():
    for graph in map(random_dag, range(120)):
        expected = []
        for a, b in itertools.combinations(sorted(graph.observed), 2):
            sets = [
                given for given in subsets(graph.observed - {a, b}) if nx.is_d_separator(graph.network, a, b, given)
            ]
            expected += [(a, b, given) for given in minimal(sets)]
        assert sorted((a, b, sorted(given)) for a, b, given in bd.implied_independencies(graph)) == expected, graph


def test_independencies_print_as_in_dagitty():
    assert repr(bd.implied_independencies("A -> {B C} -> D")) == "A _||_ D | B, C\nB _||_ C | A"


def test_a_cut_list_still_speaks_of_every_pair():
    graph = random_dag(3, size=40, density=0.1)
    with pytest.warns(bd.BayesWarning, match="cut at 1,000"):
        found = bd.implied_independencies(graph, max_results=1000)
    pairs = itertools.combinations(sorted(graph.observed), 2)
    among = set(graph.observed)
    separable = {
        (a, b)
        for a, b in pairs
        if nx.find_minimal_d_separator(graph.network, a, b, restricted=among - {a, b}) is not None
    }
    assert {(a, b) for a, b, _ in found} == separable


def test_partial_correlations():
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"g": rng.choice(list("abc"), 300), "z": rng.normal(1e6, 1, 300)})
    rows["x"] = rng.normal(rows.z + 3 * (rows.g == "b"))
    rows["y"] = rng.normal(rows.x / 2 - 2 * (rows.g == "c"))
    for table in (rows, rows.assign(z=rows.z.mask(rows.index < 20))):
        found = bd.implied_independencies("g -> z; {g z} -> {x y}", table, prob=0.9).loc["x _||_ y | g, z"]
        kept = table.dropna()
        design = np.column_stack([pd.get_dummies(kept.g), kept.z - 1e6]).astype(float)
        r = stats.pearsonr(*(kept[v] - design @ np.linalg.lstsq(design, kept[v])[0] for v in "xy")).statistic
        ends = np.tanh(stats.norm.interval(0.9, np.arctanh(r), (len(kept) - 3 - 3) ** -0.5))
        np.testing.assert_allclose(
            found[["correlation", "5%", "95%", "rows"]].astype(float), [r, *ends, len(kept)], 1e-6
        )
    with pytest.warns(bd.BayesWarning, match="no partial correlation for 'g _"):
        assert bd.implied_independencies("g; z", rows)["correlation"].isna().all()
    with pytest.raises(bd.DataError, match="'w', and the data do not"):
        bd.implied_independencies("w; z", rows)
    assert bd.implied_independencies("x -> y", rows).empty


def test_instruments():
    assert bd.instruments("Z -> X -> M -> Y; X <-> Y", "X", "Y") == [("Z", set())]
    assert repr(bd.instruments("Y <- W -> Z -> X -> Y; X <-> Y", "X", "Y")) == "Z | W"
    assert bd.instruments("Z -> X -> Y; X <-> Y; Z -> Y", "X", "Y") == []


def test_instruments_are_all_found_and_give_the_true_effect():
    count = 0
    for seed in range(200):
        graph = random_dag(seed)
        vertices, _, totals = linear_system(graph, seed)
        covariance, found = totals.T @ totals, dict(bd.instruments(graph, "X", "Y"))

        def works(name, given, vertices=vertices, totals=totals, covariance=covariance):
            z, x, y, *rest = map(vertices.index, [name, "X", "Y", *given])
            partial = covariance[z] - covariance[z, rest] @ np.linalg.solve(
                covariance[np.ix_(rest, rest)], covariance[rest]
            )
            return abs(partial[x]) > 1e-9 and abs(partial[y] / partial[x] - totals[x, y]) < 1e-9

        assert all(works(name, given) for name, given in found.items()), graph
        count += len(found)
        if nx.has_path(graph.network, "X", "Y"):
            spare = graph.observed - {"X", "Y"} - nx.descendants(graph.network, "X")
            for name in spare - set(found):
                ancestors = nx.ancestors(graph.network, "Y") | nx.ancestors(graph.network, name)
                assert not any(works(name, given) for given in subsets(spare & ancestors - {name})), graph
    assert count > 100


def test_equivalent_graphs_are_those_with_the_same_colliders():
    def colliders(graph):
        network = graph.network
        triples = ((a, v, b) for v in network for a, b in itertools.permutations(network.pred[v], 2))
        return {(a, v, b) for a, v, b in triples if b not in nx.all_neighbors(network, a)}

    for graph in (random_dag(seed, size=5) for seed in range(60)):
        turned = itertools.product(*((edge, edge[::-1]) for edge in graph.edges))
        others = (graph.with_edges(edges) for edges in turned if nx.is_directed_acyclic_graph(nx.DiGraph(list(edges))))
        expected, found = {other for other in others if colliders(other) == colliders(graph)}, bd.equivalent_dags(graph)
        assert found[0] == graph and len(found) == len(expected) and set(found) == expected
    with pytest.warns(bd.BayesWarning, match="cut at 5 graphs"):
        assert len(bd.equivalent_dags(random_dag(0, size=40, density=1), max_results=5)) == 5
