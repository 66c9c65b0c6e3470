"""A treatment's effect is neither shrunk nor confounded by the prior."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import all_predictions, quick, shifted, short_runs, target_for
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

from sksgld import SGLDRegressor, average_effect

pytestmark = short_runs


def study(confounding, n_rows=300, n_columns=30, seed=0):
    """Return X, y, and least squares' estimate and standard error. The true effect is 0.2."""
    rng = np.random.default_rng(shifted(seed))
    X = rng.normal(size=(n_rows, n_columns))
    score = X.sum(1) / np.sqrt(n_columns)
    X = np.c_[rng.random(n_rows) < special.expit(confounding * score), X]
    y = 0.2 * X[:, 0] + 0.5 * score + rng.normal(size=n_rows)
    inverse = np.linalg.pinv(np.c_[X, np.ones(n_rows)])[0]
    return X, y, inverse @ y, np.linalg.norm(inverse)


def effect(X, y, **settings):
    model = SGLDRegressor(random_state=shifted(0), **settings).fit(X, y)
    return average_effect(model, X, 0).iloc[-1]


def test_a_trial_gives_what_a_regression_does():
    gaps = []  # In standard errors. One table's has a standard deviation of about 0.2.
    for seed in range(3):
        X, y, expected, error = study(0, n_columns=10, seed=seed)
        estimate, lower, upper = effect(X, y, unshrunk_features=[0])
        assert upper - lower == pytest.approx(2 * 1.645 * error, rel=0.3)
        gaps.append((estimate - expected) / error)
    assert abs(np.mean(gaps)) < 0.6


@pytest.mark.thorough
def test_weak_confounders_do_not_leak_into_the_effect():
    gaps = []
    for seed in range(3):
        X, y, expected, _ = study(2, seed=seed)
        gaps.append([effect(X, y, unshrunk_features=u)["estimate"] - expected for u in ([0], None)])
    mended, leaking = np.mean(gaps, axis=0)
    assert abs(mended) < 0.1 < leaking


@pytest.mark.parametrize(
    "settings",
    [{"hidden_layer_sizes": ()}, {}, {"hidden_layer_sizes": (), "sampler": "langevin"}],
    ids=str,
)
def test_the_wide_prior_holds_under_a_tight_one(settings, data):
    X, y = data[0], 3 * data[0][:, 1]
    model = quick(prior_scale=0.02, unshrunk_features=[1], n_steps=1500, noise=1.0, **settings)
    slopes = [average_effect(model.fit(X, y), X, 1, [0, 1])["estimate"][1]]
    slopes += [
        average_effect(model.set_params(unshrunk_features=None).fit(X, y), X, 1, [0, 1])[
            "estimate"
        ][1]
    ]
    assert slopes[0] == pytest.approx(3, abs=0.4)
    assert slopes[1] < 1.5


@pytest.mark.parametrize("marks", [["arm"], ["dose", "day"], [True] * 3 + [False] * 2])
def test_raw_tables_saving_and_warm_starts(kind, marks, data):
    X = pd.DataFrame({"arm": list("abcb") * 20, "dose": data[0][:, 1]}).assign(
        day=pd.date_range("2024", periods=80),
        x=data[0][:, 0],
        site=[f"s{i % 19}" for i in range(80)],
    )
    y, new = (
        target_for(kind, data[1]),
        X[:6].assign(x=[np.nan, 0] * 3, site=["s1", "new", None] * 2),
    )
    model = quick(kind, unshrunk_features=marks, warm_start=True).fit(X, y)
    loaded, expected = pickle.loads(pickle.dumps(model)), all_predictions(model, new)
    assert_array_equal(all_predictions(loaded, new), expected)
    assert_allclose(all_predictions(model, new[:1]), expected[:1], rtol=1e-5, atol=1e-7)
    assert loaded.fit(X, y).n_draws_ == 60
    assert loaded.fit(X[:70], y[:70]).score(X, y) > 0.6


def test_what_acts_through_the_propensity_counts_for_its_own_column():
    rng = np.random.default_rng(shifted(0))
    X = rng.normal(size=(300, 3))
    X[:, 0] = X[:, 1] + 0.5 * X[:, 0]
    y = X[:, 1] + 0.1 * rng.normal(size=300)
    model = quick(unshrunk_features=[0], n_steps=1000).fit(X, y)
    assert model.feature_importances_[1] > 0.97
    # Given the first column, the second has the variance 0.2.
    assert model.predict([[0, np.nan, 0]], return_std=True)[1] == pytest.approx(0.21**0.5, rel=0.25)


def test_sparse_tables_and_no_other_column(data):
    X, y = data
    dense, thin = (quick(unshrunk_features=[1]).fit(a, y) for a in (X, sparse.csr_array(X)))
    assert_array_equal(dense.predict(X), thin.predict(X))
    assert quick(unshrunk_features=[0]).fit(X[:, 1:2], y).score(X[:, 1:2], y) > 0.4


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"unshrunk_features": "x"}, "a list of column names"),
        ({"unshrunk_features": ["y"]}, "no column"),
        ({"unshrunk_features": [True]}, "mask of 1 columns"),
        ({"unshrunk_features": ["same"]}, "'same', which does not vary"),
        ({"unshrunk_features": ["site"]}, "'site', whose many levels"),
        ({"standardize": False}, "standardize=True"),
        ({"module": torch.nn.Linear}, "built-in network"),
    ],
)
def test_refusals(settings, message, data):
    X = pd.DataFrame({"x": data[0][:, 0], "same": 1, "site": [f"s{i % 20}" for i in range(80)]})
    with pytest.raises(ValueError, match=message):
        quick(**{"unshrunk_features": ["x"]} | settings).fit(X, data[1])
