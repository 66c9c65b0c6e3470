"""Distributions carried back through a transformation of the target."""

import numpy as np
import pytest
from helpers import largest_z, quick, shifted, short_runs
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import BayesianRidge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PowerTransformer, StandardScaler

import sksgld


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
    assert stats.kstest(exact.cdf(dist.sample(20, shifted(0)).T).ravel(), "uniform").pvalue > 0.01
    assert (dist.cdf(-1.0) == 0).all()
    assert (dist.logpdf(-1.0) == -np.inf).all()


@short_runs
@pytest.mark.parametrize("likelihood", ["gaussian", "student_t"])
def test_an_affine_transformer_only_changes_units(likelihood, data):
    X, y = data[0], np.column_stack([100 * data[1], data[1]])
    model = TransformedTargetRegressor(quick(likelihood=likelihood), transformer=StandardScaler())
    uq, inner = sksgld.predict_uq(model.fit(X, y), X), model.regressor_.predict_uq(X)
    assert_allclose(uq.mean, model.predict(X), atol=1e-6)
    assert_allclose(uq.epistemic_var, inner.epistemic_var * y.var(0), rtol=1e-5)
    assert_allclose(uq.aleatoric_var, inner.aleatoric_var * y.var(0), rtol=1e-3)


@short_runs
def test_box_cox(data):
    """A fit that has not settled may guess a long tail, which the mean discounts by design."""
    X, y = data[0], np.exp(data[1] / 2)
    model = TransformedTargetRegressor(quick(n_steps=1000), transformer=PowerTransformer("box-cox"))
    dist = sksgld.predict_dist(model.fit(X, y), X)
    assert_allclose(dist.cdf(dist.ppf(0.3)), 0.3, rtol=1e-5)
    assert largest_z(dist.sample(4000, shifted(0)).T, dist.mean()) < 5
    assert (dist.cdf(-1.0) == 0).all()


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
    assert_allclose(dist.mean(), dist.sample(100_000, shifted(0)).mean(1), atol=0.03)
    assert np.isfinite(dist.logpdf(y + 0.1)).all()


@short_runs
def test_an_infinite_variance_is_refused_but_quantiles_remain(data):
    model = TransformedTargetRegressor(
        quick(likelihood="student_t"), func=np.log, inverse_func=np.exp
    ).fit(data[0], np.exp(data[1]))
    with pytest.raises(ValueError, match="Use the quantiles"):
        sksgld.predict_uq(model, data[0])
    inner = model.regressor_.predict_interval(data[0])
    assert_allclose(sksgld.predict_dist(model, data[0]).interval(), np.exp(inner))


@short_runs
@pytest.mark.parametrize("method", ["box-cox", "yeo-johnson"])
@pytest.mark.parametrize("regressor", [BayesianRidge(), quick(hidden_layer_sizes=())])
@pytest.mark.filterwarnings("ignore:X lies far outside")
def test_a_row_past_a_pole_is_infinite_and_spares_the_others(method, regressor, data):
    normal_scores = stats.norm.ppf(stats.rankdata(data[1]) / 81)
    X, y = data[0], 100 / (8 - normal_scores) ** 2
    model = TransformedTargetRegressor(regressor, transformer=PowerTransformer(method)).fit(X, y)
    assert model.transformer_.lambdas_[0] < 0
    rows = np.vstack([X[:5], [0, 1000, 0]])
    dist, near = sksgld.predict_dist(model, rows), sksgld.predict_dist(model, X[:5])
    with pytest.warns(RuntimeWarning, match="1 of [16] rows have an infinite CRPS"):
        scores = dist.crps(2.0), dist[5].crps(2.0)
    intervals = dist.interval(), dist[5].interval()
    for (whole, alone), expected in ((scores, near.crps(2.0)), (intervals, near.interval())):
        assert_allclose(whole[:5], expected, rtol=1e-6)
        assert (whole[5] == np.inf).all()
        assert (alone == np.inf).all()
    with pytest.warns(RuntimeWarning, match="1 of 6 rows"):
        uq = sksgld.predict_uq(model, rows)
    assert_allclose(uq.mean, [*near.sample(20_000, shifted(0)).mean(1), np.inf], rtol=0.01)
    assert uq.total_var[5] == np.inf


@pytest.mark.parametrize("power", [0.5, 1, 3])
def test_a_row_below_the_range_of_box_cox_is_zero(power, data):
    X, y = data[0], (5 + data[1]) ** (1 / power)
    model = TransformedTargetRegressor(BayesianRidge(), transformer=PowerTransformer("box-cox"))
    assert model.fit(X, y).transformer_.lambdas_[0] > 0
    dist = sksgld.predict_dist(model, np.vstack([X[:5], [0, -100, 0]]))
    assert_allclose(dist.ppf(0.5)[:5], model.predict(X[:5]))
    assert_array_equal(dist.interval()[5], 0)
    assert_allclose([dist.mean()[5], dist.cdf(0)[5], dist.cdf(0)[0]], [0, 1, 0], atol=1e-9)


def test_a_mean_too_large_to_square_is_reported_as_infinite(data):
    X, y = data[0], np.exp(data[0][:, 0] + data[0][:, 1] / 10)
    model = TransformedTargetRegressor(BayesianRidge(), func=np.log, inverse_func=np.exp)
    with pytest.warns(RuntimeWarning, match="1 of 1 rows"):
        assert sksgld.predict_dist(model.fit(X[:, :1], y), [[500]]).std() == np.inf


def test_wide_normal_noise_under_a_logarithm(data):
    X, y = data[0], np.expm1(np.resize([0, 0, 9.0], 80))
    model = TransformedTargetRegressor(BayesianRidge(), func=np.log1p, inverse_func=np.expm1)
    mean, std = model.fit(X, y).regressor_.predict(X, return_std=True)
    assert std.min() > 4
    exact, dist = stats.lognorm(std, -1, np.exp(mean)), sksgld.predict_dist(model, X)
    assert_allclose((dist.mean(), dist.std()), (exact.mean(), exact.std()), rtol=1e-5)
    with pytest.warns(RuntimeWarning, match="1 of 2 rows") as caught:
        spread = sksgld.predict_dist(model, [X[0], [1e5, 0, 0]]).std()
    assert_allclose(spread, [exact.std()[0], np.inf], rtol=1e-5)
    assert "Student" not in str(caught[0].message)


@pytest.mark.parametrize("sign", [1, -1])
def test_zero_is_an_atom_under_a_square_root(sign, data):
    X, y = data[0], np.maximum(data[1], 0) ** 2
    root = FunctionTransformer(lambda y: sign * np.sqrt(y), np.square)
    scaled = make_pipeline(root, StandardScaler())
    model = TransformedTargetRegressor(BayesianRidge(), transformer=scaled).fit(X, y)
    mean, std = model.regressor_.predict(X, return_std=True)
    dist = sksgld.predict_dist(model, X)
    chance = stats.norm.cdf(sign * (model.transformer_.transform([[0]])[0] - mean) / std)
    assert_array_equal(dist.interval()[:, 0] == 0, chance >= 0.05)
    assert_allclose((dist.cdf(0), np.exp(dist.logpdf(0))), (chance, chance), atol=1e-9)


@short_runs
def test_recalled_rows_go_through_a_transformer():
    rng = np.random.default_rng(shifted(0))
    X, y = rng.normal(size=(120, 3)), rng.integers(1, 5, 120)
    rows = np.r_[:120, :50]
    model = TransformedTargetRegressor(quick(weighting="copies"), transformer=StandardScaler())
    model.fit(X[rows], y[rows])
    dist = sksgld.predict_dist(model, X)
    assert_allclose(dist.ppf(0.5), y)
    assert_allclose(dist.mean(), model.predict(X), rtol=1e-5)
