"""A few correlated effects for each group, sampled as standard scores under their exact conditional Gaussian.

A group's effects are mu + A s, for standard normal s. With evidence of precision P and shift h, s has the precision
I + t(A) P A. That small matrix is factorised for all the groups at once, so each entry is a vector over the groups.
"""

from collections.abc import Iterable, Sequence

from bayesdsl.graph import maths
from bayesdsl.graph.node import Node, literal

# With more effects than this, the graph of the factorisation costs more than it saves.
MOST_JOINTLY = 3
Matrix = Sequence[Sequence[Node]]


def _dot(first: Iterable[Node], second: Iterable[Node]) -> Node:
    pairs = zip(first, second, strict=False)
    return sum((a * b for a, b in pairs if not (a.is_literal(0) or b.is_literal(0))), literal(0))


def jointly(
    free: Sequence[Node], mu: Sequence[Node], factor: Matrix, precision: Matrix, shift: Sequence[Node]
) -> tuple[list[Node], list[Node], list[Node]]:
    """The effects, their scores s under the prior, and terms that sum to the log Jacobian from `free` to s."""
    size, columns = len(free), list(zip(*factor, strict=True))
    pulls = [own - _dot(row, mu) for own, row in zip(shift, precision, strict=True)]
    # The rows of the Cholesky factor left of its diagonal, the diagonal's reciprocals, and the solution so far.
    rows: list[list[Node]] = []
    log_slopes, slopes, solved = list[Node](), list[Node](), list[Node]()
    weighted = [[_dot(row, column) for row in precision] for column in columns]
    for i in range(size):
        rows.append(row := list[Node]())
        for j in range(i):
            row.append((_dot(columns[i], weighted[j]) - _dot(row, rows[j])) * slopes[j])
        # The difference is never negative, but for rounding.
        gain = _dot(columns[i], weighted[i]) - _dot(row, row)
        log_slopes.append(-0.5 * maths.log(1 + (maths.absolute(gain) if row else gain)))
        slopes.append(maths.exp(log_slopes[i]))
        solved.append((_dot(columns[i], pulls) - _dot(row, solved)) * slopes[i])
    scores: list[Node] = []
    for i in reversed(range(size)):
        scores.insert(0, (solved[i] + free[i] - _dot((row[i] for row in rows[i + 1 :]), scores)) * slopes[i])
    return [mean + _dot(row, scores) for mean, row in zip(mu, factor, strict=True)], scores, log_slopes
