"""What a fit holds. `Fit` adds the ways to show, save and export it."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Self, TypeVar

import numpy as np

from bayesdsl.arguments import check_answer_size
from bayesdsl.compiler.frontend.checks.values import counts_at_their_bounds
from bayesdsl.compiler.frontend.user_defined.definitions import defines_densities
from bayesdsl.compiler.ir.dims import name_of
from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.transform.solver_checks import check_solver, has_equations
from bayesdsl.data.columns import Column
from bayesdsl.errors import BayesError, BayesWarning, Span, counted, warn
from bayesdsl.model import Model
from bayesdsl.posterior.outputs import Outputs
from bayesdsl.posterior.pointwise import total_log_likelihood
from bayesdsl.posterior.representations import Lattice, Posterior, Sample

if TYPE_CHECKING:
    import pandas as pd

_TITLES = {
    "quap": "Quadratic approximation",
    "importance": "Importance sampling",
    "collapsed": "Importance sampling with Gaussian effects integrated out",
    "hmc": "Hamiltonian Monte Carlo",
    "nuts": "NUTS",
    "exact": "Exact draws",
    "grid": "Grid approximation",
}


class Fitted:
    """A posterior, with the model and the data behind it.

    `method` is "quap", "importance", "collapsed", "hmc", "nuts", "exact" or "grid"; `reason` says why `fit` chose it;
    `warnings` are those given while fitting.
    """

    # Why it has no program, if it is a saved fit that has none.
    refusal = ""

    def __init__(self, model: Model, program: Program, posterior: Posterior, method: str, reason: str = "") -> None:
        self.model, self.program, self.posterior, self.method, self.reason = model, program, posterior, method, reason
        self.warnings: list[BayesWarning] = []

    @property
    def program(self) -> Program:
        """The compiled model. Summaries of the posterior read `outputs`, and so do without it."""
        if self.outputs.program is None:
            raise NotInThisFit(self.refusal, hint="its draws and summaries are as they were saved; fit the model again")
        return self.outputs.program

    @program.setter
    def program(self, program: Program) -> None:
        self.outputs = Outputs.of(program)

    @property
    def columns(self) -> Mapping[str, Column]:
        return self.program.table

    @property
    def coef(self) -> pd.Series:
        """The posterior mean of each element, which for `quap` is the mode."""
        import pandas as pd

        return pd.Series(self.posterior.mean(self.outputs), self.outputs.free_elements(), name="mean", copy=True)

    @property
    def vcov(self) -> pd.DataFrame:
        """The posterior covariance matrix of the elements of `coef`."""
        import pandas as pd

        names = self.outputs.free_elements()
        if len(names) > 10_000:
            raise BayesError(
                f"the covariance of {len(names):,} elements is too large",
                hint="use numpy.cov on the draws that you need",
            )
        return pd.DataFrame(self.posterior.covariance(self.outputs), names, names)

    @functools.cached_property
    def log_likelihood(self) -> float:
        """The log likelihood of all the observed lines at `coef`.

        Discrete unknowns are summed out, except on a grid.
        """
        means = self.outputs.unflatten(self.posterior.mean(self.outputs)[None])
        return float(total_log_likelihood(self.program, means, summed=self.method != "grid")[0])

    @property
    def data(self) -> dict[str, np.ndarray]:
        """The columns that the model uses."""
        return {name: column.plain().copy() for name, column in self.columns.items()}

    @property
    def table(self) -> pd.DataFrame:
        """For a grid: its points, and the weight of each."""
        import pandas as pd

        if not isinstance(self.posterior, Lattice):
            raise NotInThisFit("only a grid has a table of points", hint="use extract_samples(fit).to_frame()")
        names = self.outputs.free_elements()
        table = pd.DataFrame(self.posterior.points(np.arange(self.posterior.weights.size)), columns=names)
        table.insert(len(names), "weight_" if "weight" in names else "weight", self.posterior.weights.ravel())
        return table

    @property
    def convergence(self) -> pd.DataFrame:
        """For draws: the rank-normalised R-hat, and the bulk and tail effective sample sizes, of every element."""
        import pandas as pd

        if not isinstance(self.posterior, Sample):
            raise NotInThisFit(f"a fit by {self.method} has no chains", hint="use fit( ) or ulam( )")
        sample, outputs = self.posterior, self.outputs
        parts = [sample.examine(sample.by_chain([name])[..., outputs.chosen(name)]) for name in outputs.free]
        table = np.hstack(parts).T
        return pd.DataFrame(table, self.coef.index, ["rhat", "ess_bulk", "ess_tail"])

    def announced(self) -> Self:
        """This fit, once its warnings have been given."""

        def some_draws() -> dict[str, np.ndarray]:
            return self.draws(min(self.default_draws(1000), 4000), np.random.default_rng(0))

        if has_equations(self.program):
            check_solver(self.program, some_draws())
        self.warnings += counts_at_their_bounds(self.program, some_draws)
        if defines_densities(self.model.statements):
            from bayesdsl.compiler.frontend.checks.user_densities import check_at_posterior

            self.warnings += check_at_posterior(self.program, some_draws())
        for warning in self.warnings:
            warn(warning)
        return self

    def elements(self, name: str) -> list[str]:
        return self.outputs.elements(name)

    def span_of(self, element: str) -> Span:
        """Where in the model an element's parameter has its prior."""
        outputs = self.program.outputs
        return outputs[name_of(element, outputs)].span

    def draws(self, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """So many draws of the parameters and the reported definitions, by name."""
        check_answer_size(count, self.outputs.draw_size, "with n=")
        return self.posterior.draw(self.outputs, count, rng)

    def default_draws(self, otherwise: int) -> int:
        """How many draws to use when the caller does not say.

        A sampled fit gives all its draws unless asked for another number.
        """
        posterior = self.posterior
        return int(posterior.settings.get("n", posterior.size)) if isinstance(posterior, Sample) else otherwise

    @property
    def heading(self) -> str:
        """The method, its size, and why it was chosen."""
        heading, posterior = _TITLES[self.method], self.posterior
        if isinstance(posterior, Sample):
            chains = f"{counted(posterior.chains, 'chain')} of {counted(posterior.size // posterior.chains, 'draw')}"
            heading += f", {counted(posterior.size, 'draw') if 'ess' in posterior.settings else chains}"
        elif isinstance(posterior, Lattice):
            heading += f", {counted(posterior.weights.size, 'point')}"
        return f"{heading} ({self.reason})" if self.reason else heading


class NotInThisFit(BayesError, AttributeError):
    """What a fit cannot give. It is an AttributeError too, so that hasattr and tab completion work."""


AnyFit = TypeVar("AnyFit")


def require_fit(fit: AnyFit, function: str) -> AnyFit:
    if not isinstance(fit, Fitted):
        raise BayesError(f"{function} needs a fit, not a {type(fit).__name__}", hint="make one with fit(model, data)")
    return fit
