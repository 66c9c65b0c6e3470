"""The report, the warning and the export."""

import warnings

import numpy as np
import pytest
import torch
from arviz_stats.base import array_stats
from helpers import ESTIMATORS, quick, shifted, short_runs, target_for
from numpy.testing import assert_allclose
from sklearn.datasets import make_friedman1
from sklearn.exceptions import ConvergenceWarning

from sksgld import SGLDClassifier, SGLDRegressor
from sksgld._diagnostics.convergence import effective_size, r_hat
from sksgld.samplers import SGLD, ParallelTempering


@short_runs
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_30_step_fit_warns(kind, data):
    with pytest.warns(ConvergenceWarning, match="Raise n_steps") as caught:
        model = kind(n_steps=30).fit(data[0], target_for(kind, data[1]))
    assert caught[0].filename == __file__
    assert model.diagnostics_.summary().splitlines()[1].endswith(model.diagnostics_.problems[0])


class TwoModes(torch.nn.Module):
    """Fits y = x at both signs of its weight, but the two differ by a bias."""

    def __init__(self, n_inputs, n_outputs):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(1).sign())

    def forward(self, x):
        return x[:, :1] * self.weight**2 + self.weight.tanh()


@short_runs
def test_chains_stuck_apart_warn(data):
    model = SGLDRegressor(
        module=TwoModes, n_steps=600, n_chains=8, noise=0.1, random_state=shifted(0)
    )
    with pytest.warns(ConvergenceWarning, match="stuck apart"):
        model.fit(data[0], data[0][:, 0])


@short_runs
def test_chains_that_hardly_move_warn(data):
    with pytest.warns(ConvergenceWarning, match="each hardly moving"):
        quick(step_size=1e-9, n_steps=1000, n_chains=4).fit(*data)


def test_a_fit_that_is_still_improving_warns(data):
    model = SGLDRegressor((), sampler=SGLD(preconditioned=False), noise=0.1, step_size=1e-7)
    with pytest.warns(ConvergenceWarning, match="still improving"):
        model.set_params(n_steps=1000, burn_in=0, random_state=shifted(0)).fit(*data)


def test_a_low_acceptance_rate_warns(data):
    model = SGLDRegressor(
        (), sampler="random_walk", noise=0.1, step_size=0.01, random_state=shifted(0)
    )
    with pytest.warns(ConvergenceWarning, match=r"accepted only \d\.\d% of its proposals"):
        model.set_params(n_steps=1000, burn_in=0).fit(*data)


@short_runs
def test_temperatures_that_never_swap_warn(data):
    sampler = ParallelTempering(n_temperatures=2, max_temperature=1e6)
    with pytest.warns(ConvergenceWarning, match="almost never swap"):
        SGLDRegressor((), sampler=sampler, n_steps=600, random_state=shifted(0)).fit(*data)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_good_default_fit_is_quiet(kind):
    X, y = make_friedman1(400, noise=0.5, random_state=shifted(0))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        report = kind(random_state=shifted(0)).fit(X, target_for(kind, y)).diagnostics_
    assert repr(report).startswith("Nothing to change")
    assert np.median(report.prediction_rhat) < 1.3
    assert "no accept step" in report.approximations


def test_an_exact_sampler_on_a_linear_model_converges(data):
    report = SGLDRegressor((), sampler="langevin", random_state=shifted(0)).fit(*data).diagnostics_
    assert max(report.prediction_rhat.max(), report.log_likelihood_rhat) < 1.05
    assert min(report.prediction_ess.min(), report.log_likelihood_ess) > 100
    assert report.approximations == ()
    assert_allclose(report.acceptance_rate, 0.574, atol=0.15)


@short_runs
def test_tempering_reports_its_ladder(data):
    sampler = ParallelTempering(n_temperatures=4, max_temperature=9)
    report = quick(sampler=sampler).fit(*data).diagnostics_
    assert report.swap_rate.shape == (2, 3)
    assert_allclose(report.temperatures[:, [0, -1]], [[1, 9]] * 2)
    assert "swap rates" in report.summary()


@pytest.mark.parametrize("shape", [(4, 50, 3), (2, 9, 2), (3, 20)])
def test_ess_and_r_hat_are_those_of_arviz(shape):
    traces = np.random.default_rng(shifted(0)).normal(size=shape).cumsum(1).round()
    axes = {"chain_axis": 0, "draw_axis": 1}
    assert_allclose(effective_size(traces), array_stats.ess(traces, method="bulk", **axes))
    assert_allclose(r_hat(traces), array_stats.rhat(traces, method="z_scale", **axes))


@short_runs
def test_to_arviz(data):
    import arviz

    model = quick(noise="constant").fit(*data)
    exported = model.to_arviz()
    assert exported.posterior["weights"].dims[:2] == ("chain", "draw")
    assert exported.sample_stats["step_size"].shape == (2, 20)
    ess = arviz.ess(exported, var_names=["prediction"])["prediction"]
    assert_allclose(ess, model.diagnostics_.prediction_ess, rtol=0.1)
    noise = float((exported.posterior["noise_std"] ** 2).mean())
    assert noise == pytest.approx(model.predict_uq(data[0]).aleatoric_var[0], rel=1e-5)


def test_probabilities_that_round_to_one_still_have_an_r_hat():
    X = np.repeat([[-1000.0], [1000.0]], 20, axis=0) + np.arange(40)[:, None] / 10
    model = SGLDClassifier((), prior_scale=1.0, standardize=False, sampler="langevin")
    model.set_params(n_steps=1000, random_state=shifted(0)).fit(X, X[:, 0] > 0)
    assert (model.predict_draws(X).max(-1) == 1).mean() > 0.8
    assert np.isfinite(model.diagnostics_.prediction_rhat).all()
    assert np.ptp(model.diagnostics_.traces["predictions"], axis=(0, 1)).all()
