"""The gains on the inputs and terms: their gradient, their prior, and what they switch off."""

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import (
    TUNING,
    gain_model,
    largest_z,
    location_scale,
    make_posterior,
    rng_for,
    shifted,
    short_runs,
)
from numpy.testing import assert_allclose
from scipy import special
from sklearn.linear_model import LassoCV, LogisticRegression

from sksgld import SGLDClassifier, SGLDRegressor
from sksgld._model.likelihoods.base import Batch
from sksgld._utils.blocks import split_blocks
from sksgld.samplers import Langevin
from sksgld.samplers._base import Phase

LIKELIHOOD = location_scale("gaussian", [1.0], (), prior=(3.0, [2.0]))


N_EFFECTS, SIZE = 15, 30


def by_hand(position, X):
    """The outputs and input gains of `gain_model` with two units, by the manual's formula."""
    first, last, effects = split_blocks(position, [(3, 4), (1, 3), (1, N_EFFECTS)])
    spread, overall, threshold, number, own_number, derived, bends, decay, *more = effects[:, 0].T
    level, own_level, category, linear, linear_derived, linear_category, output = more
    t = TUNING

    def gains(overall, own_number, own_level, derived, category):
        of_number, of_level = (
            overall + own + spread.exp() * (t.threshold_effect * threshold + t.source_effect * one)
            for own, one in [(own_number, number), (own_level, level)]
        )
        harmonic = t.nonlinear_effect * bends + t.decay_effect * np.log(2) * decay
        sums = of_number, of_number + harmonic + t.kind_effect * derived
        sums += (of_level + t.kind_effect * category,)
        return 1 / (2**-0.5 + (-torch.stack(sums, dim=1)).exp())

    own = t.network_source_effect * own_number, t.network_source_effect * own_level
    of_network = gains(t.overall_effect * overall, *own, derived, category)
    of_line = gains(t.linear_effect * linear, 0, 0, linear_derived, linear_category)
    scale = 1 / (1 / t.network_ceiling + (-t.network_effect * output).exp())
    factors = torch.stack([of_network, of_network, of_line], dim=1)
    sums = (first[:, :, :-1] * factors) @ X.T + first[:, :, -1:]
    network = scale[:, None, None] * last[:, :, :-1] @ sums[:, :2].tanh()
    return sums[:, 2:] + network + last[:, :, -1:], of_network


@pytest.mark.parametrize("most", [0, 2**17])
def test_the_energy_and_its_gradient_match_autograd(most, monkeypatch):
    monkeypatch.setattr("sksgld._model.gains._MAX_DENSE", most)
    rng, model = np.random.default_rng(shifted(0)), gain_model(LIKELIHOOD, (2,), "tanh")
    X, y, position = (torch.tensor(rng.normal(size=s)) for s in [(12, 3), 12, (3, SIZE)])
    posterior, leaf = make_posterior(model, X, y, position), position.clone().requires_grad_()
    posterior.refresh(position)
    outputs, gains = by_hand(leaf, X)
    log_likelihood = LIKELIHOOD.log_density(outputs, y[None], posterior._all_hyper).sum(1)
    log_prior = -(posterior.prior_precision * leaf**2).sum(1) / 2
    (expected,) = torch.autograd.grad(-(log_likelihood + log_prior).sum(), leaf)
    torch.testing.assert_close(posterior.evaluate(position), (log_likelihood, log_prior))
    torch.testing.assert_close(posterior.gradient(position), expected)
    draw, inputs = posterior.draw(position), posterior._batches.current.inputs
    torch.testing.assert_close(draw["input_gain"], gains)
    torch.testing.assert_close(model.outputs(draw["position"], inputs), outputs)


@pytest.mark.parametrize(("noise_error", "sound"), [(1, True), (4, False)])
def test_geweke(noise_error, sound):
    """Alternate y | position with position | y: the prior is kept, unless y is drawn wrongly."""
    rng, model, n = rng_for(), gain_model(LIKELIHOOD, (2,), "tanh"), 4000
    X, position = (
        torch.tensor(np.random.default_rng(shifted(0)).normal(size=(4, 3))),
        torch.zeros(n, SIZE),
    )
    target = make_posterior(model, X, np.zeros(4), position := position.double(), rng=rng)
    start = rng.normal_(position).div_(target.prior_precision.sqrt()).clone()
    stepper = Langevin._stepper(Langevin(), target, position, rng, 0.02)
    inputs, _, weights, _ = target._batches.current
    for _ in range(25):
        outputs = by_hand(position, X)[0]
        y = outputs + noise_error * rng.normal_(torch.empty_like(outputs))
        target._batches.current = Batch(inputs, y, weights)
        stepper.reload()
        for _ in range(4):
            stepper.advance([Phase(1, 2.0)])
    assert (position - start)[:, -N_EFFECTS:].square().median(0).values.min() > 0.1, (
        "an effect is stuck"
    )
    standard = position * target.prior_precision.sqrt()
    assert (max(largest_z(standard, 0), largest_z(standard**2, 1)) < 5) == sound


@short_runs
def test_a_missing_cell_and_a_cycle_have_switches_apart_from_their_column():
    days = pd.date_range("2020-01-01", periods=200, freq="D")
    X = pd.DataFrame({"x": np.where(np.arange(200) % 10, np.arange(200), np.nan), "day": days})
    fitted = SGLDRegressor(n_steps=2, n_chains=1)
    with pytest.warns(match="short"):
        fitted = fitted.fit(X, np.sin(np.arange(200)) + 5 * X["x"].isna())._state
    switches = fitted.model.gains.terms[: fitted.model.n_inputs, 2]
    # x with its curves, whether x is missing, the trend with its harmonics, the month's
    # waves, its days, their intercepts and its last day, and the week's waves.
    assert sorted(np.unique(switches, return_counts=True)[1]) == [1, 1, 1, 2, 2, 3, 6, 13]


def test_the_exported_scale_is_that_of_the_weights():
    rng = np.random.default_rng(shifted(0))
    X = rng.normal(size=(60, 30))
    fitted = SGLDRegressor(random_state=shifted(0)).fit(X, 3 * X[:, 0] + rng.normal(size=60))._state
    variances = fitted.model.exported(fitted.draws)["input_scale"] ** 2
    positions = torch.tensor(fitted.draws["position"]).flatten(0, 1)
    first = split_blocks(positions, fitted.model.shapes)[0]
    weights = first[:, :-1, :-1].unflatten(0, fitted.shape).numpy()  # Not the linear term's.
    scales = np.broadcast_to(np.sqrt(variances)[:, :, None], weights.shape)
    on = scales > 1e-30  # A gain that is off can underflow.
    assert_allclose(np.mean((weights[on] / scales[on]) ** 2), 1, rtol=0.15)
    assert np.median(variances[..., 0]) > 20 * np.median(variances[..., 1:30])


@pytest.mark.thorough
def test_pure_noise_is_taken_for_noise():
    """A fit's epistemic variance is about 0.06. A few wild draws would inflate its noise."""
    rng, variances = np.random.default_rng(shifted(0)), []
    for seed in range(5):
        X, y = rng.normal(size=(600, 100)), rng.normal(size=300)
        uq = SGLDRegressor(random_state=shifted(seed)).fit(X[:300], y).predict_uq(X[300:])
        variances.append((uq.epistemic_var.mean(), uq.aleatoric_var.mean() / y.var()))
    epistemic, noise = np.median(variances, axis=0)
    assert epistemic < 0.2
    assert noise == pytest.approx(1, rel=0.2)
    assert np.max(variances, axis=0)[1] < 1.2


@pytest.mark.thorough
def test_five_useful_columns_are_found_among_a_thousand():
    rng = np.random.default_rng(shifted(0))
    X = rng.normal(size=(600, 1000))
    y = X[:, :5].sum(1) + rng.normal(size=600)
    ours, lasso = (
        model.fit(X[:100], y[:100]).score(X[100:], y[100:])
        for model in (SGLDRegressor(random_state=shifted(0)), LassoCV(alphas=20, eps=0.03))
    )
    assert ours > 0.75 * lasso > 0.3


def test_a_hump_is_found_among_useless_columns_and_the_band_covers_it():
    rng = np.random.default_rng(shifted(0))
    X = rng.random((800, 100))
    truth = 10 * X[:, 0] + 20 * (X[:, 1] - 0.5) ** 2
    model = SGLDRegressor(random_state=shifted(0)).fit(X[:400], truth[:400] + rng.normal(size=400))
    uq = model.predict_uq(X[400:])
    assert np.sqrt(np.mean((uq.mean - truth[400:]) ** 2)) < 0.6  # Without the hump, 1.5.
    assert np.mean(np.abs(uq.mean - truth[400:]) < 1.645 * np.sqrt(uq.epistemic_var)) > 0.8


def test_columns_that_matter_only_together_are_found():
    X = np.random.default_rng(shifted(0)).normal(size=(600, 8))
    y = X[:, 0] * X[:, 1] > 0
    assert (
        SGLDClassifier(random_state=shifted(0)).fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.88
    )


@pytest.mark.thorough
def test_a_logistic_truth_costs_little_more_than_under_logistic_regression():
    """The excess is about 0.004, and scatters by as much from one sample to the next."""
    rng, excesses = np.random.default_rng(shifted(0)), []
    for _ in range(8):
        X = rng.normal(size=(2300, 5))
        p = special.expit(X @ [1, -1, 0.5, 0.5, 0])
        y, truth = rng.random(300) < p[:300], np.c_[1 - p, p][300:]
        ours, peer = (
            -(truth * model.fit(X[:300], y).predict_log_proba(X[300:])).sum(1).mean()
            for model in (SGLDClassifier(random_state=shifted(0)), LogisticRegression())
        )
        excesses.append(ours - peer)
    assert np.mean(excesses) < 0.01
