"""stancode and standata: a model as a Stan program, and the data for that program."""

from __future__ import annotations

from typing import Any

from bayesdsl.compiler.export.program import StanProgram, export
from bayesdsl.fitting.marginalise.processes import with_exact_processes
from bayesdsl.fitting.problem import Problem, fitting_problem, from_earlier_fit
from bayesdsl.model import ModelLike
from bayesdsl.posterior.fit import Fit


def stan_program(model: ModelLike | Fit, data: Any, start: Any = None, constraints: Any = None) -> StanProgram:
    if isinstance(model, Fit) and data is None and start is None and constraints is None:
        problem = Problem(model.model, model.program)
    else:
        model, data, constraints = from_earlier_fit(model, data, constraints)
        problem = fitting_problem(model, data, start, constraints, prior_allowed=True)
    return export(with_exact_processes(problem).program)


def stancode(model: ModelLike | Fit, data: Any = None, *, start: Any = None, constraints: Any = None) -> str:
    """The text of a Stan program that has the model's posterior. `standata` gives its data.

    `model`, `data`, `start` and `constraints` are as in `fit`. A fit, also a loaded one, may stand for the model. It
    brings its data and constraints, unless others are given. `start` only declares parameters and their sizes: Stan
    is not told where to start.

    The program keeps the model's names, but for those that Stan forbids, and says so in a comment. It is written for
    this data, whose labels, gaps and censored rows decide its statements; for other data, call both functions again.
    Discrete unknowns are summed out, so Stan gives no draws of them. A `gp( )` has a value at every place, even if the
    fit used fewer knots.

    Raises `ModelError`, with the line, for whatever cannot be written in Stan.
    """
    return stan_program(model, data, start, constraints).code


def standata(model: ModelLike | Fit, data: Any = None, *, start: Any = None, constraints: Any = None) -> dict[str, Any]:
    """The data for the program that `stancode` gives for the same arguments.

    It is a dict of numbers and nested lists, which `json.dump`, CmdStanPy and stanli all take. Labels are numbered from
    1, and frozen summaries, bases and lags are already computed. The program's comments say what each entry is.
    """
    return stan_program(model, data, start, constraints).data
