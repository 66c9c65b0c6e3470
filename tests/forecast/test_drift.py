"""What a backtest measures, and how that reaches every answer."""

import copy
import pickle
import warnings
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from helpers import default, normals, quick, shifted, short_runs
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from sksgld import SGLDClassifier, average_effect, censored, plots, predict_total
from sksgld._predict.drift import Span
from sksgld._predict.paths import Path, Places, scores
from sksgld._sampling.recovery import StepSizeError

pytestmark = short_runs


def panel(n_groups, n_times, stream=0, common=0.0, own=0.0, shock=0.0):
    """Return X, and f: x, with a walk of all groups, one of each, and a shock at each time."""
    rng = np.random.default_rng(shifted(stream))
    X = pd.DataFrame(
        {
            "day": pd.date_range("2020", periods=n_times).repeat(n_groups),
            "shop": [f"s{j}" for j in range(n_groups)] * n_times,
            "x": rng.normal(size=n_groups * n_times),
        }
    )
    steps = common * rng.normal(size=(n_times, 1)) + own * rng.normal(size=(n_times, n_groups))
    return X, X["x"].to_numpy() + (steps.cumsum(0) + shock * rng.normal(size=(n_times, 1))).ravel()


def inside(truth, intervals):
    lower, upper = np.asarray(intervals)[:, -2:].T
    return (lower <= np.asarray(truth)) & (np.asarray(truth) <= upper)


def without_drift(model):
    steady = copy.copy(model)
    steady._state = replace(model._state, drift=None)
    return steady


@pytest.fixture(scope="module")
def walks():
    X, f = panel(40, 50, own=0.3)
    y = f + 0.2 * normals(len(f), stream=1)
    with warnings.catch_warnings(action="ignore"):
        return default().fit(X[:1600], y[:1600]), X, y


def test_groups_that_walk_apart_are_covered(walks):
    model, X, y = walks
    X, y = X[1600:], pd.Series(y)[1600:]
    assert 0.82 < inside(y, model.predict_interval(X)).mean() < 0.995
    assert inside(y.groupby(X["shop"]).sum(), predict_total(model, X, by="shop")).mean() > 0.75
    variances = model.predict_uq(X).epistemic_var.reshape(10, 40).mean(1)
    assert variances[-1] > 2 * variances[0]
    assert "the rows of one 'shop'" in str(model.diagnostics_)


def test_the_next_time_starts_from_the_latest_level(walks):
    model, X, y = walks
    errors = [np.std(m.predict(X[1600:1640]) - y[1600:1640]) for m in (model, without_drift(model))]
    assert errors[0] < min(errors[1], 0.6)


def test_the_horizon_in_a_gap_is_that_of_a_tied_walk():
    span = Span.of(0, np.r_[:41, 60:101].astype(float))
    found = span.horizons(np.array([-10, 20.5, 40, 42, 50, 58, 110, np.nan]))
    assert_allclose(100 * found, [-10, 0, 0, -1.8, -5, -1.8, 10, 0])
    assert not Span.of(0, np.array([1990.0, 2000, 2010, 2020])).gaps


def test_a_long_gap_in_the_training_times_gets_drift():
    X, f = panel(60, 60, own=0.3)
    y, gap = f + 0.2 * normals(len(f), stream=1), X.index.isin(range(600, 1800))
    model = default().fit(X[~gap], y[~gap])
    added = model.predict_uq(X).epistemic_var - without_drift(model).predict_uq(X).epistemic_var
    assert not added[~gap].any()
    first, *_, middle = added[600:1200].reshape(10, 60).mean(1)
    assert middle > first > 0
    assert 0.8 < inside(y[gap], model.predict_interval(X[gap])).mean() < 0.99


def test_all_answers_agree_and_a_row_gets_the_same_in_any_call(walks):
    model, X, _ = walks
    X = X[1500:]
    uq, samples = model.predict_uq(X), model.sample_y(X, 1600)
    assert np.abs((samples.mean(1) - uq.mean) / np.sqrt(uq.total_var)).max() < 0.3
    assert np.mean(samples.var(1) / uq.total_var) == pytest.approx(1, abs=0.15)
    total = predict_total(model, X).to_numpy()[0]
    assert_allclose(np.quantile(samples.sum(0), [0.05, 0.95]), total[1:], atol=0.15 * np.ptp(total))
    assert_allclose(model.predict(X[-1:]), uq.mean[-1:], atol=1e-5)
    assert_allclose(model.sample_y(X[::-7], 5), model.sample_y(X, 5)[::-7], atol=1e-4)
    assert_array_equal(pickle.loads(pickle.dumps(model)).sample_y(X, 3), model.sample_y(X, 3))
    assert_allclose(
        model.subsample_draws(64).predict_uq(X).total_var.mean(), uq.total_var.mean(), 0.3
    )


def test_effects_in_later_rows_are_differences_of_predictions(walks):
    model, X, _ = walks
    X = X[1600:]
    for name, values in [
        ("x", [0.0, 1.0]),
        ("shop", ["s1", "s2"]),
        ("day", X["day"].iloc[[0, -1]]),
    ]:
        low, high = (model.predict_draws(X.assign(**{name: value})).mean() for value in values)
        assert average_effect(model, X, name, values)["estimate"].iloc[-1] == pytest.approx(
            high - low, abs=0.03
        )


def test_new_groups_earlier_times_and_blank_times(walks):
    model, X, _ = walks
    row = X[:1]
    odd = [row, row.assign(day=pd.Timestamp("2019-12-01")), row.assign(day=pd.Timestamp("2250"))]
    variances = model.predict_uq(pd.concat(odd)).total_var
    assert 3 * variances[0] < variances[1] < variances[2] < np.inf
    assert np.isfinite(
        model.predict_interval(pd.concat([row.assign(day=pd.NaT), X[-1:].assign(shop="new")]))
    ).all()


def test_a_panel_is_drawn_with_its_past(walks):
    model, X, y = walks
    X = X.assign(day=X["day"].dt.strftime("%Y-%m-%d"))
    ax = plots.PredictionBandDisplay.from_estimator(model, X, y, feature="day").ax_
    assert ax.get_legend().get_title().get_text() == "8 of 40 groups"
    *series, end = ax.lines
    assert [len(line.get_xdata()) for line in series] == [50] * 8
    assert end.get_xdata()[0] == pd.Timestamp("2020-02-09")
    labels = np.where(X["shop"] == "s0", "$5 or $6", "_rest")
    ax = plots.PredictionBandDisplay.from_estimator(model, X, feature="day", by=labels).ax_
    assert {r"\$5 or \$6", " _rest"} < {text.get_text() for text in ax.get_legend().get_texts()}


@pytest.mark.thorough
@pytest.mark.parametrize("target", ["numbers", "classes", "counts", "censored"])
def test_totals_by_time_are_covered_under_a_common_walk(target):
    covered = []
    for stream in range(24):  # A table's ten totals mostly stand or fall together.
        X, f = panel(30, 50, stream, common=0.15, shock=0.4)
        rng, settings = np.random.default_rng(shifted(stream + 99)), {}
        y = given = f + 0.3 * rng.normal(size=len(f))
        if target == "classes":
            y = given = 1 * (rng.random(len(f)) < expit(2 * f))
            settings = {"kind": SGLDClassifier}
        elif target == "counts":
            y = given = rng.poisson(5 * np.exp(f / 2))
            settings = {"likelihood": "negative_binomial"}
        elif target == "censored":
            given = censored(np.minimum(y, 1.5), np.where(y < 1.5, y, np.inf))
        with warnings.catch_warnings(action="ignore"):
            model = quick(**settings, n_steps=600).fit(X[:1200], given[:1200])
            totals = predict_total(model, X[1200:], by="day")
        totals = totals.xs(1, level="class") if target == "classes" else totals
        covered += [*inside(y[1200:].reshape(10, 30).sum(1), totals)]
    assert np.mean(covered) > 0.8


def test_a_backtest_that_shows_no_drift_does_not_rule_out_a_common_walk():
    X, f = panel(10, 40)
    with warnings.catch_warnings(action="ignore"):
        drift = quick().fit(X, f + normals(400, stream=1))._state.drift
    assert drift.variances[0, drift.paths.index(Path("walk", ()))] > 0.005


def test_without_drift_forecasts_stay_narrow_and_effects_whole():
    X, f = panel(10, 200)
    model = default().fit(X[:1600], (f + normals(2000, stream=1))[:1600])
    assert np.diff(model.predict_interval(X[1600:])).mean() < 1.12 * 3.29
    assert np.sqrt(np.mean((model.predict(X[1600:]) - f[1600:]) ** 2)) < 0.25
    assert average_effect(model, X[1600:], "x", [0, 1])["estimate"].iloc[-1] == pytest.approx(
        1, abs=0.12
    )


def test_a_trend_goes_on_and_one_that_ended_stops():
    X, _ = panel(1, 300)
    shares = [
        default().fit(X, f + 0.1 * normals(300, stream=1))._state.drift.trend.share
        for f in (X.index / 30, np.minimum(X.index, 160) / 30)
    ]
    assert shares[0] > 0.9 > 0.5 > shares[1]


@pytest.mark.filterwarnings("ignore:The drift along")  # If no earlier fit has both classes.
@pytest.mark.parametrize(("rate", "first"), [(0.005, 0), (0.005, 610), (0.2, 600), (0.2, 880)])
def test_a_class_that_is_rare_or_came_late_keeps_its_probability(rate, first):
    X, _ = panel(10, 120)
    y = (np.random.default_rng(shifted(1)).random(1200) < rate) & (X.index >= first)
    y[999] = True
    model = quick(SGLDClassifier, n_steps=1000).fit(X[:1000], y[:1000])
    last, following = model.predict_proba(X[950:1050])[:, 1].reshape(2, -1).mean(1)
    assert last / 2 < following < min(3 * last, last + 0.15)


def test_counts_that_start_at_a_launch_do_not_explode():
    X, _ = panel(10, 120)
    y = (X.index >= 720) * np.random.default_rng(shifted(1)).poisson(3, 1200)
    assert 1 < default().fit(X[:1000], y[:1000]).predict(X[-10:]).mean() < 8


def test_each_target_has_its_own_drift():
    X, f = panel(10, 100, common=0.3)
    y = np.c_[f, X["x"]] + 0.3 * normals(1000, 2, stream=1)
    variances = default().fit(X[:800], y[:800]).predict_uq(X[-10:]).epistemic_var.mean(0)
    assert variances[0] > 0.3 > 0.1 > variances[1]


def test_rows_of_one_date_share_a_shock_within_the_training_dates():
    X, f = panel(12, 200, shock=1.0)
    y = f + 0.5 * normals(len(f), stream=1)
    new_dates, new_rows = X["day"].dt.day % 3 == 1, X["shop"] == "s0"
    model = default(n_steps=2000).fit(X[~new_dates & ~new_rows], y[~new_dates & ~new_rows])
    assert np.std((model.predict(X) - f)[new_rows & ~new_dates]) < 0.35
    totals = predict_total(model, X[new_dates], by="day")
    assert 0.75 < inside(y[new_dates].reshape(-1, 12).sum(1), totals).mean() < 1
    # The dates' shocks are independent, so they do not add up as one would.
    assert (
        np.ptp(predict_total(model, X[new_dates]).to_numpy())
        < np.ptp(totals.to_numpy(), axis=1).sum() / 3
    )


@pytest.mark.parametrize("n_times", [1, 3])
def test_with_too_few_times_forecasts_are_wide_and_say_so(n_times):
    X, f = panel(100, n_times + 1)
    X = X.drop(columns="shop")
    model = default(time="day").fit(X[:-100], (f + 0.1 * normals(len(f), stream=1))[:-100])
    assert f"only {n_times} time(s)" in str(model.diagnostics_)
    within = model.predict_uq(X[:-100]).total_var.mean()
    with pytest.warns(UserWarning, match="along column 'day' could not be measured"):
        assert model.predict_uq(X[-100:]).total_var.mean() > 10 * within


@pytest.mark.parametrize(
    ("error", "words"), [(KeyboardInterrupt, "interrupted"), (StepSizeError, "no usable fit")]
)
def test_a_backtest_that_stops_keeps_the_fit(error, words):
    X, y = panel(5, 20)
    with mock.patch("sksgld._forecast.backtest.sample", side_effect=error):
        model = quick().fit(X[:80], y[:80])
    assert_array_equal(model.predict(X[:80]), quick().fit(X[:80], y[:80]).predict(X[:80]))
    with pytest.warns(UserWarning, match=words):
        model.predict(X)


def test_a_warm_start_keeps_the_drift_of_the_same_rows_and_measures_that_of_more():
    X, y = panel(5, 30, own=0.3)
    model = quick(warm_start=True).fit(X[:100], y[:100])
    first = model._state.drift.variances
    assert_array_equal(model.fit(X[:100], y[:100])._state.drift.variances, first)
    assert model.fit(X, y)._state.drift.span.last == X["day"].max().timestamp()


@pytest.mark.parametrize(
    ("shape", "correlation"),
    [
        ("noise", 0),
        ("shock", 0),
        ("swing", np.exp(-0.5)),
        ("offset", 1),
        ("walk", 0.9**0.5),
        ("slope", 1),
    ],
)
def test_paths_have_their_sizes_and_correlations(shape, correlation):
    cells, horizons = np.arange(400.0).repeat(2)[:, None], np.tile([0.09, 0.1], 400)
    path = Path(shape, (0,))
    values = path.sample(Places(cells, horizons, np.arange(800, dtype=np.uint64)), shifted(0), 200)
    values /= path.sizes(horizons)[:, None] * scores(200).std()
    assert_allclose([values.mean(1), values.std(1) - 1], 0, atol=1e-5)
    assert np.mean(values[::2] * values[1::2]) == pytest.approx(correlation, abs=0.12)
    assert values[::2].sum(0).var() == pytest.approx(400, rel=0.4)
