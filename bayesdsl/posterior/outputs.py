"""What a fit has draws of. A Program supplies this description, and so does a saved file."""

from __future__ import annotations

import math
from collections.abc import Container, Mapping
from dataclasses import dataclass

import numpy as np

from bayesdsl.compiler.ir.dims import Dims, element_names, shape_of
from bayesdsl.compiler.lower.program import Program

Array = np.ndarray
Named = dict[str, Array]


@dataclass(frozen=True, eq=False)
class Outputs:
    """The names, axes and free elements of a fit's parameters and reported definitions."""

    # The axes of each parameter, and then of each reported definition.
    axes: Mapping[str, Dims]
    # For each parameter, the flat positions of the elements that are unknown. These are the elements of `Fit.coef`.
    free: Mapping[str, Array]
    # The parameters whose values are whole numbers.
    discrete: frozenset[str]
    # What computes them, if there is such a thing.
    program: Program | None = None

    @classmethod
    def of(cls, program: Program) -> Outputs:
        free = {name: program.free_elements(name) for name in program.parameters}
        discrete = frozenset(name for v in program.variables if v.distribution.support.whole for name in v.names)
        return cls(program.output_axes, free, discrete, program)

    def only(self, names: Container[str]) -> Outputs:
        """The description of some of them, with no program."""
        axes = {name: entry for name, entry in self.axes.items() if name in names}
        free = {name: entry for name, entry in self.free.items() if name in names}
        return Outputs(axes, free, self.discrete.intersection(free))

    def shape(self, name: str) -> tuple[int, ...]:
        return shape_of(self.axes[name])

    def size(self, name: str) -> int:
        return math.prod(self.shape(name))

    @property
    def draw_size(self) -> int:
        """The number of elements in one draw of them all."""
        return sum(map(self.size, self.axes))

    def elements(self, name: str) -> list[str]:
        return element_names(name, self.axes[name])

    def free_elements(self) -> list[str]:
        return [x for name, free in self.free.items() for x in np.array(self.elements(name), object)[free]]

    def chosen(self, name: str) -> Array | slice:
        """Picks a parameter's free elements, or all of a definition's, and makes no copy where that is all of them."""
        return self.free[name] if name in self.free and len(self.free[name]) < self.size(name) else slice(None)

    def places(self) -> Named:
        """For each parameter, where each of its elements lies among all the free ones; -1 if it is not free."""
        places, count = {}, 0
        for name, free in self.free.items():
            places[name] = np.full(self.size(name), -1)
            places[name][free] = np.arange(count, count + len(free))
            count += len(free)
        return places

    def flatten(self, draws: Mapping[str, Array]) -> Array:
        """Draws by free elements."""
        return np.hstack([draws[name].reshape(len(draws[name]), -1)[:, self.chosen(name)] for name in self.free])

    def unflatten(self, flat: Array) -> Named:
        """The parameters, from their free elements in columns. Any other element is NaN."""
        draws, count = {}, 0
        for name, free in self.free.items():
            part = flat[:, count : count + len(free)]
            count += len(free)
            if len(free) < self.size(name):
                part, values = np.full((len(flat), self.size(name)), np.nan), part
                part[:, free] = values
            draws[name] = part.reshape(len(flat), *self.shape(name))
        return draws
