from compiling import ir_of

from bayesdsl.compiler.ir.outcomes import causes, outcomes_of

DATA = {name: [1, 2] for name in "xmygu"}


def test_causes_skip_frozen_summaries_and_a_priors_own_index():
    text = "log(y) ~ dnorm(mu, 1); mu <- a[g] + m - mean(x); m ~ dnorm(x*b, 1); a[g] ~ dnorm(u, 1); b ~ dflat()"
    graph = {name: set(parents) for name, parents in causes(ir_of(text, DATA)).items() if parents}
    assert graph == {"y": {"mu"}, "mu": {"a", "g", "m"}, "m": {"x", "b"}, "a": {"u"}}


def test_an_outcome_has_its_own_name_only_if_its_transformation_can_be_undone():
    text = "standardize(log(y))/2 ~ dnorm(a, 1); abs(x) ~ dnorm(a, 1); m/u ~ dnorm(a, 1); a ~ dflat()"
    assert list(outcomes_of(ir_of(text, DATA))) == ["y", "abs(x)", "m/u"]
