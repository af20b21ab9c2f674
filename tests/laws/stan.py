"""Holds the export to its law: at any point, Stan's log density and ours differ by the same constant.

The points are chosen on Stan's unconstrained scale. A twin of the program with an empty model block gives their values
under our names, and its log density is the Jacobian, so that Stan's transforms need not be the same as ours.
"""

import re
import warnings
from dataclasses import dataclass

import numpy as np
import stanli

import bayesdsl as bd
from bayesdsl.compiler.export.program import export
from bayesdsl.fitting.compile_model import CompiledModel
from bayesdsl.fitting.marginalise.processes import with_exact_processes
from bayesdsl.fitting.problem import fitting_problem
from bayesdsl.graph.arrays import broadcast
from bayesdsl.graph.backends.plan import evaluate
from laws.variants import variants

# Of a difference, as a share of the log density. A differential equation's solver is the least exact part.
TOLERANCE = 1e-6
POINTS = 4
# Stan's tails underflow where ours do not. That is no fault at a point this far below another, which has no mass.
UNDERFLOW = 700


class Disagreement(AssertionError):
    pass


def without_model(code):
    return re.sub(r"^model \{\n.*?^\}\n", "", code, flags=re.MULTILINE | re.DOTALL)


def constrained(twin, point):
    """Every variable that Stan saves, at a point. A step this small leaves the chain where it is."""
    draws = twin.sample(
        chains=1, warmup=0, samples=1, inits=point, step_size=1e-300, max_depth=1, adapt_engaged=False, refresh=0
    )
    return {name: np.asarray(draws[name])[0] for name in draws.variables}


def log_determinants(program, values, code):
    """Stan samples correlated effects as scores, whose density is ours times the determinant of the Cholesky factor.

    That is, but for a constant, one over the prior's density at its mean.
    """
    scored = re.findall(r"scores,(?:\s|//)+of(?:\s|//)+which(?:\s|//)+(\w+)", code)
    laws = [x for x in program.variables if re.sub(r"\W", "_", "_".join(x.names)) in scored]
    nodes = [x.distribution.log_density(broadcast(x.distribution.arguments[0], x.node.shape)) for x in laws]
    draws = {
        x.key: x.take_from({name: values[name][None] for name in x.names})
        for x in program.variables
        if set(x.names) <= values.keys()
    }
    return -sum(x.sum() for x in evaluate(nodes, draws, 1)) if nodes else 0


def require(holds, problem):
    if not holds:
        raise Disagreement(problem)


def stan_density(stan, twin, point):
    """Without the Jacobian. A point that Stan rejects has none."""
    try:
        density, gradient = stan.log_prob_grad(point)
    except RuntimeError:
        return -np.inf
    require(np.isfinite(gradient).all() or not np.isfinite(density), "Stan's gradient is not finite")
    return density - twin.log_prob_grad(point)[0]


def require_same_densities(pairs):
    """`pairs` has Stan's log density and ours at each point."""
    got, wanted = np.array(pairs).T
    is_compared = np.isfinite(got) & np.isfinite(wanted)
    is_lost = (np.isfinite(got) != np.isfinite(wanted)) & ~(np.isfinite(wanted) & (wanted < wanted.max() - UNDERFLOW))
    require(not is_lost.any(), f"Stan's log density is {got[is_lost]} where ours is {wanted[is_lost]}")
    require(is_compared.sum() > 1, "too few points have a finite density")
    differences, sizes = got[is_compared] - wanted[is_compared], np.abs(wanted[is_compared])
    errors = np.abs(differences - differences[sizes.argmin()])
    require((errors < TOLERANCE * (1 + sizes)).all(), f"the differences are {differences}")


def require_allowed(program, twin, saved, values):
    """Stan's bounds must leave out nothing that ours allow. `saved` supplies the parameters that only Stan has."""
    declared = re.search(r"^parameters \{\n(.*?)^\}", program.code, re.MULTILINE | re.DOTALL)[1]
    start = {name: saved[name] for name in re.findall(r"(\w+);", re.sub("//.*", "", declared))}
    start |= {program.names[name]: x for name, x in values.items() if program.names[name] in start}
    try:
        twin.unconstrain(start)
    except ValueError as error:
        raise Disagreement(f"Stan's bounds are narrower: {error}") from None


def compare(model, data, seed=0, start=None, constraints=None):
    """Raises `Disagreement` unless the program has our log density, our bounds, and our values of what it reports."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        problem = with_exact_processes(fitting_problem(model, data, start, constraints, prior_allowed=True))
        program, ours, rng = export(problem.program), CompiledModel(problem), np.random.default_rng(seed)
        stan, twin = (stanli.Model(stan_code=x, data=program.data) for x in (program.code, without_model(program.code)))
    require(stan.n_unconstrained == ours.size, f"Stan has {stan.n_unconstrained} unknowns, and we have {ours.size}")
    somewhere, pairs = ours.constrain(rng.normal(0, 2, ours.size)), []
    while len(pairs) < 20 * POINTS and sum(np.isfinite(pair).all() for pair in pairs) < POINTS:
        point = rng.uniform(-1, 1, ours.size) * rng.choice([0.3, 1, 2]) - rng.choice([0, 0, 2])
        saved = constrained(twin, point)
        shown = {name: np.reshape(saved.get(program.names[name], x), x.shape) for name, x in somewhere.items()}
        values = {name: x for name, x in shown.items() if name in problem.program.parameters}
        wanted = ours.log_density(values) + log_determinants(problem.program, values, program.code)
        pairs.append((stan_density(stan, twin, point), wanted))
        for name, x in ours.constrain(ours.unconstrain(values)).items() if np.isfinite(wanted) else ():
            is_same = np.isclose(shown[name], x, 1e-5, 1e-6) | np.isnan(x)
            require(is_same.all() or program.names[name] not in saved, f"Stan has another value of {name}")
    require_same_densities(pairs)
    require_allowed(program, twin, saved, somewhere)


@dataclass(frozen=True)
class Result:
    variant: str
    written: object
    # The exception that the comparison raised, if any.
    got: Exception | None

    @property
    def verdict(self):
        kinds = {type(None): "right", bd.BayesError: "refused", Disagreement: "wrong", Exception: "crashed"}
        return next(verdict for kind, verdict in kinds.items() if isinstance(self.got, kind))

    def __str__(self):
        return f"{self.verdict} ({self.variant}): {getattr(self.got, 'message', self.got)}\n{self.written.text}"


def check(seed, names=None, wanted=("plain", "all at once")):
    """A `Result` for the plainest and the least plain variant of a generated case."""
    results = []
    for variant, written in variants(seed, names):
        if variant in wanted:
            try:
                compare(written.text, written.data, seed)
                results.append(Result(variant, written, None))
            except Exception as error:
                results.append(Result(variant, written, error))
        if len(results) == len(wanted):
            break
    return results
