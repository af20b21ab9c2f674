"""r2: the share of an outcome's variance that the model explains."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayesdsl.arguments import Seed, generator, name_list
from bayesdsl.compiler.lower.program import Variable
from bayesdsl.compiler.lower.simulate import Simulation
from bayesdsl.compiler.query.expectation import expectation
from bayesdsl.compiler.query.regimens import unmeasured_rows
from bayesdsl.compiler.query.varying import Groups
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.distributions.family import Family
from bayesdsl.errors import BayesError
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, constant, downstream, inputs_under
from bayesdsl.graph.rewrite.rows import select_rows
from bayesdsl.graph.substitution import Substitution
from bayesdsl.posterior.draws import Draws
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.fitted import require_fit
from bayesdsl.posterior.predict.calls import read_question
from bayesdsl.posterior.predict.expected import expected_value, line_weights
from bayesdsl.posterior.predict.query import Query
from bayesdsl.posterior.predict.source import DEFAULT_DRAWS, Source

Array = np.ndarray
_BLOCK_ELEMENTS = 1 << 20
# With no formula for a moment, this many outcomes are simulated for each draw, in all the rows together.
_SIMULATED_VALUES = 10_000


def r2(
    fit: Fit,
    n: int | None = None,
    *,
    vars: str | Iterable[str] | None = None,
    groups: Groups = "fitted",
    seed: Seed = None,
) -> Draws:
    """For each outcome, the variance of its rows' expected values, over that plus the mean variance about them.

    With `groups="average"` it is the marginal R²: only the variance that the average group would have is explained.
    """
    source = Source(require_fit(fit, "r2"), None, n, generator(seed), 4 * DEFAULT_DRAWS)
    fitted, question = Query(source.program), read_question(fit, None, groups, "error")
    if "new" in (question.groups.values() if isinstance(question.groups, Mapping) else [question.groups]):
        raise BayesError("a new group has no fitted rows to explain", hint='for a marginal R², use groups="average"')
    if not (names := list(fitted.outcomes) if vars is None else name_list(vars, "vars", list(fitted.outcomes))):
        raise BayesError("the model has no outcome to explain")
    shares = {}
    for name in names:
        between, within = _variances(fitted, name, source)
        explained = (
            between if question.groups == "fitted" else _variances(Query(source.program, question), name, source)[0]
        )
        if np.isinf(within).mean() > 0.5:
            raise BayesError(f"the distribution of '{name}' has no finite variance, so none of it can be explained")
        shares[name] = np.nan_to_num(explained / (between + within))
    return Draws(shares)


def _covered(query: Query, name: str) -> tuple[Node, Array, Array]:
    """The outcome, the rows that its lines cover, and each of those rows' share."""
    quantity = expected_value(query, name)
    if quantity.node.ndim != 1:
        problem = f"'{name}' is not one number in each row, so it has no variance to explain"
        raise BayesError(problem, quantity.lines[0].span, "name the other outcomes with vars=, or use psis")
    weights = line_weights(query, quantity.lines)
    covered = quantity.covered(query) & ~unmeasured_rows(query.program, name)
    rows = np.flatnonzero(weights := covered * (1.0 if weights is None else weights))
    return quantity.node, rows, weights[rows] / weights.sum()


def _has_variance_formula(law: Distribution) -> bool:
    return law.family.has_variance and not law.is_cut


def _is_fixed_pick(node: Node) -> bool:
    return (node.op == "where" and node.inputs[0].known) or (node.op == "take" and node.inputs[1].known)


def _lines_with_formulas(node: Node, variables: Sequence[Variable], rows: Array, weights: Array) -> list[_Line]:
    """The lines from which the rows are drawn. There are none unless each has a formula for its variance."""
    inputs = set(inputs_under([node]))
    drawn = [v for v in variables if v.node in inputs]
    only_picks = all(_is_fixed_pick(x) for x in downstream([node], inputs) if x.inputs)
    if not (only_picks and len(drawn) == len(inputs) and all(_has_variance_formula(v.distribution) for v in drawn)):
        return []
    # With each value's number in its place, a row tells which value it is.
    ends = np.cumsum([v.node.size for v in drawn])
    runs = zip(drawn, np.split(np.arange(ends[-1]), ends[:-1]), strict=True)
    numbers = {v.node: constant(run.reshape(v.node.shape)) for v, run in runs}
    picked = Substitution(numbers)(node).value[rows].astype(int)
    lines = []
    for v, shares in zip(drawn, np.split(np.bincount(picked, weights, ends[-1]), ends[:-1]), strict=True):
        law, used = v.distribution, np.flatnonzero(shares)
        # The location has no part in the variance, and without it one variance often serves every row.
        location = law.family.location_scale[0] if law.family.location_scale else None
        arguments = [constant(0) if place == location else x for place, x in enumerate(law.arguments)]
        if len(used):
            pairs = zip(arguments, law.family.parameters.values(), strict=True)
            lines.append(_Line(law.family, [_in_rows(x, used, domain.rank) for x, domain in pairs], shares[used]))
    return lines


@dataclass(frozen=True)
class _Line:
    """A line's distribution in the rows that count, and each of those rows' share."""

    family: Family
    arguments: list[Node]
    shares: Array

    def mean_variance(self, values: Iterator[Array]) -> Array:
        """Its part of the mean variance. It takes its arguments from `values`, each as draws by repeats by rows."""
        pairs = zip(self.arguments, self.family.parameters.values(), strict=True)
        cores = [node.shape[node.ndim - domain.rank :] for node, domain in pairs]
        arguments = [x.reshape(*x.shape[:2], -1, *core) for core, x in zip(cores, values, strict=False)]
        variances = self.family.variance_at(*arguments)
        each = np.nan_to_num(variances, nan=np.inf, posinf=np.inf).mean(1)
        return np.asarray(each @ self.shares if each.shape[1] > 1 else each[:, 0] * self.shares.sum())


def _in_rows(node: Node, rows: Array, rank: int = 0) -> Node:
    """Its last `rank` axes make up one value."""
    return select_rows([node], rows)[0] if math.prod(node.shape[: node.ndim - rank]) > len(rows) else node


def _variances(query: Query, name: str, source: Source) -> Array:
    """For each draw, the variance between the rows' expected values, and the mean variance about them."""
    (node, rows, weights), variables, given, count = _covered(query, name), query.variables, source.draws, source.count
    mean = expectation(node, variables)
    if lines := _lines_with_formulas(node, variables, rows, weights):
        nodes = [_in_rows(mean, rows), *(x for line in lines for x in line.arguments)]
    else:
        # About a known mean, the noise of one outcome does not enter twice. A sum of squares alone would lose digits.
        typical = np.nanmean(query.binder.observed.value(query.outcomes[name][0].source).node.value)
        centre = constant(typical) if Simulation([mean], variables).order else mean
        square = expectation(maths.square(node - centre), variables)
        nodes = [_in_rows(x, rows) for x in (mean, arrays.broadcast(centre, node.shape), square)]
    simulation = Simulation(nodes, variables)
    repeats = max(4, _SIMULATED_VALUES // len(rows)) if simulation.order else 1
    # A variance that is found by quadrature takes as much memory as its mean does.
    width = max(node.size, simulation.plan.widest if lines else 0)
    step, parts = max(1, _BLOCK_ELEMENTS // (width * repeats)), []
    for start in range(0, count, step):
        size = min(step, count - start)
        draws = {key: np.repeat(given[key][start : start + step], repeats, 0) for key in simulation.given}
        values = (x.reshape(size, repeats, -1) for x in simulation.run(draws, size * repeats, source.rng))
        means = next(values)
        noise = means.var(1, ddof=1) @ weights / repeats if repeats > 1 else 0
        means = means.mean(1)
        with np.errstate(all="ignore"):
            if lines:
                within = np.sum([line.mean_variance(values) for line in lines], 0)
            else:
                centres, squares = (x.mean(1) for x in values)
                within = (squares - np.square(means - centres)) @ weights + noise
        centred = means - (means @ weights)[:, None]
        parts.append([np.maximum(np.square(centred) @ weights - noise, 0), within])
    return np.concatenate(parts, 1)
