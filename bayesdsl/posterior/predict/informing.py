"""Drawing the unknowns that a question makes afresh, given the outcomes that its rows observe."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from bayesdsl import limits
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.lower.program import Variable
from bayesdsl.compiler.lower.simulate import Simulation
from bayesdsl.compiler.messages import of_new_data, of_time
from bayesdsl.compiler.query.filtering import Filtering, filtering
from bayesdsl.compiler.query.measurements import Measured, measurements
from bayesdsl.compiler.query.scenario import Scenario
from bayesdsl.distributions import transforms
from bayesdsl.engines import tuning
from bayesdsl.engines.mcmc.units import Coordinates, NoDraw, Units, draw_units, weighted_draws
from bayesdsl.graph import arrays
from bayesdsl.graph.backends.plan import Plan
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.node import Node, constant, inputs_under, placeholder
from bayesdsl.graph.substitution import Substitution

Array = np.ndarray
Named = dict[str, Array]
_CHUNK_ELEMENTS = 1 << 18


class Informing:
    """What the observed outcomes of a scenario say about the unknowns behind the `asked` expressions."""

    def __init__(self, scenario: Scenario, asked: Sequence[Expr]) -> None:
        self._scenario, binder, observed = scenario, scenario.binder, scenario.observed
        self._filtering = filtering(scenario.program, binder, observed, asked) if observed else None
        measured = list(measurements(binder, asked, observed)) if observed and not self._filtering else []
        self._measured = [(measurement, units_of(measurement)) for measurement in measured]
        latents = (
            self._filtering.variables
            if self._filtering
            else [v for measurement in measured for v in measurement.latents]
        )
        # The variables that it draws, and those of them that `updated` does.
        self.variables = Simulation([v.node for v in latents], scenario.variables).order if latents else []
        self.updates = bool(self._filtering and not self._filtering.is_discrete)

    def updated(self, given: Mapping[str, Array], count: int, rng: np.random.Generator) -> Named:
        """The given draws, with those of any continuous states that the outcomes inform.

        A fitted state is as uncertain as a new one, so the given draws are resampled by how well they predict.
        """
        if not (self.updates and self._filtering):
            return dict(given)
        return _with_states(self._filtering, given, count, rng)

    def draws(self, given: Mapping[str, Array], count: int, rng: np.random.Generator) -> Named:
        """The `updated` draws, with those of all the other variables."""
        draws = dict(given)
        if self._filtering and not self.updates:
            draws |= self._filtering.discrete_draws(draws, count, rng)
        for measured, units in self._measured:
            fresh = [v for v in self._scenario.variables if v.key not in draws]
            draws |= measured_draws(measured, units, fresh, draws, count, rng)
        return draws


def _chunks(
    roots: Sequence[Node],
    variables: Sequence[Variable],
    given: Mapping[str, Array],
    count: int,
    size: int,
    rng: np.random.Generator,
) -> Iterator[tuple[Named, list[str], int]]:
    """Some of the draws at a time, with prior draws of the variables behind the roots, their keys, and their number."""
    first = Simulation(roots, variables).order
    start, keys, step = (
        Simulation([v.node for v in first], variables),
        [v.key for v in first],
        max(1, _CHUNK_ELEMENTS // size),
    )
    for begin in range(0, count, step):
        own, state = min(step, count - begin), {name: x[begin : begin + step] for name, x in given.items()}
        yield state | dict(zip(keys, start.run(state, own, rng), strict=True)), keys, own


def _joined(parts: Sequence[Named]) -> Named:
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def measured_draws(
    measured: Measured,
    units: Units,
    variables: Sequence[Variable],
    given: Mapping[str, Array],
    count: int,
    rng: np.random.Generator,
) -> Named:
    """Draws the latent values behind one measurement, given what was observed."""
    roots, parts = [measured.likelihood, *(v.node for v in measured.latents)], []
    for state, keys, size in _chunks(roots, variables, given, count, units.count, rng):
        try:
            with np.errstate(all="ignore"):
                draw_units(units, state, size, rng)
        except NoDraw:
            raise of_new_data.impossible_observation(measured.span) from None
        parts.append({key: state[key] for key in keys})
    return _joined(parts)


def _with_states(states: Filtering, given: Mapping[str, Array], count: int, rng: np.random.Generator) -> Named:
    variables, name = states.variables, next(v.names[0] for v in states.variables if v.stepping)
    if (width := sum(v.node.size for v in variables)) > limits.INFORMED_STATES:
        raise of_time.too_much_to_update(states.span, name, width)
    joint = arrays.reshape(states.log_density(), (1,))
    free, parts, log_weights = _coordinates(dict.fromkeys(variables), joint), [], []
    for state, keys, size in _chunks([v.node for v in variables], variables, given, count, width**2 // 8 + 1, rng):
        with np.errstate(all="ignore"):
            log_weights.append(weighted_draws(free, state, size, rng))
        parts.append({key: state[key] for key in keys})
    with np.errstate(all="ignore"):
        weights = np.exp((every := np.concatenate(log_weights)) - every.max())
    if not weights.sum() ** 2 / np.square(weights).sum() >= tuning.LEAST_UPDATED_SHARE * count:
        raise of_time.too_much_to_update(states.span, name)
    chosen = np.searchsorted(weights.cumsum() / weights.sum(), (rng.random() + np.arange(count)) / count)
    return {key: x[np.minimum(chosen, count - 1)] for key, x in {**given, **_joined(parts)}.items()}


def _by_unit(node: Node, shape: tuple[int, ...], axis: int | None) -> Node:
    """The sums over every axis but that of the units. With no such axis, all is one unit."""
    node, others = arrays.broadcast(node, shape), [own for own in range(len(shape)) if own != axis]
    return arrays.sum_over(node, *others) if others else node


def units_of(measured: Measured) -> Units:
    """The conditional distribution of a measurement's latent values, as the sampler takes it."""
    axes = measured.latents
    priors = (_by_unit(v.distribution.log_density(v.node), v.batch_shape, axis) for v, axis in axes.items())
    joint = sum(priors, measured.likelihood)
    smooth = {v: axis for v, axis in axes.items() if not v.distribution.support.whole and not v.structure}
    ranges = {}
    for v in (v for v in axes if v.distribution.support.whole and v.node.ndim == 1):
        lower, upper = (end.value if end is not None and end.known else None for end in v.distribution.range())
        ranges[v.key] = (
            0 if lower is None else float(np.min(lower)),
            math.inf if upper is None else float(np.max(upper)),
        )
    return Units(
        joint.size,
        {v.key: axis for v, axis in axes.items()},
        ranges,
        _coordinates(smooth, joint) if smooth else None,
        Plan([joint]),
        Plan([measured.likelihood]),
        Simulation([v.node for v in axes], list(axes)).run,
    )


def _coordinates(axes: Mapping[Variable, int | None], joint: Node) -> Coordinates:
    """`joint` has each unit's log density, and `axes` each variable's axis that runs over the units."""
    units = joint.size
    width = sum(v.node.size // units for v in axes)
    x, rewrite, offset, inverses = placeholder("x", (units, width)), Substitution(), 0, []
    for v, axis in axes.items():
        lower, upper = v.distribution.range()
        block = arrays.part(x, offset, offset + v.node.size // units)
        offset += v.node.size // units
        free = arrays.reshape(block, arrays.move_axis(v.node, axis, 0).shape if axis else v.node.shape)
        free = arrays.move_axis(free, 0, axis) if axis else free
        bounds = (None if end is None else rewrite(end) for end in (lower, upper))
        rewrite.done[v.node], slope = transforms.constrain(free, None, v.node.shape, *bounds)
        joint = joint + _by_unit(slope, v.node.shape, axis)
        inverse = transforms.unconstrain(v.node, None, lower, upper)
        inverses.append(arrays.reshape(arrays.move_axis(inverse, axis, 0) if axis else inverse, block.shape))
    density = rewrite(joint)
    (slopes,) = gradient(density, [x]) if x in inputs_under([density]) else (constant(np.zeros(x.shape)),)
    columns = [gradient(arrays.pick(slopes, k), [x])[0] for k in range(width)]
    return Coordinates(
        [v.key for v in axes],
        width,
        Plan([density]),
        Plan([density, slopes, *columns]),
        Plan([arrays.concat(inverses)]),
        Plan([rewrite(v.node) for v in axes]),
    )
