"""The factors of the posterior, each of which becomes one statement: a prior, a rule, or some rows of a line."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayesdsl.compiler.export import laws
from bayesdsl.compiler.export.code import IMPOSSIBLE, Code, NeedsLoop, call, choose, infix
from bayesdsl.compiler.export.compounds import truncated
from bayesdsl.compiler.export.definitions import cell_dims, rule_selection, usable_cells
from bayesdsl.compiler.export.distributions import ABOVE, BELOW, DENSITY, Distribution
from bayesdsl.compiler.export.indexes import At, Index, counts, require_one
from bayesdsl.compiler.export.names import allowed, name_for
from bayesdsl.compiler.export.writer import Writer
from bayesdsl.compiler.ir.dims import Dims, shape_of
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.model import Line
from bayesdsl.compiler.ir.nodes import Apply, Law, Limits, Scan
from bayesdsl.compiler.library.broadcasting import TO_CELLS
from bayesdsl.compiler.lower.assembly import term_of
from bayesdsl.compiler.lower.program import Record
from bayesdsl.distributions.distribution import JUST_ABOVE_ONE, JUST_ABOVE_ZERO
from bayesdsl.distributions.family import VECTOR
from bayesdsl.distributions.modified import Kind
from bayesdsl.errors import Span

Array = np.ndarray
_KINDS = {Kind.RIGHT: "right_censored", Kind.LEFT: "left_censored", Kind.INTERVAL: "interval_censored"}


@dataclass(frozen=True)
class Factor:
    value: Expr
    # A law, or the log density itself.
    density: Expr
    dims: Dims
    # Which of its terms count, and a name and a description for those; all do if this is empty.
    selection: tuple[Array, str, str] | tuple[()] = ()
    limits: Sequence[Limits] = ()
    # Whether the value is a parameter whose declaration keeps it within the law's range.
    is_bounded: bool = False
    # Whether its line leaves out some rows.
    is_conditional: bool = False
    kind: Kind = Kind.EXACT
    record: Record | None = None
    weights: Expr | None = None
    # For a start of a discrete sequence that is a definition: `density` is then the value that it must have.
    is_fixed: bool = False


class Statements(NamedTuple):
    """A part of the density that is no plain factor: where it is in the model, and what writes it."""

    span: Span
    write: Callable[[], None]


def of_line(w: Writer, line: Line) -> Iterator[Factor]:
    """One for each way in which its rows were recorded. Those whose missing outcome nothing uses are left out."""
    if 0 in shape_of(line.batch):
        return
    term, shape = term_of(w.binder, line), shape_of(line.batch)
    chosen = np.ones(shape[:1], bool) if term.rows is None else np.isin(np.arange(shape[0]), term.rows)
    name, whole = (
        name_for(line.outcome or line.value.span.text),
        Factor(line.value, line.density, line.batch, is_conditional=term.rows is not None),
    )
    if not w.unused.isdisjoint(w.model.reach([line.value], "observed", "data")):
        missing = np.isnan(w.binder.observed.value(line.value).node.value)
        chosen = (chosen & ~missing.T).T
    if (record := term.record) is None:
        yield replace(
            whole, selection=(chosen, f"{name}_rows", f"the rows in which {line.span.text} follows {line.call.text}")
        )
        return
    is_weighted = bool(np.any(record.weight != 1))
    for kind in (Kind.EXACT, *_KINDS):
        rows, words = (chosen.T & (record.kind == kind).T).T, _KINDS.get(kind, "exact" if line.is_censored else "rows")
        note = f"the {words.replace('_', '-').removesuffix('rows')} rows of {line.span.text}"
        weights = line.modifiers["weights"] if is_weighted else None
        yield replace(whole, selection=(rows, f"{name}_{words}", note), kind=kind, record=record, weights=weights)


def of_sequence(w: Writer, scan: Scan) -> Iterator[Factor]:
    dims, site = cell_dims(scan), w.model.sites[scan.name]
    value = Apply(operator=TO_CELLS, args=(site.use(),), dims=dims, kind=scan.rules[0].kind, span=scan.span)
    for rule, cells in usable_cells(w, scan).items():
        selection = rule_selection(w, scan, rule, cells)
        if isinstance(law := rule.right, Law):
            if law.form.parameters or law.cut or scan.limits:
                yield Factor(value, law, law.terms, selection, scan.limits)
        elif w.model.is_whole(scan.name):
            yield Factor(value, rule.right, dims, selection, is_fixed=True)


def _recorded(w: Writer, factor: Factor, law: Law, values: Array, word: str, at: At) -> Code:
    """A limit of the censored rows. It is the outcome itself, if that has the same values there."""
    chosen, outcome = factor.selection[0] if factor.selection else True, w.known(factor.value)
    if outcome is not None and outcome.shape == values.shape and np.array_equal(outcome[chosen], values[chosen]):
        return laws.subject(w, law, factor.value, at)
    values = laws.on_own_scale(w, law, np.where(np.isfinite(values), values, 1))
    name, values = name_for(factor.value.span.text), values.astype(int if law.form.family.support.whole else float)
    return w.pass_data(
        f"{name}_{word}", values, factor.dims, f"in a censored row, {name} is {word.replace('_', ' ')} this"
    ).at(at)


def _censored(w: Writer, factor: Factor, law: Law, distribution: Distribution, at: At) -> Code:
    record, family = factor.record, law.form.family
    assert record
    step = 1 if family.support.whole else (JUST_ABOVE_ZERO + (record.low == 1) * JUST_ABOVE_ONE) * family.has_atom
    above = None if factor.kind == Kind.LEFT else _recorded(w, factor, law, record.low - step, "above", at)
    at_most = None if factor.kind == Kind.RIGHT else _recorded(w, factor, law, record.high, "at_most", at)
    side, limits, x = (ABOVE, record.low - step, above) if above else (BELOW, record.high, at_most)
    limits, support = limits[factor.selection[0]] if factor.selection else limits, law.form.support or family.support
    is_interior = replace(support, closed=False).admits(limits).all() and not family.bounds
    if x and factor.kind != Kind.INTERVAL and is_interior and not distribution.family.takes_any_value:
        if counts(at) and side in distribution.family.formulas:
            raise NeedsLoop
        return distribution.applied(w, side, x)
    require_one(at)
    return distribution.between(w, above, at_most)


def _weight(w: Writer, factor: Factor, at: At) -> Code | None:
    if not (factor.weights and factor.record):
        return None
    require_one(at)
    values, chosen = w.known(factor.weights), factor.selection[0] if factor.selection else True
    if (
        values is not None
        and values.shape == factor.record.weight.shape
        and np.array_equal(values[chosen], factor.record.weight[chosen])
    ):
        return w.code(factor.weights, at)
    return w.pass_data(
        "weights", factor.record.weight, factor.dims, f"{factor.weights.span.text}; 1 for a missing outcome"
    ).at(at)


def _flattened(codes: Sequence[Code], at: At) -> list[Code]:
    """Stan's distributions of numbers take vectors, and no matrices."""
    if len(counts(at)) > 1 and any(x.is_int and x.rank for x in codes):
        raise NeedsLoop
    return [call("to_vector", x, rank=1) if x.rank == 2 else x for x in codes]


def _parts(w: Writer, factor: Factor, law: Law, at: At) -> tuple[Code | None, Distribution, str]:
    """The value, if it was recorded exactly; the distribution; and Stan's own truncation, if that can be used."""
    is_plain = factor.kind == Kind.EXACT
    x = laws.subject(w, law, factor.value, at) if is_plain else None
    bound = w.binder.value(law).distribution
    assert bound
    # The share that a cut keeps matters only if it depends on parameters.
    is_constant = factor.is_bounded and (bound.is_fixed or not law.form.family.log_tail)
    low, high = (None, None) if is_constant else laws.cuts(w, law, factor.limits, at)
    distribution, suffix = laws.plain(w, law, at, needs_tails=bool(low or high or not is_plain)), ""
    if distribution.invalid and not w.state:
        with w.provided(distribution.invalid):
            w.emit(f'reject("an argument of {allowed(law.function)} is out of range");')
        distribution = replace(distribution, invalid=None)
    family, is_stated = distribution.family, is_plain and not (w.state or factor.weights)
    is_simple = family.has_tails and not (family.whole or family.formulas)
    if (
        (low or high)
        and is_stated
        and is_simple
        and (distribution.ends == (None, None) or all(end.value is not None for end in (low, high) if end))
    ):
        # stanli leaves out the normalising constant of a vector whose distribution has only single arguments.
        require_one(at)
        suffix = f" T[{low or ''}, {high or ''}]"
    else:
        distribution = truncated(distribution, low, high)
    if counts(at):
        if not distribution.family.takes_vectors or w.state or (x and not x.rank):
            raise NeedsLoop
        if x:
            x, *args = _flattened([x, *distribution.args], at)
            args = [w.spread(args[0], at), *args[1:]] if family.pairs_first else args
            distribution = replace(distribution, args=tuple(args))
        elif len(counts(at)) > 1:
            raise NeedsLoop
    return x, distribution, suffix


def _term(w: Writer, factor: Factor, at: At) -> Code | str:
    """The log density of some of its terms, or the `~` statement that adds it."""
    weight, law = _weight(w, factor, at), factor.density
    if w.state and counts(at):
        raise NeedsLoop
    if not isinstance(law, Law):
        code = w.spread(w.operand(law, factor.dims, at), at)
        if factor.is_fixed:
            return choose(infix(w.code(factor.value, at), "==", code), 0, IMPOSSIBLE)
        return weight * code if weight else call("sum", code, rank=0) if code.rank else code
    with laws.refusing(law):
        x, distribution, suffix = _parts(w, factor, law, at)
        if x is None:
            code = choose(distribution.invalid, IMPOSSIBLE, _censored(w, factor, law, distribution, at))
        elif w.state or (
            distribution.family.formulas.get(DENSITY)
            and not (factor.is_bounded or distribution.family.takes_any_value or laws.is_inside(w, law, factor.value))
        ):
            require_one(at)
            code = distribution.density(w, x, laws.is_inside(w, law, factor.value))
        elif weight:
            code = distribution.applied(w, DENSITY, x)
        else:
            return f"{x} ~ {distribution.stated(w)}{suffix};"
    return weight * code if weight else code


def _in_one_statement(w: Writer, factor: Factor) -> bool:
    """Vectors that share a covariance are given to Stan together, so that it factorises the matrix once."""
    law = factor.density
    if not isinstance(law, Law) or len(factor.dims) != 1 or w.state or factor.weights or factor.dims[0].factors:
        return False
    domains = list(law.form.parameters.values())
    if (
        law.form.family.support != VECTOR
        or law.cut
        or factor.limits
        and not factor.is_bounded
        or (factor.selection and not factor.selection[0].all())
    ):
        return False
    place = domains.index(VECTOR)
    if any(
        len(x.dims) > domain.rank for k, (x, domain) in enumerate(zip(law.args, domains, strict=True)) if k != place
    ):
        return False
    if (mean := law.args[place]).dims not in ((), law.dims, law.dims[1:]) or law.dims[0] is law.dims[1]:
        return False
    distribution = laws.plain(w, law, (Index("1"),))
    if distribution.invalid:
        return False
    args = [w.as_vectors(mean) if k == place and len(mean.dims) == 2 else x for k, x in enumerate(distribution.args)]
    w.emit(f"{w.as_vectors(factor.value)} ~ {replace(distribution, args=tuple(args)).stated(w)};")
    return True


def write(w: Writer, factor: Factor, target: Callable[[], str] = lambda: "target") -> None:
    """Adds the factor to the target, which is asked for once the term has been written."""

    def statement(at: At) -> None:
        with w.conditionally(factor.is_conditional):
            term = _term(w, factor, at)
        w.emit(term if isinstance(term, str) else f"{target()} += {term};")

    if not _in_one_statement(w, factor):
        w.repeat(factor.dims, statement, *factor.selection)
