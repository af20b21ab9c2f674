import itertools

import matplotlib.pyplot as plt
import networkx as nx
import pytest
from random_graphs import is_open, proper_paths, random_dag

import bayesdsl as bd
from bayesdsl.causal.effect_paths import Effect
from bayesdsl.plots.style import drawn


@pytest.fixture(autouse=True)
def closed():
    yield
    plt.close("all")


def arrows(ax, role):
    names = {text.get_bbox_patch(): text.get_text() for text in drawn(ax, "variable")}
    return {names[arrow.patchA] + names[arrow.patchB] for arrow in drawn(ax, role)}


def test_paths_are_marked_as_adjustment_leaves_them():
    graph = "X -> Y; X <- Z -> Y; X <- A -> C <- B -> Y"
    ax = bd.plot_dag(graph, "X", "Y")
    assert (arrows(ax, "causal path"), arrows(ax, "open non-causal path")) == ({"XY"}, {"ZX", "ZY"})
    assert arrows(bd.plot_dag(graph, "X", "Y", ["Z", "C"]), "open non-causal path") == {"AX", "AC", "BC", "BY"}


def test_the_marked_arrows_are_those_of_the_open_paths():
    for seed in range(150):
        graph = random_dag(seed)
        network, given, effect = graph.network, set(graph.nodes[: seed % 3]) - {"X", "Y"}, Effect(graph, "X", "Y")
        expected = {True: set(), False: set()}
        for path in proper_paths(network, "X", "Y"):
            if is_open(network, path, given):
                expected[nx.is_path(network, path)] |= set(map(frozenset, itertools.pairwise(path)))
        assert set(map(frozenset, effect.causal_edges(given))) == expected[True]
        assert set(map(frozenset, effect.biasing_edges(given)[0])) == expected[False]


def test_nothing_overlaps_in_a_graph_of_fifteen():
    ax = bd.plot_dag(random_dag(3, size=15, density=0.2), "X", "Y")
    ax.figure.canvas.draw()
    boxes = [text.get_bbox_patch().get_window_extent() for text in drawn(ax, "variable")]
    boxes.append(ax.get_legend().get_window_extent())
    assert len(boxes) == 16 and not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(ax.figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_positions_are_kept_and_count_downwards():
    ax = bd.plot_dag('A [pos="0,0"]; B [pos="2,1"]; B -> A', ax=plt.subplots()[1])
    (ax_, ay), (bx, by) = (text.get_position() for text in drawn(ax, "variable"))
    assert bx - ax_ == pytest.approx(2 * (ay - by)) and ay > by


@pytest.mark.parametrize("text", ["A", "A <-> B", r'"$\\frac{$" -> B'])
def test_a_notebook_gets_a_picture_and_no_stray_figure(text):
    assert bd.dag(text)._repr_png_()[0][1:4] == b"PNG" and not plt.get_fignums()
