"""Any torch module in place of the MLP."""

import pickle
from functools import partial

import numpy as np
import pytest
import torch
from helpers import (
    SAMPLERS,
    TUNING,
    all_predictions,
    assert_fit_recovers_linear_regression,
    make_model,
    quick,
    rng_for,
    short_runs,
)
from numpy.testing import assert_array_equal
from torch import nn

from sksgld import SGLDClassifier
from sksgld._model.likelihoods.categorical import Categorical
from sksgld._model.passes import ModelPass


@pytest.mark.thorough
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


@short_runs
def test_a_module_with_constants(data):
    X, y = data[0], data[1] > 0
    model = quick(SGLDClassifier, module=Fancy).fit(X, y)
    assert model.score(X, y) > 0.85
    expected = all_predictions(model, X)
    assert_array_equal(all_predictions(pickle.loads(pickle.dumps(model)), X), expected)
    with torch.inference_mode():
        assert_array_equal(all_predictions(model.fit(X, y), X), expected)
    assert not np.allclose(*model.predict_draws(X))


class Masked(nn.TransformerEncoder):
    def __init__(self):
        super().__init__(LAYERS["transformer"](), 1)

    def forward(self, x):
        padding = torch.arange(x.shape[1]).expand(x.shape[:2]) >= 2
        return super().forward(x, src_key_padding_mask=padding)


LAYERS = {
    "attention": partial(nn.MultiheadAttention, 4, 2, dropout=0.5, batch_first=True),
    "transformer": partial(nn.TransformerEncoderLayer, 4, 2, 4, batch_first=True),
    "masked": Masked,
    "lstm": partial(nn.LSTM, 4, 4, num_layers=2, dropout=0.5, batch_first=True),
    "gru": partial(nn.GRU, 4, 2, bidirectional=True, batch_first=True),
    "rnn": partial(nn.RNN, 4, 4, batch_first=True),
    "lazy": partial(nn.LazyLinear, 4),
}


class Tokens(nn.Module):
    """Reads a row as a sequence of its inputs."""

    def __init__(self, layer, n_inputs, n_outputs):
        super().__init__()
        self.embed, self.layer = nn.Linear(1, 4), layer()
        self.head = nn.Linear(4 * n_inputs, n_outputs)

    def forward(self, x):
        tokens = [self.embed(x[..., None])]
        out = self.layer(*tokens * (3 if isinstance(self.layer, nn.MultiheadAttention) else 1))
        return self.head((out[0] if isinstance(out, tuple) else out).flatten(1))


@short_runs
@pytest.mark.parametrize("layer", LAYERS)
def test_torchs_layers_fit_predict_and_pickle(layer, data):
    X, before = data[0][:5], torch.get_rng_state()
    model = quick(module=partial(Tokens, LAYERS[layer]), n_steps=12, thin=2).fit(*data)
    expected = model.predict_draws(X)
    assert np.isfinite(expected).all()
    assert not np.allclose(*expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_draws(X), expected)
    assert torch.equal(torch.get_rng_state(), before)
    assert torch.backends.mha.get_fastpath_enabled()


@pytest.mark.parametrize("layer", LAYERS)
def test_each_chain_gets_the_modules_own_outputs_and_gradient(layer):
    model = make_model(Categorical.of(2, TUNING), (), "", module=partial(Tokens, LAYERS[layer]))
    position, inputs = torch.empty(2, model.size), torch.randn(2, 4, 5)
    model.initialize(position, rng_for(), TUNING)
    assert not torch.equal(*position)
    passes = ModelPass(model, position, gradient := torch.empty_like(position), 5)
    outputs = passes.forward(inputs)
    passes.backward(torch.ones_like(outputs))
    with torch.inference_mode():
        torch.testing.assert_close(model.outputs(position, inputs), outputs)
    for chain in range(2):
        module, rows = Tokens(LAYERS[layer], 3, 2).eval(), inputs[chain, :-1].T
        module(rows)
        nn.utils.vector_to_parameters(position[chain], module.parameters())
        parts = torch.autograd.grad(module(rows).sum(), list(module.parameters()))
        torch.testing.assert_close(outputs[chain].T, module(rows))
        torch.testing.assert_close(gradient[chain], nn.utils.parameters_to_vector(parts))


def test_chains_are_batched_where_torch_can():
    assert make_model(Categorical.of(2, TUNING), (), "", module=Fancy).terms[0]._vectorizes


@short_runs
def test_a_layer_that_reads_across_rows_is_reported(data):
    with pytest.warns(UserWarning, match="batch_first=True"):
        quick(module=partial(Tokens, partial(nn.GRU, 4, 4)), n_steps=12).fit(*data)


class Noisy(nn.Linear):
    def forward(self, x):
        return nn.functional.dropout(super().forward(x))


@short_runs
def test_a_random_forward_is_refused(data):
    before = torch.get_rng_state()
    with pytest.raises(ValueError, match="random numbers"):
        quick(module=Noisy).fit(*data)
    assert torch.equal(torch.get_rng_state(), before)


@short_runs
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
