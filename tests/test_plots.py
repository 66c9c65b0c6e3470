"""The displays draw the right numbers."""

import numpy as np
import pandas as pd
import pytest
from helpers import quick, shifted, short_runs
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.calibration import calibration_curve
from sklearn.datasets import load_iris
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import BayesianRidge, LogisticRegression
from sklearn.metrics import brier_score_loss, log_loss
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import make_pipeline

from sksgld import SGLDClassifier, cross_val_predict_uq, effect_curve, metrics, plots


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def assert_readable(display):
    """Matplotlib would refuse a label that it took for a formula, and warn if no axes fitted."""
    display.figure_.canvas.draw()
    for ax in np.ravel(display.ax_):
        assert min(ax.get_window_extent().size) > 1.2 * display.figure_.dpi


@short_runs
def test_regression_calibration(data):
    model = make_pipeline(quick()).fit(*data)
    display = plots.RegressionCalibrationDisplay.from_estimator(model, *data)
    coverage = metrics.interval_coverage(data[1], model[0].predict_dist(data[0]), coverage=0.7)
    assert display.ax_[0].lines[1].get_ydata()[70] == pytest.approx(coverage)
    display.from_predictions(data[1], (data[1] + 1, 1), name="other", ax=display.ax_)
    labels = [line.get_label() for line in display.ax_[0].lines]
    assert labels == ["calibrated", "SGLDRegressor", "other"]
    assert len(display.plot(pyplot.subplots()[1]).ax_.lines) == 2


@short_runs
def test_reliability(data):
    X, y = data[0], data[1] > 0
    model = quick(SGLDClassifier).fit(X, y)
    display = plots.ReliabilityDisplay.from_estimator(model, X, y, n_bins=5, strategy="uniform")
    expected = calibration_curve(y, model.predict_proba(X)[:, 1], n_bins=5)
    assert_allclose(display.ax_.lines[1].get_data()[::-1], expected)
    X, y = load_iris(return_X_y=True)
    display = plots.ReliabilityDisplay.from_estimator(model.fit(X, y), X, y)
    assert display.frequency @ display.counts / 150 == pytest.approx(model.score(X, y))


@pytest.mark.parametrize("order", [1, -1])
def test_peers_share_their_binning(order):
    rng = np.random.default_rng(shifted(0))
    peers = [rng.beta(1, 30, 1000), rng.beta(1, 3, 1000)][::order]
    y, ax = rng.random(1000) < peers[0], pyplot.subplots()[1]
    for chance in peers:
        counts = plots.ReliabilityDisplay.from_predictions(y, chance, ax=ax).counts
        assert (np.ptp(counts) == 0) == (order == 1)


@short_runs
def test_effects_in_a_grid(data):
    X = pd.DataFrame(data[0], columns=list("abc")).assign(
        town=["x"] * 50 + ["y"] * 30,
        day=pd.date_range("2024-01-01", periods=80).astype(str),
        shop=[f"s{i % 20}" for i in range(80)],
    )
    model = quick().fit(X, data[1])
    display = plots.EffectDisplay.from_estimator(model, X, ["a", "town", "day", "shop"])
    curve, levels, dates, shops = display.ax_
    expected = effect_curve(model, X, "a")
    assert_allclose(curve.lines[0].get_data(), (expected.index, expected["estimate"]))
    band = curve.collections[0].get_paths()[0].vertices[:, 1]
    assert_allclose([band.min(), band.max()], [expected["lower"].min(), expected["upper"].max()])
    assert len(curve.collections[1].get_segments()) == 76
    assert [tick.get_text() for tick in levels.get_xticklabels()] == ["x\n(50)", "y\n(30)"]
    assert dates.lines[0].get_xdata().dtype.kind == "M"
    assert shops.get_xlabel() == "shop (rows; 15 of 20 levels)"
    assert curve.get_ylim() == shops.get_ylim()
    assert shops.get_subplotspec().get_geometry()[:2] == (2, 2)
    again = plots.EffectDisplay.from_predictions(expected, name="again", ax=curve)
    assert len(again.ax_.lines) == 2


@short_runs
def test_effects_on_classes():
    X, y = load_iris(return_X_y=True)
    display = plots.EffectDisplay.from_estimator(quick(SGLDClassifier).fit(X, y), X, 2)
    assert [line.get_label() for line in display.ax_.lines] == ["class 0", "class 1", "class 2"]
    assert_allclose(sum(line.get_ydata() for line in display.ax_.lines), 1)


def test_reliability_of_a_rare_event():
    rng = np.random.default_rng(shifted(0))
    chance = rng.beta(1, 30, 2000)
    y = rng.random(2000) < chance
    display = plots.ReliabilityDisplay.from_predictions(y, chance)
    expected = calibration_curve(y, chance, n_bins=10, strategy="quantile")
    assert_allclose((display.frequency, display.probability), expected)
    for bar, share in zip(display.ax_.collections[1].get_segments(), expected[0], strict=True):
        exact = stats.binomtest(round(200 * share), 200).proportion_ci(0.9)
        assert_allclose(bar[:, 1], exact, atol=1e-9)
    assert (
        f"ECE {metrics.expected_calibration_error(y, chance):.3f}"
        in display.ax_.lines[1].get_label()
    )
    assert display.ax_.get_xlim()[1] < 0.3
    assert display.from_predictions(y, chance, strategy="uniform").counts[0] > 1800


def heights(band):
    return np.unique(band.get_paths()[0].vertices[:, 1])


@short_runs
def test_bands_are_quantiles(data):
    X, y = pd.DataFrame(data[0], columns=["a", "b", "c"]), np.exp(data[1])
    model = quick().fit(X, y)
    ax = plots.PredictionBandDisplay.from_estimator(model, X, y, feature="b").ax_
    means = np.quantile(model.predict_draws(X), [0.05, 0.95], axis=(0, 1), method="hazen")
    assert_allclose(heights(ax.collections[0]), np.unique(means))
    assert_allclose(heights(ax.collections[1]), np.unique(model.predict_interval(X)))
    assert ax.get_xlabel() == "b"
    other = plots.PredictionBandDisplay.from_predictions(X["b"], model.predict_dist(X)).ax_
    assert_allclose(heights(other.collections[1]), heights(ax.collections[1]))
    with pytest.raises(TypeError, match="result of predict_dist; got UQResult"):
        plots.PredictionBandDisplay.from_predictions(X["b"], model.predict_uq(X))


def test_bands_of_variances_alone_are_normal(data):
    model = BayesianRidge().fit(*data)
    (band,) = plots.PredictionBandDisplay.from_estimator(model, data[0]).ax_.collections
    ends = stats.norm(*model.predict(data[0], return_std=True)).interval(0.9)
    assert_allclose(heights(band), np.unique(ends))


@short_runs
def test_rows_at_one_x_get_bars_and_models_share_a_legend(data):
    x, y = pd.Series(["u", "v"] * 40, name="town"), pd.Series(data[1], name="price")
    dist, ax = quick().fit(*data).predict_dist(data[0]), None
    for name in "ab":
        ax = plots.PredictionBandDisplay.from_predictions(x, dist, y, name=name, ax=ax).ax_
    bars = np.array(ax.collections[1].get_segments())[..., 1]
    assert_allclose(bars, np.vstack([dist.interval()[::2], dist.interval()[1::2]]))
    assert ax.get_legend_handles_labels()[1] == [
        "a",
        "90% epistemic",
        "90% with noise",
        "observed",
        "b",
    ]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("town", "price")


@short_runs
def test_bands_along_dates(data):
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=80)})
    display = plots.PredictionBandDisplay.from_estimator(quick().fit(X, data[1]), X, feature="day")
    assert display.x[0] == X["day"][0]


def test_rejection_of_probabilities_against_a_constant(data):
    X, y = data[0], data[1] > np.quantile(data[1], 0.9)
    proba = LogisticRegression().fit(X, y).predict_proba(X)
    for score, metric in (("brier", brier_score_loss), ("log_loss", log_loss)):
        for given in (proba, proba[:, 1]):
            display = plots.RejectionDisplay.from_predictions(y, given, score=score)
            assert display.ax_.lines[0].get_ydata()[0] == pytest.approx(metric(y, proba[:, 1]))
            assert display.baseline[0] == pytest.approx(metric(y, np.full(80, y.mean())))
    constant = plots.RejectionDisplay.from_estimator(DummyClassifier().fit(X, y), X, y)
    assert_allclose((constant.score, constant.baseline), y.var())


def test_displays_of_a_backtest(data):
    (X, y), options = data, {"cv": TimeSeriesSplit(3)}
    dist = cross_val_predict_uq(BayesianRidge(), X, y, method="predict_dist", **options)
    assert_allclose(
        plots.RegressionCalibrationDisplay.from_predictions(y, dist).pit, dist.cdf(y)[20:]
    )
    uq = cross_val_predict_uq(BayesianRidge(), X, y, **options)
    error = plots.RejectionDisplay.from_predictions(y, uq).score[0]
    assert error == pytest.approx(np.sqrt(np.mean((uq.mean - y)[20:] ** 2)))
    assert plots.RejectionDisplay.from_predictions(y, dist).score[0] == pytest.approx(error)
    drawn = plots.PredictionBandDisplay.from_predictions(np.arange(80), dist, y).ax_.lines[0]
    assert_allclose(drawn.get_xdata(), np.arange(20, 80))
    uq = cross_val_predict_uq(LogisticRegression(), X, y > 0, **options)
    assert plots.ReliabilityDisplay.from_predictions(y > 0, uq).counts.sum() == 60
    error = plots.RejectionDisplay.from_predictions(y > 0, uq, score="error_rate").score[0]
    assert error == pytest.approx(np.mean((uq.probs.argmax(1) != (y > 0))[20:]))


@short_runs
def test_rejection(data):
    noisy = data[1] + np.random.default_rng(shifted(0)).normal(
        size=80
    )  # So that some rows are missed.
    X, y = data[0], np.where(noisy > 0, "up", "down")
    model = quick(SGLDClassifier).fit(X, y)
    display = plots.RejectionDisplay.from_estimator(model, X, y, score="error_rate")
    assert display.score[0] == pytest.approx(1 - model.score(X, y))
    assert display.score[40] < display.score[0]
    model = quick().fit(*data)
    error = plots.RejectionDisplay.from_estimator(model, *data).score[0]
    assert error == pytest.approx(np.sqrt(np.mean((model.predict(X) - data[1]) ** 2)))


@short_runs
def test_traces(data):
    model = quick().fit(*data)
    traces, lags = plots.TraceDisplay.from_estimator(model).ax_
    assert_allclose(traces.lines[1].get_ydata(), model.diagnostics_.traces["log_likelihood"][1])
    assert lags.lines[0].get_ydata()[0] == pytest.approx(1)
    display = plots.TraceDisplay.from_estimator(model, data[0])
    assert_allclose(display.traces, model.predict_draws(data[0])[:, :, 0])
    with pytest.raises(ValueError, match="2 axes"):
        display.plot(traces)


@short_runs
def test_an_explanation_of_one_row_and_of_many(data):
    X = pd.DataFrame(np.c_[data[0], data[0] ** 2], columns=["$a_$", "b" * 90, *"cdef"])
    model = quick().fit(X, data[1])
    display = plots.ExplanationDisplay.from_estimator(model, X[:1], background=X, max_columns=3)
    found, ax = display.explanation, display.ax_
    largest = found.iloc[np.argsort(-found["estimate"].abs().to_numpy())]
    widths = [bar.get_width() for bar in ax.patches]
    assert_allclose(widths, [*largest["estimate"][:3], largest["estimate"][3:].sum()])
    assert_allclose(np.array(ax.collections[0].get_segments())[..., 0], largest.iloc[:3, 1:])
    assert ax.get_yticklabels()[-1].get_text() == "3 other columns"
    assert ax.get_title().startswith(f"Predicted {model.predict(X[:1])[0]:.3g},")
    display = plots.ExplanationDisplay.from_estimator(model, X[:9])
    dots = np.vstack([part.get_offsets() for part in display.ax_.collections])[:, 0]
    assert_allclose(np.sort(dots), np.sort(display.explanation["estimate"]))
    assert_readable(display)
    with pytest.raises(ValueError, match="use a list"):
        plots.ExplanationDisplay(display.explanation.loc[0])
    with pytest.raises(ValueError, match="X must be the rows explained"):
        plots.ExplanationDisplay(display.explanation, X)


@short_runs
def test_long_labels_and_many_groups_leave_room_to_draw(data):
    name = "$" + "a very long name " * 8 + "^_$"
    X = pd.DataFrame({"x": data[0][:, 1], name: [f"{name} {i % 12}" for i in range(80)]})
    labels = np.char.add(name, np.digitize(data[1], [-1, 1]).astype(str))
    model = quick(SGLDClassifier, categorical_features=[name]).fit(X, labels)
    explained = plots.ExplanationDisplay.from_estimator(model, X[:1], background=X)
    assert len(explained.ax_) == 3
    assert_readable(explained)
    assert_readable(plots.EffectDisplay.from_estimator(model, X, ["x", name]))
    for kind in (plots.RejectionDisplay, plots.ReliabilityDisplay):
        ax = None
        for peer in range(8):
            ax = (display := kind.from_estimator(model, X, labels, name=f"{name}{peer}", ax=ax)).ax_
        texts = [text.get_text() for text in ax.get_legend().get_texts()]
        assert len(set(texts)) == len(texts) >= 8
        assert_readable(display)
