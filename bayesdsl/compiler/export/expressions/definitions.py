"""Arrays that are filled piece by piece: those with fixed elements, and sequences."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from bayesdsl.compiler.export.expressions.lookups import position
from bayesdsl.compiler.export.text.code import Code, infix, joined, number
from bayesdsl.compiler.export.text.indexes import At, Index, Stored, flat_dims, grouped
from bayesdsl.compiler.export.writer import Writer, refusing
from bayesdsl.compiler.ir.dims import Dims, shape_of
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.nodes import Law, Part, Parts, Rule, Scan, Unknown
from bayesdsl.compiler.lower.sequences.steps import cells_of_rules

Array = np.ndarray


def _with_free_elements(w: Writer, stored: Stored, dims: Dims, unknown: Expr, leading: Dims, places: Array) -> None:
    """Puts the elements that are sampled in their places, which are flat positions on the leading axes."""
    sources = np.full(shape_of(leading), -1)
    sources.flat[places] = np.arange(len(places))
    free, source = w.free[unknown]
    w.scatter(stored, dims, sources, source, free.at, f"{free.name}_at", f"the places in {stored.name} of {free.name}")


def _part(w: Writer, stored: Stored, whole: Parts, part: Part) -> None:
    value, chosen = part.args[0], dict(zip(part.axes, part.args[1:], strict=True))
    dims = tuple(dim for axis, own in enumerate(whole.dims) for dim in (chosen[axis].dims if axis in chosen else [own]))

    def assign(at: At) -> None:
        rest = iter(at)
        target = [
            position(w, chosen[axis], tuple(next(rest) for _ in chosen[axis].dims)) if axis in chosen else next(rest)
            for axis in range(len(whole.dims))
        ]
        w.emit(stored.assignment(target, w.spread(w.code(value, at[len(at) - len(value.dims) :]), at)))

    w.repeat(dims, assign)


def parts(w: Writer, expr: Parts, at: At) -> Code:
    """Elements of an array that has a general line and lines of its own for some elements."""
    general, name = expr.args[0], w.name_of(expr, "parts")
    with w.defining(expr) as lines:
        stored = w.new_variable(name, expr.dims)
        if not isinstance(general, Unknown):
            w.fill(stored, expr.dims, lambda own: w.code(general, own))
        elif general in w.free:
            places = w.binder.variable_of[general].positions
            assert places is not None
            _with_free_elements(w, stored, expr.dims, general, expr.dims, places)
        for part in (x for x in expr.args if isinstance(x, Part)):
            _part(w, stored, expr, part)
        lines += w.declaration(stored, expr.dims, w.lines)
    w.stored[expr] = stored
    return stored.at(at)


def usable_cells(w: Writer, scan: Scan) -> dict[Rule, Array]:
    """The cells in which each rule holds and has its data. The model needs no others."""
    cells = dict(sorted(cells_of_rules(w.binder, scan).items(), key=lambda item: not item[0].is_start))
    for rule in cells:
        for fault in w.binder.value(rule.right).faults:
            cells[rule] = cells[rule] & ~fault.bad
    return {rule: own for rule, own in cells.items() if own.any()}


def cell_dims(scan: Scan) -> Dims:
    return (scan.grid, *scan.dims[len(scan.grid.factors) :])


def rule_selection(w: Writer, scan: Scan, rule: Rule, cells: Array) -> tuple[Array, str, str]:
    """The arguments of `repeat` for the cells of a rule."""
    name = f"{w.names.of_model[scan.name]}_{'starts' if rule.is_start else 'goes_on'}"
    return cells, name, f"the cells that follow the line {rule.span.text}"


def _value(w: Writer, rule: Rule, at: At) -> Code:
    return w.code(rule.right, at[: len(rule.right.dims)])


def sequence(w: Writer, scan: Scan, at: At) -> Code:
    """Elements of a sequence that is a definition, or is hidden and not sampled in every cell."""
    if not w.can_store(scan) and not scan.block and scan.role == "definition" and len(scan.rules) == 1:
        return _value(w, scan.rules[0], grouped(at, cell_dims(scan)))
    block = [x for name in scan.block if isinstance(x := w.model.sites[name].body, Scan)] or [scan]
    block.sort(key=lambda own: own.turn)
    with w.defining(scan) as lines:
        w.stored |= {own: w.new_variable(w.names.of_model[own.name], own.dims) for own in block}
        cells, outer = {own: usable_cells(w, own) for own in block}, w.changing
        for own in block:
            has_gaps = not np.any([*cells[own].values()], 0).all()
            with w.collecting() as statements:
                w.fill(w.stored[own], own.dims, lambda _: number(1), np.array(has_gaps))
            lines += w.declaration(w.stored[own], own.dims, statements, has_gaps)
        w.changing = outer | {own.name for own in block}
        with refusing(scan.span):
            if scan.block:
                _by_steps(w, block, cells)
            else:
                _by_rules(w, scan, cells[scan])
        w.changing = outer
        lines += w.braced(w.lines)
    return w.stored[scan].at(at)


def _by_rules(w: Writer, scan: Scan, cells: dict[Rule, Array]) -> None:
    dims = cell_dims(scan)
    if variable := w.binder.variable_of.get(scan):
        assert variable.stepping
        _with_free_elements(w, w.stored[scan], dims, scan, dims[:1], variable.stepping.cells)
    for rule in sorted((rule for rule in cells if not isinstance(rule.right, Law)), key=lambda rule: rule.steps):
        w.fill(w.stored[scan], dims, functools.partial(_value, w, rule), *rule_selection(w, scan, rule, cells[rule]))


def _within(steps: Index, step: Index) -> list[Code]:
    """Tests that a step is one of these."""
    if not steps.ends:
        return [infix(Code(str(step)), "==", Code(str(steps)))]
    first, last = map(Code, steps.range.split(":"))
    tests = []
    if steps.ends[0] > 1:
        tests.append(infix(Code(str(step)), ">=", first))
    if steps.ends[2] != 0:
        tests.append(infix(Code(str(step)), "<=", last))
    return tests


def _by_steps(w: Writer, block: Sequence[Scan], cells: dict[Scan, dict[Rule, Array]]) -> None:
    """A recursion. Time is the outermost loop, since a rule may read the past of other groups."""
    time = block[0].grid.factors[-1]
    with w.loop(time, Index.every(w.size(time))) as step:
        for scan in block:
            for rule, own in cells[scan].items():
                _at_step(w, scan, rule, own, step)


def _at_step(w: Writer, scan: Scan, rule: Rule, cells: Array, step: Index) -> None:
    dims, axis = cell_dims(scan), len(scan.grid.factors) - 1
    indexes, mask = w.selection(dims, *rule_selection(w, scan, rule, cells))

    def assign(at: At) -> None:
        with w.provided(mask(at)):
            w.emit(w.stored[scan].assignment(at, w.spread(_value(w, rule, grouped(at, dims)), at)))

    with w.provided(joined("&&", _within(indexes[axis], step))):
        w.looped(flat_dims(dims), (*indexes[:axis], step, *indexes[axis + 1 :]), assign)
