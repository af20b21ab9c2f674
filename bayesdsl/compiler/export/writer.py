"""What the handlers of expressions share: the model's values, and the Stan variables that hold them so far."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from bayesdsl.compiler.export.text.code import Code, NeedsLoop, call, infix, number, require_scalars
from bayesdsl.compiler.export.text.draft import Draft, are_ints, indented
from bayesdsl.compiler.export.text.indexes import (
    At,
    Index,
    Stored,
    along,
    counts,
    declared,
    flat,
    flat_dims,
    grouped,
    require_one,
)
from bayesdsl.compiler.export.text.names import comment, name_for
from bayesdsl.compiler.ir.dims import Dim, Dims, shape_of
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.nodes import Number, Ref, Summary
from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.lower.variables import VariableBinder
from bayesdsl.compiler.messages import of_stan as say
from bayesdsl.errors import Span
from bayesdsl.graph.sparse.matrices import known_entries

Array = np.ndarray
# A handler gives None for data that is better passed as it is than computed in Stan.
Handler = Callable[[Any, Any, At], Code | None]


class Writer(Draft):
    """A draft of a Stan program that also knows the model, and so can write its expressions. It is `w` everywhere."""

    handlers: ClassVar[Mapping[type[Expr], Handler]] = {}

    def __init__(self, program: Program) -> None:
        super().__init__(program.ir.sites)
        self.model, self.binder = program.ir, VariableBinder(program.ir, program.table)
        for name in self.model.named("parameter"):
            self.binder.site(name)
        self.written_sizes = self._declared_sizes(program)
        self.stored: dict[Expr, Stored] = {}
        # The expressions whose variables are being filled, outermost first.
        self.unfinished: list[Expr] = []
        # For an array of which only some elements are sampled: the parameter that holds those, and its first axis.
        self.free: dict[Expr, tuple[Stored, Dim]] = {}
        # For an unknown that is made of other parameters: what emits the statements that make it.
        self.transforms: dict[Expr, Callable[[], Stored]] = {}
        # The discrete unknowns on which nothing depends. Their probabilities sum to 1, so they are left out.
        self.unused: set[str] = set()
        # The least and the greatest value of each that is summed out.
        self.ranges: dict[str, tuple[int, int]] = {}
        # The block in which a definition that depends on parameters is put when it is first needed.
        self.block = "parameters"
        # The names whose values change within the statement in hand: discrete unknowns, and a recursion's own.
        self.changing: set[str] = set()
        # Whether only some rows of the expression in hand are needed, as in a branch or under a condition.
        self.is_conditional = False
        # While a sum is written: what stands for an element of a discrete unknown.
        self.state: Callable[[str, At], Code] | None = None

    def _declared_sizes(self, program: Program) -> dict[int, str]:
        read = self.model.reach(self.model.roots())
        numbers = [name for name in self.model.named("data") if not self.model.sites[name].dims and name not in read]
        sizes = [float(program.table[name].values) for name in numbers]
        pairs = zip(sizes, numbers, strict=True)
        return {
            int(size): self.names.of_model[name] for size, name in pairs if sizes.count(size) == 1 and size % 1 == 0
        }

    def known(self, expr: Expr) -> Array | None:
        """Its values, if they depend on no parameter."""
        node = self.binder.value(expr).node
        if not node.known and expr.is_data and (entries := known_entries(node)) is not None:
            return np.asarray(entries.toarray())
        return np.broadcast_to(node.value, shape_of(expr.dims)) if node.known else None

    def are_ints(self, expr: Expr) -> bool:
        """Whether it is data, and whole wherever it is not missing."""
        return (values := self.known(expr)) is not None and are_ints(values[~np.isnan(values)])

    def is_changing(self, expr: Expr) -> bool:
        reached = self.changing and self.model.reach([expr], "definition", "observed", "data")
        return not self.changing.isdisjoint(reached)

    def can_store(self, expr: Expr) -> bool:
        """Whether it can be computed before the statement in hand. Among the parameters, only data can."""
        if expr in self.unfinished:
            return False
        return self.known(expr) is not None or (self.block != "parameters" and not self.is_changing(expr))

    def code(self, expr: Expr, at: At) -> Code:
        """The elements as real numbers. It is one number if they are all the same."""
        return _without_int_array(self.written(expr, at))

    def written(self, expr: Expr, at: At) -> Code:
        """As `code`, but integers that are held in an array stay so."""
        return self.stored[expr].at(at) if expr in self.stored else self.computed(expr, at)

    def computed(self, expr: Expr, at: At) -> Code:
        """The elements from the expression's handler, even if a variable holds them."""
        handler = self.handlers.get(type(expr))
        code = handler(self, expr, at) if handler else None
        if code:
            return code
        return number(self.binder.value(expr).node.value) if self.is_literal(expr) else self.passed(expr).at(at)

    def operand(self, operand: Expr, dims: Dims, at: At) -> Code:
        """The elements of an operand that go with `at`, in a result with `dims`."""
        return self.code(operand, along(operand.dims, dims, at, bool(operand.batch)))

    def passed(self, expr: Expr, is_int: bool = False) -> Stored:
        """Passes its values as data."""
        if (values := self.known(expr)) is None:
            raise say.no_translation(expr.span)
        text = expr.text if isinstance(expr, Summary) else expr.span.text
        note = f"{text}, as it was fitted" if isinstance(expr, Summary) else text
        values, gaps = self.without_gaps(expr, values)
        return self.pass_data(name_for(text), values.astype(int if is_int else float), expr.dims, note + gaps)

    def without_gaps(self, expr: Expr, values: Array) -> tuple[Array, str]:
        """Stan's data has no missing values. It gives the values to pass, and a remark for their comment."""
        gaps = ~np.isfinite(values) if self.binder.value(expr).faults else np.isnan(values)
        return np.where(gaps, 1, values), "; 1 where there is no value" if gaps.any() else ""

    def spread(self, code: Code, at: At) -> Code:
        """A vector or a matrix with the elements of `at`, even if they are all one number."""
        sizes = list(map(Code, counts(at)))
        if code.rank == len(sizes):
            return code
        if code.rank:
            raise NeedsLoop
        return call(("rep_vector", "rep_matrix")[len(sizes) - 1], code, *sizes, rank=len(sizes))

    def whole(self, expr: Expr, at: At) -> Code:
        """A vector or a matrix, which is filled by a loop if need be. Each index is of one element, or of all."""
        try:
            return self.spread(self.code(expr, at), at)
        except NeedsLoop:
            if len(counts(at)) == len(flat(at)) and self.can_store(expr):
                return self.define(expr).at(at)
            if self.block == "parameters" or not all(index.is_all for index in flat(at) if index.count):
                raise
        places = [place for place, index in enumerate(flat(at)) if index.count]
        local = Stored(self.names.new(name_for(expr.span.text)), len(places))
        self.emit(f"{declared(counts(at), local.core)} {local.name};")

        def assign(own: At) -> None:
            value = self.spread(self.code(expr, grouped(own, expr.dims)), own)
            self.emit(local.assignment([own[place] for place in places], value))

        self.looped(flat_dims(expr.dims), flat(at), assign)
        return Code(local.name, local.core)

    def core_of(self, expr: Expr, rank: int, dims: Dims, at: At) -> Code:
        """Its last `rank` axes as one value. Those before them run along `dims`, of which `at` picks one element."""
        count = len(expr.dims) - rank
        if len(flat_dims(expr.dims[count:])) > 2:
            raise say.no_translation(expr.span)
        leading = along(expr.dims[:count], dims, at, has_batch=True)
        require_one(leading)
        return self.whole(expr, (*leading, *self.all_of(expr.dims[count:])))

    def define(self, expr: Expr, name: str | None = None) -> Stored:
        """A variable that holds all of the expression."""
        if expr not in self.stored:
            with self.defining(expr) as lines:
                stored = self.new_variable(name or self.names.new(name_for(expr.span.text)), expr.dims)
                self.fill(stored, expr.dims, lambda at: self.computed(expr, at))
                lines += self.declaration(stored, expr.dims, self.lines, self.binder.value(expr).faults != ())
            self.stored[expr] = stored
        return self.stored[expr]

    def as_vectors(self, expr: Expr) -> Code:
        """An array of vectors, one for each row of the expression."""
        if expr in self.stored and self.stored[expr].core == 1:
            return Code(self.stored[expr].name)
        with self.defining(expr) as lines:
            stored = Stored(self.names.new(f"{name_for(expr.span.text)}_vectors"), 1)
            self.fill(stored, expr.dims, lambda at: self.code(expr, at))
            lines += self.declaration(stored, expr.dims, self.lines)
        return Code(stored.name)

    def name_of(self, body: Expr, otherwise: str) -> str:
        """The model's name for the expression, if it has one."""
        names = (self.names.of_model[name] for name, site in self.model.sites.items() if site.body is body)
        return next(names, None) or self.names.new(otherwise)

    def new_variable(self, name: str, dims: Dims) -> Stored:
        return Stored(name, min(len(self.sizes(dims, name)), 2))

    def fill(self, stored: Stored, dims: Dims, value: Callable[[At], Code], *selection: Any) -> None:
        """Assigns to all of a variable's elements, or to a selection, which is given as to `repeat`."""

        def assign(at: At) -> None:
            self.emit(stored.assignment(at, self.spread(_without_int_array(value(at)), at)))

        self.repeat(dims, assign, *selection)

    def scatter(
        self, stored: Stored, dims: Dims, sources: Array, source: Dim, value: Callable[[At], Code], name: str, note: str
    ) -> None:
        """Assigns the elements of another array. `sources` has the place in it of each element, or -1 for none."""
        leading, chosen = dims[: sources.ndim], sources >= 0
        if len(flat_dims(dims)) == 1 and np.array_equal(sources[chosen], np.arange(chosen.sum())):
            places = self.pass_positions(name, np.flatnonzero(chosen), flat_dims(dims)[0], note, source)
            every = self.all_of((source,))
            with contextlib.suppress(NeedsLoop):
                return self.emit(stored.assignment([places], self.spread(value(every), every)))
        numbers = self.pass_data(name, sources + 1, leading, f"{note}, numbered; 0 elsewhere", "<lower=0>")

        def assign(at: At) -> None:
            require_scalars(place := numbers.at(at[: len(leading)]))
            with self.provided(infix(place, ">", 0)):
                self.emit(stored.assignment(at, self.spread(value((Index(place.text), *at[len(leading) :])), at)))

        return self.repeat(dims, assign)

    def declaration(self, stored: Stored, dims: Dims, statements: list[str], has_gaps: bool = False) -> list[str]:
        """A variable's declaration with the statements that fill it."""
        type_ = declared(self.sizes(dims), stored.core)
        warning = f"where {stored.name} has no value in the model, a number stands in for one"
        note = [comment(warning)] if has_gaps else []
        if statements and statements[0].startswith(f"{stored.name} = "):
            return [*note, f"{type_} {statements[0]}", *self.braced(statements[1:])]
        return [*note, f"{type_} {stored.name};", *self.braced(statements)]

    def braced(self, statements: list[str]) -> list[str]:
        """Statements whose own variables are neither saved with the draws nor seen by what follows."""
        has_variables = any(line.startswith(("vector[", "matrix[", "array[", "real ")) for line in statements)
        return ["{", *indented(statements), "}"] if has_variables else statements

    @contextlib.contextmanager
    def defining(self, expr: Expr) -> Iterator[list[str]]:
        """Steps out of the statement in hand. The list is for lines that go to the block where `expr` belongs."""
        if not self.can_store(expr) and expr not in self.unfinished:
            raise NeedsLoop if self.block == "parameters" else say.changes_within_sum(expr.span)
        outer = self.block, self.open_counters
        self.block, self.open_counters = self.block if self.known(expr) is None else "transformed data", []
        self.unfinished.append(expr)
        try:
            with self.collecting():
                yield (lines := list[str]())
            self.blocks[self.block] += lines
        finally:
            self.block, self.open_counters = outer
            self.unfinished.pop()

    @contextlib.contextmanager
    def conditionally(self, is_conditional: bool) -> Iterator[None]:
        outer, self.is_conditional = self.is_conditional, self.is_conditional or is_conditional
        try:
            yield
        finally:
            self.is_conditional = outer

    def is_literal(self, expr: Expr) -> bool:
        """Whether it is one number that follows from the model's text alone."""
        return isinstance(expr, Number) or (expr.is_data and not expr.dims and not _reads_data(expr))

    def index(self, positions: Code, at: At) -> Index:
        """The index whose positions are these integers."""
        return Index(positions.text, count=counts(at)[0] if positions.rank else None)


@contextlib.contextmanager
def refusing(span: Span) -> Iterator[None]:
    """Refuses what still needs a loop when there is no axis left to loop over, and what is nested too deeply."""
    try:
        yield
    except NeedsLoop:
        raise say.no_translation(span) from None
    except RecursionError:
        raise say.too_deep(span) from None


def _without_int_array(code: Code) -> Code:
    """Stan does no arithmetic on an array of integers, so it becomes a vector."""
    return call("to_vector", code) if code.is_int and code.rank else code


def _reads_data(expr: Expr) -> bool:
    return isinstance(expr, Ref | Summary) or any(map(_reads_data, expr.args))
