import matplotlib
import numpy as np
import pytest
from cases import LINE

import bayesdsl as bd

matplotlib.use("agg")


@pytest.fixture(scope="session")
def people():
    """Simulated heights, with a known line behind them."""
    rng = np.random.default_rng(7)
    weight, sex = rng.normal(45, 6, 120), rng.choice(["female", "male"], 120)
    height = 152 + 5 * (sex == "male") + 0.8 * (weight - 45) + rng.normal(0, 4, 120)
    return {"height": height, "weight": weight, "sex": sex}


@pytest.fixture(scope="session")
def line_fit(people):
    return bd.quap(LINE, people)
