"""Names that Stan accepts, and comments that stay comments."""

from __future__ import annotations

import itertools
import re
import unicodedata
from collections.abc import Hashable, Iterable

from bayesdsl.compiler.ir.dims import Dim
from bayesdsl.errors import listing

_RESERVED = frozenset(
    """
    array auto break cholesky_factor_corr cholesky_factor_cov column_stochastic_matrix complex complex_matrix
    complex_row_vector complex_vector continue corr_matrix cov_matrix data else export extern false fatal_error for
    functions generated if in int jacobian lower matrix model multiplier offset ordered parameters positive_ordered
    print profile quantities real reject repeat return row_stochastic_matrix row_vector simplex static struct
    sum_to_zero_matrix sum_to_zero_vector target then transformed true tuple typedef unit_vector until upper var vector
    void while
    """.split()  # noqa: SIM905
)
_RESERVED_ENDING = re.compile(r"_(lu?p[dm]f|lc?cdf)$")
_SIGNS = {"-": " minus ", "+": " plus ", "==": " is ", "!=": " is not ", "<": " below ", ">": " above "}
_LONGEST_MADE_UP = 32
_MOST_LABELS = 30


def _letter(character: str) -> str:
    """A Greek letter is spelt out, and an accent is dropped."""
    if character.isascii():
        return character
    words = unicodedata.name(character, "").split()
    if words[:1] == ["GREEK"]:
        return words[-1].capitalize() if "CAPITAL" in words else words[-1].lower()
    return unicodedata.normalize("NFKD", character).encode("ascii", "ignore").decode()


def allowed(name: str) -> str:
    """The name itself, if Stan allows it, and otherwise one like it."""
    name = re.sub(r"__+$", "_", re.sub(r"\W", "_", "".join(map(_letter, name))))
    name = name if name[:1].isalpha() else f"x{name}"
    return f"{name}_" if name in _RESERVED or _RESERVED_ENDING.search(name) else name


def name_for(text: str) -> str:
    """A name made from some model text: `mean(x)` gives `mean_x`."""
    for sign, words in _SIGNS.items():
        text = text.replace(sign, words)
    return "_".join(re.findall(r"[^\W_]+", text))[:_LONGEST_MADE_UP].rstrip("_") or "value"


def comment(text: str) -> str:
    """The text as a Stan comment, which nothing in the text can end."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    return "// " + " ".join(printable.replace("#include", "# include").split())


def numbering(dim: Dim) -> str:
    """In words, which number each label has; nothing if the labels are those numbers."""
    labels = list(dim.labels or dim.keys or ())
    if labels == list(range(1, len(labels) + 1)):
        return ""
    if dim.time or len(labels) > _MOST_LABELS:
        return f"1 = {labels[0]}, 2 = {labels[min(1, len(labels) - 1)]}, and so on to {len(labels)} = {labels[-1]}"
    return listing((f"{place} = {label}" for place, label in enumerate(labels, 1)), _MOST_LABELS, quote=False)


class Names:
    """Gives each thing a name of its own. The model's names come first."""

    def __init__(self, written: Iterable[str]) -> None:
        self._taken: set[str] = set()
        self._kept: dict[tuple[str, Hashable], str] = {}
        self.of_model = {name: self.new(name) for name in sorted(written, key=lambda name: allowed(name) != name)}

    def is_free(self, name: str) -> bool:
        return name not in self._taken

    def new(self, wanted: str) -> str:
        stem = allowed(wanted)
        numbered = (f"{stem.rstrip('_')}_{count}" for count in itertools.count(2))
        name = next(filter(self.is_free, itertools.chain([stem], numbered)))
        self._taken.add(name)
        return name

    def once(self, wanted: str, owner: Hashable = None) -> str:
        """A new name the first time, and then the same again."""
        if (wanted, owner) not in self._kept:
            self._kept[wanted, owner] = self.new(wanted)
        return self._kept[wanted, owner]
