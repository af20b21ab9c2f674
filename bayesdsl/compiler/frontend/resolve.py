"""What each statement does, and whether each name is a definition, data or a parameter."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from bayesdsl.compiler.frontend.calls import COMPOUNDS, is_distribution, is_function, match_arguments
from bayesdsl.compiler.frontend.compounds import read_distribution
from bayesdsl.compiler.frontend.desugar.equations import Solution
from bayesdsl.compiler.frontend.group_calls import is_by_group
from bayesdsl.compiler.frontend.outline import Definition, Outline, Tilde, is_i
from bayesdsl.compiler.frontend.timeline import Timeline, is_literal
from bayesdsl.compiler.library.functions import FUNCTIONS, PUBLIC_FUNCTIONS
from bayesdsl.compiler.library.operators import INVERSE_LINKS
from bayesdsl.compiler.messages import of_modifiers, of_time
from bayesdsl.compiler.messages import of_names as say
from bayesdsl.distributions.table import DISTRIBUTIONS
from bayesdsl.errors import ModelError, nearest
from bayesdsl.graph.analysis.cycles import cycles
from bayesdsl.graph.node import ordered
from bayesdsl.syntax import tree
from bayesdsl.syntax.printer import show
from bayesdsl.syntax.tree import Call, Expression, Index, Name, Number, Operation, Statement, Text

_COEFFICIENT_PREFIX = r"(a|b|beta|β)[_.]?"


def resolve(
    statements: Sequence[Statement], data: Collection[str], timeline: Timeline, started: Collection[str] = ()
) -> Outline:
    """Gives each statement and each name its role, and refuses names that have none.

    `started` names what has a starting value, and so may go without a prior.
    """
    outline = Outline(statements, dict.fromkeys(data), timeline=timeline)
    outline.exceptions = _exceptions(outline)
    lines: list[Tilde] = []
    for statement in statements:
        if statement.operator == "~" and is_distribution(statement.right):
            lines.extend(_lines(statement, statements))
        else:
            _add_definition(outline, statement)
    for line in lines:
        _place_line(outline, line)
    for node in outline.nodes:
        implied = filling(node) or (node if isinstance(node, Name) and node.text in started else None)
        if implied and implied.text not in outline.definitions and implied.text not in data:
            outline.parameters.setdefault(implied.text, [])
    _check_names(outline)
    _order(outline)
    for name in outline.order:
        if name in outline.definitions and name not in timeline.clocks and outline.is_data(*outline.uses[name]):
            outline.data_definitions.add(name)
    return outline


def _exceptions(outline: Outline) -> set[int]:
    """The statements such as d[0] ~ ... or d["placebo"] <- 0, beside one general line about the same name."""
    general: dict[str, list[Statement]] = {}
    particular: dict[str, list[Statement]] = {}
    for statement in outline.statements:
        base, indexes = _split_indexes(statement.left)
        for subject in tree.names(base):
            is_particular = subject is base and any(map(_names_elements, indexes))
            (particular if is_particular else general).setdefault(subject.text, []).append(statement)
    exceptions = set()
    for name in particular.keys() & general.keys() - outline.timeline.clocks.keys():
        line, *others = general[name]
        base, indexes = _split_indexes(line.left)
        is_prior, has_elements = is_distribution(line.right), line.declaration or (indexes and not _is_row(indexes))
        if others or not isinstance(base, Name) or (is_prior and name in outline.data):
            continue
        for statement in particular[name]:
            if is_prior or (has_elements and not is_distribution(statement.right)):
                exceptions.add(id(statement))
    return exceptions


def _names_elements(index: Expression | None) -> bool:
    is_set = isinstance(index, Call) and index.function.text == "c"
    return all(map(is_literal, tree.children(index))) if index and is_set else is_literal(index)


def refuse_misspelt_outcome(outline: Outline) -> None:
    """Refuses a parameter that nothing uses, beside an unused column with nearly its name."""
    for name in (name for name in outline.parameters if name not in outline.used and len(name) >= 3):
        closest = nearest(name, [column for column in outline.data if column not in outline.first_mentions], 0.8)
        if closest and not re.fullmatch(_COEFFICIENT_PREFIX + re.escape(closest), name, re.IGNORECASE):
            raise say.no_column(outline.mention(name).span, closest)


def filling(node: Expression) -> Name | None:
    """The parameter that a call to merge_missing introduces."""
    if isinstance(node, Call) and node.function.text == "merge_missing":
        second = match_arguments(node, FUNCTIONS["merge_missing"].parameters or ())["x_impute"]
        return second if isinstance(second, Name) else None
    return None


def _split_indexes(left: Expression) -> tuple[Expression, tuple[Expression, ...]]:
    if not isinstance(left, Index):
        return left, ()
    return left.base, tuple(index for index in left.indexes if index is not None)


def _is_row(indexes: Sequence[Expression | None]) -> bool:
    return len(indexes) == 1 and is_i(indexes[0])


def _add_definition(outline: Outline, statement: Statement) -> None:
    """Adds a statement that has no distribution to the outline, as a definition or as some fixed elements."""
    left, right, link = statement.left, statement.right, None
    if statement.operator == "~":
        _check_tilde_definition(outline, statement)
    elif isinstance(right, Call) and is_distribution(right):
        forms = DISTRIBUTIONS.get(right.function.text, [])
        if not forms or any(len(form.parameters) == len(right.arguments) for form in forms[:1]):
            raise say.arrow_for_tilde(statement, right)
    if isinstance(left, Call) and len(left.arguments) == 1 and left.function.text != "c":
        if left.function.text not in INVERSE_LINKS:
            raise say.unknown_link(left.function, INVERSE_LINKS)
        link, left = left.function.text, left.arguments[0]
    name, indexes = _split_indexes(left)
    if not isinstance(name, Name):
        raise say.cannot_be_defined(left.span)
    if outline.timeline.start_of(statement) or id(statement) in outline.exceptions:
        outline.fixed.setdefault(name.text, []).append(Definition(name, statement, link, indexes))
        return
    if any(isinstance(index, Number | Text) for index in indexes):
        raise say.element_defined(name, left.span)
    if extra := statement.condition or statement.truncation or next(iter(statement.modifiers), None):
        raise say.condition_on_definition(extra.span)
    if earlier := outline.definitions.get(name.text):
        raise say.defined_twice(name, earlier.name.span)
    outline.definitions[name.text] = Definition(name, statement, link, () if _is_row(indexes) else indexes)


def _check_tilde_definition(outline: Outline, statement: Statement) -> None:
    """`~` with no distribution defines a name, unless that is more likely a slip."""
    right, left = statement.right, statement.left
    if isinstance(right, Operation) and right.operators[0] == "&" and is_distribution(right.operands[0]):
        raise of_modifiers.unknown_modifier(right.operands[1])
    if isinstance(right, Call) and not is_function(right.function.text):
        raise say.unknown_distribution(right.function, [*DISTRIBUTIONS, *COMPOUNDS, "custom"], PUBLIC_FUNCTIONS)
    if (
        isinstance(right, Name)
        and right.text in DISTRIBUTIONS
        and right.text[0] == "d"
        and right.text not in outline.data
    ):
        raise say.distribution_without_arguments(right, DISTRIBUTIONS[right.text][0].parameters)
    if isinstance(right, Number):
        raise say.number_after_tilde(left.span, right.span)
    base = _split_indexes(left.arguments[0] if isinstance(left, Call) and left.arguments else left)[0]
    if isinstance(base, Name) and base.text in outline.data:
        raise say.formula_after_tilde(base, statement)


def _lines(statement: Statement, statements: Sequence[Statement]) -> Iterator[Tilde]:
    call = statement.right
    assert isinstance(call, Call)
    if call.function.text == "custom":
        form, arguments = None, match_arguments(call, ["density"])
    else:
        form, arguments = read_distribution(call, statements)
    if statement.truncation and (form is None or form.family.support.rank):
        raise say.cannot_be_truncated(call.function, statement.truncation.span)
    base, indexes = _split_indexes(statement.left)
    several = isinstance(base, Call) and base.function.text == "c" and base.arguments
    targets = base.arguments if isinstance(base, Call) and several else (base,)
    if form and form.family.support.rank:
        yield Tilde(statement, targets, indexes, call, form, arguments)
        return
    for target in targets:
        target, subscripts = _split_indexes(target) if several and not indexes else (target, indexes)
        yield Tilde(statement, (target,), subscripts, call, form, arguments)


def _place_line(outline: Outline, line: Tilde) -> None:
    """Adds a `~` line to the outline: as a prior if it describes new names, and otherwise among the `lines`."""
    names = [name for name in tree.names(*line.targets) if name.text not in ("pi", "i") or name in line.targets]
    free = [name for name in names if name.text not in outline.definitions and name.text not in outline.data]
    if not names:
        raise say.target_is_no_name(line.span)
    if not free:
        if line.indexes and not _is_row(line.indexes):
            last, subject = line.indexes[-1], names[0]
            looks_back = any(isinstance(x, Index) and x.base == subject for x in tree.walk(line.call))
            if looks_back and subject.text in outline.data and isinstance(last, Name) and last.text not in outline.data:
                raise of_time.no_time_column(last.span)
            raise say.also_a_parameter(names[0], names[0].text in outline.definitions, line.statement.left.span)
        outline.lines.append(replace(line, indexes=()))
        return
    if len(free) < len(line.targets) or not all(isinstance(target, Name) for target in line.targets):
        if line.span.text in outline.data:
            raise say.column_needs_backticks(line.span)
        closest = nearest(free[0].text, outline.data)
        if closest or len(line.targets) > 1:
            raise say.no_column(free[0].span, closest)
        raise say.transformed_parameter(free[0], line.span)
    if line.statement.modifiers:
        raise of_modifiers.modifier_on_a_prior(line.statement.modifiers[0], line.span)
    if line.statement.condition:
        raise say.condition_on_prior(free[0], outline.data)
    for name in free:
        priors = outline.parameters.setdefault(name.text, [])
        is_particular = outline.timeline.start_of(line.statement) or id(line.statement) in outline.exceptions
        if (
            is_particular
            or name.text in outline.timeline.clocks
            or any(id(x.statement) in outline.exceptions for x in priors)
        ):
            priors.insert(len(priors) if is_particular else 0, line)
            continue
        for earlier in priors:
            if not (line.is_element() and earlier.is_element() and line.indexes != earlier.indexes):
                shown = show(line.statement.left) if line.is_element() and len(free) == 1 else name.text
                raise say.two_priors(shown, name.span, earlier.span)
        priors.append(line)


def _check_names(outline: Outline) -> None:
    """Functions come first, since the arguments of one that does not exist may mean anything."""
    known = {*outline.definitions, *outline.parameters, *outline.data}
    for call in outline.calls:
        if not isinstance(call, Solution) and not is_by_group(call):
            check_function(call, known)
    if all(name in known for name in outline.first_mentions):
        return
    for statement in outline.statements:
        nodes = tree.walk(*statement.parts())
        rows = {id(index) for node in nodes if isinstance(node, Index) for index in node.indexes if is_i(index)}
        for name in nodes:
            if isinstance(name, Name) and name.text not in known and name.text != "pi" and id(name) not in rows:
                raise _unknown_name(outline, name, known)


def check_function(call: Call, names: Collection[str] = ()) -> None:
    """Refuses a call to a function that does not exist. `names` are the model's own, for the hint."""
    name = call.function.text
    if not is_function(name):
        if name in (*DISTRIBUTIONS, *COMPOUNDS, "custom"):
            raise say.distribution_as_function(call.function)
        known = [*PUBLIC_FUNCTIONS, *(f"{name}{suffix}" for name in DISTRIBUTIONS for suffix in ("", "_lpdf", "_lpmf"))]
        raise say.unknown_function(call, known, name in names)


def _unknown_name(outline: Outline, name: Name, known: set[str]) -> ModelError:
    outcomes = {name for line in outline.lines for name in line.target_names()}
    # A name that nothing else uses is the likeliest to be the one that was meant.
    closest = nearest(name.text, known - outline.used - outcomes, 0.65) or nearest(name.text, known, 0.8)
    if closest in outline.data:
        return say.no_column(name.span, closest)
    unused = outline.mention(closest).span if closest and closest not in outline.used else None
    return say.unknown_name(name, closest, unused, outline.data)


def _uses(outline: Outline, name: str) -> list[Name]:
    if name in outline.timeline.clocks:
        return []
    fixed = [line.statement.right for line in outline.fixed.get(name, ())]
    if definition := outline.definitions.get(name):
        return tree.names(definition.statement.right, *fixed)
    lines = outline.parameters[name]
    used = tree.names(*(part for line in lines if line.form for part in line.right_side()), *fixed)
    # The prior of one element may use the elements before it.
    return [other for other in used if other.text != name or not lines[0].is_element()]


def _order(outline: Outline) -> None:
    outline.uses = {name: _uses(outline, name) for name in (*outline.parameters, *outline.definitions)}
    outline.order = [name for name in ordered(outline.uses, outline.parents) if name in outline.uses]
    places = {name: place for place, name in enumerate(outline.order)}
    for name in outline.order:
        for use in outline.uses[name]:
            if places.get(use.text, -1) >= places[name]:
                cycle = cycles(ordered([use.text], outline.parents), outline.parents)[name]
                raise say.cycle(cycle[::-1], use, use.text in outline.parameters, outline.data)
