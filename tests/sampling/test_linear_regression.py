"""Bayesian linear regression through `fit`, with the step size tuning itself."""

import numpy as np
import pytest
from helpers import (
    PRIOR_SCALE,
    SAMPLERS,
    assert_fit_recovers_linear_regression,
    linear_problem,
    shifted,
    short_runs,
)
from numpy.testing import assert_array_less
from scipy import special

from sksgld import SGLDRegressor
from sksgld._model.batches import Batches
from sksgld.samplers import SGLD, Langevin
from sksgld.samplers._schedules import SCHEDULES

PLAIN = SGLD(preconditioned=False)


@pytest.mark.parametrize("n_rows", [100, pytest.param(1600, marks=pytest.mark.slow)])
@pytest.mark.parametrize("sampler", [*SAMPLERS, PLAIN, Langevin(langevin_probability=0.5)], ids=str)
def test_full_batch(sampler, n_rows):
    n_chains = 4 if sampler == "parallel_tempering" else 16
    assert_fit_recovers_linear_regression(
        n_rows, sampler=sampler, n_chains=n_chains, batch_size=n_rows
    )


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("n_rows", "batch_size"),
    [(100, 32), (1600, 256), pytest.param(1600, 32, marks=pytest.mark.slow)],
)
@pytest.mark.parametrize("sampler", ["sghmc", "sgld", PLAIN], ids=str)
def test_minibatches(sampler, n_rows, batch_size):
    assert_fit_recovers_linear_regression(
        n_rows, sampler=sampler, batch_size=batch_size, n_steps=10_000, n_chains=64, thin=20
    )


@short_runs
@pytest.mark.thorough
@pytest.mark.parametrize("schedule", [*list(SCHEDULES)[1:], lambda step, n_steps: 0.5])
def test_schedules(schedule):
    assert_fit_recovers_linear_regression(
        100, sampler="sgld", schedule=schedule, n_chains=128, n_steps=8000, thin=20
    )


@pytest.mark.filterwarnings("ignore:Averages of the predictions scatter")
def test_it_fails_when_a_minibatch_is_not_scaled_up(monkeypatch):
    advance = Batches.advance

    def unscaled(self):
        advance(self)
        self.current.weights.fill_(1)

    monkeypatch.setattr(Batches, "advance", unscaled)
    with pytest.raises(AssertionError):
        assert_fit_recovers_linear_regression(1600, batch_size=256)


@pytest.mark.filterwarnings("ignore:The model does not fit y")  # The prior is far off.
@pytest.mark.parametrize("sampler", ["sghmc", "langevin"])
def test_the_noise_prior_is_in_the_units_of_y(sampler):
    X, y, *_ = linear_problem(100)
    model = SGLDRegressor(
        (), sampler=sampler, noise_prior=(50, 50 * 30.0**2), random_state=shifted(0)
    )
    noise = model.fit(X, 10 * y).predict_uq(X[:1]).aleatoric_var
    squares = np.linalg.lstsq(np.column_stack([X, np.ones(100)]), 10 * y)[1]
    assert noise == pytest.approx((50 * 30**2 + squares / 2) / (50 + 96 / 2 - 1), rel=0.05)


def errors_as_shipped(n_rows, sampler="auto", backend="auto", tell_weights=True):
    """Return the largest errors of the mean, the epistemic std and the noise variance.

    The fit has float32, its own scaling, friction, step and batch size, adaptation, and Gibbs steps
    for the noise. The exact posterior is a mixture of normal ones over a grid of noise variances.
    """
    X, y, X_test, *_ = linear_problem(n_rows)
    weights = np.random.default_rng(shifted(1)).choice([0.5, 1, 5], n_rows)
    model = SGLDRegressor((), sampler=sampler, prior_scale=PRIOR_SCALE, noise_prior=(2, 0.5))
    model.set_params(
        n_steps=8000, n_chains=32, thin=10, weighting="frequency", random_state=shifted(0)
    )
    model.set_params(backend=backend)
    uq = model.fit(1e3 * X, y + 50, weights if tell_weights else None).predict_uq(1e3 * X_test)
    assert model._state.draws["position"].dtype == np.float32

    def scaled(values, like):
        center = np.average(like, 0, weights)
        spread = np.average((like - center) ** 2, 0, weights) ** 0.5
        return (values - center) / spread, center, spread

    design, test = (np.column_stack([scaled(a, X)[0], np.ones(len(a))]) for a in (X, X_test))
    target, center, spread = scaled(y, y)
    noise = np.geomspace(0.05, 1.5, 2000)[:, None, None] / spread**2
    covariance = np.linalg.inv(design.T * weights @ design / noise + np.eye(4) / PRIOR_SCALE**2)
    pull, noise = design.T @ (weights * target) / noise[:, 0], noise[:, 0, 0]
    means = np.einsum("gij,gj->gi", covariance, pull)
    log_share = np.linalg.slogdet(covariance)[1] / 2 + (means * pull).sum(1) / 2
    log_share -= (weights.sum() / 2 + 2) * np.log(noise)
    log_share -= (weights @ target**2 / 2 + 0.5 / spread**2) / noise
    share, means = special.softmax(log_share), means @ test.T
    variance = np.einsum("ti,gij,tj->gt", test, covariance, test) + (means - share @ means) ** 2
    mean, std = share @ means * spread + center + 50, np.sqrt(share @ variance) * spread
    return (
        np.abs((uq.mean - mean) / std).max(),
        np.abs(np.sqrt(uq.epistemic_var) / std - 1).max(),
        np.abs(uq.aleatoric_var / (share @ noise * spread**2) - 1).max(),
    )


@pytest.mark.filterwarnings("ignore:Under weighting='frequency'")  # Of 60 rows, some weigh 5.
@pytest.mark.parametrize("n_rows", [pytest.param(60, marks=pytest.mark.slow), 1000])
@pytest.mark.parametrize("sampler", ["auto", "sgld", PLAIN], ids=str)
def test_what_ships_finds_the_exact_posterior_under_unequal_weights(sampler, backend, n_rows):
    assert_array_less(errors_as_shipped(n_rows, sampler, backend), [0.25, 0.15, 0.03])


def test_that_fails_when_the_weights_are_ignored():
    assert errors_as_shipped(60, tell_weights=False)[1] > 0.15
