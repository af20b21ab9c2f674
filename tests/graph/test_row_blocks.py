import numpy as np
from numpy.testing import assert_allclose

from bayesdsl.graph import arrays, maths
from bayesdsl.graph.backends.plan import evaluate
from bayesdsl.graph.node import constant, placeholder
from bayesdsl.graph.rewrite.rows import in_row_blocks


def test_blocks_of_rows_give_the_values_of_the_whole():
    rng, count = np.random.default_rng(0), 3000
    a, z, b = placeholder("a", (4,)), placeholder("z", (50,)), placeholder("b", ())
    draws = {node.attr: rng.normal(size=(count, *node.shape)) for node in (a, z, b)}
    mean = arrays.take(maths.exp(a), rng.integers(4, size=50)) + arrays.cumsum(z) + b * constant(rng.normal(size=50))
    roots = [maths.softmax(arrays.stack([mean, z, b])), arrays.broadcast(b, (50,)), constant(np.arange(50))]
    blocks = list(in_row_blocks(roots, rows := rng.permutation(50)[:47], draws, count))
    assert len(blocks) > 2 and list(np.concatenate([block for block, _ in blocks])) == list(rows)
    for place, whole in enumerate(evaluate(roots, draws, count)):
        assert_allclose(np.concatenate([values[place] for _, values in blocks]), np.moveaxis(whole, 0, -1)[rows])
