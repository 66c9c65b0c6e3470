"""The uncertainty means what it says."""

import numpy as np
import pytest
from helpers import quick, shifted, short_runs
from scipy import stats

from sksgld import SGLDRegressor
from sksgld.metrics import pit_values


@short_runs
@pytest.mark.thorough
def test_pit_is_uniform_on_data_from_the_prior():
    rng, pit = np.random.default_rng(shifted(0)), []
    for seed in range(24):
        X = rng.normal(size=(40, 2))
        hidden = np.tanh(X @ rng.normal(size=(2, 4)) + rng.normal(size=4))
        noise = stats.invgamma(3, scale=0.2).rvs(random_state=rng) ** 0.5
        y = hidden @ rng.normal(size=4) + rng.normal() + noise * rng.normal(size=40)
        model = SGLDRegressor((4,), activation="tanh", prior_scale=1.0, standardize=False)
        model.set_params(
            noise="constant", noise_prior=(3, 0.2), n_steps=800, random_state=shifted(seed)
        )
        pit += list(pit_values(y[25:], model.fit(X[:25], y[:25]).predict_dist(X[25:])))
    assert stats.kstest(pit, "uniform").pvalue > 0.01
    # The same test can tell intervals half as wide.
    assert stats.kstest(stats.norm.cdf(2 * stats.norm.ppf(pit)), "uniform").pvalue < 0.01


def test_epistemic_variance_follows_the_data_and_the_noise_does_not():
    rng, inside, results = np.random.default_rng(shifted(0)), [[-2.0], [-1.5], [1.5], [2.0]], []
    for n_rows in (60, 600):
        x = rng.choice([-1, 1], n_rows) * rng.uniform(1, 3, n_rows)
        y = np.sin(2 * x) + 0.2 * rng.normal(size=n_rows)
        model = SGLDRegressor(random_state=shifted(0)).fit(x[:, None], y)
        uq, (gap, *outside) = (
            model.predict_uq(inside),
            model.predict_uq([[0], [-5], [5]]).epistemic_var,
        )
        assert gap > 3 * uq.epistemic_var.mean()
        assert min(outside) > 10 * uq.epistemic_var.mean()
        # The relative error scatters by about 1 / √rows, and is as much too high.
        assert -3 < (np.sqrt(uq.aleatoric_var.mean()) / 0.2 - 1) * np.sqrt(n_rows) < 5
        results.append(uq.epistemic_var.mean())
    assert results[1] < results[0] / 3


@short_runs
def test_intervals_cover_with_many_more_features_than_rows():
    rng = np.random.default_rng(shifted(0))
    X = rng.normal(size=(220, 500))
    y = X[:, :5].sum(1) + rng.normal(size=220)
    model = quick(hidden_layer_sizes="auto", n_steps=1000).fit(X[:20], y[:20])
    lower, upper = model.predict_interval(X[20:]).T
    assert np.mean((lower < y[20:]) & (y[20:] < upper)) > 0.8
