"""The text of a model while it is being written: its names, its definitions and its round numbers."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from bayesdsl.compiler.library.functions import FUNCTIONS
from bayesdsl.distributions.table import DISTRIBUTIONS
from bayesdsl.syntax.printer import show_number

_LINE_WIDTH = 100
_RESERVED = {*FUNCTIONS, *DISTRIBUTIONS, "TRUE", "FALSE", "Inf", "pi", "i"}
_SIGNS = {">=": "from", "<=": "up_to", ">": "above", "<": "below", "!=": "not", "^": "pow", "/": "per", "-": "minus"}


@dataclass(frozen=True)
class Written:
    """Terms of the linear model, and the lines that give their parameters priors, under a heading."""

    heading: str
    terms: list[str]
    lines: list[str]


class Draft:
    def __init__(self, columns: Collection[str], centres: bool = True) -> None:
        self._taken, self.centres = {*columns, *_RESERVED}, centres
        # The mean of each expression of data that has been centred.
        self.means: dict[str, float] = {}
        # The name of each expression of data that has been given one.
        self.definitions: dict[str, str] = {}

    def name(self, *words: str) -> str:
        """A new name. It is numbered if a column, a function or an earlier name has it."""
        plain = re.sub(r"[^\w]+", "_", "_".join(words)).strip("_") or "x"
        plain = plain if plain[0].isalpha() else f"x_{plain}"
        numbered = itertools.chain([plain], (f"{plain}_{count}" for count in itertools.count(2)))
        self._taken.add(name := next(x for x in numbered if x not in self._taken))
        return name

    def define(self, text: str, *words: str) -> str:
        """The name of a line that defines this expression of data."""
        if text not in self.definitions:
            self.definitions[text] = self.name(*words)
        return self.definitions[text]


def in_words(text: str) -> str:
    """An expression as part of a name: age_above_40."""
    return "_".join(_SIGNS.get(part, part) for part in re.findall(r"[<>!]=|[<>^/]|(?<= )-(?= )|\w+", text)) or "x"


def defining_sum(left: str, parts: Sequence[str]) -> str:
    """A definition, on as many lines as its sum needs."""
    first, *rest = parts or ["0"]
    lines = [f"{left} <- {first}"]
    for part in rest:
        if len(lines[-1]) + len(part) + 3 > _LINE_WIDTH:
            lines[-1] += " +"
            lines.append(f"    {part}")
        else:
            lines[-1] += f" + {part}"
    return "\n".join(lines)


def section(heading: str, lines: Iterable[str]) -> str:
    """Lines under a comment; nothing if there are none."""
    body = "\n".join(lines)
    return body and f"# {' '.join(heading.split())}\n{body}"


def round_scale(value: float) -> str:
    """The nearest of 1, 1.5, 2, 2.5, 3, 4 and so on to 9, times a power of ten."""
    # The last digits of a sum depend on the order of the rows, and must not break a tie.
    digits, power = f"{value:.7e}".split("e")
    leading = min((1, 1.5, 2, 2.5, *range(3, 11)), key=lambda step: abs(step - float(digits)))
    return show_number(float(f"{leading}e{power}"))


def round_location(value: float, scale: float) -> str:
    """With no more digits than matter beside the scale."""
    digits = -math.floor(math.log10(scale / 2))
    return show_number(round(round(float(value), digits + 7), digits) + 0.0)
