"""gp( ): the values of a process at its places, and the factor of their covariance."""

from __future__ import annotations

import numpy as np

from bayesdsl.compiler.export.expressions.lookups import position
from bayesdsl.compiler.export.text.code import Code, NeedsLoop
from bayesdsl.compiler.export.text.helpers import helper
from bayesdsl.compiler.export.text.indexes import At, Index, Stored, counts, require_one
from bayesdsl.compiler.export.writer import Writer
from bayesdsl.compiler.ir.dims import Dim
from bayesdsl.compiler.ir.nodes import Apply
from bayesdsl.compiler.library.kernels import KERNELS
from bayesdsl.compiler.library.kriging import Knots
from bayesdsl.compiler.messages import of_stan as say


def process(w: Writer, expr: Apply, at: At) -> Code:
    """The values of a process at the rows' places, each of which must be a knot."""
    located, _, values, labels = expr.args[:4]
    knots = w.binder.value(located).node.value[:, -1].astype(int)
    if knots.min() < 0:
        raise say.no_translation(expr.span)
    note, bounds = f"each row's place in {expr.span.text}", w.bounds_of_positions(values.dims[-1])
    own = [w.index(w.pass_data("gp_place", knots + 1, expr.dims, note, bounds).at(at), at)]
    if labels.dims and counts(at):
        raise NeedsLoop
    return w.code(values, (*[position(w, labels, at) for _ in labels.dims], *own))


def process_factor(w: Writer, expr: Apply, at: At) -> Code:
    """The Cholesky factor of a process's covariance at its knots."""
    (table, *settings), (coordinates, kernel, *by_label) = expr.args, expr.options
    require_one(at[:-2])
    values = np.asarray(Knots.read(w.binder.value(table).node.value, coordinates).places)
    dims = (expr.dims[-1], Dim(coordinates))
    places = Code(w.pass_data("gp_places", values, dims, "the coordinates of each place of a process").name)
    sd, length, *period = (
        w.core_of(x, len(x.dims) - varies, expr.dims[:-2], at[:-2])
        for x, varies in zip(settings, by_label, strict=True)
    )
    if period:
        distances = helper(w, "periodic_distances", places, length, *period, rank=2)
    else:
        distances = helper(w, "scaled_distances", places, w.spread(length, (Index.every(str(coordinates)),)), rank=2)
    return Stored(helper(w, f"{list(KERNELS)[kernel]}_factor", distances, sd, rank=2).text, 2).at(at[-2:])
