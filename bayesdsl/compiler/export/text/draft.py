"""A Stan program while it is being written: its blocks, its data, and its loops."""

from __future__ import annotations

import contextlib
import re
import textwrap
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesdsl.compiler.export.text.code import LARGEST_INT, Code, NeedsLoop, infix
from bayesdsl.compiler.export.text.indexes import At, Index, Stored, declared, flat_dims, grouped
from bayesdsl.compiler.export.text.names import Names, comment, numbering
from bayesdsl.compiler.ir.dims import Dim, Dims, shape_of

Array = np.ndarray
BLOCKS = ("transformed data", "parameters", "transformed parameters", "model", "generated quantities")
# An axis with no more elements, such as that of c(a, b), is clearer with its size written out.
_LARGEST_LITERAL_SIZE = 4
_COUNTERS = {"rows": ("n", "i", "m"), "labels": ("j", "i", "l"), "fixed": ("k", "i", "l"), "time": ("t", "step")}
_WIDTH = 100


@dataclass(frozen=True)
class _Datum:
    values: Array
    type: str
    note: str


def are_ints(values: Array) -> bool:
    return bool(np.all((values == np.floor(values)) & (np.abs(values) <= LARGEST_INT)))


def indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _wrapped(line: str) -> list[str]:
    """A long line is broken at spaces. A long comment goes above the code that it is about."""
    if len(line) <= _WIDTH:
        return [line]
    margin, (code, _, note) = " " * (len(line) - len(line.lstrip())), line.strip().partition("// ")
    parts = ((note, f"{margin}// ", f"{margin}// "), (code, margin, margin + " " * 4))
    return [
        piece
        for text, first, later in parts
        for piece in textwrap.wrap(
            text, _WIDTH, initial_indent=first, subsequent_indent=later, break_long_words=False, break_on_hyphens=False
        )
    ]


class Draft:
    """The blocks and the data of a Stan program so far, with ways to add statements and loops to them."""

    def __init__(self, written_names: Iterable[str]) -> None:
        self.names = Names(written_names)
        self.functions: dict[str, list[str]] = {}
        self.blocks: dict[str, list[str]] = {block: [] for block in BLOCKS}
        # Where `emit` puts a line.
        self.lines: list[str] = []
        self._data: dict[str, _Datum] = {}
        self._passed: dict[Hashable, list[Stored]] = {}
        self._sizes: dict[Dim, str] = {}
        # The names that the model uses only to declare a size, by their values.
        self.written_sizes: dict[int, str] = {}
        self._axes: dict[tuple[str, int], Dim] = {}
        self._counters: set[str] = set()
        self.open_counters: list[str] = []

    def size(self, dim: Dim, owner: str = "") -> str:
        """An axis's length. That of an axis with no labels is called after the first array to have it."""
        if dim in self._sizes:
            return self._sizes[dim]
        if dim.kind == "fixed" and (written := self.written_sizes.get(dim.size)):
            self._data.setdefault(written, _Datum(np.array(dim.size), "int<lower=0>", numbering(dim)))
            return self._sizes.setdefault(dim, written)
        if dim.kind == "fixed" and dim.size <= _LARGEST_LITERAL_SIZE and not numbering(dim):
            return str(dim.size)
        if dim.kind == "rows" and "N" not in self._sizes.values() and (dim.observed or not owner):
            return self.name_size(dim, "N", "rows")
        what, of = "steps" if dim.time else {"fixed": "elements"}.get(dim.kind, dim.kind), dim.column or owner
        return self.name_size(dim, f"N_{of or what}", f"{what} of {of}" if of else what)

    def name_size(self, dim: Dim, wanted: str, note: str = "") -> str:
        name, labels = self._sizes.setdefault(dim, self.names.new(wanted)), numbering(dim)
        self._data[name] = _Datum(np.array(dim.size), "int<lower=0>", f"{note}: {labels}" if labels else note)
        return name

    def axis(self, size: int, of: str) -> Dim:
        """An axis whose length comes from the data, and so has a name however small it is."""
        if (of, size) not in self._axes:
            self.name_size(self._axes.setdefault((of, size), Dim(size)), f"N_{of}")
        return self._axes[of, size]

    def sizes(self, dims: Dims, owner: str = "") -> list[str]:
        return [self.size(dim, owner) for dim in flat_dims(dims)]

    def all_of(self, dims: Dims) -> At:
        return grouped([Index.every(size) for size in self.sizes(dims)], dims)

    def declare_data(self, name: str, values: Array, dims: Dims, note: str = "", bounds: str = "") -> Stored:
        """Data under a name that is already its own. Its type is int if that of the values is."""
        is_int, sizes = values.dtype.kind in "ib", self.sizes(dims, name)
        core, values = 0 if is_int else min(len(sizes), 2), values.reshape(shape_of(flat_dims(dims)))
        type_ = declared(sizes, core, "int" if is_int else "real", bounds)
        self._data[name] = _Datum(values.astype(int if is_int else float), type_, note)
        return Stored(name, core, is_int)

    def pass_data(self, wanted: str, values: Array, dims: Dims, note: str, bounds: str = "") -> Stored:
        """Data under a new name. The same values, asked for again under the same name, are passed once."""
        alike = self._passed.setdefault((wanted, dims, values.dtype.kind), [])
        for stored in alike:
            if np.array_equal(self._data[stored.name].values.ravel(), values.ravel()):
                return stored
        alike.append(self.declare_data(self.names.new(wanted), values, dims, note, bounds))
        return alike[-1]

    def data_called(self, name: str) -> Array | None:
        return self._data[name].values if name in self._data else None

    def bounds_of_positions(self, dim: Dim) -> str:
        return f"<lower=1, upper={self.size(dim)}>"

    def pass_positions(self, wanted: str, positions: Array, dim: Dim, note: str, along: Dim | None = None) -> Index:
        """Some positions on an axis, which are given counted from 0."""
        key = (wanted, dim, positions.tobytes())
        if key not in self._passed:
            own = (along or self.axis(len(positions), wanted),)
            stored = self.declare_data(self.names.new(wanted), positions + 1, own, note, self.bounds_of_positions(dim))
            self._passed[key] = [stored, Stored(self.size(own[0]), 0)]
        stored, count = self._passed[key]
        return Index(stored.name, count=count.name)

    def define_function(self, name: str, signature: str, body: Callable[[], Sequence[str]]) -> None:
        """Adds a function to the program: once, and after any function that its body needs."""
        if name not in self.functions:
            self.functions[name] = [f"{signature} {{", *indented(body()), "}"]

    def emit(self, *lines: str) -> None:
        self.lines.extend(lines)

    @contextlib.contextmanager
    def collecting(self) -> Iterator[list[str]]:
        """The lines that are emitted meanwhile go to a list of their own."""
        outer, self.lines = self.lines, []
        try:
            yield self.lines
        finally:
            self.lines = outer

    @contextlib.contextmanager
    def nested(self, heading: str) -> Iterator[None]:
        with self.collecting() as lines:
            yield
        if lines:
            self.emit(f"{heading} {{".lstrip(), *indented(lines), "}")

    @contextlib.contextmanager
    def provided(self, test: Code | None) -> Iterator[None]:
        """The lines that are emitted meanwhile go inside an `if`, unless there is no test."""
        with self.nested(f"if ({test})") if test else contextlib.nullcontext():
            yield

    @contextlib.contextmanager
    def loop(self, dim: Dim, positions: Index) -> Iterator[Index]:
        """The lines that are emitted meanwhile go inside a `for`. It gives the counter."""
        letters = _COUNTERS["time" if dim.time else dim.kind]
        names = (letter + str(count or "") for count in range(len(self.open_counters) + 9) for letter in letters)
        name = next(x for x in names if x not in self.open_counters and (x in self._counters or self.names.is_free(x)))
        self._counters.add(name if name in self._counters else self.names.new(name))
        self.open_counters.append(name)
        try:
            with self.nested(f"for ({name} in {positions.range})"):
                yield Index(name)
        finally:
            self.open_counters.pop()

    def repeat(
        self, dims: Dims, write: Callable[[At], None], chosen: Array | None = None, name: str = "", note: str = ""
    ) -> None:
        """Has a statement written for all the elements, or for those that are `chosen` on the leading axes.

        It is first tried for all at once, and gets one more loop each time that it raises `NeedsLoop`.
        """
        if chosen is not None and not chosen.any():
            return
        axes = flat_dims(dims)
        indexes, mask = self.selection(dims, chosen, name, note)

        def guarded(at: At) -> None:
            with self.provided(mask(at)):
                write(grouped(at, dims))

        self.looped(axes, indexes, guarded)

    def looped(self, axes: Dims, at: At, write: Callable[[At], None]) -> None:
        """Has a statement written at these indexes, inside as few loops as it needs."""
        several = [place for place, index in enumerate(at) if index.count]
        if len(several) <= 2:
            try:
                with self.collecting() as lines:
                    write(at)
            except NeedsLoop:
                if not several:
                    raise
            else:
                return self.emit(*lines)
        first = several[0]
        with self.loop(axes[first], at[first]) as counter:
            return self.looped(axes, (*at[:first], counter, *at[first + 1 :]), write)

    def selection(
        self, dims: Dims, chosen: Array | None, name: str, note: str
    ) -> tuple[At, Callable[[At], Code | None]]:
        """Indexes on the flat axes that hold the chosen elements, and a test for any others that they hold."""
        at = [Index.every(size) for size in self.sizes(dims)]
        if chosen is None or chosen.all():
            return tuple(at), lambda _: None
        axes = flat_dims(dims[: chosen.ndim])
        chosen, last = chosen.reshape(shape_of(axes)), len(axes) - 1
        steps = np.flatnonzero(chosen.any(tuple(range(last))))
        if axes[last].time:
            at[last] = Index.run(int(steps[0]) + 1, int(steps[-1]) + 1, self.size(axes[last]), axes[last].size)
            if chosen[..., steps[0] : steps[-1] + 1].all():
                return tuple(at), lambda _: None
        if not last and not dims[0].factors:
            return (self.pass_positions(name, steps, axes[0], note), *at[1:]), lambda _: None
        flags = self.pass_data(name, chosen, axes, f"1 for {note}", "<lower=0, upper=1>")
        return tuple(at), lambda own: infix(flags.at(own[: last + 1]), "==", 1)

    def finished(self, heading: Sequence[str]) -> tuple[str, dict[str, Any]]:
        """The program's text and its data, without what only an abandoned attempt at a statement asked for."""

        def words(lines: Iterable[str]) -> set[str]:
            return {word for line in lines for word in re.findall(r"\w+", line.partition("//")[0])}

        used = words(line for lines in self.blocks.values() for line in lines)
        used |= words(datum.type for name, datum in self._data.items() if name in used)
        data = sorted((x for x in self._data.items() if x[0] in used), key=lambda x: x[0] not in self._sizes.values())
        blocks = {
            "functions": [line for lines in self.functions.values() for line in lines],
            "data": [f"{x.type} {name};  {comment(x.note)}" if x.note else f"{x.type} {name};" for name, x in data],
            **self.blocks,
        }
        used |= words(blocks["data"])
        renamed = [f"{old} is {new}" for old, new in self.names.of_model.items() if old != new and new in used]
        notes = list(heading)
        if renamed:
            notes.append(f"Stan does not allow some names, so here {', '.join(renamed)}.")
        lines = [*map(comment, notes)]
        lines += [line for name, own in blocks.items() if own for line in (f"{name} {{", *indented(own), "}")]
        text = "".join(f"{piece}\n" for line in lines for piece in _wrapped(line))
        return text, {name: datum.values.tolist() for name, datum in data}
