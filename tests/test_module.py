"""Any torch module in place of the MLP."""

import pickle

import numpy as np
import pytest
import torch
from helpers import (
    SAMPLERS,
    all_predictions,
    assert_fit_recovers_linear_regression,
    quick,
)
from numpy.testing import assert_array_equal
from torch import nn

from sksgld import SGLDClassifier


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_linear_module_is_bayesian_linear_regression(sampler):
    assert_fit_recovers_linear_regression(
        100, module=nn.Linear, sampler=sampler, n_steps=1500, n_chains=32
    )


class Fancy(nn.Module):
    """A random buffer, a frozen layer, a convolution, a norm and dropout."""

    def __init__(self, n_inputs, n_outputs):
        super().__init__()
        self.register_buffer("projection", torch.randn(n_inputs, 6))
        self.frozen = nn.Linear(6, 6).requires_grad_(False)
        self.body = nn.Sequential(
            nn.Conv1d(1, 2, 3), nn.Flatten(), nn.LayerNorm(8), nn.Dropout(), nn.Linear(8, n_outputs)
        )

    def forward(self, x):
        return self.body(self.frozen(x @ self.projection)[:, None])


def test_a_module_with_constants(data):
    X, y = data[0], data[1] > 0
    model = quick(SGLDClassifier, module=Fancy).fit(X, y)
    assert model.score(X, y) > 0.85
    expected = all_predictions(model, X)
    assert_array_equal(all_predictions(pickle.loads(pickle.dumps(model)), X), expected)
    with torch.inference_mode():
        assert_array_equal(all_predictions(model.fit(X, y), X), expected)
    assert not np.allclose(*model.predict_draws(X))


@pytest.mark.parametrize(
    ("module", "error", "message"),
    [
        (lambda i, o: nn.Sequential(nn.Linear(i, o), nn.BatchNorm1d(o)), ValueError, "BatchNorm1d"),
        (lambda i, o: nn.Linear(i, 7), ValueError, "must map"),
        (lambda i, o: nn.Identity(), ValueError, "nothing to sample"),
        (lambda i, o: None, TypeError, "must return a torch module"),
        (nn.Linear(3, 1), TypeError, "class or function"),
    ],
)
def test_refusals(module, error, message, data):
    with pytest.raises(error, match=message):
        quick(module=module).fit(*data)
