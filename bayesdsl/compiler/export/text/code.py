"""Stan's expressions as text, with as few brackets as their precedence allows."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

_CHOICE, _PREFIX, _POWER, _TRANSPOSED, _ATOM = 0, 7, 8, 9, 10
_PRECEDENCE = {
    "||": 1, "&&": 2, "==": 3, "!=": 3, "<": 4, "<=": 4, ">": 4, ">=": 4, "+": 5, "-": 5, "*": 6, "/": 6, ".*": 6,
    "./": 6,
}  # fmt: skip
# Stan's integers have 32 bits.
LARGEST_INT = 2**31 - 1


class NeedsLoop(Exception):
    """Stan has no one expression for all the elements that were asked for."""


@dataclass(frozen=True)
class Code:
    """An expression. Python's arithmetic signs combine such expressions element by element."""

    text: str
    # 0 for a number, 1 for a vector or an array of integers, and 2 for a matrix.
    rank: int = 0
    is_int: bool = False
    precedence: int = _ATOM
    # Its value, if it is a literal.
    value: float | None = None
    # If it is a choice: the test, and the values where that holds and fails.
    branches: tuple[Code, Code, Code] | None = None

    def __str__(self) -> str:
        return self.text

    def operand(self, precedence: int = _ATOM) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"

    @property
    def is_test(self) -> bool:
        return _CHOICE < self.precedence < _PRECEDENCE["+"]

    @property
    def in_declaration(self) -> str:
        """As it stands between < and >."""
        return self.operand(_PRECEDENCE["+"])

    def __add__(self, other: Operand) -> Code:
        other = as_code(other)
        return self if other.value == 0 else other if self.value == 0 else infix(self, "+", other)

    def __sub__(self, other: Operand) -> Code:
        other = as_code(other)
        if self.value is not None and other.value is not None:
            return number(self.value - other.value)
        return self if other.value == 0 else infix(self, "-", other)

    def __rsub__(self, other: float) -> Code:
        return number(other) - self

    def __mul__(self, other: Operand) -> Code:
        other = as_code(other)
        return infix(self, ".*" if self.rank and other.rank else "*", other)

    def __truediv__(self, other: Operand) -> Code:
        other = as_code(other)
        left, right = (as_real(self), other) if self.is_int and other.is_int else (self, other)
        return infix(left, "./" if right.rank else "/", right)

    def __rtruediv__(self, other: float) -> Code:
        return number(other) / self

    def __pow__(self, other: Operand) -> Code:
        other = as_code(other)
        sign, rank = ".^" if self.rank or other.rank else "^", max(self.rank, other.rank)
        return Code(f"{self.operand()}{sign.center(4) if rank else sign}{other.operand()}", rank, False, _POWER)

    def __neg__(self) -> Code:
        if self.value is not None:
            return number(-self.value)
        return Code(f"-{self.operand(_POWER)}", self.rank, self.is_int, _PREFIX)


Operand = Code | float


def number(value: float) -> Code:
    value = float(value)
    if not math.isfinite(value):
        name = "not_a_number" if math.isnan(value) else "positive_infinity" if value > 0 else "negative_infinity"
        return Code(f"{name}()", value=value)
    is_int = value.is_integer() and abs(value) <= LARGEST_INT
    return Code(str(int(value)) if is_int else repr(value), 0, is_int, _PREFIX if value < 0 else _ATOM, value)


IMPOSSIBLE = number(-math.inf)


def as_code(x: Operand) -> Code:
    return x if isinstance(x, Code) else number(x)


def as_real(x: Code) -> Code:
    """The value as a real, since Stan would drop the remainder of a quotient of integers, or overflow a product."""
    if not x.is_int:
        return x
    if x.rank:
        return call("to_vector", x)
    return infix(Code("1.0"), "*", x) if x.value is None else replace(x, text=f"{x}.0", is_int=False)


def infix(left: Operand, sign: str, right: Operand, rank: int | None = None) -> Code:
    """Joins two expressions by a sign, with brackets where they are needed."""
    left, right, level = as_code(left), as_code(right), _PRECEDENCE[sign]
    is_test = level < _PRECEDENCE["+"]
    if is_test:
        require_scalars(left, right)
    # stanc warns of a comparison of comparisons that has no brackets.
    is_comparison = is_test and sign not in ("&&", "||")
    before, after = (_PRECEDENCE["+"],) * 2 if is_comparison else (level, level + 1)
    text = f"{left.operand(before)} {sign} {right.operand(after)}"
    rank = max(left.rank, right.rank) if rank is None else rank
    return Code(text, rank, is_test or (left.is_int and right.is_int), level)


def call(function: str, *args: Operand, rank: int | None = None) -> Code:
    """A call of a Stan function. Unless `rank` says otherwise, the function works element by element."""
    codes = list(map(as_code, args))
    rank = max((x.rank for x in codes), default=0) if rank is None else rank
    return Code(f"{function}({listed(codes)})", rank)


def listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def require_scalars(*args: Code) -> None:
    """Raises `NeedsLoop` unless each is a single number."""
    if any(x.rank for x in args):
        raise NeedsLoop


def choose(test: Code | None, yes: Operand, no: Operand) -> Code:
    """Stan's `test ? yes : no`, which computes only the side that is chosen. With no test, it is `no`."""
    yes, no = as_code(yes), as_code(no)
    if test is None or test.value is not None:
        return yes if test and test.value else no
    require_scalars(test, yes, no)
    return Code(
        f"{test.operand(1)} ? {yes.operand(1)} : {no}", 0, yes.is_int and no.is_int, _CHOICE, None, (test, yes, no)
    )


def truth(x: Code) -> Code:
    """The value as a condition, which in Stan must be an integer."""
    return x if x.is_int else infix(x, "!=", 0)


def joined(sign: str, tests: Sequence[Code]) -> Code | None:
    """The tests joined by `&&` or `||`; None if there are none."""
    if not tests:
        return None
    chain = tests[0]
    for test in tests[1:]:
        chain = infix(chain, sign, test)
    return chain


def transposed(x: Code) -> Code:
    if x.precedence == _TRANSPOSED:
        return Code(x.text[:-1], x.rank)
    return Code(f"{x.operand()}'", x.rank, precedence=_TRANSPOSED)


def vector_of(elements: Iterable[Operand]) -> Code:
    return transposed(Code(f"[{listed(map(as_code, elements))}]", 1))


def extreme(function: str, candidates: Sequence[Code | None]) -> Code | None:
    """The greatest ("fmax") or the least ("fmin") of those that are given. Literals are compared here."""
    given = [x for x in dict.fromkeys(candidates) if x]
    literals = [x.value for x in given if x.value is not None]
    terms = [x for x in given if x.value is None]
    if literals:
        terms.append(number(max(literals) if function == "fmax" else min(literals)))
    while len(terms) > 1:
        terms[:2] = [call(function, *terms[:2])]
    return terms[0] if terms else None
