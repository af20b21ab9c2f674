"""A factor as a statement: with `~` where Stan allows that, and for all its rows at once where it can."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.export.distributions.compounds import truncated
from bayesdsl.compiler.export.distributions.distribution import ABOVE, BELOW, DENSITY, Distribution
from bayesdsl.compiler.export.expressions import laws
from bayesdsl.compiler.export.factors import TargetFactor
from bayesdsl.compiler.export.text.code import IMPOSSIBLE, Code, NeedsLoop, call, choose, infix
from bayesdsl.compiler.export.text.indexes import At, Index, counts, require_one
from bayesdsl.compiler.export.text.names import allowed, name_for
from bayesdsl.compiler.export.writer import Writer, refusing
from bayesdsl.compiler.ir.nodes import Law
from bayesdsl.distributions.distribution import JUST_ABOVE_ONE, JUST_ABOVE_ZERO
from bayesdsl.distributions.family import VECTOR
from bayesdsl.distributions.modified import Kind

Array = np.ndarray


def _limit(w: Writer, factor: TargetFactor, law: Law, values: Array, word: str, at: At) -> Code:
    """A limit of the censored rows. It is the outcome itself, if that has the same values there."""
    if factor.has_same(w.known(factor.value), values):
        return laws.subject(w, law, factor.value, at)
    values = laws.on_own_scale(w, law, np.where(np.isfinite(values), values, 1))
    name, values = name_for(factor.value.span.text), values.astype(int if law.form.family.support.whole else float)
    note = f"in a censored row, {name} is {word.replace('_', ' ')} this"
    return w.pass_data(f"{name}_{word}", values, factor.dims, note).at(at)


def _censored(w: Writer, factor: TargetFactor, law: Law, distribution: Distribution, at: At) -> Code:
    """The log probability of rows that are censored in one way."""
    record, family = factor.record, law.form.family
    assert record
    step = 1 if family.support.whole else (JUST_ABOVE_ZERO + (record.low == 1) * JUST_ABOVE_ONE) * family.has_atom
    above = None if factor.kind == Kind.LEFT else _limit(w, factor, law, record.low - step, "above", at)
    at_most = None if factor.kind == Kind.RIGHT else _limit(w, factor, law, record.high, "at_most", at)
    side, limits, x = (ABOVE, record.low - step, above) if above else (BELOW, record.high, at_most)
    limits, support = limits[factor.selection[0]] if factor.selection else limits, law.form.support or family.support
    is_interior = replace(support, closed=False).admits(limits).all() and not family.bounds
    if x and factor.kind != Kind.INTERVAL and is_interior and not distribution.family.takes_any_value:
        if len(counts(at)) > (side not in distribution.family.formulas):
            raise NeedsLoop
        return distribution.applied(w, side, x)
    require_one(at)
    return distribution.between(w, above, at_most)


def _weight(w: Writer, factor: TargetFactor, at: At) -> Code | None:
    if not (factor.weights and factor.record):
        return None
    require_one(at)
    if factor.has_same(w.known(factor.weights), factor.record.weight):
        return w.code(factor.weights, at)
    note = f"{factor.weights.span.text}; 1 for a missing outcome"
    return w.pass_data("weights", factor.record.weight, factor.dims, note).at(at)


def _distribution(w: Writer, factor: TargetFactor, law: Law, at: At) -> tuple[Distribution, str]:
    """The distribution, and any truncation that is left for Stan's own T[ , ]."""
    bound, is_exact = w.binder.value(law).distribution, factor.kind == Kind.EXACT
    assert bound
    # The share that a cut keeps matters only if it depends on parameters.
    is_constant = factor.is_bounded and (bound.is_fixed or not law.form.family.log_tail)
    low, high = (None, None) if is_constant else laws.cuts(w, law, factor.limits, at)
    distribution = laws.plain(w, law, at, needs_tails=bool(low or high or not is_exact))
    if distribution.invalid and not w.state:
        with w.provided(distribution.invalid):
            w.emit(f'reject("an argument of {allowed(law.function)} is out of range");')
        distribution = replace(distribution, invalid=None)
    family, is_stated = distribution.family, is_exact and not (w.state or factor.weights)
    # Stan's own tails hold only within the support.
    is_within = not any(distribution.ends) or all(x.value is not None for x in (low, high, *distribution.ends) if x)
    if not ((low or high) and is_stated and is_within and family.has_tails) or family.whole or family.formulas:
        return truncated(distribution, low, high), ""
    # stanli leaves out the normalising constant of a vector whose distribution has only single arguments.
    require_one(at)
    return distribution, f" T[{low or ''}, {high or ''}]"


def _vectorised(w: Writer, x: Code, distribution: Distribution, at: At) -> tuple[Code, Distribution]:
    """Stan's distributions of numbers take vectors, and no matrices."""
    codes = [x, *distribution.args]
    if not distribution.family.takes_vectors or not x.rank:
        raise NeedsLoop
    if len(counts(at)) > 1 and any(code.is_int and code.rank for code in codes):
        raise NeedsLoop
    x, *args = (call("to_vector", code, rank=1) if code.rank == 2 else code for code in codes)
    args = [w.spread(args[0], at), *args[1:]] if distribution.family.pairs_first else args
    return x, replace(distribution, args=tuple(args))


def _of_law(w: Writer, factor: TargetFactor, law: Law, at: At) -> Code | str:
    """As `_term`, for a factor that has a distribution."""
    if factor.kind != Kind.EXACT:
        distribution = _distribution(w, factor, law, at)[0]
        return choose(distribution.invalid, IMPOSSIBLE, _censored(w, factor, law, distribution, at))
    x, (distribution, cut) = laws.subject(w, law, factor.value, at), _distribution(w, factor, law, at)
    if counts(at):
        x, distribution = _vectorised(w, x, distribution, at)
    family, is_inside = distribution.family, factor.is_bounded or laws.is_inside(w, law, factor.value)
    if w.state or (DENSITY in family.formulas and not (is_inside or family.takes_any_value)):
        return distribution.density(w, x, is_inside)
    return distribution.applied(w, DENSITY, x) if factor.weights else f"{x} ~ {distribution.stated(w)}{cut};"


def _term(w: Writer, factor: TargetFactor, at: At) -> Code | str:
    """The log density of some of its terms, or the `~` statement that adds it."""
    if w.state:
        require_one(at)
    weight, law = _weight(w, factor, at), factor.density
    if isinstance(law, Law):
        with laws.refusing_law(law):
            term = _of_law(w, factor, law, at)
    elif factor.is_fixed:
        term = choose(infix(w.code(factor.value, at), "==", w.operand(law, factor.dims, at)), 0, IMPOSSIBLE)
    else:
        term = w.spread(w.operand(law, factor.dims, at), at)
        term = call("sum", term, rank=0) if term.rank else term
    return weight * term if weight and isinstance(term, Code) else term


def _shares_covariance(w: Writer, factor: TargetFactor, law: Law) -> bool:
    """Whether it is of a vector in every row, and only the mean differs between the rows."""
    is_modified = w.state or factor.weights or law.cut or (factor.limits and not factor.is_bounded)
    if is_modified or (factor.selection and not factor.selection[0].all()) or law.form.family.support != VECTOR:
        return False
    if len(law.dims) != 2 or law.dims[0].factors or law.dims[0] is law.dims[1]:
        return False
    pairs = zip(law.args, law.form.parameters.values(), strict=True)
    return all(x.dims in ((), law.dims, law.dims[1:]) if own is VECTOR else len(x.dims) <= own.rank for x, own in pairs)


def _of_vectors(w: Writer, factor: TargetFactor, law: Law) -> None:
    """Stan is given all the vectors together, so that it factorises their covariance once."""
    place, (distribution, _) = (
        [*law.form.parameters.values()].index(VECTOR),
        _distribution(w, factor, law, (Index("1"),)),
    )
    args = [
        w.as_vectors(law.args[k]) if k == place and law.args[k].dims[1:] else x for k, x in enumerate(distribution.args)
    ]
    w.emit(f"{w.as_vectors(factor.value)} ~ {replace(distribution, args=tuple(args)).stated(w)};")


def write(w: Writer, factor: TargetFactor, target: Callable[[], str] = lambda: "target") -> None:
    """Adds the factor to the target, which is asked for once the term has been written."""

    def statement(at: At) -> None:
        with w.conditionally(factor.is_conditional):
            term = _term(w, factor, at)
        w.emit(term if isinstance(term, str) else f"{target()} += {term};")

    with refusing(factor.density.span):
        if isinstance(factor.density, Law) and _shares_covariance(w, factor, factor.density):
            _of_vectors(w, factor, factor.density)
        else:
            w.repeat(factor.dims, statement, *factor.selection)
