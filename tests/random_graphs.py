"""Random causal graphs, and the definitions of the causal terms applied path by path."""

import itertools

import networkx as nx
import numpy as np

import bayesdsl as bd


def random_dag(seed, size=None, density=None):
    rng = np.random.default_rng(seed)
    size = size or rng.integers(3, 8)
    names = [str(name) for name in rng.permutation(["X", "Y", *(f"V{k}" for k in range(size - 2))])]
    if rng.random() < 0.8 and names.index("X") > names.index("Y"):
        names.reverse()
    pairs, density = list(itertools.combinations(names, 2)), density or rng.uniform(0.25, 0.6)
    hidden = [name for name in names if name[0] == "V" and rng.random() < 0.15]
    edges = [pair for pair in pairs if rng.random() < density]
    return bd.Dag(names, edges, hidden, bidirected=[pair for pair in pairs if rng.random() < 0.3 / size])


def subsets(names):
    return [set(chosen) for size in range(len(names) + 1) for chosen in itertools.combinations(sorted(names), size)]


def minimal(sets):
    return sorted(sorted(own) for own in sets if not any(other < own for other in sets))


def proper_paths(network, exposures, outcomes):
    paths = (nx.all_simple_paths(network.to_undirected(), x, y) for x in exposures for y in outcomes)
    return [path for path in itertools.chain(*paths) if not set(path[1:]) & set(exposures)]


def is_open(network, path, given):
    return all(
        given & {here, *nx.descendants(network, here)}
        if network.has_edge(before, here) and network.has_edge(after, here)
        else here not in given
        for before, here, after in zip(path, path[1:], path[2:], strict=False)
    )


def adjustment_criterion(network, exposures, outcomes):
    paths = proper_paths(network, exposures, outcomes)
    on_causal = {name for path in paths if nx.is_path(network, path) for name in path[1:]}
    forbidden = on_causal.union(*(nx.descendants(network, name) for name in on_causal))
    others = [path for path in paths if not nx.is_path(network, path)]
    return lambda given: not given & forbidden and not any(is_open(network, path, given) for path in others)


def linear_system(graph, seed):
    """The vertices, the coefficients of their arrows, and the total effect of each (a row) on each (a column)."""
    rng, vertices = np.random.default_rng(seed), list(graph.network)
    arrows = nx.to_numpy_array(graph.network, vertices)
    slopes = arrows * rng.uniform(0.4, 1, arrows.shape) * rng.choice([-1, 1], arrows.shape)
    return vertices, slopes, np.linalg.inv(np.eye(len(vertices)) - slopes)
