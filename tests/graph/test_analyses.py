"""What is read off a graph: its cycles, whether it is affine, and which elements depend on which."""

import networkx as nx
import numpy as np
import pytest
from test_graph import CASES, over

from bayesdsl.graph import arrays, maths
from bayesdsl.graph.analysis.affine import is_affine
from bayesdsl.graph.analysis.cycles import cycles
from bayesdsl.graph.analysis.dependence import NOTHING, Dependence, DependenceSets, TooManyDependencies, copied_elements
from bayesdsl.graph.backends.plan import evaluate
from bayesdsl.graph.node import constant, placeholder

X, A = placeholder("x", (4,)), placeholder("a", (2, 4))


def test_cycles_are_the_strongly_connected_components():
    rng = np.random.default_rng(0)
    for _ in range(200):
        network = nx.from_numpy_array(rng.random((12, 12)) < rng.uniform(0, 0.25), create_using=nx.DiGraph)
        items = rng.permutation(12)[:10].tolist()
        parts = {x: part for part in nx.strongly_connected_components(network.subgraph(items)) for x in part}
        expected = [
            (x, [y for y in items if y in parts[x]]) for x in items if len(parts[x]) > 1 or network.has_edge(x, x)
        ]
        assert list(cycles(items, network.predecessors).items()) == expected


def test_a_long_cycle_needs_no_recursion():
    assert cycles(range(50_000), lambda k: [(k + 1) % 50_000])[7] == list(range(50_000))


def test_affinity_is_seen_through_moves_sums_and_held_factors():
    moved = arrays.concat([arrays.part(X, 0, 2), constant([1]), arrays.take(X, np.array([3]))])
    root = arrays.sum_over(arrays.reshape(arrays.matmul(maths.exp(A), moved), (1, 2)), 1) / 3
    assert is_affine([root], {X}) and not is_affine([root], {A})
    assert not is_affine([arrays.matmul(A, X)], {X, A})
    assert not any(is_affine([x], {X}) for x in (X * X, 1 / X, maths.where(X, 1, 2), arrays.take(constant([1, 2]), X)))


@over(CASES)
def test_what_is_called_affine_is_so(case):
    (nodes, output), draws = case.graph(), case.draws()
    for node in (node for node in nodes if is_affine([output], {node})):
        line, held = draws[node.attr], {place: x[:1].repeat(3, 0) for place, x in draws.items()}
        first, middle, last = evaluate([output], held | {node.attr: np.linspace(line[0], line[1], 3)}, 3)[0]
        np.testing.assert_allclose(middle, (first + last) / 2, atol=1e-10)


@over([case for case in CASES if case.name != "matmul large"])
def test_no_dependence_is_missed(case):
    (nodes, output), draws = case.graph(), case.draws(1)
    for node in nodes:
        numbers, dependence = np.arange(node.size), Dependence(node)
        points = {place: x.repeat(node.size + 1, 0) for place, x in draws.items()}
        points[node.attr] += 0.01 * np.eye(node.size + 1, node.size, -1).reshape(-1, *node.shape)
        plain, *moved = evaluate([output], points, node.size + 1)[0]
        changed, single = np.abs(np.array(moved) - plain) > 1e-12, dependence.element_of(output)
        assert all(dependence.entangled[k] or np.all(single[changed[k]] == k) for k in numbers)
        try:
            sets = DependenceSets({node: numbers.reshape(node.shape)}).of(output)
        except TooManyDependencies:
            continue
        assert all(np.all((sets == k).any(-1)[changed[k]]) for k in numbers)


@pytest.mark.parametrize("missing", [9, np.nan])
def test_only_a_mere_copy_counts_as_one(missing):
    root = arrays.concat([arrays.take(X, np.array([2, missing])), arrays.part(2 * X, 0, 1), arrays.part(X, 3, 4)])
    assert copied_elements(root, X).tolist() == [2, NOTHING, NOTHING, 3]
