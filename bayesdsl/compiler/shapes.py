"""The size of a parameter: from its declaration, its indexes, its uses, its start or its own prior."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from bayesdsl import limits
from bayesdsl.compiler.definitions import check_rank, labelled_axis
from bayesdsl.compiler.densities import event_axis
from bayesdsl.compiler.resolve import Line
from bayesdsl.compiler.values import Axes, Axis, Value, shape_of
from bayesdsl.data.columns import Label
from bayesdsl.errors import ModelError, Span
from bayesdsl.syntax.tree import Expression, Name, Operation

if TYPE_CHECKING:
    from bayesdsl.compiler.elaborate import Elaboration


@dataclass
class _Evidence:
    """What the indexes in one position say about its axis."""

    fixed: Axis | None = None
    columns: list[Value] = field(default_factory=list)
    literals: list[Label] = field(default_factory=list)
    by_row: bool = False

    def firm(self) -> Axis | None:
        return self.fixed or (labelled_axis(self.columns) if self.columns else None)


def _gather(scope: Elaboration, evidence: list[_Evidence], indexes: Sequence[Expression | None], sizing: bool) -> None:
    """`sizing` is for the left side of a prior, where a scalar in the data is a size and not a label."""
    evidence.extend(_Evidence() for _ in range(len(indexes) - len(evidence)))
    for found, index in zip(evidence, indexes, strict=False):
        if scope.is_row_index(index):
            found.by_row = True
        elif index is not None and scope.is_data(index):
            is_range = isinstance(index, Operation) and index.operators == (":",)
            value = scope.fitted().evaluate(index.operands[1] if isinstance(index, Operation) and is_range else index)
            if value.axes and value.axes[0].rows and not is_range:
                found.columns.append(value)
            elif sizing and not value.axes:
                found.fixed = scope.sized_axis(
                    index.operands[1] if isinstance(index, Operation) and is_range else index
                )
            else:
                found.literals.extend(value.as_column().labels())


def _from_prior(scope: Elaboration, line: Line, axes: list[Axis | None], joint: bool) -> list[Axis | None]:
    """The axes, with those still unknown taken from the prior's arguments."""
    assert line.form
    rank = line.form.family.support.rank
    inner = scope.within(line.indexes, (axes[0],)) if axes and axes[0] else scope
    if rank == 0:
        own = max((inner.number(argument).axes for argument in line.arguments.values()), key=len, default=())
        if not axes:
            return list(own)
        return [axis or other for axis, other in zip(axes, own, strict=True)] if len(own) == len(axes) else axes
    event = None if joint else event_axis(inner, line.form, line.arguments)
    if event and (not axes or axes[-1] is None):
        return [*axes[:-1], replace(event, rows=False)]
    if event and len(axes) == 1 and axes[0] and axes[0].size != event.size and line.indexes:
        return [*axes, replace(event, rows=False)]
    return axes


def _from_literals(scope: Elaboration, found: _Evidence, name: Name) -> Axis:
    if found.by_row and len(scope.outcome_lengths) == 1:
        return Axis(next(iter(scope.outcome_lengths)), f"@{name.span.start}")
    if any(isinstance(label, str) for label in found.literals):
        labels = tuple(sorted(set(map(str, found.literals))))
        return Axis(len(labels), None, labels)
    if found.literals:
        return Axis(max(1, *map(int, found.literals)), f"@{name.span.start}")
    raise _unknown_size(scope, name)


def _unknown_size(scope: Elaboration, name: Name) -> ModelError:
    forms = [line.form for line in scope.outline.parameters[name.text] if line.form]
    kind = next((form.family.support.structure for form in forms), None) or "vector"
    hint = f"declare it, as in {kind}[2]:{name.text} ~ ..."
    return ModelError(f"the size of '{name.text}' cannot be worked out", name.span, hint)


def parameter_axes(scope: Elaboration, name: Name) -> Axes:
    """For names that share a multivariate prior, these are the axes of each."""
    lines = scope.outline.parameters[name.text]
    line = lines[0] if lines else None
    declared = next((line for line in lines if line.statement.declaration), None)
    if declared:
        sizes = () if declared.is_element() else declared.indexes
        axes = scope.declared_axes(declared.statement.declaration, sizes)
        return _checked(axes[:-1] if len(declared.targets) > 1 else axes, name.span)
    names = line.target_names() if line else [name.text]
    evidence: list[_Evidence] = []
    for prior in lines:
        _gather(scope, evidence, prior.indexes, sizing=not prior.is_element())
    for use in (use for other in names for use in scope.index_uses.get(other, ())):
        _gather(scope, evidence, use.indexes, sizing=False)
    check_rank(len(evidence), name.span)
    found = [position.firm() for position in evidence]
    suggested, firm = scope.suggestions.get(name.text, ((), False))
    started = tuple(map(Axis, np.shape(scope.start.get(name.text, 0))))
    for offer in (suggested if firm else (), started):
        found = _fill(found, offer)
    if line and line.form and not line.is_element():
        found = _from_prior(scope, line, found, len(names) > 1)
    if not firm and suggested and not any(position.literals for position in evidence):
        found = _fill(found, suggested)
    if line and line.form and len(found) < line.form.family.support.rank and len(names) == 1:
        raise _unknown_size(scope, name)
    evidence += [_Evidence()] * (len(found) - len(evidence))
    return _checked(
        tuple(axis or _from_literals(scope, e, name) for axis, e in zip(found, evidence, strict=True)), name.span
    )


def _fill(found: list[Axis | None], offer: Axes) -> list[Axis | None]:
    if not found:
        return list(offer)
    return [axis or other for axis, other in zip(found, offer, strict=True)] if len(offer) == len(found) else found


def _checked(axes: Axes, span: Span) -> Axes:
    if (size := int(np.prod(shape_of(axes), dtype=float))) > limits.PARAMETERS:
        raise ModelError(f"'{span.text}' would have {size:,} elements, and the limit is {limits.PARAMETERS:,}", span)
    return axes
