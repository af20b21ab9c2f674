from compiling import ir_of

from bayesdsl.compiler.ir import expr as ops
from bayesdsl.compiler.query.simulation import with_simulation
from bayesdsl.compiler.query.substitutes import downstream, intervene, with_draws

TEXT = "y ~ dnorm(mu, 1); mu <- a[g] + m; m ~ dnorm(b*x, 1); a[g] ~ dnorm(u, 1); b ~ dflat()"
IR = ir_of(TEXT, {name: [1, 2] for name in "xmygu"})


def kinds(model):
    return {name: site.body.op for name, site in model.sites.items()}


def test_what_lies_downstream():
    assert downstream(IR, ["x"]) == {"m", "mu", "y"} and downstream(IR, ["u"]) == {"a", "mu", "y"}
    assert downstream(IR, ["g"]) == {"mu", "y"}


def test_each_rewrite_changes_only_its_names_and_leaves_the_original():
    before = kinds(IR)
    assert kinds(intervene(IR, ["mu"])) == before | {"mu": ops.COLUMN}
    assert kinds(with_draws(IR, ["b"])) == before | {"b": ops.GIVEN}
    simulated = with_simulation(IR, ["m"])
    assert kinds(simulated) == before | {"m": ops.UNKNOWN} and list(simulated.simulated) == ["y", "m"]
    assert kinds(IR) == before and not IR.simulated
