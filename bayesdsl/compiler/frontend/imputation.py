"""The pass that makes parameters of the missing values in a column that has a line of its own."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from bayesdsl.compiler.ir.dims import Dim
from bayesdsl.compiler.ir.expr import Expr, rewrite, with_args
from bayesdsl.compiler.ir.model import Line, ModelIR, Site
from bayesdsl.compiler.ir.nodes import Apply, Filled, GroupValue, Law, Level, Limits, Number, Unknown
from bayesdsl.compiler.ir.outcomes import Target, outcomes_of, undone
from bayesdsl.compiler.library.operators import ANGLES, applies
from bayesdsl.compiler.lower.binder import Binder
from bayesdsl.compiler.lower.expressions.gaps import gaps_by_group
from bayesdsl.compiler.messages import of_modifiers, of_parameters
from bayesdsl.data.columns import Column
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.graph.node import Node, placeholder


def impute(model: ModelIR, table: Mapping[str, Column]) -> ModelIR:
    """Gives each column that has gaps, and a line of its own, a parameter for its missing values."""
    gappy = [name for name in model.named("observed") if model.sites[name].has_gaps]
    for name in gappy:
        if target := next((x for x in outcomes_of(model).get(name, ()) if _imputes(name, x)), None):
            model = _with_imputed(model, table, name, target)
    if not model.imputed:
        return model
    order = sorted(model.sites.values(), key=lambda site: 0 if site.is_column else 1 + (site.role == "definition"))
    return replace(model, sites={site.name: site for site in order})


def _imputes(name: str, target: Target) -> bool:
    line, law = target.line, target.line.law
    if law is None or line.is_restricted or line.counted:
        return False
    if law.form.family.has_atom:
        raise of_modifiers.atom_as_unknown(name, law.function, law.span, is_column=True)
    support = law.form.family.support
    return bool(law.form.family.categories) or not (target.source.is_text or (support.whole and support.rank))


def _with_imputed(model: ModelIR, table: Mapping[str, Column], name: str, target: Target) -> ModelIR:
    """The model with one column's gaps filled by a new parameter.

    Under a transformed left side the unknown is on that scale, where its line gives it a density.
    """
    site, line, binder = model.sites[name], target.line, Binder(model, table).observed
    assert line.law
    written = line.targets[target.place]
    steps = [(x, place) for x, place in target.steps if isinstance(x, Apply) and not applies(x, *ANGLES.values())]
    stem = "_".join(re.findall(r"\w+", written.span.text)) if steps else name
    key, shown = f"{stem}_impute", f"{name}_impute"
    for wanted in (key, shown):
        if wanted in model.sites:
            raise of_parameters.imputed_name_taken(name, wanted, line.span)
    index = [model.sites[x.index].use() for x in model.find(GroupValue) if x.name == name != x.index][:1]
    missing = table[name].missing
    count = int(gaps_by_group(missing, binder.value(index[0]).node.value).max() + 1 if index else missing.sum())
    is_whole = line.law.form.family.support.whole
    # A discrete one gets its range from its line, row by row, when it is summed out.
    limits = () if is_whole else _fixed_range(binder, line.law)
    unknown = Unknown(names=(key,), limits=limits, is_whole=is_whole, dims=(Dim(count),), kind="vector", span=line.span)
    sites = {**model.sites, key: Site(key, "parameter", unknown, line.span)}
    drawn = sites[key].use()
    filling: Expr = drawn
    for step, place in steps:
        filling = undone(step, place, filling)
    if steps:
        sites[shown] = Site(shown, "definition", filling, line.span, reported=True)
    levels = written.levels if isinstance(written, Level) else None
    sites[name] = replace(site, body=_filled(site.body, filling, index, name, levels=levels))
    lines = [_with_fillings(x, target, written, drawn if steps else None, index, name) for x in model.lines]
    if not count:
        del sites[key]
        sites.pop(shown, None)
        sites[name] = replace(site, body=_filled(site.body, None, index, name))
    return replace(model, sites=sites, lines=tuple(lines), imputed={**model.imputed, **({key: name} if count else {})})


def _filled(data: Expr, filling: Expr | None, index: Sequence[Expr], name: str, **fields: object) -> Filled:
    filling = filling or Number(value=0, span=data.span)
    return Filled(
        args=(data, filling, *index), imputes=name, dims=data.dims, kind=data.kind, span=data.span,
        is_data=True, is_text=data.is_text, **fields,  # type: ignore[arg-type]
    )  # fmt: skip


def _with_fillings(
    line: Line, target: Target, written: Expr, drawn: Expr | None, index: Sequence[Expr], name: str
) -> Line:
    """The line, with the unknown itself in the gaps of a transformed outcome."""
    if line.outcome != target.line.outcome:
        return line
    if drawn and (outcome := next((x for x in line.targets if x.span.text == written.span.text), None)):

        def change(expr: Expr, args: tuple[Expr, ...]) -> Expr:
            is_own = expr.span is outcome.span and type(expr) is type(outcome) and expr.args == outcome.args
            return _filled(expr, drawn, index, name) if is_own else with_args(expr, args)

        line = replace(line, value=rewrite([line.value], change)[line.value])
    return line


def _fixed_range(binder: Binder, law: Law) -> tuple[Limits, ...]:
    """The fixed part of the line's range. The density itself excludes the rest."""
    form = law.form
    nodes = [binder.value(x).node if x.is_data and not x.dims else placeholder("", ()) for x in law.args]

    def fixed(end: Node | None) -> float | None:
        return float(end.value) if end is not None and end.known and math.isfinite(end.value) else None

    ranges: list[Limits] = [(0.0 if form.half else form.family.support.lower, form.family.support.upper)]
    if form.family.bounds:
        lower, upper = Distribution(form, tuple(nodes[: len(form.parameters)])).natural_range()
        ranges.append((fixed(lower), fixed(upper)))
    ends = iter(nodes[len(form.parameters) :])
    lower, upper = (next(ends) if has_end else None for has_end in law.has_ends)
    return (*ranges, (fixed(lower), fixed(upper)))
