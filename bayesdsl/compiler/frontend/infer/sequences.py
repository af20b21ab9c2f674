"""The lines about a sequence to its `Scan`, and the conditions under which a likelihood that looks back holds."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from bayesdsl import limits
from bayesdsl.compiler.frontend.infer.bounds import Uses
from bayesdsl.compiler.frontend.infer.declarations import declared_dims, whole_kind
from bayesdsl.compiler.frontend.infer.dependencies import columns_read
from bayesdsl.compiler.frontend.infer.likelihoods import law_of
from bayesdsl.compiler.frontend.infer.priors import structure_of
from bayesdsl.compiler.frontend.infer.steps import TimedScope
from bayesdsl.compiler.frontend.infer.typer import PLAIN, Context
from bayesdsl.compiler.frontend.outline import Definition, Tilde
from bayesdsl.compiler.frontend.timeline import SequenceStart, is_literal
from bayesdsl.compiler.ir.dims import Dim
from bayesdsl.compiler.ir.expr import Expr, kind_of, rewrite, with_args
from bayesdsl.compiler.ir.model import Line, ModelIR, Site
from bayesdsl.compiler.ir.nodes import HasPast, Number, OnCells, Refused, Rule, Scan
from bayesdsl.compiler.library import indexing
from bayesdsl.compiler.library.broadcasting import BROADCAST, elementwise, meet, to_cells
from bayesdsl.compiler.library.operators import BINARY, UNARY
from bayesdsl.compiler.messages import of_parameters
from bayesdsl.compiler.messages import of_time as say
from bayesdsl.errors import BayesError, Span
from bayesdsl.syntax.tree import Name


def _lines_about(scope: TimedScope, name: str) -> list[Tilde | Definition]:
    """The line for every step comes first."""
    outline = scope.outline
    general = [outline.definitions[name]] if name in outline.definitions else []
    return [*general, *outline.parameters.get(name, ()), *outline.fixed.get(name, ())]


def sequence_site(scope: TimedScope, name: Name, uses: Mapping[str, Uses]) -> Site:
    """A sequence with its type. Its rules are typed when every name has one, since they may use it."""
    text, lines = name.text, _lines_about(scope, name.text)
    grid = scope.time_grid(scope.timeline.clocks[text], name.span)
    declaration = next(filter(None, (line.statement.declaration for line in lines)), None)
    dims = (*grid.factors, *declared_dims(scope, declaration, (), per_row=False))
    for dim in dims:
        scope.noting(dim, "owned")
    scan = Scan(name=text, role="definition", grid=grid, dims=dims, kind=whole_kind(dims, declaration), span=name.span)
    if isinstance(lines[0], Definition):
        return Site(text, "definition", scan, name.span, bool(lines[0].statement.report), scan=scan)
    if grid.size > limits.PARAMETERS:
        raise of_parameters.too_many_elements(name.span, grid.size)
    bounds = tuple(dict.fromkeys(own for element, own in uses[text].limits if element is None))
    structure = structure_of(scope, name, lines[0], dims, replace(uses[text], structure=None))
    scan = replace(scan, role="parameter", limits=bounds, structure=structure)
    return Site(text, "parameter", scan, name.span, scan=scan)


def with_rules(scope: TimedScope, lines: Sequence[Line]) -> tuple[Line, ...]:
    """Gives each sequence in the scope its rules, and the lines their conditions. The first are the outline's lines."""
    for name in scope.timeline.clocks:
        site = scope.sites[name]
        assert site.scan
        scan = replace(site.scan, args=_hidden_rules(scope, site.scan))
        scope.sites[name] = replace(site, body=scan, scan=scan)
    lines = list(lines)
    for place, written in enumerate(scope.outline.lines):
        lines[place] = _conditioned(scope, written, lines[place], PLAIN)
    while pending := [name for name in scope.fed_back if not scope.sites[name].scan]:
        scope.sites[pending[0]] = replace(scope.sites[pending[0]], scan=_outcome_scan(scope, pending[0], lines))
    return tuple(lines)


def _fixed_steps(scope: TimedScope, start: SequenceStart | None, name: str, span: Span) -> tuple[int, ...]:
    if not start or not is_literal(start.subscript):
        return ()
    return scope.places(start.subscript, scope.steps(start.clock.time), name, start.clock, span)


def _own_step(scope: TimedScope, steps: Dim, context: Context, span: Span) -> Expr:
    time = scope.lookup(Name(str(steps.source), scope.outline.first_mentions[str(steps.source)]), context)
    return scope.step(time, steps, "", span, is_shift=True)


def _as_start(subscript: Expr) -> Expr:
    def change(expr: Expr, args: tuple[Expr, ...]) -> Expr:
        return replace(expr, is_start=True) if isinstance(expr, OnCells) else with_args(expr, args)

    return rewrite([subscript], change)[subscript]


def _test(scope: TimedScope, start: SequenceStart, name: str, context: Context, span: Span, is_at: bool) -> Expr:
    """Whether each row or cell is at a start; or else whether the general line holds there in spite of it."""
    steps = scope.steps(start.clock.time)
    step = _own_step(scope, steps, context, span)

    def compared(sign: str, other: Expr | int) -> Expr:
        return elementwise(
            scope, BINARY[sign], [step, Number(value=other, span=span) if isinstance(other, int) else other], span
        )

    if not (places := _fixed_steps(scope, start, name, span)):
        value, offset = scope.counted(start.subscript, steps.timing.levels)
        start_step = scope.step(_as_start(scope.typed(value, context)), steps, name, start.subscript.span, offset)
        return compared("==" if is_at else ">", start_step)
    if len(places) == 1:
        return compared("==" if is_at else "!=", places[0])
    within = _all(scope, [compared(">=", places[0]), compared("<=", places[-1])], span)
    return within if is_at else elementwise(scope, UNARY["!"], [within], span)


def _all(scope: TimedScope, tests: Sequence[Expr], span: Span) -> Expr:
    if not tests:
        return Number(value=1, span=span)
    return functools.reduce(lambda a, b: elementwise(scope, BINARY["&"], [a, b], span), tests)


def _hidden_rules(scope: TimedScope, scan: Scan) -> tuple[Rule, ...]:
    """Types each line about a hidden or a defined sequence, as a rule with the cells in which it holds."""
    name, grid, lines = scan.name, scan.grid, _lines_about(scope, scan.name)
    starts = [scope.timeline.start_of(line.statement) for line in lines]
    spans = [line.statement.left.span for line in lines]
    steps = [_fixed_steps(scope, start, name, span) for start, span in zip(starts, spans, strict=True)]
    taken = [step for own, start in zip(steps, starts, strict=True) for step in own or [start and start.subscript]]
    if len(set(taken)) < len(taken):
        raise say.step_given_twice(spans[-1], name)
    core = scan.dims[len(grid.factors) :]
    cells = Expr(dims=(grid, *core), kind="vector", span=scan.span)
    rules = []
    for line, start, own, span in zip(lines, starts, steps, spans, strict=True):
        context = Context(grid=grid, start=start and start.subscript)
        if not isinstance(line, Tilde):
            right = _value_on_cells(scope, scope.numeric(scope.right_side(line, context)), cells, name, span)
        elif line.form and line.form.family.support.rank != len(core) and line.form.family.support.rank:
            raise say.vector_not_declared(span, name, grid.clock)
        else:
            right = law_of(scope, line, cells, context)
        others = [start] if start else list(filter(None, starts))
        holds = _all(scope, [_test(scope, x, name, context, span, is_at=bool(start)) for x in others], span)
        rules.append(Rule(args=(right, holds), dims=cells.dims, span=span, is_start=bool(start), steps=own))
    return tuple(rules)


def _value_on_cells(scope: TimedScope, value: Expr, cells: Expr, name: str, span: Span) -> Expr:
    value, like = to_cells(scope, value, cells.dims[0]), cells if cells.batch else replace(cells, kind="scalar")
    is_apart = len(cells.dims) == 1 and value.dims[:1] not in ((), cells.dims)
    if len(meet(scope, [cells if is_apart else like, value], span).dims) > len(cells.dims):
        raise say.vector_not_declared(span, name, cells.dims[0].clock)
    is_whole = len(value.dims) == len(cells.dims)
    return value if is_whole else scope.apply(BROADCAST, [value], cells.dims, value.span, cells.kind)


def _conditioned(scope: TimedScope, written: Tilde, line: Line, context: Context) -> Line:
    """The line, with a condition for the steps at which it holds.

    A start holds at its steps; any other line at the rest, wherever the data goes back far enough.
    """
    timeline, names, tests = scope.timeline, written.target_names(), list[Expr]()
    if start := timeline.start_of(written.statement):
        tests.append(_test(scope, start, names[0], context, line.span, is_at=True))
    for other in () if start else scope.outline.lines:
        if (other_start := timeline.start_of(other.statement)) and not set(other.target_names()).isdisjoint(names):
            tests.append(_test(scope, other_start, names[0], context, line.span, is_at=False))
    for grid, back in columns_read(ModelIR(scope.sites), [line.density]).items():
        *groups, steps = grid.factors
        if back >= steps.size:
            raise say.too_short(line.span, back)
        labels = [scope.lookup(Name(name, line.span), context) for name in grid.clock.groups]
        where: list[Expr] = [indexing.positions(scope, x, dim, names[0]) for x, dim in zip(labels, groups, strict=True)]
        where.append(_own_step(scope, steps, context, line.span))
        tests.append(scope.make(HasPast, where, where[-1].dims, line.span, grid=grid, back=back))
    if not tests:
        return line
    test = _all(scope, [line.condition, *tests] if line.condition else tests, line.span)
    if not (line.batch and scope.unify(line.batch[0], test.dims[0])):
        raise scope.mismatch(line.value, test, line.span)
    return replace(line, condition=test)


def _outcome_scan(scope: TimedScope, name: str, lines: Sequence[Line]) -> Scan:
    """An outcome's lines again, for each cell. They serve only to simulate it step by step."""
    grid, site, rules = scope.fed_back[name], scope.sites[name], []
    for place, (written, line) in enumerate(zip(scope.outline.lines, lines, strict=False)):
        if name not in written.target_names() or not line.outcome:
            continue
        start, test = scope.timeline.start_of(written.statement), written.statement.condition
        context = Context(grid=grid, start=start and start.subscript)
        value = replace(line.value, dims=(grid, *line.value.dims[1:]), kind=kind_of(len(line.value.dims)))
        holds = _all(scope, [], line.span)
        try:
            law = law_of(scope, written, value, context) if written.form else line.density
            on_cells = replace(
                line, density=law, condition=scope.number(test, context) if test else None, batch=(grid,)
            )
            holds = _conditioned(scope, written, on_cells, context).condition or holds
        except BayesError as error:
            # The fit does not need the line in this form. A forecast does, and is then told why it cannot be made.
            law = Refused(error=error, dims=value.dims, span=line.span)
        steps = _fixed_steps(scope, start, name, line.span)
        rules.append(
            Rule(args=(law, holds), dims=value.dims, span=line.span, is_start=bool(start), steps=steps, line=place)
        )
    dims = (*grid.factors, *site.dims[1:])
    return Scan(name=name, role="observed", grid=grid, args=tuple(rules), dims=dims, span=site.span)
