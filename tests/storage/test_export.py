"""With data, `to_arviz` serves leave-one-out estimates and posterior predictive checks."""

import arviz
import numpy as np
import pytest
from helpers import NOISE, linear_problem, quick, shifted, short_runs
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp

from sksgld import SGLDClassifier, SGLDRegressor


def test_loo_matches_the_exact_one_of_linear_regression():
    """The model is right for these rows. Where it misses one by far, even exact draws fail PSIS."""
    X, y, *_ = linear_problem(400)
    options = {"prior_scale": 1.0, "noise": NOISE, "standardize": False, "sampler": "langevin"}
    model = SGLDRegressor((), n_steps=2000, thin=2, random_state=shifted(0), **options).fit(X, y)
    design = np.column_stack([X, np.ones(len(y))])
    precision = np.linalg.inv(design @ design.T + NOISE**2 * np.eye(len(y)))
    exact = stats.norm.logpdf(precision @ y / precision.diagonal(), 0, precision.diagonal() ** -0.5)
    exported = model.to_arviz(X, y)
    estimate = arviz.loo(exported)
    assert (estimate.elpd if hasattr(estimate, "elpd") else estimate.elpd_loo) == pytest.approx(
        exact.sum(), abs=1
    )
    noise = exported.posterior_predictive["y"].values - model.predict_draws(X)
    assert stats.kstest(noise.ravel() / NOISE, "norm").statistic < 0.01


@short_runs
def test_counts(data, backend):
    X, y = data[0], np.random.default_rng(shifted(0)).poisson(np.exp(data[1] / 2))
    model = quick(backend=backend).fit(X, y)
    exported = model.to_arviz(X, y)
    logs = exported.log_likelihood["y"].values
    mixed = logsumexp(logs, axis=(0, 1)) - np.log(logs[..., 0].size)
    assert_allclose(mixed, model.predict_dist(X).logpdf(y), atol=1e-4)
    assert exported.posterior_predictive["y"].dtype == exported.observed_data["y"].dtype == np.int64
    assert_array_equal(exported.observed_data["y"], y)


@short_runs
def test_several_targets_make_one_observation(data):
    X, y = data[0], np.column_stack([data[1], -data[1]])
    model = quick(noise=0.5).fit(X, y)
    exported = model.to_arviz(X, y)
    exact = stats.norm.logpdf(y, model.predict_draws(X), 0.5).sum(-1)
    assert_allclose(exported.log_likelihood["y"], exact, rtol=1e-5)
    assert exported.posterior_predictive["y"].shape == (*exact.shape, 2)
    with pytest.raises(ValueError, match="1 targets, but fit saw 2"):
        model.to_arviz(X, data[1])


@short_runs
def test_classes_are_exported_without_their_weights(data):
    X, codes = data[0], np.digitize(data[1], [0, 1.5])
    y = np.array(["a", "b", "c"])[codes]
    probs = quick(SGLDClassifier).fit(X, y).predict_draws(X)
    model = quick(SGLDClassifier, class_weight="balanced").fit(X, y)
    exported = model.to_arviz(X, y)
    assert_allclose(np.exp(exported.log_likelihood["y"]), probs[:, :, np.arange(80), codes])
    shares = (exported.posterior_predictive["y"].values[..., None] == np.arange(3)).mean((0, 1, 2))
    assert_allclose(shares, probs.mean((0, 1, 2)), atol=0.03)
    assert not hasattr(model.to_arviz(X), "log_likelihood")
    with pytest.raises(ValueError, match="'d', which is not among the classes"):
        model.to_arviz(X[:1], ["d"])
    with pytest.raises(ValueError, match="y without X"):
        model.to_arviz(y=y)
