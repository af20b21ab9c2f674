import pytest
from compiling import outline_of

import bayesdsl as bd


def test_each_name_gets_its_role_and_comes_after_what_it_uses():
    outline = outline_of(
        "y ~ dnorm(mu, s); mu <- a + b*w; w <- x/2; b ~ dnorm(a, 1); c(a, s) ~ dexp(1)", ["y", "x", "mu"]
    )
    assert (list(outline.parameters), list(outline.definitions)) == (["b", "a", "s"], ["mu", "w"])
    assert outline.data_definitions == {"w"} and not outline.is_column("mu")
    assert outline.order.index("a") < outline.order.index("b") < outline.order.index("mu")
    assert set(outline.reach(*outline.lines[0].right_side())) == {"mu", "s", "a", "b", "w", "x"}


def test_a_cycle_names_just_its_members():
    with pytest.raises(bd.ModelError, match="'b', 'c' and 'd' depend on each other"):
        outline_of("a <- b; b <- c + e; c <- d; d <- b; e <- 1")


@pytest.mark.parametrize(
    ("call", "hint"),
    [
        ("factor(g)", r"as in a\[g\]"),
        ("offset(x)", "add x to the linear model, with no coefficient"),
        ("hmm_marginal(u, x)", "the language reference lists them"),
        ("b(x)", r"to multiply, write b\*"),
        ("rep(x, each = 2)", "it takes only 'x' and 'times'"),
    ],
)
def test_a_hint_never_leads_to_another_model(call, hint):
    with pytest.raises(bd.ModelError, match=hint):
        bd.compile_model(f"y ~ dnorm(b*{call}, 1); b ~ dnorm(0, 1)", {"y": [1], "x": [1], "g": [1]})
