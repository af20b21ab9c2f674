"""Short ways into the compiler, for the tests of its parts."""

import numpy as np

import bayesdsl as bd
from bayesdsl.compiler.frontend import passes
from bayesdsl.compiler.ir.settings import Settings
from bayesdsl.data.columns import Table
from bayesdsl.fitting.problem import read_problem
from bayesdsl.posterior.representations import Sample


def outline_of(text, columns=()):
    return passes.outline_of(bd.Model(text).statements, columns, None)


def ir_of(text, data=None, **settings):
    return passes.translate(bd.Model(text).statements, Table(data), Settings(**settings), fitting=False)[0]


def density(text, data, **values):
    return bd.compile_model(text, data).log_density(values)


def fit_at(text, data, count=1, **values):
    """A fit whose draws are these values, so that what follows from it has an exact answer."""
    problem = read_problem(text, data)
    shapes = {name: value.node.shape for name, value in problem.program.parameters.items()}
    draws = {name: np.broadcast_to(np.asarray(values[name], float), (count, *shape)) for name, shape in shapes.items()}
    return bd.Fit(problem.model, problem.program, Sample(draws, 1, {}, {"ess": count}), "importance")
