"""The sets of rows in a program's choices."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesdsl.compiler.ir.model import Line
from bayesdsl.compiler.lower.binder import Binder
from bayesdsl.compiler.lower.expressions.by_group import group_name
from bayesdsl.compiler.lower.program import Program, Term
from bayesdsl.compiler.lower.values import Value
from bayesdsl.graph.segments import Segments

Array = np.ndarray


@dataclass(frozen=True, eq=False)
class Sets:
    """The sets of one line. `rows` are the rows of the data in which it holds, and `groups` divides those."""

    terms: Sequence[Term]
    indexes: Sequence[Value]
    rows: Array
    groups: Segments

    @property
    def line(self) -> Line:
        return self.terms[0].line

    @property
    def observed(self) -> Array:
        values = self.terms[0].observed
        assert values is not None
        return np.asarray(values[self.rows])

    def differ_in(self, column: Array) -> Array:
        """For each set, whether its rows have different values in a column of the data."""
        return self.groups.differ_in(column[self.rows])

    def first_with(self, bad: Array) -> str:
        """In words, the first of the sets that are `bad`."""
        return group_name(self.indexes, self.rows[self.groups.first[bad].min()])


def is_choice(line: Line) -> bool:
    """Whether the line picks one row from each set."""
    return bool(line.law and line.law.form.family.in_sets)


def sets_of(program: Program) -> list[Sets]:
    """The sets of each line that describes observed choices."""
    sets = []
    for line in dict.fromkeys(term.line for term in program.likelihood if is_choice(term.line)):
        terms, binder = [term for term in program.terms if term.line is line], Binder(program.ir, program.table)
        rows = np.sort(np.concatenate([np.arange(x.length) if x.rows is None else x.rows for x in terms]))
        numbers = line.density.args[1]
        groups = Segments.of([binder.observed.value(numbers).node.value[rows]])
        sets.append(Sets(terms, [binder.observed.value(index) for index in numbers.args], rows, groups))
    return sets
