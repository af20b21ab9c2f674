import pytest
from compiling import outline_of

from bayesdsl.compiler.frontend.infer.bounds import infer_uses
from bayesdsl.compiler.frontend.infer.signs import with_positive_scales


def uses_of(text):
    outline = outline_of(text, ["y", "x", "g", "h"])
    return with_positive_scales(outline, infer_uses(outline, {}))


def test_a_use_gives_a_range_through_a_renaming():
    uses = uses_of("y ~ dnorm(m, t); t <- s[g]; x ~ dbern(p); c(m, s, p) ~ dnorm(0, 1)")
    assert {name: [ends for _, ends in own.limits] for name, own in uses.items()} == {
        "m": [],
        "s": [(0, None)],
        "p": [(0, 1)],
    }


@pytest.mark.parametrize("cutpoints", ["c(k1, k2)", "c(k1[g], k2[g])"])
def test_cutpoints_written_one_by_one_are_a_chain(cutpoints):
    uses = uses_of(f"y ~ dordlogit(0, {cutpoints}); c(k2, k1) ~ dnorm(0, 1)")
    assert [name.text for name in uses["k2"].chain] == ["k1", "k2"]


@pytest.mark.parametrize(
    ("mean", "priors", "positive"),
    [
        ("z[g]*s", "c(z, s) ~ dnorm(0, 1)", ["s"]),
        ("(1 + s*z[g])*x", "z[g] ~ dstudent(4, 0, 1); s ~ dunif(-5, 5)", ["s"]),
        ("a[g]", "a <- 3 + z*s; vector[g]:z ~ dnorm(0, 1); s ~ dcauchy(0, 1)", ["s"]),
        ("z[g]*s", "c(z, s) ~ dnorm(0, 1); gq> e <- z*s", ["s"]),
        ("z[g]*s[1] + w[h]*s[2]", "c(z, w, s) ~ dnorm(0, 1)", ["s", "s"]),
        ("z[g, 1]*s + z[g, 2]*t*x", "c(z, s, t) ~ dnorm(0, 1)", ["s", "t"]),
        ("z[g]*s + w[h]*s", "c(z, w, s) ~ dnorm(0, 1)", []),
        ("z[g]*s + z[g]*t*x", "c(z, s, t) ~ dnorm(0, 1)", []),
        ("z[g]*s + s", "c(z, s) ~ dnorm(0, 1)", []),
        ("z[g]*s", "z ~ dnorm(1, 1); s ~ dnorm(0, 1)", []),
        ("z[g]*s", "z ~ dnorm(0, 1); s ~ dnorm(1, 1)", []),
        ("z[g]*s", "z ~ dexp(1); s ~ dnorm(0, 1)", []),
        ("z[g]*s[h]", "c(z, s) ~ dnorm(0, 1)", []),
        ("z*s*x", "c(z, s) ~ dnorm(0, 1)", []),
        ("x*z[g]/s", "z ~ dnorm(0, 1); s ~ dnorm(0, 1) T[-1, ]", []),
    ],
)
def test_a_scale_whose_sign_means_nothing_is_positive(mean, priors, positive):
    uses = uses_of(f"y ~ dnorm({mean}, 1); {priors}")
    assert [name for name, own in uses.items() for _ in own.limits] == positive
