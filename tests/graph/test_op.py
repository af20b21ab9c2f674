"""The table of primitives."""

import subprocess
import sys

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesdsl.graph import arrays
from bayesdsl.graph.backends import jax_ops
from bayesdsl.graph.backends.plan import Plan
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.lazy import lax
from bayesdsl.graph.node import build, constant, placeholder
from bayesdsl.graph.op import OPS, Op, define


def test_one_entry_is_all_that_a_new_primitive_needs():
    def reverse(x):
        return build("reverse", (x,), 0, x.shape)

    define(Op("reverse", lambda a, x: np.flip(x, a), lambda a, x: lax.rev(x, [a]), [lambda g, *_: reverse(g)]))
    try:
        x, at = placeholder("x", (3,)), {"x": np.array([1.0, 2, 4])}
        total = arrays.sum_over(reverse(x) * reverse(constant([100, 10, 1])))
        plan = Plan([total, *gradient(total, [x])])
        with jax.enable_x64():
            traced = jax_ops.trace(plan, at)
        for value, slope in (traced, [output[0] for output in plan.over_draws({}, 1, at)]):
            assert_allclose([value, *slope], [124, 100, 10, 1])
    finally:
        del OPS["reverse"]


def test_a_name_has_one_entry():
    with pytest.raises(ValueError, match="already"):
        define(Op("add", np.add, lax.add))


def test_the_table_imports_neither_jax_nor_scipy():
    script = "import sys, bayesdsl.graph.backends.plan; print({'jax', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
