"""Bayesian linear regression through `fit`, with the step size tuning itself."""

import numpy as np
import pytest
from helpers import SAMPLERS, assert_fit_recovers_linear_regression, linear_problem

from sksgld import SGLDRegressor
from sksgld._model.batches import Batches
from sksgld.samplers import SGLD, Langevin
from sksgld.samplers._schedules import SCHEDULES

PLAIN = SGLD(preconditioned=False)


@pytest.mark.parametrize("n_rows", [100, 1600])
@pytest.mark.parametrize("sampler", [*SAMPLERS, PLAIN, Langevin(langevin_probability=0.5)], ids=str)
def test_full_batch(sampler, n_rows):
    n_chains = 4 if sampler == "parallel_tempering" else 16
    assert_fit_recovers_linear_regression(
        n_rows, sampler=sampler, n_chains=n_chains, batch_size=n_rows
    )


@pytest.mark.parametrize(("n_rows", "batch_size"), [(100, 32), (1600, 32), (1600, 256)])
@pytest.mark.parametrize("sampler", ["sghmc", "sgld", PLAIN], ids=str)
def test_minibatches(sampler, n_rows, batch_size):
    assert_fit_recovers_linear_regression(
        n_rows, sampler=sampler, batch_size=batch_size, n_steps=10_000
    )


@pytest.mark.parametrize("schedule", [*list(SCHEDULES)[1:], lambda step, n_steps: 0.5])
def test_schedules(schedule):
    assert_fit_recovers_linear_regression(100, sampler="sgld", schedule=schedule, n_chains=128)


def test_it_fails_when_a_minibatch_is_not_scaled_up(monkeypatch):
    advance = Batches.advance

    def unscaled(self):
        advance(self)
        self.current.weights.fill_(1)

    monkeypatch.setattr(Batches, "advance", unscaled)
    with pytest.raises(AssertionError):
        assert_fit_recovers_linear_regression(1600, batch_size=256)


@pytest.mark.parametrize("sampler", ["sghmc", "langevin"])
def test_the_noise_prior_is_in_the_units_of_y(sampler):
    X, y, *_ = linear_problem(100)
    model = SGLDRegressor((), sampler=sampler, noise_prior=(50, 50 * 30.0**2), random_state=0)
    noise = model.fit(X, 10 * y).predict_uq(X[:1]).aleatoric_var
    squares = np.linalg.lstsq(np.column_stack([X, np.ones(100)]), 10 * y)[1]
    assert noise == pytest.approx((50 * 30**2 + squares / 2) / (50 + 96 / 2 - 1), rel=0.05)
