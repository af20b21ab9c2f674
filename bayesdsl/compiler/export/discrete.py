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

from bayesdsl.compiler.export import statements
from bayesdsl.compiler.export.factors import TargetFactor
from bayesdsl.compiler.export.text.code import Code, listed, number
from bayesdsl.compiler.export.text.helpers import helper
from bayesdsl.compiler.export.text.indexes import At, Index, declared, flat, flat_dims, require_one
from bayesdsl.compiler.export.text.names import comment
from bayesdsl.compiler.export.writer import Writer
from bayesdsl.compiler.ir.dims import Dim, Dims, shape_of
from bayesdsl.compiler.messages import of_stan as say
from bayesdsl.errors import Span, listing


@dataclass(frozen=True)
class Discrete:
    """A discrete unknown to sum over, with the range of its values."""

    name: str
    span: Span
    # The axes of its units. For missing values, they are those of the column.
    dims: Dims
    least: int
    greatest: int

    @property
    def count(self) -> int:
        return self.greatest - self.least + 1


def names_in(w: Writer, factor: TargetFactor) -> set[str]:
    """The discrete unknowns that a factor depends on."""
    return w.changing & w.model.reach([factor.value, factor.density], "definition", "observed", "data").keys()


class _Sum:
    """Unknowns that share terms, and so are summed out together."""

    def __init__(self, w: Writer, unknowns: Sequence[Discrete]) -> None:
        self.w, self.unknowns, self.first = w, {x.name: x for x in unknowns}, unknowns[0]
        self.axes, self.names = flat_dims(self.first.dims), [w.names.of_model[name] for name in self.unknowns]
        if any(shape_of(flat_dims(x.dims)) != shape_of(self.axes) for x in unknowns):
            raise say.tied_discrete([*self.unknowns], self.first.span)
        self.count = math.prod(x.count for x in unknowns)
        self.terms, self.steps, self.before = (
            w.names.new(f"{self.names[0]}_{word}") for word in ("lp", "step_lp", "before")
        )
        # Of the term in hand: where it reads the unknowns, the loops that those indexes use, and whether it looks back.
        self._reads, self._counters, self._looks_back = list[At](), set[str](), False

    def state(self, name: str, at: At) -> Code:
        """What stands for one element. Whether that is the step before is settled once the whole term is known."""
        w, at = self.w, flat(at)
        words = set(re.findall(r"\w+", listed(at)))
        require_one(at)
        if words & {self.before, *self.names}:
            raise say.tied_discrete([*self.unknowns], self.first.span)
        self._reads.append(at)
        self._counters |= words & set(w.open_counters)
        return Code(self.before if self._is_before(at) else w.names.of_model[name], is_int=True)

    def _is_before(self, at: At) -> bool:
        return bool(at and self.axes[-1].time and at[-1].offset == -1)

    def _place(self, names: Sequence[str]) -> Code:
        """The number, from 1, of the combination of values that the variables with these names hold."""
        place, shift, stride = number(0), 1, self.count
        for name, x in zip(names, self.unknowns.values(), strict=True):
            value, stride = Code(name, is_int=True), stride // x.count
            place, shift = place + (number(stride) * value if stride > 1 else value), shift - stride * x.least
        return place + shift if shift >= 0 else place - abs(shift)

    def _target(self, factor: TargetFactor) -> str:
        """Where the term that was just written is added."""
        units = {(*at[:-1], at[-1].shifted(1)) if self._is_before(at) else at for at in self._reads}
        self._looks_back = any(map(self._is_before, self._reads))
        is_inner = not self._counters <= set(self.w.open_counters)
        if len(set(map(listed, units))) > 1 or is_inner or (self._looks_back and len(self.unknowns) > 1):
            raise say.tied_discrete([*self.unknowns], factor.density.span)
        # A term that turns out not to read the unknown is the same for each value, so any unit will do.
        unit = units.pop() if units else tuple(Index("1") for _ in self.axes)
        if self._looks_back:
            return f"{self.steps}[{listed([*unit, self._place([self.before]), self._place(self.names)])}]"
        return f"{self.terms}[{listed([*unit, self._place(self.names)])}]"

    def _written(self, factor: TargetFactor) -> tuple[list[str], bool]:
        """Its statements, and whether they read the step before."""
        self._reads, self._counters, self._looks_back = [], set(), False
        with self.w.collecting() as lines:
            statements.write(self.w, factor, lambda: self._target(factor))
        return lines, self._looks_back

    def write(self, terms: Sequence[TargetFactor]) -> None:
        w = self.w
        w.state = self.state
        written = [self._written(factor) for factor in terms]
        w.state, is_chain = None, any(looks_back for _, looks_back in written)
        how = ", by the forward algorithm" if is_chain else ""
        w.emit(comment(f"{listing(self.names, quote=False)} summed out{how}"))
        with w.nested(""):
            self._declare(self.terms, 1, "the log density of each unit's terms, for each value")
            if is_chain:
                self._declare(self.steps, 2, "the same for the terms that also depend on the step before")
            with contextlib.ExitStack() as loops:
                for name, x in zip(self.names, self.unknowns.values(), strict=True):
                    loops.enter_context(w.nested(f"for ({name} in {x.least}:{x.greatest})"))
                w.emit(*(line for lines, looks_back in written if not looks_back for line in lines))
                with w.nested(f"for ({self.before} in {self.first.least}:{self.first.greatest})"):
                    w.emit(*(line for lines, looks_back in written if looks_back for line in lines))
            axes = self.axes[:-1] if is_chain else self.axes
            w.looped(axes, w.all_of(axes), self._forward if is_chain else self._total)

    def _declare(self, name: str, rank: int, note: str) -> None:
        sizes, core = self.w.sizes(self.axes), [str(self.count)] * rank
        zeros = f"rep_{('vector', 'matrix')[rank - 1]}(0, {listed(core)})"
        zeros = f"rep_array({zeros}, {listed(sizes)})" if sizes else zeros
        self.w.emit(comment(note), f"{declared([*sizes, *core], rank)} {name} = {zeros};")

    def _total(self, at: At) -> None:
        require_one(at)
        unit = f"{self.terms}[{listed(at)}]" if at else self.terms
        self.w.emit(f"target += log_sum_exp({unit});")

    def _forward(self, at: At) -> None:
        require_one(at)
        w, time, count = self.w, self.axes[-1], str(self.count)
        forward, previous = (w.names.once(word) for word in ("forward", "previous"))
        w.emit(f"vector[{count}] {forward} = {self.terms}[{listed([*at, 1])}];")
        with w.loop(time, Index.between(2, w.size(time), 0)) as step:
            w.emit(f"vector[{count}] {previous} = {forward};")
            with w.loop(Dim(self.count), Index.every(count)) as value:
                cell = listed([*at, step])
                paths = helper(w, "log_sum_possible", Code(f"{previous} + {self.steps}[{cell}, :, {value}]"), rank=0)
                w.emit(f"{forward}[{value}] = {paths} + {self.terms}[{cell}, {value}];")
        w.emit(f"target += log_sum_exp({forward});")


def sum_out(w: Writer, unknowns: Mapping[str, Discrete], terms: Sequence[TargetFactor]) -> None:
    """Writes the terms that depend on discrete unknowns, with one sum for each set of unknowns that share terms."""
    groups = [{name} for name in unknowns]
    for names in (names_in(w, factor) for factor in terms):
        groups = [*(group for group in groups if not group & names), set().union(*(x for x in groups if x & names))]
    for group in groups:
        together = [x for name, x in unknowns.items() if name in group]
        _Sum(w, together).write([factor for factor in terms if names_in(w, factor) & group])
