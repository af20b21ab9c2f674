"""Errors and warnings, and how they quote the model."""

from __future__ import annotations

import difflib
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

_QUOTE_WIDTH = 100


@dataclass(frozen=True, slots=True)
class Source:
    """Model text, and the file that it came from."""

    text: str
    path: str | None = None


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of model text."""

    source: Source
    start: int
    end: int
    # For text in the body of a function: the call for which it was written out.
    call: Span | None = None

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def text(self) -> str:
        return " ".join(self.source.text[self.start : self.end].split())

    def to(self, other: Span) -> Span:
        if self.call is other.call:
            return Span(self.source, self.start, other.end, self.call)
        # A function's body and its arguments lie apart in the text. Only the call holds both.
        return max(self, other, key=lambda span: len(span.calls())).calls()[0]

    def calls(self) -> list[Span]:
        """The calls that lead to it, from the innermost."""
        return [self.call, *self.call.calls()] if self.call else []

    def quote(self) -> tuple[str, str]:
        """The line on which the span starts, and carets to put under it."""
        text = self.source.text
        first = text.rfind("\n", 0, self.start) + 1
        line = text[first:].partition("\n")[0].replace("\t", " ")
        skip = max(len(line) - len(line.lstrip()), self.start - first - _QUOTE_WIDTH + 20 * (len(line) > _QUOTE_WIDTH))
        skip = min(skip, self.start - first)
        line, column = line[skip : skip + _QUOTE_WIDTH + 20].rstrip(), self.start - first - skip
        return line, " " * column + "^" * max(1, min(self.end - self.start, len(line) - column))


class _Report(Exception):
    """A problem in the user's terms, where it is, and the likely fix."""

    def __init__(self, problem: str, span: Span | None = None, hint: str | None = None) -> None:
        super().__init__(problem, span, hint)
        self.problem, self.span, self.hint = problem, span, hint

    @property
    def message(self) -> str:
        """The problem and its fix, without the quoted source."""
        return f"{self.problem}; {self.hint}" if self.hint else self.problem

    @property
    def line(self) -> int | None:
        return self.span.line if self.span else None

    def __str__(self) -> str:
        if self.span is None:
            return self.message
        place = f"{self.span.source.path}, line" if self.span.source.path else "line"
        line, carets = self.span.quote()
        inline = self.hint and len(carets) + len(self.hint) < _QUOTE_WIDTH
        hint = "" if not self.hint else f" {self.hint}" if inline else f"\n{self.hint}"
        calls = self.span.calls()
        shown = ("\n    ".join((f"\nin the call on line {x.line}:", *x.quote())) for x in calls[:-1][:2] + calls[-1:])
        return f"{place} {self.line}: {self.problem}\n    {line}\n    {carets}{hint}{''.join(shown)}"


class BayesError(_Report):
    """The root of every error that bayesdsl raises."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows this instead of our internal frames, which tell a user nothing.
        return [f"{type(self).__name__}: {self}"]


class ParseError(BayesError):
    """The text is not in the model language."""


class ModelError(BayesError):
    """The model does not make sense, alone or with this data."""


class DataError(BayesError):
    """The data cannot be read or used."""


class FitError(BayesError):
    """The method found no answer that can be trusted."""


class BayesWarning(_Report, UserWarning):
    """The root of every warning that bayesdsl gives."""


_held: ContextVar[list[BayesWarning] | None] = ContextVar("held_warnings", default=None)


@contextmanager
def holding_warnings() -> Iterator[list[BayesWarning]]:
    """Collects our warnings in place of giving them. Unlike `warnings.catch_warnings`, it affects only this thread."""
    held: list[BayesWarning] = []
    token = _held.set(held)
    try:
        yield held
    finally:
        _held.reset(token)


def warn(warning: BayesWarning) -> None:
    """Gives the warning at the user's own call."""
    if (held := _held.get()) is not None:
        held.append(warning)
        return
    package, frame = os.path.dirname(__file__) + os.sep, sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame = frame.f_back
    # No registry: Python would otherwise show a warning once, and stay silent when a refit has the same trouble.
    module = frame.f_globals.get("__name__", "<unknown>")
    warnings.warn_explicit(warning, type(warning), frame.f_code.co_filename, frame.f_lineno, module)


def nearest(name: str, candidates: Iterable[str], cutoff: float = 0.7) -> str | None:
    """The candidate that `name` is most likely a slip for."""
    folded = {other.casefold(): other for other in sorted(candidates) if other != name}
    # A spreadsheet's header often has a unit after the name.
    matches = [other for other in folded if other.startswith(f"{name.casefold()} (")]
    matches = matches or difflib.get_close_matches(name.casefold(), folded, n=1, cutoff=cutoff)
    return folded[matches[0]] if matches else None


def suggest(name: str, candidates: Iterable[str], otherwise: str | None = None) -> str | None:
    """A hint that offers the nearest candidate."""
    closest = nearest(name, candidates)
    return f"did you mean '{closest}'?" if closest else otherwise


def listing(items: Iterable[Any], most: int = 6, quote: bool = True) -> str:
    """Items as prose: 'a', 'b' and 3 more."""
    words = [f"'{item}'" if quote else str(item) for item in items]
    if len(words) > most:
        return f"{', '.join(words[:most])} and {len(words) - most:,} more"
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(count: int, noun: str) -> str:
    """A count with its noun: 1 row, 2 rows."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
