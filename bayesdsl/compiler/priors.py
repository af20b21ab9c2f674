"""Parameters to variables, each with its prior and its range."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.alignment import mismatch
from bayesdsl.compiler.bounds import Limits, Uses
from bayesdsl.compiler.definitions import ModelScope
from bayesdsl.compiler.densities import apply_distribution
from bayesdsl.compiler.indexing import positions
from bayesdsl.compiler.lower.program import Variable
from bayesdsl.compiler.resolve import Line, Outline
from bayesdsl.compiler.values import Axes, Axis, Value, element_names, shape_of
from bayesdsl.distributions.continuous import FLAT
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.distributions.family import Form
from bayesdsl.errors import ModelError, Span, listing
from bayesdsl.graph import arrays
from bayesdsl.graph.node import constant, placeholder
from bayesdsl.syntax.tree import Expression, Index, Name, Number, Text

FLAT_PRIOR = Distribution(Form(FLAT, {}), ())
_STRUCTURES = ("simplex", "ordered", "corr_matrix", "cov_matrix", "cholesky_factor_corr")


class PriorScope(ModelScope):
    """A scope that makes variables for the parameters whose values are not given."""

    def __init__(self, outline: Outline, uses: Mapping[str, Uses], outer: ModelScope | None = None) -> None:
        super().__init__(outline, outer)
        self.uses = uses
        self.variables: list[Variable] = []
        self._elements: dict[str, tuple[Axes, dict[int, Variable]]] = {}
        self._scalars: dict[str, Variable] = {}

    def key_for(self, name: str) -> str:
        """The name of a variable's input."""
        return name

    def element(self, node: Index) -> Value | None:
        if not isinstance(node.base, Name) or node.base.text not in self._elements:
            return None
        axes, built = self._elements[node.base.text]
        literal = len(node.indexes) == len(axes) and all(isinstance(index, Number | Text) for index in node.indexes)
        variable = built.get(self._position(node.base, node.indexes, axes)) if literal else None
        if variable is None:
            hint = "the prior of an element may use only the elements before it"
            raise ModelError(f"'{node.span.text}' cannot be used here", node.span, hint)
        return Value(variable.node, (), node.span)

    def draw_parameter(self, name: Name, axes: Axes) -> dict[str, Value]:
        """Makes the variables behind a parameter. Returns its value, and those of names that share its prior."""
        lines = self.outline.parameters[name.text]
        line, uses = lines[0] if lines else None, self.uses[name.text]
        if line and len(line.targets) > 1:
            return self._joint(line, axes)
        whole = {limits for element, limits in uses.limits if element is None}
        partly_bounded = any(limits not in whole for _, limits in uses.limits) and len(axes) == 1
        if line and (line.is_element() or (partly_bounded and line.form and not line.form.family.support.rank)):
            return {name.text: self._by_element(name, lines, axes)}
        structure = self._structure(name, line, axes)
        variable = self._variable(name.text, (name.text,), line, axes, name.span, list(whole), structure)
        self._scalars[name.text] = variable
        if name in uses.chain[1:] and not axes:
            self.lookup(previous := uses.chain[uses.chain.index(name) - 1])
            self._follow(variable, self._scalars[previous.text])
        return {name.text: Value(variable.node, axes, name.span)}

    def _structure(self, name: Name, line: Line | None, axes: Axes) -> str | None:
        lines = self.outline.parameters[name.text]
        declared = next((line.statement.declaration.kind for line in lines if line.statement.declaration), None)
        implied = line.form.family.support.structure if line and line.form else None
        used = self.uses[name.text].structure
        if declared == "int" and not (line and line.form and line.form.family.support.whole):
            raise ModelError(
                f"'{name.text}' is declared int, but its prior is continuous", name.span, "declare it real"
            )
        own = implied or (declared if declared in _STRUCTURES else None)
        if declared in _STRUCTURES and own != declared:
            problem = f"'{name.text}' is declared {declared}, but its prior describes a {own}"
            raise ModelError(problem, name.span, "use lkj_corr for a corr_matrix, and lkj_corr_cholesky for its factor")
        if used and used != "ordered" and used != own and (used, own) != ("cov_matrix", "corr_matrix"):
            prior = {"simplex": "dirichlet(rep(2, 3))", "corr_matrix": "lkj_corr(2)"}.get(used)
            hint = f"write {name.text} ~ {prior}" if prior else f"declare it, as in {used}[2]:{name.text}"
            raise ModelError(f"'{name.text}' is used as a {used}, but its prior does not make it one", name.span, hint)
        return own or (used if axes else None)

    def _variable(
        self,
        key: str,
        names: tuple[str, ...],
        line: Line | None,
        axes: Axes,
        span: Span,
        limits: Sequence[Limits],
        structure: str | None = None,
        position: int | None = None,
    ) -> Variable:
        node = placeholder(self.key_for(key), shape_of(axes))
        distribution = self._prior(line, Value(node, axes, span)) if line and line.form else FLAT_PRIOR
        for lower, upper in limits:
            distribution = distribution.cut(
                *(None if end is None else constant(end) if end else 0 for end in (lower, upper))
            )
        variable = Variable(node, axes, distribution, span, names, position, structure)
        _check_range(variable)
        self.variables.append(variable)
        return variable

    def _prior(self, line: Line, value: Value) -> Distribution:
        assert line.form
        scope = self if line.is_element() or not value.axes else self.within(line.indexes, value.axes)
        declaration = line.statement.declaration
        if len(value.axes) == 2 and line.indexes and declaration and declaration.kind != "matrix":
            value = replace(value, looped=True)
        applied = apply_distribution(scope, line.call, line.form, line.arguments, value, line.statement.truncation)
        if applied.wider:
            raise mismatch(value, applied.wider, line.call.span)
        for part in applied.parts:
            part.check()
        return applied.distribution

    def _joint(self, line: Line, axes: Axes) -> dict[str, Value]:
        names = tuple(line.target_names())
        limits = [limits for name in names for _, limits in self.uses[name].limits]
        structure = line.form.family.support.structure if line.form else None
        variable = self._variable(",".join(names), names, line, (*axes, Axis(len(names))), line.span, limits, structure)
        return {name: Value(arrays.pick(variable.node, place), axes, line.span) for place, name in enumerate(names)}

    def _position(self, name: Name, indexes: Sequence[Expression | None], axes: Axes) -> int:
        if len(indexes) != len(axes):
            problem = f"'{name.text}' is used with {len(axes)} indexes, so the prior of an element needs as many"
            raise ModelError(problem, name.span)
        pairs = zip(indexes, axes, strict=True)
        places = [int(positions(self, self.evaluate(i), axis, name.text).check().node.value) for i, axis in pairs if i]
        return int(np.ravel_multi_index(places, shape_of(axes)))

    def _by_element(self, name: Name, lines: Sequence[Line], axes: Axes) -> Value:
        elements, uses = element_names(name.text, axes), self.uses[name.text]
        if lines[0].is_element():
            priors = {self._position(name, line.indexes, axes): line for line in lines}
        else:
            priors = dict.fromkeys(range(len(elements)), lines[0])
        if absent := [element for position, element in enumerate(elements) if position not in priors]:
            raise ModelError(
                f"there is no prior for {listing(absent)}", name.span, "give every element a line of its own"
            )
        structure = self._structure(name, None, axes)
        if structure not in (None, "ordered"):
            raise ModelError(f"'{name.text}' is a {structure}, so it needs one prior for all of it", name.span)
        bounded = [(index and self._position(name, [index], axes), limits) for index, limits in uses.limits]
        built: dict[int, Variable] = {}
        self._elements[name.text] = axes, built
        try:
            for position, element in enumerate(elements):
                line, limits = priors[position], [limits for place, limits in bounded if place in (None, position)]
                span = (
                    line.statement.left.span
                    if line.is_element() and line.statement.left.span.text[0] != "c"
                    else line.span
                )
                built[position] = self._variable(element, (name.text,), line, (), span, limits, position=position)
                if structure and position:
                    self._follow(built[position], built[position - 1])
        finally:
            del self._elements[name.text]
        node = arrays.reshape(arrays.stack([variable.node for variable in built.values()]), shape_of(axes))
        return Value(node, axes, name.span)

    def _follow(self, variable: Variable, previous: Variable) -> None:
        """Makes one cutpoint exceed another."""
        pair = (previous, variable)
        unknown = [[node for node in v.distribution.nodes() if not node.known] for v in pair]
        if any(unknown) and not same_distribution(previous.distribution, variable.distribution):
            raise _unordered(variable)
        variable.after = previous
        self.variables.remove(variable)
        self.variables.append(variable)


def same_distribution(first: Distribution, second: Distribution) -> bool:
    if first.form is not second.form or len(first.nodes()) != len(second.nodes()):
        return False
    pairs = zip(first.nodes(), second.nodes(), strict=True)
    return all(a is b or (a.known and b.known and np.array_equal(a.value, b.value)) for a, b in pairs)


def _unordered(variable: Variable) -> ModelError:
    problem = f"'{variable.key}' is ordered, and how much of its prior that cuts off depends on other parameters"
    return ModelError(problem, variable.span, "give all the cutpoints the same prior")


def _check_range(variable: Variable) -> None:
    distribution, name = variable.distribution, variable.span.text
    lower, upper = distribution.range()
    if distribution.leaves_nothing().any():
        problem = f"no value of '{name}' is allowed by both its prior and its use or constraint"
        raise ModelError(problem, variable.span, "a scale must be positive, and a probability between 0 and 1")
    fixed = distribution.is_fixed
    unnormalised = distribution.family.log_tail is None and distribution.family is not FLAT
    if distribution.is_cut and (
        len(variable.names) > 1 or variable.structure not in (None, "ordered") or (unnormalised and not fixed)
    ):
        problem = f"'{name}' is bounded by its use or a constraint, and its prior cannot be cut off there"
        raise ModelError(problem, variable.span, "leave it unbounded, and use exp( ) or inv_logit( ) of it")
    support = distribution.support
    if variable.structure not in (None, "ordered", "simplex") and not support.rank and support.lower is not None:
        problem = f"'{name}' is a {variable.structure}, whose elements may be negative, but its prior forbids that"
        raise ModelError(problem, variable.span, "give a correlation matrix the prior lkj_corr(2)")
    if variable.structure == "ordered":
        if any(end is not None and end.shape for end in (lower, upper)):
            raise ModelError(f"'{name}' is ordered, so its bounds must be single values", variable.span)
        if not fixed and any(node.shape for node in distribution.nodes()):
            raise _unordered(variable)
