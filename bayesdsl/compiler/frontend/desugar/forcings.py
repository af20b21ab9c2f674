"""Reading `pulse( )` and `interpolate( )`, by which data drives a differential equation."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from bayesdsl.compiler.frontend.calls import is_call_to, match_arguments
from bayesdsl.compiler.messages import of_equations as say
from bayesdsl.syntax import tree
from bayesdsl.syntax.tree import Call, Expression, Number, Operation, Unary

PULSE, INTERPOLATE = "pulse", "interpolate"
# How many more times a dose is given, and at what interval. The names are NONMEM's.
REPEATS = ("addl", "ii")
_PRODUCT = {"*", "/"}


@dataclass(frozen=True)
class Forcing:
    """One call, taken out of its rate. A measured input is a pulse too: its slope jumps at each measurement."""

    call: Call
    # What multiplies it in the rate.
    gain: Expression
    # The factors of its first argument, each after "*" or "/".
    signs: tuple[str, ...]
    factors: tuple[Expression, ...]
    # Its other arguments, where they are given.
    options: dict[str, Expression]

    @property
    def parts(self) -> tuple[Expression, ...]:
        return (*self.factors, *self.options.values())


def calls_to(function: str, *roots: Expression) -> list[Expression]:
    return [node for node in tree.walk(*roots) if is_call_to(node, function)]


def _factors(node: Expression, sign: str = "*") -> Iterator[tuple[str, Expression]]:
    if isinstance(node, Operation) and _PRODUCT.issuperset(node.operators) and sign == "*":
        for operator, operand in zip((sign, *node.operators), node.operands, strict=True):
            yield from _factors(operand, operator)
    elif isinstance(node, Unary) and node.operator == "-":
        yield "*", Number(-1, node.span)
        yield from _factors(node.operand, sign)
    else:
        yield sign, node


def _read(call: Call) -> Forcing:
    is_pulse = call.function.text == PULSE
    options = match_arguments(call, ("amount", "at", "by", *REPEATS) if is_pulse else ("x", "at", "by"), 1)
    first = options.pop("amount" if is_pulse else "x")
    if len(options.keys() & REPEATS) == 1:
        raise say.half_a_repeat(call.span)
    signs, factors = zip(*(_factors(first) if is_pulse else [("*", first)]), strict=True)
    return Forcing(call, Number(1, call.span), signs, factors, options)


def without_forcings(rate: Expression, moves: Callable[[Expression], bool]) -> tuple[Expression, list[Forcing]]:
    """Gives the rate with 0 for each call, and the calls. `moves` says whether an expression changes with the time."""
    rest, forcings = _split(rate, moves)
    return rest or Number(0, rate.span), forcings


def _split(node: Expression, moves: Callable[[Expression], bool]) -> tuple[Expression | None, list[Forcing]]:
    if not (calls := [x for x in tree.walk(node) if is_call_to(x, PULSE, INTERPOLATE)]):
        return node, []
    if isinstance(node, Call) and node is calls[0]:
        return None, [_read(node)]
    if isinstance(node, Unary) and node.operator != "!":
        return _within(node.operand, lambda x: replace(node, operand=x), moves)
    if isinstance(node, Operation) and node.operators[0] in ("+", "-"):
        pairs = zip(("+", *node.operators), node.operands, strict=True)
        terms = [_split(x if sign == "+" else Unary(sign, x, x.span), moves) for sign, x in pairs]
        rest = tuple(x for x, _ in terms if x)
        in_terms = [x for _, forcings in terms for x in forcings]
        if len(rest) > 1:
            return Operation(("+",) * (len(rest) - 1), rest, node.span), in_terms
        return rest[0] if rest else None, in_terms
    if isinstance(node, Operation) and _PRODUCT.issuperset(node.operators):
        place, *others = [k for k, x in enumerate(node.operands) if calls_to(PULSE, x)]
        before, after = node.operands[:place], node.operands[place + 1 :]
        if not others and ("*", *node.operators)[place] == "*":
            for factor in filter(moves, before + after):
                raise say.moving_dose(factor.span)
            return _within(node.operands[place], lambda x: replace(node, operands=(*before, x, *after)), moves)
    raise say.pulse_not_added(node.span)


def _within(
    node: Expression, scaled: Callable[[Expression], Expression], moves: Callable[[Expression], bool]
) -> tuple[Expression | None, list[Forcing]]:
    rest, forcings = _split(node, moves)
    return rest and scaled(rest), [replace(x, gain=scaled(x.gain)) for x in forcings]
