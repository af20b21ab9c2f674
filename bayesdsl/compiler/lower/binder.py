"""Binding data to expressions. Each is bound once, when it is first needed."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.ir import expr as ops
from bayesdsl.compiler.ir import timing
from bayesdsl.compiler.ir.differential import SOLVED, STATE
from bayesdsl.compiler.ir.dims import Dim, Dims, shape_of
from bayesdsl.compiler.ir.expr import Expr, Operator
from bayesdsl.compiler.ir.sites import ModelIR
from bayesdsl.compiler.library.matrices import PRODUCT
from bayesdsl.compiler.library.operators import IFELSE
from bayesdsl.compiler.library.picking import TAKE_CELLS, TAKE_ROWS
from bayesdsl.compiler.lower import definitions, densities, lookups, steps
from bayesdsl.compiler.lower.trajectories import bind_solution, bind_state
from bayesdsl.compiler.lower.values import Value, by_row, column_value, derive, operands
from bayesdsl.compiler.messages import of_new_data, of_values
from bayesdsl.data.columns import Column, as_column
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, constant, inputs_under, ordered

Handler = Callable[[Expr, Sequence[Value], Dims], Value]
# Their handlers bind what they need themselves, and perhaps elsewhere.
_LAZY = (timing.ON_CELLS, timing.CELL_LABEL, ops.SUMMARY, ops.PER_LABEL, ops.OF_GROUP)


class Binder:
    """For a question about a fit, `fitted` binds the model as it was fitted, and `new` has the columns that differ."""

    def __init__(
        self,
        model: ModelIR,
        table: Mapping[str, Column],
        fitted: Binder | None = None,
        new: Mapping[str, Column] | None = None,
        advice: str | None = None,
        resolve: Callable[[Dim], Dim] | None = None,
    ) -> None:
        self.model, self.table, self.fitted, self.new, self.advice = model, table, fitted, new or {}, advice
        self.dim = resolve or (lambda dim: model.resized.get(dim, dim))
        # The inputs that hold whole numbers, and so may serve as an index.
        self.whole: set[Node] = set()
        self._done: dict[Expr, Value] = {}
        self._imputes = True
        self._handlers: dict[Operator, Handler] = {
            ops.NUMBER: lambda expr, *_: Value(constant(expr.attr), (), expr.span),
            ops.TEXT: lambda expr, *_: Value(constant(0), (), expr.span, text=(expr.attr,)),
            ops.SITE: lambda expr, args, _: args[0].at(expr.span),
            ops.LAW: densities.bind_law, ops.DENSITY: densities.bind_density, ops.LEVEL: lookups.bind_level,
            ops.SAME_TEXT: lookups.bind_same_text, ops.COLUMN: self._column, ops.SUMMARY: self._summary,
            ops.POSITIONS: self._positions, ops.PER_LABEL: self._per_label, ops.OF_GROUP: self._of_group,
            ops.TRUTH: self._truth, ops.FILLED: self._filled, ops.REFUSED: self._refused, IFELSE: self._ifelse,
            ops.IS_MISSING: self._is_missing, TAKE_ROWS: self._take, TAKE_CELLS: self._take,
            SOLVED: functools.partial(bind_solution, fitted is None), STATE: bind_state,
        }  # fmt: skip
        for op, bind in (*steps.HANDLERS.items(), (timing.RECURSION, definitions.bind_recursion)):
            self._handlers[op] = functools.partial(bind, self)

    @functools.cached_property
    def observed(self) -> Binder:
        """Binds the fitted data as it was given, with nothing imputed."""
        if self.fitted or not self._imputes:
            return self.fitted.observed if self.fitted else self
        binder = Binder(self.model, self.table, resolve=self.dim)
        binder._imputes = False
        return binder

    def site(self, name: str) -> Value:
        return self.value(self.model.sites[name].use())

    def value(self, root: Expr) -> Value:
        done = self._done
        if root not in done:
            inputs: dict[Expr, Sequence[Expr]] = {}
            for expr in ordered([root], lambda x: inputs.setdefault(x, self._inputs(x))):
                if expr not in done:
                    try:
                        args = [done[arg] for arg in inputs[expr]]
                    except KeyError:
                        raise of_new_data.circular_outcomes(root.span) from None
                    done[expr] = self._bind(expr, args)
        return done[root]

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
                if not supposed.isdisjoint(
                    inputs_under(value.distribution.nodes() if value.distribution else [value.node])
                ):
                    del self._done[expr]

    def _inputs(self, expr: Expr) -> Sequence[Expr]:
        op = expr.op
        if expr in self._done or op in _LAZY:
            return ()
        if op is ops.SITE:
            site = self.model.sites[expr.attr]
            return (
                site.body.args[:1]
                if site.body.op is ops.FILLED and site.is_column and not self._imputes
                else (site.body,)
            )
        if self.fitted and self._keeps_fitted_meaning(expr):
            return ()
        return expr.args[1:] if self.fitted and self._takes_fitted_rows(expr) else expr.args

    def _is_changed(self, dim: Dim) -> bool:
        return dim in self.model.resized or dim in self.model.altered

    def _mixed(self, expr: Expr) -> list[Dim]:
        """The changed dimensions that it mixes. A table of data alone may be given anew, but for its summaries."""
        mixes = [dim for dim in expr.mixes if self._is_changed(dim) and expr.op is not ops.POSITIONS]
        return [dim for dim in mixes if dim.observed or not dim.follows_data or not (expr.dims or expr.op is TAKE_ROWS)]

    def _keeps_fitted_meaning(self, expr: Expr) -> bool:
        return bool(expr.mixes and self._mixed(expr)) and not any(map(self._is_changed, expr.dims))

    def _picks_fitted_rows(self, expr: Expr) -> bool:
        """Whether each new row names one of the fitted rows, as in x_true[id]."""
        searched = expr.mixes if expr.op is ops.POSITIONS else expr.args[0].dims if expr.op.name == "take" else ()
        return (
            bool(searched)
            and searched[0].observed
            and searched[0] in self.model.resized
            and searched[0] in expr.dims[:1]
        )

    def _takes_fitted_rows(self, expr: Expr) -> bool:
        return expr.op.name == "take" and self._picks_fitted_rows(expr)

    def _bind(self, expr: Expr, args: list[Value]) -> Value:
        axes = tuple([self.dim(dim) for dim in expr.dims])
        if self.fitted:
            if self._keeps_fitted_meaning(expr):
                return self.fitted.value(expr)
            if self._takes_fitted_rows(expr):
                args = [self.fitted.value(expr.args[0]), *args]
            self._refuse_fitted_only(expr)
        return self._handlers.get(expr.op, self._applied)(expr, args, axes)

    def _refuse_fitted_only(self, expr: Expr) -> None:
        resized = self.model.resized
        for dim in (dim for dim in self._mixed(expr) if dim in resized):
            # With a triangular factor, the fitted sites of a process do not depend on those that come after them.
            if expr.op is PRODUCT and not dim.follows_data and self._is_factor(expr.args[0]):
                continue
            # A new square matrix says how the new rows mix.
            if not (expr.op is PRODUCT and dim.observed and any(arg.dims == (dim, dim) for arg in expr.args)):
                raise of_new_data.mixes_fitted(expr.span, dim)
        for dim in expr.dims if expr.op.code and resized else ():
            repeats = expr.op.name in ("broadcast", "repeat")
            if dim in resized and not repeats and not any(dim in arg.dims for arg in expr.args):
                raise of_new_data.written_for_fitted(expr.span, dim)

    def _is_factor(self, expr: Expr) -> bool:
        while expr.op is ops.SITE and self.model.sites[expr.attr].role == "definition":
            expr = self.model.sites[expr.attr].body
        return expr.op.name == "cholesky_decompose"

    def _applied(self, expr: Expr, args: Sequence[Value], axes: Dims) -> Value:
        assert expr.op.code
        if any(value.faults for value in args):
            # Faults go on with their rows. Where the rows end, all of them are needed.
            rows = axes[0] if axes and axes[0] not in map(self.dim, expr.mixes) else None
            args = [x if not x.axes or x.axes[0] is rows else x.check() for x in args]
        text = args[0].text if expr.is_text or expr.op.name == "length" else None
        nodes = operands([replace(args[0], text=None), *args[1:]] if text else args)
        for place in expr.lifted:
            nodes[place] = arrays.add_axis(nodes[place])
        node = expr.op.code(shape_of(axes), *nodes) if expr.op.shaped else expr.op.code(*nodes)
        if self.fitted and node.shape != shape_of(axes):
            # Tables that were joined end to end have a fixed length.
            for dim in (dim for dim in expr.mixes if dim in self.model.resized):
                raise of_new_data.written_for_fitted(expr.span, dim)
        value = derive(node, axes, expr.span, args)
        return replace(value, text=text) if expr.is_text else value

    def _ifelse(self, expr: Expr, args: Sequence[Value], axes: Dims) -> Value:
        test, *branches = args
        if test.node.known:
            # A branch's data is needed only in the rows that take it.
            for place, taken in enumerate((test.node.value != 0, test.node.value == 0)):
                faults = tuple(fault.only_in(by_row(np.asarray(taken))) for fault in branches[place].faults)
                branches[place] = replace(branches[place], faults=faults)
        return self._applied(expr, [test, *branches], axes)

    def _take(self, expr: Expr, args: Sequence[Value], axes: Dims) -> Value:
        base, rows, *columns = args
        if base.faults:
            known = all(value.node.known for value in args)
            usable = base.node if known else base.usable()
            base = replace(
                base.check(np.isin(np.arange(len(base.faults[0].bad.reshape(-1))), rows.node.value) if known else None),
                node=usable,
            )
        return self._applied(expr, [base, rows, *columns], axes)

    def _column(self, expr: Expr, _: Sequence[Value], axes: Dims) -> Value:
        name, is_new = expr.attr, expr.attr in self.new
        column = self.new[name] if is_new else self.table[name]
        if column.values.shape != shape_of(axes):
            raise of_new_data.wrong_shape(expr.span, column.values.shape, axes, is_new)
        return column_value(name, column, axes, expr.span, is_new)

    def _summary(self, expr: Expr, _: Sequence[Value], axes: Dims) -> Value:
        text, compute = expr.attr
        if (summary := self.model.summaries.get(text)) is None:
            value, sites = self.observed.value(expr.args[0]), self.model.sites
            if text.startswith("length("):
                summary = compute(np.zeros(value.node.size))
            else:
                faults = tuple(f for f in value.faults if not (f.missing_from and sites[f.missing_from].has_gaps))
                values = np.asarray(replace(value, faults=faults).check().node.value)
                summary = compute(values[~np.isnan(values)])
        return derive(constant(summary), axes, expr.span, [])

    def _positions(self, expr: Expr, args: Sequence[Value], _: Dims) -> Value:
        index, dim = args[0], expr.mixes[0]
        if not index.node.known and not self.whole.issuperset(inputs_under([index.node])):
            raise of_values.parameter_as_index(index.span)
        dim = dim if self.fitted and self._picks_fitted_rows(expr) else self.dim(dim)
        return lookups.bind_positions(expr, index, dim, self.advice if dim.owned or dim.column else None)

    def _truth(self, expr: Expr, args: Sequence[Value], axes: Dims) -> Value:
        """A continuous value is true everywhere but at exactly 0, where the density would have a false spike."""
        node = args[0].number().node
        reached = ordered([node], lambda x: () if x.op in ("lt", "le", "eq") else x.inputs)
        if not self.fitted and any(x.op == "input" and x not in self.whole for x in reached):
            raise of_values.continuous_truth(args[0].span)
        return derive(1 - maths.equal(node, 0), axes, expr.span, args)

    def _is_missing(self, expr: Expr, args: Sequence[Value], axes: Dims) -> Value:
        """A column that is simulated in new rows has no gaps."""
        node = args[0].node
        if not node.known and not any(dim in self.model.resized for dim in expr.dims):
            node = self.observed.value(expr.args[0]).node
        return Value(constant(np.isnan(node.value) if node.known else np.zeros(node.shape)), axes, expr.span)

    def _filled(self, expr: Expr, args: Sequence[Value], _: Dims) -> Value:
        data, filling = args
        is_fitted = data.node.known and not any(dim in self.model.resized for dim in expr.dims)
        if not is_fitted or np.isnan(data.node.value).sum() != filling.node.size:
            return data
        return lookups.fill_missing(data, filling.node, expr.attr).at(expr.span)

    def _refused(self, expr: Expr, *_: object) -> Value:
        raise expr.attr

    def _per_label(self, expr: Expr, _: Sequence[Value], axes: Dims) -> Value:
        (name, index), labels, count = expr.attr, list(axes[0].names()), expr.dims[0].size
        if name == index:
            return column_value(name, as_column(name, labels), axes, expr.span, False)
        # An intervention changes a fitted group's value; new rows do not.
        if name in self.model.intervened and index in self.new and expr.args[0].dims[0] in self.model.resized:
            value = self.value(expr.args[0]).check()
            # A group that has no new rows is not needed, so any value will do for it.
            rows = np.maximum(lookups.first_rows(value, self.new[index], index, labels), 0)
            return Value(arrays.take(value.node, rows), axes, expr.span, text=value.text)
        intervened = expr.args[0].dims[0] in self.model.altered and self.model.sites[name].body.op is not ops.REFUSED
        value = (self if intervened else self.observed).value(expr.args[0]).check()
        rows = lookups.first_rows(value, self.table[index], index, labels)
        if not value.node.known:
            return Value(arrays.take(value.node, rows), axes, expr.span)
        column = value.as_column()
        if len(labels) > count and {name, index} <= self.new.keys():
            added = self.value(expr.args[0]).check()
            unseen = self.new[index].rows(new := self._new_rows(self.new[index], labels[count:]))
            fresh = added.as_column().rows(new)
            later = lookups.first_rows(replace(added, node=constant(fresh.values)), unseen, index, labels[count:])
            rows[count:] = np.where(later < 0, -1, later + len(column.values))
            column = as_column(name, np.concatenate([column.plain(), fresh.plain()]))
        return column_value(
            name, column.rows(lookups.require_rows(rows, labels, expr.span, index)), axes, expr.span, False
        )

    @staticmethod
    def _new_rows(index: Column, labels: Collection[object]) -> np.ndarray:
        return np.flatnonzero((lookups.match(index.distinct[0], labels) >= 0)[index.distinct[1]])

    def _of_group(self, expr: Expr, _: Sequence[Value], axes: Dims) -> Value:
        (name, index), (column, labels) = expr.attr, expr.args
        fitted = self.observed.value(column)
        if not self.fitted:
            lookups.first_rows(fitted, self.table[index], index, ())
        body = self.model.sites[name].body
        if name in self.new or body.op not in (ops.REFUSED, ops.COLUMN, ops.FILLED):
            return self.value(column)
        if index not in self.new:
            return fitted if body.op is not ops.REFUSED else self.value(column)
        wanted, inverse = self.value(labels).check().as_column().distinct
        rows = lookups.require_rows(
            lookups.first_rows(fitted, self.table[index], index, wanted), wanted, expr.span, index
        )
        return column_value(name, fitted.as_column().rows(rows[inverse]), axes, expr.span, False)
