"""The walk that binds expressions to values. Each is bound once, when it is first needed."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from bayesdsl.compiler.ir.dims import Dim, Dims
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.model import ModelIR
from bayesdsl.compiler.ir.nodes import Ref
from bayesdsl.compiler.lower.values import Value
from bayesdsl.compiler.messages import of_new_data
from bayesdsl.data.columns import Column
from bayesdsl.graph.node import Node, inputs_under, ordered

# From a binder, an expression, its arguments' values and its dimensions as they are now, to its value.
Handler = Callable[[Any, Any, Sequence[Value], Dims], Value]


class Binding:
    """The base of every binder, which turns expressions of the IR into graphs.

    What a handler may ask of the binder that calls it. As it stands, this is about the fitted data.
    """

    handlers: ClassVar[Mapping[type[Expr], Handler]] = {}
    # Whether it binds new data or given draws, and whether it fills in missing values.
    is_question = False
    imputes = True
    # In a question: what binds the model as it was fitted.
    fitted: Binding | None = None

    def __init__(self, model: ModelIR, table: Mapping[str, Column]) -> None:
        self.model, self.table = model, table
        # The inputs that hold whole numbers, and so may serve as an index.
        self.whole: set[Node] = set()
        self._done: dict[Expr, Value] = {}

    @property
    def observed(self) -> Binding:
        """Binds the fitted data as it was given, with nothing imputed."""
        raise NotImplementedError

    def dim(self, dim: Dim) -> Dim:
        """The dimension with the elements that it has here."""
        return dim

    def dims(self, dims: Dims) -> Dims:
        return dims

    def row_sources(self, grid: Dim) -> Sequence[Binding]:
        """The binders whose rows lie on a grid."""
        return [self]

    def input_name(self, key: str) -> str:
        """What the graph calls an unknown. One that a question draws must differ from its given draws."""
        return f"{key} (drawn)" if self.is_question else key

    def site(self, name: str) -> Value:
        return self.value(self.model.sites[name].use())

    def value(self, root: Expr) -> Value:
        done = self._done
        if root not in done:
            inputs: dict[Expr, Sequence[Expr]] = {}
            for expr in ordered([root], lambda x: () if x in done else inputs.setdefault(x, self.inputs(x))):
                if expr not in done:
                    try:
                        args = [done[arg] for arg in inputs[expr]]
                    except KeyError:
                        raise of_new_data.circular_outcomes(root.span) from None
                    done[expr] = self.bind(expr, args)
        return done[root]

    def inputs(self, expr: Expr) -> Sequence[Expr]:
        """What must be bound before the expression."""
        if isinstance(expr, Ref):
            return (self.model.sites[expr.name].body,)
        return () if expr.is_lazy else expr.args

    def bind(self, expr: Expr, args: Sequence[Value]) -> Value:
        return self.handlers[type(expr)](self, expr, args, self.dims(expr.dims))

    def keep(self, expr: Expr, value: Value) -> None:
        self._done[expr] = value

    @contextlib.contextmanager
    def supposing(self, values: Mapping[Expr, Value]) -> Iterator[None]:
        """For a while these stand for new inputs. All that is bound from them is then forgotten."""
        count, supposed = len(self._done), set(inputs_under(value.node for value in values.values()))
        self._done |= values
        try:
            yield
        finally:
            for expr, value in list(self._done.items())[count:]:
                nodes = value.distribution.nodes() if value.distribution else [value.node]
                if not supposed.isdisjoint(inputs_under(nodes)):
                    del self._done[expr]
