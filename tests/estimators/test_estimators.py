"""What the estimators' methods and arguments mean."""

import time

import numpy as np
import pytest
import torch
from helpers import (
    ESTIMATORS,
    KEEPS_ITS_CHAINS,
    SAMPLERS,
    all_predictions,
    quick,
    shifted,
    short_runs,
    target_for,
)
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import BayesianRidge
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score, train_test_split

from sksgld import SGLDClassifier, SGLDRegressor
from sksgld._diagnostics.convergence import effective_size
from sksgld._sampling.loop import _Recorder
from sksgld.metrics import neg_nll_scorer
from sksgld.samplers import SGHMC


@short_runs
@pytest.mark.parametrize("n_targets", [1, 2])
def test_regression_results_agree_with_the_draws(n_targets, data):
    X, y = data[0], data[1] if n_targets == 1 else np.column_stack([data[1], 100 - 50 * data[1]])
    model = quick().fit(X, y)
    draws, uq = model.predict_draws(X), model.predict_uq(X)
    assert draws.shape == (2, 20, *y.shape)
    assert draws.dtype == uq.mean.dtype == np.float64
    assert_allclose(uq.mean, draws.mean((0, 1)))
    assert_allclose(uq.epistemic_var, draws.var((0, 1)))
    assert_allclose(uq.total_var, uq.epistemic_var + uq.aleatoric_var)
    assert_allclose(model.predict(X, return_std=True), (uq.mean, np.sqrt(uq.total_var)))
    assert uq.metadata == {"method": "sghmc", "num_samples": 40, "task": "regression"}
    assert uq.probs is uq.probs_var is uq.entropy is uq.mutual_information is None
    quiet = model.predict_uq(X, include_noise=False)
    assert quiet.aleatoric_var is None
    assert_array_equal(quiet.total_var, uq.epistemic_var)
    assert model.score(X, y) > 0.8
    assert uq.to_frame().shape == (80, 4 * n_targets)
    assert repr(uq).startswith("UQResult(regression, 80 rows, 40 draws by sghmc)")


@short_runs
def test_classification_results_agree_with_the_draws():
    X, y = load_iris(return_X_y=True)
    model = quick(SGLDClassifier).fit(X, np.array(["a", "b", "c"])[y])
    draws, uq = model.predict_draws(X), model.predict_uq(X)
    assert draws.shape == (2, 20, 150, 3)
    for same in (uq.mean, uq.probs, model.predict_proba(X), np.exp(model.predict_log_proba(X))):
        assert_allclose(same, draws.mean((0, 1)))
    for same in (uq.epistemic_var, uq.total_var, uq.probs_var):
        assert_allclose(same, draws.var((0, 1)))
    assert uq.aleatoric_var is None
    assert_allclose(uq.entropy, stats.entropy(uq.probs, axis=1))
    assert_allclose(uq.entropy - uq.mutual_information, stats.entropy(draws, axis=3).mean((0, 1)))
    assert {"probs_a", "probs_var_c", "entropy"} < set(uq.to_frame())


@short_runs
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_fitted_attributes(sampler, data):
    model = quick(sampler=sampler, n_steps=400, burn_in=0.25, thin=7, **KEEPS_ITS_CHAINS).fit(*data)
    assert (model.n_steps_, model.burn_in_, model.thin_, model.n_draws_) == (400, 100, 7, 42)
    assert (model.n_chains_, model.hidden_layer_sizes_) == (2, (8,))
    assert model.batch_size_ == (40 if sampler == "sghmc" else 80)
    assert model.step_size_ > 0
    if model.sampler_._exact:
        assert 0.05 < model.acceptance_rate_ < 0.9
    else:
        assert model.acceptance_rate_ is None
    assert quick(sampler=sampler, step_size=1e-5).fit(*data).step_size_ == 1e-5


@short_runs
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_weights_are_frequencies(kind, data):
    X, y, counts = data[0], target_for(kind, data[1]), np.arange(80) % 3
    repeated = np.random.default_rng(shifted(0)).permutation(np.repeat(np.arange(80), counts))
    assert_array_equal(
        all_predictions(quick(kind, batch_size=16).fit(X, y, counts), X),
        all_predictions(quick(kind, batch_size=16).fit(X[repeated], y[repeated]), X),
    )


@short_runs
@pytest.mark.parametrize("likelihood", ["gaussian", "student_t"])
def test_given_noise_is_a_standard_deviation_in_the_units_of_y(likelihood, data):
    model = quick(noise=30.0, likelihood=likelihood).fit(data[0], 100 * data[1])
    assert_allclose(model.predict_uq(data[0]).aleatoric_var, 900, rtol=1e-6)


@short_runs
def test_heteroscedastic_noise_follows_the_input(backend):
    rng = np.random.default_rng(shifted(0))
    X = rng.uniform(-1, 1, (500, 1))
    y = X[:, 0] + 0.3 * np.exp(X[:, 0]) * rng.normal(size=500)
    uq = (
        quick(backend=backend, noise="heteroscedastic", n_steps=1500)
        .fit(X, y)
        .predict_uq([[-0.8], [0.8]])
    )
    assert_allclose(np.sqrt(uq.aleatoric_var), 0.3 * np.exp([-0.8, 0.8]), rtol=0.25)


@short_runs
@pytest.mark.parametrize(("n_rows", "noise"), [(100, "mixed"), (2000, "heteroscedastic")])
def test_the_default_noise_depends_on_the_rows(n_rows, noise):
    X = np.random.default_rng(shifted(0)).normal(size=(n_rows, 2))
    assert quick(n_steps=20).fit(X, X[:, 0]).noise_ == noise


@short_runs
def test_the_progress_bar_shows_only_when_asked(data, capsys, backend):
    quick(backend=backend).fit(*data)
    assert capsys.readouterr() == ("", "")
    quick(backend=backend, verbose=1).fit(*data)
    assert "200/200" in capsys.readouterr().err


@pytest.mark.thorough
def test_defaults_on_breast_cancer():
    """One row that looks like the other class moves the loss of a single shuffle by 0.01."""
    X, y = load_breast_cancer(return_X_y=True)
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=4, random_state=shifted(0))
    scores = cross_val_score(
        SGLDClassifier(random_state=shifted(0)), X, y, cv=folds, scoring="neg_log_loss"
    )
    assert -scores.mean() < 0.09


def test_defaults_do_not_overfit_noisy_linear_data():
    X, X_test, y, y_test = train_test_split(
        *load_diabetes(return_X_y=True), random_state=shifted(0)
    )
    model = SGLDRegressor(random_state=shifted(0)).fit(X, y)
    ridge = neg_nll_scorer(BayesianRidge().fit(X, y), X_test, y_test)
    assert neg_nll_scorer(model, X_test, y_test) > ridge - 0.03
    assert isinstance(model.sampler_, SGHMC)


@short_runs
def test_feature_importances_select_the_relevant_columns():
    rng = np.random.default_rng(shifted(0))
    X = rng.normal(size=(300, 6))
    y = np.sin(2 * X[:, 1]) + X[:, 4] + 0.1 * rng.normal(size=300)
    model = quick(n_steps=1000, n_chains=8)
    selector = SelectFromModel(model, threshold=-np.inf, max_features=2).fit(X, y)
    assert selector.get_support(indices=True).tolist() == [1, 4]
    importances = selector.estimator_.feature_importances_
    assert importances[[1, 4]].min() > 2 * np.delete(importances, [1, 4]).max()
    assert importances.sum() == pytest.approx(1)
    assert set(quick(prior_scale=1.0).fit(X, y).feature_importances_.argsort()[-2:]) == {1, 4}
    assert not hasattr(quick(module=torch.nn.Linear, n_steps=20).fit(X, y), "feature_importances_")


def test_the_per_unit_prior_keeps_more_units_for_a_harder_function():
    rng = np.random.default_rng(shifted(0))
    X = rng.normal(size=(400, 3))
    noise, used = 0.1 * rng.normal(size=400), []
    for y in (np.tanh(X.sum(1)), np.sin(2 * X[:, 0] + X[:, 1]) + X[:, 1] * X[:, 2]):
        model = SGLDRegressor((24,), activation="tanh", prior_scale="per_unit", noise="constant")
        model.set_params(random_state=shifted(0)).fit(X, y + noise)
        assert model.n_active_units_.shape == (6, model.n_draws_, 1)
        assert model.score(X, y) > 0.97
        used.append(np.median(model.n_active_units_))
    assert used[0] <= 4
    assert used[0] < used[1] < 20


@short_runs
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_warm_start_continues_the_chains(sampler, data):
    model = quick(sampler=sampler, warm_start=True, thin=1, **KEEPS_ITS_CHAINS).fit(*data)
    before = model.predict_draws(data[0])
    after = model.fit(*data).predict_draws(data[0])
    assert (model.n_steps_, model.burn_in_, model.n_draws_) == (400, 100, 300)
    assert_allclose(after[:, :100], before)
    jumps = np.abs(np.diff(after, axis=1)).mean((0, 2))
    assert jumps[99] < 3 * np.delete(jumps, 99).max()


@short_runs
def test_a_warm_start_goes_on_with_the_schedule_and_the_spacing(data, monkeypatch, backend):
    calls, recorded, record = [], [], _Recorder.record
    monkeypatch.setattr(_Recorder, "record", lambda r: recorded.append(calls[-1][0]) or record(r))
    model = quick(backend=backend, thin="auto", n_steps=1430, n_chains=4, warm_start=True)
    model.set_params(schedule=lambda *args: calls.append(args) or 1.0).fit(*data)
    thin, before = model.thin_, len(calls)
    model.set_params(n_steps=100).fit(*data)
    assert (calls[before], calls[-1]) == ((1430, 1530), (1529, 1530))
    model.set_params(n_steps=1).fit(*data)
    assert (model.thin_, model.n_draws_) == (thin, len(recorded))
    assert set(np.diff(recorded)) == {thin}


@short_runs
def test_the_ess_is_of_evenly_spaced_draws_alone(data):
    model = quick(warm_start=True).fit(*data).set_params(thin=10).fit(*data).fit(*data)
    traces = model.diagnostics_.traces["predictions"]
    assert traces.shape[1] == model.n_draws_ == 60
    assert_allclose(model.diagnostics_.prediction_ess, effective_size(traces[:, 20:]))


@short_runs
def test_warm_start_on_other_data_replaces_the_draws(data):
    X, y = data
    model = quick(warm_start=True, n_steps=600, thin=15).fit(X, y).fit(X, -y)
    assert model.n_draws_ == 20
    assert model.score(X, -y) > 0.5  # The old draws would get -3.
    with pytest.raises(ValueError, match="hidden_layer_sizes has changed"):
        model.set_params(hidden_layer_sizes=(3,)).fit(X, y)


@short_runs
def test_warm_start_refuses_another_module(data):
    X, y = data
    model = quick(warm_start=True, n_steps=20, module=torch.nn.Linear).fit(X, y).fit(X, y)
    with pytest.raises(ValueError, match="module has changed"):
        model.set_params(module=lambda m, n: torch.nn.Linear(m, n, bias=False)).fit(X, y)


@short_runs
@pytest.mark.parametrize(
    ("settings", "first_step"),
    [
        ({"n_steps": 10**6}, 0),
        ({"n_steps": 10**6}, 0.3),
        ({"n_steps": 1500}, 0),
        ({"n_steps": "auto", "target_ess": 1e6}, 0),
        ({"n_steps": 1500, "n_jobs": 2}, 0),
    ],
)
def test_max_time_shortens_the_burn_in_to_suit(settings, first_step, data, monkeypatch, backend):
    clock = [0.0]

    def one_millisecond_a_step(step, n_steps):
        clock[0] += 1e-3 + first_step * (clock[0] == 0)
        return 1.0

    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    model = quick(
        backend=backend, thin="auto", max_time=1, schedule=one_millisecond_a_step, **settings
    )
    with parallel_config(backend="sequential"):
        model.fit(*data)
    assert 0.9 < clock[0] <= 1
    assert model.burn_in_ == pytest.approx(model.n_steps_ / 2, rel=0.05)
    assert model.n_draws_ >= 64
    assert model.score(*data) > 0.9


@short_runs
def test_max_time_leaves_a_draw_however_short(data, backend):
    with pytest.warns(ConvergenceWarning, match="too short"):
        assert quick(backend=backend, max_time=1e-6).fit(*data).n_draws_ == 1


@short_runs
def test_target_ess_stops_on_convergence(data):
    small, large = (
        SGLDRegressor((), target_ess=n, random_state=shifted(0)).fit(*data) for n in (50, 400)
    )
    assert small.n_steps_ < large.n_steps_
    assert np.median(large.diagnostics_.prediction_ess) >= 400
    with pytest.warns(ConvergenceWarning, match="short of target_ess"):
        quick(target_ess=10_000, n_steps=1000).fit(*data)


@short_runs
def test_a_small_table_gets_further_chains_as_far_as_its_rows_are_cheap():
    X = np.random.default_rng(shifted(0)).random((4000, 30))

    def chains(X, **settings):
        return SGLDRegressor(n_steps=20, **settings).fit(X, X[:, 0]).n_chains_

    assert [chains(X[:300, :3]), chains(X[:300]), chains(X[:, :3])] == [6, 5, 4]
    assert chains(X[:300, :3], max_time=9) == 4


def test_unfitted_attributes():
    with pytest.raises(NotFittedError):
        _ = SGLDRegressor().diagnostics_


@short_runs
@pytest.mark.parametrize("n_classes", [7, 8])
def test_many_classes_get_a_wider_network(n_classes):
    X = np.random.default_rng(shifted(0)).normal(size=(1000, 2))
    model = SGLDClassifier(n_steps=4).fit(X, np.arange(1000) % n_classes)
    assert model.hidden_layer_sizes_ == ((48, 48, 48) if n_classes == 8 else (24, 24, 24))


def test_the_step_is_shorter_where_few_rows_hold_the_chain():
    def step(X, y, seed=0):
        return SGLDClassifier(random_state=shifted(seed)).fit(X, y).diagnostics_.step_size.mean()

    X, y = load_digits(return_X_y=True)
    noise = np.random.default_rng(shifted(0)).normal(size=(400, 2))
    assert step(noise, y[:400] % 2) == pytest.approx(0.005)
    assert 0.005 / 8.01 < np.mean([step(X[:1000], y[:1000], s) for s in range(2)]) < 0.004
