"""Settings for the tests, and for the examples in docstrings and pages."""

import os

# Two test processes whose BLAS and OpenMP threads spin on the same cores take several
# times as long. The workers of pytest-xdist inherit this.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import matplotlib
import pytest
from hypothesis import HealthCheck, settings
from matplotlib import pyplot

matplotlib.use("agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")
