"""The places where an argument must be a vector or a matrix, and the size that each offers to a parameter."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from bayesdsl.compiler.frontend.calls import distribution_function, match_arguments, match_density
from bayesdsl.compiler.frontend.expressions import FITTED, PLAIN, Typer
from bayesdsl.compiler.frontend.likelihoods import category_count, target_value
from bayesdsl.compiler.frontend.outline import Outline, Tilde
from bayesdsl.compiler.ir.dims import Dim, Dims
from bayesdsl.compiler.library import smooths
from bayesdsl.compiler.library.functions import FUNCTIONS
from bayesdsl.compiler.library.vectors import missing_count
from bayesdsl.distributions.family import CATEGORY, COUNTS, SIMPLEX, VECTOR, Form
from bayesdsl.syntax.tree import Call, Expression, Index, Operation


class Offer(NamedTuple):
    argument: Expression
    # It is worked out only for a parameter that has no size of its own, and may give none.
    dims: Callable[[], Dims]
    # Whether it outranks the parameter's own prior.
    firm: bool = True


class Offers:
    def __init__(self, outline: Outline, typer: Typer, parameter_dims: Callable[[str], Dims]) -> None:
        self.outline, self.typer, self.builder, self.parameter_dims = outline, typer, typer.builder, parameter_dims

    def __iter__(self) -> Iterator[Offer]:
        for line in self.outline.every_line():
            if line.form:
                yield from self._of_distribution(line.form, line.arguments, line)
        for node in self.outline.nodes:
            if isinstance(node, Operation) and node.operators[0] == "%*%":
                yield Offer(node.operands[0], partial(self._before, node.operands[1]))
                for left, right in zip(node.operands, node.operands[1:], strict=False):
                    yield Offer(right, partial(self._after, left))
        for call in self.outline.calls:
            yield from self._of_call(call)

    def _of_call(self, call: Call) -> Iterator[Offer]:
        function = FUNCTIONS.get(name := call.function.text)
        if function is None:
            found = distribution_function(name)
            if found and any(domain.rank for domain in found[1][0].parameters.values()):
                form, value, arguments, _ = match_density(call, *found)
                yield from self._of_distribution(form, arguments, value)
        elif name == "merge_missing":
            column, filling = match_arguments(call, function.parameters or ()).values()
            yield Offer(filling, partial(self._gaps, column))
        elif name == "smooth":
            given = match_arguments(call, function.parameters or (), function.required)
            curves = given[smooths.ADDED[1]]
            yield Offer(curves.base if isinstance(curves, Index) else curves, partial(self._curves, given))
        elif letters := function.sizes:
            given = match_arguments(call, function.parameters or ())
            for own, other in ((own, other) for own in letters for other in reversed(list(letters)) if own != other):
                yield Offer(given[own], partial(self._lettered, len(letters[own]), given[other], len(letters[other])))

    def _of_distribution(
        self, form: Form, arguments: Mapping[str, Expression], subject: Tilde | Expression
    ) -> Iterator[Offer]:
        for name, domain in form.parameters.items():
            if form.family.support is CATEGORY and domain.rank:
                yield Offer(
                    arguments[name], partial(self._categories, form, subject, domain.structure == "ordered"), False
                )
            elif domain is SIMPLEX and name == "p" and isinstance(subject, Tilde) and form.family.name == "mixture":
                yield Offer(arguments[name], partial(self._parts, subject.call))
            elif form.family.support in (VECTOR, COUNTS) and domain.rank:
                yield Offer(arguments[name], partial(self._event, form, subject, domain.rank, domain is VECTOR))

    def _dims(self, node: Expression) -> Dims:
        return self.builder.dims(self.typer.typed(node, PLAIN))

    @staticmethod
    def _parts(mixture: Call) -> Dims:
        return (Dim(len(mixture.arguments) - 1),)

    def _before(self, right: Expression) -> Dims:
        return self._dims(right)[:1]

    def _after(self, left: Expression) -> Dims:
        """A column on the left of %*% is a matrix with one column."""
        dims = self._dims(left)
        return () if len(dims) == 1 and self.builder.is_per_row(dims[0]) else dims[-1:]

    def _gaps(self, column: Expression) -> Dims:
        return (Dim(missing_count(self.builder, self.typer.number(column, FITTED))),)

    def _curves(self, given: Mapping[str, Expression]) -> Dims:
        x, k = (self.typer.typed(given[name], FITTED) if name in given else None for name in "xk")
        assert x
        return (*[Dim(1)] * ("by" in given), Dim(smooths.knot_count(self.builder, x, k) - 2))

    def _lettered(self, rank: int, other: Expression, its_rank: int) -> Dims:
        dims = self._dims(other)
        return (dims[-its_rank],) * rank if len(dims) >= its_rank else ()

    def _categories(self, form: Form, subject: Tilde | Expression, between: bool) -> Dims:
        value, test = (
            (subject.targets[0], subject.statement.condition) if isinstance(subject, Tilde) else (subject, None)
        )
        return (Dim(category_count(self.typer, form, value, test) - between),) if self.typer.is_data(value) else ()

    def _event(self, form: Form, subject: Tilde | Expression, rank: int, is_mean: bool) -> Dims:
        if not isinstance(subject, Tilde):
            dims = self._dims(subject)
        elif subject in self.outline.lines:
            dims = self.builder.dims(target_value(self.typer, subject)[1])
        else:
            names = subject.target_names()
            dims = (*self.parameter_dims(names[0]), *[Dim(len(names))] * (len(names) > 1))
        # With a single vector and a covariance, as in a Gaussian process, a lone mean is a scalar.
        lone_mean = is_mean and len(dims) == 1 and ("Rho" not in form.parameters or dims[0].kind != "fixed")
        return () if lone_mean else dims[-1:] * rank
