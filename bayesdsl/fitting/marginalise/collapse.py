"""Which of a model's unknowns `fit` integrates out, and whether it tries that before or after sampling them."""

from __future__ import annotations

import contextlib
import functools
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bayesdsl import switches
from bayesdsl.compiler.lower.program import Program, Variable
from bayesdsl.compiler.transform.conjugate import ConjugatePair, conjugate_variable
from bayesdsl.compiler.transform.gaussian.first_steps import with_first_steps_apart
from bayesdsl.compiler.transform.gaussian.membership import gaussian_variables, measured_variables
from bayesdsl.compiler.transform.gaussian.reparameterise import products
from bayesdsl.engines import tuning
from bayesdsl.engines.density import Array
from bayesdsl.fitting.search.effects import why_not_plain
from bayesdsl.fitting.search.modes import prior_starts
from bayesdsl.fitting.search.weighing import Exploration
from bayesdsl.posterior.representations import Sample

if TYPE_CHECKING:
    from bayesdsl.compiler.transform.gaussian.quadratic import Quadratic


class Collapse(ABC):
    """A smaller or plainer posterior to sample, from whose draws those of the whole program follow."""

    # What was done, for `Fit.reason`.
    description: str

    def __init__(self, program: Program) -> None:
        self._program = program

    @property
    def comes_first(self) -> bool:
        """Whether it is likely to be quicker than sampling the program as it is."""
        return True

    @property
    @abstractmethod
    def rest(self) -> Program | None:
        """The program to sample; None if it would be too dear."""

    def suits(self, explored: Exploration) -> bool:
        """Whether the search of the rest shows it to be worth sampling."""
        return True

    @abstractmethod
    def _draws(self, others: Mapping[str, Array], count: int, rng: np.random.Generator) -> dict[str, Array] | None:
        """The variables that the rest lacks, for each draw of the rest."""

    def completed(self, sample: Sample, rng: np.random.Generator) -> Sample | None:
        """The sample of the whole program, from one of the rest; or None if rounding may have shaped it."""
        if not (drawn := self._draws(sample.draws, sample.size, rng)):
            return None
        # No draw of importance sampling can diverge, but a program that fits a multilevel model may well ask.
        statistics = sample.statistics or {"diverging": np.zeros((sample.chains, sample.size // sample.chains))}
        draws = self._program.named_draws(sample.draws | drawn, sample.size)
        return replace(sample, draws=draws, statistics=statistics)


class _OfConjugatePair(Collapse):
    def __init__(self, program: Program, variable: Variable) -> None:
        super().__init__(program)
        self._pair, self.description = ConjugatePair(program, variable), f"'{variable.name}' was integrated out"

    @property
    def rest(self) -> Program:
        return self._pair.rest

    def _draws(self, others: Mapping[str, Array], count: int, rng: np.random.Generator) -> dict[str, Array]:
        return self._pair.draws(others, count, rng)


class _OfGaussianBlock(Collapse):
    description = "the Gaussian effects were integrated out"

    def __init__(self, program: Program, variables: list[Variable], is_tied: bool) -> None:
        super().__init__(program)
        self._variables, self._is_tied = variables, is_tied

    @functools.cached_property
    def _block(self) -> Quadratic | None:
        # SciPy's sparse arrays are slow to import, and most models do not need them.
        from bayesdsl.compiler.transform.gaussian.quadratic import Quadratic
        from bayesdsl.graph.sparse.jacobian import Intractable

        with contextlib.suppress(Intractable):
            return Quadratic(self._program, self._variables)
        return None

    @property
    def rest(self) -> Program | None:
        return self._block.rest if self._block and self._block.work <= tuning.DEAREST_COLLAPSE else None

    @property
    def comes_first(self) -> bool:
        is_small = self._program.size < tuning.CHEAP_COLLAPSE / tuning.LEAST_WORK_OF_AN_EFFECT
        return self._is_tied or bool(is_small and self._block and self._block.work <= tuning.CHEAP_COLLAPSE)

    def suits(self, explored: Exploration) -> bool:
        """The factor must be accurate wherever each parameter's prior reaches, or the search may have lost a mode."""
        assert self._block
        lowered, centre = explored.lowered, explored.origin.point
        scattered = prior_starts(lowered, explored.density).scattered[: tuning.PIVOT_TRIALS]
        is_moved = ((~self._scores(explored)).nonzero()[0][:, None] == np.arange(lowered.size))[:, None]
        points = np.vstack([centre, np.where(is_moved, scattered, centre).reshape(-1, lowered.size)])
        return self._block.is_accurate(lowered.constrain(points), len(points))

    def _scores(self, explored: Exploration) -> Array:
        """Which coordinates of the rest are the block's standard scores."""
        is_score, keys = np.zeros(explored.lowered.size, bool), {v.key for v in self._program.variables}
        for variable, places in explored.lowered.places.items():
            is_score[places] = variable.key not in keys
        return is_score

    def _draws(self, others: Mapping[str, Array], count: int, rng: np.random.Generator) -> dict[str, Array] | None:
        assert self._block
        return self._block.draws(others, count, rng)


class _OfMeasurements(_OfGaussianBlock):
    """The block is Gaussian but for some terms that say less about it, so its scores are nearly standard normal."""

    description = "the measured unknowns were sampled as standard scores given their measurements"

    @property
    def rest(self) -> Program | None:
        block = self._block
        return block.rest if block and block.work <= tuning.MOST_WORK_OF_A_SCORE * block.size else None

    def suits(self, explored: Exploration) -> bool:
        scores = explored.origin.curvature.typical_offsets()[:, self._scores(explored)]
        return bool(np.median(scores.std(0)) > tuning.NARROWEST_SCORES) and super().suits(explored)


def collapse_of(whole: Program) -> Collapse | None:
    """Chooses which unknowns to integrate out; None if there are none worth it."""
    if not switches.enabled("collapse"):
        return None
    if variable := conjugate_variable(whole):
        return _OfConjugatePair(whole, variable)
    if not (why_not_plain(whole) or _has_missing_cells(whole)):
        return None
    program = with_first_steps_apart(whole)
    if _leaves_few(program, variables := gaussian_variables(program, program.terms)):
        keys = {v.key for v in variables}
        return _OfGaussianBlock(program, variables, any(_is_tied(v) for v in whole.variables if v.key in keys))
    measured = measured_variables(program)
    return _OfMeasurements(program, measured, is_tied=True) if _leaves_few(program, measured) else None


def _has_missing_cells(program: Program) -> bool:
    """Whether a multivariate normal outcome has unknown cells, which are then tied to its covariance."""
    return any(
        term.distribution and term.distribution.family.is_multi_normal and not term.value.known
        for term in program.terms
    )


def _leaves_few(program: Program, variables: list[Variable]) -> bool:
    """Whether these variables are many, and the others so few that a search can cover them."""
    others = [v for v in program.variables if v not in variables]
    left = sum(v.node.size for v in others)
    if not variables or not 0 < left <= min(tuning.MOST_LEFT, program.size - left + tuning.MOST_TIED):
        return False
    # Loadings can change sign together, and only the search of the whole model looks for such mirror images.
    multiplying = {v for factors in products(program) for v in factors if v in others}
    return sum(v.node.size for v in multiplying if v.distribution.range()[0] is None) <= 1


def _is_tied(variable: Variable) -> bool:
    """Whether it is a sequence, a long correlated vector, or the many slopes of a regression."""
    is_vector = variable.distribution.support.rank or variable.stepping
    is_listed = len(variable.axes) == 1 and variable.axes[0].kind != "labels"
    return bool(is_vector or is_listed) and max(variable.node.shape[-1:], default=0) > tuning.MOST_TIED
