"""Draws by name, and expressions of the model language on them."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesdsl.arguments import check_answer_size
from bayesdsl.compiler.prediction import Prediction
from bayesdsl.compiler.scope import Scope
from bayesdsl.compiler.values import Axes, Axis, Value, element_names, shape_of
from bayesdsl.errors import BayesError, ModelError, counted, listing, suggest
from bayesdsl.graph.node import constant, inputs_under, placeholder
from bayesdsl.graph.plan import evaluate
from bayesdsl.syntax import tree
from bayesdsl.syntax.parser import parse_expression
from bayesdsl.syntax.tree import Expression, Name, Text

if TYPE_CHECKING:
    import pandas as pd


class UnknownName(BayesError, KeyError):
    """A KeyError too, as a mapping's must be."""


class Draws(Mapping[str, np.ndarray]):
    """Maps each name to an array with the draws first. `draws["a[female]"]` is one element."""

    def __init__(
        self, arrays: Mapping[str, Any], axes: Mapping[str, Axes] | None = None, context: Prediction | None = None
    ) -> None:
        self._arrays = {name: np.atleast_1d(values) for name, values in arrays.items()}
        if len({len(values) for values in self._arrays.values()}) > 1:
            raise BayesError("every name must have the same number of draws, along its first axis")
        given = axes or {}
        self.axes = {name: given.get(name, tuple(map(Axis, x.shape[1:]))) for name, x in self._arrays.items()}
        # What the other names in an expression mean: the model's data and definitions.
        self._context = context

    @property
    def size(self) -> int:
        """The number of draws."""
        return len(next(iter(self._arrays.values()), ()))

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __getitem__(self, key: str) -> np.ndarray:
        if key in self._arrays:
            return self._arrays[key]
        name, bracket, _ = str(key).partition("[")
        choices = self.elements(name) if bracket and name in self._arrays else list(self._arrays)
        for spelling in (key, str(key).replace(", ", ",").replace('"', "").replace("'", "")):
            if spelling in choices:
                return self._arrays[name].reshape(self.size, -1)[:, choices.index(spelling)]
        raise UnknownName(
            f"these draws have no '{key}'", hint=suggest(str(key), choices, f"they have {listing(choices, 12)}")
        )

    def __eq__(self, other: object) -> bool:
        same_names = isinstance(other, Mapping) and set(other) == set(self)
        return same_names and all(np.array_equal(self[name], other[name], equal_nan=True) for name in self)  # type: ignore[index]

    def __reduce__(self) -> tuple[Any, ...]:
        return Draws, (self._arrays, self.axes)

    def elements(self, name: str) -> list[str]:
        return element_names(name, self.axes[name])

    def to_frame(self) -> pd.DataFrame:
        """A table with a row for each draw and a column for each element."""
        import pandas as pd

        parts = [pd.DataFrame(x.reshape(len(x), -1), columns=self.elements(name)) for name, x in self._arrays.items()]
        return pd.concat(parts, axis=1) if parts else pd.DataFrame()

    def eval(self, expression: str) -> np.ndarray:
        """An expression of the model language, such as 'a["male"] - a["female"]', on every draw."""
        return self._evaluate(expression)[0]

    def assign(self, **expressions: str) -> Draws:
        """These draws with more names, each an expression that may use those before it."""
        draws = self
        for name, expression in expressions.items():
            values, axes = draws._evaluate(expression)
            draws = Draws(draws._arrays | {name: values}, draws.axes | {name: axes}, self._context)
        return draws

    def _evaluate(self, expression: str) -> tuple[np.ndarray, Axes]:
        parsed = parse_expression(expression)
        value = _DrawsScope(self, self._context).number(parsed).check()
        if absent := [node.attr for node in inputs_under([value.node]) if node.attr not in self._arrays]:
            problem = f"this needs '{absent[0].removesuffix(' (drawn)')}', which these draws do not have"
            raise ModelError(problem, parsed.span, f"they have {listing(self)}")
        check_answer_size(self.size, value.node.size, "with n=")
        return evaluate([value.node], self._arrays, self.size)[0], value.axes

    def __repr__(self) -> str:
        shapes = (name + (f"[{', '.join(map(str, x.shape[1:]))}]" if x.ndim > 1 else "") for name, x in self.items())
        if not self:
            return "<no draws: the model has no definitions>"
        return f"<{counted(self.size, 'draw')} of {', '.join(shapes)}>"


class _DrawsScope(Scope):
    outer: Prediction | None

    def __init__(self, draws: Draws, context: Prediction | None) -> None:
        self.draws, self.outer = draws, context

    @functools.cached_property
    def _known(self) -> set[str]:
        outline = self.outer.outline if self.outer else None
        return {*self.draws, *((*outline.mentioned, *outline.definitions) if outline else ())}

    def lookup(self, name: Name) -> Value:
        if name.text in self.draws.axes:
            axes = self.draws.axes[name.text]
            labelled = any(axis.column for axis in axes)
            return Value(placeholder(name.text, shape_of(axes)), axes, name.span, bare=name if labelled else None)
        if name.text not in self._known and any(
            name.text in (axis.labels or ()) for axes in self.draws.axes.values() for axis in axes
        ):
            # As elements are printed: a[male].
            return self.evaluate(Text(name.text, name.span))
        if name.text == "pi" and "pi" not in self._known:
            return Value(constant(np.pi), (), name.span)
        if self.outer is None or name.text not in self._known or self.is_row_index(name):
            hint = suggest(name.text, self._known, f"the names here are {listing(sorted(self._known), 12)}")
            raise ModelError(f"'{name.text}' is not in these draws or in the model", name.span, hint)
        return self.outer.lookup(name)

    def is_data(self, expression: Expression) -> bool:
        names = [name.text for name in tree.names(expression)]
        if not names or self.outer is None:
            return not names
        return all(name in self._known and name not in self.draws.axes for name in names) and self.outer.is_data(
            expression
        )
