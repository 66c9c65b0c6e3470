"""Uncertainty through scikit-learn's wrappers, across folds and into MAPIE."""

import numpy as np
import pytest
from helpers import quick
from mapie.conformity_scores import StdConformityScore
from mapie.regression import CrossConformalRegressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import BayesianRidge, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PowerTransformer, StandardScaler

import sksgld
from sksgld import SGLDClassifier


def test_nested_wrappers(data):
    X, y = data
    search = GridSearchCV(make_pipeline("passthrough", quick()), {"sgldregressor__thin": [5]}, cv=2)
    outer = make_pipeline(StandardScaler(), search).fit(X, y)
    inner, scaled = search.best_estimator_[-1], outer[0].transform(X)
    model = make_pipeline(FrozenEstimator(outer))
    assert_array_equal(sksgld.predict_uq(model, X).total_var, inner.predict_uq(scaled).total_var)
    assert_array_equal(sksgld.predict_dist(model, X).interval(), inner.predict_interval(scaled))
    assert sksgld.predict_uq(model, X, include_noise=False).aleatoric_var is None


@pytest.mark.parametrize("sign", [1, -1])
def test_a_log_transformed_normal_is_log_normal(sign, data):
    X, y = data[0], np.exp(data[1])
    model = TransformedTargetRegressor(
        BayesianRidge(), func=lambda y: sign * np.log(y), inverse_func=lambda z: np.exp(sign * z)
    ).fit(X, y)
    mean, std = model.regressor_.predict(X, return_std=True)
    dist, exact = sksgld.predict_dist(model, X), stats.lognorm(std, scale=np.exp(sign * mean))
    assert_allclose((dist.mean(), dist.std()), (exact.mean(), exact.std()), rtol=1e-6)
    assert_allclose((dist.cdf(y), dist.logpdf(y)), (exact.cdf(y), exact.logpdf(y)), atol=1e-7)
    assert_allclose(dist.interval(0.8).T, exact.interval(0.8))
    z = (np.log(y) - sign * mean) / std
    tails = stats.norm.cdf(z - std) - stats.norm.sf(std / 2**0.5)
    assert_allclose(dist.crps(y), y * (2 * exact.cdf(y) - 1) - 2 * exact.mean() * tails, rtol=1e-5)
    assert stats.kstest(exact.cdf(dist.sample(20, 0).T).ravel(), "uniform").pvalue > 0.01
    assert (dist.cdf(-1.0) == 0).all()
    assert (dist.logpdf(-1.0) == -np.inf).all()


@pytest.mark.parametrize("likelihood", ["gaussian", "student_t"])
def test_an_affine_transformer_only_changes_units(likelihood, data):
    X, y = data[0], np.column_stack([100 * data[1], data[1]])
    model = TransformedTargetRegressor(quick(likelihood=likelihood), transformer=StandardScaler())
    uq, inner = sksgld.predict_uq(model.fit(X, y), X), model.regressor_.predict_uq(X)
    assert_allclose(uq.mean, model.predict(X), atol=1e-6)
    assert_allclose(uq.epistemic_var, inner.epistemic_var * y.var(0), rtol=1e-5)
    assert_allclose(uq.aleatoric_var, inner.aleatoric_var * y.var(0), rtol=1e-3)


def test_box_cox(data):
    X, y = data[0], np.exp(data[1] / 2)
    model = TransformedTargetRegressor(quick(), transformer=PowerTransformer("box-cox")).fit(X, y)
    dist = sksgld.predict_dist(model, X)
    assert_allclose(dist.cdf(dist.ppf(0.3)), 0.3)
    assert_allclose(dist.mean(), dist.sample(4000, 0).mean(1), rtol=0.02)
    assert (dist.cdf(-1.0) == 0).all()


def test_models_with_nothing_to_give_are_refused(data):
    with pytest.raises(TypeError, match="Ridge gives no predictive distribution"):
        sksgld.predict_dist(Ridge().fit(*data), data[0])
    with pytest.raises(TypeError, match="use predict_dist"):
        sksgld.predict_uq(BayesianRidge().fit(*data), data[0])
    with pytest.raises(ValueError, match="refit=True"):
        sksgld.predict_uq(GridSearchCV(Ridge(), {}, refit=False).fit(*data), data[0])


def test_out_of_fold_results_are_in_row_order(data):
    options = {"cv": GroupKFold(3), "groups": np.arange(80) % 7}
    options["params"] = {"sample_weight": 1 + np.arange(80) % 2}
    expected = cross_val_predict(quick(), *data, **options)
    uq = sksgld.cross_val_predict_uq(quick(), *data, **options)
    dist = sksgld.cross_val_predict_uq(quick(), *data, method="predict_dist", n_jobs=2, **options)
    assert_allclose(uq.mean, expected)
    assert_allclose((dist.mean(), dist.std() ** 2), (expected, uq.total_var), atol=5e-3)
    with pytest.raises(ValueError, match="exactly one test set"):
        sksgld.cross_val_predict_uq(quick(), *data, cv=ShuffleSplit(2))


def test_classes_are_aligned_when_a_fold_lacks_one(data):
    y = np.where(data[1] > 0, "b", "c")
    y[0] = "a"
    uq = sksgld.cross_val_predict_uq(quick(SGLDClassifier), data[0], y, cv=KFold(2))
    assert uq.metadata["classes"] == ["a", "b", "c"]
    assert (uq.probs[:40, 0] == 0).all()
    assert (uq.probs_var[40:, 0] > 0).all()
    with pytest.warns(RuntimeWarning, match="Number of classes"):
        expected = cross_val_predict(
            quick(SGLDClassifier), data[0], y, cv=KFold(2), method="predict_proba"
        )
    assert_allclose(uq.probs, expected)


def test_mapie_takes_the_standard_deviation(data):
    X, y = data
    conformal = CrossConformalRegressor(
        quick(), conformity_score=StdConformityScore(), cv=3, random_state=0
    )
    bounds = conformal.fit_conformalize(X, y).predict_interval(np.vstack([X, [[9, 9, 9]]]))[1][
        ..., 0
    ]
    assert np.mean((bounds[:-1, 0] < y) & (y < bounds[:-1, 1])) > 0.85
    assert np.diff(bounds)[-1] > 2 * np.median(np.diff(bounds))


@pytest.mark.parametrize("sign", [1, -1])
def test_what_lies_below_a_square_root_is_zero(sign, data):
    X, y = data[0], np.maximum(data[1], 0) ** 2
    model = TransformedTargetRegressor(
        BayesianRidge(), func=lambda y: sign * np.sqrt(y), inverse_func=np.square
    ).fit(X, y)
    mean, std = model.regressor_.predict(X, return_std=True)
    levels, dist = [0.01, 0.3, 0.5, 0.99], sksgld.predict_dist(model, X)
    exact = np.maximum(stats.norm(sign * mean[:, None], std[:, None]).ppf(levels), 0) ** 2
    assert_allclose(dist.ppf(levels), exact, atol=1e-9)
    lowest = np.argmin(sign * mean)
    assert_allclose(dist[lowest].ppf(levels), exact[[lowest]], atol=1e-9)
    assert_allclose(dist.mean(), dist.sample(20_000, 0).mean(1), atol=0.03)
    assert np.isfinite(dist.logpdf(y + 0.1)).all()


def test_an_infinite_variance_is_refused_but_quantiles_remain(data):
    model = TransformedTargetRegressor(
        quick(likelihood="student_t"), func=np.log, inverse_func=np.exp
    ).fit(data[0], np.exp(data[1]))
    with pytest.raises(ValueError, match="Use the quantiles"):
        sksgld.predict_uq(model, data[0])
    inner = model.regressor_.predict_interval(data[0])
    assert_allclose(sksgld.predict_dist(model, data[0]).interval(), np.exp(inner))
