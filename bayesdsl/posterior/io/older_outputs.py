"""The outputs of a file of version 1 or 2, which names them and gives their labels, but not their roles or sizes."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayesdsl.compiler.ir.dims import Dim, Dims, shape_of
from bayesdsl.distributions.table import DISTRIBUTIONS
from bayesdsl.posterior.io.contents import SavedModel
from bayesdsl.posterior.io.manifest import read_axis
from bayesdsl.posterior.outputs import Outputs
from bayesdsl.posterior.representations import Gaussian, Posterior, Sample
from bayesdsl.syntax import tree
from bayesdsl.syntax.tree import Call, Expression, Index, Name, Number, Statement

# What was added to the name of a sequence with a known start, to name its parameter.
DRAWN = "_drawn"
# By output, the labels of each axis, or None for 1 to n.
Labels = Mapping[str, Sequence[list[Any] | None]]
Shapes = Mapping[str, Sequence[int]]


def subjects(statement: Statement) -> list[str]:
    """The names that a line describes or defines, without their indexes."""
    pending, names = [statement.left], []
    for node in pending:
        names += [node.text] if isinstance(node, Name) else []
        pending += [node.base] if isinstance(node, Index) else tree.children(node)
    return names


def older_outputs(labels: Labels, saved: SavedModel, posterior: Posterior) -> Outputs:
    """Works out the roles and the axes of the outputs that an older file's posterior holds."""
    reported, discrete = _reported(labels, saved.statements), _discrete(labels, saved)
    if isinstance(posterior, Sample):
        axes = {name: _axes(posterior.draws[name].shape[1:], own) for name, own in labels.items()}
    else:
        absent = reported | discrete if isinstance(posterior, Gaussian) else reported
        count = len(posterior.mode if isinstance(posterior, Gaussian) else posterior.axes)
        axes = _sized({name: own for name, own in labels.items() if name not in absent}, count, saved)
    free = {name: np.arange(math.prod(shape_of(own))) for name, own in axes.items() if name not in reported}
    return Outputs(axes, free, frozenset(discrete).intersection(free))


def _axes(shape: Sequence[int], labels: Sequence[list[Any] | None]) -> Dims:
    return tuple(read_axis(*axis) for axis in zip(shape, labels, strict=True))


def _reported(labels: Labels, statements: Sequence[Statement]) -> set[str]:
    definitions = {name for x in statements if x.operator == "<-" or x.report for name in subjects(x)[:1]}
    marked = {name for x in statements if x.report for name in subjects(x)[:1]}
    return {name for name in labels if name in marked or (name in definitions and name + DRAWN in labels)}


def _is_discrete(law: Expression) -> bool:
    if not isinstance(law, Call):
        return False
    if forms := DISTRIBUTIONS.get(law.function.text):
        return forms[0].family.support.whole
    return law.function.text in ("hurdle", "zero_inflated", "mixture") and _is_discrete(law.arguments[-1])


def _discrete(labels: Labels, saved: SavedModel) -> set[str]:
    counts = {name for x in saved.statements if x.operator == "~" and _is_discrete(x.right) for name in subjects(x)}
    # A start such as N[1] and the missing values of a column have the distribution of the name that they come from.
    return {name for name in labels if name.partition("[")[0].removesuffix("_impute") in counts}


def _sized(labels: Labels, count: int, saved: SavedModel) -> dict[str, Dims]:
    """The axes of parameters that have `count` elements in all, by the first hint at their sizes that gives so many."""
    today = {name: shape_of(x.axes) for name, x in saved.program.parameters.items()} if saved.compiles else {}
    today = {name + DRAWN: shape for name, shape in today.items()} | today
    for hints in (today, _written(saved), {}):
        if axes := _solved(labels, count, hints):
            return axes
    return _pooled(labels, count)


def _written(saved: SavedModel) -> Shapes:
    """The last sizes of each name, as its declaration or uses such as `b[2]` give them; 0 where they do not."""

    def size(node: Expression) -> int:
        column = saved.columns.get(node.text) if isinstance(node, Name) else None
        value = node.value if isinstance(node, Number) else column.values if column and not column.values.ndim else 0
        return int(value) if np.isfinite(value) else 0

    uses: dict[str, list[int]] = {}
    for node in tree.walk(*(part for statement in saved.statements for part in statement.parts())):
        match node:
            case Index(Name(name), (index,)) if index:
                uses.setdefault(name, []).append(size(index))
    shapes = {name: [max(sizes)] for name, sizes in uses.items() if all(sizes)}
    for statement in saved.statements:
        if declaration := statement.declaration:
            sizes = list(map(size, declaration.sizes))
            is_square = declaration.kind in ("corr_matrix", "cov_matrix", "cholesky_factor_corr")
            shapes |= dict.fromkeys(subjects(statement), sizes * (1 + is_square))
    return shapes


def _solved(labels: Labels, count: int, hints: Shapes) -> dict[str, Dims] | None:
    """One parameter may be left without a size, since it has whatever elements remain."""
    shapes = {}
    for name, own in labels.items():
        hinted = [*[0] * len(own), *hints.get(name, ())][-len(own) :]
        shapes[name] = [len(axis) if axis else hinted[place] for place, axis in enumerate(own)]
    for name in [name for name, shape in shapes.items() if 0 in shape][:1]:
        shape, remaining = shapes[name], count - sum(map(math.prod, shapes.values()))
        size = round((max(remaining, 0) / math.prod(filter(None, shape))) ** (1 / shape.count(0)))
        shapes[name] = [own or size for own in shape]
    if any(0 in shape for shape in shapes.values()) or sum(map(math.prod, shapes.values())) != count:
        return None
    return {name: _axes(shape, labels[name]) for name, shape in shapes.items()}


def _pooled(labels: Labels, count: int) -> dict[str, Dims]:
    """Where nothing tells one parameter's elements from the next one's, they are one vector, such as `b_and_cut`."""
    names = list(labels)
    unsized = [place for place, name in enumerate(names) if not all(labels[name])] or [0, len(names) - 1]
    before, pooled, after = names[: unsized[0]], names[unsized[0] : unsized[-1] + 1], names[unsized[-1] + 1 :]
    known = {name: _axes([len(x or ()) for x in labels[name]], labels[name]) for name in (*before, *after)}
    remaining = count - sum(math.prod(shape_of(axes)) for axes in known.values())
    return {name: known[name] for name in before} | {"_and_".join(pooled): (Dim(remaining),)} | known
