"""CUDA. The placement and capture checks need no GPU; the marked tests do."""

import os
import pickle
import subprocess
import sys
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
from helpers import (
    SAMPLERS,
    TUNING,
    Projected,
    assert_fit_recovers_linear_regression,
    learned,
    location_scale,
    make_model,
    observed,
    quick,
    shifted,
    short_runs,
    with_levels,
)
from numpy.testing import assert_allclose
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from sksgld._model.batches import TrainingData
from sksgld._model.likelihoods.categorical import Categorical
from sksgld._predict.ensemble import Ensemble
from sksgld._sampling import chains
from sksgld._sampling.loop import LoopOptions
from sksgld._utils.late import plain_torch
from sksgld.samplers._base import Phase, as_sampler
from sksgld.skorch import SGLDNetRegressor
from sksgld.torch import SGLDOptimizer, collect_posterior_samples, predict_with_samples

COUNTS = np.arange(40.0).reshape(20, 2) % 7


class OneDevice(TorchDispatchMode):
    """Applies CUDA's rules to meta tensors, which by themselves let some mixed devices pass."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [v for v in tree_leaves((args, kwargs)) if torch.is_tensor(v) and v.ndim]
        if len({tensor.device for tensor in tensors}) > 1:
            raise RuntimeError(f"{func} mixes devices")
        if torch.Tag.nondeterministic_seeded in func.tags:
            assert any(isinstance(v, torch.Generator) for v in (*args, *kwargs.values())), func
        if func is torch.ops.aten._standard_gamma.default:  # It has no meta kernel.
            return torch.empty_like(args[0])
        return func(*args, **kwargs)


def test_the_placement_check_catches_mistakes():
    away = torch.ones(1, 2, 2, device="meta")
    for mistake in (lambda: away.bmm(torch.ones(1, 2, 2)), away.sum().item, away.normal_):
        with pytest.raises((RuntimeError, AssertionError)), OneDevice():
            mistake()


@short_runs
@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize(
    "likelihood",
    [
        Categorical.of(2, TUNING),
        location_scale("student_t", [1, 1], (3, 0)),
        learned("flexible", COUNTS[:, :1]),
        learned("negative_binomial", COUNTS),
        learned("poisson", COUNTS),
    ],
)
def test_sampling_keeps_to_the_device(sampler, likelihood):
    """A meta tensor has no values, so any read by the host raises."""
    sampler, device, generator = as_sampler(sampler), torch.device("meta"), torch.Generator()
    settings = replace(quick(sampler=sampler)._settings(), device=device)
    model = make_model(likelihood, (4, 4), "silu")
    if isinstance(likelihood, Categorical):
        model = with_levels(model, (2, 3))
    width = 5 + likelihood.encode(observed(COUNTS[:, : likelihood.n_targets] % 2)).shape[1]
    data = TrainingData(np.ones((20, width), dtype=np.float32), 20, 4)
    setup = chains.ChainSetup(
        settings, model, data, 20 if sampler._exact else 5, LoopOptions(None, None), 0
    )
    with mock.patch("torch.Generator", return_value=generator) as make_generator:
        stepper = chains.start_chains(setup, np.arange(2))
    assert {call.args for call in make_generator.call_args_list} == {(device,)}
    with OneDevice():
        for step in (0, 1, 10, 100, 400):
            stepper.prepare(Phase(step, step / 110, 1.0, 110))
            stepper.step()
        stepper.density.refresh(stepper.position)
        stepper.reload()
    assert all(tensor.is_meta for tensor in (stepper.state | stepper.density.hyper).values())


def test_the_callers_cuda_autocast_is_switched_off():
    torch.set_autocast_enabled("cuda", True)
    try:
        with plain_torch("cuda:0"):
            assert not torch.is_autocast_enabled("cuda")
        assert torch.is_autocast_enabled("cuda")
    finally:
        torch.set_autocast_enabled("cuda", False)


@short_runs
def test_the_default_device_changes_nothing(data):
    X, y = (torch.tensor(a, dtype=torch.float32) for a in (data[0], data[1][:, None]))
    nets = [torch.nn.Linear(3, 1), torch.nn.Linear(3, 1)]
    nets[1].load_state_dict(nets[0].state_dict())

    def results(net):
        torch.manual_seed(shifted(0))
        seed = SGLDOptimizer(net.parameters()).state_dict()["random"]["seed"]
        draws = collect_posterior_samples(
            net, [(X, y)], 10, loss_fn=torch.nn.MSELoss(), seed=shifted(0)
        )
        mean = predict_with_samples(net, draws, X, apply_softmax=False)[0]
        return [seed, *mean[:, 0].tolist(), *quick(module=Projected).fit(*data).predict(data[0])]

    expected = results(nets[0])
    with torch.device("meta"):
        assert results(nets[1]) == expected


class Recurrent(torch.nn.Module):
    """Raises where cuDNN would, and where dropout is on."""

    def __init__(self):
        super().__init__()
        self.rnn = torch.nn.GRU(3, 4, num_layers=2, dropout=0.5, batch_first=True)
        self.head = torch.nn.Linear(4, 1)

    def forward(self, x):
        assert self.rnn.training or not torch.is_grad_enabled()
        assert not (self.rnn.training and self.rnn.dropout)
        return self.head(self.rnn(x[:, None])[0][:, 0])


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_a_recurrent_layer_has_a_backward_pass_and_no_dropout(device, data):
    X, y = (torch.tensor(a, dtype=torch.float32) for a in (data[0], data[1][:, None]))
    net = Recurrent().eval()
    collect_posterior_samples(net, [(X, y)], 5, loss_fn=torch.nn.MSELoss(), device=device)
    SGLDNetRegressor(net, max_epochs=2, verbose=0, device=device).fit(X, y).predict(X)
    assert (net.rnn.training, net.rnn.dropout) == (False, 0.5)


@short_runs
@pytest.mark.parametrize(
    ("n_gpus", "device", "expected"), [(2, "auto", "cuda:1"), (1, "auto", "cpu"), (2, "cpu", "cpu")]
)
def test_a_module_predicts_on_its_gpu_where_that_is_present(n_gpus, device, expected, data):
    model = quick(module=Projected).fit(*data).set_params(device=device)
    model._state = replace(model._state, steps=replace(model._state.steps, device="cuda:1"))
    with mock.patch.multiple("torch.cuda", is_available=lambda: True, device_count=lambda: n_gpus):
        assert (type(model._ensemble), model._ensemble._device) == (Ensemble, expected)


@short_runs
def test_a_module_keeps_to_the_device_until_its_result_is_copied(data, monkeypatch):
    fitted = quick(n_steps=20, module=Projected).fit(*data)
    fitted, inputs = fitted._state, np.ones((5, fitted._state.model.n_inputs + 1))
    monkeypatch.setattr(torch, "autocast", mock.MagicMock())  # It knows no meta device.
    with OneDevice(), pytest.raises(NotImplementedError, match="copy out of meta"):
        Ensemble(fitted.model, fitted.draws, "meta").outputs(inputs, inputs)


@pytest.mark.cuda
@pytest.mark.parametrize("n_rows", [100, 1600])
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_the_exact_posterior_on_cuda(sampler, n_rows):
    assert_fit_recovers_linear_regression(n_rows, sampler=sampler, device="cuda", n_chains=64)


@short_runs
@pytest.mark.cuda
def test_a_model_fitted_on_cuda_loads_without_it(data, tmp_path):
    model = quick(device="cuda").fit(*data)
    (tmp_path / "model").write_bytes(pickle.dumps((model, data[0])))
    code = (
        "import pickle, numpy, torch; assert not torch.cuda.is_available(); "
        "m, X = pickle.load(open('model', 'rb')); numpy.save('mean', m.predict(X))"
    )
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)
    assert_allclose(np.load(tmp_path / "mean.npy"), model.predict(data[0]), atol=1e-10)


@short_runs
@pytest.mark.cuda
def test_embeddings_on_cuda():
    X, effects = np.arange(900)[:, None] % 30, np.random.default_rng(shifted(0)).normal(size=30)
    y = effects[X[:, 0]] + np.random.default_rng(shifted(1)).normal(0, 0.3, 900)
    model = quick(device="cuda", categorical_features=[0], n_steps=1000).fit(X, y)
    assert np.abs(model.predict(X[:30]) - effects).mean() < 0.1
