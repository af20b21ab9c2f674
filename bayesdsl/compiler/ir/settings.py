"""What, besides its text and its data, decides how a model is read."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from bayesdsl.compiler.ir.nodes import Limits


@dataclass(frozen=True)
class Settings:
    start: Mapping[str, np.ndarray] = field(default_factory=dict)
    constraints: Mapping[str, Limits] = field(default_factory=dict)
    # Whether missing values in a column with a line of its own become parameters.
    impute: bool = True
    # Frozen summaries that are known already, by their text.
    summaries: Mapping[str, np.ndarray] = field(default_factory=dict)
    # The fitted columns that the model ignored. A saved fit keeps only the names that could mislead in new data.
    ignored: tuple[str, ...] = ()
