"""`feature_importances_` against known shares of variance."""

import numpy as np
import pandas as pd
from helpers import quick, shifted, short_runs
from numpy.testing import assert_allclose
from scipy.special import ndtr

from sksgld import SGLDRegressor

pytestmark = short_runs

NOISE = 0.5


def shares_of_the_true_probability(rng):
    x, flag = rng.normal(size=(2, 10**5)), rng.random((2, 10**5)) < 0.5
    own, *swapped = (ndtr((x[i] + 2 * flag[j] - 1) / NOISE) for i, j in [(0, 0), (1, 0), (0, 1)])
    changes = np.square(swapped - own).mean(1)
    return changes / changes.sum()


def test_importance_does_not_grow_with_the_number_of_levels(kind):
    rng = np.random.default_rng(shifted(0))
    X = pd.DataFrame({f"{n} levels": rng.integers(n, size=600) for n in (12, 50)}).astype(
        "category"
    )
    X = X.assign(x=rng.normal(size=600), flag=rng.random(600) < 0.5)
    X["day"] = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(900, size=600), "D")
    y = X["x"] + 2 * X["flag"] + rng.normal(0, NOISE, 600)
    model = quick(kind, n_steps=800, n_chains=4).fit(X, y if kind is SGLDRegressor else y > 1)
    shares = [0.5, 0.5] if kind is SGLDRegressor else shares_of_the_true_probability(rng)
    assert_allclose(model.feature_importances_, [0, 0, *shares, 0], atol=0.12)
    assert model.feature_importances_[[0, 1, 4]].max() < 0.05


def test_importances_are_shares_of_variance_whatever_the_kind():
    rng = np.random.default_rng(shifted(0))
    towns, x = rng.integers(40, size=800), rng.normal(size=800)
    y = 2 * x + np.sqrt(2) * np.cos(towns) + rng.normal(0, NOISE, 800)
    model = quick(n_steps=1500, categorical_features=[1]).fit(np.column_stack([x, towns]), y)
    assert_allclose(model.feature_importances_, [0.8, 0.2], atol=0.07)


def test_a_rare_flag_counts_in_a_wide_table():
    rng = np.random.default_rng(shifted(0))
    X = rng.normal(size=(4000, 200))
    X[:, :3] = np.arange(4000)[:, None] % 100 == np.arange(3)
    y = 10 * X[:, :3].sum(1) + X[:, 3] + rng.normal(0, NOISE, 4000)
    model = quick(hidden_layer_sizes=(), n_steps=400).fit(X, y)
    flags, number = np.split(model.feature_importances_[:4], [3])
    assert flags.sum() + number > 0.95
    assert_allclose(flags, flags.mean(), rtol=0.25)
    # All four matter alike. Among 200 columns each gets 40 swaps, so a number's effect is ±22%.
    assert 1 / 3 < number / flags.mean() < 2.2


def test_a_target_on_a_log_scale_counts_like_any_other():
    rng = np.random.default_rng(shifted(0))
    X, noise = rng.uniform(-2, 2, (600, 2)), rng.normal(size=(600, 2))
    Y = X + 0.3 * noise
    model = quick(n_steps=800).fit(X, np.c_[np.exp(Y[:, 0]), Y[:, 1]])
    assert "log scale" in " ".join(model.diagnostics_.assumptions)
    assert_allclose(model.feature_importances_, 0.5, atol=0.07)
