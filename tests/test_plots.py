"""The displays draw the right numbers."""

import numpy as np
import pandas as pd
import pytest
from helpers import quick
from matplotlib import pyplot
from numpy.testing import assert_allclose
from sklearn.calibration import calibration_curve
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline

from sksgld import SGLDClassifier, metrics, plots


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def test_regression_calibration(data):
    model = make_pipeline(quick()).fit(*data)
    display = plots.RegressionCalibrationDisplay.from_estimator(model, *data)
    coverage = metrics.interval_coverage(data[1], model[0].predict_dist(data[0]), coverage=0.7)
    assert display.ax_[0].lines[1].get_ydata()[70] == pytest.approx(coverage)
    display.from_predictions(data[1], (data[1] + 1, 1), name="other", ax=display.ax_)
    labels = [line.get_label() for line in display.ax_[0].lines]
    assert labels == ["calibrated", "SGLDRegressor", "other"]
    assert len(display.plot(pyplot.subplots()[1]).ax_.lines) == 2


def test_reliability(data):
    X, y = data[0], data[1] > 0
    model = quick(SGLDClassifier).fit(X, y)
    display = plots.ReliabilityDisplay.from_estimator(model, X, y, n_bins=5)
    expected = calibration_curve(y, model.predict_proba(X)[:, 1], n_bins=5)
    assert_allclose(display.ax_.lines[1].get_data()[::-1], expected)
    X, y = load_iris(return_X_y=True)
    display = plots.ReliabilityDisplay.from_estimator(model.fit(X, y), X, y)
    assert display.frequency @ display.counts / 150 == pytest.approx(model.score(X, y))


def test_bands(data):
    X = pd.DataFrame(data[0], columns=["a", "b", "c"])
    model = quick().fit(X, data[1])
    ax = plots.PredictionBandDisplay.from_estimator(model, X, data[1], feature="b").ax_
    uq = model.predict_uq(X)
    for band, variance in zip(ax.collections, (uq.epistemic_var, uq.total_var), strict=False):
        top = band.get_paths()[0].vertices[:, 1].max()
        assert top == pytest.approx((uq.mean + 1.64485 * np.sqrt(variance)).max(), rel=1e-4)
    assert ax.get_xlabel() == "b"


def test_rejection(data):
    noisy = data[1] + np.random.default_rng(0).normal(size=80)  # So that some rows are missed.
    X, y = data[0], np.where(noisy > 0, "up", "down")
    model = quick(SGLDClassifier).fit(X, y)
    display = plots.RejectionDisplay.from_estimator(model, X, y)
    assert display.error[0] == pytest.approx(1 - model.score(X, y))
    assert display.error[40] < display.error[0]
    model = quick().fit(*data)
    error = plots.RejectionDisplay.from_estimator(model, *data).error[0]
    assert error == pytest.approx(np.sqrt(np.mean((model.predict(X) - data[1]) ** 2)))


def test_traces(data):
    model = quick().fit(*data)
    traces, lags = plots.TraceDisplay.from_estimator(model).ax_
    assert_allclose(traces.lines[1].get_ydata(), model.diagnostics_.traces["log_likelihood"][1])
    assert lags.lines[0].get_ydata()[0] == pytest.approx(1)
    display = plots.TraceDisplay.from_estimator(model, data[0])
    assert_allclose(display.traces, model.predict_draws(data[0])[:, :, 0])
    with pytest.raises(ValueError, match="2 axes"):
        display.plot(traces)
