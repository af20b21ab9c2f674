"""A parameter's prior lines to its unknowns."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.frontend.bounds import Uses
from bayesdsl.compiler.frontend.declarations import SQUARE_TYPES, Declarations
from bayesdsl.compiler.frontend.expressions import FITTED, Context, Typer
from bayesdsl.compiler.frontend.likelihoods import law_of
from bayesdsl.compiler.frontend.outline import Outline, Tilde
from bayesdsl.compiler.ir.dims import Dim, Dims, element_names, shape_of
from bayesdsl.compiler.ir.expr import UNKNOWN, Expr, Lookup, Operator, Unknown
from bayesdsl.compiler.library import picking
from bayesdsl.compiler.lower.lookups import places_on
from bayesdsl.compiler.messages import of_parameters as say
from bayesdsl.compiler.messages import of_values
from bayesdsl.data.labels import label_key
from bayesdsl.errors import Span
from bayesdsl.graph import arrays
from bayesdsl.syntax.tree import Expression, Name

_STRUCTURES = ("simplex", "ordered", "sum_to_zero", *SQUARE_TYPES)
_ELEMENTS = Operator("elements", lambda shape, *parts: arrays.reshape(arrays.stack(parts), shape), shaped=True)


class Priors:
    def __init__(self, outline: Outline, typer: Typer, declarations: Declarations, uses: Mapping[str, Uses]) -> None:
        self.outline, self.typer, self.declarations, self.uses = outline, typer, declarations, uses
        self.builder = typer.builder

    def bodies(self, name: Name, dims: Dims, body_of: Callable[[Name], Expr]) -> dict[str, Expr]:
        """What the parameter is made of, and so are the names that share its prior."""
        lines, uses = self.outline.parameters[name.text], self.uses[name.text]
        line = lines[0] if lines else None
        for dim in dims:
            self.builder.noting(dim, "owned")
        if line and not line.form and dims:
            self.builder.noting(dims[0], "terms")
        if line and len(line.targets) > 1:
            return self._joint(line, dims)
        whole = tuple(dict.fromkeys(limits for element, limits in uses.limits if element is None))
        partly_bounded = any(limits not in whole for _, limits in uses.limits) and len(dims) == 1
        if line and (line.is_element() or (partly_bounded and line.form and not line.form.family.support.rank)):
            return {name.text: self._by_element(name, lines, dims)}
        below = body_of(uses.chain[uses.chain.index(name) - 1]) if name in uses.chain[1:] else None
        if below and (
            below.op is not UNKNOWN
            or len(below.dims) != len(dims)
            or not all(map(self.builder.unify, below.dims, dims))
            or (dims and self.builder.edition == 1)
        ):
            below = None
        unknown = Unknown((name.text,), structure=self._structure(name, line, dims), limits=whole)
        body = self._unknown(unknown, line, dims, name.span, below)
        declaration = line.statement.declaration if line else None
        across = bool(declaration and declaration.kind == "row_vector") and len(dims) == 1 and self.builder.edition > 1
        return {name.text: replace(body, across=True) if across else body}

    def _unknown(
        self,
        unknown: Unknown,
        line: Tilde | None,
        dims: Dims,
        span: Span,
        below: Expr | None,
        context: Context | None = None,
    ) -> Expr:
        args = []
        if line and line.form:
            declaration = line.statement.declaration
            looped = bool(len(dims) == 2 and line.indexes and declaration and declaration.kind != "matrix")
            context = context or self.declarations.context(line.indexes, declaration, dims)
            args.append(law_of(self.typer, line, Expr(UNKNOWN, (), dims, span, looped=looped), context))
        dims = tuple(map(self.builder.refreshed, dims))
        return Expr(UNKNOWN, (*args, *[below] * bool(below)), dims, span, replace(unknown, follows=bool(below)))  # type: ignore[arg-type]

    def _structure(self, name: Name, line: Tilde | None, dims: Dims) -> str | None:
        lines = self.outline.parameters[name.text]
        declared = next((line.statement.declaration.kind for line in lines if line.statement.declaration), None)
        implied = line.form.family.support.structure if line and line.form else None
        used = self.uses[name.text].structure
        if declared == "int" and not (line and line.form and line.form.family.support.whole):
            raise say.continuous_int(name.span)
        own = implied or (declared if declared in _STRUCTURES else None)
        if declared in _STRUCTURES and own != declared:
            raise say.prior_of_another_type(name.span, declared, own)
        if used and used != "ordered" and used != own and (used, own) != ("cov_matrix", "corr_matrix"):
            raise say.used_as_another_type(name.span, used)
        return own or (used if dims else None)

    def _joint(self, line: Tilde, dims: Dims) -> dict[str, Expr]:
        names = tuple(line.target_names())
        limits = tuple(limits for name in names for _, limits in self.uses[name].limits)
        unknown = Unknown(names, structure=line.form.family.support.structure if line.form else None, limits=limits)
        joint = self._unknown(unknown, line, (*dims, Dim(len(names))), line.span, None)
        return {name: Expr(picking.element(k), (joint,), joint.dims[:-1], line.span) for k, name in enumerate(names)}

    def _position(self, name: Name, indexes: Sequence[Expression | None], dims: Dims) -> int:
        if len(indexes) != len(dims):
            raise say.element_needs_indexes(name.span, len(dims))
        places = []
        for index, dim in zip(indexes, dims, strict=True):
            assert index
            label = self.builder.evaluate(self.typer.typed(index, FITTED), True).distinct[0][0]
            places.append(int(places_on(dim, [label], Lookup(name.text))[0]))
            if places[-1] < 0:
                raise of_values.bad_label(index.span, label, None, dim, name.text, None)
        return int(np.ravel_multi_index(places, shape_of(dims)))

    def _by_element(self, name: Name, lines: Sequence[Tilde], dims: Dims) -> Expr:
        elements, uses = element_names(name.text, dims), self.uses[name.text]
        if lines[0].is_element():
            priors = {self._position(name, line.indexes, dims): line for line in lines}
        else:
            priors = dict.fromkeys(range(len(elements)), lines[0])
        if absent := [element for position, element in enumerate(elements) if position not in priors]:
            raise say.elements_without_prior(
                name.span, absent, len(lines) == 1 and bool(lines[0].statement.declaration)
            )
        structure = self._structure(name, None, dims)
        if structure not in (None, "ordered"):
            raise say.needs_one_prior(name.span, structure)
        bounded = [(index and self._position(name, [index], dims), limits) for index, limits in uses.limits]
        built: dict[tuple[str, ...], Expr] = {}
        for position, element in enumerate(elements):
            line, limits = priors[position], tuple(x for place, x in bounded if place in (None, position))
            left = line.statement.left.span
            span = left if line.is_element() and left.text[0] != "c" else line.span
            below = next(reversed(built.values())) if structure and position else None
            unknown = Unknown((name.text,), position, element, limits=limits)
            places = np.unravel_index(position, shape_of(dims))
            key = tuple(label_key(dim.names()[int(place)]) for dim, place in zip(dims, places, strict=True))
            built[key] = self._unknown(unknown, line, (), span, below, Context(earlier=(name.text, built)))
        return Expr(_ELEMENTS, tuple(built.values()), dims, name.span)
