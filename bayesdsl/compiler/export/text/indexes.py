"""Which elements of an array are meant, and how a Stan variable that holds the array gives them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bayesdsl.compiler.export.text.code import Code, NeedsLoop, call, listed, transposed
from bayesdsl.compiler.ir.dims import Dims
from bayesdsl.compiler.library.broadcasting import places_among


def _plus(text: str, offset: int) -> str:
    if text.isdigit() or not text:
        return str(int(text or 0) + offset)
    return f"{text} {'+' if offset > 0 else '-'} {abs(offset)}" if offset else text


@dataclass(frozen=True)
class Index:
    """One position on an axis, or several: all of them, a range, or those in an array of integers."""

    base: str = ""
    # What is added to a single position.
    offset: int = 0
    # How many positions there are, if there are several.
    count: str | None = None
    # For a range: its first position, the length of the axis, and how many positions are left out at its end.
    ends: tuple[int, str, int] | None = None
    # For the cells of a grid: the index on each of its factors.
    factors: tuple[Index, ...] = ()

    @classmethod
    def between(cls, first: int, length: str, left_out: int) -> Index:
        return cls(count=_plus(length, 1 - first - left_out), ends=(first, length, left_out))

    @classmethod
    def run(cls, first: int, last: int, length: str, size: int) -> Index:
        """The last position is counted from whichever end of the axis is nearer."""
        if first == last:
            return cls(str(first))
        return cls.between(first, "", -last) if 2 * last < size else cls.between(first, length, size - last)

    @classmethod
    def every(cls, length: str) -> Index:
        return cls.between(1, length, 0)

    @property
    def is_all(self) -> bool:
        return self.ends is not None and self.ends[::2] == (1, 0)

    @property
    def range(self) -> str:
        """What a loop over its positions runs through."""
        if not self.ends:
            return self.base
        first, length, left_out = self.ends
        last = _plus(length, -left_out)
        return f"{first}:{f'({last})' if ' ' in last else last}"

    def __str__(self) -> str:
        return ":" if self.is_all else self.range if self.count else _plus(self.base, self.offset)

    def shifted(self, steps: int) -> Index:
        if self.ends:
            first, length, left_out = self.ends
            return Index.between(first + steps, length, left_out - steps)
        if self.count and steps:
            raise NeedsLoop
        return replace(self, offset=self.offset + steps)


# An index for each axis of an expression.
At = tuple[Index, ...]


def flat(at: Sequence[Index]) -> At:
    """With the factors of a grid in the place of its cells."""
    return tuple(own for index in at for own in index.factors or [index])


def flat_dims(dims: Dims) -> Dims:
    return tuple(own for dim in dims for own in dim.factors or [dim])


def grouped(indexes: Sequence[Index], dims: Dims) -> At:
    """Undoes `flat`."""
    rest = iter(indexes)
    return tuple(Index(factors=tuple(next(rest) for _ in dim.factors)) if dim.factors else next(rest) for dim in dims)


def counts(at: Sequence[Index]) -> list[str]:
    """The sizes of the result."""
    return [index.count for index in flat(at) if index.count]


def require_one(at: Sequence[Index]) -> None:
    """Raises `NeedsLoop` unless the indexes pick a single element."""
    if counts(at):
        raise NeedsLoop


def along(dims: Dims, target: Dims, at: At, has_batch: bool = False) -> At:
    """The indexes for an operand with `dims`, given those for the result that it is broadcast into."""
    places = list(range(len(dims))) if len(target) < 2 else places_among(dims, target, has_batch)
    several = [place for place in places if counts([at[place]])]
    if several != sorted(several) or 0 < len(counts([at[place] for place in several])) < len(counts(at)):
        raise NeedsLoop
    return tuple(at[place] for place in places)


def declared(sizes: Sequence[str], core: int, element: str = "real", bounds: str = "") -> str:
    """The type of an array whose last `core` axes are those of a vector or a matrix."""
    outer, inner = sizes[: len(sizes) - core], sizes[len(sizes) - core :]
    element = ("real", "vector", "matrix")[core] if element == "real" else element
    inner = inner[:1] if "cor" in element or "cov" in element else inner
    array = f"array[{listed(outer)}] " if outer else ""
    shape = f"[{listed(inner)}]" if inner else ""
    return array + element + bounds + shape


@dataclass(frozen=True)
class Stored:
    """A variable, or any expression that can be indexed."""

    name: str
    # How many of its last axes are those of a vector or a matrix. Any before them are an array's.
    core: int
    is_int: bool = False

    def place(self, at: Sequence[Index]) -> str:
        indexes = list(flat(at))
        while indexes and indexes[-1].is_all:
            indexes.pop()
        if self.is_int and len(indexes) > 2 and not counts(indexes):
            # stanli reads no more than two indexes of an integer that is itself an index.
            return self.name + "".join(f"[{index}]" for index in indexes)
        return f"{self.name}[{listed(indexes)}]" if indexes else self.name

    def is_row(self, at: Sequence[Index]) -> bool:
        """Whether these are elements of one row of a matrix."""
        return self.core == 2 and [bool(index.count) for index in flat(at)[-2:]] == [False, True]

    def is_array(self, at: Sequence[Index]) -> bool:
        return any(index.count for index in flat(at)[: len(flat(at)) - self.core])

    def at(self, at: Sequence[Index]) -> Code:
        """A number, a vector, a matrix, or an array of integers."""
        code = Code(self.place(at), len(counts(at)), self.is_int)
        if self.is_array(at) and code.rank > 1:
            raise NeedsLoop
        if self.is_array(at) and not self.is_int:
            return call("to_vector", code)
        return transposed(code) if self.is_row(at) else code

    def assignment(self, at: Sequence[Index], value: Code) -> str:
        if self.is_array(at):
            raise NeedsLoop
        return f"{self.place(at)} = {transposed(value) if self.is_row(at) else value};"
