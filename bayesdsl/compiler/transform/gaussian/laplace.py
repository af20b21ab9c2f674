"""Gaussian processes under a likelihood that is not normal: sampling them as scores under Laplace's approximation.

Near the processes' mode, the likelihood is like that of some normal pseudo-data. Given those and the other parameters,
the processes are Gaussian, and the engine moves their standard scores under that Gaussian. This is a change of
variables, so poor pseudo-data cost speed and nothing else. With the scores at 0 it is Laplace's approximation itself.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesdsl.compiler.lower.program import Program, Term, Variable
from bayesdsl.compiler.transform.discrete.cutoffs import open_counts
from bayesdsl.compiler.transform.discrete.marginal import continuous
from bayesdsl.compiler.transform.gaussian import conditioning
from bayesdsl.compiler.transform.gaussian.knots import with_densities_rewritten
from bayesdsl.compiler.transform.gaussian.marginal import MOST_BESIDE, Layer, factors_of
from bayesdsl.compiler.transform.gaussian.spectral import LengthRange, Spectral
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.distributions.table import DISTRIBUTIONS
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.backends.plan import Plan, evaluate
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.node import Node, constant, inputs_under, literal, placeholder
from bayesdsl.graph.op import Array
from bayesdsl.graph.substitution import Substitution

# Newton's method takes at most so many steps, tries these shares of each, and ends when one would gain this little.
_STEPS, _SHARES, _SLIGHT_GAIN = 30, 0.5 ** np.arange(12), 0.01
# The pseudo-data say at least this much about every value, as a share of the prior's least precision.
_RIDGE = 0.01


def _shaped(flat: Node, variables: Sequence[Variable]) -> dict[Node, Node]:
    """For each variable's node, its stretch of a flat vector."""
    nodes = [v.node for v in variables]
    return dict(zip(nodes, arrays.split_like(flat, nodes), strict=True))


def _coefficients(program: Program, processes: Sequence[Variable], likelihood: Node) -> list[Variable]:
    """The parameters with which the processes trade off, such as the intercept. A scale is not among them."""
    used, chosen, room = set(inputs_under([likelihood])), list[Variable](), MOST_BESIDE
    for v in sorted(program.variables, key=lambda v: v.node.size):
        lower, upper = v.distribution.range()
        if v.node in used and v not in processes and (lower is None) == (upper is None) and v.node.size <= room:
            chosen, room = [*chosen, v], room - v.node.size
    return chosen


def can_be_scored(program: Program, processes: Sequence[Variable]) -> bool:
    """Whether only lines for data use the processes, and the processes' priors use only continuous parameters."""
    nodes = {v.node for v in processes}
    priors = [node for v in program.variables for node in v.distribution.nodes()]
    priors += [node for term in program.rules for node in term.nodes()]
    settings = set(inputs_under(node for v in processes for node in v.distribution.nodes()))
    is_discrete = any(v.distribution.support.whole and v.node in settings for v in program.variables)
    is_used = nodes <= set(inputs_under(node for term in program.terms for node in term.nodes()))
    return is_used and nodes.isdisjoint(inputs_under(priors)) and not is_discrete and not open_counts(program)


def pseudo_data(program: Program, processes: list[Variable], point: Mapping[str, Array]) -> Layer | None:
    """A normal outcome whose log density has the likelihood's slope and curvature at the processes' mode.

    The other parameters are at the `point`. It is None if the likelihood is not finite there.
    """
    from scipy.linalg import block_diag

    summed = continuous(program)
    likelihood = sum((arrays.sum_over(term.pointwise()) for term in summed.terms), literal(0))
    others, size = _coefficients(summed, processes, likelihood), sum(v.node.size for v in processes)
    values, direction = placeholder(" values", (size,)), placeholder(" direction", (size,))
    likelihood = Substitution(_shaped(values, processes))(likelihood)
    (slope,), sources = gradient(likelihood, [values]), [values, *(v.node for v in others)]
    bends = zip(gradient(arrays.sum_over(slope * direction), sources), sources, strict=True)
    heights, slopes = Plan([likelihood]), Plan([slope])
    hessians = Plan([arrays.end_to_end([arrays.broadcast(bend, source.shape) for bend, source in bends])])
    factors = Plan([x for v in processes for x in factors_of(v)]).over_draws({}, 1, point)
    lower, scores = block_diag(*(x[0] for x in factors)), np.zeros(size)
    for _ in range(_STEPS):
        at = {**point, " values": lower @ scores}
        pull = slopes.over_draws({}, 1, at)[0][0]
        hessian = hessians.over_draws({" direction": np.eye(size)}, size, at)[0]
        if not np.isfinite(pull.sum() + hessian.sum()):
            return None
        # A likelihood with heavy tails bends upwards in places.
        precisions, axes = np.linalg.eigh(-hessian[:, :size])
        design = np.sqrt(np.maximum(precisions, 0) + _RIDGE / np.square(lower).sum())[:, None] * axes.T
        whitened, rise = design @ lower, lower.T @ pull - scores
        step = np.linalg.solve(np.eye(size) + whitened.T @ whitened, rise)
        if step @ rise < _SLIGHT_GAIN:
            break
        tried = scores + _SHARES[:, None] * step
        reached = heights.over_draws({" values": tried @ lower.T}, len(tried), point)[0] - np.square(tried).sum(1) / 2
        scores = tried[np.nan_to_num(reached, nan=-np.inf).argmax()]
    cross, centre = hessian[:, size:], np.concatenate([[], *(np.ravel(point[v.key]) for v in others)])
    columns = np.linalg.solve(design.T, np.column_stack([pull - cross @ centre, cross]))
    columns[:, 0] += design @ at[" values"]
    coefficients, term = arrays.end_to_end([constant([1.0]), *sources[1:]]), program.terms[0]
    designs = np.split(design, np.cumsum([v.node.size for v in processes])[:-1], 1)
    return Layer(program, term, processes, designs, columns, coefficients, literal(1), literal(0), False)


def _by_factorising(layer: Layer, scores: Node) -> tuple[Node, Node]:
    """The values for some scores, and the log of their prior's density with the Jacobian."""
    factors = [factor for block in layer.blocks for factor in factors_of(block)]
    ends = list(itertools.pairwise(np.cumsum([0, *(x.shape[0] for x in factors)]).tolist()))
    design = np.hstack(layer.designs)
    whitened = arrays.concat(
        [arrays.matmul(constant(design[:, a:b]), x) for (a, b), x in zip(ends, factors, strict=True)]
    )
    turned = arrays.transpose(whitened)
    block = conditioning.all_together(arrays.matmul(turned, whitened), arrays.matmul(turned, layer.residual))
    normal = block.at(scores)
    values = arrays.concat([arrays.matmul(x, arrays.part(normal, *end)) for end, x in zip(ends, factors, strict=True)])
    return values, arrays.sum_over(sum(block.log_jacobian, -maths.square(normal) / 2))


def _by_spectra(spectral: Spectral, scores: Node) -> tuple[Node, Node]:
    """The same, with no factorisation at each point."""
    fitted, layer = spectral.fitted_values(scores), spectral.layer
    misfit = arrays.sum_over(maths.square(layer.residual - fitted) - maths.square(scores)) / 2
    return arrays.matmul(constant(np.linalg.inv(layer.designs[0])), fitted), spectral.log_density + misfit


@dataclass(frozen=True)
class Scored:
    """A program whose Gaussian processes are written as standard scores under Laplace's approximation.

    In `program` each process stands for its scores; or, as an approximation, it is left out and they are 0.
    """

    program: Program
    layer: Layer
    # The processes' values as a function of their scores, and the interpolation in that, if it has any.
    values: dict[Node, Node]
    spectral: Spectral | None
    # How many standard normal numbers make one draw of the processes, given one of the program.
    normals: int

    @classmethod
    def of(cls, layer: Layer, spectral: Spectral | None, is_approximate: bool) -> Scored:
        program, processes = layer.program, layer.blocks
        scores = arrays.end_to_end([v.node for v in processes])
        flat, log_density = _by_spectra(spectral, scores) if spectral else _by_factorising(layer, scores)
        values, left_out = _shaped(flat, processes), {v.key for v in processes if is_approximate}
        zeros = Substitution({v.node: constant(np.zeros(v.node.shape)) for v in processes if is_approximate})
        scored = with_densities_rewritten(program, Substitution({node: zeros(value) for node, value in values.items()}))
        # The scores keep a standard normal prior, which tells the search their scale.
        standard = Distribution(DISTRIBUTIONS["dnorm"][0], (literal(0), literal(1)))
        rest = zeros(log_density + arrays.sum_over(maths.square(scores)) / 2)
        variables = [replace(v, distribution=standard) if v.node in values else v for v in scored.variables]
        scored = replace(
            scored,
            variables=[v for v in variables if v.key not in left_out],
            terms=[*scored.terms, Term(layer.term.line, None, literal(0), None, rest, ())],
            parameters={name: value for name, value in program.parameters.items() if name not in left_out},
            reported=[],
            start={name: x for name, x in program.start.items() if name not in {v.key for v in processes}},
        )
        return cls(scored, layer, values, spectral, layer.size if is_approximate else 0)

    def better_range(self, draws: Mapping[str, Array], margin: float) -> dict[str, LengthRange]:
        """A range to try next for the length, if it is interpolated and these draws show the need."""
        return self.spectral.better_range(draws, margin) if self.spectral else {}

    def blocks(self, draws: Mapping[str, Array], normal: Array) -> dict[str, Array]:
        """The processes' values for each draw of the program's variables, and row of standard normal numbers."""
        processes, given = self.layer.blocks, dict(draws)
        if self.normals:
            parts = np.split(normal, np.cumsum([v.node.size for v in processes])[:-1], 1)
            given |= {v.key: x.reshape(-1, *v.node.shape) for v, x in zip(processes, parts, strict=True)}
        values = evaluate(list(self.values.values()), given, len(normal))
        return {v.key: x for v, x in zip(processes, values, strict=True)}
