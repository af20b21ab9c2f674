"""Typing the rates of a system of differential equations, which are functions of single numbers."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from bayesdsl.compiler.frontend.desugar.equations import Equations, coefficient_name
from bayesdsl.compiler.frontend.infer.substitution import evaluate
from bayesdsl.compiler.frontend.infer.typer import PLAIN, Context, Typer
from bayesdsl.compiler.ir import nodes
from bayesdsl.compiler.ir.expr import Expr, rewrite
from bayesdsl.compiler.ir.model import ModelIR
from bayesdsl.compiler.library import dates
from bayesdsl.compiler.library.broadcasting import elementwise
from bayesdsl.compiler.library.operators import INVERSE_LINKS
from bayesdsl.compiler.library.schema import ColumnType
from bayesdsl.compiler.messages import of_equations as say
from bayesdsl.syntax.tree import Name


def typed_rates(equations: Equations, input_count: int, dated: Collection[int | None]) -> tuple[Expr, ...]:
    """Types each state's rate. `dated` has the places of the inputs that are dates, with None for the time."""
    return _RateTyper(equations, input_count, dated).rates()


class _RateTyper(Typer):
    """Inside the rates of a system, a name is a state, the time, a coefficient, or a definition of those."""

    def __init__(self, equations: Equations, input_count: int, dated: Collection[int | None]) -> None:
        super().__init__()
        self._equations, states = equations, len(equations.rates)
        slots: dict[str, int | None] = {name: place for place, name in enumerate(equations.rates)}
        slots |= {coefficient_name(k): states + 1 + k for k in range(input_count - states - 1)}
        slots[equations.time.text] = None
        self._names: dict[str, Expr] = {x: nodes.Slot(number=k, span=equations.span) for x, k in slots.items()}
        self._names |= {x: dates.dated(self, self._names[x], equations.span) for x, k in slots.items() if k in dated}

    def lookup(self, name: Name, context: Context) -> Expr:
        if (expr := self._names.get(name.text)) is None:
            raise say.not_of_a_moment(name.span)
        return replace(expr, span=name.span) if isinstance(expr, nodes.Slot | nodes.Dated) else expr

    def is_data_name(self, name: str) -> bool:
        return False

    def describe(self, expr: Expr, complete: bool = False) -> ColumnType:
        return ColumnType(evaluate(self, ModelIR({}), {}, expr).as_column())

    def rates(self) -> tuple[Expr, ...]:
        for name, (link, right) in self._equations.moving.items():
            x = self.number(right, PLAIN) if link else self.typed(right, PLAIN)
            self._names[name] = elementwise(self, INVERSE_LINKS[link], [x], x.span) if link else x
        rates = [self.number(written, PLAIN) for written in self._equations.rates.values()]
        for rate in rates:
            if rate.dims:
                raise say.not_one_number(rate.span)
        done = rewrite(rates, self.on_roots)
        return tuple(done[rate] for rate in rates)
