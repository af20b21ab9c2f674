"""What the file of a fit holds, in memory."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesdsl.compiler.ir.settings import Settings
from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.pipeline import compile_program
from bayesdsl.data.columns import Column
from bayesdsl.errors import BayesError, BayesWarning
from bayesdsl.model import Model
from bayesdsl.posterior.outputs import Named, Outputs
from bayesdsl.posterior.representations import Posterior
from bayesdsl.syntax.printer import show_statement
from bayesdsl.syntax.tree import Statement


class ChangedMeaning(BayesError):
    """Today's compiler does not read a saved model as it was fitted, or cannot be shown to."""


@dataclass(frozen=True, eq=False)
class SavedModel:
    """A model's text with its data, which today's compiler may or may not accept."""

    text: str
    columns: Mapping[str, Column]
    settings: Settings

    @functools.cached_property
    def model(self) -> Model:
        return Model(self.text)

    @property
    def statements(self) -> Sequence[Statement]:
        """Its lines, or none if the text no longer parses."""
        try:
            return self.model.statements
        except BayesError:
            return ()

    def with_statements(self, statements: Iterable[Statement]) -> SavedModel:
        """It keeps its own text, comments included, unless the lines differ."""
        lines = tuple(statements)
        return self if lines == tuple(self.statements) else replace(self, text="\n".join(map(show_statement, lines)))

    @functools.cached_property
    def _compiled(self) -> Program | str:
        try:
            return compile_program(self.model.statements, self.columns, self.settings)
        except BayesError as error:
            return error.problem
        except Exception as error:  # Even a fault in the compiler must not keep the draws from opening.
            return repr(error)

    @property
    def compiles(self) -> bool:
        return isinstance(self._compiled, Program)

    @property
    def program(self) -> Program:
        if isinstance(self._compiled, str):
            raise ChangedMeaning(f"it is now refused ({self._compiled})")
        return self._compiled


@dataclass(frozen=True, eq=False)
class Check:
    """A few draws of the parameters and of the reported definitions, and the model's log density at each."""

    draws: Named
    log_density: np.ndarray


@dataclass(frozen=True, eq=False)
class Contents:
    """All that a saved fit holds."""

    saved: SavedModel
    method: str
    reason: str
    warnings: list[BayesWarning]
    posterior: Posterior
    # The outputs that the posterior holds, and the names of those that only the model can give.
    outputs: Outputs
    derived: list[str]
    check: Check | None
