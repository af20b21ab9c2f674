"""The whole Stan program, block by block."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesdsl.compiler.export import discrete, factors, parameters
from bayesdsl.compiler.export.discrete import Discrete
from bayesdsl.compiler.export.expressions.handlers import ExpressionWriter
from bayesdsl.compiler.export.factors import Statements, TargetFactor
from bayesdsl.compiler.export.statements import write
from bayesdsl.compiler.export.text.indexes import Index, flat_dims, grouped
from bayesdsl.compiler.export.writer import Writer, refusing
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.nodes import Scan, Unknown
from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.messages import of_stan as say
from bayesdsl.compiler.transform.discrete.states import childless, cutoff_of, is_discrete, ranges
from bayesdsl.errors import listing


@dataclass(frozen=True)
class StanProgram:
    """A Stan program's text, with its data."""

    code: str
    data: dict[str, Any]
    # Stan's name for each of the model's.
    names: dict[str, str]


def _summed(w: Writer, program: Program, unused: set[str]) -> dict[str, Discrete]:
    """The discrete unknowns on which something depends."""
    unknowns = {}
    for variable, (least, greatest) in ranges(program).items():
        site = w.model.sites[name := variable.names[0]]
        if name in unused:
            continue
        if (
            not isinstance(site.body, Unknown | Scan)
            or "sizes" in getattr(site.body, "roles", ())
            or variable.distribution.support.rank
        ):
            raise say.tied_discrete([name], variable.span)
        if not np.isfinite([np.min(least), np.max(greatest)]).all():
            raise say.endless_sum(variable.name, variable.span)
        dims = w.model.sites[w.model.imputed.get(name, name)].dims
        unknowns[name] = Discrete(name, variable.span, dims, int(np.ceil(np.min(least))), int(np.max(greatest)))
    return unknowns


def _discrete_priors(w: Writer, name: str) -> Iterator[TargetFactor]:
    site = w.model.sites[name]
    if isinstance(site.body, Scan):
        yield from factors.of_sequence(w, site.body)
    elif isinstance(site.body, Unknown) and (law := site.body.law):
        yield TargetFactor(site.use(), law, law.terms, limits=site.body.limits)


def _report(w: Writer, block: str, names: list[str]) -> None:
    """Defines these names in a block, so that Stan saves their draws."""
    w.block = block
    for site in (w.model.sites[name] for name in names):
        with refusing(site.span), w.collecting():
            if w.known(site.body) is None:
                # Asking for one element has the whole of it defined.
                w.code(site.use(), grouped([Index("1")] * len(flat_dims(site.dims)), site.dims))


def export(program: Program) -> StanProgram:
    """Translates a program to Stan: its parameters first, then the model block, then what is only reported."""
    w, model = ExpressionWriter(program), program.ir
    unused = w.unused = {variable.names[0] for variable in childless(program)}
    w.changing = {variable.names[0] for variable in program.variables if is_discrete(variable)}
    summed = _summed(w, program, unused)
    w.ranges = {name: (x.least, x.greatest) for name, x in summed.items()}
    priors: dict[Expr, list[TargetFactor | Statements]] = {}
    for expr, variable in w.binder.variable_of.items():
        with refusing(variable.span):
            priors[expr] = [] if is_discrete(variable) else parameters.declare(w, expr, variable)
    terms = [term for expr in sorted(priors, key=lambda expr: expr.span.start) for term in priors[expr]]
    terms += [factor for name in summed for factor in _discrete_priors(w, name)]
    terms += [factor for line in model.lines for factor in factors.of_line(w, line)]

    left_out = [name for name in program.outputs if w.is_changing(model.sites[name].use())]
    outputs = [name for name in program.outputs if name not in left_out]
    roots = [part for line in model.lines for part in line.parts()]
    roots += [model.sites[name].body for name in program.parameters]
    needed = {*program.parameters, *model.reach(roots, "definition", "observed", "data")}
    _report(w, "transformed parameters", [name for name in outputs if name in needed])
    saved, w.block, w.changing = dict(w.stored), "model", w.changing - unused
    in_sums = [term for term in terms if isinstance(term, TargetFactor) and discrete.names_in(w, term)]
    with w.collecting() as statements:
        for term in terms:
            if not isinstance(term, TargetFactor):
                with refusing(term.span):
                    term.write()
            elif not discrete.names_in(w, term):
                write(w, term)
        discrete.sum_out(w, summed, in_sums)
    w.blocks["model"] += statements
    # The model block's own variables end with it.
    w.stored = {
        expr: x for expr, x in w.stored.items() if expr in saved or (expr.is_data and w.known(expr) is not None)
    }
    _report(w, "generated quantities", [name for name in outputs if name not in needed])
    heading = ["Written by bayesdsl. Its data comes from standata."]
    if left_out:
        heading.append(f"Discrete unknowns are summed out, so there are no draws of {listing(left_out, quote=False)}.")
    if cutoff_of(program) is not None and summed:
        heading.append("A count with no greatest value is summed as far as the fit summed it.")
    return StanProgram(*w.finished(heading), w.names.of_model)
