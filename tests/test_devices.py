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
    assert_fit_recovers_linear_regression,
    learned,
    location_scale,
    make_model,
    quick,
)
from numpy.testing import assert_array_equal
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from sksgld._driver.loop import Course
from sksgld._fitting import chains
from sksgld._model.batches import TrainingData
from sksgld._model.embeddings import Embeddings
from sksgld._responses.categorical import Categorical
from sksgld.samplers._base import Phase, as_sampler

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


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize(
    "response",
    [
        Categorical.of(2),
        location_scale("student_t", [1, 1], (3, 0)),
        learned("flexible", COUNTS[:, :1]),
        learned("negative_binomial", COUNTS),
    ],
)
def test_sampling_keeps_to_the_device(sampler, response):
    """A meta tensor has no values, so any read by the host raises."""
    sampler, device, generator = as_sampler(sampler), torch.device("meta"), torch.Generator()
    settings = replace(quick(sampler=sampler)._settings(), device=device)
    model = make_model(response, (4, 4), "silu")
    if isinstance(response, Categorical):
        model = replace(model, embeddings=Embeddings(((2, 3),)))
    width = 5 + response.encode(COUNTS[:, : response.n_targets] % 2).shape[1]
    data = TrainingData(np.ones((20, width), dtype=np.float32), 20, 4)
    job = chains.Job(settings, model, data, 20 if sampler._exact else 5, Course(None, None), 0)
    with mock.patch("torch.Generator", return_value=generator) as make_generator:
        kernel = chains.start_chains(job, np.arange(2))
    make_generator.assert_called_once_with(device)
    with OneDevice():
        for step in (0, 1, 10, 100, 400):
            kernel.prepare(Phase(step, step / 110, 1.0, 110))
            kernel.step()
        kernel.target.refresh(kernel.position)
        kernel.reload()
    assert all(tensor.is_meta for tensor in (kernel.state | kernel.target.hyper).values())


class Tape(TorchDispatchMode):
    """Records what a CUDA graph would freeze: operations, scalars and outside addresses."""

    def __init__(self):
        super().__init__()
        self.entries, self.temporaries = [], {}

    def address(self, value):
        if not isinstance(value, torch.Tensor):
            return "generator" if isinstance(value, torch.Generator) else value
        storage = value.untyped_storage().data_ptr()
        return "temporary" if storage in self.temporaries else value.data_ptr()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        inputs = tree_leaves((args, kwargs))
        self.entries.append((func, [self.address(value) for value in inputs]))
        result = func(*args, **kwargs or {})
        old = {v.untyped_storage().data_ptr() for v in inputs if isinstance(v, torch.Tensor)}
        for tensor in filter(torch.is_tensor, tree_leaves(result)):
            if (storage := tensor.untyped_storage().data_ptr()) not in old:
                self.temporaries[storage] = tensor
        return result


@pytest.mark.parametrize("sampler", [name for name in SAMPLERS if name != "parallel_tempering"])
@torch.inference_mode()
def test_a_step_is_the_same_operations_on_the_same_addresses(sampler, data, monkeypatch):
    kernels, start = [], chains.start_chains
    monkeypatch.setattr(chains, "start_chains", lambda *a: kernels.append(start(*a)) or kernels[0])
    model = quick(sampler=sampler, batch_size=20 if sampler.startswith("sg") else "auto")
    model.set_params(categorical_features=[3]).fit(np.c_[data[0], np.arange(80) % 20], data[1])
    (kernel,), tapes = kernels, []
    for step, multiplier in [(399, 1.0), (400, 0.5)]:
        kernel.target.refresh(kernel.position)
        kernel.reload()
        kernel.prepare(Phase(step, 2, multiplier))
        with Tape() as tape:
            kernel.step()
        tapes.append(tape)
    assert len(tapes[0].entries) > 20
    assert tapes[0].entries == tapes[1].entries
    assert not any("_local_scalar_dense" in str(func) for func, _ in tapes[0].entries)


@pytest.mark.cuda
@pytest.mark.parametrize("n_rows", [100, 1600])
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_the_exact_posterior_on_cuda(sampler, n_rows):
    assert_fit_recovers_linear_regression(n_rows, sampler=sampler, device="cuda", n_chains=64)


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
    assert_array_equal(np.load(tmp_path / "mean.npy"), model.predict(data[0]))


@pytest.mark.cuda
def test_embeddings_on_cuda():
    X, effects = np.arange(900)[:, None] % 30, np.random.default_rng(0).normal(size=30)
    y = effects[X[:, 0]] + np.random.default_rng(1).normal(0, 0.3, 900)
    model = quick(device="cuda", categorical_features=[0], n_steps=1000).fit(X, y)
    assert np.abs(model.predict(X[:30]) - effects).mean() < 0.1
