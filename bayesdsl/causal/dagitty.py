"""The text of dagitty, or of Graphviz (DOT), to a graph, through the Lark grammar."""

from __future__ import annotations

import functools
import itertools
import math
import os
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from lark import Lark, Token, Transformer_NonRecursive, UnexpectedCharacters, UnexpectedToken, v_args
from lark.exceptions import VisitError

from bayesdsl import limits
from bayesdsl.causal.dags import Dag, Edge, find_cycle, require_few
from bayesdsl.causal.gml import as_dot
from bayesdsl.errors import BayesError, ModelError, ParseError, Source, Span, suggest
from bayesdsl.syntax.parser import read_grammar
from bayesdsl.textfile import read_text

DagLike = Dag | str | os.PathLike[str]
Mark = tuple[Token, Token | None]

_MARKS = {
    **dict.fromkeys(("unobserved", "latent", "hidden", "observed", "u", "l"), "unobserved"),
    **dict.fromkeys(("exposure", "source", "e"), "exposures"),
    **dict.fromkeys(("outcome", "target", "o"), "outcomes"),
    **dict.fromkeys(("adjusted", "a"), "adjusted"),
    **dict.fromkeys(("selected", "s"), "selected"),
}
_TRUTHS = {**dict.fromkeys(("1", "true", "yes", ""), True), **dict.fromkeys(("0", "false", "no"), False)}
_GML = re.compile(r"(?is)\s*(creator [^\n]*\s*)?graph\s*\[.*\bnode\s*\[\s*id\s")
_MERMAID = re.compile(r"\s*(graph|flowchart) +(TD|TB|BT|LR|RL)\b(?!\s*[{<-])")
_FILE_NAME = re.compile(r"[\w./\\:~-]+\.(dag|dagitty|dot|gv|gml|txt)")
_ARROWS = {"->": "->", "→": "->", "<-": "<-", "←": "<-", "<->": "<->", "↔": "<->"}
_REVERSED = {"->": "<-", "<-": "->", "<->": "<->"}
_ARROW_HINT = "write an arrow as ->, <- or <->"
_CHARACTER_HINTS = {
    **dict.fromkeys("-−–<>", f"{_ARROW_HINT}, and put double quotes round a name with a hyphen"),
    **dict.fromkeys("~+", "write Y ~ A + B as {A B} -> Y"),
    **dict.fromkeys("()", "give only the text inside dagitty( ), and put double quotes round a name with brackets"),
    **dict.fromkeys("'`‘’", "put double quotes round a name, and none round the graph"),
}


def as_dag(graph: DagLike) -> Dag:
    """Reads a causal graph from dagitty's text, such as "X -> Y; X <- Z -> Y; U [unobserved]", or from a `Path`."""
    if isinstance(graph, Dag):
        return graph
    if isinstance(graph, os.PathLike):
        return _parse(read_text(Path(graph).expanduser()), os.fspath(graph))
    if not isinstance(graph, str):
        raise BayesError(f"a graph is text or a Dag, not a {type(graph).__name__}", hint='write dag("X -> Y")')
    return as_dag(Path(graph)) if os.path.isfile(graph) or _FILE_NAME.fullmatch(graph) else _parse(graph, None)


def _parse(text: str, path: str | None) -> Dag:
    if len(text) > limits.MODEL_CHARACTERS:
        raise ParseError(f"the graph has {len(text):,} characters, and the limit is {limits.MODEL_CHARACTERS:,}")
    source = Source(text.replace("\r\n", "\n").replace("\r", "\n"), path)
    if _GML.match(source.text):
        return _parse(as_dot(source.text), None)
    _refuse_other_notations(source.text)
    try:
        tree = _parser().parse(source.text)
    except UnexpectedCharacters as error:
        raise _explain_character(source, error.pos_in_stream or 0) from None
    except UnexpectedToken as error:
        raise _explain_token(source, error.token, set(error.expected)) from None
    try:
        is_dot = any(isinstance(part, Token) and "digraph" in part.lower() for part in tree.children[:1])
        return _Reader(source, is_dot).transform(tree)
    except VisitError as error:
        raise error.orig_exc from None


def _refuse_other_notations(text: str) -> None:
    """Refuses text whose words the grammar would take for variables, though they mean something else."""
    if _MERMAID.match(text):
        raise ParseError("this is Mermaid's text for a chart", hint="remove its first line, and keep only the arrows")
    lines = [line.partition("#")[0].partition("//")[0] for line in text.splitlines()]
    if not re.search(r"[{}\[;<>→←↔]", "".join(lines)) and sum(len(line.split()) > 1 for line in lines) > 1:
        problem = "this graph has no arrows: it looks like dagitty's older text, or a list of pairs"
        raise ParseError(problem, hint="write each arrow as in A -> B, or put dag { } round variables that have none")


@functools.cache
def _parser() -> Lark:
    return Lark(read_grammar("dagitty"), parser="lalr")


def _span(source: Source, token: Token) -> Span:
    return Span(source, token.start_pos or 0, token.end_pos or 0)


def _explain_character(source: Source, place: int) -> ParseError:
    character, span = source.text[place], Span(source, place, place + 1)
    if character in '"“”':
        return ParseError("this quote is never closed", span, "close it on the same line")
    hint = _CHARACTER_HINTS.get(character, "remove it, or put double quotes round a name that contains it")
    return ParseError(f"{character!r} has no meaning in a graph", span, hint)


def _explain_token(source: Source, token: Token, expected: set[str]) -> ParseError:
    span = _span(source, token)
    if expected <= {"NAME", "LBRACE", "_SUBGRAPH"}:
        return ParseError("this arrow has no variable after it", _last(source, span, token, "<>-→←↔"), "add a name")
    if expected <= {"NAME", "NUMBER"}:
        return ParseError("a value is missing after '='", span, f'write it as in pos="1,2"; or {_ARROW_HINT}')
    if "RSQB" in expected:
        return ParseError("this '[' is never closed", _last(source, span, token, "["), "add ] after its marks")
    if token.type == "$END":
        return ParseError("this '{' is never closed", _unclosed_brace(source), "add } at its end")
    if token.type == "ARROW":
        hint = "add a name, or move a mark such as [exposure] to a line of its own"
        return ParseError("this arrow has no variable before it", span, hint)
    if token.type == "NUMBER":
        return _explain_character(source, span.start)
    hints = {
        "COMMA": "group variables as in {A B} -> Y, and separate statements with ;",
        "_CLOSE": "remove it, or add the { that it closes",
        "LSQB": "put all of a variable's marks in one pair of brackets after its name",
    }
    return ParseError(f"'{token}' cannot stand here", span, hints.get(token.type, "check the braces before it"))


def _last(source: Source, span: Span, token: Token, characters: str) -> Span:
    """The last of these characters before the token at which parsing stopped."""
    end = span.end if token.type == "$END" else span.start
    place = max(source.text.rfind(character, 0, end) for character in characters)
    return Span(source, place, place + 1)


def _unclosed_brace(source: Source) -> Span:
    opened = [0]
    for found in re.finditer(r'"[^"\n]*"|#.*|[{}]', source.text):
        opened = [*opened, found.start()] if found[0] == "{" else opened[:-1] if found[0] == "}" else opened
    return Span(source, opened[-1], opened[-1] + 1)


def _unquoted(token: Token) -> str:
    return re.sub(r'\\(["\\])', r"\1", token[1:-1]) if token[0] in '"“”' else str(token)


@v_args(inline=True)
class _Reader(Transformer_NonRecursive[Token, Dag]):
    """Collects the graph. Each statement gives the variables that it names."""

    def __init__(self, source: Source, is_dot: bool) -> None:
        super().__init__()
        self._source, self._is_dot = source, is_dot
        self._names: set[str] = set()
        self._arrows: dict[Edge, Token] = {}
        self._bidirected: set[Edge] = set()
        self._marked: dict[str, set[str]] = defaultdict(set)
        self._positions: dict[str, tuple[float, float]] = {}

    def _error(self, problem: str, token: Token, hint: str | None) -> ParseError:
        return ParseError(problem, _span(self._source, token), hint)

    def start(self, *parts: Token | set[str]) -> Dag:
        if parts and isinstance(parts[0], Token) and (kind := re.match(r"(?i)(strict\s+)?(mag|pag)\b", parts[0])):
            raise self._error(f"a {kind[2]} is not a DAG", parts[0], "draw each hidden cause, or write it as A <-> B")
        if not self._names:
            raise ParseError("the graph is empty", hint="write arrows such as X -> Y; X <- Z -> Y")
        if cycle := find_cycle(self._arrows):
            spans = (_span(self._source, self._arrows[edge]) for edge in itertools.pairwise(cycle))
            hint = "remove or reverse an arrow; for feedback, give each time a variable of its own"
            raise ModelError(f"the graph has a cycle, {' -> '.join(cycle)}", max(spans, key=lambda s: s.start), hint)
        return Dag(self._names, self._arrows, bidirected=self._bidirected, positions=self._positions, **self._marked)

    def setting(self, name: Token, _: Token) -> set[str]:
        if name != "bb" and not self._is_dot:
            raise self._error(f"'{name}' is not a setting of a graph", name, _ARROW_HINT)
        return set()

    def variable(self, token: Token) -> set[str]:
        if not (name := _unquoted(token)).strip():
            raise self._error("this name is empty", token, "write a name between the quotes")
        self._names.add(name)
        require_few(len(self._names))
        return {name}

    def group(self, *statements: set[str]) -> set[str]:
        return set().union(*statements)

    def mark(self, name: Token, value: Token | None) -> Mark:
        return name, value

    def marks(self, *marks: Mark) -> tuple[Mark, ...]:
        return marks

    def variables(self, names: set[str], marks: tuple[Mark, ...] | None) -> set[str]:
        for word, value in marks or ():
            key, text = _unquoted(word).lower(), _unquoted(value).lower() if value else ""
            if key == "pos" and value:
                self._positions |= dict.fromkeys(names, self._position(value))
            elif key in _MARKS:
                if text not in _TRUTHS:
                    raise self._error(f"'{word}' is either yes or no", value or word, f'write {word}="yes" or "no"')
                if _TRUTHS[text] != (key == "observed"):
                    self._marked[_MARKS[key]] |= names
            elif key == "label" and text.startswith("unobserved"):  # As in DoWhy's "Unobserved Confounders".
                self._marked["unobserved"] |= names
            elif value is None:
                hint = suggest(word, _MARKS, "the marks are unobserved, exposure, outcome, adjusted and pos=")
                raise self._error(f"'{word}' is not a mark for a variable", word, hint)
        return names

    def defaults(self, keyword: Token, marks: tuple[Mark, ...]) -> set[str]:
        """Graphviz's `graph [ ]`, `node [ ]` and `edge [ ]`. In dagitty's text a variable may have such a name."""
        keys = {_unquoted(word).lower() if value else "" for word, value in marks}
        if not self._is_dot and keys & {"", "pos", *_MARKS}:
            return self.variables(self.variable(keyword), marks)
        if keys & {"", *_MARKS} or self._drawn("->", marks) != "->":
            raise self._error(f"marks cannot be given to every {keyword} at once", keyword, "mark each one by name")
        return set()

    def _drawn(self, arrow: str, marks: tuple[Mark, ...]) -> str:
        """The arrow as Graphviz's attributes draw it."""
        for word, value in marks:
            setting = _unquoted(word).lower(), _unquoted(value or word).lower()
            if setting in (("dir", "none"), ("arrowhead", "none"), ("style", "invis")):
                raise self._error(f"an edge with {word}={value} is not an arrow", word, "remove this, or the edge")
            arrow = {("dir", "both"): "<->", ("dir", "back"): _REVERSED[arrow]}.get(setting, arrow)
        return arrow

    def _position(self, value: Token) -> tuple[float, float]:
        try:
            x, y = map(float, _unquoted(value).removesuffix("!").split(","))
        except ValueError:
            x = y = math.nan
        if not math.isfinite(x + y):
            raise self._error("a position is two numbers", value, 'write it as in pos="1,0.5"')
        return x, y

    def edges(self, *parts: Any) -> set[str]:
        *chain, marks = parts
        for word, _ in marks or ():
            if word.lower() in _MARKS and len(word) > 1:
                name = min(chain[-1], default="X")
                raise self._error(f"'{word}' marks a variable, not an arrow", word, f"write ; {name} [{word}] after it")
        for left, token, right in zip(chain[::2], chain[1::2], chain[2::2], strict=False):
            if (arrow := _ARROWS.get(re.sub("[-−–]+", "-", token))) is None:
                raise self._error(f"a DAG has no edge '{token}'", token, _ARROW_HINT)
            arrow = self._drawn(arrow, marks or ())
            pairs = list(itertools.product(*map(sorted, (right, left) if arrow == "<-" else (left, right))))
            if arrow == "<->":
                self._bidirected.update(pair for pair in pairs if pair[0] != pair[1])
            else:
                self._arrows |= dict.fromkeys(pairs, token)
        return set().union(*chain[::2])
