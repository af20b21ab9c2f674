"""Integrating out the unknowns that are jointly Gaussian given the rest, and drawing them afterwards.

The log density is a quadratic in them. So their precision is minus the Jacobian of its gradient, and their shift is
that gradient at 0.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping

import numpy as np

from bayesdsl.compiler.ir.dims import Dim
from bayesdsl.compiler.lower.program import Program, Variable
from bayesdsl.compiler.transform.gaussian.block import GaussianBlock
from bayesdsl.compiler.transform.gaussian.sparse_factor import SparsePrecisionFactor
from bayesdsl.compiler.transform.marginal_program import integral_term, marginal_program, terms_using
from bayesdsl.compiler.transform.natural import new_total
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.distributions.table import DISTRIBUTIONS
from bayesdsl.distributions.zero_sum import SumsToZero
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.analysis.affine import is_quadratic
from bayesdsl.graph.backends.plan import Plan, evaluate
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.node import Node, constant, literal, placeholder
from bayesdsl.graph.op import Array
from bayesdsl.graph.sparse.jacobian import jacobian
from bayesdsl.graph.substitution import Substitution

# A pivot that is less than this share of its diagonal entry is mostly rounding. The density is then taken as 0.
_LOST_TO_ROUNDING = 1e-14
# Where the posterior has any mass, the pivots must stay well clear of that.
_LEAST_PIVOT = 1e-12
SCORES = "standard scores"


def _coordinates(variable: Variable) -> tuple[Node, Node]:
    """Free coordinates, and the variable as a linear function of them that keeps lengths."""
    if isinstance(structure := variable.structure, SumsToZero):
        free = placeholder(f"{variable.key} (free)", structure.free_shape(variable.node.shape))
        return free, structure.constrain(free)
    return variable.node, variable.node


class Quadratic:
    """Some variables as one block. `rest` is the program of the others, each of which it reports under its key.

    Terms that are not Gaussian in the block keep it from being integrated out. `rest` then has its standard scores
    given all the other terms, under the key `SCORES`. It raises `Intractable` if the precision is too large.
    """

    def __init__(self, program: Program, variables: Collection[Variable]) -> None:
        self.variables, nodes = list(variables), {v.node for v in variables}
        self._free, self._values = zip(*map(_coordinates, variables), strict=True)
        terms, total = terms_using(program, variables), new_total()
        gaussian = [term for term in terms if is_quadratic(term.density(), nodes)]
        for variable in variables:
            total.add(variable.distribution.log_density(variable.node, inside=True), variable.batch_shape)
        for term in gaussian:
            total.add(term.density(), term.shape, merge=True)
        joint = Substitution({v.node: x for v, x in zip(variables, self._values, strict=True)})(total.node())
        slope = arrays.end_to_end(gradient(joint, self._free))
        self.size, self.is_integrated_out = slope.size, gaussian == terms
        self._factor = SparsePrecisionFactor(jacobian(-slope, self._free), [x.size for x in self._free])
        block = GaussianBlock.of(self._factor, self._with(constant(np.zeros(self.size)))(slope))
        integral = block.log_integral(lambda x: self._with(x)(joint))
        is_sound = arrays.sum_over(self._factor.unexplained > _LOST_TO_ROUNDING) >= self.size
        self.work = Plan([integral]).work

        scores = placeholder(SCORES, (self.size,))
        self._drawn = list(map(self._with(block.at(scores)), self._values))
        in_scores = Substitution({v.node: x for v, x in zip(variables, self._drawn, strict=True)})
        kept = [term.rewritten(in_scores) for term in program.terms if term not in gaussian]
        others = [v for v in program.variables if v not in variables]
        if not self.is_integrated_out:
            normal = Distribution(DISTRIBUTIONS["dnorm"][0], (literal(0), literal(1)))
            others.append(Variable(scores, (Dim(self.size),), normal, self.variables[0].span, (SCORES,)))
        marginal = integral_term(gaussian, maths.where(is_sound, integral, -math.inf))
        self.rest = marginal_program(program, others, [*kept, marginal])

    def _with(self, vector: Node) -> Substitution:
        return Substitution(dict(zip(self._free, arrays.split_like(vector, self._free), strict=True)))

    def draws(self, others: Mapping[str, Array], count: int, rng: np.random.Generator) -> dict[str, Array] | None:
        """A draw of each of its variables for each draw of the others, by key. None if rounding may matter."""
        scores = rng.standard_normal((count, self.size)) if self.is_integrated_out else others[SCORES]
        pivots, *values = evaluate([self._factor.unexplained, *self._drawn], {**others, SCORES: scores}, count)
        return {v.key: x for v, x in zip(self.variables, values, strict=True)} if pivots.min() >= _LEAST_PIVOT else None

    def is_accurate(self, others: Mapping[str, Array], count: int) -> bool:
        """Whether enough digits are left in the factor, at each draw of the other variables."""
        return bool(evaluate([self._factor.unexplained], others, count)[0].min() >= _LEAST_PIVOT)
