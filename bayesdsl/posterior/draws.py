"""Draws by name, and expressions of the model language on them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesdsl.arguments import check_answer_size
from bayesdsl.compiler.frontend.infer.queries import typed_query
from bayesdsl.compiler.ir.dims import Dim, Dims, element_names, name_of
from bayesdsl.compiler.ir.model import ModelIR
from bayesdsl.compiler.lower.binder import Binder
from bayesdsl.compiler.lower.variables import VariableBinder
from bayesdsl.data.labels import Label
from bayesdsl.errors import BayesError, ModelError, counted, listing, suggest
from bayesdsl.graph.backends.plan import evaluate
from bayesdsl.graph.node import inputs_under
from bayesdsl.syntax.parser import parse_expression

if TYPE_CHECKING:
    import pandas as pd


class UnknownName(BayesError, KeyError):
    """A KeyError too, as a mapping's must be."""


class Draws(Mapping[str, np.ndarray]):
    """Maps each name to an array with the draws first. `draws["a[female]"]` is one element."""

    def __init__(
        self,
        arrays: Mapping[str, Any],
        axes: Mapping[str, Dims] | None = None,
        context: Callable[[], Binder] | None = None,
        summaries: Mapping[str, np.ndarray] | None = None,
        categories: Mapping[str, Sequence[Label]] | None = None,
    ) -> None:
        self._arrays = {name: np.atleast_1d(values) for name, values in arrays.items()}
        if len({len(values) for values in self._arrays.values()}) > 1:
            raise BayesError("every name must have the same number of draws, along its first axis")
        given = axes or {}
        self.axes = {name: given.get(name, tuple(map(Dim, x.shape[1:]))) for name, x in self._arrays.items()}
        # What the other names in an expression mean: the model's data and definitions.
        self._context = context
        # The frozen summaries, such as mean(x) or a smooth's basis, with which these parameters have their meaning.
        self.summaries = dict(summaries or {})
        # The labels of the names whose values are categories, numbered from 1.
        self.categories = dict(categories or {})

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
        name = name_of(str(key), self._arrays)
        choices = self.elements(name) if name in self._arrays else list(self._arrays)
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
        return Draws, (self._arrays, self.axes, None, self.summaries, self.categories)

    def elements(self, name: str) -> list[str]:
        return element_names(name, self.axes[name])

    def to_frame(self, labels: bool = False) -> pd.DataFrame:
        """A table with a row for each draw and a column for each element. With `labels`, categories are named."""
        import pandas as pd

        def table(name: str) -> pd.DataFrame:
            numbers = pd.DataFrame(self[name].reshape(self.size, -1), columns=self.elements(name))
            if not (labels and name in self.categories):
                return numbers
            codes = numbers.fillna(0).astype(int) - 1
            return codes.apply(pd.Categorical.from_codes, categories=self.categories[name])

        parts = [table(name) for name in self]
        return pd.concat(parts, axis=1) if parts else pd.DataFrame()

    def eval(self, expression: str) -> np.ndarray:
        """An expression of the model language, such as 'a["male"] - a["female"]', on every draw."""
        return self._evaluate(expression)[0]

    def assign(self, **expressions: str) -> Draws:
        """These draws with more names, each an expression that may use those before it."""
        draws = self
        for name, expression in expressions.items():
            values, axes = draws._evaluate(expression)
            draws = draws.with_arrays({name: values}, {name: axes})
        return draws

    def with_arrays(self, arrays: Mapping[str, np.ndarray], axes: Mapping[str, Dims]) -> Draws:
        """These draws with some names added or replaced."""
        return Draws({**self._arrays, **arrays}, {**self.axes, **axes}, self._context, self.summaries, self.categories)

    def _evaluate(self, expression: str) -> tuple[np.ndarray, Dims]:
        parsed = parse_expression(expression)
        binder = self._context() if self._context else VariableBinder(ModelIR({}, ()), {})
        value = binder.value(typed_query(parsed, binder, self.axes)).number().check()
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
