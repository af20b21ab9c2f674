"""The pass that writes out each call to a function that the model defines, and drops the definitions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypeVar

from bayesdsl import limits
from bayesdsl.compiler.frontend.calls import (
    COMPOUNDS,
    UserDefinedName,
    is_distribution,
    is_function,
    match_arguments,
    user_defined_call,
)
from bayesdsl.compiler.frontend.user_defined.definitions import DENSITIES, Formal, Function, defined_functions, stem_of
from bayesdsl.compiler.messages import of_functions as say
from bayesdsl.compiler.messages import of_names
from bayesdsl.errors import Span, nearest
from bayesdsl.syntax import tree
from bayesdsl.syntax.parser import check_depth
from bayesdsl.syntax.printer import show
from bayesdsl.syntax.tree import DENSITY_SUFFIXES, Call, Expression, Index, Name, Operation, Statement, Unary

if TYPE_CHECKING:
    from bayesdsl.compiler.frontend.user_defined.distributions import CompiledDistribution

_Node = TypeVar("_Node", bound=Expression)
# Each call to one of these brings unknowns of its own, so a copy of it would be another term.
_WITH_UNKNOWNS = ("smooth", "gp")


@dataclass(frozen=True, slots=True)
class _WrittenOut(Span):
    """A place in a function's body. Its text has the call's arguments in it, so that it is true of that call."""

    node: Expression | None = field(default=None, compare=False, repr=False)

    @property
    def text(self) -> str:
        return show(self.node)


def with_own_functions(statements: Sequence[Statement]) -> Sequence[Statement]:
    if not (functions := defined_functions(statements)):
        return statements
    inliner, definitions = _Inliner(functions), {id(function.statement) for function in functions.values()}
    if len(definitions) == len(statements):
        raise say.only_functions(statements[0].span)
    return [inliner.statement(statement) for statement in statements if id(statement) not in definitions]


@dataclass(frozen=True)
class _Frame:
    """One call that is being written out: each argument with its number of nodes."""

    arguments: Mapping[Name, tuple[Expression, int]]
    call: Span | None = None


_MODEL = _Frame({})


class _Inliner:
    """Writes out the calls in a model's lines. `size` counts the nodes that it has made."""

    def __init__(self, functions: Mapping[str, Function]) -> None:
        self.functions, self.size = functions, 0
        self._distributions: dict[str, CompiledDistribution] = {}
        # The distributions whose formulas are being read. To one another, those are plain functions.
        self._reading: list[str] = []

    def statement(self, statement: Statement) -> Statement:
        def written(part: Expression) -> Expression:
            if part is statement.right and statement.operator == "~":
                return self._law(part)
            if part is statement.left and statement.operator == "<-":
                # Only its subscripts are values.
                return tree.rewritten(part, lambda x: self.value(x, _MODEL) if isinstance(x, Index) else None)
            return self.value(part, _MODEL)

        result = statement.with_parts(written)
        check_depth(*result.parts())
        _refuse_copied_terms(result)
        return result

    def _law(self, node: Expression) -> Expression:
        """What follows `~`, or stands inside a compound there."""
        if not isinstance(node, Call):
            return self.value(node, _MODEL)
        name = node.function.text
        if density := self._density_of(name):
            return self._distribution(node, density, _MODEL, 0)
        if name.endswith(DENSITIES) and name in self.functions:
            raise say.suffix_after_tilde(node.function)
        if name in self.functions and is_distribution(node):
            raise say.function_or_distribution(node.function, self.functions[name].name.span)
        if name in self.functions and _lacks_only_a_value(node, self.functions[name]):
            raise say.function_after_tilde(node.function)
        if name in COMPOUNDS:
            return replace(node, arguments=tuple(map(self._law, node.arguments)))
        return self.value(node, _MODEL)

    def _density_of(self, stem: str) -> Function | None:
        densities = [self.functions[stem + suffix] for suffix in DENSITIES if stem + suffix in self.functions]
        if len(densities) > 1 or (densities and stem in (*COMPOUNDS, "custom")):
            raise say.distribution_taken(stem, densities[-1].name.span)
        return densities[0] if densities else None

    def _density_behind(self, call: Call) -> Function | None:
        """For a call such as `rayleigh_lcdf(y | s)`, the density of its distribution."""
        if not (name := call.function.text).endswith(DENSITY_SUFFIXES):
            return None
        if stem_of(name) not in self._reading:
            return self._density_of(stem_of(name))
        if name not in self.functions:
            raise say.recursion(stem_of(name), call)
        return None

    def value(self, node: Expression, frame: _Frame, depth: int = 0) -> Expression:
        """The expression with the frame's arguments in place of their names, and with its calls written out."""
        argument, size = frame.arguments.get(node, (None, 1)) if isinstance(node, Name) else (None, 1)
        self.size += size if frame.call else 0
        if frame.call and (self.size > limits.WRITTEN_OUT or depth > limits.NESTING_DEPTH):
            raise say.too_large([frame.call, *frame.call.calls()][-1], is_deep=depth > limits.NESTING_DEPTH)
        if argument:
            return argument

        def inner(part: Expression) -> Expression:
            return self.value(part, frame, depth + 1)

        match node:
            case Call(function=Name(UserDefinedName())):
                node = replace(node, arguments=tuple(map(inner, node.arguments)))
            case Call() if density := self._density_behind(node):
                return self._distribution(node, density, frame, depth)
            case Call(function=Name(name)) if function := self.functions.get(name):
                return self.value(function.statement.right, self._frame(node, function, frame, depth), depth + 1)
            case Call():
                arguments = tuple(map(inner, node.arguments))
                node = replace(node, function=_placed(node.function, frame), arguments=arguments)
                self._refuse_slips(node)
            case Operation():
                node = replace(node, operands=tuple(map(inner, node.operands)))
            case Unary():
                node = replace(node, operand=inner(node.operand))
            case Index():
                node = replace(node, base=inner(node.base), indexes=tuple(x and inner(x) for x in node.indexes))
        return _placed(node, frame)

    def _refuse_slips(self, call: Call) -> None:
        if is_function(name := call.function.text):
            return
        if self._density_of(name):
            raise of_names.distribution_as_function(call.function)
        stems = [stem_of(x) for x in self.functions if x.endswith(DENSITIES)]
        if not is_distribution(call) and (meant := nearest(name, [*self.functions, *stems])):
            raise say.misspelt(call.function, meant)

    def _frame(self, call: Call, function: Function, caller: _Frame, depth: int, skip: int = 0) -> _Frame:
        """The call's arguments, written out. `skip` is 1 for a density that has no value, as after `~`."""
        names, call = list(function.parameters)[skip:], _called_from(call, caller)
        given, arguments = match_arguments(call, names, required=0), dict[Name, tuple[Expression, int]]()
        if absent := [name for name in names if name not in given and not function.parameters[name]]:
            raise of_names.absent_arguments(call, absent, names)
        frame = _Frame(arguments, call.span)
        # The defaults come last, since they may use the other arguments.
        for name in sorted(names, key=lambda name: name not in given):
            written, before = given.get(name) or function.parameters[name], self.size
            assert written
            for used in () if name in given else tree.names(written):
                if used.text in names and used not in arguments:
                    raise say.default_out_of_order(used)
            value = self.value(written, caller if name in given else frame, depth + 1)
            arguments[Name(name, call.span)] = value, (size := len(tree.walk(value)))
            self.size = max(self.size, before + size)
        return frame

    def _distribution(self, call: Call, density: Function, caller: _Frame, depth: int) -> Expression:
        """A call to the distribution, or to its density or a tail, with the arguments that its form needs."""
        has_value, stem = call.function.text.endswith(DENSITY_SUFFIXES), stem_of(density.name.text)
        called = self.functions.get(call.function.text, density) if has_value else density
        frame = self._frame(call, called, caller, depth, skip=not has_value)
        if stem not in self._distributions:
            self._reading.append(stem)
            self._distributions[stem] = self._compiled(density, frame.call, depth)
            self._reading.pop()
        compiled, span = self._distributions[stem], call.span
        given = [frame.arguments.get(Name(name, span)) for name in called.parameters]
        inside = _Frame({Formal(x, span): y for x, y in zip(density.parameters, given, strict=True) if y}, frame.call)
        arguments = [given[0][0]] if given[0] else []
        arguments += [self.value(part, inside, depth + 1) for part in compiled.arguments]
        return _placed(user_defined_call(call, compiled.form, arguments), caller)

    def _compiled(self, density: Function, call_span: Span | None, depth: int) -> CompiledDistribution:
        # Few models define a distribution, and the others need not load the code that integrates one.
        from bayesdsl.compiler.frontend.user_defined.distributions import compile_distribution

        stem, formulas = stem_of(density.name.text), dict[str, Expression]()
        formals = [(Formal(name, density.name.span), 1) for name in density.parameters]
        for part, name in (("log_density", density.name.text), ("below", f"{stem}_lcdf"), ("above", f"{stem}_lccdf")):
            if (function := self.functions.get(name)) is None:
                continue
            if len(function.parameters) != len(formals):
                raise say.tail_with_other_arguments(function.name, density.statement.left.span)
            names = (Name(parameter, function.name.span) for parameter in function.parameters)
            frame, cut = _Frame(dict(zip(names, formals, strict=True)), call_span), function.statement.truncation
            parts = {part: function.statement.right, "lower": cut and cut.lower, "upper": cut and cut.upper}
            formulas |= {key: self.value(x, frame, depth + 1) for key, x in parts.items() if x}
        check_depth(*formulas.values())
        return compile_distribution(density.name, formals[0][0], formulas)


def _refuse_copied_terms(statement: Statement) -> None:
    seen: set[Span] = set()
    for node in tree.walk(*statement.parts()):
        if isinstance(node, Call) and node.function.text in _WITH_UNKNOWNS:
            if node.span in seen:
                raise say.term_used_twice(node)
            seen.add(node.span)


def _lacks_only_a_value(call: Call, function: Function) -> bool:
    return len(call.arguments) + 1 == sum(default is None for default in function.parameters.values())


def _called_from(call: Call, caller: _Frame) -> Call:
    """The call as it is written, with spans that lead to the calls around it."""
    arguments = tuple(replace(x, span=replace(x.span, call=caller.call)) for x in call.arguments)
    keywords = tuple(x and _placed(x, caller) for x in call.keywords)
    return replace(call, span=replace(call.span, call=caller.call), keywords=keywords, arguments=arguments)


def _placed(node: _Node, frame: _Frame) -> _Node:
    """The node of a body, with a span that leads to the call."""
    span = node.span
    return replace(node, span=_WrittenOut(span.source, span.start, span.end, frame.call, node)) if frame.call else node
