"""The parameter values that a question starts from: a fit's draws, or those that the user gives."""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from bayesdsl.arguments import whole
from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.lower.simulate import Simulation
from bayesdsl.errors import BayesError, listing
from bayesdsl.posterior.fitted import Fitted
from bayesdsl.posterior.predict.given import read_post
from bayesdsl.posterior.representations import evenly_spaced

DEFAULT_DRAWS = 1000


class Source:
    """`count` draws, from `post` or else from any fit. The `variables` are to be drawn although they are scalars."""

    def __init__(
        self,
        model: Fitted | Program,
        post: Any,
        n: int | None,
        rng: np.random.Generator,
        default: int = DEFAULT_DRAWS,
        variables: Collection[str] = (),
    ) -> None:
        self.fit = model if isinstance(model, Fitted) else None
        self.program: Program = model.program if isinstance(model, Fitted) else model
        self.rng, self._variables = rng, variables
        read = None if post is None else read_post(self.program, post)
        self.post, held = read[0] if read else None, read[1] if read else None
        default = self.fit.default_draws(default) if self.fit and post is None else held or default
        self.count = default if n is None else whole(n, "n")

    @functools.cached_property
    def draws(self) -> Mapping[str, np.ndarray]:
        if self.post is None:
            return self.fit.draws(self.count, self.rng) if self.fit else {}
        chosen = evenly_spaced(self.count, max(map(len, self.post.values()), default=1))
        return {
            name: x[chosen] if len(x) > 1 else np.broadcast_to(x, (self.count, *x.shape[1:]))
            for name, x in self.post.items()
        }

    def refuse_forgotten(self, simulation: Simulation, regrouped: Collection[str]) -> None:
        """Raises an error if `post` lacks a parameter that the simulation needs.

        A vector of effects may be left to its distribution, but a scalar with a fixed prior was forgotten.
        """
        if self.post is None:
            return
        drawn = {variable.key for variable in simulation.order}
        absent = [name for name in simulation.given if name not in self.post and name not in drawn]
        for variable in (variable for variable in simulation.order if not variable.stepping):
            name, distribution = variable.names[0], variable.distribution
            forgotten = distribution.is_fixed and (not variable.axes or self.fit) and name not in self.post
            forgotten = forgotten and name not in regrouped and name not in self._variables
            if name in self.program.parameters and (distribution.family.draw is None or forgotten):
                absent += variable.names
        if absent:
            raise BayesError(
                f"post has no values for {listing(dict.fromkeys(absent))}",
                hint="give a value or draws for each" + "; to draw one for each row, name it in vars=" * (not self.fit),
            )
