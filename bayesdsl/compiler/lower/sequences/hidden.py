"""Hidden sequences. Each is one variable with a flat prior, and each of its rules is a term of the density."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.ir.dims import Dims, shape_of
from bayesdsl.compiler.ir.model import Line
from bayesdsl.compiler.ir.nodes import Law, Limits, Ref, Rule, Scan
from bayesdsl.compiler.lower.binding import Binding
from bayesdsl.compiler.lower.calendar import Calendar
from bayesdsl.compiler.lower.expressions.parts import Piece, assembled
from bayesdsl.compiler.lower.program import Stepping, Term, Variable
from bayesdsl.compiler.lower.terms import on_rows, select_term_rows
from bayesdsl.compiler.lower.values import Value
from bayesdsl.distributions.continuous import FLAT
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.distributions.family import Domain, Form
from bayesdsl.graph import arrays
from bayesdsl.graph.node import Node, constant, inputs_under, ordered, placeholder
from bayesdsl.graph.rewrite.rows import select_rows
from bayesdsl.graph.substitution import Substitution

Array = np.ndarray
_ANY_NUMBER = Distribution(Form(FLAT, {}), ())
_ANY_WHOLE_NUMBER = Distribution(Form(FLAT, {}, support=Domain("a whole number", whole=True)), ())


def stepped_variable(binder: Binding, scan: Scan, key: str, axes: Dims, cells: Array, laws: Sequence[Law]) -> Variable:
    """A variable for some cells of a sequence, with no terms yet. If those are all its cells, it has all its axes."""
    calendar, shape = Calendar(binder.dim(scan.grid)), shape_of(axes)
    is_whole = len(cells) == calendar.grid.size
    positions = np.arange(np.prod(shape)).reshape(calendar.grid.size, *shape_of(scan.dims[len(scan.grid.factors) :]))[
        cells
    ]
    node = placeholder(binder.input_name(key), shape if is_whole else positions.shape)
    counts = all(law.form.family.support.whole for law in laws)
    if counts:
        binder.whole.add(node)
    return Variable(
        node, axes, _ANY_WHOLE_NUMBER if counts else _ANY_NUMBER, scan.span, (scan.name,),
        None if is_whole else positions, scan.structure, stepping=Stepping(cells, calendar.shape[1], scan.turn),
    )  # fmt: skip


def with_known_cells(
    binder: Binding, scan: Scan, axes: Dims, variable: Variable | None, cells: Mapping[Rule, Array]
) -> Value:
    """The sequence, from its variable and from the starts that are definitions, which may use those before them."""
    rank = len(axes) - len(scan.grid.factors)
    pieces = [Piece(variable.node, variable.stepping.cells)] if variable and variable.stepping else []
    for rule in sorted((rule for rule in cells if not isinstance(rule.right, Law)), key=lambda rule: rule.steps):
        so_far, past = assembled(pieces, axes, scan.span, rank), placeholder(f"past of {scan.name}", shape_of(axes))
        with binder.supposing({scan: Value(past, axes, scan.span)}):
            right = binder.value(rule.right).number().check(cells[rule]).usable()
        chosen = np.flatnonzero(cells[rule])
        pieces.append(Piece(Substitution({past: so_far.node})(select_rows([right], chosen)[0]), chosen))
    return assembled(pieces, axes, scan.span, rank)


def rule_term(binder: Binding, variable: Variable, rule: Rule, chosen: Array) -> Term:
    """The density of one rule in the chosen cells. Its rows are the variable's own elements."""
    assert variable.stepping
    distribution, cells = binder.value(rule.right).check(chosen).distribution, np.flatnonzero(chosen)
    assert distribution
    subject = Ref(name=variable.names[0], dims=rule.dims, span=rule.span)
    line = Line(rule.span, (subject,), subject, rule.right, rule.condition, rule.dims[:1], None, False, rule.right.span)
    count, rows = len(variable.stepping.cells), np.searchsorted(variable.stepping.cells, cells)
    value = arrays.take(arrays.reshape(variable.node, (count, *shape_of(rule.dims[1:]))), rows)
    shape = value.shape[: value.ndim - distribution.support.rank]
    return Term(line, None, value, on_rows(distribution, len(shape), len(chosen), cells), None, shape, rows, count)


def bind_rules(
    binder: Binding, scan: Scan, variable: Variable, cells: Mapping[Rule, Array], others: Sequence[Variable]
) -> None:
    """Gives the variable its terms and its range. `others` are the variables whose cells its rules may look up."""
    assert variable.stepping
    for rule in (rule for rule, chosen in cells.items() if isinstance(rule.right, Law) and chosen.any()):
        term = rule_term(binder, variable, rule, cells[rule])
        term = replace(term, distribution=functools.reduce(cut, scan.limits, term.distribution))
        variable.stepping.terms += with_direct_lookups(term, others)
    if not variable.structure:
        variable.distribution = cut(variable.distribution, _widest([x.distribution for x in variable.stepping.terms]))


def _origins(x: Node, positions: Array) -> list[tuple[Node, Array]]:
    """The arrays that some rows of `x` are copied from, each with the row there, or -1 for a row from elsewhere."""
    if x.op == "take" and x.inputs[1].known and x.inputs[1].ndim == 1 and x.attr is None:
        return _origins(x.inputs[0], np.where(positions < 0, -1, x.inputs[1].value.astype(np.intp)[positions]))
    if x.op != "concat" or x.attr != 0:
        return [(x, positions)] if positions.max() >= 0 else []
    origins = []
    for piece in x.inputs:
        origins += _origins(piece, np.where((positions >= 0) & (positions < piece.shape[0]), positions, -1))
        positions = positions - piece.shape[0]
    return origins


def with_direct_lookups(term: Term, variables: Sequence[Variable]) -> Iterator[Term]:
    """The term in parts, in each of which a lookup reads one sequence's own variable, or none. The longest comes first.

    A sequence with known or given cells is put together from pieces, which would hide what each step depends on.
    """
    sequences = {x.node for x in variables if x.stepping}

    def lookups(part: Term) -> dict[Node, list[tuple[Node, Array]]]:
        assert part.distribution
        reached = ordered(part.distribution.nodes(), lambda node: node.inputs[1:] if node.op == "take" else node.inputs)
        takes = (x for x in reached if x.op == "take" and x.inputs[1].known and x.shape[:1] == part.shape[:1])
        return {x: _origins(x, np.arange(x.shape[0])) for x in takes if x.inputs[1].ndim == 1}

    def is_indirect(node: Node, origins: list[tuple[Node, Array]]) -> bool:
        return origins[0][0] is not node.inputs[0] and not sequences.isdisjoint(inputs_under([node]))

    indirect = [origins for node, origins in lookups(term).items() if is_indirect(node, origins)]
    if not indirect:
        yield term
        return
    patterns = np.column_stack([rows >= 0 for origins in indirect for _, rows in origins])
    kinds = np.unique(patterns, axis=0, return_inverse=True)[1].ravel()
    for kind in np.argsort(-np.bincount(kinds), kind="stable"):
        part = select_term_rows(term, np.flatnonzero(kinds == kind))
        direct = {node: arrays.take(*origins[0]) for node, origins in lookups(part).items() if len(origins) == 1}
        assert part.distribution
        yield replace(part, distribution=part.distribution.rewritten(Substitution(direct)))


def cut(distribution: Distribution | None, ends: Limits) -> Distribution:
    assert distribution
    return distribution.cut(*(None if end is None else constant(end) if end else 0 for end in ends))


def _widest(distributions: Sequence[Distribution | None]) -> Limits:
    """Fixed ends that hold the range of each. Where one is narrower, its density excludes the rest."""
    ends = np.array(
        [_fixed_range(distribution) for distribution in distributions if distribution] or [[-np.inf, np.inf]]
    )
    low, high = (float(end) if np.isfinite(end) else None for end in (ends[:, 0].min(), ends[:, 1].max()))
    return low, high


def _fixed_range(distribution: Distribution) -> list[float]:
    support, ends = distribution.support, []
    for side, end, far in zip((-1, 1), distribution.range(), (support.lower, support.upper), strict=True):
        known = end.value if end is not None and end.known else side * np.inf if far is None else far
        ends.append(side * float(np.max(side * known)))
    return ends
