"""censored( ) and weights( ) on a line, and the book's way to censor with two lines."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.frontend.calls import distribution_function, match_density
from bayesdsl.compiler.frontend.expressions import PLAIN, Typer
from bayesdsl.compiler.frontend.outline import Outline, Tilde
from bayesdsl.compiler.ir.expr import LAW, LEVEL, SITE, Expr, Operator
from bayesdsl.compiler.ir.outcomes import outcomes_of
from bayesdsl.compiler.ir.sites import Line, ModelIR
from bayesdsl.compiler.library.building import Builder
from bayesdsl.compiler.library.operators import BINARY
from bayesdsl.compiler.messages import of_modifiers as say
from bayesdsl.distributions.circular import ANGLE, TURN, wrapped
from bayesdsl.graph.maths import absolute, where
from bayesdsl.syntax.tree import Call, Name, Outcome, Statement, names

_SIDES = {"_lccdf": "right", "_lcdf": "left"}


def without_idle_modifiers(statements: Sequence[Statement], data: Collection[str]) -> list[Statement]:
    """An outcome that is not in the data can only be simulated, and so needs no record of its rows."""
    if not any(statement.modifiers for statement in statements):
        return list(statements)
    taken = {*data, *(name.text for statement in statements for name in names(statement.right))}
    taken |= {name.text for s in statements if s.operator == "<-" for name in names(s.left)}
    return [
        replace(s, modifiers=()) if isinstance(s.left, Name) and s.left.text not in taken else s for s in statements
    ]


def with_modifiers(typer: Typer, written: Tilde, line: Line) -> Line:
    b, found = typer.builder, {}
    for name, node in written.modifiers.items():
        found[name] = x = typer.number(node, PLAIN)
        _check_line(name, written, line, x)
        if not x.is_data:
            raise say.modifier_of_unknown(name, x.span)
        rows = line.batch[: len(x.dims)]
        if len(rows) < len(x.dims) or not all(map(b.unify, rows, x.dims)):
            raise b.mismatch(replace(line.value, dims=line.batch, span=line.span), x, x.span)
    return replace(line, modifiers=found) if found else line


def _check_line(name: str, written: Tilde, line: Line, argument: Expr) -> None:
    support = written.form.family.support if written.form else None
    if not line.outcome:
        raise say.modifier_on_a_prior(written.statement.modifiers[0], line.span)
    if name == "weights":
        if support and support.rank and not line.batch:
            raise say.weights_on_one_observation(line.span, argument.span)
    elif not (written.form and written.form.family.log_tail) or support is ANGLE:
        raise say.cannot_be_censored(written.call, argument.span)
    elif name == "upper" and (line.value.op is LEVEL or (line.value.op is not SITE and argument.op is SITE)):
        raise say.upper_on_another_scale(line.span, argument.span, line.value.op is LEVEL)


def as_angle(b: Builder, target: Expr) -> Expr:
    """Angles from 0 to 2 pi are read as from -pi to pi, and simulated as they were given."""
    if not target.is_data or not np.any(np.abs(values := b.evaluate(target, False).values) > math.pi):
        return target
    start = 0 if np.nanmin(values) >= 0 else -math.pi
    # More than a turn is left to be refused, since it is probably in degrees.
    op = Operator("angle", lambda x: where(absolute(x) > TURN, x, wrapped(x)), inverse=lambda x: wrapped(x, start))
    return b.elementwise(op, [target], target.span)


def with_idiom_recognised(outline: Outline, b: Builder, lines: Sequence[Line]) -> tuple[Line, ...]:
    """A plain line and custom(x_lccdf(!Y | ...)) with the same arguments become one censored line."""
    typed = dict(zip(outline.lines, lines, strict=False))
    for plain in outline.lines if b.edition > 1 and not outline.timeline.times else ():
        tails = dict(_tails_beside(outline, plain))
        if not tails or not typed[plain].outcome or _is_used(outline, plain):
            continue
        tests = {side: test for side, own in (("", plain), *tails.items()) if (test := typed[own].condition)}
        values = np.array(np.broadcast_arrays(*(b.evaluate(test, False).values for test in tests.values())))
        # Rows that are in two lines, or whose condition is missing, are refused later, in the user's own terms.
        if not np.all(values.sum(0) <= 1):
            continue
        either, *others = tests.values()
        for other in others:
            either = b.elementwise(BINARY["|"], [either, other], either.span)
        del tests[""]
        typed[plain] = replace(typed[plain], condition=None if values.sum(0).all() else either, modifiers=tests)
        for tail in tails.values():
            del typed[tail]
    return (*typed.values(), *lines[len(outline.lines) :])


def _tails_beside(outline: Outline, plain: Tilde) -> Iterator[tuple[str, Tilde]]:
    def is_bare(line: Tilde) -> bool:
        return bool(line.statement.condition) and not line.statement.truncation and not line.statement.modifiers

    for other in outline.lines if plain.form and is_bare(plain) else ():
        call = other.arguments["density"] if other.form is None and other.targets == plain.targets else None
        found = distribution_function(call.function.text) if isinstance(call, Call) and is_bare(other) else None
        if isinstance(call, Call) and found and found[0] in _SIDES:
            form, value, arguments, _ = match_density(call, *found)
            same = form is plain.form and arguments == plain.arguments
            # Stan's _lcdf of a count includes the count itself, which "below" does not.
            strict = found[0] == "_lccdf" or not form.family.support.whole
            if same and strict and (isinstance(value, Outcome) or value == plain.targets[0]):
                yield _SIDES[found[0]], other


def _is_used(outline: Outline, plain: Tilde) -> bool:
    sides = [part for line in outline.every_line() if line.targets != plain.targets for part in line.right_side()]
    return not set(outline.reach(*plain.targets)).isdisjoint(outline.reach(*sides, plain.call))


def refuse_weighted_choices(model: ModelIR) -> None:
    """A weight might be meant for the density given the row's discrete unknown, or for the sum over it."""
    for line in (line for line in model.lines if "weights" in line.modifiers and line.batch):
        for name, span in model.reach([line.density], "definition").items():
            laws = [x.args[0].attr for x in model.unknowns(name) if x.args and x.args[0].op is LAW]
            if line.batch[0] in model.sites[name].dims and any(law.form.family.support.whole for law in laws):
                raise say.weighted_choice(name, span)


def refuse_censored_predictors(model: ModelIR) -> None:
    """Where a value is censored, what was recorded is only a bound on it."""
    if not any(line.is_censored for line in model.lines):
        return
    sides = [
        *(line.density for line in model.lines if line.law),
        *(model.sites[x].body for x in model.named("parameter")),
    ]
    used = model.reach(sides, "definition")
    for name, targets in outcomes_of(model).items():
        if name in used and any(target.line.is_censored for target in targets):
            raise say.censored_predictor(name, used[name])
