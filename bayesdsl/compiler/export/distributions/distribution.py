"""A distribution as Stan calls it: its density and its tails, with any functions that the program must define."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from bayesdsl.compiler.export.text.code import (
    IMPOSSIBLE,
    Code,
    call,
    choose,
    infix,
    joined,
    listed,
    number,
)
from bayesdsl.compiler.export.text.draft import Draft, indented

Ends = tuple[Code | None, Code | None]
# From the draft, the value and the arguments, to what a function returns.
Formula = Callable[..., Code]
DENSITY, BELOW, ABOVE = "density", "lcdf", "lccdf"


class NoTail(Exception):
    """Stan has no formula for a tail of the distribution."""


@dataclass(frozen=True)
class Family:
    """A family of distributions, as Stan names and calls it.

    Its functions are Stan's own, but for those that have `formulas`.
    """

    name: str
    # The arguments, as a function declares them.
    formals: tuple[str, ...]
    whole: bool = False
    # From the arguments to the least and the greatest value.
    ends: Callable[..., Ends] = lambda *_: (None, None)
    formulas: Mapping[str, Formula] = field(default_factory=dict)
    has_tails: bool = True
    # Whether its first argument must be a vector if the value is one.
    pairs_first: bool = False
    # Whether its density is minus infinity outside the support, where Stan's own would raise an error.
    takes_any_value: bool = False
    # Whether it adds values to those of another, in which case its tails take any value.
    has_atoms: bool = False
    # Whether it is the same everywhere, so that a cut leaves it as it is.
    is_flat: bool = False
    # From the value and the arguments, to pairs of a test and the log density where that holds. They are the cases in
    # which Stan's own function would raise an error, or have no gradient.
    certain: Callable[..., Sequence[tuple[Code, Code]]] | None = None

    @property
    def takes_vectors(self) -> bool:
        return DENSITY not in self.formulas

    def function(self, draft: Draft, part: str) -> str:
        """The name of its density or of a tail, which is defined in the program if Stan lacks it."""
        if part != DENSITY and not self.has_tails:
            raise NoTail
        name = f"{self.name}_{part if part != DENSITY else 'lpmf' if self.whole else 'lpdf'}"
        if part in self.formulas:
            self._define(draft, name, ["y"], functools.partial(self.formulas[part], draft))
        return name

    def interval(self, draft: Draft) -> str:
        """The name of a function for the log probability of more than one value and at most another."""

        def formula(start: Code, stop: Code, *args: Code) -> Code:
            below, above = (functools.partial(Distribution(self, args).tail, draft, side) for side in (BELOW, ABOVE))
            # The difference is taken in whichever tail is the smaller.
            left, right = (
                call("log_diff_exp", below(stop), below(start)),
                call("log_diff_exp", above(start), above(stop)),
            )
            return choose(infix(below(start), "<", call("log", 0.5)), left, right)

        self._define(draft, name := draft.names.once(f"{self.name}_log_interval"), ["y_above", "y_at_most"], formula)
        return name

    def _define(self, draft: Draft, name: str, values: Sequence[str], formula: Formula) -> None:
        formals = (*(f"{'int' if self.whole else 'real'} {value}" for value in values), *self.formals)
        args = [Code(x.split()[1], int(x.startswith("vector")), x.startswith("int")) for x in formals]
        draft.define_function(name, f"real {name}({listed(formals)})", lambda: _returning(formula(*args)))


def _returning(code: Code) -> list[str]:
    """A chain of choices becomes a statement for each."""
    if not code.branches:
        return [f"return {code};"]
    test, yes, no = code.branches
    return [f"if ({test}) {{", *indented(_returning(yes)), "}", *_returning(no)]


def _beyond(x: Code, sign: str, end: Code | None) -> list[Code]:
    """The test, unless literals show that it fails."""
    if end is None:
        return []
    if x.value is not None and end.value is not None:
        holds = {"<": x.value < end.value, ">": x.value > end.value}.get(sign[0]) or ("=" in sign and x == end)
        return [number(1)] if holds else []
    return [infix(x, sign, end)]


def outside(x: Code, ends: Ends) -> Code | None:
    """A test that the value is beyond the ends; None if it cannot be."""
    return joined("||", _beyond(x, "<", ends[0]) + _beyond(x, ">", ends[1]))


@dataclass(frozen=True)
class Distribution:
    """A family with its arguments."""

    family: Family
    args: tuple[Code, ...]
    # A test that the arguments are invalid, where Stan would not say so by a log density of minus infinity.
    invalid: Code | None = None

    @property
    def ends(self) -> Ends:
        return self.family.ends(*self.args)

    def stated(self, draft: Draft) -> str:
        """As it stands after a `~`."""
        self.family.function(draft, DENSITY)
        return f"{self.family.name}({listed(self.args)})"

    def applied(self, draft: Draft, part: str, x: Code) -> Code:
        """The log density or the log of a tail, for a value within the support."""
        given = f" | {listed(self.args)}" if self.args else ""
        return Code(f"{self.family.function(draft, part)}({x}{given})")

    def density(self, draft: Draft, x: Code, is_inside: bool = False) -> Code:
        """The log density of any value. Outside the support Stan's own raises an error, which would end a whole sum."""
        test = None if is_inside or self.family.takes_any_value else outside(x, self.ends)
        return choose(self.invalid, IMPOSSIBLE, choose(test, IMPOSSIBLE, self.applied(draft, DENSITY, x)))

    def tail(self, draft: Draft, part: str, x: Code) -> Code:
        """The log probability of at most any value, or of more."""
        code, (low, high) = self.applied(draft, part, x), self.ends
        if self.family.has_atoms:
            return code
        before, after = (IMPOSSIBLE, number(0)) if part == BELOW else (number(0), IMPOSSIBLE)
        code = choose(joined("||", _beyond(x, ">=", high)), after, code)
        return choose(joined("||", _beyond(x, "<" if self.family.whole else "<=", low)), before, code)

    def between(self, draft: Draft, above: Code | None, at_most: Code | None) -> Code:
        """The log probability of more than one value and at most another."""
        if above and at_most:
            return call(self.family.interval(draft), above, at_most, *self.args, rank=0)
        return self.tail(draft, ABOVE, above) if above else self.tail(draft, BELOW, at_most or IMPOSSIBLE)
