"""The factors of the posterior, each of which becomes one statement: a prior, a rule, or some rows of a line."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayesdsl.compiler.export.expressions.definitions import cell_dims, rule_selection, usable_cells
from bayesdsl.compiler.export.text.names import name_for
from bayesdsl.compiler.export.writer import Writer
from bayesdsl.compiler.ir.dims import Dims, shape_of
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.model import Line
from bayesdsl.compiler.ir.nodes import Apply, Law, Limits, Scan
from bayesdsl.compiler.library.broadcasting import TO_CELLS
from bayesdsl.compiler.lower.assembly import term_of
from bayesdsl.compiler.lower.program import Record
from bayesdsl.compiler.messages import of_stan as say
from bayesdsl.distributions.modified import Kind
from bayesdsl.errors import Span

Array = np.ndarray
_KINDS = {Kind.RIGHT: "right_censored", Kind.LEFT: "left_censored", Kind.INTERVAL: "interval_censored"}


@dataclass(frozen=True)
class TargetFactor:
    """One factor of the posterior, whose log a statement adds to Stan's `target`."""

    value: Expr
    # A law, or the log density itself.
    density: Expr
    dims: Dims
    # Which of its terms count, and a name and a description for those; all do if this is empty.
    selection: tuple[Array, str, str] | tuple[()] = ()
    limits: Sequence[Limits] = ()
    # Whether the value is a parameter whose declaration keeps it within the law's range.
    is_bounded: bool = False
    # Whether its line leaves out some rows.
    is_conditional: bool = False
    kind: Kind = Kind.EXACT
    record: Record | None = None
    weights: Expr | None = None
    # For a start of a discrete sequence that is a definition: `density` is then the value that it must have.
    is_fixed: bool = False

    def has_same(self, first: Array | None, second: Array) -> bool:
        """Whether two arrays agree in the terms that count."""
        chosen = self.selection[0] if self.selection else True
        return first is not None and first.shape == second.shape and np.array_equal(first[chosen], second[chosen])


class Statements(NamedTuple):
    """A part of the density that is no plain factor: where it is in the model, and what writes it."""

    span: Span
    write: Callable[[], None]


def of_line(w: Writer, line: Line) -> Iterator[TargetFactor]:
    """The factors of a line, one for each way in which its rows were recorded.

    Rows whose missing outcome nothing uses are left out.
    """
    if 0 in shape_of(line.batch):
        return
    term, shape = term_of(w.binder, line), shape_of(line.batch)
    chosen = np.ones(shape[:1], bool) if term.rows is None else np.isin(np.arange(shape[0]), term.rows)
    name = name_for(line.outcome or line.value.span.text)
    whole = TargetFactor(line.value, line.density, line.batch, is_conditional=term.rows is not None)
    if not w.unused.isdisjoint(w.model.reach([line.value], "observed", "data")):
        missing = np.isnan(w.binder.observed.value(line.value).node.value)
        chosen = (chosen & ~missing.T).T
    if (record := term.record) is None:
        note = f"the rows in which {line.span.text} follows {line.call.text}"
        yield replace(whole, selection=(chosen, f"{name}_rows", note))
        return
    is_weighted = bool(np.any(record.weight != 1))
    for kind in (Kind.EXACT, *_KINDS):
        rows, words = (chosen.T & (record.kind == kind).T).T, _KINDS.get(kind, "exact" if line.is_censored else "rows")
        note = f"the {words.replace('_', '-').removesuffix('rows')} rows of {line.span.text}"
        weights = line.modifiers["weights"] if is_weighted else None
        yield replace(whole, selection=(rows, f"{name}_{words}", note), kind=kind, record=record, weights=weights)


def of_sequence(w: Writer, scan: Scan) -> Iterator[TargetFactor]:
    """The factors of a hidden sequence, one for each rule that adds to the density."""
    dims, site = cell_dims(scan), w.model.sites[scan.name]
    value = Apply(operator=TO_CELLS, args=(site.use(),), dims=dims, kind=scan.rules[0].kind, span=scan.span)
    for rule, cells in usable_cells(w, scan).items():
        selection = rule_selection(w, scan, rule, cells)
        if isinstance(law := rule.right, Law):
            if law.form.parameters or law.cut or scan.limits:
                yield TargetFactor(value, law, law.terms, selection, scan.limits)
        elif scan.name in w.ranges:
            (least, greatest), values = w.ranges[scan.name], w.known(rule.right)
            if values is not None and not least <= values[cells].min() <= values[cells].max() <= greatest:
                raise say.tied_discrete([scan.name], rule.span)
            yield TargetFactor(value, rule.right, dims, selection, is_fixed=True)
