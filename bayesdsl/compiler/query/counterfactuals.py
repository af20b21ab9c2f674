"""Unknowns whose prior a question changes. Each fitted unit keeps its own noise, and so moves with that prior."""

from __future__ import annotations

import functools
import math
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.ir.dims import shape_of
from bayesdsl.compiler.ir.nodes import Scan, Unknown
from bayesdsl.compiler.lower.program import Term, Variable
from bayesdsl.compiler.lower.sequences import hidden
from bayesdsl.compiler.lower.terms import at_positions, on_rows, ranked_nodes
from bayesdsl.compiler.messages import of_estimands as say
from bayesdsl.compiler.query.binding import NewDataBinder
from bayesdsl.compiler.query.steps import fitted_cells
from bayesdsl.distributions.transport import can_be_transported, transported
from bayesdsl.graph import arrays
from bayesdsl.graph.node import Node, Shape

Array = np.ndarray


def _origins(before: Shape, now: Shape) -> Array:
    """For each element of an array that has grown, its flat position as it was; -1 for a new one."""
    places = np.full(now, -1)
    places[tuple(map(slice, before))] = np.arange(math.prod(before)).reshape(before)
    return places


def fitted_elements(binder: NewDataBinder, name: str, positions: Array) -> Node:
    """The given draws of a parameter at some flat positions, as those are now."""
    given = binder.fitted.site(name)
    places = _origins(given.node.shape, shape_of(binder.dims(given.axes))).ravel()[positions]
    return at_positions(given.node, given.node.shape, 0, np.maximum(places, 0))


def moved_variable(binder: NewDataBinder, expr: Unknown, variable: Variable) -> Variable:
    """The variable, as what its fitted draws become. New labels are drawn afresh."""
    assert expr.law
    after, rank = variable.distribution, variable.distribution.support.rank
    wholes = [binder.fitted.site(name) for name in expr.names]
    whole = arrays.stack([x.node for x in wholes]) if len(wholes) > 1 else wholes[0].node
    now = (*shape_of(binder.dims(wholes[0].axes)), *whole.shape[len(wholes[0].axes) :])
    batch = whole.shape[: whole.ndim - rank]
    if not can_be_transported(after) or whole.shape[len(batch) :] != now[len(batch) :]:
        raise say.noise_not_known(expr.names[0], expr.law.function, expr.span)
    places = _origins(batch, now[: len(batch)])
    places = places if variable.positions is None else places.ravel()[variable.positions]
    law = functools.reduce(hidden.cut, expr.limits, binder.fitted.value(expr.law).distribution)
    assert law
    has_value, places = (places >= 0).reshape(places.shape + (1,) * rank), np.maximum(places, 0)
    if shape_of(expr.dims) == whole.shape:
        ranks = dict(ranked_nodes(law))
        law = law.rewritten(lambda node: at_positions(node, batch, ranks[node], places))
    value = at_positions(whole, batch, rank, places)
    return replace(variable, distribution=transported(value, law, after, has_value), structure=None)


def moved_rule(binder: NewDataBinder, scan: Scan, variable: Variable, term: Term) -> Term:
    """One rule of a hidden sequence, with the fitted innovations at the steps that the fit has."""
    assert variable.stepping
    assert term.distribution
    given = binder.fitted.site(scan.name)
    before, now = fitted_cells(binder, scan, given.exists)
    origins = np.full(binder.dim(scan.grid).size, -1)
    origins[now] = before
    places = origins[variable.stepping.cells[term.rows]]
    if places.max() < 0:
        return term
    assert term.line.law
    if not can_be_transported(term.distribution):
        raise say.noise_not_known(scan.name, term.line.law.function, term.line.span)
    has_value = (places >= 0).reshape(-1, *[1] * (term.value.ndim - 1))
    places = np.where(places < 0, places.max(), places)
    law = functools.reduce(hidden.cut, scan.limits, binder.fitted.value(term.line.law).distribution)
    assert law
    value = arrays.take(arrays.reshape(given.node, (scan.grid.size, *term.value.shape[1:])), places)
    law = on_rows(law, len(term.shape), scan.grid.size, places)
    return replace(term, distribution=transported(value, law, term.distribution, has_value))
