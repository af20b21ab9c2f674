"""A parameter's lines to its unknowns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.frontend.infer.bounds import Uses
from bayesdsl.compiler.frontend.infer.declarations import (
    SQUARE_TYPES,
    context_of,
    declared_rank,
    sizes_by_label,
    whole_kind,
)
from bayesdsl.compiler.frontend.infer.likelihoods import law_of
from bayesdsl.compiler.frontend.infer.steps import TimedScope
from bayesdsl.compiler.frontend.infer.typer import FITTED, Context
from bayesdsl.compiler.frontend.outline import Definition, Tilde
from bayesdsl.compiler.ir.dims import Dim, Dims, element_names, shape_of
from bayesdsl.compiler.ir.expr import Expr, kind_of
from bayesdsl.compiler.ir.nodes import Part, Parts, Unknown
from bayesdsl.compiler.ir.operator import Operator
from bayesdsl.compiler.library import indexing, vectors
from bayesdsl.compiler.library.broadcasting import from_cells
from bayesdsl.compiler.lower.expressions.lookups import places_on
from bayesdsl.compiler.messages import of_parameters as say
from bayesdsl.compiler.messages import of_shapes, of_values
from bayesdsl.data.labels import label_key
from bayesdsl.graph import arrays
from bayesdsl.syntax import tree
from bayesdsl.syntax.printer import show
from bayesdsl.syntax.tree import Expression, Index, Name

_STRUCTURES = ("simplex", "ordered", "sum_to_zero", *SQUARE_TYPES)
_ELEMENTS = Operator(
    "elements", lambda _, shape, *parts: arrays.reshape(arrays.stack(parts), shape), is_elementwise=False, copies=True
)


def bodies(scope: TimedScope, name: Name, dims: Dims, uses: dict[str, Uses]) -> dict[str, Expr]:
    """What the parameter is made of, and so are the names that share its prior."""
    outline, demands = scope.outline, uses[name.text]
    lines = [line for line in outline.parameters[name.text] if id(line.statement) not in outline.exceptions]
    line = lines[0] if lines else None
    for dim in dims:
        scope.noting(dim, "owned")
    if line and not line.form and dims:
        scope.noting(dims[0], "terms")
    if line and len(line.targets) > 1:
        return _joint(scope, line, dims, uses)
    whole = tuple(dict.fromkeys(limits for element, limits in demands.limits if element is None))
    partly_bounded = any(limits not in whole for _, limits in demands.limits) and len(dims) == 1
    exceptions = [*outline.parameters[name.text][len(lines) :], *outline.fixed.get(name.text, ())]
    is_univariate = line and line.form and not line.form.family.support.rank
    if line and (line.is_element() or (partly_bounded and is_univariate and not exceptions)):
        return {name.text: _by_element(scope, name, lines, dims, demands)}
    below = scope.site(demands.chain[demands.chain.index(name) - 1]).body if name in demands.chain[1:] else None
    if not (isinstance(below, Unknown) and len(below.dims) == len(dims) and all(map(scope.unify, below.dims, dims))):
        below = None
    structure = structure_of(scope, name, line, dims, demands)
    unknown = Unknown(names=(name.text,), structure=structure, limits=whole, dims=dims, span=name.span)
    body = _with_prior(scope, unknown, line, below)
    if exceptions and (not is_univariate or structure or below or "sizes" in body.roles):
        raise say.no_exceptions(exceptions[0].statement.left.span, name.text)
    return {name.text: with_exceptions(scope, body, exceptions) if exceptions else body}


def _with_prior(
    scope: TimedScope, unknown: Unknown, line: Tilde | None, below: Expr | None = None, context: Context | None = None
) -> Unknown:
    dims, args = unknown.dims, dict[str, Expr]()
    declaration, indexes = (line.statement.declaration, line.indexes) if line else (None, ())
    rank = line.form.family.support.rank if line and line.form else 0
    if line and line.form:
        _refuse_sizes_as_subscripts(scope, line)
        has_batch = indexes and declared_rank(declaration) and len(dims) > declared_rank(declaration)
        subject = replace(unknown, kind=kind_of(declared_rank(declaration) if has_batch else len(dims)))
        args["law"] = law_of(scope, line, subject, context or context_of(scope, indexes, declaration, dims))
    if below:
        args["below"] = below
    if dims and (sizes := sizes_by_label(scope, declaration, indexes, dims)):
        args["sizes"] = sizes
    kind, roles = whole_kind(dims, declaration, rank), tuple(args)
    return replace(unknown, args=tuple(args.values()), roles=roles, dims=scope.dims(unknown), kind=kind)  # type: ignore[arg-type]


def _refuse_sizes_as_subscripts(scope: TimedScope, line: Tilde) -> None:
    """In theta[K] ~ ddirichlet(A[K, ]), K would run along an axis on the left and be its length on the right."""
    sizes = [
        x for x in line.indexes if isinstance(x, Name) and x.text in scope.schema and not scope.schema[x.text].shape
    ]
    if sizes:
        for node in tree.walk(line.statement.right):
            for size in sizes:
                if isinstance(node, Index) and size in node.indexes:
                    raise of_shapes.size_as_subscript(node.span, size.text)


def with_exceptions(scope: TimedScope, general: Expr, lines: Sequence[Tilde | Definition]) -> Parts:
    """The array, with the elements that these lines are about taken from them."""
    parts = [_part(scope, general, line) for line in lines]
    return scope.make(Parts, [general, *parts], general.dims, general.span, general.kind)


def _part(scope: TimedScope, whole: Expr, line: Tilde | Definition) -> Part:
    left = line.statement.left
    assert isinstance(left, Index)
    if len(left.indexes) > len(whole.dims):
        raise of_shapes.too_many_indexes(replace(whole, span=left.base.span), len(left.indexes), left.span)
    chosen, dims, kept = {}, list[Dim](), list[Expression]()
    for axis, dim in enumerate(whole.dims):
        index = left.indexes[axis] if axis < len(left.indexes) else None
        if index and not (isinstance(index, Name) and index.text == dim.column):
            chosen[axis] = indexing.positions(scope, scope.typed(index, FITTED), dim, show(left.base), not axis)
            dims += chosen[axis].dims
        else:
            dims.append(dim)
            kept.append(index or left)
    context = context_of(scope, kept, None, [dim for axis, dim in enumerate(whole.dims) if axis not in chosen])
    like = Expr(dims=tuple(dims), kind=kind_of(len(dims)), span=left.span)
    if isinstance(line, Definition):
        value = scope.numeric(from_cells(scope, scope.right_side(line, context)))
        value = vectors.as_declared(scope, value, like)
    else:
        assert isinstance(whole, Unknown)
        unknown = replace(whole, args=(), roles=(), dims=like.dims, key=show(left).replace('"', ""), span=left.span)
        if not line.form or line.form.family.support.rank:
            raise say.no_exceptions(left.span, show(left.base))
        value = _with_prior(scope, unknown, line, context=context)
    return scope.make(Part, [value, *chosen.values()], like.dims, left.span, axes=tuple(chosen))


def structure_of(scope: TimedScope, name: Name, line: Tilde | None, dims: Dims, uses: Uses) -> str | None:
    """The type with a constraint of its own that it has by its declaration, its prior or its use."""
    lines = scope.outline.parameters[name.text]
    declared = next((line.statement.declaration.kind for line in lines if line.statement.declaration), None)
    support, used = line.form.family.support if line and line.form else None, uses.structure
    if declared == "int" and not (support and support.whole):
        raise say.continuous_int(name.span)
    written = (support and support.structure) or (declared if declared in _STRUCTURES else None)
    if declared in _STRUCTURES and written != declared:
        raise say.prior_of_another_type(name.span, declared, written)
    if used and used != "ordered" and used != written and (used, written) != ("cov_matrix", "corr_matrix"):
        raise say.used_as_another_type(name.span, used)
    return written or (used if dims else None)


def _joint(scope: TimedScope, line: Tilde, dims: Dims, uses: dict[str, Uses]) -> dict[str, Expr]:
    names = tuple(line.target_names())
    limits = tuple(limits for name in names for _, limits in uses[name].limits)
    structure = line.form.family.support.structure if line.form else None
    unknown = Unknown(names=names, structure=structure, limits=limits, dims=(*dims, Dim(len(names))), span=line.span)
    joint = _with_prior(scope, unknown, line)
    return {name: indexing.element(joint, place, line.span) for place, name in enumerate(names)}


def _position(scope: TimedScope, name: Name, indexes: Sequence[Expression], dims: Dims) -> int:
    if len(indexes) != len(dims):
        raise say.element_needs_indexes(name.span, len(dims))
    places = []
    for index, dim in zip(indexes, dims, strict=True):
        column = scope.describe(scope.typed(index, FITTED), complete=True)
        label = column.labels[0] if column.labels else float(column.numbers[0])
        places.append(int(places_on(dim, [label])[0]))
        if places[-1] < 0:
            raise of_values.bad_label(index.span, label, None, dim, name.text, None)
    return int(np.ravel_multi_index(places, shape_of(dims)))


def _by_element(scope: TimedScope, name: Name, lines: Sequence[Tilde], dims: Dims, uses: Uses) -> Expr:
    """A parameter as an array of single unknowns, each with its own prior and bounds."""
    elements = element_names(name.text, dims)
    if lines[0].is_element():
        priors = {_position(scope, name, line.indexes, dims): line for line in lines}
    else:
        priors = dict.fromkeys(range(len(elements)), lines[0])
    if absent := [element for position, element in enumerate(elements) if position not in priors]:
        raise say.elements_without_prior(name.span, absent, len(lines) == 1 and bool(lines[0].statement.declaration))
    structure = structure_of(scope, name, None, dims, uses)
    if structure not in (None, "ordered"):
        raise say.needs_one_prior(name.span, structure)
    bounded = [(index and _position(scope, name, [index], dims), limits) for index, limits in uses.limits]
    built: dict[tuple[str, ...], Expr] = {}
    for position, element in enumerate(elements):
        line, limits = priors[position], tuple(x for place, x in bounded if place in (None, position))
        left = line.statement.left.span
        span = left if line.is_element() and left.text[0] != "c" else line.span
        below = next(reversed(built.values())) if structure and position else None
        unknown = Unknown(names=(name.text,), position=position, key=element, limits=limits, span=span)
        places = np.unravel_index(position, shape_of(dims))
        key = tuple(label_key(dim.names()[int(place)]) for dim, place in zip(dims, places, strict=True))
        built[key] = _with_prior(scope, unknown, line, below, Context(earlier=(name.text, built)))
    return scope.apply(_ELEMENTS, list(built.values()), dims, name.span)
