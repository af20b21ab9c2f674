"""Summaries of an outcome, such as mean(y), through which a model sees rows that it is said not to."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.model import Line, ModelIR
from bayesdsl.compiler.ir.nodes import Ref, Summary
from bayesdsl.compiler.library.reductions import LENGTH, SUM
from bayesdsl.compiler.lower.assembly import bind_program
from bayesdsl.compiler.lower.binder import Binder
from bayesdsl.compiler.lower.program import Program
from bayesdsl.errors import BayesError
from bayesdsl.graph.node import ordered

Array = np.ndarray


def _within(model: ModelIR, roots: Iterable[Expr]) -> list[Expr]:
    """Every expression under the roots, through definitions and summaries too."""

    def parts(expr: Expr) -> tuple[Expr, ...]:
        is_defined = isinstance(expr, Ref) and model.sites[expr.name].role == "definition"
        return (model.behind(expr),) if is_defined else expr.args

    return ordered(roots, parts)


def _columns_under(model: ModelIR, roots: Iterable[Expr]) -> set[str]:
    return {x.name for x in _within(model, roots) if isinstance(x, Ref) and model.sites[x.name].is_column}


def described_columns(model: ModelIR, line: Line) -> set[str]:
    """The columns whose values a line gives a distribution, without those that only index them."""
    columns = _columns_under(model, line.targets)
    return {name for name in columns if model.sites[name].role == "observed"} or columns


def _summaries_of(model: ModelIR, columns: Collection[str], roots: Iterable[Expr]) -> list[Summary]:
    found = [x for x in _within(model, roots) if isinstance(x, Summary)]
    return [x for x in found if not _columns_under(model, x.args).isdisjoint(columns)]


def summaries_in_priors(program: Program) -> list[Summary]:
    """The summaries of outcomes, such as mean(y), that the priors use.

    A predictor that has a line only to impute its missing values is no outcome here.
    """
    model = program.ir
    predictors = _columns_under(model, [line.density for line in model.lines]) & set(model.imputed.values())
    columns = {name for line in model.lines if line.outcome for name in described_columns(model, line)} - predictors
    priors = [law for name in model.named("parameter") for law in model.priors(name)]
    return [x for x in _summaries_of(model, columns, priors) if x.statistic is not LENGTH]


def summarised_without(program: Program, hidden: Mapping[str, Array]) -> Program:
    """The program with its summaries taken of the other rows. `hidden` has some rows for each of some columns."""
    model, table = program.ir, dict(program.table)
    summaries = {x.text: x for x in _summaries_of(model, hidden, model.roots())}
    picks = [x for x in model.expressions if _picks_rows(model, x, hidden)]
    if not summaries and not picks:
        return program
    for name, rows in hidden.items():
        values = table[name].values.astype(float)
        values[rows] = np.nan
        table[name] = replace(table[name], values=values)
    sites = {name: replace(site, has_gaps=site.has_gaps or name in hidden) for name, site in model.sites.items()}
    fixed = {text: value for text, value in model.summaries.items() if text not in summaries}
    binder = Binder(replace(model, sites=sites, summaries=fixed), table).observed
    whole = Binder(model, program.table).observed
    for pick in picks:
        if not np.array_equal(binder.value(pick).node.value, whole.value(pick).node.value, equal_nan=True):
            problem = f"'{pick.span.text}' uses rows of the outcome that a fold leaves out"
            raise BayesError(problem, pick.span, "write a number, or a summary such as mean( ), in its place")
    # A length gives nothing away, and may be an index. But beside a sum, it must count the same rows.
    has_sum = any(x.statistic is SUM for x in summaries.values())
    for text, summary in summaries.items():
        if summary.statistic is not LENGTH:
            fixed[text] = binder.value(summary).node.value
        elif has_sum:
            fixed[text] = np.array(float(np.isfinite(binder.value(summary.args[0]).node.value).sum()))
        elif text in model.summaries:
            fixed[text] = model.summaries[text]
    return bind_program(replace(model, summaries=fixed), program.table, replace(program.settings, summaries=fixed))


def _picks_rows(model: ModelIR, expr: Expr, columns: Collection[str]) -> bool:
    """Whether it makes a value for all rows out of some of these columns' own, as y[1] does. A lag does not."""
    if not (expr.is_data and expr.mixes) or isinstance(expr, Summary):
        return False
    rows = {model.sites[name].dims[0] for name in _columns_under(model, [expr]) if name in columns}
    has_steps = any(dim.is_timed for dim in expr.dims)
    return not rows.isdisjoint(expr.mixes) and rows.isdisjoint(expr.dims) and not has_steps
