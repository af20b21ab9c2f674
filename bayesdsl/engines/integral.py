"""An estimate of the integral of a density."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Integral:
    """An estimate of a density's integral: its log, and the Monte Carlo standard error of that log."""

    log: float
    error: float = 0.0

    @classmethod
    def of_ratios(cls, log_ratios: np.ndarray, log_constant: float) -> Integral:
        """From independent importance ratios, whose logs all lack the constant."""
        ratios = np.exp(log_ratios - (top := log_ratios.max()))
        mean = ratios.mean()
        return cls(float(top + math.log(mean) + log_constant), float(ratios.std() / mean / math.sqrt(len(ratios))))

    def __truediv__(self, other: Integral) -> Integral:
        """The ratio of two integrals, whose estimates must be independent."""
        return Integral(self.log - other.log, math.hypot(self.error, other.error))
