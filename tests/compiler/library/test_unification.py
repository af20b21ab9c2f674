from bayesdsl.compiler.ir.dims import Dim
from bayesdsl.compiler.library.unification import Unifier


def test_merging_is_transitive_and_pools_what_is_known():
    unifier, (first, second, other), rows = Unifier(), (Dim(3), Dim(3), Dim(3)), Dim(3, "rows", "y")
    unifier.noting(first, "per row")
    assert unifier.unify(first, second) and unifier.unify(rows, second)
    assert unifier.find(first) is rows and unifier.is_per_row(rows)
    assert not unifier.same(first, other) and not unifier.is_per_row(other)


def test_what_does_not_line_up():
    unifier, labels = Unifier(), Dim(2, "labels", "g", ("a", "b"))
    assert not unifier.unify(Dim(3), Dim(2))
    assert not unifier.unify(labels, Dim(2, "labels", "h", ("b", "a")))
    assert not unifier.unify(labels, Dim(2, "rows", "x"))
    assert unifier.unify(labels, Dim(2, "rows", "D"), by_position=True)
