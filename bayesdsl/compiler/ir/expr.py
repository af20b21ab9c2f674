"""Expressions: an operation, its arguments, and the dimensions of its result."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from bayesdsl.compiler.ir.dims import Dims
from bayesdsl.distributions.family import Form
from bayesdsl.errors import Span
from bayesdsl.graph.node import Node, ordered


@dataclass(frozen=True, eq=False, slots=True)
class Operator:
    """What an `Expr` does. One with no `code` has a handler in `binding`."""

    name: str
    # From its arguments' nodes to its own. With `shaped`, the result's shape comes first.
    code: Callable[..., Node] | None = None
    shaped: bool = False
    # From its result and its other arguments to the first, or with `commutes` to either, if that can be done.
    inverse: Callable[..., Node] | None = None
    commutes: bool = False
    # For the inverse of a link: what it makes, "positive" or "probability".
    link: str | None = None


# Leaves, by their `attr`: a number, a text, a site's name, a column's name, and a parameter whose draws are given.
NUMBER, TEXT, SITE, COLUMN, GIVEN = map(Operator, ("number", "text", "site", "column", "given"))
# A summary of the fitted rows of its argument. `attr` is its text, and the function that computes it.
SUMMARY = Operator("summary")
# A distribution, with `Law` as its `attr`; and a draw from one, with `Unknown`.
LAW, UNKNOWN = Operator("law"), Operator("unknown")
# A log density or tail: its arguments are a value and a law, and `attr` is which.
DENSITY = Operator("density")
# Where each label of its argument lies on a dimension, with `Lookup`; and the category of each, among `attr`.
POSITIONS, LEVEL = Operator("positions"), Operator("level")
# A column's value in each group: by label, or in each row. `attr` is the names of the column and of the index.
PER_LABEL, OF_GROUP = Operator("per label"), Operator("of group")
# Its argument as true or false; whether two texts are equal; a column with its missing values filled in.
TRUTH, SAME_TEXT, FILLED = Operator("truth"), Operator("same text"), Operator("filled")
# Whether a value was missing from the data, even if it is imputed.
IS_MISSING = Operator("is.na")
# What a question cannot have. `attr` is the error to raise if it is needed.
REFUSED = Operator("refused")


@dataclass(frozen=True, eq=False, slots=True)
class Expr:
    op: Operator
    args: tuple[Expr, ...]
    dims: Dims
    span: Span
    attr: Any = None
    # Whether it depends on no parameter.
    is_data: bool = False
    is_text: bool = False
    # Whether the first dimension is a loop over rows, as after x[i], so that a vector combines with each row.
    looped: bool = False
    # Whether a vector lies across, as t(v) does.
    across: bool = False
    # The arguments with one value in each row, which get another axis to meet a vector in each row.
    lifted: tuple[int, ...] = ()
    # The dimensions whose elements it picks from or combines. For these it keeps its fitted meaning, or is refused.
    mixes: Dims = ()
    # Where a parameter with labels was used without its index.
    bare: Span | None = None


@dataclass(frozen=True, slots=True)
class Law:
    """The arguments of its `Expr` are those of the form, then the ends of the truncation that are given."""

    function: str
    form: Form
    # What it describes, and where the truncation is written.
    subject: Span
    cut: Span | None = None
    has_ends: tuple[bool, bool] = (False, False)


Limits = tuple[float | None, float | None]


@dataclass(frozen=True, slots=True)
class Unknown:
    """A draw from one prior: a parameter, one element of it, several that share it, or a simulated outcome.

    The arguments of its `Expr` are its law, unless the prior is flat; then the condition or the cutpoint below it.
    """

    names: tuple[str, ...]
    # Its place in the flattened parameter, and that element's name, if it is one element.
    position: int | None = None
    key: str | None = None
    # A type with a constraint of its own, such as "simplex".
    structure: str | None = None
    # What its uses and constraints demand.
    limits: tuple[Limits, ...] = ()
    follows: bool = False
    conditional: bool = False
    # Whether it stands for the missing values of a discrete column.
    whole: bool = False


@dataclass(frozen=True, slots=True)
class Lookup:
    """The one dimension in `mixes` is searched; it belongs to `owner`."""

    owner: str
    # Whether a whole number may stand for a position although the data's labels are text.
    by_position: bool = False


def subexpressions(roots: Iterable[Expr]) -> list[Expr]:
    """Each after its arguments. Sites and summaries are not looked into."""
    return ordered(roots, lambda expr: () if expr.op is SUMMARY else expr.args)
