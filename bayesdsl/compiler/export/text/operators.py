"""Stan's form of each operator that works element by element, by the operator's name."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace

from bayesdsl.compiler.export.text.code import Code, as_real, call, choose, infix, require_scalars, truth

Translation = Callable[..., Code]


def _function(name: str) -> Translation:
    return functools.partial(call, name)


def _of_numbers(translate: Translation) -> Translation:
    """For what Stan does not vectorise."""

    def checked(*args: Code) -> Code:
        require_scalars(*args)
        return translate(*args)

    return checked


def _folded(translate: Translation) -> Translation:
    return lambda *args: functools.reduce(translate, args)


def _test(sign: str, operand: Translation = lambda x: x) -> Translation:
    return lambda a, b: infix(operand(a), sign, operand(b))


def _times(a: Code, b: Code) -> Code:
    return (as_real(a) if a.is_int and b.is_int else a) * b


def _rounded(x: Code, digits: Code | None = None) -> Code:
    """Stan takes a half away from 0, and R to the even side."""
    if digits is not None:
        return _rounded(x * (unit := call("pow", 10, digits))) / unit
    return choose(infix(x - call("floor", x), "==", 0.5), call("round", x / 2) * 2, call("round", x))


_SAME_NAME = """
    acos asin atan atan2 cos digamma exp expm1 floor inv_cloglog inv_logit lbeta lchoose lgamma log10 log1m
    log1m_exp log1m_inv_logit log1p log2 log_diff_exp log_inv_logit logit pow sin sqrt square tan tanh trigamma
"""
_OTHER_NAME = {
    "inv_log": "exp", "inv_probit": "Phi", "probit": "inv_Phi", "qnorm": "inv_Phi", "ceiling": "ceil",
    "as.integer": "trunc", "exp2": "exp2",
}  # fmt: skip

ELEMENTWISE: dict[str, Translation] = {
    **{name: _function(name) for name in _SAME_NAME.split()},
    **{name: _function(own) for name, own in _OTHER_NAME.items()},
    **{sign: _test(sign) for sign in ("<", "<=", ">", ">=", "==", "!=")},
    **dict.fromkeys(("+", "psum", "sum_of_terms"), _folded(Code.__add__)),
    **dict.fromkeys(("*", "pprod"), _folded(_times)),
    "-": Code.__sub__,
    "/": Code.__truediv__,
    "^": Code.__pow__,
    "negate": Code.__neg__,
    "abs": lambda x: replace(call("abs", x), is_int=x.is_int),
    "plus": lambda x: x,
    "%/%": lambda a, b: call("floor", a / b),
    "%%": lambda a, b: a - b * call("floor", a / b),
    "&": _test("&&", truth),
    "|": _test("||", truth),
    "!": lambda x: infix(x, "==", 0),
    "truth": lambda x: x if x.is_test else infix(x, "!=", 0),
    "ifelse": lambda test, yes, no: choose(truth(test), yes, no),
    "pmin": _folded(_function("fmin")),
    "pmax": _folded(_function("fmax")),
    "log": lambda x, base=None: call("log", x) / call("log", base) if base else call("log", x),
    "exp": lambda x, base=None: base**x if base else call("exp", x),
    "exp10": lambda x: call("pow", 10, x),
    "lfactorial": lambda x: call("lgamma", x + 1),
    "cloglog": lambda p: call("log", -call("log1m", p)),
    "log_mix": _of_numbers(_function("log_mix")),
    "log_add_exp": _of_numbers(_folded(_function("log_sum_exp"))),
    "round": _rounded,
    "not_negative": lambda x: choose(infix(x, "<", 0), float("nan"), x),
}

# The same for the primitives of a graph, which is the form in which a user's own density is kept.
PRIMITIVES: dict[str, Translation] = {
    **ELEMENTWISE,
    **{
        primitive: ELEMENTWISE[name]
        for primitive, name in {
            "add": "+", "sub": "-", "mul": "*", "div": "/", "neg": "negate", "pow": "^", "max": "pmax", "min": "pmin",
            "logistic": "inv_logit", "lt": "<", "le": "<=", "eq": "==", "where": "ifelse", "ndtr": "inv_probit",
            "ndtri": "probit", "lgamma from 0": "lgamma", "finite or impossible": "plus",
        }.items()
    },
    "softplus": _function("log1p_exp"),
    "log_ndtr": lambda x: Code(f"std_normal_lcdf({x})"),
    "gammainc": _function("gamma_p"),
    "gammaincc": _function("gamma_q"),
    "betainc": _function("inc_beta"),
}  # fmt: skip
