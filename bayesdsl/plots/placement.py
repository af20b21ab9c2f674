"""Where a graph's variables go on the page, in inches, and how far its arrows bend to miss them."""

from __future__ import annotations

import itertools

import networkx as nx
import numpy as np

from bayesdsl.causal.dags import Dag

_BENDS = np.array([0, 0.12, -0.12, 0.2, -0.2, 0.3, -0.3, 0.4, -0.4, 0.55, -0.55])
# The search stops after comparing this many pairs of edges, so that a dense graph is drawn as soon as a sparse one.
_EFFORT = 25_000_000
_MOST_TRIES = 2500


def place(graph: Dag, radii: np.ndarray) -> np.ndarray:
    """The centre of each variable's label, whose half width and half height are `radii`."""
    if set(graph.positions) >= set(graph.nodes):
        # dagitty counts downwards.
        points = np.array([graph.positions[name] for name in graph.nodes]) * [1, -1]
        if len(np.unique(points, axis=0)) == len(points):
            return _scaled(points, radii)
    columns = _columns(graph)
    halves = np.array([radii[columns == column, 0].max(initial=0) for column in range(columns.max() + 1)])
    x = (np.cumsum(2 * halves + 0.7) - halves)[columns]
    return _arranged(x, radii, _ends(graph, graph.edges + graph.bidirected))


def _ends(graph: Dag, edges: tuple[tuple[str, str], ...]) -> np.ndarray:
    return np.array([[graph.nodes.index(name) for name in edge] for edge in edges], int).reshape(-1, 2)


def _scaled(points: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """The user's own arrangement, as large as it must be for the labels to stand apart."""
    points = points / (np.ptp(points, axis=0).max() or 1)
    pairs = itertools.combinations(range(len(points)), 2)
    room = [np.linalg.norm((points[i] - points[j]) / (radii[i] + radii[j] + 0.45)) for i, j in pairs]
    return np.asarray(points * np.clip(1 / min(room, default=1), 2.5, 12))


def _columns(graph: Dag) -> np.ndarray:
    """Causes stand to the left of their effects, and no further left than they need."""
    network = nx.DiGraph(graph.edges)
    column = {name: k for k, names in enumerate(nx.topological_generations(network)) for name in names}
    for name in sorted(column, key=column.__getitem__, reverse=True):
        if network.out_degree(name) > network.in_degree(name):
            column[name] = min(column[effect] for effect in network.succ[name]) - 1
    return np.array([column.get(name, 0) for name in graph.nodes])


def _arranged(x: np.ndarray, radii: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Anneals the heights, towards short arrows that cross neither a label nor each other."""
    count, rng = len(x), np.random.default_rng(0)
    half_row = radii[:, 1].max() + 0.15 + 1 / (count + 1)
    rows = np.array([2 * np.sum(x[:k] == x[k]) - np.sum(x == x[k]) for k in range(count)])
    apart = (ends[:, None, :, None] != ends[None, :, None, :]).all((2, 3))
    passes = (ends[:, :, None] != np.arange(count)).all(1)
    stacked = np.triu(x[:, None] == x, 1)

    def cost(rows: np.ndarray) -> float:
        if (stacked & (np.abs(rows[:, None] - rows) < 2)).any():
            return np.inf
        points = x + 1j * half_row * rows
        start, along = points[ends[:, 0]], np.diff(points[ends])[:, 0]
        # Each variable as each edge sees it: the edge runs from 0 to 1, and the imaginary part is to its side.
        seen = (points - start[:, None]) / along[:, None]
        beside = passes & (seen.real > 0) & (seen.real < 1)
        hits = np.maximum(1 - np.abs(seen.imag * np.abs(along)[:, None]) / (radii.mean(1) + 0.12), 0)[beside].sum()
        straddles = seen.imag[:, ends[:, 0]] * seen.imag[:, ends[:, 1]] < 0
        crossings = np.count_nonzero(straddles & straddles.T & apart) / 2
        return float(4 * hits + crossings + 0.25 * np.square(along.imag).sum() + 0.1 * np.ptp(rows))

    tries = min(_MOST_TRIES, 12 * count**2, _EFFORT // (len(ends) * (len(ends) + count) + 1))
    best = now = cost(rows), rows
    for heat in np.geomspace(1.5, 0.02, tries):
        trial, moved = now[1].copy(), rng.integers(count)
        trial[moved] += rng.choice([-4, -3, -2, -1, -1, 1, 1, 2, 3, 4])
        # Whatever was in the way takes the place that is left free.
        trial[(x == x[moved]) & (np.abs(trial - trial[moved]) < 2) & (np.arange(count) != moved)] = now[1][moved]
        if (value := cost(trial)) < now[0] + heat * rng.exponential():
            now = value, trial
            best = min(best, now, key=lambda state: state[0])
    return np.column_stack([x, half_row * best[1]])


def arc(points: np.ndarray, radii: np.ndarray, ends: tuple[int, int], curved: bool) -> tuple[float, np.ndarray]:
    """The least bend, as Matplotlib's "arc3" takes it, that keeps an edge off the other labels; and points on it."""
    (start, end), share = points[list(ends)], np.linspace(0, 1, 41)[:, None]
    bends = _BENDS[5:] if curved else _BENDS
    sideways = np.array([1, -1]) * (end - start)[::-1]
    curves = start + share * (end - start) + 2 * share * (1 - share) * bends[:, None, None] * sideways
    others = np.delete(np.arange(len(points)), ends)
    distances = np.linalg.norm((curves[:, :, None] - points[others]) / (radii[others] + 0.07), axis=-1).min(1)
    chosen = (np.maximum(1.1 - distances, 0).sum(1) + 0.05 * np.abs(bends)).argmin()
    return float(bends[chosen]), curves[chosen]
