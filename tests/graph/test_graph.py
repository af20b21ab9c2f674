"""Every primitive in NumPy against JAX, every gradient rule against JAX's own differentiation, and the rewrites."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from bayesdsl import switches
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.backends import jax_ops
from bayesdsl.graph.backends.plan import Plan, evaluate
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.node import apply, build, constant, inputs_under, literal, ordered, placeholder
from bayesdsl.graph.op import OPS
from bayesdsl.graph.ops import markov
from bayesdsl.graph.rewrite.rows import row_sources, select_rows
from bayesdsl.graph.substitution import Substitution

DRAWS = 3
# JAX has no second derivatives in the shapes of these, so they are held to differences.
INCOMPLETE = {"gammainc": 2, "gammaincc": 2, "betainc": 3}
BINARY = ["add", "sub", "mul", "div", "pow", "atan2", "max", "min", "lt", "le", "eq"]
SIGNED = ["neg", "square", "exp", "expm1", "abs", "sign", "floor", "sin", "cos", "tan", "tanh", "logistic", "softplus"]
SIGNED += ["ndtr", "log_ndtr"]
INDEX = np.array([2, 0, 2, 3, 2])


@dataclass
class Case:
    """A function of inputs of these shapes, whose elements lie between 0.1 and 0.9."""

    name: str
    function: Callable
    shapes: list[tuple[int, ...]]

    def graph(self):
        nodes = [placeholder(place, shape) for place, shape in enumerate(self.shapes)]
        return nodes, self.function(*nodes)

    def draws(self, count=DRAWS):
        rng = np.random.default_rng(1)
        return {place: rng.uniform(0.1, 0.9, (count, *shape)) for place, shape in enumerate(self.shapes)}


def elementwise(op):
    return lambda *operands: apply(op, *operands)


def triangular(x):
    return x * constant(np.tri(x.shape[-1])) + constant(np.eye(x.shape[-1]))


def solving(transposed):
    return lambda lower, b: arrays.solve(triangular(lower), b, transposed)


def overlapping_slices(x):
    across = arrays.part(x, 0, 3) * arrays.part(x, 1, 4) + arrays.part(x, 0, 3)
    return across * arrays.part(arrays.pick(x, 1, 0), 1, 4) + arrays.sum_over(x)


CASES = [
    *(Case(op, elementwise(op), [(2, 1), (3,)]) for op in BINARY),
    *(Case(op, lambda x, op=op: apply(op, 2.5 * x - 1.25), [(4,)]) for op in SIGNED),
    *(Case(op, elementwise(op), [(4,)]) for op in ["log", "log1p", "sqrt", "lgamma", "ndtri"]),
    Case("lgamma from 0", lambda x: maths.lgamma(maths.exp(x)), [(4,)]),
    Case("lgamma below 0", lambda x: maths.lgamma(x - 3), [(4,)]),
    Case("total softplus", lambda x: build("total softplus", (-9 * x,), None, ()), [(21,)]),
    Case("total softplus, far out", lambda x: build("total softplus", (200 * x,), None, ()), [(21,)]),
    Case("cholesky lower", lambda x: arrays.cholesky(0.1 * (x + arrays.transpose(x)) + constant(np.eye(3))), [(3, 3)]),
    Case("where", lambda test, a, b: maths.where(test < 0.5, a, b), [(2, 3), (3,), ()]),
    Case("scalar spread", lambda a, b: (a + b) * a - a / b, [(), (2, 3)]),
    Case("implicit repeats", lambda a, b, c: arrays.sum_over(a + b + c) * a, [(1,), (2, 1, 3), (4, 1)]),
    Case("sum", lambda x: arrays.sum_over(x, 0, 2), [(2, 3, 2)]),
    Case("sum twice", lambda x, y: arrays.sum_over(arrays.sum_over(x + y, 1)), [(2, 3, 2), (2,)]),
    Case("peak", lambda x: x - arrays.peak(x, 1), [(2, 3)]),
    Case("broadcast", lambda x: arrays.broadcast(x, (2, 3, 4)), [(3, 1)]),
    Case("reshape", lambda x: arrays.reshape(x, (3, 2)), [(2, 3)]),
    Case("transpose", arrays.transpose, [(2, 3)]),
    Case("slice", overlapping_slices, [(2, 4)]),
    Case("concat", lambda a, b: arrays.concat([a, constant(np.ones((2, 1))), b, a]), [(2, 2), (2, 3)]),
    Case("stack", lambda a, b: arrays.stack([a, b, 2], 0), [(3,), ()]),
    Case("cumsum", lambda x: arrays.cumsum(x) * arrays.cumsum(x, backwards=True), [(4,)]),
    Case("cumsum matrix", lambda x: arrays.cumsum(x, 0) * arrays.cumsum(x, 1, backwards=True), [(3, 2)]),
    Case("take", lambda x: arrays.take(x, INDEX), [(4,)]),
    Case("take rows", lambda x: arrays.take(x, np.array([[0, 2], [2, 2]])), [(3, 2)]),
    Case("take one", lambda x: arrays.take(x, np.array(1)), [(3, 2)]),
    Case("scatter", lambda x: arrays.scatter(x, constant(INDEX), 4), [(5, 2)]),
    Case("matmul vector", arrays.matmul, [(2, 3), (3,)]),
    Case("matmul matrix", arrays.matmul, [(2, 3), (3, 4)]),
    Case("matmul column", arrays.matmul, [(3, 1), (1, 2)]),
    Case("matmul row", arrays.matmul, [(1, 3), (3, 1)]),
    Case("matmul data", lambda b: arrays.matmul(constant(np.arange(6).reshape(2, 3) / 6), b), [(3, 2)]),
    Case("matmul large", lambda a, b: arrays.matmul(a, b) / 30, [(30, 30), (30, 30)]),
    Case("cholesky", lambda x: arrays.cholesky(arrays.from_factor(x) + constant(np.eye(3))), [(3, 3)]),
    *(Case(f"solve {n} {flip}", solving(flip), [(n, n), (n, 2)]) for n in (3, 9) for flip in (False, True)),
    *(Case(f"solve a vector {flip}", solving(flip), [(9, 9), (9, 1)]) for flip in (False, True)),
    Case("diagonal", arrays.diagonal, [(3, 3)]),
    Case("permute", lambda x: arrays.permute(x, (2, 0, 1)), [(2, 3, 4)]),
    Case("matmul stacks", arrays.matmul, [(2, 1, 2, 3), (4, 3, 2)]),
    Case("matvec", arrays.matvec, [(2, 1, 2, 3), (4, 3)]),
    Case("cholesky stack", lambda x: arrays.cholesky(arrays.from_factor(x) + constant(np.eye(3))), [(2, 3, 3)]),
    *(
        Case(f"general solve {a}", lambda a, b: arrays.general_solve(a + constant(2 * np.eye(3)), b), [a, b])
        for a, b in [((3, 3), (3, 2)), ((2, 3, 3), (3, 1))]
    ),
    Case("products", lambda x: arrays.cumprod(x) * arrays.add_axis(arrays.product_over(x)), [(2, 5)]),
    *(Case(f"solve stacks {flip}", solving(flip), [(2, 1, 3, 3), (4, 3, 2)]) for flip in (False, True)),
    Case("softmax", maths.softmax, [(2, 3)]),
    Case("matmul long stacks", arrays.matmul, [(2, 9, 9), (2, 9, 9)]),
    Case("cholesky long stack", lambda x: arrays.cholesky(arrays.from_factor(x) + constant(np.eye(9))), [(2, 9, 9)]),
    *(Case(f"solve long stacks {flip}", solving(flip), [(2, 9, 9), (2, 9, 2)]) for flip in (False, True)),
    Case("forward", markov.forward, [(2, 2, 1, 3, 2)]),
    Case("carry", lambda a, b: build("carry", (a, b), False, b.shape), [(2, 2, 1, 3, 2), (2, 1, 3, 2)]),
    Case("logaddexp", maths.logaddexp, [(4,), (4,)]),
]  # fmt: skip
VALUE_ONLY = [
    # These arise only as the two derivatives of lgamma, whose case checks the rule between them.
    *(Case(op, elementwise(op), [(4,)]) for op in ("digamma", "trigamma", "digamma from 0", "trigamma from 0")),
    *(Case(op, elementwise(op), [(2, 1), (3,), ()][:count]) for op, count in INCOMPLETE.items()),
]


def over(cases):
    return pytest.mark.parametrize("case", cases, ids=[case.name for case in cases])


def in_jax(function, *arguments):
    """Compiled once without optimisation, which is several times quicker than running op by op."""
    with jax.enable_x64():
        compiled = jax.jit(function).lower(*arguments).compile({"xla_backend_optimization_level": 0})
        return jax.tree.map(np.asarray, compiled(*arguments))


def test_the_cases_cover_every_primitive():
    used = {node.op for case in CASES + VALUE_ONLY for node in ordered([case.graph()[1]])}
    # A primitive that is defined outside graph/ops has its tests beside its own.
    elsewhere = {
        name
        for name, op in OPS.items()
        if not op.jax.__module__.startswith(("bayesdsl.graph.ops", "bayesdsl.graph.backends.jax_ops"))
    }
    assert used >= set(OPS) - elsewhere and len(elsewhere) < len(OPS) / 2


@over(CASES)
def test_values_and_two_derivatives_agree_with_jax(case):
    nodes, output = case.graph()
    rng, draws, plan = np.random.default_rng(2), case.draws(), Plan([output])
    weights, direction = rng.normal(size=output.shape), [rng.normal(size=shape) for shape in case.shapes]
    # The sine gives a linear operation a second derivative.
    first = gradient(apply("sin", output) * constant(weights), nodes)
    second = gradient(sum(arrays.sum_over(g * constant(v)) for g, v in zip(first, direction, strict=True)), nodes)

    def value(inputs):
        return jax_ops.trace(plan, dict(enumerate(inputs)))[0]

    def by_jax(inputs):
        slopes, curvatures = jax.jvp(jax.grad(lambda x: jnp.sum(jnp.sin(value(x)) * weights)), [inputs], [direction])
        return [value(inputs), *slopes, *curvatures]

    expected = in_jax(jax.vmap(by_jax), list(draws.values()))
    ours = [output, *first, *second]
    one_draw = evaluate(ours, {place: x[:1] for place, x in draws.items()}, 1)
    for batch, single, reference in zip(evaluate(ours, draws, DRAWS), one_draw, expected, strict=True):
        assert_allclose(batch, reference, rtol=1e-8, atol=1e-11)
        assert_allclose(single, reference[:1], rtol=1e-8, atol=1e-11)


@over(VALUE_ONLY)
def test_values_agree_with_jax(case):
    plan, draws = Plan([case.graph()[1]]), case.draws()
    expected = in_jax(jax.vmap(lambda inputs: jax_ops.trace(plan, inputs)), draws)
    assert_allclose(plan.over_draws(draws, DRAWS), expected, rtol=1e-10)


@over(CASES + VALUE_ONLY)
def test_known_inputs_fold_to_the_same_value(case):
    draws = case.draws(1)
    folded = case.function(*(constant(x[0]) for x in draws.values()))
    assert folded.known and folded.shape == case.graph()[1].shape
    assert_allclose(folded.value, evaluate([case.graph()[1]], draws, 1)[0][0], rtol=1e-13)


@over([case for case in CASES if len(case.shapes) > 1])
def test_an_input_without_draws_mixes_with_inputs_that_have_them(case):
    nodes, output = case.graph()
    plan, draws = Plan([output, *gradient(maths.square(output), nodes)]), case.draws()
    for place, x in draws.items():
        repeated = plan.over_draws(draws | {place: x[:1].repeat(DRAWS, 0)}, DRAWS)
        for got, expected in zip(plan.over_draws(draws, DRAWS, {place: x[0]}), repeated, strict=True):
            assert_allclose(got, expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize(
    ("op", "at"),
    [
        *((op, at) for op in ("gammainc", "gammaincc") for at in [(0.2, 0.1), (2.5, 4), (400, 380)]),
        *(("betainc", at) for at in [(0.3, 0.6, 0.2), (2, 3.5, 0.7), (300, 100, 0.73)]),
    ],
)
def test_derivatives_of_the_incomplete_functions(op, at):
    nodes = [placeholder(place, ()) for place in range(len(at))]
    output = apply(op, *nodes)
    first = gradient(output, nodes)
    second = [node for slope in first for node in gradient(slope, nodes)]
    steps = 1e-6 * np.diag(at)
    points = np.array([at, *(at + steps), *(at - steps)])
    values = np.array(evaluate([output, *first, *second], dict(enumerate(points.T)), len(points)))
    by_difference = (values[:, 1 : 1 + len(at)] - values[:, 1 + len(at) :]) / (2 * steps.diagonal())
    assert_allclose(values[1 : 1 + len(at), 0], by_difference[0], rtol=1e-6)
    assert_allclose(values[1 + len(at) :, 0], by_difference[1 : 1 + len(at)].ravel(), rtol=1e-4)


@pytest.mark.parametrize("fused", [False, True])
def test_a_gradient_graph_runs_in_jax(fused):
    effects, slopes = placeholder("effects", (4, 2)), placeholder("slopes", (2,))
    output = maths.softplus(arrays.matmul(arrays.take(effects, INDEX), arrays.cumsum(slopes)))
    plan = Plan(gradient(output, [effects, slopes]))
    inputs = {"effects": np.arange(8.0).reshape(4, 2) / 8, "slopes": np.array([0.5, -1])}
    from_jax = in_jax(lambda x: jax_ops.trace(plan, x, fused), inputs)
    for got, expected in zip(from_jax, plan.over_draws({}, 1, inputs), strict=True):
        assert_allclose(got, expected[0], rtol=1e-12)


def test_gradients_at_a_zero_in_the_data_are_finite():
    b, x = placeholder("b", ()), constant([0, 4])
    slopes = [gradient(output, [b])[0] for output in (maths.power(x, b), maths.sqrt(b * x), maths.power(b * x, b))]
    assert_allclose(np.ravel(evaluate(slopes, {"b": np.ones(1)}, 1)), [4 * np.log(4), 1, 4 * np.log(4) + 4])


def test_an_unused_input_has_a_gradient_of_zeros():
    x, unused = placeholder("x", (2,)), placeholder("unused", (3,))
    assert_array_equal(gradient(maths.exp(x), [unused])[0].value, np.zeros(3))


def test_a_long_sum_does_not_overflow_the_stack():
    x = placeholder("x", ())
    total = sum(x * constant(k) for k in range(3000))
    assert_allclose(np.ravel(evaluate([total, *gradient(total, [x])], {"x": np.array([2.0])}, 1)), [8997000, 4498500])


def test_draws_in_many_chunks_keep_their_order():
    x, draws = placeholder("x", (500,)), np.random.default_rng(3).normal(size=(300, 500))
    assert_allclose(evaluate([arrays.sum_over(maths.square(x))], {"x": draws}, 300)[0], (draws**2).sum(1))


def test_an_index_that_differs_by_draw_gives_nan_when_out_of_range():
    taken = arrays.take(constant([10, 20, 30]), placeholder("index", (2,)))
    assert_array_equal(evaluate([taken], {"index": np.array([[2, 0], [3, -1]])}, 2)[0], [[30, 10], [np.nan, np.nan]])


def test_one_matrix_that_is_not_positive_definite_spoils_only_its_own_draw():
    matrices = np.array([np.eye(2), [[1, 2], [2, 1]], 4 * np.eye(2)])
    (factors,) = evaluate([arrays.cholesky(placeholder("x", (2, 2)))], {"x": matrices}, 3)
    assert_array_equal(factors, [np.eye(2), np.full((2, 2), np.nan), 2 * np.eye(2)])


def test_comparing_a_missing_value_gives_a_missing_value():
    assert_array_equal(maths.where(constant([np.nan, 0, 2]) > 1, 5, 6).value, [np.nan, 6, 5])


def test_only_literals_simplify_an_expression():
    x = placeholder("x", ())
    assert x * literal(1) + literal(0) is x
    assert (x * constant(1)).op == "mul" and (x + constant(0)).op == "add"


def test_plans_that_differ_only_in_their_data_share_a_key():
    def plan(data, power):
        return Plan([power * placeholder("b", ()) * constant(data)])

    assert plan([1, 2], 2).key == plan([5, 7], 2).key
    assert plan([1, 2], 2).key not in (plan([1, 2], 3).key, plan([1, 2, 3], 2).key)
    inputs = {"b": np.array([3.0]), 0: np.array([[5.0, 7]])}
    assert_array_equal(evaluate(plan([1, 2], 2).abstract(), inputs, 1)[0], [[30, 42]])


@pytest.mark.parametrize("outer", [maths.log, maths.log1m, maths.complement, maths.logit])
@pytest.mark.parametrize("inner", [maths.logistic, elementwise("ndtr"), lambda x: -maths.expm1(-maths.exp(x))])
def test_cancelling_a_link_keeps_the_value(outer, inner):
    x = placeholder("x", ())
    with switches.disabled("fuse_links"):
        plain = outer(inner(x))
    assert_allclose(*evaluate([outer(inner(x)), plain], {"x": np.linspace(-3, 2, 11)}, 11), rtol=1e-11, atol=1e-14)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: 2 * maths.logistic(x) + 1, (1, 3)),
        (lambda x: maths.exp(x) / maths.square(x), (0, np.inf)),
        (lambda x: -maths.expm1(-maths.exp(x)), (0, 1)),
        (lambda x: -maths.expm1(-x), (-np.inf, np.inf)),
        (lambda x: maths.exp(x) * constant([-1, 1]), (-np.inf, np.inf)),
        (lambda x: arrays.concat([maths.logistic(x), constant([-2])]), (-2, 1)),
    ],
)
def test_value_range(function, expected):
    assert maths.value_range(function(placeholder("x", (2,)))) == expected


ROWS = np.array([4, 1, 1])
COLUMN, DESIGN = np.linspace(-1, 1, 5), np.arange(25).reshape(5, 5) / 25
# The sizes are all 5, so that an axis mistaken for the rows would still fit.
BY_ROW = [
    Case("linear", lambda a, b: maths.exp(a + b * constant(COLUMN)), [(), (1,)]),
    Case("indexed", lambda a: arrays.take(a, INDEX) * constant(COLUMN), [(5,)]),
    Case("one row of a matrix", lambda a: arrays.take(a, np.array(2)) * constant(COLUMN), [(5, 5)]),
    Case("design", lambda b: arrays.matmul(constant(DESIGN), b), [(5,)]),
    Case("vector along columns", lambda b: arrays.sum_over(constant(DESIGN) * b, 1), [(5,)]),
    Case("sum down the rows", lambda b: arrays.sum_over(constant(DESIGN) * b, 0), [(5,)]),
    Case("softmax", lambda a: maths.softmax(arrays.stack([a * constant(COLUMN), a, 0])), [()]),
    Case("cumsum", lambda x: arrays.cumsum(x, 0) + arrays.cumsum(x, 1), [(5, 5)]),
    Case("slices", lambda x: arrays.pick(x, 1) + arrays.pick(x, 2, 0), [(5, 5)]),
    Case("broadcast", lambda x: arrays.broadcast(x, (5, 5)) + arrays.broadcast(arrays.add_axis(x), (5, 5)), [(5,)]),
    Case("transpose", lambda x: arrays.transpose(x) - x, [(5, 5)]),
    Case("permuted", lambda x: arrays.transpose(x) - arrays.permute(x, (1, 0, 2)), [(5, 5, 5)]),
    Case("stacks", lambda x, a: arrays.solve(triangular(x), arrays.matmul(a, x), True), [(5, 5, 5), (5, 5)]),
    Case("appended", lambda a, b: arrays.concat([a, b]), [(2,), (3,)]),
    Case("centred", lambda x: x - arrays.sum_over(x) / 5, [(5,)]),
]


@over(BY_ROW)
def test_select_rows(case):
    output = case.graph()[1]
    whole, chosen = evaluate([output, *select_rows([output], ROWS)], case.draws(), DRAWS)
    assert_allclose(chosen, whole[:, ROWS], rtol=1e-14)


def test_select_rows_computes_no_other_row():
    column, index = constant(COLUMN), constant(INDEX)
    output = maths.exp(arrays.take(placeholder("a", (4,)), index) + placeholder("b", ()) * column)
    assert set(row_sources([output])) == {column, index}
    assert not any(node.shape == (5,) for node in ordered(select_rows([output], ROWS)))


@over(CASES)
def test_substituting_values_folds_the_graph(case):
    (nodes, output), draws = case.graph(), case.draws(1)
    folded = Substitution({node: constant(draws[node.attr][0]) for node in nodes})(output)
    assert_allclose(folded.value, evaluate([output], draws, 1)[0][0], rtol=1e-13)


def test_substitution_keeps_what_is_shared_and_what_is_untouched():
    x, y, z = (placeholder(name, ()) for name in "xyz")
    shared, untouched = maths.exp(x), maths.square(y)
    rewrite = Substitution({x: z})
    first, second = rewrite(shared + untouched), rewrite(shared * y)
    assert first.inputs[0] is second.inputs[0] and first.inputs[1] is untouched
    assert inputs_under([first]) == [z, y]
    assert rewrite(y) is y and rewrite(x) is z


def test_substitution_does_not_look_inside_a_replacement():
    x = placeholder("x", ())
    assert evaluate([Substitution({x: x + 1})(2 * x)], {"x": np.array([3.0])}, 1)[0] == 8


def test_substitution_simplifies_again():
    x, first, second = placeholder("x", (3,)), placeholder("first", (1,)), placeholder("second", (2,))
    assert Substitution({x: arrays.concat([first, second])})(arrays.part(x, 1, 3)) is second
    assert Substitution({second: maths.exp(arrays.part(x, 0, 2))})(maths.log(second)).op == "slice"


def test_log_rising_is_computed_once_for_each_count():
    a, counts = placeholder("a", ()), np.random.default_rng(0).poisson(3, 500)
    output = maths.log_rising(a, constant(counts))
    assert [node.op for node in ordered([output]) if node.size > 16] == ["constant", "take"]
    value, slope = evaluate([output, *gradient(output, [a])], {"a": np.array([0.7])}, 1)
    assert_allclose(value[0], special.gammaln(0.7 + counts) - special.gammaln(0.7), atol=1e-13)
    assert_allclose(slope[0], np.sum(special.digamma(0.7 + counts) - special.digamma(0.7)))


@pytest.mark.parametrize("counts", [[0, 1, 2, 7, 7], [0, 3, 500], [0.5, 2], [0]], ids=str)
def test_log_rising_is_right_for_few_factors_and_for_many(counts):
    a, given = placeholder("a", ()), np.array([1e-9, 0.7, 1e9])
    value = evaluate([maths.log_rising(a, constant(counts))], {"a": given}, 3)[0]
    assert_allclose(value[:2], special.gammaln(given[:2, None] + counts) - special.gammaln(given[:2, None]), atol=1e-12)
    assert_allclose(value[2], np.log(1e9) * np.array(counts), atol=1e-3)


def test_logaddexp_shares_its_slope_at_a_tie():
    a, b = placeholder("a", ()), placeholder("b", ())
    slopes = evaluate(gradient(maths.logaddexp(a, b), [a, b]), {"a": np.ones(1), "b": np.ones(1)}, 1)
    assert_allclose(slopes, 0.5)
