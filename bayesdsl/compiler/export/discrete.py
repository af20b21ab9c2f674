"""Summing out discrete unknowns: unit by unit, or along a chain by the forward algorithm.

Each term is written once, inside a loop over the values. The index at which it reads the unknown says which unit the
term belongs to, so a term that reads two elements is refused, unless they are two steps of a chain.
"""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bayesdsl.compiler.export import factors
from bayesdsl.compiler.export.code import Code, listed, number
from bayesdsl.compiler.export.factors import Factor
from bayesdsl.compiler.export.helpers import helper
from bayesdsl.compiler.export.indexes import At, Index, declared, flat, flat_dims, require_one
from bayesdsl.compiler.export.names import comment
from bayesdsl.compiler.export.writer import Writer, refusing_loops
from bayesdsl.compiler.ir.dims import Dim, Dims, shape_of
from bayesdsl.compiler.messages import of_stan as say
from bayesdsl.errors import Span, listing


@dataclass(frozen=True)
class Discrete:
    name: str
    span: Span
    # The axes of its units. For missing values, they are those of the column.
    dims: Dims
    least: int
    greatest: int

    @property
    def count(self) -> int:
        return self.greatest - self.least + 1


def names_in(w: Writer, factor: Factor) -> set[str]:
    return w.changing & w.model.reach([factor.value, factor.density], "definition", "observed", "data").keys()


class _Sum:
    """Unknowns that share terms, and so are summed out together."""

    def __init__(self, w: Writer, unknowns: Sequence[Discrete]) -> None:
        self.w, self.unknowns, self.first = w, {x.name: x for x in unknowns}, unknowns[0]
        self.axes, stem = flat_dims(self.first.dims), w.names.of_model[self.first.name]
        if any(shape_of(flat_dims(x.dims)) != shape_of(self.axes) for x in unknowns):
            raise say.tied_discrete([*self.unknowns], self.first.span)
        self.count = math.prod(x.count for x in unknowns)
        self.terms, self.steps, self.before = (w.names.new(f"{stem}_{word}") for word in ("lp", "step_lp", "before"))
        self.is_chain, self._reads = False, list[tuple[str, At]]()
        self._depth, self._counters = len(w.open_counters), set[str]()

    def state(self, name: str, at: At) -> Code:
        """What stands for one element. Whether that is the step before is settled once the whole term is known."""
        w, at = self.w, flat(at)
        words = set(re.findall(r"\w+", listed(at)))
        require_one(at)
        if words & {self.before, *(w.names.of_model[x] for x in self.unknowns)}:
            raise say.tied_discrete([*self.unknowns], self.first.span)
        self._reads.append((name, at))
        self._counters |= words & set(w.open_counters)
        return Code(self.before if self._is_before(at) else w.names.of_model[name], is_int=True)

    def _is_before(self, at: At) -> bool:
        return bool(at and self.axes[-1].time and at[-1].offset == -1)

    def _place(self, before: bool = False) -> Code:
        """The number, from 1, of the combination of values."""
        place = number(0)
        for x in self.unknowns.values():
            value = Code(self.before if before else self.w.names.of_model[x.name], is_int=True)
            place = (place * x.count if place.value is None else place) + (
                value + (1 - x.least) if x is [*self.unknowns.values()][-1] else value - x.least
            )
        return place

    def _target(self, factor: Factor) -> str:
        """Where the term that was just written is added."""
        units = {(*at[:-1], at[-1].shifted(1)) if self._is_before(at) else at for _, at in self._reads}
        looks_back = any(self._is_before(at) for _, at in self._reads)
        is_inner = not self._counters <= set(self.w.open_counters)
        self._reads, self._counters = [], set()
        if len({listed(unit) for unit in units}) > 1 or is_inner or (looks_back and len(self.unknowns) > 1):
            raise say.tied_discrete([*self.unknowns], factor.density.span)
        # A term that turns out not to read the unknown is the same for each value, so any unit will do.
        unit = units.pop() if units else tuple(Index("1") for _ in self.axes)
        self.looks_back = looks_back
        if looks_back:
            return f"{self.steps}[{listed([*unit, self._place(before=True), self._place()])}]"
        return f"{self.terms}[{listed([*unit, self._place()])}]"

    def _written(self, factor: Factor) -> tuple[list[str], bool]:
        self._reads, self._counters, self.looks_back = [], set(), False
        with refusing_loops(factor.density.span), self.w.collecting() as lines:
            factors.write(self.w, factor, lambda: self._target(factor))
        return lines, self.looks_back

    def write(self, terms: Sequence[Factor]) -> None:
        w = self.w
        w.state = self.state
        written = [self._written(factor) for factor in terms]
        w.state, is_chain = None, any(looks_back for _, looks_back in written)
        sizes, names = w.sizes(self.axes), listing((w.names.of_model[x] for x in self.unknowns), quote=False)
        count = self._count()
        w.emit(comment(f"{names} summed out{', by the forward algorithm' * is_chain}"))
        with w.nested(""):
            self._declare(self.terms, sizes, [count], "the log density of each unit's terms, for each value")
            if is_chain:
                self._declare(
                    self.steps, sizes, [count] * 2, "the same for the terms that also depend on the step before"
                )
            with contextlib.ExitStack() as loops:
                for x in self.unknowns.values():
                    loops.enter_context(w.nested(f"for ({w.names.of_model[x.name]} in {self._values(x)})"))
                w.emit(*(line for lines, looks_back in written if not looks_back for line in lines))
                with w.nested(f"for ({self.before} in {self._values(self.first)})"):
                    w.emit(*(line for lines, looks_back in written if looks_back for line in lines))
            axes = self.axes[: len(self.axes) - is_chain]
            w.looped(axes, w.all_of(axes), lambda at: self._forward(at, count) if is_chain else self._total(at))

    def _count(self) -> str:
        return str(self.count)

    def _values(self, x: Discrete) -> str:
        return f"{x.least}:{x.greatest}"

    def _declare(self, name: str, sizes: Sequence[str], core: Sequence[str], note: str) -> None:
        zeros = f"rep_{('vector', 'matrix')[len(core) - 1]}(0, {listed(core)})"
        zeros = f"rep_array({zeros}, {listed(sizes)})" if sizes else zeros
        self.w.emit(comment(note), f"{declared([*sizes, *core], len(core))} {name} = {zeros};")

    def _total(self, at: At) -> None:
        require_one(at)
        self.w.emit(f"target += log_sum_exp({self.terms}{f'[{listed(at)}]' * bool(at)});")

    def _forward(self, at: At, count: str) -> None:
        require_one(at)
        w, time = self.w, self.axes[-1]
        forward, previous = (w.names.once(word) for word in ("forward", "previous"))
        w.emit(f"vector[{count}] {forward} = {self.terms}[{listed([*at, 1])}];")
        with w.loop(time, Index.between(2, w.size(time), 0)) as step:
            w.emit(f"vector[{count}] {previous} = {forward};")
            with w.loop(Dim(self.count), Index.every(count)) as value:
                cell = listed([*at, step])
                paths = helper(w, "log_sum_possible", Code(f"{previous} + {self.steps}[{cell}, :, {value}]"), rank=0)
                w.emit(f"{forward}[{value}] = {paths} + {self.terms}[{cell}, {value}];")
        w.emit(f"target += log_sum_exp({forward});")


def sum_out(w: Writer, unknowns: Mapping[str, Discrete], terms: Sequence[Factor]) -> None:
    groups = [{name} for name in unknowns]
    for names in (names_in(w, factor) for factor in terms):
        groups = [*(group for group in groups if not group & names), set().union(*(x for x in groups if x & names))]
    for group in groups:
        _Sum(w, [x for name, x in unknowns.items() if name in group]).write(
            [x for x in terms if names_in(w, x) & group]
        )
