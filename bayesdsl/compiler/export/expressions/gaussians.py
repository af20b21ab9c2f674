"""Gaussian priors that need more than one `~`: correlated effects, maps of areas, and sums to zero."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bayesdsl.compiler.export.expressions import laws
from bayesdsl.compiler.export.expressions.domains import is_factor, is_within
from bayesdsl.compiler.export.text.code import Code, NeedsLoop, call, infix, number
from bayesdsl.compiler.export.text.indexes import At, Index, Stored, declared, require_one
from bayesdsl.compiler.export.text.names import comment, name_for
from bayesdsl.compiler.export.writer import Writer
from bayesdsl.compiler.ir.nodes import Law, Unknown
from bayesdsl.compiler.library.broadcasting import places_among
from bayesdsl.compiler.lower.expressions.adjacency import read_map
from bayesdsl.compiler.lower.program import Variable
from bayesdsl.compiler.messages import of_stan as say
from bayesdsl.distributions.areal import Map
from bayesdsl.distributions.family import FACTOR
from bayesdsl.distributions.precision import BY_PRECISION
from bayesdsl.graph.node import inputs_under


def has_scores(w: Writer, unknown: Unknown, variable: Variable) -> bool:
    """Whether it is a plain multivariate normal with an unknown covariance, on which no declaration depends."""
    law, distribution = unknown.law, variable.distribution
    if not (law and law.form.family.is_multi_normal) or law.form is BY_PRECISION or w.is_changing(law):
        return False
    ends = [end for other in w.binder.variables for end in other.distribution.range() if end is not None]
    is_plain = not (
        variable.structure or distribution.is_cut or "below" in unknown.roles or variable.node in inputs_under(ends)
    )
    scales = [*zip(law.args, law.form.parameters.values(), strict=False)][1:]
    # With an invalid scale the density has no value, but the scores would still give effects.
    is_valid = all(
        w.known(x) is not None or (is_factor(w, x) if domain is FACTOR else domain.rank == 2 or is_within(w, x, domain))
        for x, domain in scales
    )
    return is_plain and is_valid and any(w.known(x) is None for x, _ in scales)


def declare_scores(w: Writer, unknown: Unknown, law: Law, name: str) -> Callable[[], None]:
    """The non-centred form: independent scores are sampled, and the Cholesky factor makes the effects of them."""
    scores, stored = Stored(w.names.new(f"{name}_z"), 1), Stored(name, 1)
    type_ = declared(w.sizes(unknown.dims, name), 1)
    w.blocks["parameters"].append(f"{type_} {scores.name};  {comment(f'standard scores, of which {name} is made')}")

    def factor(at: At) -> tuple[Code, Code]:
        distribution = laws.plain(w, law, at)
        mean, matrix = distribution.args
        return mean, matrix if distribution.family.name.endswith("cholesky") else call("cholesky_decompose", matrix)

    def define() -> Stored:
        shared = []
        if law.terms and not any(
            len(x.dims) > own.rank for x, own in zip(law.args[1:], [*law.form.parameters.values()][1:], strict=False)
        ):
            # The factor is the same for all, and so is found once.
            with w.collecting() as statements:
                matrix = factor(tuple(Index("1") for _ in law.terms))[1]
            shared, size = [Code(w.names.new(f"{name}_factor"), 2)], w.size(law.dims[-1])
            w.emit(*statements, f"matrix[{size}, {size}] {shared[0]} = {matrix};")

        def assign(at: At) -> None:
            (mean, own), every = factor(at), (*at, *w.all_of(law.dims[-1:]))
            effects = infix(shared[0] if shared else own, "*", scores.at(every), 1)
            has_zero_mean = w.is_literal(law.args[0]) and not np.any(w.known(law.args[0]))
            w.emit(stored.assignment(every, effects if has_zero_mean else mean + effects))

        w.repeat(law.terms, assign)
        return stored

    def prior(at: At) -> None:
        require_one(at)
        w.emit(f"{scores.place(at)} ~ std_normal();")

    w.transforms[unknown] = define
    return lambda: w.repeat(law.terms, prior)


def _map(w: Writer, law: Law) -> Map:
    return read_map(law, [w.binder.value(x) for x in law.args], law.dims)


def declare_on_map(w: Writer, unknown: Unknown, law: Law, name: str) -> None:
    """Declares the effects of the areas of a map.

    The effects sum to 0 in each connected part of the map. An area with no neighbour is free.
    """
    zero_sum, (areas,) = _map(w, law).zero_sum, unknown.dims
    if len(zero_sum.sizes) == 1 and areas.size > 1:
        w.blocks["parameters"].append(f"sum_to_zero_vector[{w.size(areas, name)}] {name};")
        w.stored[unknown] = Stored(name, 1)
        return
    free, parts = w.names.new(f"{name}_free"), zero_sum.parts
    places = w.pass_positions(
        f"{free}_at", zero_sum.free_places, areas, "all areas but the last of each connected part"
    )
    w.blocks["parameters"].append(f"vector[{places.count}] {free};")
    last = (len(parts) - 1 - np.unique(parts[::-1], return_index=True)[1])[parts]

    def define() -> Stored:
        balance = w.pass_data(
            f"{name}_last",
            last + 1,
            (areas,),
            "the last area of each area's connected part",
            w.bounds_of_positions(areas),
        )
        w.emit(f"{name} = rep_vector(0, {w.size(areas)});", f"{name}[{places}] = {free};")
        with w.loop(areas, places) as area, w.provided(infix(balance.at([area]), "!=", Code(str(area)))):
            w.emit(f"{name}[{balance.at([area])}] -= {name}[{area}];")
        return Stored(name, 1)

    w.transforms[unknown] = define


def write_on_map(w: Writer, unknown: Unknown, law: Law) -> None:
    """Writes the intrinsic autoregressive prior of effects on a map."""
    areas, (dim,), scale = _map(w, law), unknown.dims, w.code(law.args[1], ())
    (first, second, precisions), effects = areas.pairs(), w.code(unknown, w.all_of(unknown.dims))
    name = name_for(law.args[0].span.text)
    pairs = (w.axis(len(first), f"{name}_pairs"),)
    one, other = (
        w.code(unknown, (w.pass_positions(f"{name}_{word}", x, dim, f"the {word} area of each pair", pairs[0]),))
        for word, x in (("first", first), ("second", second))
    )
    note = "each pair's weight, scaled so that the effects' variances have a geometric mean of 1"
    weights = Code(w.pass_data(f"{name}_weight", precisions, pairs, note).name)
    rank = w.pass_data(
        f"{name}_rank", np.array(np.sum(areas.zero_sum.sizes - 1)), (), "the areas less the connected parts"
    )
    squares = call("dot_product", weights, call("square", one - other), rank=0)
    w.emit(comment(f"an intrinsic autoregression: {effects} ~ {law.span.text}"))
    scaled = -Code(rank.name) * call("log", scale) - squares / (number(2) * call("square", scale))
    w.emit(f"target += {number(-0.5) * squares if scale.value == 1 else scaled};")
    if (is_alone := areas.zero_sum.sizes[areas.zero_sum.parts] == 1).any():
        alone = w.pass_positions(f"{name}_islands", np.flatnonzero(is_alone), dim, "the areas with no neighbour")
        w.emit(f"{effects}[{alone}] ~ normal(0, {scale});")


def write_sum_to_zero(w: Writer, law: Law) -> None:
    """Normal effects are taken as given their sum, and so are divided by its density at 0."""

    def statement(at: At) -> None:
        require_one(at)
        every = (*at, *w.all_of(law.dims[-1:]))
        mean, sd = (
            w.spread(w.whole(x, tuple(every[k] for k in places_among(x.dims, law.dims, bool(x.batch)))), every)
            for x in law.args[:2]
        )
        w.emit(f"target += -normal_lpdf(0 | sum({mean}), sqrt(dot_self({sd})));  {comment('given that they sum to 0')}")

    w.repeat(law.dims[:-1], statement)


def transformed(w: Writer, unknown: Unknown, at: At) -> Code:
    """An unknown that is made of the parameters that Stan samples."""
    if unknown not in w.transforms:
        raise NeedsLoop if w.block == "parameters" else say.no_translation(unknown.span)
    with w.defining(unknown) as lines:
        stored = w.transforms[unknown]()
        lines += w.declaration(stored, unknown.dims, w.lines)
    w.stored[unknown] = stored
    return stored.at(at)
