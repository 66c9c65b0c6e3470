"""`feature_importances_` against known shares of variance."""

import numpy as np
import pandas as pd
from helpers import quick, shifted, target_for
from numpy.testing import assert_allclose

NOISE = 0.5


def test_importance_does_not_grow_with_the_number_of_levels(kind):
    rng = np.random.default_rng(shifted(0))
    X = pd.DataFrame({f"{n} levels": rng.integers(n, size=600) for n in (12, 50)}).astype(
        "category"
    )
    X = X.assign(x=rng.normal(size=600), flag=rng.random(600) < 0.5)
    X["day"] = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(900, size=600), "D")
    y = X["x"] + 2 * X["flag"] + rng.normal(0, NOISE, 600)
    model = quick(kind, n_steps=800, n_chains=4).fit(X, target_for(kind, y))
    assert_allclose(model.feature_importances_, [0, 0, 0.5, 0.5, 0], atol=0.12)
    assert model.feature_importances_[[0, 1, 4]].max() < 0.05


def test_importances_are_shares_of_variance_whatever_the_kind():
    rng = np.random.default_rng(shifted(0))
    towns, x = rng.integers(40, size=800), rng.normal(size=800)
    y = 2 * x + np.sqrt(2) * np.cos(towns) + rng.normal(0, NOISE, 800)
    model = quick(n_steps=600, categorical_features=[1]).fit(np.column_stack([x, towns]), y)
    assert_allclose(model.feature_importances_, [0.8, 0.2], atol=0.07)


def test_a_rare_flag_counts_in_a_wide_table():
    rng = np.random.default_rng(shifted(0))
    X = rng.normal(size=(4000, 200))
    X[:, :3] = np.arange(4000)[:, None] % 100 == np.arange(3)
    y = 10 * X[:, :3].sum(1) + X[:, 3] + rng.normal(0, NOISE, 4000)
    model = quick(hidden_layer_sizes=(), n_steps=400).fit(X, y)
    assert_allclose(model.feature_importances_[:4], 0.25, atol=0.07)
