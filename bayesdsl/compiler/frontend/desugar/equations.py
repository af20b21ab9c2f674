"""The pass that takes out the lines of differential equations.

Each state becomes a definition, and its start an ordinary parameter or definition named as in `H[0]`. What the rates
use that does not change with time becomes an argument of the solution, so the later passes see an ordinary call.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from bayesdsl import limits
from bayesdsl.compiler.frontend.calls import is_distribution
from bayesdsl.compiler.frontend.desugar.forcings import INTERPOLATE, PULSE, Forcing, calls_to, without_forcings
from bayesdsl.compiler.frontend.outline import is_i
from bayesdsl.compiler.library.functions import FUNCTIONS
from bayesdsl.compiler.library.reductions import REDUCTIONS
from bayesdsl.compiler.messages import of_equations as say
from bayesdsl.errors import Span
from bayesdsl.graph.node import ordered
from bayesdsl.syntax import tree
from bayesdsl.syntax.printer import show
from bayesdsl.syntax.tree import Call, Expression, Index, Name, Number, Operation, Statement, Unary


@dataclass(eq=False)
class Equations:
    """One system. In its rates, each coefficient is a name: `coefficient_name` of its number."""

    time: Name
    label: Name | None
    span: Span
    # The times at which its states are used: the row's own, and others such as t - 1.
    times: list[Expression]
    rates: dict[str, Expression] = field(default_factory=dict)
    # The definitions that the rates use and that change with time, each after those that it uses, with its link.
    moving: dict[str, tuple[str | None, Expression]] = field(default_factory=dict)
    # Its pulses and measured inputs, each with the number of its state. Their coefficients are the last, in order.
    forcings: list[tuple[int, Forcing]] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Solution(Call):
    """One state of a system, at one of its times.

    The arguments are as those of the IR's `Solution`, with the parts of each forcing in place of its schedule.
    """

    equations: Equations
    state: int
    time: int


def coefficient_name(number: int) -> str:
    return f"`{number}`"


@dataclass
class _State:
    name: Name
    label: Name | None
    time: Name
    rate: Statement
    # Where its start is written, and what stands for that afterwards.
    written: Index | None = None
    start: Expression | None = None
    # The other times at which it is used, and the definition that stands for it at each.
    others: dict[Expression, Name] = field(default_factory=dict)

    @property
    def origin(self) -> Expression:
        assert self.written and self.written.indexes[-1]
        return self.written.indexes[-1]

    def is_now(self, node: Index) -> bool:
        """Whether the subscript only names the row."""
        indexes = node.indexes[1:] if self.label and node.indexes[0] == self.label else node.indexes
        return not indexes or (len(indexes) == 1 and (indexes[0] == self.time or is_i(indexes[0])))

    def misuse(self, span: Span) -> Exception:
        return say.bad_subscript(self.name.text, self.label.text if self.label else None, self.time.text, span)


def with_equations(statements: Sequence[Statement]) -> Sequence[Statement]:
    """Replaces each line such as d(H)/d(t) <- ... by a definition of H as a `Solution`."""
    states: dict[str, _State] = {}
    statements = _with_pulses_in_rates(statements)
    for state in filter(None, map(_as_state, statements)):
        if (earlier := states.setdefault(state.name.text, state)) is not state:
            raise say.two_rates(state.name.text, state.rate.left.span, earlier.rate.span)
    if not states:
        return _without_stray_calls(statements)
    rates = {id(state.rate): state for state in states.values()}
    statements = [x if id(x) in rates else replace(x, left=_spread(x.left, states)) for x in statements]
    _find_starts([x for x in statements if id(x) not in rates], states)
    by_row = _by_row(statements, states)
    plain = {id(x): _without_subscripts(x, states, by_row) for x in statements}
    systems: dict[object, dict[str, _State]] = {}
    for name, state in states.items():
        systems.setdefault((state.time, state.label, state.origin), {})[name] = state
    measured = {
        name: x for system in systems.values() for name, x in _add_measured_states(system, states, plain).items()
    }
    definitions = {left[0]: (left[1], x.right) for x in plain.values() if (left := _defined(x))}
    shown = {name.text for key, x in plain.items() if key not in rates for name in tree.names(*x.parts())}
    for system in systems.values():
        written = {name: plain.get(id(state.rate), state.rate).right for name, state in system.items()}
        for state, defined, solution in _solutions(system, states, written, definitions):
            if defined.text in shown or defined.text not in measured:
                key = id(defined if solution.time else state.rate)
                plain[key] = Statement(defined, "<-", solution, state.rate.span)
    return _without_stray_calls(list(plain.values()))


def _without_stray_calls(statements: Sequence[Statement]) -> Sequence[Statement]:
    parts = [part for statement in statements for part in statement.parts()]
    for function in (PULSE, INTERPOLATE):
        if calls := calls_to(function, *parts):
            raise say.outside_a_rate(function, calls[0].span)
    return statements


def _with_pulses_in_rates(statements: Sequence[Statement]) -> Sequence[Statement]:
    """Writes out each definition that has a pulse where it is used, since it has no value of its own."""
    rights = {left[0]: x.right for x in statements if (left := _defined(x)) and not left[1]}
    if not (direct := [name for name, right in rights.items() if calls_to(PULSE, right)]):
        return statements
    uses = {name: [use.text for use in tree.names(right)] for name, right in rights.items()}
    bodies: dict[str, Expression] = {}
    used: set[str] = set()

    def written_out(node: Expression) -> Expression | None:
        name = node.base if isinstance(node, Index) else node
        if not isinstance(name, Name) or name.text not in bodies:
            return None
        used.add(name.text)
        return bodies[name.text]

    for name in ordered(uses, lambda name: uses.get(name, ())):
        if name in direct or any(use in bodies for use in uses.get(name, ())):
            bodies[name] = tree.rewritten(rights[name], written_out)
    written = [replace(x, right=tree.rewritten(x.right, written_out)) for x in statements]
    return [x for x in written if not ((left := _defined(x)) and left[0] in used)]


def _add_measured_states(
    system: dict[str, _State], states: dict[str, _State], plain: dict[int, Statement]
) -> dict[str, _State]:
    """Gives a system two more states for each measured input that it uses: the input itself, and then its slope."""
    first, keys = next(iter(system.values())), [id(state.rate) for state in system.values()]
    defining = {left[0]: key for key, x in plain.items() if (left := _defined(x))}
    reached = ordered(keys, lambda key: [defining[x.text] for x in tree.names(plain[key].right) if x.text in defining])
    added: dict[str, _State] = {}
    levels: dict[Expression, Name] = {}
    for call in dict.fromkeys(calls_to(INTERPOLATE, *(plain[key].right for key in reached))):
        text = f"{show(call)} for {first.name.text}" if show(call) in states else show(call)
        levels[call], slope = Name(text, call.span), Name(f"slope of {text}", call.span)
        for name, right in ((levels[call], slope), (slope, call)):
            rate = Statement(name, "<-", right, call.span)
            added[name.text] = replace(first, name=name, rate=rate, start=Number(0, call.span), others={})
    others = {id(state.rate) for name, state in states.items() if name not in system}
    if levels:
        for key in plain.keys() - others:
            right = tree.rewritten(plain[key].right, lambda x: levels.get(x) if isinstance(x, Call) else None)
            plain[key] = replace(plain[key], right=right)
    system |= added
    states |= added
    return added


def _inside_d(node: Expression) -> Expression | None:
    if isinstance(node, Call) and node.function.text == "d" and node.keywords == (None,):
        return node.arguments[0]
    return None


def _as_state(statement: Statement) -> _State | None:
    left = statement.left
    if not isinstance(left, Operation) or left.operators != ("/",):
        return None
    state, time = map(_inside_d, left.operands)
    if not (state or time) and (statement.operator == "~" or not all(show(x)[0] == "d" for x in left.operands)):
        return None
    name, (label, *others) = (state.base, state.indexes) if isinstance(state, Index) else (state, (None,))
    if not isinstance(name, Name) or not isinstance(time, Name) or others or not isinstance(label, Name | None):
        raise say.not_a_rate(left.span)
    extras = statement.report or statement.declaration or statement.condition or statement.truncation
    if extras or (statement.operator == "~" and is_distribution(statement.right)):
        raise say.rate_with_extras(statement.span)
    return _State(name, None if label == time or is_i(label) else label, time, statement)


def _spread(left: Expression, states: dict[str, _State]) -> Expression:
    """c(H, L)[0] is c(H[0], L[0])."""
    if not (isinstance(left, Index) and isinstance(both := left.base, Call) and both.function.text == "c"):
        return left
    parts = tuple(Index(x, left.indexes, x.span) for x in both.arguments)
    return replace(both, arguments=parts) if any(_subscripted(x, states) for x in parts) else left


def _subscripted(node: Expression, states: dict[str, _State]) -> _State | None:
    return states.get(node.base.text) if isinstance(node, Index) and isinstance(node.base, Name) else None


def _find_starts(statements: Sequence[Statement], states: dict[str, _State]) -> None:
    for statement in statements:
        for node in tree.walk(statement.left):
            if not (state := _subscripted(node, states)) or not isinstance(node, Index) or state.is_now(node):
                continue
            *label, origin = node.indexes
            if origin is None or (label and (not state.label or label != [state.label])):
                raise state.misuse(node.span)
            if state.written:
                raise say.two_starts(state.name.text, node.span, state.written.span)
            name = Name(f"{state.name.text}[{show(origin)}]", node.span)
            is_prior = statement.operator == "~" and is_distribution(statement.right)
            state.written, state.start = node, Index(name, tuple(label), node.span) if label and is_prior else name
    for state in states.values():
        if not state.written:
            raise say.no_start(state.name.text, state.label.text if state.label else None, state.rate.left.span)


def _defined(statement: Statement) -> tuple[str, str | None] | None:
    """The name that a line defines, and its link."""
    left, link = statement.left, None
    if isinstance(left, Call) and len(left.arguments) == 1:
        link, left = left.function.text, left.arguments[0]
    left = left.base if isinstance(left, Index) else left
    is_prior = statement.operator == "~" and is_distribution(statement.right)
    return (left.text, link) if isinstance(left, Name) and not is_prior else None


def _momentary(root: Expression) -> Iterator[Name]:
    """The names that it uses at one moment, which leaves out those in summaries."""
    if isinstance(root, Name):
        yield root
    elif not (isinstance(root, Call) and root.function.text in REDUCTIONS and len(root.arguments) == 1):
        for child in tree.children(root):
            yield from _momentary(child)


def _following(rights: dict[str, Expression], sources: set[str]) -> list[str]:
    """The definitions that change as the sources do, each after those that it uses."""
    uses = {name: [use.text for use in _momentary(right)] for name, right in rights.items() if name not in sources}
    changing: dict[str, None] = {}
    for name in ordered(uses, lambda name: uses.get(name, ())):
        if any(use in sources or use in changing for use in uses.get(name, ())):
            changing[name] = None
    return list(changing)


def _by_row(statements: Sequence[Statement], states: dict[str, _State]) -> dict[str, set[Expression | None]]:
    """Definitions such as level[id] <- C[id]/V[id] have a value in each row, so these indexes add nothing to them."""
    rights = {left[0]: x.right for x in statements if (left := _defined(x)) and left[0] not in states}
    labels: set[Expression | None] = {state.label for state in states.values() if state.label}
    return dict.fromkeys(_following(rights, {*states, *(state.time.text for state in states.values())}), labels)


def _without_subscripts(
    statement: Statement, states: dict[str, _State], by_row: dict[str, set[Expression | None]]
) -> Statement:
    def plain(node: Expression) -> Expression | None:
        if not isinstance(node, Index) or not isinstance(node.base, Name):
            return None
        if len(node.indexes) == 1 and node.indexes[0] in by_row.get(node.base.text, ()):
            return replace(node.base, span=node.span)
        if not (state := _subscripted(node, states)):
            return None
        if state.is_now(node):
            return replace(node.base, span=node.span)
        assert state.start
        *label, time = node.indexes
        if time is None or label not in ([], [state.label] if state.label else []):
            raise state.misuse(node.span)
        if time == state.origin:
            return replace(state.start, span=node.span)
        if state.time not in _momentary(time):
            raise state.misuse(node.span)
        name = state.others.setdefault(time, Name(f"{state.name.text}[{show(time)}]", node.span))
        return replace(name, span=node.span)

    return replace(statement, left=tree.rewritten(statement.left, plain), right=tree.rewritten(statement.right, plain))


def _solutions(
    system: dict[str, _State],
    states: dict[str, _State],
    rates: dict[str, Expression],
    definitions: dict[str, tuple[str | None, Expression]],
) -> Iterator[tuple[_State, Name, Solution]]:
    """For each state of a system and each time at which it is used: the state, its name there, and its call."""
    first = next(iter(system.values()))
    times = [first.time, *dict.fromkeys(time for state in system.values() for time in state.others)]
    equations, coefficients = Equations(first.time, first.label, first.rate.left.span, times), dict[Expression, int]()
    if len(system) > limits.STATES:
        raise say.too_many_states(equations.span, limits.STATES)
    delayed = {name.text for state in states.values() for name in state.others.values()}
    sources = {*states, *delayed, first.time.text}
    following = _following({name: right for name, (_, right) in definitions.items()}, sources)
    moving, needed = {*sources, *following}, set[str]()

    def lifted(node: Expression) -> Expression | None:
        # A sign is left in the rate, so that k and -k are one coefficient.
        if isinstance(node, Number) or (isinstance(node, Unary) and node.operator != "!"):
            return None
        if not any(name.text in moving for name in _momentary(node)):
            return Name(coefficient_name(coefficients.setdefault(node, len(coefficients))), node.span)
        if isinstance(node, Index) and len(node.indexes) == 1 and is_i(node.indexes[0]):
            return tree.rewritten(node.base, lifted)
        if isinstance(node, Operation) and node.operators[0] in ("==", "!=", "%in%") and first.time in node.operands:
            raise say.one_instant(node.span)
        function = FUNCTIONS.get(node.function.text) if isinstance(node, Call) else None
        if isinstance(node, Index) or (function and function.summarises and function.parameters):
            raise say.not_of_a_moment(node.span)
        if isinstance(node, Name):
            if node.text in delayed:
                raise say.delay(node.span)
            if node.text in states and node.text not in system:
                raise say.other_system(node.text, node.span)
            needed.add(node.text)
        return None

    for place, (name, rate) in enumerate(rates.items()):
        rest, forcings = without_forcings(rate, lambda x: any(use.text in moving for use in _momentary(x)))
        equations.rates[name] = tree.rewritten(rest, lifted)
        equations.forcings += [(place, forcing) for forcing in forcings]
    solved = {*system, *_following({name: right for name, (_, right) in definitions.items()}, set(system))}
    for use in tree.names(*(x for _, one in equations.forcings for x in one.parts)):
        if use.text in solved:
            raise say.moving_dose(use.span)
    for name in reversed(following):
        if name in needed:
            link, right = definitions[name]
            equations.moving = {name: (link, tree.rewritten(right, lifted))} | equations.moving
    starts = [state.start for state in system.values()]
    parts = [x.gain for _, x in equations.forcings] + [part for _, x in equations.forcings for part in x.parts]
    arguments = tuple(x for x in (*times, first.label, *starts, first.origin, *coefficients, *parts) if x)
    for place, state in enumerate(system.values()):
        span, keywords = state.rate.left.span, (None,) * len(arguments)
        for time, defined in {first.time: state.name, **state.others}.items():
            solution = Solution(Name("d", span), arguments, keywords, span, equations, place, times.index(time))
            yield state, defined, solution
