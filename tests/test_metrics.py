"""Metrics against scoringrules and MAPIE."""

import numpy as np
import pytest
import scoringrules
from helpers import quick, shifted, short_runs
from mapie.metrics import calibration, regression
from pytest import approx  # noqa: PT013
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import BayesianRidge, LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_validate

from sksgld import metrics, predict_dist
from sksgld._predict.distribution import from_normals

RNG = np.random.default_rng(shifted(0))
Y, LOC, SCALE = RNG.normal(size=200), RNG.normal(size=(5, 200)), RNG.uniform(0.2, 1, (5, 200))
MIXTURE, NORMAL = from_normals(LOC, SCALE), (LOC[0], SCALE[0])


def test_proper_scores():
    assert metrics.crps(Y, MIXTURE) == approx(scoringrules.crps_mixnorm(Y, LOC.T, SCALE.T).mean())
    assert metrics.crps(Y, NORMAL) == approx(scoringrules.crps_normal(Y, *NORMAL).mean())
    logs = scoringrules.logs_mixnorm(Y, LOC.T, SCALE.T)
    assert metrics.negative_log_likelihood(Y, MIXTURE) == approx(logs.mean())
    weighted = metrics.negative_log_likelihood(Y, MIXTURE, sample_weight=Y > 0)
    assert weighted == approx(logs[Y > 0].mean())


@pytest.mark.parametrize("as_array", [False, True])
def test_intervals(as_array):
    ends = MIXTURE.interval(0.8)
    prediction, theirs = ends if as_array else MIXTURE, ends[:, :, None]
    coverage = metrics.interval_coverage(Y, prediction, coverage=0.8)
    assert coverage == approx(regression.regression_coverage_score(Y, theirs)[0])
    width = metrics.interval_width(prediction, coverage=0.8)
    assert width == approx(regression.regression_mean_width_score(theirs)[0])
    score = metrics.interval_score(Y, prediction, coverage=0.8)
    assert score == approx(scoringrules.interval_score(Y, *ends.T, 0.2).mean())
    assert score == approx(regression.regression_mwi_score(Y, theirs, 0.8))


def test_regression_calibration_error():
    y, zeros = stats.norm.ppf((np.arange(1000) + 0.5) / 1000), np.zeros(1000)
    assert metrics.pit_values(y, (zeros, 1)) == approx(stats.norm.cdf(y))
    errors = [
        metrics.regression_calibration_error(y, (zeros + m, s))
        for m, s in [(0, 1), (0, 1e-9), (99, 1)]
    ]
    assert errors == approx([0, 0.25, 0.5], abs=0.003)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_expected_calibration_error(n_classes):
    rng = np.random.default_rng(shifted(0))
    proba, y = rng.dirichlet(np.ones(n_classes), 500), rng.integers(n_classes, size=500)
    event = (y, proba[:, 1]) if n_classes == 2 else (1 * (y == proba.argmax(1)), proba.max(1))
    expected = calibration.expected_calibration_error(*event, num_bins=11)  # It counts edges.
    assert metrics.expected_calibration_error(np.array(list("abcd"))[y], proba) == approx(expected)
    with pytest.raises(ValueError, match="Pass labels"):
        metrics.expected_calibration_error(0 * y, proba)


@short_runs
@pytest.mark.parametrize("model", [quick(), BayesianRidge(), GaussianProcessRegressor(alpha=0.1)])
def test_scorers_compare_any_probabilistic_regressor(model, data):
    pairs = {
        metrics.neg_nll_scorer: metrics.negative_log_likelihood,
        metrics.neg_crps_scorer: metrics.crps,
        metrics.neg_interval_score_scorer: metrics.interval_score,
        metrics.neg_ece_scorer: metrics.regression_calibration_error,
    }
    (X, y), split = data, [(np.arange(60), np.arange(60, 80))]
    scoring = {scorer.__name__: scorer for scorer in pairs}
    scores = cross_validate(model, X, y, cv=split, scoring=scoring, return_estimator=True)
    (fitted,) = scores["estimator"]
    ours = hasattr(fitted, "predict_dist")
    prediction = fitted.predict_dist(X[60:]) if ours else fitted.predict(X[60:], return_std=True)
    for scorer, metric in pairs.items():
        given = predict_dist(fitted, X[60:]) if metric is metrics.interval_score else prediction
        assert scores[f"test_{scorer.__name__}"] == approx(-metric(y[60:], given))


def test_scorers_for_classifiers(data):
    X, y = data[0], data[1] > 0
    model = LogisticRegression().fit(X, y)
    proba = model.predict_proba(X)
    assert metrics.neg_nll_scorer(model, X, y) == approx(-log_loss(y, proba))
    assert metrics.neg_ece_scorer(model, X, y) == -metrics.expected_calibration_error(
        y, proba[:, 1]
    )


def test_ambiguous_arguments():
    mean, std = NORMAL
    assert metrics.crps(Y, (mean[:, None], std)) == metrics.crps(Y, NORMAL)
    with pytest.raises(ValueError, match="shape"):
        metrics.crps(Y, (mean, std[:1]))
    with pytest.raises(TypeError, match="lower, upper"):
        metrics.interval_coverage(Y, (mean, mean + std))
    with pytest.raises(ValueError, match="among the labels"):
        metrics.expected_calibration_error([0, 1], [0.2, 0.7], labels=["no", "yes"])
