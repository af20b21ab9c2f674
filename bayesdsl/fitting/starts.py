"""Where a search for the mode begins, and how hard it must look."""

import zlib

import numpy as np

from bayesdsl.compiler.lower.lowered import Lowered
from bayesdsl.compiler.lower.paths import is_linear_in, paths_of, terms_of
from bayesdsl.compiler.lower.program import Program, Variable
from bayesdsl.compiler.lower.reparameterise import score_products, score_units
from bayesdsl.compiler.lower.stepping import inputs_of
from bayesdsl.compiler.lower.unconstrained import variable_range
from bayesdsl.distributions import transforms
from bayesdsl.distributions.distribution import Distribution, Range
from bayesdsl.distributions.zero_sum import SUM_TO_ZERO
from bayesdsl.engines.optimise.search import Starts
from bayesdsl.errors import ModelError
from bayesdsl.graph import arrays
from bayesdsl.graph.node import Node, as_node, constant, ordered
from bayesdsl.graph.substitution import Substitution

_LINEAR = {"add", "sub", "neg", "reshape", "broadcast", "slice", "concat", "take", "sum", "transpose", "cumsum"}
_SMALL = 6
_LINKS = {"exp", "logistic", "ndtr"}


def starting_points(lowered: Lowered, count: int) -> Starts:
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
        value, free = _centre(program, variable, distribution, bounds)
        at_centre.done[variable.node] = value
        if variable.key in lowered.options.evidence or variable in lowered.following.levels:
            bounded[place] = floored[place] = False
            continue
        centre[place] = free.ravel()
        scattered[:, place] += centre[place]
        if distribution.family.draw and not variable.structure and not distribution.support.rank:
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
    return Starts(centre, scattered, bounded, floored, _colours(lowered), np.argsort(by_name))


def _colours(lowered: Lowered) -> np.ndarray:
    """A colour for each small coordinate, and one for each long vector or long side of a matrix."""
    colours, used = np.zeros(lowered.size, int), 0
    for variable, place in lowered.places.items():
        size, shape = place.stop - place.start, variable.node.shape
        own = np.arange(size) if size <= _SMALL else np.zeros(size, int)
        if size > _SMALL and len(shape) == 2 and not variable.structure and min(shape) <= _SMALL:
            own = np.indices(shape)[int(np.argmin(shape))].ravel()
        colours[place], used = used + own, used + int(own.max(initial=-1)) + 1
    return colours % 64


def _centre(program: Program, variable: Variable, distribution: Distribution, bounds: Range) -> tuple[Node, np.ndarray]:
    """A typical value, and its unconstrained form."""
    shape, structure = variable.node.shape, variable.structure
    if all(name in program.start for name in variable.names):
        value = constant(variable.take_from({name: program.start[name][None] for name in variable.names})[0])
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
        small[place] = variable.node.size <= _SMALL and not variable.structure and variable not in lowered.effects
        # The memory of a sequence is often close to 1, which is far out on the logit scale and yet no surprise.
        small[place] &= not (variable.node in in_rules and None not in variable.distribution.range())
    low, high = starts.scattered[:, small].min(0), starts.scattered[:, small].max(0)
    floored, own = starts.floored[small], point[small]
    # A scale far below its prior's draws is no conflict: most priors are flat there.
    return bool(np.where(floored, own > high + 1, np.maximum(own - high, low - own) > (high - low) / 2).any())


def is_linear(program: Program) -> bool:
    """Whether the model is a generalised linear one, whose likelihood has a single mode."""
    roots: list[Node] = []
    # Effects that are non-centred by hand make a model no less linear.
    units = {unit.factor for unit in score_units(program).values()}
    rules = {term for x in paths_of(program) if is_linear_in(x.members) for v in x.members for term in terms_of(v)}
    for term in (term for term in program.terms if term not in rules):
        if not (term.distribution and term.distribution.family.log_concave and term.value.known):
            return False
        roots += [node.inputs[0] if node.op in _LINKS else node for node in term.distribution.written]
    by_hand = set(score_products(program).values())
    for node in ordered(roots, lambda node: () if node in by_hand else node.inputs):
        unknown = [not source.known for source in node.inputs]
        scaled = node.op in ("mul", "matmul") and not all(unknown) or (node.op == "div" and not unknown[1])
        scaled = scaled or (node.op == "mul" and not units.isdisjoint(node.inputs))
        if node.inputs and node.op not in _LINEAR and not scaled and node not in by_hand:
            return False
    return True
