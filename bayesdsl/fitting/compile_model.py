"""compile_model: the log posterior itself, for checking by hand or for other samplers."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesdsl.compiler.messages.of_discrete import no_greatest_value, takes_no_value
from bayesdsl.compiler.transform.discrete.cutoffs import Sums, open_counts
from bayesdsl.compiler.transform.discrete.marginal import continuous
from bayesdsl.compiler.transform.lowered import Lowered, Options
from bayesdsl.compiler.transform.natural import natural_log_density
from bayesdsl.compiler.transform.unconstrained import unconstrain
from bayesdsl.engines.density import Density
from bayesdsl.errors import BayesError, listing
from bayesdsl.fitting.marginalise.processes import with_exact_processes
from bayesdsl.fitting.problem import Problem, fitting_problem
from bayesdsl.fitting.search.modes import lowered_density
from bayesdsl.graph.backends.plan import Plan
from bayesdsl.model import ModelLike
from bayesdsl.posterior.predict.given import read_post

_SUM_TOLERANCE = 1e-9


class CompiledModel:
    """A log posterior, on the parameters' own scale and on a flat unconstrained vector."""

    def __init__(self, problem: Problem) -> None:
        self.model, self._whole = problem.model, problem.program
        self._sums = Sums(problem.program) if open_counts(problem.program) else None
        self._program = continuous(self._sums.program if self._sums else problem.program)

    def _sum_far_enough(self, variables: Mapping[str, np.ndarray], count: int) -> None:
        if self._sums and self._sums.extend(variables, count, _SUM_TOLERANCE):
            self._program = continuous(self._sums.program)
            for name in ("_unconstrained", "_natural"):
                vars(self).pop(name, None)

    @functools.cached_property
    def _unconstrained(self) -> tuple[Lowered, Density]:
        return lowered_density(Problem(self.model, self._program), Options())

    @functools.cached_property
    def _natural(self) -> Plan:
        return Plan([natural_log_density(self._program)])

    @property
    def size(self) -> int:
        """The length of the unconstrained vector."""
        return self._unconstrained[0].size

    def _variables(self, values: Mapping[str, Any]) -> tuple[dict[str, np.ndarray], int | None]:
        given, count = read_post(self._whole, values, "values")
        if isinstance(values, dict) and (summed := [name for name in given if name not in self._program.parameters]):
            raise takes_no_value(summed)
        if absent := [name for name in self._program.parameters if name not in given]:
            raise BayesError(f"there is no value for {listing(absent)}")
        filled = {name: np.broadcast_to(x, (count or 1, *x.shape[1:])) for name, x in given.items()}
        return self._program.variable_draws(filled), count

    def _points(self, x: Any) -> np.ndarray:
        try:
            points = np.asarray(x, dtype=float)
        except (TypeError, ValueError):
            points = np.empty(())
        if points.shape[-1:] != (self.size,) or points.ndim > 2:
            raise BayesError(f"x must be a vector of {self.size} numbers, or rows of them")
        return np.atleast_2d(points)

    def log_density(self, values: Mapping[str, Any]) -> Any:
        """Log prior plus log likelihood at a dict of values, with no Jacobian. It is -inf outside their ranges."""
        variables, count = self._variables(values)
        self._sum_far_enough(variables, count or 1)
        result = np.nan_to_num(
            self._natural.over_draws(variables, count or 1)[0], nan=-np.inf, posinf=np.inf, neginf=-np.inf
        )
        return result if count else float(result[0])

    def value_and_grad(self, x: Any) -> tuple[Any, np.ndarray]:
        """The log density of the unconstrained vector, with the Jacobian, and its gradient."""
        if self._sums:
            self._sum_far_enough(self._program.variable_draws(self.constrain(points := self._points(x))), len(points))
        values, slopes = self._unconstrained[1].gradients(self._points(x))
        return (values, slopes) if np.ndim(x) == 2 else (float(values[0]), slopes[0])

    def constrain(self, x: Any) -> dict[str, np.ndarray]:
        """The parameters and reported definitions that an unconstrained vector, or rows of them, stand for."""
        draws = self._unconstrained[0].constrain(self._points(x))
        return draws if np.ndim(x) == 2 else {name: values[0] for name, values in draws.items()}

    def unconstrain(self, values: Mapping[str, Any]) -> np.ndarray:
        """The inverse of `constrain`."""
        variables, count = self._variables(values)
        points = unconstrain(self._unconstrained[0], variables, count or 1)
        if not (inside := np.isfinite(points).all(0)).all():
            raise BayesError(
                f"the value of '{self._unconstrained[0].owner(int(inside.argmin()))[0]}' is outside its range"
            )
        return points if count else points[0]

    def unconstrained_log_density(self, x: Any) -> Any:
        """The value of `value_and_grad` as a function that JAX can trace, differentiate and compile."""
        import jax

        for variable in open_counts(self._whole) if self._sums else ():
            raise no_greatest_value(variable.key, variable.span)
        if jax.dtypes.canonicalize_dtype(np.float64) != np.float64:
            hint = "call jax.config.update('jax_enable_x64', True), or work inside `with jax.enable_x64(True):`"
            raise BayesError("the log density needs 64-bit floats, and JAX has them off", hint=hint)
        x = jax.numpy.asarray(x, np.float64)
        if x.shape != (self.size,):
            raise BayesError(f"x must be a vector of {self.size} numbers, not of the shape {x.shape}")
        return self._traceable(x)

    @functools.cached_property
    def _traceable(self) -> Any:
        import jax

        from bayesdsl.graph.backends.jax_ops import trace

        density = self._unconstrained[1]
        constants = dict(enumerate(density.constants))
        function = jax.custom_jvp(lambda x: trace(density.structure.value, constants | {"x": x})[0])

        # Our own gradient covers what JAX's lacks, such as the beta distribution function in its shapes.
        @function.defjvp
        def _(primals: Any, tangents: Any) -> tuple[Any, Any]:
            value, slope = trace(density.structure.gradient, constants | {"x": primals[0]})
            return value, slope @ tangents[0]

        return jax.jit(function)

    def __repr__(self) -> str:
        return f"<log posterior of {listing(self._program.parameters, 12, quote=False)}>"


def compile_model(model: ModelLike, data: Any = None, *, start: Any = None, constraints: Any = None) -> CompiledModel:
    """Checks a model against its data, and gives its log posterior."""
    return CompiledModel(with_exact_processes(fitting_problem(model, data, start, constraints, prior_allowed=True)))
