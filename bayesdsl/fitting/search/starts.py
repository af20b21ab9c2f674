"""What the prior and the user say about where a search for modes should begin."""

import zlib
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.lower.program import Variable
from bayesdsl.compiler.lower.sequences.stepping import inputs_of
from bayesdsl.compiler.transform.lowered import Lowered
from bayesdsl.compiler.transform.unconstrained import variable_range
from bayesdsl.distributions import transforms
from bayesdsl.distributions.distribution import Distribution, Range
from bayesdsl.distributions.zero_sum import SUM_TO_ZERO
from bayesdsl.engines import tuning
from bayesdsl.engines.optimise.starts import Starts
from bayesdsl.errors import ModelError
from bayesdsl.graph import arrays
from bayesdsl.graph.node import Node, as_node, constant
from bayesdsl.graph.substitution import Substitution


def starting_points(lowered: Lowered, count: int) -> Starts:
    """The centre of the prior or the user's start, and `count` draws from the prior."""
    starts = _around(lowered, count, lowered.program.start)
    return replace(starts, middle=_around(lowered, 0, {}).centre) if lowered.program.start else starts


def given_effects(lowered: Lowered) -> dict[Variable, np.ndarray]:
    """The user's start for each effect that has one, on the scale on which the effect is Gaussian."""
    start, at_centre, given = lowered.program.start, Substitution(), {}
    for variable in lowered.program.variables if start else ():
        distribution = variable.distribution.rewritten(at_centre)
        value, free = _centre(start, variable, distribution, variable_range(variable, distribution, at_centre))
        at_centre.done[variable.node] = value
        if variable in lowered.effects and all(name in start for name in variable.names):
            given[variable] = value.value if variable.structure else free
    return given


def _around(lowered: Lowered, count: int, start: Mapping[str, np.ndarray]) -> Starts:
    """Each variable's name seeds its draws, so that the order of the statements changes nothing."""
    program = lowered.program
    centre, scattered = np.zeros(lowered.size), np.empty((count, lowered.size))
    bounded, floored = np.zeros(lowered.size, bool), np.zeros(lowered.size, bool)
    at_centre = Substitution()
    for variable in program.variables:
        place, shape = lowered.places[variable], variable.node.shape
        rng = np.random.default_rng(zlib.crc32(variable.key.encode()))
        scattered[:, place] = rng.standard_normal((count, place.stop - place.start))
        distribution = variable.distribution.rewritten(at_centre)
        bounds = variable_range(variable, distribution, at_centre)
        bounded[place] = variable.structure not in (None, SUM_TO_ZERO) or any(bound is not None for bound in bounds)
        floored[place] = bounds[0] is not None and not variable.structure and not variable.after
        value, free = _centre(start, variable, distribution, bounds)
        at_centre.done[variable.node] = value
        if variable.key in lowered.options.pseudo_data or variable in lowered.following.levels:
            bounded[place] = floored[place] = False
            continue
        centre[place] = free.ravel()
        scattered[:, place] += centre[place]
        if count and distribution.family.draw and not variable.structure and not distribution.support.rank:
            with np.errstate(all="ignore"):
                valid = not distribution.validity()
                draws = (
                    distribution.family.draw(rng, (count, *shape), *(x.value for x in distribution.arguments))
                    if valid
                    else np.nan
                )
            free = transforms.unconstrain(
                constant(np.broadcast_to(draws, (count, *shape))), None, *bounds
            ).value.reshape(count, -1)
            scattered[:, place] = np.where(np.isfinite(free), free, scattered[:, place])
    by_name = np.r_[tuple(lowered.places[v] for v in sorted(program.variables, key=lambda v: v.key))]
    return Starts(centre, centre, scattered, bounded, floored, _colours(lowered), np.argsort(by_name))


def _colours(lowered: Lowered) -> np.ndarray:
    """A colour for each small coordinate, and one for each long vector or long side of a matrix."""
    colours, used = np.zeros(lowered.size, int), 0
    for variable, place in lowered.places.items():
        size, shape = place.stop - place.start, variable.node.shape
        shades = np.arange(size) if size <= tuning.SMALL_VARIABLE else np.zeros(size, int)
        if (
            size > tuning.SMALL_VARIABLE
            and len(shape) > 1
            and not variable.structure
            and min(shape) <= tuning.SMALL_VARIABLE
        ):
            shades = np.indices(shape)[int(np.argmin(shape))].ravel()
        colours[place], used = used + shades, used + int(shades.max(initial=-1)) + 1
    return colours % 64


def _centre(
    start: Mapping[str, np.ndarray], variable: Variable, distribution: Distribution, bounds: Range
) -> tuple[Node, np.ndarray]:
    """A typical value, and its unconstrained form."""
    shape, structure = variable.node.shape, variable.structure
    if all(name in start for name in variable.names):
        value = constant(variable.take_from({name: start[name][None] for name in variable.names})[0])
        free = transforms.unconstrain(value, structure, *bounds).value
        if not np.isfinite(free).all():
            hint = "it must lie strictly inside the range that its prior and its use allow; a start is seldom needed"
            raise ModelError(f"the start for '{variable.key}' is outside its range", variable.span, hint)
        return value, free
    typical = distribution.family.centre or distribution.family.mean
    free = np.zeros(transforms.free_shape(structure, shape))
    if typical and not structure:
        value = arrays.broadcast(as_node(typical(*distribution.arguments)), shape)
        free = transforms.unconstrain(value, None, *bounds).value
        if np.isfinite(free).all():
            return value, free
        free = np.where(np.isfinite(free), free, 0)
    if structure == "ordered" and all(bound is None for bound in bounds):
        free[..., 0] = (1 - shape[-1]) / 2
    return transforms.constrain(constant(free), structure, shape, *bounds)[0], free


def prior_conflict(lowered: Lowered, starts: Starts, point: np.ndarray) -> bool:
    """Whether a small parameter lies far beyond its prior's draws. The data may then be explained in several ways."""
    small = np.zeros(lowered.size, bool)
    in_rules = {node for effect in lowered.effects if effect.stepping for node in inputs_of(effect)}
    for variable, place in lowered.places.items():
        small[place] = (
            variable.node.size <= tuning.SMALL_VARIABLE and not variable.structure and variable not in lowered.effects
        )
        # The memory of a sequence is often close to 1, which is far out on the logit scale and yet no surprise.
        small[place] &= not (variable.node in in_rules and None not in variable.distribution.range())
    low, high = starts.scattered[:, small].min(0), starts.scattered[:, small].max(0)
    floored, values = starts.floored[small], point[small]
    # A scale far below its prior's draws is no conflict: most priors are flat there.
    return bool(np.where(floored, values > high + 1, np.maximum(values - high, low - values) > (high - low) / 2).any())
