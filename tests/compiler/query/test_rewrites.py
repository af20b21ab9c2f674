from bayesdsl.compiler.ir.nodes import Data, Given, Unknown
from bayesdsl.compiler.query.model import RewrittenModel
from bayesdsl.compiler.query.simulation import with_simulation
from bayesdsl.compiler.query.substitutes import downstream, intervene, with_draws
from bayesdsl.fitting.problem import read_problem

TEXT = "y ~ dnorm(mu, 1); mu <- a[g] + m; m ~ dnorm(b*x, 1); a[g] ~ dnorm(u, 1); b ~ dflat()"
PROGRAM = read_problem(TEXT, {name: [1, 2] for name in "xmygu"}).program
IR = RewrittenModel.of(PROGRAM.ir)


def kinds(model):
    return {name: type(site.body) for name, site in model.sites.items()}


def test_what_lies_downstream():
    assert downstream(IR, ["x"]) == {"m", "mu", "y"} and downstream(IR, ["u"]) == {"a", "mu", "y"}
    assert downstream(IR, ["g"]) == {"mu", "y"}


def test_each_rewrite_changes_only_its_names_and_leaves_the_original():
    before = kinds(IR)
    assert kinds(intervene(IR, ["mu"])) == before | {"mu": Data}
    assert kinds(with_draws(IR, {"b": PROGRAM.parameters["b"]})) == before | {"b": Given}
    simulated = with_simulation(IR, ["m"])
    assert kinds(simulated) == before | {"m": Unknown} and list(simulated.simulated) == ["y", "m"]
    assert kinds(IR) == before and not IR.simulated
