"""Divergence, bad settings, interruption and the caller's own state."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import numpy as np
import pytest
import torch
from helpers import (
    ESTIMATORS,
    SAMPLERS,
    all_predictions,
    quick,
    sabotage,
    shifted,
    short_runs,
    target_for,
    with_workers,
)
from joblib import Parallel, delayed, parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from sksgld._sampling.fused.samplers import _Fused
from sksgld.samplers import SGHMC, SGLD, Langevin, ParallelTempering
from sksgld.samplers._base import Stepper

pytestmark = short_runs


@pytest.mark.parametrize("sampler", [*SAMPLERS, SGLD(preconditioned=False)], ids=str)
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_huge_step_is_blamed(kind, sampler, data):
    with pytest.raises(ValueError, match="step_size=10 is too large"):
        quick(kind, sampler=sampler, step_size=10).fit(data[0], target_for(kind, data[1]))


def assert_every_draw_beats_a_constant(model, X, y):
    assert np.square(model.predict_draws(X) - y).mean(2).max() < y.var()


@pytest.mark.parametrize("value", [np.nan, 1e3])
def test_a_chain_lost_in_burn_in_is_recovered(value, data, backend, monkeypatch):
    sabotage(monkeypatch, 160, value)
    model = quick(backend=backend, n_chains=8, n_steps=600).fit(*data)
    assert (model.n_chains_, model.diagnostics_.divergences) == (8, 1)
    assert_every_draw_beats_a_constant(model, *data)


@pytest.mark.parametrize("value", [np.nan, 1e3])
@pytest.mark.parametrize("at_step", [400, 598])
def test_a_chain_lost_later_is_dropped_and_reported(value, at_step, data, backend, monkeypatch):
    sabotage(monkeypatch, at_step, value)
    with pytest.warns(ConvergenceWarning, match="1 chain.*dropped"):
        model = quick(backend=backend, n_chains=8, n_steps=600).fit(*data)
    assert (model.n_chains_, model.diagnostics_.n_dropped_chains) == (7, 1)
    assert_every_draw_beats_a_constant(model, *data)


@pytest.mark.parametrize("lost", [1, slice(None)])
def test_a_recovered_chain_keeps_its_own_noise_model(lost, data, backend, monkeypatch):
    expected = quick(n_chains=4, n_steps=600).fit(*data)._state.draws["noise_bound"]
    sabotage(monkeypatch, 30, np.nan, chains=lost)
    model = quick(backend=backend, n_chains=4, n_steps=600).fit(*data)
    assert model.diagnostics_.divergences
    assert len(np.unique(expected)) == 4
    assert_array_equal(model._state.draws["noise_bound"], expected)


def test_a_lost_group_counts_as_dropped_chains(data, monkeypatch):
    sabotage(monkeypatch, 150, np.nan, chains=slice(None), group_size=1)
    with parallel_config(backend="sequential"), pytest.warns(ConvergenceWarning, match="1 chain"):
        assert quick(n_chains=3, n_jobs=2).fit(*data).n_chains_ == 2


def test_a_warm_start_that_loses_a_chain_keeps_the_others_draws(data, backend, monkeypatch):
    model = quick(backend=backend, n_chains=4, warm_start=True).fit(*data)
    before = model.predict_draws(data[0])
    sabotage(monkeypatch, 300, np.nan, chains=1)
    assert_allclose(model.fit(*data).predict_draws(data[0])[:, :20], before[[0, 2, 3]])


def test_all_chains_restart_when_all_are_lost_in_burn_in(data, backend, monkeypatch):
    sabotage(monkeypatch, 30, np.nan, chains=slice(None))
    model = quick(backend=backend, n_steps=1000).fit(*data)
    assert model.diagnostics_.divergences == 2
    assert model.score(*data) > 0.9


@pytest.mark.parametrize(("lost", "count"), [(1, 1), (slice(None), 2)])
def test_sgld_starts_afresh_after_a_divergence(lost, count, data, backend, monkeypatch):
    sabotage(monkeypatch, 30, np.nan, chains=lost)
    model = quick(backend=backend, sampler="sgld", likelihood="gaussian", n_steps=1000).fit(*data)
    assert model.diagnostics_.divergences == count
    assert model.score(*data) > 0.7


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"burn_in": 200}, "burn_in=200"),
        ({"burn_in": 1.0}, "burn_in must"),
        ({"thin": 101}, "thin=101"),
        ({"n_steps": 0}, "n_steps"),
        ({"n_chains": 2.5}, "n_chains"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"hidden_layer_sizes": (4, 0)}, "hidden_layer_sizes"),
        ({"activation": "gelu"}, "activation"),
        ({"sampler": "nuts"}, "sampler"),
        ({"sampler": SGHMC(friction=2)}, "friction"),
        ({"sampler": Langevin(proposal_std=0.1)}, "proposal_std"),
        ({"sampler": ParallelTempering("sgld")}, "'langevin' or 'random_walk'"),
        ({"sampler": "langevin", "batch_size": 8}, "batch_size=8"),
        ({"schedule": "linear"}, "schedule"),
        ({"schedule": lambda step, n_steps: -1}, "schedule"),
        ({"step_size": np.nan}, "step_size"),
        ({"prior_scale": 0}, "prior_scale"),
        ({"prior_scale": "per_unit", "hidden_layer_sizes": ()}, "hidden layers"),
        ({"noise": -1}, "noise"),
        ({"noise_prior": (1, 0)}, "noise_prior"),
        ({"likelihood": "gamma"}, "likelihood"),
        ({"standardize": "no"}, "standardize"),
        ({"max_time": 0}, "max_time"),
        ({"device": "cuda:99"}, "CUDA device"),
        ({"device": "gpu"}, "device must"),
        ({"backend": "numba"}, "backend must"),
        ({"backend": "fused", "sampler": "langevin"}, "does not apply.*'langevin'"),
        ({"backend": "fused", "module": torch.nn.Linear}, "does not apply.*module"),
        ({"backend": "fused", "standardize": False}, "does not apply.*standardize"),
        ({"n_steps": 10**11, "thin": 1}, "GB of memory.*Raise thin"),
        ({"hidden_layer_sizes": (10**6, 10**6)}, "GB of memory"),
    ],
)
def test_bad_settings_are_refused_before_any_step(settings, message, data, monkeypatch):
    for stepper in (Stepper, _Fused):
        monkeypatch.setattr(stepper, "advance", lambda *_: pytest.fail("a step was taken"))
    with pytest.raises(ValueError, match=message):
        quick(**settings).fit(data[0], np.arange(80) % 7)


def test_coverage_is_a_fraction(data):
    with pytest.raises(ValueError, match=r"coverage.*0\.9.*90"):
        quick().fit(*data).predict_interval(data[0], coverage=90)


def interrupt_at(stop):
    def schedule(step, n_steps):
        if step == stop and not raised:
            raised.append(True)
            raise KeyboardInterrupt
        return 1.0

    raised = []
    return schedule


def test_an_interrupt_after_burn_in_keeps_the_draws(data, backend):
    with pytest.warns(ConvergenceWarning, match="interrupted"):
        model = quick(backend=backend, schedule=interrupt_at(150)).fit(*data)
    assert_allclose(
        model.predict_draws(data[0]),
        quick(backend=backend).fit(*data).predict_draws(data[0])[:, :10],
    )


def test_an_interrupt_in_burn_in_leaves_the_estimator_unfitted(data, backend):
    model = quick(backend=backend, schedule=interrupt_at(50))
    with pytest.raises(KeyboardInterrupt):
        model.fit(*data)
    assert not hasattr(model, "n_features_in_")
    with pytest.raises(NotFittedError):
        model.predict(data[0])


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_failed_refit_leaves_the_last_fit_whole(kind, data):
    X, y = data[0], target_for(kind, data[1])
    model = quick(kind).fit(X, y)
    before = all_predictions(model, X)
    with pytest.raises(ValueError, match="step_size"):
        model.set_params(step_size=1e6).fit(X[:, :2], y + 1)
    assert_array_equal(all_predictions(model, X), before)


@contextmanager
def double_by_default():
    torch.set_default_dtype(torch.float64)
    yield
    assert torch.get_default_dtype() == torch.float64
    torch.set_default_dtype(torch.float32)


def fit_and_predict(kind, backend, X, y):
    return all_predictions(quick(kind, backend=backend).fit(X, target_for(kind, y)), X[:5])


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_the_callers_state_changes_nothing(kind, backend, data):
    expected = fit_and_predict(kind, backend, *data)
    for context in (
        torch.no_grad,
        torch.inference_mode,
        double_by_default,
        lambda: torch.autocast("cpu"),
        lambda: torch.device("meta"),
    ):
        with context():
            assert_array_equal(fit_and_predict(kind, backend, *data), expected)
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: fit_and_predict(kind, backend, *data), range(2)))
    for result in results:
        assert_allclose(result, expected, atol=5e-3)


@with_workers
def test_a_joblib_worker_changes_nothing(kind, backend, data):
    (found,) = Parallel(2)([delayed(fit_and_predict)(kind, backend, *data)])
    assert_allclose(found, fit_and_predict(kind, backend, *data), atol=5e-3)


@pytest.mark.parametrize("settings", [{}, {"step_size": 1e6}, {"module": torch.nn.Linear}])
def test_the_callers_state_is_left_as_it_was(settings, data):
    def state():
        numpy_state = np.random.get_state()  # noqa: NPY002
        return torch.get_rng_state().tolist(), numpy_state[1].tolist(), numpy_state[2]

    before, threads = state(), torch.get_num_threads()
    torch.set_num_threads(5)
    try:
        with suppress(ValueError):
            quick(**settings).fit(*data).predict(data[0][:1])
        assert (state(), torch.get_num_threads(), torch.is_grad_enabled()) == (before, 5, True)
    finally:
        torch.set_num_threads(threads)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("sampler", ["sghmc", "sgld"])
def test_the_preconditioner_does_not_hide_an_unstable_step(sampler, seed, fit, data, backend):
    with pytest.raises(ValueError, match="step_size=3 is too large"):
        fit(data[0], backend=backend, sampler=sampler, step_size=3, random_state=shifted(seed))
