"""Fits on a GPU: a real one if there is one, and otherwise that of `fake_cuda.py`."""

from contextlib import nullcontext
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
from fake_cuda import fake_cuda
from helpers import SAMPLERS, TUNING, Projected, assert_close, quick, shifted, short_runs
from numpy.testing import assert_array_equal
from scipy import sparse
from torch.utils._python_dispatch import TorchDispatchMode

from sksgld import SGLDClassifier, SGLDRegressor
from sksgld._estimators.base import BaseSGLD
from sksgld._model.sums import sums_by_index
from sksgld._sampling import chains, training
from sksgld._sampling.cuda import on_gpu
from sksgld._utils.graphs import _noting_waits
from sksgld._utils.late import plain_torch
from sksgld.samplers._base import LEARN_INTERVAL, Phase

pytestmark = [short_runs, pytest.mark.usefixtures("gpu")]
REAL = torch.cuda.is_available()


@pytest.fixture(params=[pytest.param("real", marks=pytest.mark.cuda) if REAL else "fake"])
def gpu():
    with nullcontext() if REAL else fake_cuda():
        yield


def table(n_rows=80, n_towns=20):
    """Numbers for curves, levels for embeddings, and a y with no ties."""
    rng = np.random.default_rng(shifted(0))
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=list("abc"))
    y = np.sin(X["a"]) + X["b"] + rng.normal(size=n_rows)
    return X.assign(town=[f"town {i % n_towns}" for i in range(n_rows)]), y.to_numpy()


def fitted(X, y, kind=SGLDRegressor, **settings):
    settings = {"device": "cuda", "n_steps": 40, "hidden_layer_sizes": (3, 2)} | settings
    return quick(kind, **settings).fit(X, y > 0 if kind is SGLDClassifier else y)


def assert_same_draws(first, second):
    for name, values in first._state.draws.items():
        assert_array_equal(second._state.draws[name], values, name)


def eagerly():
    return mock.patch.object(BaseSGLD, "_tuning", replace(TUNING, cuda_graphs=False))


def setup_of(model, X, y):
    """Return what a fit gives its chains."""
    with mock.patch.object(chains, "start_chains", wraps=chains.start_chains) as start:
        model.fit(X, y)
    return start.call_args.args[0]


@pytest.mark.parametrize(
    "settings",
    [{"sampler": name} for name in SAMPLERS if name != "sghmc"]
    + [
        {"n_steps": 160, "thin": 17, "batch_size": 20},
        {"sampler": "sgld", "schedule": "cosine", "batch_size": 20},
        {"kind": SGLDClassifier},
        {"likelihood": "student_t", "prior_scale": "per_unit"},
        {"module": Projected},
    ],
    ids=str,
)
def test_replayed_operations_give_the_eager_draws(settings):
    X, y = table()
    X.loc[:9, "c"] = np.nan
    with eagerly():
        eager = fitted(X, y, **settings)
    graph = torch.cuda.CUDAGraph
    with mock.patch.object(graph, "replay", autospec=True, side_effect=graph.replay) as replay:
        model = fitted(X, y, **settings)
    assert replay.call_count > 5
    assert (eager.diagnostics_.cuda_graphs, model.diagnostics_.cuda_graphs) == (False, True)
    assert_same_draws(eager, model)


def test_rows_that_the_host_makes_are_loaded_between_replays(monkeypatch):
    X, y = table()
    X = sparse.csr_array(X.iloc[:, :3].clip(0))
    whole = fitted(X, y, n_steps=130)
    monkeypatch.setattr(training, "_MAX_DENSIFIED_CELLS", 0)
    assert_same_draws(whole, fitted(X, y, n_steps=130))


def test_automatic_settings_take_more_chains_and_fewer_steps_on_larger_batches():
    X, y = table(40_000)
    stop = mock.patch.object(chains, "_run_group", side_effect=LookupError)

    def chosen(**settings):
        with stop as run, pytest.raises(LookupError):
            SGLDRegressor(backend="torch", **settings).fit(X, y)
        setup, numbers = run.call_args.args
        return np.array([len(numbers), setup.batch_size, 1 / setup.options.plan.n_steps])

    assert (chosen(device="cuda") > 1.5 * chosen(device="cpu")).all()
    given = {"n_chains": 3, "batch_size": 100}
    assert_array_equal(chosen(device="cuda", **given), chosen(device="cpu", **given))


def test_the_checks_after_sampling_take_only_some_of_very_many_chains():
    ensemble = fitted(*table(), n_chains=70)._ensemble
    assert (ensemble.shape[0], ensemble.few(2).shape) == (70, (32, 2))


class Operations(TorchDispatchMode):
    """Counts all but those that only view or reserve memory."""

    count = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.count += not (func.is_view or "empty" in func.__name__ or "view" in func.__name__)
        return func(*args, **kwargs or {})


@pytest.mark.parametrize(
    ("kind", "settings", "most"),
    [
        (SGLDRegressor, {}, 165),
        (SGLDClassifier, {}, 125),
        (SGLDRegressor, {"prior_scale": 1.0, "noise": "constant"}, 80),
    ],
)
def test_a_stretch_has_few_operations_and_no_transfer(kind, settings, most):
    X, y = table(600)
    model = kind(n_steps=2, device="cuda", **settings)
    setup = setup_of(model, X.drop(columns="town"), y > 0 if kind is SGLDClassifier else y)
    with plain_torch(inference=True), on_gpu(setup.settings.device):
        stepper = chains.start_chains(setup, np.arange(2))
        stepper.advance([Phase(0, 2)])
        stepper.density.refresh(stepper.sample)
        with _noting_waits() as waits:
            stepper.prepare(Phase(200, 2))
            with Operations() as operations:
                stepper.density.next_batch()
                stepper._steps(LEARN_INTERVAL)
            stepper.density.refresh(stepper.sample)
            assert not waits
            stepper.position.sum().item()
            assert waits
    assert most / 2 < operations.count / LEARN_INTERVAL <= most


class Peeking(Projected):
    def forward(self, x):
        return super().forward(x if x.sum().item() < np.inf else -x)


class Copying(Projected):
    def forward(self, x):
        return super().forward(x * self.projection.new_tensor([1.0]))


@pytest.mark.parametrize("module", [Peeking, Copying])
def test_a_module_that_cannot_be_captured_runs_eagerly_and_the_report_says_so(module):
    X, y = table()
    model, plain = fitted(X, y, module=module), fitted(X, y, module=Projected)
    assert model.diagnostics_.cuda_graphs is False
    assert "steps ran eagerly" in str(model.diagnostics_)
    assert "replayed as graphs" in str(plain.diagnostics_)
    assert_close(model.predict(X), plain.predict(X), 0.02)


def test_the_gradient_is_the_cpus():
    """The batch is large enough to be cut into parts."""
    X, y = table(1024)
    setup = setup_of(SGLDRegressor(n_steps=2, batch_size=1024, backend="torch"), X, y)
    found = []
    for device in ("cpu", "cuda"):
        settings = replace(setup.settings, device=torch.device(device))
        stepper = chains.start_chains(replace(setup, settings=settings), np.arange(3))
        values = np.random.default_rng(shifted(1)).normal(0, 0.3, stepper.position.shape)
        found.append(stepper.density.gradient(stepper.position.new_tensor(values)).cpu())
    assert_close(*found, 1e-3)


@pytest.mark.parametrize("size", [0, 1e-12, 1, 1e30])
def test_sums_by_index_are_exact_at_any_scale_and_keep_a_nan(size):
    rng = np.random.default_rng(shifted(0))
    values, index = size * rng.lognormal(0, 3, (2, 5000)), rng.integers(7, size=5000)
    values[1, 0] = np.nan
    given = torch.tensor(values, dtype=torch.float32, device="cuda")
    found = sums_by_index(given, torch.tensor(index, device="cuda"), 7).cpu()
    assert_close(found[0], np.bincount(index, values[0]), 1e-6)
    assert found[1].isnan().any()


def test_the_callers_precision_and_generators_stay_and_change_nothing():
    X, y = table(600)
    expected, matmul = fitted(X, y, hidden_layer_sizes=(32, 32)), torch.backends.cuda.matmul
    torch.manual_seed(shifted(1))
    generators = [torch.default_generator, *torch.cuda.default_generators]
    before, seen = [generator.get_state() for generator in generators], set()

    def watch(step, n_steps):
        seen.add(matmul.fp32_precision)
        return 1

    given, matmul.fp32_precision = matmul.fp32_precision, "tf32"
    try:
        model = fitted(X, y, hidden_layer_sizes=(32, 32), schedule=watch)
        assert (seen, matmul.fp32_precision) == ({"ieee"}, "tf32")
    finally:
        matmul.fp32_precision = given
    assert all(map(torch.equal, before, (generator.get_state() for generator in generators)))
    assert_same_draws(expected, model)


def test_running_out_of_memory_says_what_to_lower_and_changes_nothing():
    X, y = table()
    model = fitted(X, y)
    expected, before = model.predict(X), torch.cuda.memory_allocated()

    def exhaust(step, n_steps):
        if step == 30 and not REAL:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return len(torch.empty(2**40 if step == 30 else 1, device="cuda"))

    with pytest.raises(MemoryError, match=r"cuda ran out of memory.*Lower n_chains") as caught:
        model.set_params(schedule=exhaust).fit(X[:50], -y[:50])
    assert caught.value.__context__ is None
    assert torch.cuda.memory_allocated() <= before + 2**26  # cuBLAS keeps some for each stream.
    assert_array_equal(model.predict(X), expected)
