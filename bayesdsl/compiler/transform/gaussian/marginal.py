"""Integrating processes out of a normal outcome, and drawing them afterwards.

The outcome's mean is some rest, plus constant matrices times blocks of unknowns that have normal priors. The rows are
first reduced to the space which those matrices span. There the outcome is normal, with a covariance that is factorised
for each value of the other parameters. If that is dear, `spectral` does with a few eigendecompositions.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesdsl.compiler.library.operators import applies
from bayesdsl.compiler.library.processes import PROCESS
from bayesdsl.compiler.lower.program import Program, Term, Variable
from bayesdsl.compiler.transform.gaussian.block import GaussianBlock
from bayesdsl.compiler.transform.gaussian.factors import DenseFactor
from bayesdsl.compiler.transform.marginal_program import integral_term, terms_using
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.analysis.affine import is_affine
from bayesdsl.graph.backends.plan import Plan
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.node import Node, constant, inputs_under, literal, placeholder
from bayesdsl.graph.op import Array
from bayesdsl.graph.substitution import Substitution

# The most elements of the other blocks that are integrated out, and of the parameters in which a rest is affine.
MOST_BESIDE = 200
# The most elements of the constant matrices, and the most rows if each may have its own noise.
_MOST_ELEMENTS, _MOST_NOISES = 60_000_000, 400
# A column that the earlier ones explain to within this share of its length adds nothing to the span.
_EXPLAINED = 1e-12
_AT_ONCE = 256


def process_variables(program: Program) -> list[Variable]:
    """The values of each gp( ) at its knots, and of any process that is written out."""
    names = program.ir.reach([x.args[2] for x in program.ir.expressions if applies(x, PROCESS)])
    return [variable for variable in program.variables if variable.key in names or variable.is_process]


def _design(node: Node, source: Node, others: Collection[Node]) -> Array:
    """The matrix of a vector that is affine in the source and the others."""
    plan = Plan([node])
    zeros = {x.attr: np.zeros((*x.shape, 1)) for x in others}
    # A large step keeps the offset from rounding the slopes.
    step, matrix = 2.0**40, np.empty((node.size, source.size))
    offset = plan.run(zeros)[0]
    for start in range(0, source.size, _AT_ONCE):
        steps = step * np.eye(source.size, min(_AT_ONCE, source.size - start), -start)
        matrix[:, start : start + _AT_ONCE] = (
            plan.run(zeros | {source.attr: steps.reshape(*source.shape, -1)})[0] - offset
        )
    matrix /= step
    return matrix


def _has_constant_slopes(node: Node, source: Node) -> bool:
    if not is_affine([node], {source}):
        return False
    weights = placeholder("weights", node.shape)
    return inputs_under(gradient(arrays.sum_over(node * weights), [source])) == [weights]


def _without(node: Node, sources: Collection[Node]) -> Node:
    return Substitution({x: constant(np.zeros(x.shape)) for x in sources})(node)


def _span(designs: Sequence[Array]) -> tuple[Array, int]:
    """An orthonormal basis of the columns, and how many of its first vectors span the first design's."""
    from scipy.linalg import qr

    parts: list[Array] = []
    for design in designs:
        lengths = np.linalg.norm(design, axis=0)
        columns = design[:, lengths > 0] / lengths[lengths > 0]
        # The second pass removes the rounding of the first.
        for earlier in 2 * parts:
            columns -= earlier @ (earlier.T @ columns)
        if columns.size and (parts or np.count_nonzero(columns, 1).max() > 1):
            columns, triangle, _ = qr(columns, mode="economic", pivoting=True, check_finite=False)
            columns = columns[:, np.abs(np.diagonal(triangle)) > _EXPLAINED]
            if columns.size:
                for earlier in parts:
                    columns = np.linalg.qr(columns - earlier @ (earlier.T @ columns))[0]
        parts.append(columns)
    return np.hstack(parts), parts[0].shape[1]


@dataclass(frozen=True)
class Layer:
    """A normal outcome in reduced rows: `residual` is the designs times the blocks' departures, plus noise."""

    program: Program
    term: Term
    blocks: list[Variable]
    designs: list[Array]
    # The residual is this matrix times these coefficients.
    columns: Array
    coefficients: Node
    noise: Node
    # The log density of what lies outside the reduced rows, with all the constants.
    outside: Node
    # Whether the first block's design is square above rows of zeros, and can be inverted.
    leads: bool

    @property
    def size(self) -> int:
        return len(self.columns)

    @property
    def residual(self) -> Node:
        return arrays.matmul(constant(self.columns), self.coefficients)

    def program_with(self, log_density: Node) -> Program:
        """The model of the other parameters, given the log density of the reduced rows."""
        program, keys = self.program, {block.key for block in self.blocks}
        term = integral_term([self.term], log_density + self.outside)
        return replace(
            program,
            variables=[v for v in program.variables if v not in self.blocks],
            terms=[term if other is self.term else other for other in program.terms],
            parameters={name: value for name, value in program.parameters.items() if name not in keys},
            reported=[],
            start={name: value for name, value in program.start.items() if name not in keys},
        )


def _is_free_normal(program: Program, variable: Variable) -> bool:
    law, value = variable.distribution, program.parameters.get(variable.key)
    is_whole = value is not None and value.node is variable.node
    return is_whole and law.family.is_normal and not (law.is_cut or variable.structure or variable.after)


def layer_of(program: Program, with_others: bool, most: int) -> Layer | None:
    """Finds the Gaussian processes that can be integrated out of a normal outcome.

    None unless every process is added to the mean of one normal outcome, with at most so many reduced rows.

    `with_others` takes in the other normal unknowns that are, such as the intercept.
    """
    processes = process_variables(program)
    users = terms_using(program, processes)
    if len(users) != 1 or any(v.distribution.support.whole for v in program.variables) or users[0] in program.rules:
        return None
    (term,), law = users, users[0].distribution
    if not law or not (law.family.of_log or law.family).is_normal or law.is_cut or len(term.shape) != 1:
        return None
    (mean, noise), value = law.arguments, maths.log(term.value) if law.family.of_log else term.value
    elsewhere = [node for other in program.terms if other is not term for node in other.nodes()]
    elsewhere += [node for v in program.variables for node in v.distribution.nodes()]
    used = {*inputs_under([value, noise, *elsewhere]), *(v.after.node for v in program.variables if v.after)}
    rows, mean = term.shape[0], arrays.broadcast(mean, term.shape)
    if noise.size > 1 and not noise.known and rows > _MOST_NOISES:
        return None
    if any(v.node in used or not _has_constant_slopes(mean, v.node) for v in processes):
        return None
    blocks, room = sorted(processes, key=lambda v: -v.node.size), MOST_BESIDE if with_others else 0
    for v in sorted(program.variables, key=lambda v: v.node.size):
        if (
            v.node.size <= room
            and _is_free_normal(program, v)
            and v.node not in used
            and _has_constant_slopes(mean, v.node)
        ):
            blocks, room = [*blocks, v], room - v.node.size
    width = sum(v.node.size for v in blocks)
    if rows * width > _MOST_ELEMENTS or min(rows, blocks[0].node.size) > most:
        return None
    layer = _reduced(program, term, blocks, value, mean, noise)
    constants = -(arrays.sum_over(arrays.broadcast(value, term.shape)) if law.family.of_log else literal(0))
    return replace(layer, outside=layer.outside + constants) if layer.size <= most else None


def _reduced(program: Program, term: Term, blocks: list[Variable], value: Node, mean: Node, noise: Node) -> Layer:
    """Projects the outcome's rows onto the space that the blocks' designs span."""
    rows, outside = term.shape[0], constant(-term.shape[0] * math.log(2 * math.pi) / 2)
    if noise.known and noise.size > 1:
        value, mean, outside = value / noise, mean / noise, outside - arrays.sum_over(maths.log(noise))
        noise = literal(1)
    designs = [_design(mean, v.node, inputs_under([mean])) for v in blocks]
    centres = {v.node: arrays.broadcast(v.distribution.arguments[0], v.node.shape) for v in blocks}
    residual = value - Substitution(centres)(mean)
    if noise.size > 1:
        outside += maths.where(arrays.sum_over(noise <= 0) > 0, -math.inf, 0)
        return Layer(program, term, blocks, designs, np.eye(rows), residual, noise, outside, False)
    (basis, first), noise, sources = _span(designs), arrays.reshape(noise, ()), inputs_under([residual])
    if sum(x.size for x in sources) <= MOST_BESIDE and is_affine([residual], sources):
        whole = np.column_stack([_without(residual, sources).value, *(_design(residual, x, sources) for x in sources)])
        coefficients = arrays.end_to_end([constant([1.0]), *sources])
        columns = basis.T @ whole
        beyond = arrays.matmul(constant(np.linalg.qr(whole - basis @ columns, "r")), coefficients)
    else:
        columns, coefficients = np.eye(basis.shape[1]), arrays.matmul(constant(basis.T), residual)
        beyond = residual - arrays.matmul(constant(basis), coefficients)
    outside -= (rows - len(columns)) * maths.log(noise) + arrays.sum_over(maths.square(beyond / noise)) / 2
    designs, leads = [basis.T @ x for x in designs], first == blocks[0].node.size
    return Layer(program, term, blocks, designs, columns, coefficients, noise, outside, leads)


def covariance_of(lower: Node) -> Node:
    """The matrix of which this is a factor. A process's is at hand."""
    if lower.op == "mul" and not lower.inputs[0].shape:
        return maths.square(lower.inputs[0]) * covariance_of(lower.inputs[1])
    return lower.inputs[0] if lower.op == "cholesky" else arrays.matmul(lower, arrays.transpose(lower))


def factors_of(block: Variable) -> list[Node]:
    """For each stretch of its elements in turn, the Cholesky factor of their covariance, or a vector of their sds."""
    scale, size = block.distribution.arguments[1], block.node.size
    if block.distribution.family.is_normal:
        return [arrays.reshape(arrays.broadcast(scale, block.node.shape), (size,))]
    labels = range(size // scale.shape[-1])
    return [arrays.pick(scale, label, 0) if scale.ndim == 3 else scale for label in labels]


class ProcessMarginal:
    """The blocks integrated out by a factorisation at each point. `program` is the model without them."""

    def __init__(self, layer: Layer) -> None:
        self.layer, size = layer, layer.size
        self._factors = [factor for block in layer.blocks for factor in factors_of(block)]
        ends = np.cumsum([factor.shape[0] for factor in self._factors])
        self._covariances = list(
            map(functools.cache(lambda x: covariance_of(x) if x.ndim == 2 else None), self._factors)
        )
        # In these coordinates the first block's design is the identity, so its covariance needs no products.
        self._change, leading = np.eye(size), layer.blocks[0].node.size if layer.leads else 0
        self._change[:leading, :leading] = np.linalg.inv(layer.designs[0][:leading, :leading])
        self._designs = np.split(self._change @ np.hstack(layer.designs), ends[:-1], 1)
        variance = maths.square(layer.noise)
        total = variance * constant(self._change @ self._change.T)
        parts = []
        for end, design, factor, covariance in zip(ends, self._designs, self._factors, self._covariances, strict=True):
            if covariance is None:
                parts.append(arrays.matmul(constant(design) * maths.square(factor), constant(design.T)))
            elif end <= leading:
                parts.append(_padded(covariance, end, size))
            else:
                parts.append(arrays.matmul(arrays.matmul(constant(design), covariance), constant(design.T)))
        known = sum((x for x in parts if x.known), literal(0))
        self._factor = DenseFactor(sum((x for x in parts if not x.known), total + known))
        self._residual = arrays.matmul(constant(self._change @ layer.columns), layer.coefficients)
        # This is the block on the side of the rows, which is the smaller: its precision is the outcome's covariance.
        pull = GaussianBlock.of(self._factor, self._residual)
        log_density = arrays.sum_over(sum(pull.log_jacobian, -maths.square(pull.whitened_mean) / 2))
        self.log_density = log_density + constant(np.linalg.slogdet(self._change)[1])
        self.program = layer.program_with(self.log_density)

    @functools.cached_property
    def _conditional(self) -> Plan:
        """The plan that draws the blocks by Matheron's rule: a draw of the prior, plus the regression on its miss."""
        layer, factors = self.layer, self._factors
        normal = placeholder(" normal", (layer.size + sum(x.shape[0] for x in factors),))
        noise = layer.noise * arrays.part(normal, 0, layer.size)
        miss, start, priors = self._residual - arrays.matmul(constant(self._change), noise), layer.size, []
        for design, factor in zip(self._designs, factors, strict=True):
            scores = arrays.part(normal, start, start + factor.shape[0])
            start += factor.shape[0]
            priors.append(arrays.matmul(factor, scores) if factor.ndim == 2 else factor * scores)
            miss -= arrays.matmul(constant(design), priors[-1])
        pull, parts = GaussianBlock.of(self._factor, miss).mean, []
        for design, factor, covariance, prior in zip(self._designs, factors, self._covariances, priors, strict=True):
            pulled = arrays.matmul(constant(design.T), pull)
            move = maths.square(factor) * pulled if covariance is None else arrays.matmul(covariance, pulled)
            parts.append(prior + move)
        departures = arrays.split_like(arrays.concat(parts), [v.node for v in layer.blocks])
        return Plan([v.distribution.arguments[0] + x for v, x in zip(layer.blocks, departures, strict=True)])

    @property
    def normals(self) -> int:
        """How many standard normal numbers make one draw of the blocks."""
        return self.layer.size + sum(v.node.size for v in self.layer.blocks)

    def better_range(self, draws: Mapping[str, Array], margin: float) -> dict[str, Any]:
        """Gives no range of lengths to try next, since this method is exact for any length."""
        return {}

    def blocks(self, draws: Mapping[str, Array], normal: Array) -> dict[str, Array]:
        """For each draw of the other variables, and row of standard normal numbers, a draw of the blocks."""
        drawn = self._conditional.over_draws({**draws, " normal": normal}, len(normal))
        return {v.key: x for v, x in zip(self.layer.blocks, drawn, strict=True)}


def _padded(matrix: Node, end: int, size: int) -> Node:
    """A square of zeros with the matrix on its diagonal, up to the row `end`."""
    for axis in (0, 1):
        before, after = (arrays.zeros(matrix.shape, axis, x) for x in (end - matrix.shape[axis], size - end))
        matrix = arrays.concat([before, matrix, after], axis)
    return matrix
