import pytest
from matplotlib import pyplot


@pytest.fixture(autouse=True)
def closing():
    yield
    pyplot.close("all")
