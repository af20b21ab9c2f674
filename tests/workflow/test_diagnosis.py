import numpy as np
import pytest
from cases import GROUPS, KNOWN_NOISE, group_data, line_data

import bayesdsl as bd


def found(fit):
    return {finding.kind: finding for finding in bd.diagnose(fit)}


@pytest.mark.parametrize(
    "engine", [bd.quap, lambda *given: bd.fit(*given, seed=1), lambda *given: bd.ulam(*given, seed=1)]
)
def test_a_sound_fit_has_no_findings(engine):
    model = KNOWN_NOISE.replace("mu, 2", "mu, s") + "; s ~ dexp(1)"
    assert repr(bd.diagnose(engine(model, line_data(300)))) == "No problems found."


def test_a_poor_approximation_names_its_parameters():
    model = "y ~ dnorm(0, s); s ~ dexp(0.1); z ~ dnorm(m, 1); m ~ dnorm(0, 10)"
    finding = found(bd.quap(model, {"y": [1, -2, 1], "z": [0, 1, 2, 1]}))["approximation"]
    assert finding.names == ("s",) and str(finding).endswith("Use fit( ) in place of quap( ).")


def test_an_influential_row():
    data = line_data(20)
    data["x"][4], data["y"][4] = 9, -20
    assert "in row 5, counting from 1" in str(found(bd.grid(KNOWN_NOISE, data))["influence"])


def test_a_parameter_that_the_data_barely_inform():
    fit = bd.fit("y ~ dnorm(a + b*x/1000, 2); a ~ dnorm(0, 10); b ~ dnorm(0, 1)", line_data(), seed=1)
    assert found(fit)["uninformed"].names == ("b",)


def test_a_prior_that_fights_the_data():
    fit = bd.fit("y ~ dnorm(m, 1); m ~ dnorm(0, 0.3)", {"y": np.full(10, 3.0) + np.linspace(-0.5, 0.5, 10)}, seed=1)
    finding = found(fit)["sensitivity"]
    assert finding.names == ("m",) and "pull against the data" in finding.problem


def test_trouble_in_the_chains():
    with pytest.warns(bd.BayesWarning):
        fit = bd.ulam(GROUPS, group_data(2), draws=30, seed=1)
    assert "effective draws" in " ".join(str(finding) for finding in bd.diagnose(fit) if finding.kind == "chains")
