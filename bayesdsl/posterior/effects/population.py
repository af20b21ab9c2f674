"""The rows over which an effect is averaged, and what an intervention sets in them."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayesdsl.arguments import one_of
from bayesdsl.compiler.frontend.infer.queries import typed_query
from bayesdsl.compiler.ir.dims import Dim, shape_of
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.model import ModelIR
from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.query.interventions import refuse_unknown_effects
from bayesdsl.compiler.query.new_data import can_be_set
from bayesdsl.compiler.query.regimens import on_dose_rows
from bayesdsl.compiler.query.scenario import Question, Scenario
from bayesdsl.compiler.query.substitutes import downstream
from bayesdsl.compiler.query.varying import indexes_of
from bayesdsl.data.alignment import line_up
from bayesdsl.data.columns import Column, Table, as_column
from bayesdsl.data.labels import as_label
from bayesdsl.errors import BayesError, DataError, ModelError, counted, listing, suggest
from bayesdsl.posterior.predict.expected import Quantity, Strata, line_weights
from bayesdsl.posterior.predict.query import Query
from bayesdsl.syntax import tree
from bayesdsl.syntax.parser import parse_expression


def settable(model: ModelIR) -> list[str]:
    """Columns, definitions, and the unknowns that belong to rows or to groups."""
    return [name for name, site in model.sites.items() if can_be_set(site) or any(x.column for x in site.dims)]


class Population:
    """The fitted rows, or those of `data`. `fitted` has the fitted columns, among which `weights` and `by` may be."""

    def __init__(
        self,
        program: Program,
        fitted: Mapping[str, Column],
        weights: Any,
        by: Any,
        question: Question,
    ) -> None:
        self.program, self.data = program, question.data
        self._columns, self._question = fitted if self.data is None else self.data, question
        self._weights = {} if weights is None else self._read("weights", weights)
        several = isinstance(by, list | tuple) and all(isinstance(x, str) for x in by) and len(by) <= len(self._columns)
        self._by: dict[str, Column] = {}
        if by is not None:
            for given in by if several else [by]:
                self._by |= self._read("by", given)
        self.untouched = Query(program, replace(question, own_groups=[*question.own_groups, *self._by]))

    def _read(self, argument: str, given: Any) -> dict[str, Column]:
        if not isinstance(given, str):
            return dict(Table({argument: given}))
        if given not in self._columns and (given in self.program.definitions or given.endswith(")")):
            # A definition of data, or an expression such as year(when).
            expr = typed_query(parse_expression(given), Scenario(self.program).binder, {}, is_text=True)
            if expr.is_data:
                return {given: Query(self.program, self._question).binder.value(expr).as_column()}
        if given not in self._columns:
            where = "the data has" if self.data is not None else "the fit keeps only the columns that it uses, and has"
            otherwise = f"it has {listing(self._columns, 12)}" if self.data is not None else "pass the table as data="
            raise DataError(
                f"{where} no column '{given}' for {argument}", hint=suggest(given, self._columns, otherwise)
            )
        return {given: self._columns[given]}

    def _in_rows(self, name: str, column: Column, outcome: str, rows: Dim) -> Column:
        """The column, in the order of the outcome's rows."""
        model = self.program.ir
        size = self.untouched.model.current((rows,))[0].size
        if column.values.shape != (size,):
            problem = f"'{name}' has {counted(column.values.size, 'value')}, but '{outcome}' has {counted(size, 'row')}"
            raise DataError(problem, hint="give one value for each row")
        if column.missing.any():
            raise DataError(
                f"'{name}' is missing in row {column.missing.argmax() + 1:,}", hint="fill or drop such rows"
            )
        source = self.program.table if self.data is None else self.untouched.new
        for other in source:
            if model.sites[other].dims[:1] == (rows,) and source[other].index is not None:
                pair = {f"{other} ": source[other], name: column}
                order = line_up(pair, [(key, 0) for key in pair])
                pair[name] = replace(pair[name], index=np.asarray(order))
                line_up(pair, [(name, 0)], source[other].index, f"'{other}'")
                return pair[name]
        return column

    def averaged(self, quantity: Quantity, trials: np.ndarray | None = None) -> Quantity:
        """Its average over these rows. Unless they have weights of their own, each counts as its `trials`."""
        outcome, model = quantity.name, self.program.ir
        dims = self.untouched.expression(outcome, simulated=bool(quantity.lines)).dims
        if not dims:
            if self._weights or self._by:
                raise BayesError(f"'{outcome}' is a single value, so it has no rows to weigh or to divide")
            return quantity
        rows, weights = dims[0], None
        if not self._weights:
            lines = quantity.lines or [line for line in model.lines if line.outcome and line.batch == dims[:1]]
            weights = line_weights(self.untouched, lines)
            if trials is not None:
                weights = trials if weights is None else weights * trials
        for name, column in self._weights.items():
            weights = self._in_rows(name, column, outcome, rows).values
            if column.text is not None or not np.all(np.isfinite(weights) & (weights >= 0)) or not weights.any():
                raise DataError(f"the weights in '{name}' must be numbers, 0 or more, and not all 0")
        if not self._by:
            return replace(quantity, strata=Strata(weights))
        names, codes = zip(*(_labelled(self._in_rows(*item, outcome, rows)) for item in self._by.items()), strict=True)
        cells, places = np.unique(np.column_stack(codes), axis=0, return_inverse=True)
        parts = [[own[k] for own, k in zip(names, cell, strict=True)] for cell in cells]
        labels = tuple(part[0] if len(part) == 1 else ",".join(map(str, part)) for part in parts)
        dim = Dim(len(labels), "labels", ",".join(self._by), labels)
        return replace(quantity, strata=Strata(weights, places.ravel(), dim))

    def factual(self, names: Collection[str]) -> Query:
        """The rows as they are. An outcome informs nothing if it is set, or needs a column that is yet to be set."""
        untouched, model = self.untouched, self.program.ir
        absent = [name for name in names if name in model.sites and model.sites[name].is_column]
        silent = untouched.observed & {*names, *downstream(model, [x for x in absent if x not in untouched.new])}
        return Query(self.program, replace(untouched.question, uninformative=silent)) if silent else untouched

    def intervene(self, setting: Mapping[str, Any]) -> Query:
        """The rows with these names set. What lies downstream of them follows."""
        if not setting:
            return self.untouched
        model, columns, expressions = self.program.ir, dict[str, Column](), dict[str, Expr]()
        values = Table(setting)
        for name, given in setting.items():
            site = model.sites[one_of(name, "a column to set", settable(model))]
            is_expression = isinstance(given, str) and not site.body.is_text and not self._is_new_label(name, given)
            is_expression = is_expression or self._is_about_dates(name, given)
            value = self._evaluated(name, given, setting) if is_expression else values[name]
            if isinstance(value, Expr):
                expressions[name] = value
            else:
                columns[name] = self._fitted_to_rows(name, value)
                if np.ndim(given) == 0:
                    columns[name] = on_dose_rows(self.untouched.binder, name, columns[name])
        question = replace(
            self.untouched.question,
            data=columns if self.data is None else ChainMap(columns, self.data),  # type: ignore[arg-type]
            same_rows=self.data is None,
            redrawn=downstream(model, list(setting)),
            uninformative=list(setting),
            intervened=list(setting),
            expressions=expressions,
        )
        query = Query(self.program, question)
        refuse_unknown_effects(query)
        return query

    def _is_about_dates(self, name: str, given: Any) -> bool:
        """Whether it is an expression such as "when + 7", for a column of dates."""
        column = self.program.table.get(name)
        return bool(isinstance(given, str) and column and column.dates and name in re.findall(r"[\w.]+", given))

    def _is_new_label(self, name: str, text: str) -> bool:
        """Groups that are numbered may be joined by one that is named."""
        model = self.program.ir
        is_index = any(name in columns for columns in indexes_of(model).values())
        return is_index and text.isidentifier() and text not in model.sites

    def _fitted_to_rows(self, name: str, column: Column) -> Column:
        shape, own = column.values.shape, shape_of(self.untouched.model.current(self.program.ir.sites[name].dims))
        if shape not in ((), own, own[1:]):
            rows = "fitted row" if self.data is None else "row of the data"
            raise BayesError(
                f"'{name}' is set to {counted(shape[0], 'value')}", hint=f"give one value, or one for each {rows}"
            )
        if self.data is None or shape == own:
            return column
        return replace(column, values=np.broadcast_to(column.values, own), index=None, header=column.index)

    def _evaluated(self, name: str, text: str, others: Collection[str]) -> Column | Expr:
        """An expression's value in each row as it stands; or the expression itself, if that is not known."""
        model, parsed = self.program.ir, parse_expression(text)
        for used in tree.names(parsed):
            if used.text not in model.sites and used.text != "pi":
                problem = f"'{name}' holds numbers, so this text is an expression, but the model has no '{used.text}'"
                hint = suggest(used.text, model.sites, f"write a number, or an expression such as '{name} + 1'")
                raise ModelError(problem, used.span, hint)
        expr = typed_query(parsed, Scenario(self.program).binder, {}, is_text := model.sites[name].body.is_text)
        value = self.untouched.binder.value(expr) if is_text else self.untouched.binder.value(expr).number()
        if expr.dims not in ((), model.sites[name].dims):
            raise ModelError(f"this does not have one value for each value of '{name}'", parsed.span)
        if value.node.known:
            # A missing value matters only in the rows that need it.
            value = replace(value, faults=tuple(x for x in value.faults if x.curable)).check()
            return replace(as_column(name, value.node.value), text=value.text)
        reached = model.reach([expr])
        if changed := [
            x for x in reached if x in downstream(model, list(others)) or x in _changed(model, name, others)
        ]:
            problem = f"'{changed[0]}' is not observed here, and the intervention itself changes it"
            raise ModelError(problem, reached[changed[0]], "give it in the data, or set a number")
        if self.data is not None and model.sites[name].role == "parameter" and name in reached:
            is_unknown = not self.untouched.model.resized.keys().isdisjoint(x for x in expr.dims if x.follows_data)
            if is_unknown and (measured := self.untouched.observed & downstream(model, [name])):
                outcome = min(measured)
                problem = f"'{name}' is unknown in new rows, and '{outcome}' cannot both tell its value and follow it"
                hint = f"leave out data= to move the fitted values, or give '{name}' in place of '{outcome}'"
                raise ModelError(problem, reached[name], hint)
        if not expr.dims:
            raise ModelError(f"'{name}' cannot be set to one unknown value", parsed.span, f"write 0*{name} + {text}")
        return expr


def _changed(model: ModelIR, name: str, names: Iterable[str]) -> set[str]:
    """What is set beside a name, and what follows from that."""
    others = [other for other in names if other != name]
    return {*others, *downstream(model, others)}


def _labelled(column: Column) -> tuple[Sequence[Any], np.ndarray]:
    """The labels in their own order, and the place of each row among them."""
    labels, inverse = column.distinct
    if any(isinstance(label, float) for label in labels):
        return [as_label(label) for label in labels], inverse
    ordered = {label: place for place, label in enumerate(column.labels())}
    return list(ordered), np.array([ordered[label] for label in labels])[inverse]  # type: ignore[index]
