"""The first pass: what each statement does, and whether each name is a definition, data or a parameter."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from bayesdsl.compiler.calls import bind, bind_form, is_distribution
from bayesdsl.compiler.functions import FUNCTIONS, INVERSE_LINKS, is_function
from bayesdsl.distributions.family import Form
from bayesdsl.distributions.table import DISTRIBUTIONS
from bayesdsl.errors import ModelError, Span, listing, nearest, suggest
from bayesdsl.syntax import tree
from bayesdsl.syntax.printer import show
from bayesdsl.syntax.tree import Call, Expression, Index, Name, Number, Statement, Text


@dataclass(frozen=True, eq=False)
class Definition:
    name: Name
    statement: Statement
    link: str | None
    indexes: tuple[Expression, ...]


@dataclass(frozen=True, eq=False)
class Line:
    """A `~` line with a distribution. `form` is None for custom( ), whose one argument is named "density"."""

    statement: Statement
    # Several only for a multivariate distribution of c( ).
    targets: tuple[Expression, ...]
    indexes: tuple[Expression, ...]
    call: Call
    form: Form | None
    arguments: dict[str, Expression]

    @property
    def span(self) -> Span:
        return self.targets[0].span.to(self.targets[-1].span)

    def right_side(self) -> list[Expression]:
        cut = self.statement.truncation
        parts = (self.call, self.statement.condition, *((cut.lower, cut.upper) if cut else ()))
        return [part for part in parts if part]

    def target_names(self) -> list[str]:
        return [name.text for name in tree.names(*self.targets)]

    def is_element(self) -> bool:
        return bool(self.indexes) and all(isinstance(index, Number | Text) for index in self.indexes)


@dataclass(eq=False)
class Outline:
    statements: Sequence[Statement]
    data: Collection[str]
    definitions: dict[str, Definition] = field(default_factory=dict)
    # Each parameter's prior lines; none for one with a flat prior that is implied.
    parameters: dict[str, list[Line]] = field(default_factory=dict)
    # The lines for data and for defined values.
    lines: list[Line] = field(default_factory=list)
    # The definitions that depend on data alone.
    data_definitions: set[str] = field(default_factory=set)
    # The definitions and parameters, each after those that it uses.
    order: list[str] = field(default_factory=list)

    def is_column(self, name: str) -> bool:
        return name in self.data and name not in self.definitions

    def is_data(self, *expressions: Expression) -> bool:
        return not any(
            name.text in self.parameters or (name.text in self.definitions and name.text not in self.data_definitions)
            for name in tree.names(*expressions)
        )

    def every_line(self) -> list[Line]:
        """The lines for data and for defined values, then the priors."""
        return [*self.lines, *(line for lines in self.parameters.values() for line in lines)]

    def involves_data(self, line: Line) -> bool:
        """Whether data enters what the line describes, which makes it a likelihood and no part of the prior."""
        described = line.targets if line.form else (*line.targets, line.call)
        return any(map(self.is_column, self.reach(*described)))

    @functools.cached_property
    def nodes(self) -> list[Expression]:
        """Every node of every statement's right side."""
        roots = [part for line in self.every_line() for part in line.right_side()]
        return list(tree.walk(*roots, *(definition.statement.right for definition in self.definitions.values())))

    @functools.cached_property
    def used(self) -> set[str]:
        """The names on the right sides."""
        return {node.text for node in self.nodes if isinstance(node, Name)}

    @functools.cached_property
    def mentioned(self) -> list[str]:
        """Every name in the model."""
        return list(dict.fromkeys(name.text for s in self.statements for name in tree.names(*s.parts())))

    def mention(self, name: str) -> Name:
        """Where a definition or a parameter is introduced."""
        if name in self.definitions:
            return self.definitions[name].name
        lines = self.parameters[name]
        return next(
            node for node in (lines[0].targets if lines else self.nodes) if isinstance(node, Name) and node.text == name
        )

    def reach(self, *expressions: Expression) -> dict[str, Name]:
        """The names that the expressions use, directly or through definitions."""
        found: dict[str, Name] = {}
        pending = tree.names(*expressions)
        for name in pending:
            if name.text not in found and (definition := self.definitions.get(name.text)):
                pending.extend(tree.names(definition.statement.right))
            found.setdefault(name.text, name)
        return found


def resolve(statements: Sequence[Statement], data: Collection[str], started: Collection[str] = ()) -> Outline:
    """`started` names what has a starting value, and so may go without a prior."""
    outline = Outline(statements, dict.fromkeys(data))
    lines: list[Line] = []
    for statement in statements:
        if statement.operator == "~" and is_distribution(statement.right):
            lines.extend(_lines(statement, data))
        else:
            _add_definition(outline, statement)
    for line in lines:
        _place_line(outline, line)
    for node in outline.nodes:
        implied = filling(node) or (node if isinstance(node, Name) and node.text in started else None)
        if implied and implied.text not in outline.definitions and implied.text not in data:
            outline.parameters.setdefault(implied.text, [])
    _check_names(outline)
    outline.order = _dependency_order(outline)
    for name in outline.order:
        if name in outline.definitions and outline.is_data(outline.definitions[name].statement.right):
            outline.data_definitions.add(name)
    return outline


def filling(node: Expression) -> Name | None:
    """The parameter that a call to merge_missing introduces."""
    if isinstance(node, Call) and node.function.text == "merge_missing":
        second = bind(node, FUNCTIONS["merge_missing"].parameters or ())["x_impute"]
        return second if isinstance(second, Name) else None
    return None


def _split_indexes(left: Expression) -> tuple[Expression, tuple[Expression, ...]]:
    if not isinstance(left, Index):
        return left, ()
    return left.base, tuple(index for index in left.indexes if index is not None)


def _is_row(indexes: Sequence[Expression | None]) -> bool:
    return len(indexes) == 1 and isinstance(indexes[0], Name) and indexes[0].text == "i"


def _add_definition(outline: Outline, statement: Statement) -> None:
    left, right, link = statement.left, statement.right, None
    if statement.operator == "~":
        _check_tilde_definition(outline, statement)
    elif isinstance(right, Call) and is_distribution(right):
        forms = DISTRIBUTIONS.get(right.function.text, [])
        if not forms or any(len(form.parameters) == len(right.arguments) for form in forms[:1]):
            problem = f"'{right.function.text}' is a distribution, so it follows '~'"
            raise ModelError(problem, statement.span, f"write {left.span.text} ~ {right.span.text}")
    if isinstance(left, Call) and len(left.arguments) == 1 and left.function.text != "c":
        if left.function.text not in INVERSE_LINKS:
            hint = suggest(left.function.text, INVERSE_LINKS, f"the links are {listing(INVERSE_LINKS)}")
            raise ModelError(f"'{left.function.text}' is not a link function", left.function.span, hint)
        link, left = left.function.text, left.arguments[0]
    name, indexes = _split_indexes(left)
    if not isinstance(name, Name):
        raise ModelError(
            f"'{left.span.text}' cannot be defined", left.span, "the left side is one name, or a link of one"
        )
    if any(isinstance(index, Number | Text) for index in indexes):
        hint = f"define all of it at once, as in {name.text} <- c(0, b1, b2)"
        raise ModelError(f"one element of '{name.text}' cannot be defined alone", left.span, hint)
    if extra := statement.condition or statement.truncation:
        raise ModelError(
            "only a line with a distribution can have a condition or a truncation", extra.span, "use ifelse( )"
        )
    if earlier := outline.definitions.get(name.text):
        problem = f"'{name.text}' is defined twice, here and on line {earlier.name.span.line}"
        raise ModelError(problem, name.span, "remove or rename one")
    outline.definitions[name.text] = Definition(name, statement, link, () if _is_row(indexes) else indexes)


def _check_tilde_definition(outline: Outline, statement: Statement) -> None:
    """`~` with no distribution defines a name, unless that is more likely a slip."""
    right, left = statement.right, statement.left
    if isinstance(right, Call) and not is_function(name := right.function.text):
        hint = suggest(name, [*DISTRIBUTIONS, "custom"]) or suggest(
            name, FUNCTIONS, "the language reference lists them"
        )
        raise ModelError(f"there is no distribution named '{name}'", right.function.span, hint)
    if (
        isinstance(right, Name)
        and right.text in DISTRIBUTIONS
        and right.text[0] == "d"
        and right.text not in outline.data
    ):
        usage = ", ".join(DISTRIBUTIONS[right.text][0].parameters)
        raise ModelError(f"'{right.text}' needs its arguments", right.span, f"write {right.text}({usage})")
    if isinstance(right, Number):
        raise ModelError(f"'{left.span.text}' needs a distribution after '~'", right.span, "for a constant, write '<-'")
    base = _split_indexes(left.arguments[0] if isinstance(left, Call) and left.arguments else left)[0]
    if isinstance(base, Name) and base.text in outline.data:
        hint = f"write {left.span.text} ~ dnorm(mu, sigma) and mu <- {right.span.text}"
        raise ModelError(f"'{base.text}' is data, so it needs a distribution after '~'", right.span, hint)


def _lines(statement: Statement, data: Collection[str]) -> Iterator[Line]:
    call = statement.right
    assert isinstance(call, Call)
    if call.function.text == "custom":
        form, arguments = None, bind(call, ["density"])
    else:
        form, arguments = bind_form(call, DISTRIBUTIONS[call.function.text])
    if statement.truncation and (form is None or form.family.support.rank):
        raise ModelError(f"'{call.function.text}' cannot be truncated", statement.truncation.span)
    base, indexes = _split_indexes(statement.left)
    several = isinstance(base, Call) and base.function.text == "c" and base.arguments
    targets = base.arguments if isinstance(base, Call) and several else (base,)
    if form and form.family.support.rank:
        yield Line(statement, targets, indexes, call, form, arguments)
        return
    for target in targets:
        target, own = _split_indexes(target) if several and not indexes else (target, indexes)
        yield Line(statement, (target,), own, call, form, arguments)


def _place_line(outline: Outline, line: Line) -> None:
    names = [name for name in tree.names(*line.targets) if name.text not in ("pi", "i") or name in line.targets]
    free = [name for name in names if name.text not in outline.definitions and name.text not in outline.data]
    if not names:
        raise ModelError(f"'{line.span.text}' is not a name, so it cannot have a distribution", line.span)
    if not free:
        if line.indexes and not _is_row(line.indexes):
            what = "defined" if names[0].text in outline.definitions else "a column of the data"
            problem = f"'{names[0].text}' is {what}, so it cannot also be a parameter"
            raise ModelError(problem, line.statement.left.span, "rename the parameter or the column")
        outline.lines.append(replace(line, indexes=()))
        return
    if len(free) < len(line.targets) or not all(isinstance(target, Name) for target in line.targets):
        closest = nearest(free[0].text, outline.data)
        if closest or len(line.targets) > 1:
            raise ModelError(
                f"the data has no column '{free[0].text}'", free[0].span, closest and f"did you mean '{closest}'?"
            )
        problem = f"'{free[0].text}' is not in the data, and a parameter cannot be transformed on the left of '~'"
        raise ModelError(problem, line.span, f"for a normal prior on its log, write {free[0].text} ~ dlnorm(0, 1)")
    if line.statement.condition:
        problem = f"the data has no column '{free[0].text}', and a prior cannot have a condition"
        raise ModelError(problem, free[0].span, suggest(free[0].text, outline.data))
    for name in free:
        priors = outline.parameters.setdefault(name.text, [])
        for earlier in priors:
            if not (line.is_element() and earlier.is_element() and line.indexes != earlier.indexes):
                shown = show(line.statement.left) if line.is_element() and len(free) == 1 else name.text
                problem = f"'{shown}' has two priors, here and on line {earlier.span.line}"
                raise ModelError(problem, name.span, "keep one")
        priors.append(line)


def _uses(outline: Outline, name: str) -> list[Name]:
    if definition := outline.definitions.get(name):
        return tree.names(definition.statement.right)
    lines = outline.parameters[name]
    used = tree.names(*(part for line in lines if line.form for part in line.right_side()))
    # The prior of one element may use the elements before it.
    return [other for other in used if other.text != name or not lines[0].is_element()]


def _check_names(outline: Outline) -> None:
    known = {*outline.definitions, *outline.parameters, *outline.data}
    for statement in outline.statements:
        nodes = list(tree.walk(*statement.parts()))
        rows = {id(index) for node in nodes if isinstance(node, Index) for index in node.indexes if _is_row([index])}
        for name in nodes:
            if isinstance(name, Name) and name.text not in known and name.text != "pi" and id(name) not in rows:
                raise _unknown_name(outline, name, known)


def _unknown_name(outline: Outline, name: Name, known: set[str]) -> ModelError:
    text = name.text
    hint = {
        "T": "write TRUE",
        "F": "write FALSE",
        "NA": "drop or model missing values instead",
        "e": "write exp(1)",
    }.get(text)
    outcomes = {name for line in outline.lines for name in line.target_names()}
    # A name that nothing else uses is the likeliest to be the one that was meant.
    closest = nearest(text, known - outline.used - outcomes, 0.65) or nearest(text, known, 0.8)
    if closest in outline.data:
        return ModelError(f"the data has no column '{text}'", name.span, f"did you mean '{closest}'?")
    if closest in (*outline.parameters, *outline.definitions) and closest not in outline.used:
        hint = (
            f"line {outline.mention(closest).span.line} has '{closest}', which nothing uses: is one a slip for the "
            "other?"
        )
    elif closest:
        hint = f"did you mean '{closest}'?"
    columns = (
        f", or add it to the data, which has {listing(outline.data)}" if outline.data else ", or add it to the data"
    )
    hint = hint or f"give it a prior, such as {text} ~ dnorm(0, 1){columns}"
    return ModelError(f"'{text}' has no prior and no definition, and is not in the data", name.span, hint)


def _dependency_order(outline: Outline) -> list[str]:
    done: dict[str, None] = {}
    for root in (*outline.parameters, *outline.definitions):
        path = {} if root in done else {root: iter(_uses(outline, root))}
        while path:
            current = next(reversed(path))
            used = next(path[current], None)
            if used is None:
                done[path.popitem()[0]] = None
            elif used.text in path:
                raise _cycle(outline, list(path)[list(path).index(used.text) :], used)
            elif used.text not in done and (used.text in outline.definitions or used.text in outline.parameters):
                path[used.text] = iter(_uses(outline, used.text))
    return list(done)


def _cycle(outline: Outline, names: list[str], use: Name) -> ModelError:
    if len(names) > 1:
        return ModelError(f"{listing(names)} depend on each other", use.span, "one of them must not use the others")
    hint = "a definition hides the column of its name, so choose a new name" if use.text in outline.data else None
    if use.text in outline.parameters:
        hint = suggest(use.text, outline.data, "if it is an outcome, add it to the data")
    return ModelError(f"'{use.text}' depends on itself", use.span, hint or "give one of the two another name")
