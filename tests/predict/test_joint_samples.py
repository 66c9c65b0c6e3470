"""Sums of samples: over the parts of a table, over new levels and missing cells, over targets."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import quick, shifted, short_runs, whole_columns
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sksgld
from sksgld import SGLDClassifier

pytestmark = short_runs

LONGER = {"n_steps": 1000, "n_chains": 4, "thin": 10}


@pytest.fixture(scope="module")
def line():
    rng = np.random.default_rng(shifted(0))
    X = rng.normal(size=(3000, 2))
    return quick(**LONGER).fit(X, X.sum(1) + rng.normal(size=3000)), rng.normal(size=(500, 2))


def test_a_table_in_parts_has_the_samples_of_one_call(line):
    model, X = line
    whole, order = model.sample_y(X, 400), np.random.default_rng(shifted(1)).permutation(len(X))
    assert_allclose(np.vstack([model.sample_y(part, 400) for part in np.split(X, 50)]), whole)
    assert_allclose(model.sample_y(X[order], 400), whole[order])
    assert_allclose(model.sample_y(sparse.csr_array(X), 400), whole)
    assert_allclose(model.predict_dist(X)[order[:9]].sample(400, 0), whole[order[:9]])
    assert whole.sum(0).std() == pytest.approx(np.sqrt(500 + 500**2 / 3000), rel=0.2)


def test_the_noise_is_independent_between_rows_and_between_columns(line):
    model, X = line
    noise = model.sample_y(X, 400, shifted(0)) - model.sample_y(X, 400, shifted(0), False)
    for values in (noise, noise.T):
        links = np.corrcoef(values)[np.triu_indices(len(values), 1)]
        assert links.std() * np.sqrt(values.shape[1]) == pytest.approx(1, abs=0.05)
        assert np.abs(links).max() < 0.35


def test_equal_rows_in_one_call_get_their_own_noise(line):
    model, X = line
    repeated = model.predict_dist(X[[0] * 50])
    for samples in (
        model.sample_y(X[[0] * 50], 400),
        model.predict_dist(X)[[0] * 50].sample(400, 0),
        np.vstack([repeated[row].sample(400, 0) for row in range(50)]),
    ):
        assert samples.std(0).mean() == pytest.approx(1, abs=0.15)


@whole_columns
def test_each_missing_cell_is_its_own_draw(line):
    model, X = line
    blank = np.column_stack([X[:, 0], np.full(len(X), np.nan)])
    means = model.sample_y(blank, 400, include_noise=False)
    assert means.std(1).mean() == pytest.approx(1, abs=0.15)
    assert means.sum(0).std() == pytest.approx(np.sqrt(500 + 500**2 / 3000), rel=0.3)


def shops(n_levels):
    rng = np.random.default_rng(shifted(0))
    effects, numbers = stats.zscore(rng.normal(size=n_levels)), np.arange(2000) % n_levels
    X = pd.DataFrame({"shop": [f"shop {n}" for n in numbers], "x": rng.normal(size=2000)})
    new = pd.DataFrame({"shop": [f"new {n}" for n in range(200)], "x": 0.0})
    return X, X["x"] + effects[numbers] + rng.normal(0, 0.5, 2000), new


@pytest.mark.filterwarnings("ignore:.*count as unknown")
@pytest.mark.parametrize("n_levels", [15, 100])
def test_new_levels_are_independent_but_for_the_mean_of_the_known_ones(n_levels, backend):
    X, y, new = shops(n_levels)
    model = quick(likelihood="gaussian", backend=backend, **LONGER).fit(X, y)
    means = model.sample_y(new, 1000, include_noise=False)
    spread = model.predict_uq(new[:1]).epistemic_var[0] ** 0.5
    assert means.std(1).mean() == pytest.approx(spread, rel=0.25)
    expected = spread * np.sqrt((200 * n_levels + 200**2) / (n_levels + 1))
    assert means.sum(0).std() == pytest.approx(expected, rel=0.3)
    assert model.predict_draws(new).sum(2).std() == pytest.approx(expected, rel=0.3)
    # A level is the same in any row, call and process.
    again = pickle.loads(pickle.dumps(model)).sample_y(new.iloc[[7, 7]], 1000, include_noise=False)
    assert_allclose(again, means[[7, 7]], atol=1e-6)


@whole_columns
def test_a_classifiers_draws_tell_new_levels_apart():
    X, y, new = shops(100)
    draws = quick(SGLDClassifier, **LONGER).fit(X, y > 0).predict_draws(new)[..., 1]
    expected = draws.std((0, 1)).mean() * np.sqrt((200 * 100 + 200**2) / 101)
    assert draws.sum(2).std() == pytest.approx(expected, rel=0.35)


def linked(correlation, n_rows, seed):
    rng = np.random.default_rng(shifted(seed))
    X = rng.normal(size=(n_rows, 2))
    return X, X, rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], n_rows)


@pytest.mark.parametrize("correlation", [0.9, 0, -0.6])
@pytest.mark.parametrize(
    ("likelihood", "make"),
    [
        ("gaussian", np.add),
        ("student_t", np.add),
        ("flexible", np.add),
        ("flexible", lambda mean, noise: (mean / 2 + noise - 0.5).clip(0)),
        ("negative_binomial", lambda m, z: stats.poisson.ppf(stats.norm.cdf(z), np.exp(m / 2))),
    ],
    ids=["gaussian", "student_t", "flexible", "zeros", "counts"],
)
def test_several_targets_have_their_correlation(likelihood, make, correlation):
    X, *parts = linked(correlation, 2000, 0)
    model = quick(likelihood=likelihood, n_steps=1000, thin=20).fit(X, make(*parts))
    samples = model.sample_y(np.zeros((1, 2)), 20_000)[0]
    truth = make(np.zeros(2), linked(correlation, 20_000, 1)[2])
    assert np.corrcoef(samples.T)[0, 1] == pytest.approx(np.corrcoef(truth.T)[0, 1], abs=0.1)


def test_sums_of_targets_are_covered_through_wrappers_and_saving():
    (X, *parts), (X_new, *new_parts) = linked(0.9, 2000, 0), linked(0.9, 2000, 1)
    inner = make_pipeline(StandardScaler(), quick(n_steps=1000, thin=20))
    model = TransformedTargetRegressor(inner, transformer=StandardScaler()).fit(X, sum(parts))
    samples = sksgld.predict_dist(model, X_new).sample(400, 0)
    low, high = np.quantile(samples.sum(2), [0.05, 0.95], axis=1)
    totals = sum(new_parts).sum(1)
    assert np.mean((low < totals) & (totals < high)) == pytest.approx(0.9, abs=0.035)
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(sksgld.predict_dist(loaded, X_new).sample(400, 0), samples)


def test_samples_are_the_same_whichever_draws_are_left_out(backend, monkeypatch):
    """With few samples of many rows, only the draws that they come from are evaluated."""
    rng = np.random.default_rng(shifted(0))
    X = pd.DataFrame({"x": rng.normal(size=300), "shop": [f"shop {i % 20}" for i in range(300)]})
    y = X["x"] + rng.normal(size=300) + np.r_[300, 500, 900, 1500, np.zeros(296)]
    with pytest.warns(UserWarning, match="far"):
        model = quick(backend=backend, thin=2).fit(X, y)
    X = X.assign(x=X["x"].mask(X["x"] > 1), shop=X["shop"].mask(X["x"] < -1, "new"))
    found = model.sample_y(X, 9)
    monkeypatch.setattr("sksgld._predict.distribution._MANY_ROWS", np.inf)
    assert model._state.far_tails
    assert_allclose(found, model.sample_y(X, 9), rtol=1e-9)
