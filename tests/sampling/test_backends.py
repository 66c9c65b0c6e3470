"""The choice of back end, and lighter copies."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import all_predictions, quick, short_runs, target_for
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

from sksgld._sampling.plan import StepPlan

pytestmark = short_runs


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "fused"),
        ({"sampler": "sgld", "likelihood": "student_t", "hidden_layer_sizes": ()}, "fused"),
        ({"backend": "torch"}, "torch"),
        ({"sampler": "langevin"}, "torch"),
        ({"standardize": False}, "torch"),
        ({"module": torch.nn.Linear}, "torch"),
        ({"likelihood": "negative_binomial"}, "fused"),
        ({"likelihood": "poisson"}, "fused"),
    ],
)
def test_the_choice(settings, expected, data):
    assert quick(n_steps=20, **settings).fit(data[0], np.arange(80) % 7).backend_ == expected


def test_with_numba_switched_off_torch_serves(data, monkeypatch):
    monkeypatch.setattr("numba.config.DISABLE_JIT", 1)
    assert quick().fit(*data).backend_ == "torch"
    with pytest.raises(ValueError, match="NUMBA_DISABLE_JIT"):
        quick(backend="fused").fit(*data)


def test_a_float64_model_refuses_to_predict_in_kernels(data):
    with pytest.raises(ValueError, match="sampled in float64"):
        quick(standardize=False).fit(*data).set_params(backend="fused").predict(data[0])


def test_a_model_fitted_on_one_predicts_and_goes_on_with_the_other(kind, backend, data):
    X, y = pd.DataFrame(data[0]).assign(level=np.arange(80) % 20), target_for(kind, data[1])
    X.columns, other = list("abcd"), {"fused": "torch", "torch": "fused"}[backend]
    new = X[:9].assign(a=[np.nan, *range(8)], d=range(15, 24))
    model = quick(kind, backend=backend, categorical_features=[3], n_steps=400, warm_start=True)
    own = all_predictions(model.fit(X, y), new)
    assert_allclose(all_predictions(model.set_params(backend=other), new), own, 1e-3, 1e-4)
    score = model.score(X, y)
    assert (model.fit(X, y).backend_, model.n_draws_) == (other, 120)
    assert model.score(X, y) == pytest.approx(score, abs=0.1)


@pytest.mark.parametrize("settings", [{}, {"sampler": "sgld", "schedule": "cosine"}])
def test_thinning_and_the_length_of_a_call_do_not_change_the_chains(settings, data, monkeypatch):
    def draws(thin):
        return quick(thin=thin, batch_size=20, **settings).fit(*data)._state.draws["position"]

    expected = draws(25)
    assert_array_equal(draws(1)[:, 24::25], expected)
    monkeypatch.setattr("sksgld._sampling.fused.posterior._MAX_WORK", 0)
    assert_array_equal(draws(25), expected)


def test_rows_made_on_demand_give_the_same_chains(data, monkeypatch):
    def draws():
        return quick(batch_size=20).fit(sparse.csr_array(data[0]), data[1])._state.draws["position"]

    expected = draws()
    monkeypatch.setattr("sksgld._sampling.training._MAX_DENSIFIED_CELLS", 0)
    assert_array_equal(draws(), expected)


@pytest.mark.parametrize(
    "plan", [StepPlan(40, 9, 4), StepPlan(40, 0, 7, lead=3), StepPlan(40, 5, 1)]
)
def test_no_stretch_passes_a_draw(plan):
    for done in range(30):
        assert plan.steps_to_record(done) == next(n for n in range(1, 99) if plan.records(done + n))


def test_read_only_models_and_distributions_predict(data, tmp_path):
    model = quick().fit(*data)
    joblib.dump((model, model.predict_dist(data[0])), tmp_path / "model")
    loaded, dist = joblib.load(tmp_path / "model", mmap_mode="r")
    assert_array_equal([loaded.predict(data[0]), dist.mean()], [model.predict(data[0])] * 2)


@pytest.mark.thorough
def test_the_kernels_on_a_generic_processor_with_bounds_checks(tmp_path):
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": tmp_path}
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        Path(__file__).parents[1] / "kernels/test_kernels.py",
    ]
    run = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
    assert "skipped" not in run.stdout


@pytest.mark.parametrize(("count", "shape"), [(8, (2, 4)), (7, (1, 7)), (999, (2, 20))])
def test_a_lighter_copy(kind, count, shape, data):
    X, y = data[0], target_for(kind, data[1])
    model = quick(kind).fit(X, y)
    before, lighter = pickle.dumps(model), pickle.loads(pickle.dumps(model.subsample_draws(count)))
    assert pickle.dumps(model) == before
    assert len(pickle.dumps(lighter)) < len(before)
    assert (lighter.n_chains_, lighter.n_draws_) == shape
    assert lighter.predict_uq(X).metadata["num_samples"] == np.prod(shape)
    whole, kept = (
        m.predict_draws(X).reshape(m.n_chains_ * m.n_draws_, -1) for m in (model, lighter)
    )
    places = [np.flatnonzero((whole == draw).all(1))[0] for draw in kept]
    assert places[-1] == 39
    assert np.ptp(np.diff([-1, *places])) <= 1
    assert lighter.to_arviz().posterior["prediction"].shape[:2] == shape
    assert lighter.set_params(warm_start=True).fit(X, y).burn_in_ == 100
    assert (lighter.n_chains_, lighter.n_draws_, lighter.score(X, y) > 0.7) == (2, 20, True)
    other = model.subsample_draws(count).set_params(warm_start=True, n_chains=4)
    assert other.fit(X, y).n_chains_ == 4


def test_a_lighter_copy_needs_a_fit_and_two_draws(data):
    with pytest.raises(NotFittedError):
        quick().subsample_draws(4)
    for count in (1, 0.5, "all"):
        with pytest.raises(ValueError, match="n_draws"):
            quick().fit(*data).subsample_draws(count)
