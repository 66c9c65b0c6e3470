"""Rows one at a time can look right while their average is wrong. These fits are the default."""

import numpy as np
import pytest
from helpers import shifted
from numpy.testing import assert_allclose
from scipy import special
from sklearn.exceptions import ConvergenceWarning

from sksgld import SGLDClassifier, SGLDRegressor
from sksgld._model.posterior import Posterior
from sksgld.samplers._sghmc import SGHMCStepper

# With 200 draws, a ratio is measured to about 6%. It differs about as much between tables.
TOLERANCE = 0.2
NOISES = {
    "classes": lambda s, rng: rng.random(len(s)) < special.expit(s),
    "flexible": lambda s, rng: rng.normal(s),
    "gaussian": lambda s, rng: rng.normal(s),
    "negative_binomial": lambda s, rng: rng.poisson(np.exp(0.4 * s)),
}
VARIANCES = {
    "classes": lambda s: special.expit(s) * special.expit(-s),
    "negative_binomial": lambda s: np.exp(0.4 * s),
}


def signal(X):
    return X[:, 0] + np.sin(2 * X[:, 1])


def fit(name, n_rows, *, seed=0, weighted=False, **settings):
    rng = np.random.default_rng(shifted(seed))
    X, weights = rng.normal(size=(n_rows, 3)), rng.choice([0.5, 1.5], n_rows) if weighted else None
    model = SGLDClassifier() if name == "classes" else SGLDRegressor(likelihood=name)
    model.set_params(random_state=shifted(seed), weighting="frequency", **settings)
    return model.fit(X, NOISES[name](signal(X), rng), weights)


def ratios(model, name, n_rows, *, within=False):
    """Return the sd over draws of the average, a half's average and a slope, over the right one."""
    X = np.random.default_rng(shifted(1)).normal(size=(3000, 3))
    draws = model.predict_draws(X)
    if within:  # From one draw to the next, as the fit's own check is.
        draws = np.diff(draws, axis=1) / np.sqrt(2)
    draws = (draws[..., 1] if name == "classes" else draws).reshape(-1, len(X))
    contrasts = np.column_stack([np.ones(len(X)), X[:, 1] > 0, X[:, 0]]) / len(X)
    variance = VARIANCES.get(name, np.ones_like)(signal(X))
    return (draws @ contrasts).std(0) / np.sqrt(variance @ contrasts**2 * len(X) / n_rows)


@pytest.mark.parametrize(
    ("name", "n_rows", "backend"),
    [
        *((name, 1000, "auto") for name in NOISES),
        ("flexible", 300, "fused"),
        pytest.param("flexible", 4000, "fused", marks=pytest.mark.thorough),
        ("classes", 1000, "torch"),
        pytest.param("gaussian", 1000, "torch", marks=pytest.mark.thorough),
    ],
)
def test_averages_and_slopes_are_as_uncertain_as_the_likelihood_allows(name, n_rows, backend):
    # A few far rows set a slope, so it varies between tables. Seed 1 makes the new rows.
    seeds = (0, 2, 3) if n_rows <= 1000 else (0,)
    seeds += (4, 5, 6) * (name == "negative_binomial")  # Its link gives those rows the most say.
    models = [fit(name, n_rows, seed=s, weighted=n_rows == 1000, backend=backend) for s in seeds]
    assert_allclose(np.mean([ratios(m, name, n_rows) for m in models], 0), 1, atol=TOLERANCE)
    for model in models:
        assert model.diagnostics_.fit_check["average_scatter"] == pytest.approx(1, abs=0.4)
        assert not model.diagnostics_.problems


@pytest.mark.thorough
def test_without_the_friction_they_are_too_wide_and_the_fit_says_so(monkeypatch):
    gradient = Posterior.gradient
    monkeypatch.setattr(Posterior, "gradient", lambda self, position, _: gradient(self, position))
    with pytest.warns(ConvergenceWarning, match="Averages of the predictions scatter"):
        model = fit("gaussian", 3000, backend="torch", n_steps=2000, batch_size=150)
    assert ratios(model, "gaussian", 3000)[0] > 1.35


@pytest.mark.filterwarnings("ignore:Averages of the predictions scatter")  # The ends may well.
def test_the_ends_of_steps_scatter_more_than_their_middles(monkeypatch):
    """A known noise and a fixed prior leave nothing to redraw, so both runs take one path."""
    settings = {
        "hidden_layer_sizes": (32,) * 3,
        "noise": 1.0,
        "prior_scale": 0.5,
        "step_size": 0.01,
    }
    middles = ratios(fit("gaussian", 300, **settings), "gaussian", 300)[0]
    monkeypatch.setattr(SGHMCStepper, "sample", property(lambda self: self.position))
    assert ratios(fit("gaussian", 300, **settings), "gaussian", 300)[0] > 1.1 * middles


@pytest.mark.parametrize("name", ["flexible", "classes"])
def test_a_step_that_is_too_long_is_reported(name):
    """Heat grows with the weights in use, so this network is wide and cannot switch itself off."""
    network = {"hidden_layer_sizes": (48, 48, 48), "prior_scale": 0.5}
    with pytest.warns(ConvergenceWarning, match="Averages of the predictions scatter"):
        model = fit(name, 500, step_size=0.02, batch_size=500, **network)
    found = model.diagnostics_.fit_check["average_scatter"]
    assert found == pytest.approx(ratios(model, name, 500, within=True)[:2].max(), rel=0.3)


def test_classes_that_lie_apart_are_not_reported():
    """Their noise allows a total almost no error, and the draws differ by about one row."""
    found = []
    for seed in map(shifted, range(4)):
        X = np.random.default_rng(seed).random((100, 3))
        diagnostics = SGLDClassifier(random_state=seed).fit(X, X[:, 0] > 0.5).diagnostics_
        found.append(diagnostics.fit_check["average_scatter"])
    assert np.mean(found) < 1.2
