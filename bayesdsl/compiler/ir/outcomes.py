"""The outcomes of a model, under the names by which they are simulated."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from bayesdsl.compiler.ir.expr import Expr, find
from bayesdsl.compiler.ir.model import Line, ModelIR
from bayesdsl.compiler.ir.nodes import Apply, Level, Ref


@dataclass(frozen=True)
class Target:
    """An outcome's place on the left of one line."""

    line: Line
    place: int
    # The name, or all of the left side if that cannot be undone.
    source: Expr
    # What is done to the source, outermost first, each with the argument that leads to it.
    steps: tuple[tuple[Apply | Level, int], ...] = ()


def _argument_to_solve_for(expr: Apply | Level) -> int | None:
    """The argument that holds the outcome, if the expression can be undone."""
    if isinstance(expr, Level):
        return 0
    places = [place for place, arg in enumerate(expr.args) if find(Ref, [arg])]
    place = next((place for place in places if expr.args[place].dims), places[0] if places else None)
    undone = expr.operator.inverse and place is not None and (not place or expr.operator.commutes)
    return place if undone and not any(arg.dims for k, arg in enumerate(expr.args) if k != place) else None


def _target(line: Line, place: int) -> tuple[str, Target]:
    expr, steps = line.targets[place], []
    while not isinstance(expr, Ref):
        if not isinstance(expr, Apply | Level) or (inner := _argument_to_solve_for(expr)) is None:
            return line.targets[place].span.text, Target(line, place, line.targets[place])
        steps.append((expr, inner))
        expr = expr.args[inner]
    return expr.name, Target(line, place, expr, tuple(steps))


def undone(step: Apply, place: int, value: Expr) -> Apply:
    """The argument at `place` for which one step of a `Target` gives this value."""
    assert step.operator.inverse
    others = (arg for other, arg in enumerate(step.args) if other != place)
    return Apply(operator=step.operator.inverse, args=(value, *others), dims=value.dims, span=value.span)


def outcomes_of(model: ModelIR) -> dict[str, list[Target]]:
    found: dict[str, list[Target]] = {}
    for line in model.lines:
        for place in range(len(line.targets)) if line.outcome else ():
            name, target = _target(line, place)
            found.setdefault(name, []).append(target)
    return found


def causes(model: ModelIR) -> dict[str, list[str]]:
    """The graph of names: for each, those that its definition or its distribution uses."""
    graph = {name: model.parents(name) for name in model.sites}
    for name, targets in outcomes_of(model).items():
        sides = [part for target in targets for part in target.line.right_side()]
        graph[name] = [*graph.get(name, ()), *model.reach(sides)]
    return graph


def size_argument(line: Line) -> Expr | None:
    """The number of trials, if the line counts successes."""
    law = line.law
    return law.args[law.form.trials] if law and law.form.trials is not None else None


def trials_of(lines: Sequence[Line]) -> Expr | None:
    """The number of trials, if the data gives it and all the lines have the same."""
    sizes = [size_argument(line) for line in lines]
    same = all(size and size.is_data for size in sizes) and len({size.span.text for size in sizes if size}) == 1
    return sizes[0] if same else None
