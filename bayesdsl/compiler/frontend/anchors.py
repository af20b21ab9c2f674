"""Starts of sequences that are rewritten into plainer lines."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from bayesdsl.compiler.frontend.calls import call_to, is_distribution
from bayesdsl.compiler.library.reductions import REDUCTIONS
from bayesdsl.distributions.family import Domain
from bayesdsl.distributions.table import DISTRIBUTIONS
from bayesdsl.syntax import tree
from bayesdsl.syntax.tree import Call, Expression, Index, Name, Number, Operation, Statement

_MOST_STARTS = 400


def with_single_starts(statements: Sequence[Statement], definitions: Collection[str]) -> list[Statement]:
    """A line for each step, where a definition starts as in z[1:4] ~ dnorm(0, 1) or z[1:4] <- y[1:4]."""
    found = []
    for statement in statements:
        left, steps = statement.left, _steps(statement.left)
        differs = is_distribution(statement.right) or any(map(_steps, tree.walk(statement.right)))
        if not (
            differs
            and steps
            and isinstance(left, Index)
            and isinstance(left.base, Name)
            and left.base.text in definitions
        ):
            found.append(statement)
            continue
        for place in range(len(steps)):

            def single(node: Expression, place: int = place, count: int = len(steps)) -> Expression | None:
                if isinstance(node, Call) and node.function.text in REDUCTIONS:
                    return node
                if isinstance(node, Index) and len(own := _steps(node)) == count:
                    return replace(node, indexes=(*node.indexes[:-1], Number(float(own[place]), node.span)))
                return None

            found.append(
                replace(statement, left=tree.rewritten(left, single), right=tree.rewritten(statement.right, single))
            )
    return found


def _steps(node: Expression) -> range:
    match node:
        case Index(Name(), (*_, Operation((":",), (Number(low), Number(high))))) if high - low < _MOST_STARTS:
            return range(int(low), int(high) + 1) if low.is_integer() and high.is_integer() else range(0)
    return range(0)


def with_anchors(statements: Sequence[Statement], times: Mapping[str, str], data: Collection[str]) -> list[Statement]:
    """For a hidden sequence with a known start, as in x[1] <- 0 beside x[t] ~ dnorm(x[t - 1], q).

    `times` has the time of each name that is looked back at.
    """
    replaced: dict[int, list[Statement]] = {}
    taken = {*data, *(name.text for statement in statements for name in tree.names(*statement.parts()))}
    for name in times.keys() - set(data):
        lines = [(x, x.left) for x in statements if isinstance(x.left, Index) and _is_name(x.left.base, name)]
        fixed = [(line, left) for line, left in lines if not is_distribution(line.right)]
        rules = [(line, left) for line, left in lines if _is_name(left.indexes[-1], times[name])]
        if len(rules) != 1 or not fixed or any(isinstance(left.indexes[-1], Name) for _, left in fixed):
            continue
        rule, every_step = rules[0]
        if not (isinstance(rule.right, Call) and (forms := DISTRIBUTIONS.get(rule.right.function.text))):
            continue
        if forms[0].family.support.whole:
            for line, _ in fixed:
                certain = call_to("discrete_range", line.right.span, line.right, line.right)
                replaced[id(line)] = [replace(line, operator="~", right=certain)]
        elif (drawn := f"{name}_drawn") not in taken:
            for line, left in lines:
                own = replace(left, base=Name(drawn, left.base.span))
                idle = replace(rule, left=own, right=_idle_prior(forms[0].family.support, left), span=line.span)
                replaced[id(line)] = [replace(line, left=own)] if is_distribution(line.right) else [line, idle]
            own = replace(every_step, base=Name(drawn, every_step.base.span))
            replaced[id(rule)].append(Statement(every_step, "<-", own, rule.span, "transpars"))
    return [own for statement in statements for own in replaced.get(id(statement), [statement])]


def _is_name(node: Expression | None, text: str) -> bool:
    return isinstance(node, Name) and node.text == text


def _idle_prior(support: Domain, at: Index) -> Call:
    """For a step whose drawn value nothing reads."""
    if support.lower is None:
        return call_to("dnorm", at.span, 0, 1)
    return call_to("dlnorm", at.span, 0, 1) if support.upper is None else call_to("dbeta", at.span, 2, 2)
