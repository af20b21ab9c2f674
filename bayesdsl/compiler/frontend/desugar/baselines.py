"""The pass that gives each dcox( ) its baseline, with lines for the priors of its parameters.

The baseline is that of a row with average predictors. So its prior cannot depend on where a predictor has its 0.
"""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import TypeGuard

from bayesdsl.compiler.frontend.calls import (
    COMPOUNDS,
    UserDefinedName,
    call_to,
    is_distribution,
    match_arguments,
    match_modifiers,
)
from bayesdsl.compiler.library.functions import FUNCTIONS
from bayesdsl.compiler.messages import of_families as say
from bayesdsl.compiler.messages import of_modifiers, of_values
from bayesdsl.distributions.table import DISTRIBUTIONS
from bayesdsl.graph.node import ordered
from bayesdsl.syntax import tree
from bayesdsl.syntax.printer import show
from bayesdsl.syntax.tree import Call, Declaration, Expression, Index, Name, Number, Operation, Statement, Text, Unary

# The sds of the baseline's log over the data's crude hazard, and of its change from one knot to the next.
_LEVEL_SD, _STEP_SD = 3, 1.25
_SUMS = ("dot_product", "sum")


def _calls(node: Expression, *functions: str) -> TypeGuard[Call]:
    """A distribution that the model defines may have the same name."""
    return (
        isinstance(node, Call)
        and node.function.text in functions
        and not isinstance(node.function.text, UserDefinedName)
    )


def _mentions(*roots: Expression) -> list[Call]:
    functions = ("dcox", "pcox", *(f"dcox{suffix}" for suffix in tree.DENSITY_SUFFIXES))
    return [x for x in tree.walk(*roots) if _calls(x, *functions)]


def _stem(left: Expression, taken: Collection[str]) -> str:
    """The start of the names of a baseline's parameters, which is numbered if they are taken."""
    plain = re.sub(r"\W+", "_", "_".join(["baseline", *(name.text for name in tree.names(left)[:1])]))
    stems = itertools.chain([plain], (f"{plain}_{n}" for n in itertools.count(2)))
    return next(x for x in stems if f"{x}_level" not in taken and f"{x}_steps" not in taken)


def with_baselines(statements: Sequence[Statement], data: Collection[str]) -> Sequence[Statement]:
    """Writes out each dcox( ) with its baseline, and adds the lines for the baseline's priors."""
    if not any(_mentions(*statement.parts()) for statement in statements):
        return statements
    names, added, sizes = _Names(statements, data), list[Statement](), dict[str, Declaration]()

    def expanded(call: Expression, line: Statement) -> Expression:
        if isinstance(call, Call) and call.function.text in COMPOUNDS:
            return replace(call, arguments=tuple(expanded(part, line) for part in call.arguments))
        if not _calls(call, "dcox"):
            return call
        (eta, *count), span = match_arguments(call, ["eta", "k"], required=1).values(), call.span
        if names.parameters(line.left) or (isinstance(line.left, Call) and line.left.function.text == "c"):
            raise say.baseline_needs_times(line.left.span)
        stem = _stem(line.left, {*sizes, *data, *names.definitions})
        level, steps, record = Name(f"{stem}_level", span), Name(f"{stem}_steps", span), _record(line, names)
        size, knots, readings = (
            call_to(f"(baseline {x})", span, Text(stem, span), *record, *count)
            for x in ("intervals", "knots", "readings")
        )
        sizes[steps.text] = Declaration("vector", (size,), span)
        laws = {level: call_to("dnorm", span, 0, _LEVEL_SD), steps: call_to("dnorm", span, 0, _STEP_SD)}
        added.extend(Statement(name, "~", law, span) for name, law in laws.items() if name.text not in names.priors)
        if centre := _Centre(names, stem, record[0]).of(eta):
            eta = Operation(("-",), (eta, centre), eta.span)
        arguments = (eta, call_to("(baseline heights)", span, level, steps), knots, readings)
        return replace(call, arguments=arguments, keywords=(None,) * len(arguments))

    rewritten = []
    for line in statements:
        count = len(sizes)
        rewritten.append(replace(line, right=expanded(line.right, line)) if line.operator == "~" else line)
        if len(mentions := _mentions(*line.parts())) > len(sizes) - count:
            raise say.cox_out_of_place(mentions[-1].span)
    # A line of the user's own may replace the prior of the steps, and need not know how many they are.
    return [
        replace(x, declaration=sizes[x.left.text]) if isinstance(x.left, Name) and x.left.text in sizes else x
        for x in (*rewritten, *added)
    ]


def _record(line: Statement, names: _Names) -> list[Expression]:
    """Each row's weight, time and entry, and the three arguments of censored( ). They are 0 in the other rows."""
    time, span, given = line.left, line.left.span, match_modifiers(line.modifiers)
    for name in (name for name, x in given.items() if names.parameters(x)):
        raise of_modifiers.modifier_of_unknown(name, given[name].span)
    if line.condition and names.parameters(line.condition):
        raise of_values.condition_on_unknown(line.condition.span)
    is_out: Expression = call_to("is.na", span, time)
    if line.condition:
        is_out = Operation(("|",), (is_out, Unary("!", line.condition, line.condition.span)), span)
    zero, upper, entry = Number(0, span), given.get("upper"), line.truncation and line.truncation.lower
    columns = [given.get("weights", Number(1, span)), time, entry if entry and not names.parameters(entry) else zero]
    right, top = given.get("right", zero), upper or zero
    if upper:
        # A summary takes only finite numbers, so an interval with no end is passed as right censoring.
        is_blank, is_open = call_to("is.na", span, upper), Operation(("==",), (upper, Number(math.inf, span)), span)
        right = call_to("ifelse", span, is_blank, right, call_to("ifelse", span, is_open, 1, right))
        top = call_to("ifelse", span, is_blank, 0, call_to("ifelse", span, is_open, 0, upper))
    columns += [right, given.get("left", zero), top]
    return [call_to("ifelse", x.span, is_out, 0, x) for x in columns]


def _without_row(node: Expression) -> Expression:
    return node.base if isinstance(node, Index) and node.indexes == (Name("i", node.span),) else node


class _Names:
    """What the text says of each name, before any is resolved."""

    def __init__(self, statements: Sequence[Statement], data: Collection[str]) -> None:
        self.definitions: dict[str, Statement] = {}
        self.priors: dict[str, Statement] = {}
        for line in statements:
            left = line.left.base if isinstance(line.left, Index) else line.left
            if not (line.operator == "~" and is_distribution(line.right)):
                self.definitions |= {name.text: line for name in tree.names(left)[:1]}
            else:
                self.priors |= {name.text: line for name in tree.names(left) if name.text not in data}
        # Data that is defined may have a line of its unknowns, and a parameter may have fixed elements.
        whole = {name for name, line in self.definitions.items() if not isinstance(_without_row(line.left), Index)}
        self.priors = {name: line for name, line in self.priors.items() if name not in whole}
        self.definitions = {name: line for name, line in self.definitions.items() if name not in self.priors}

    def _sources(self, node: Expression) -> list[str]:
        def uses(name: str) -> list[str]:
            return [x.text for x in tree.names(self.definitions[name].right)] if name in self.definitions else []

        return [name for name in ordered([x.text for x in tree.names(node)], uses) if name not in self.definitions]

    def parameters(self, node: Expression) -> list[str]:
        return [name for name in self._sources(node) if name in self.priors]

    def has_data(self, node: Expression) -> bool:
        return any(name not in self.priors for name in self._sources(node))

    def is_slope(self, node: Expression) -> bool:
        """Whether it is data times one continuous parameter with a fixed prior, as b[sex]*age is."""
        unknowns, factors = self.parameters(node), node.operands if isinstance(node, Operation) else ()
        if len(unknowns) != 1 or not any(self.has_data(x) and not self.parameters(x) for x in factors):
            return False
        law = self.priors[unknowns[0]].right
        forms = DISTRIBUTIONS.get(law.function.text) if isinstance(law, Call) and not tree.names(law) else None
        return bool(forms and not forms[0].family.support.whole)

    def may_be_far_from_zero(self, node: Expression) -> bool:
        """Whether it is a formula of continuous parameters, and no mere multiple of effects whose mean is 0."""
        laws, located = [self.priors[name] for name in self.parameters(node)], list[bool]()
        for line in laws:
            forms = DISTRIBUTIONS.get(line.right.function.text) if isinstance(line.right, Call) else None
            if not forms or forms[0].family.support.whole:
                return False
            if line.declaration or isinstance(line.left, Index) or forms[0].family.support.rank:
                first = tree.children(line.right)[0] if forms[0].family.location_scale else Number(0, node.span)
                located.append(not (isinstance(first, Number) and first.value == 0))
        return bool(laws) and self._is_formula(node) and (not located or any(located))

    def _is_formula(self, node: Expression) -> bool:
        if isinstance(node, Call):
            function = FUNCTIONS.get(node.function.text)
            return node.function.text in _SUMS or bool(function and function.elementwise)
        if isinstance(node, Index):
            return isinstance(node.base, Name) and node.base.text in self.definitions
        return isinstance(node, Operation | Unary)

    def body(self, node: Expression) -> Expression | None:
        """What the node stands for, if it is a plain definition."""
        name = _without_row(node)
        line = self.definitions.get(name.text) if isinstance(name, Name) else None
        return line.right if line and _without_row(line.left) == name else None


@dataclass(frozen=True)
class _Centre:
    """A linear model at the means of its data. A term that is not linear in its data is averaged over the rows instead.

    It leaves out frailties and smooths, which are near 0 as they are, and whose mean would tie all the groups together.
    """

    names: _Names
    stem: str
    weight: Expression
    # The definitions that are being written out, so that a cycle is left for a later pass to report.
    within: tuple[Expression, ...] = ()

    def of(self, node: Expression, is_factor: bool = False, is_slope: bool = False) -> Expression | None:
        span, unknowns = node.span, self.names.parameters(node)
        if unknowns and (body := self.names.body(node)) and self.names.has_data(node):
            inner = replace(self, within=(*self.within, node))
            return None if node in self.within else inner.of(body, is_factor, is_slope)
        if unknowns and isinstance(node, Operation) and node.operators[0] in "+-":
            pairs = zip(("+", *node.operators), node.operands, strict=True)
            terms = [(sign, term) for sign, x in pairs if (term := self.of(x, is_factor, is_slope))]
            signs, operands = tuple(sign for sign, _ in terms), tuple(term for _, term in terms)
            return Operation(signs, (Number(0, span), *operands), span) if terms else None
        if not is_factor:
            if term := self.of(node, True, self.names.is_slope(node)):
                return call_to("(single)", span, term)
            is_far = self.names.may_be_far_from_zero(node)
            return call_to("(fitted mean)", span, Text(self.stem, span), self.weight, node) if is_far else None
        if not self.names.has_data(node):
            return node
        if not unknowns:
            return call_to("(typical)", span, Text(f"{self.stem}: {show(node)}", span), self.weight, node)
        if isinstance(node, Index) and is_slope and len(node.indexes) == 1 and node.base == Name(unknowns[0], span):
            return call_to("mean", span, node.base)
        return self._product(node, is_slope)

    def _product(self, node: Expression, is_slope: bool) -> Expression | None:
        if isinstance(node, Operation) and set(node.operators) <= {"*", ".*", "%*%", "/"}:
            pairs = list(zip(("*", *node.operators), node.operands, strict=True))
            if any(sign == "/" and self.names.parameters(x) and self.names.has_data(x) for sign, x in pairs):
                return None
            # The mean of a divisor may be 0, so that of its reciprocal is taken.
            factors = [Operation(("/",), (Number(1, x.span), x), x.span) if sign == "/" else x for sign, x in pairs]
            node = Operation(tuple(sign.replace("/", "*") for sign in node.operators), tuple(factors), node.span)
        elif not (
            (isinstance(node, Unary) and node.operator != "!")
            or (isinstance(node, Call) and node.function.text in _SUMS)
        ):
            return None
        parts = {id(x): self.of(x, True, is_slope) for x in tree.children(node)}
        return tree.rewritten(node, lambda x: parts.get(id(x))) if all(parts.values()) else None
