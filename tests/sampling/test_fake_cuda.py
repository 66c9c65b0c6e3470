"""Whole fits on the GPU of `fake_cuda.py`. It computes as the CPU does, to the same results."""

import pickle
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
from fake_cuda import CudaTensor, fake_cuda
from helpers import SAMPLERS, TUNING, Projected, all_predictions, quick, sabotage, short_runs
from numpy.testing import assert_allclose

from sksgld import SGLDClassifier, SGLDRegressor
from sksgld._estimators.base import BaseSGLD

pytestmark = [
    short_runs,
    pytest.mark.skipif(torch.cuda.is_available(), reason="the real one is tested"),
]


@pytest.fixture
def table(data):
    X = pd.DataFrame({"x": data[0][:, 1], "town": [f"town {i % 20}" for i in range(80)]})
    return X, np.round(np.exp(data[1] / 2)), X[:3].assign(x=[0, 1, np.nan], town="town 1")


def on_both(use, kind=SGLDRegressor, **settings):
    """Return the model from the GPU, once `use` has given the same on both devices.

    The CPU is made to add in a GPU's order, since chains magnify any rounding.
    """
    settings = {"backend": "torch", "n_steps": 30, "hidden_layer_sizes": (3, 2)} | settings
    with (
        mock.patch.object(torch.Tensor, "is_cuda", True),
        mock.patch.object(BaseSGLD, "_tuning", replace(TUNING, cuda_graphs=False)),
    ):
        expected, before = use(quick(kind, **settings)), CudaTensor.n_operations
    with fake_cuda():
        found = use(model := quick(kind, device="cuda", **settings))
    assert CudaTensor.n_operations > before + 1000
    assert model.device_ == "cuda"
    assert_allclose(found, expected, rtol=1e-4, atol=1e-6)
    return model


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x + torch.ones(2),
        lambda x: torch.add(x, x, out=torch.ones(2)),
        lambda x: torch.ones(2)[x.long()],
        lambda x: x.numpy(),
        np.asarray,
        lambda x: x.normal_(generator=torch.Generator()),
        lambda x: x.scatter_add_(0, x.long(), x),
    ],
)
def test_it_refuses_what_cuda_would(mistake):
    with fake_cuda():
        x = torch.ones(2, device="cuda")
        assert (x.device.type, (x + torch.ones(())).cpu().numpy().tolist()) == ("cuda", [2, 2])
        with pytest.raises((RuntimeError, TypeError), match=r"devices|numpy|generator|repeatable"):
            mistake(x)


@pytest.mark.parametrize(
    "settings",
    [{"sampler": name} for name in SAMPLERS]
    + [
        {"kind": SGLDClassifier, "batch_size": 20},
        {"likelihood": "student_t", "prior_scale": "per_unit", "batch_size": 20},
        {"likelihood": "negative_binomial"},
        {"module": Projected},
        {"module": Projected, "kind": SGLDClassifier, "sampler": "langevin"},
    ],
    ids=str,
)
def test_a_fit_its_warm_starts_and_its_predictions(settings, table):
    X, y, new = table

    def use(model):
        model.set_params(warm_start=True).fit(X, y).set_params(n_steps=10, thin=2).fit(X, y)
        return np.c_[all_predictions(model, new), all_predictions(model.fit(X[9:], y[9:]), new)]

    on_both(use, **settings)


@pytest.mark.parametrize(("at_step", "lost", "n_left"), [(5, 1, 3), (5, ..., 3), (55, 1, 2)])
def test_recovery(at_step, lost, n_left, table, monkeypatch):
    X, y, new = table
    sabotage(monkeypatch, at_step, np.nan, chains=lost)
    model = on_both(lambda model: model.fit(X, y).predict(new), n_steps=70, n_chains=3)
    assert model.diagnostics_.divergences
    assert model.n_chains_ == n_left


def test_it_predicts_and_goes_on_without_its_gpu(table):
    X, y, new = table
    with fake_cuda():
        model = quick(device="cuda", n_steps=20).fit(X, y)
        expected, before = model.predict(new), CudaTensor.n_operations
        model.predict(new)
        assert CudaTensor.n_operations == before  # The kernels serve it.
    loaded = pickle.loads(pickle.dumps(model))
    assert_allclose(loaded.predict(new), expected)
    assert loaded.set_params(device="cpu", warm_start=True).fit(X, y).n_draws_ == 6
