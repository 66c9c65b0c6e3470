import os

import numpy as np
import pytest
import torch
from helpers import ESTIMATORS, quick, shifted, target_for

os.environ["MPLBACKEND"] = "Agg"
# Test workers share the cores, where spinning torch threads would slow one another.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


def pytest_addoption(parser):
    parser.addoption("--seed-shift", type=int, default=0, help="run on other seeds: 1, 2, ...")


def pytest_configure(config):
    os.environ["SKSGLD_TEST_SEED_SHIFT"] = str(config.getoption("--seed-shift"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(autouse=True)
def _global_seeds():
    """For whatever is given no seed of its own."""
    np.random.seed(shifted(0))  # noqa: NPY002
    torch.default_generator.manual_seed(shifted(0))


@pytest.fixture
def data():
    """A small, smooth regression problem."""
    rng = np.random.default_rng(shifted(0))
    X = rng.normal(size=(80, 3))
    return X, np.sin(X[:, 0]) + X[:, 1] + 0.2 * rng.normal(size=80)


@pytest.fixture(params=ESTIMATORS)
def kind(request):
    return request.param


@pytest.fixture(params=["fused", "torch"])
def backend(request):
    return request.param


@pytest.fixture
def fit(kind, data):
    """Fit each estimator to the targets of `data`."""
    y = target_for(kind, data[1])
    return lambda X, **settings: quick(kind, **settings).fit(X, y)
