"""The choice of how a program's processes are integrated out or sampled."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from bayesdsl import limits, switches
from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.transform.gaussian.knots import StandIn
from bayesdsl.compiler.transform.gaussian.laplace import Scored, can_be_scored, pseudo_data
from bayesdsl.compiler.transform.gaussian.marginal import Layer, ProcessMarginal, layer_of, process_variables
from bayesdsl.compiler.transform.gaussian.spectral import LengthRange, Spectral, lengths_of
from bayesdsl.graph.op import Array

# Each has a `program` for the engine, and gives the `blocks` that go with its draws from so many `normals`.
Method = ProcessMarginal | Spectral | Scored
# It says where the length with a given name lies.
Ranges = Callable[[str], LengthRange]
# Up to so many reduced rows, a factorisation at each point is cheap; and up to so many it is better than none.
_CHEAP, _DEAREST = 120, 1000
# The same for the values of processes that are sampled, which need far more points, and gradients at them.
_CHEAP_SCORES, DEAREST_SCORES = 12, 400


def _spectral(layer: Layer, range_of: Ranges, is_sampled: bool) -> Spectral | None:
    if (lengths := lengths_of(layer)) is None:
        return None
    length = next(iter(lengths), None)
    return Spectral(layer, length, LengthRange(0, 0) if length is None else range_of(length.attr), is_sampled)


def integrated(program: Program, range_of: Ranges, with_others: bool = True) -> ProcessMarginal | Spectral | None:
    """The processes integrated out of a normal outcome; None if they cannot be."""
    if not (processes := process_variables(program)) or not switches.enabled("collapse"):
        return None
    is_large = len(processes) == 1 and processes[0].node.size > _CHEAP
    layer = layer_of(program, False, limits.PROCESS_KNOTS) if is_large else None
    if layer and _CHEAP < layer.size > layer.columns.shape[1] and (spectral := _spectral(layer, range_of, False)):
        return spectral
    layer = layer_of(program, with_others, _DEAREST)
    return ProcessMarginal(layer) if layer else None


def scored(
    program: Program, range_of: Ranges, point: Callable[[], Mapping[str, Array]], approximate: bool
) -> Scored | None:
    """The processes as scores under Laplace's approximation at a point of the other parameters; None if too dear."""
    processes = process_variables(program)
    size = sum(v.node.size for v in processes)
    if not switches.enabled("reparameterise") or size > limits.PROCESS_KNOTS or not can_be_scored(program, processes):
        return None
    if not (layer := pseudo_data(program, processes, point())):
        return None
    spectral = _spectral(layer, range_of, True) if size > _CHEAP_SCORES else None
    return Scored.of(layer, spectral, approximate) if spectral or size <= DEAREST_SCORES else None


def completed(
    program: Program, method: Method, draws: Mapping[str, Array], count: int, rng: np.random.Generator
) -> dict[str, Array]:
    """Draws of the program's outputs, from those of the method's program."""
    others = method.program.variable_draws(draws)
    return program.named_draws(others | method.blocks(others, rng.standard_normal((count, method.normals))), count)


def with_processes_redrawn(program: Program, draws: dict[str, Array], rng: np.random.Generator) -> dict[str, Array]:
    """One Gaussian cannot say how a process's values go with its length. So they are drawn given each draw of that."""
    if all(v.distribution.is_fixed for v in process_variables(program)):
        return draws
    given, fitted = program.variable_draws(draws), StandIn(program).program

    def range_of(key: str) -> LengthRange:
        return LengthRange.around(given[key])

    def centre() -> dict[str, Array]:
        return {key: x.mean(0) for key, x in given.items()}

    method = integrated(fitted, range_of, with_others=False) or scored(fitted, range_of, centre, approximate=True)
    return completed(program, method, draws, len(next(iter(draws.values()))), rng) if method else draws
