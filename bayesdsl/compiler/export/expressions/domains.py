"""Which arguments are sure to be valid, and the tests for the others.

Stan's own distributions check their arguments by raising an error, which rejects the whole point. That is right for
a statement. But in a sum it must exclude one term only, and a function that the program defines checks nothing.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.export.text.code import Code, call, infix
from bayesdsl.compiler.export.writer import Writer
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.nodes import Apply, Gather, Ref, Unknown
from bayesdsl.distributions.family import OPEN_UNIT, POSITIVE, Domain


def _spanned(least: float, greatest: float, domain: Domain) -> bool:
    """Whether the values strictly between two ends are all in the domain."""
    return least >= (-math.inf if domain.lower is None else domain.lower) and greatest <= (domain.upper or math.inf)


def _of_parameter(w: Writer, unknown: Unknown, domain: Domain) -> bool:
    variable = w.binder.variable_of[unknown]
    if variable.structure == "simplex":
        return _spanned(0, 1, domain)
    ends = zip(variable.distribution.range(), (-math.inf, math.inf), strict=True)
    least, greatest = (end.value if end is not None and end.known else far for end, far in ends)
    return _spanned(np.min(least), np.max(greatest), domain)


def is_within(w: Writer, x: Expr, domain: Domain) -> bool:
    """Whether it is sure to be within a domain that is from 0, or from 0 to 1."""
    x = w.model.behind(x)
    if (values := w.known(x)) is not None:
        return bool(domain.admits(values[~np.isnan(values)]).all())
    if isinstance(x, Ref) and x.name in w.ranges:
        return bool(domain.admits(np.array(w.ranges[x.name])).all())
    if isinstance(x, Ref):
        return isinstance(body := w.model.sites[x.name].body, Unknown) and _of_parameter(w, body, domain)
    if isinstance(x, Gather):
        return is_within(w, x.args[0], domain)
    if not isinstance(x, Apply):
        return False
    if link := x.operator.link:
        return _spanned(0, 1 if link == "probability" else math.inf, domain)
    name = x.operator.name
    keeping = ("*", "+", "/", "sqrt") if domain.upper is None else ("*",)
    if name == "-" and np.array_equal(w.known(x.args[0]), 1):  # type: ignore[arg-type]
        return is_within(w, x.args[1], replace(domain, upper=1))
    operands = x.args[1:] if name == "ifelse" else x.args if name in keeping or x.operator.copies else ()
    return bool(operands) and all(is_within(w, operand, domain) for operand in operands)


def is_interior(w: Writer, x: Expr, domain: Domain) -> bool:
    """Whether an argument never lies on an end of its domain, or is data, which has no gradient."""
    return domain.lower is None or w.known(x) is not None or is_within(w, x, OPEN_UNIT if domain.upper else POSITIVE)


def failures(w: Writer, x: Expr, domain: Domain, code: Code) -> list[Code]:
    """The tests that an argument is outside its domain. Data has been checked already."""
    if domain.lower is None or w.known(x) is not None or is_within(w, x, domain):
        return []
    least, greatest = (call(name, code, rank=0) if domain.rank else code for name in ("min", "max"))
    tests = [infix(least, "<" if domain.closed else "<=", domain.lower)]
    return tests if domain.upper is None else [*tests, infix(greatest, ">" if domain.closed else ">=", domain.upper)]


def is_factor(w: Writer, x: Expr) -> bool:
    """Whether it is sure to be lower triangular, with a positive diagonal."""
    x = w.model.behind(x)
    if isinstance(x, Ref):
        return getattr(w.model.sites[x.name].body, "structure", None) == "cholesky_factor_corr"
    if isinstance(x, Apply) and x.operator.name == "diag_pre_multiply":
        return is_within(w, x.args[0], POSITIVE) and is_factor(w, x.args[1])
    return isinstance(x, Apply) and x.operator.name in ("cholesky_decompose", "gp_factor")
