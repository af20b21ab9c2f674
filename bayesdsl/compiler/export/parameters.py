"""The parameters block: each unknown with its type and its bounds. Their priors are factors like any other."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesdsl.compiler.export import factors
from bayesdsl.compiler.export.distributions.distribution import Ends
from bayesdsl.compiler.export.expressions import laws
from bayesdsl.compiler.export.expressions.definitions import cell_dims
from bayesdsl.compiler.export.expressions.gaussians import (
    declare_on_map,
    declare_scores,
    has_scores,
    write_on_map,
    write_sum_to_zero,
)
from bayesdsl.compiler.export.factors import Statements, TargetFactor
from bayesdsl.compiler.export.text.code import Code, NeedsLoop, call, extreme, number
from bayesdsl.compiler.export.text.indexes import At, Stored, declared, require_one
from bayesdsl.compiler.export.text.names import name_for
from bayesdsl.compiler.export.writer import Writer
from bayesdsl.compiler.ir.dims import Dims, shape_of
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.nodes import Law, Parts, Scan, Unknown
from bayesdsl.compiler.lower.program import Variable
from bayesdsl.compiler.messages import of_stan as say
from bayesdsl.distributions.zero_sum import SUM_TO_ZERO, ZeroSumNormal

# Stan's type for each structure, and its number of axes.
_TYPES = {
    "simplex": ("simplex", 1), "ordered": ("ordered", 1), SUM_TO_ZERO: ("sum_to_zero_vector", 1),
    "corr_matrix": ("corr_matrix", 2), "cov_matrix": ("cov_matrix", 2),
    "cholesky_factor_corr": ("cholesky_factor_corr", 2),
}  # fmt: skip


def _array_of(w: Writer, expr: Expr) -> Parts | None:
    """The array for which this gives all the elements that have no line of their own."""
    return next((x for x in w.model.find(Parts) if x.args[0] is expr), None)


def _written_ends(w: Writer, unknown: Unknown, law: Law) -> Ends:
    """The prior's range as expressions: for all the elements, or one number for all."""
    at = w.all_of(law.terms)
    natural: Ends = (None, None)
    if law.form.family.bounds:
        natural = laws.plain(w, law, at).ends
    cut = laws.cuts(w, law, unknown.limits, w.all_of(law.dims))
    support = [
        None if end is None else number(end) for end in (law.form.family.support.lower, law.form.family.support.upper)
    ]
    return extreme("fmax", [natural[0], cut[0], support[0]]), extreme("fmin", [natural[1], cut[1], support[1]])


def _ends(w: Writer, expr: Expr, variable: Variable, name: str, dims: Dims) -> Ends:
    """The bounds to declare for a variable."""
    ends = variable.distribution.range()
    is_fixed = [end is None or (end.known and np.ptp(end.value) == 0) for end in ends]
    low, high = (
        number(end.value.flat[0]) if end is not None and own and np.isfinite(end.value.flat[0]) else None
        for end, own in zip(ends, is_fixed, strict=True)
    )
    law = expr.law if isinstance(expr, Unknown) else None
    follows_data = law and not all(w.is_literal(x) or w.known(x) is None for x in law.args) and not law.dims
    if isinstance(expr, Unknown) and law and (follows_data or not all(is_fixed)):
        try:
            low, high = _written_ends(w, expr, law)
        except NeedsLoop:
            raise say.bounds_need_statements(name, law.span) from None
        if any(end and end.rank and (dims != expr.dims or end.rank != len(dims)) for end in (low, high)):
            raise say.bounds_need_statements(name, law.span)
    if isinstance(expr, Unknown) and "below" in expr.roles:
        low = extreme("fmax", [low, w.stored[expr.args[expr.roles.index("below")]].at(w.all_of(dims))])
    return low, high


def _scaling(w: Writer, expr: Expr, dims: Dims) -> list[str]:
    """Stan's `offset` and `multiplier` for effects whose spread is unknown, which give the non-centred form."""
    law = expr.law if isinstance(expr, Unknown) else None
    if (
        not (law and law.form.family.is_normal and dims == law.dims and 0 < len(dims) < 3)
        or w.known(law.args[1]) is not None
    ):
        return []
    try:
        mean, sd = (w.operand(x, dims, w.all_of(dims)) for x in law.args[:2])
    except NeedsLoop:
        return []
    offset = [] if mean.value == 0 else [f"offset={mean.in_declaration}"]
    return [*offset, f"multiplier={sd.in_declaration}"]


def _are_literals(*ends: Code | None) -> bool:
    return any(ends) and all(end.value is not None for end in ends if end)


def _ordered_within(w: Writer, unknown: Unknown, name: str, low: Code | None, high: Code | None) -> Stored | None:
    """Rising values with bounds are a linear function of one of Stan's types, so the Jacobian is a constant."""
    *outer, size = w.sizes(unknown.dims, name)
    if low and low.value == 0 and not high:
        w.blocks["parameters"].append(f"{declared([*outer, size], 1, 'positive_ordered')} {name};")
        return Stored(name, 1)
    raw, stored = Stored(w.names.new(f"{name}_{'gaps' if low and high else 'from_bound'}"), 1), Stored(name, 1)
    type_ = (
        declared([*outer, f"{size} + 1"], 1, "simplex")
        if low and high
        else declared([*outer, size], 1, "positive_ordered")
    )
    w.blocks["parameters"].append(f"{type_} {raw.name};")

    def assign(at: At) -> None:
        require_one(at)
        own = Code(raw.place(at), 1)
        if low and high:
            value = low + (high - low) * call("head", call("cumulative_sum", own), Code(size))
        else:
            value = low + own if low else (high or number(0)) - call("reverse", own)
        w.emit(stored.assignment(at, value))

    def define() -> Stored:
        w.repeat(unknown.dims[:-1], assign)
        return stored

    w.transforms[unknown] = define
    return None


def _declare(
    w: Writer, expr: Expr, variable: Variable, name: str, dims: Dims, is_of_vectors: bool
) -> tuple[Stored | None, bool]:
    """It gives the variable, unless that is made of another, and whether it is held within its prior's range."""
    sizes, core, element = w.sizes(dims, name), min(len(dims), 1 if is_of_vectors else 2), "real"
    low, high = _ends(w, expr, variable, name, dims) if variable.structure in (None, "ordered") else (None, None)
    options = [f"{side}={end.in_declaration}" for side, end in (("lower", low), ("upper", high)) if end]
    if variable.structure == "ordered" and isinstance(expr, Unknown) and _are_literals(low, high):
        return _ordered_within(w, expr, name, low, high), True
    if variable.structure:
        # Stan's types with a structure take no bounds, so the prior itself must exclude the rest.
        (element, core), is_bounded, options = _TYPES[str(variable.structure)], not (low or high), []
    else:
        is_bounded, options = True, options or _scaling(w, expr, dims)
    bounds = f"<{', '.join(options)}>" if options else ""
    w.blocks["parameters"].append(f"{declared(sizes, core, element, bounds)} {name};")
    return Stored(name, core), is_bounded


def _keep(w: Writer, expr: Expr, stored: Stored | None, dims: Dims) -> None:
    if stored and dims == expr.dims:
        w.stored[expr] = stored
    elif stored:
        w.free[expr] = stored, dims[0]


def _unknown(w: Writer, unknown: Unknown, variable: Variable) -> list[TargetFactor | Statements]:
    """Declares an unknown that is no sequence, and gives its prior."""
    if "sizes" in unknown.roles:
        raise say.ragged(unknown.names[0], unknown.span)
    site, law, dims = w.model.sites[unknown.names[0]], unknown.law, unknown.dims
    if whole := _array_of(w, unknown):
        name, dims = w.names.new(f"{site.name}_free"), (w.axis(variable.node.size, f"{site.name}_free"),)
    else:
        name = w.name_of(unknown, name_for(unknown.key or " ".join(unknown.names)))
    if site.name in w.model.imputed:
        w.name_size(dims[0], f"N_{name}", f"missing values of {w.model.imputed[site.name]}")
    if law and law.form.family.on_map:
        declare_on_map(w, unknown, law, name)
        return [Statements(law.span, lambda: write_on_map(w, unknown, law))]
    if law and has_scores(w, unknown, variable):
        return [Statements(law.span, declare_scores(w, unknown, law, name))]
    stored, is_bounded = _declare(w, unknown, variable, name, dims, bool(law and law.form.family.support.rank == 1))
    _keep(w, unknown, stored, dims)
    if law is None or (law.form.family.flat and not law.args[: len(law.form.parameters)] and is_bounded):
        if not is_bounded:
            raise say.bounds_need_statements(name, unknown.span)
        return []
    prior = TargetFactor(unknown, law, law.terms, limits=unknown.limits, is_bounded=is_bounded)
    if whole:
        chosen = np.zeros(shape_of(whole.dims), bool)
        chosen.flat[np.asarray(variable.positions)] = True
        note = f"the elements of {site.name} that are in {name}"
        return [replace(prior, value=whole, selection=(chosen, f"{name}_at", note))]
    if variable.structure and variable.structure != "ordered":
        prior = replace(prior, limits=())
    if isinstance(variable.distribution.family, ZeroSumNormal) and not variable.distribution.is_fixed:
        return [prior, Statements(law.span, lambda: write_sum_to_zero(w, law))]
    return [prior]


def _sequence(w: Writer, scan: Scan, variable: Variable) -> list[TargetFactor | Statements]:
    name, dims, core = w.names.of_model[scan.name], scan.dims, cell_dims(scan)[1:]
    if variable.positions is not None:
        name, dims = w.names.new(f"{name}_free"), (w.axis(len(variable.positions), f"{name}_free"), *core)
    stored, _ = _declare(w, scan, variable, name, dims, is_of_vectors=len(core) == 1)
    _keep(w, scan, stored, dims)
    return [*factors.of_sequence(w, scan)]


def declare(w: Writer, expr: Expr, variable: Variable) -> list[TargetFactor | Statements]:
    """Declares a continuous unknown. It gives its prior: as factors, or as what writes it."""
    if isinstance(expr, Scan):
        return _sequence(w, expr, variable)
    assert isinstance(expr, Unknown)
    return _unknown(w, expr, variable)
