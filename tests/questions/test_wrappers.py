"""Uncertainty through scikit-learn's wrappers, of other estimators, and into MAPIE."""

import numpy as np
import pandas as pd
import pytest
from helpers import quick, shifted, short_runs, target_for
from mapie.conformity_scores import StdConformityScore
from mapie.regression import CrossConformalRegressor, SplitConformalRegressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import BayesianRidge, LogisticRegression, Ridge
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sksgld
from sksgld import SGLDClassifier


@short_runs
def test_nested_wrappers(data):
    X, y = data
    search = GridSearchCV(make_pipeline("passthrough", quick()), {"sgldregressor__thin": [5]}, cv=2)
    outer = make_pipeline(StandardScaler(), search).fit(X, y)
    inner, scaled = search.best_estimator_[-1], outer[0].transform(X)
    model = make_pipeline(FrozenEstimator(outer))
    assert_array_equal(sksgld.predict_uq(model, X).total_var, inner.predict_uq(scaled).total_var)
    assert_array_equal(sksgld.predict_dist(model, X).interval(), inner.predict_interval(scaled))
    assert sksgld.predict_uq(model, X, include_noise=False).aleatoric_var is None


def test_models_with_nothing_to_give_are_refused(data):
    with pytest.raises(TypeError, match="Ridge gives no predictive distribution"):
        sksgld.predict_dist(Ridge().fit(*data), data[0])
    with pytest.raises(TypeError, match="Ridge gives no predictive distribution"):
        sksgld.predict_uq(Ridge().fit(*data), data[0])
    with pytest.raises(ValueError, match="refit=True"):
        sksgld.predict_uq(GridSearchCV(Ridge(), {}, refit=False).fit(*data), data[0])


@short_runs
def test_mapie_takes_the_standard_deviation(data):
    X, y = data
    conformal = CrossConformalRegressor(
        quick(), conformity_score=StdConformityScore(), cv=3, random_state=shifted(0)
    )
    bounds = conformal.fit_conformalize(X, y).predict_interval(np.vstack([X, [[9, 9, 9]]]))[1][
        ..., 0
    ]
    assert np.mean((bounds[:-1, 0] < y) & (y < bounds[:-1, 1])) > 0.85
    assert np.diff(bounds)[-1] > 2 * np.median(np.diff(bounds))


@short_runs
@pytest.mark.parametrize("wrap", [FixedThresholdClassifier, TunedThresholdClassifierCV])
def test_a_threshold_leaves_the_probabilities(wrap, data):
    X, y = data[0], data[1] > 0
    model = wrap(quick(SGLDClassifier, n_steps=40)).fit(X, y)
    uq = sksgld.predict_uq(model, X)
    assert_allclose(uq.probs, model.predict_proba(X))
    assert (uq.mutual_information > 0).all()


def test_other_estimators_fill_what_needs_no_draws(data):
    X, y = data
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, np.where(y > 0, "b", "a"))
    uq = sksgld.predict_uq(model, X)
    assert_allclose(uq.entropy, stats.entropy(model.predict_proba(X), axis=1))
    assert list(uq.to_frame()) == ["probs_a", "probs_b", "entropy"]
    assert "by LogisticRegression" in repr(uq)
    model = BayesianRidge().fit(X, y)
    uq = sksgld.predict_uq(model, X)
    assert_allclose((uq.mean, np.sqrt(uq.total_var)), model.predict(X, return_std=True))
    assert uq.epistemic_var is None


@short_runs
def test_frames_keep_their_index(kind, data):
    X = pd.DataFrame(data[0], index=[f"row {k}" for k in range(80)][::-1])
    y, model = target_for(kind, data[1]), quick(kind, n_steps=40)
    pipeline = make_pipeline(StandardScaler(), clone(model)).fit(X, y)
    shuffled = X.sample(frac=1, random_state=shifted(0))
    for predict in (model.fit(X, y).predict_uq, lambda rows: sksgld.predict_uq(pipeline, rows)):
        pd.testing.assert_frame_equal(
            predict(shuffled).to_frame().loc[X.index], predict(X).to_frame()
        )
    assert sksgld.cross_val_predict_uq(model, X, y, cv=2).to_frame().index.equals(X.index)


def test_the_repr_shows_small_variances_and_each_array_once():
    probs, variances = np.array([[0.9999, 0.0001]]), np.full((1, 2), 2.5e-9)
    about = {"classes": ["no", "yes"]}
    uq = sksgld.UQResult(probs, variances, None, variances, probs, variances, metadata=about)
    assert repr(uq).count("[[2.5e-09 2.5e-09]]") == repr(uq).count("[[0.9999 0.0001]]") == 1
    assert "['no', 'yes']" in repr(uq)


@short_runs
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_mapie_takes_a_frame_with_dates_and_text(data):
    X = pd.DataFrame({"x": data[0][:, 1], "day": pd.date_range("2024-01-01", periods=80)})
    X = X.assign(wait=pd.to_timedelta(np.arange(80), "h"), town=["u", "v"] * 40)
    conformal = SplitConformalRegressor(quick().fit(X[::3], data[1][::3])).conformalize(X, data[1])
    low, high = conformal.predict_interval(X)[1][..., 0].T
    assert np.mean((low <= data[1]) & (data[1] <= high)) > 0.85
