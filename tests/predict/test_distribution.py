"""The predictive distribution against SciPy, numerical integration and scoringrules."""

import pickle

import numpy as np
import pytest
import scoringrules
from helpers import quick, shifted, short_runs
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

from sksgld._predict.distribution import from_normals

pytestmark = short_runs

FAMILIES = {"gaussian": stats.norm(), "student_t": stats.t(4, scale=0.5**0.5)}


@pytest.mark.parametrize("likelihood", FAMILIES)
def test_it_is_the_exact_mixture_of_the_draws(likelihood, data):
    X, y, family = data[0][:4] * 3, data[1][:4], FAMILIES[likelihood]
    model = quick(likelihood=likelihood, noise=0.25).fit(*data)
    dist, means = model.predict_dist(X), model.predict_draws(X).reshape(40, 4)

    def cdf(x):
        return family.cdf((x - means) / 0.25).mean(-2)

    assert_allclose(dist.cdf(y), cdf(y), rtol=1e-5)
    assert_allclose(
        np.exp(dist.logpdf(y)), family.pdf((y - means) / 0.25).mean(0) / 0.25, rtol=1e-4
    )
    levels = [1e-6, 0.05, 0.5, 0.999]
    assert_allclose([cdf(q) for q in dist.ppf(levels).T], np.tile(levels, (4, 1)).T, rtol=1e-5)
    below = integrate.quad_vec(lambda t: cdf(y - t) ** 2, 0, np.inf)[0]
    above = integrate.quad_vec(lambda t: (1 - cdf(y + t)) ** 2, 0, np.inf)[0]
    assert_allclose(dist.crps(y), below + above, rtol=1e-5)
    assert_allclose((dist.mean(), dist.std()), model.predict(X, return_std=True))
    assert_allclose(model.predict_interval(X, 0.8), dist.ppf([0.1, 0.9]))
    assert (
        stats.kstest(
            dist.sample(30_000, shifted(0))[0], lambda x: cdf(x[:, None, None])[:, 0]
        ).pvalue
        > 0.01
    )


def test_far_apart_components():
    loc, scale = np.array([[-1e3], [0], [50], [50.1]]), np.array([[1e-3], [5], [0.01], [1]])
    dist = from_normals(loc, scale)
    for level in (1e-12, 0.1, 0.25, 0.3, 0.6, 0.99):
        assert_allclose(dist.cdf(dist.ppf(level)), level, rtol=1e-7)
    assert dist.ppf([0, 1]).tolist() == [[-np.inf, np.inf]]
    assert_allclose(dist.crps(3.0), scoringrules.crps_mixnorm(3.0, loc.T, scale.T))


def test_rows_are_independent_of_order_and_chunks(data):
    X = np.random.default_rng(shifted(1)).normal(size=(1100, 3))
    model, rows = quick().fit(*data), [1099, 3, 600, 3]
    dist, expected = model.predict_dist(X), model.predict_interval(X[rows])
    X[:] = 0
    assert_allclose(dist.interval()[rows], expected, rtol=1e-9)
    assert_allclose(pickle.loads(pickle.dumps(dist))[rows].interval(), expected, rtol=1e-9)
    assert (len(dist[5]), len(dist[:7]), len(dist[dist.mean() > 1e9])) == (1, 7, 0)


def test_several_targets_have_a_trailing_axis(data):
    X, y = data[0], np.column_stack([data[1], 1000 + data[1]])
    model = quick().fit(X, y)
    dist = model.predict_dist(X)
    assert dist.cdf(y).shape == dist.crps(y).shape == dist.ppf(0.5).shape == (80, 2)
    assert dist.ppf([0.1, 0.5, 0.9]).shape == model.sample_y(X, 3).shape == (80, 3, 2)
    assert_allclose(dist.cdf(model.predict_interval(X)[:, 1]), 0.95)


def test_a_column_of_sample_y_is_one_function(data):
    model = quick().fit(*data)
    draws = model.predict_draws(data[0]).reshape(40, 80)
    for column in model.sample_y(data[0], 5, random_state=shifted(1), include_noise=False).T:
        assert np.isclose(draws, column).all(1).any()
    assert_array_equal(
        model.sample_y(data[0], 5, shifted(1)), model.sample_y(data[0], 5, shifted(1))
    )


def test_bad_arguments():
    dist = from_normals(np.zeros((1, 3)), 1.0)
    for method, value, message in [
        ("ppf", 90, "q must"),
        ("cdf", [1, 2], "shape"),
        ("crps", np.nan, "NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            getattr(dist, method)(value)
