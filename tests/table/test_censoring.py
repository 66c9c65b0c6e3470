"""Survival times and detection limits."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import all_predictions, quick, shifted, short_runs
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.metrics import concordance_index_censored
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.util import Surv

import sksgld
from sksgld import SGLDClassifier, SGLDRegressor, censored, metrics, plots
from sksgld._utils.concordance import concordance

past_follow_up = pytest.mark.filterwarnings("ignore:Some predictions reach well past")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def truth(X):
    return stats.weibull_min(1.5, scale=100 * np.exp(0.5 * X[:, 0]))


def study(n_rows, end=90, batch=0):
    """Return X, y and the true times. Most rows that are censored share the study's `end`."""
    rng = np.random.default_rng(shifted(batch))
    X = rng.normal(size=(n_rows, 2))
    times, watched = truth(X).rvs(random_state=rng), rng.uniform(0, 4 * end, n_rows).clip(max=end)
    return X, Surv.from_arrays(times <= watched, np.minimum(times, watched)), times


@pytest.fixture(scope="module")
def survival():
    return SGLDRegressor(random_state=shifted(0)).fit(*study(600)[:2])


def test_survival_curves_are_those_of_the_uncensored_times(survival):
    X, y, _ = study(1000, batch=1)
    dist = survival.predict_dist(X)
    for time in (20, 50, 89):
        assert np.abs(dist.sf(time) - truth(X).sf(time)).mean() < 0.06
    assert_allclose(dist.sf(50), 1 - dist.cdf(50), atol=1e-12)
    assert dist.sf(90 - 1e-6).mean() == pytest.approx(dist.sf(90).mean(), abs=1e-5)
    assert metrics.regression_calibration_error(y, dist) < 0.04
    assert survival.bounds_ == (0, None)
    assert not survival.diagnostics_.problems
    assert "followed up to 90;" in " ".join(survival.diagnostics_.assumptions)


def test_what_depends_on_the_time_after_the_follow_up_warns(survival):
    X = study(20)[0]
    for question in (SGLDRegressor.predict, sksgld.predict_total):
        with pytest.warns(UserWarning, match=r"past the last follow-up, at 90\..*sf.*median"):
            question(survival, X)
    with pytest.warns(UserWarning, match="past the last follow-up") as caught:
        effect = sksgld.average_effect(survival, X, 0, [0, 1])
    assert {item.filename for item in caught} == {__file__}
    assert effect["lower"][1] > 0
    with pytest.warns(UserWarning, match="times are past the last follow-up"):
        survival.predict_dist(X).sf(91)
    assert survival.predict([[-2.5, 0]]) < 60  # Nearly all of that one lies within it.


@past_follow_up
def test_the_score_is_the_concordance(survival):
    X, y, _ = study(300, batch=1)
    y["time"], X = y["time"].round(-1), X.round(1) * [1, 0]
    expected = concordance_index_censored(y["event"], y["time"], -survival.predict(X))[0]
    assert survival.score(X, y) == pytest.approx(expected)
    rows = np.repeat(np.arange(300), weights := np.arange(300) % 3)
    assert survival.score(X, y, weights) == pytest.approx(survival.score(X[rows], y[rows]))
    with pytest.raises(ValueError, match="concordance is undefined"):
        survival.score(X[~y["event"]], y[~y["event"]])


def test_the_concordance_of_ranges():
    ranges = np.array([[-np.inf, 1], [1, 1], [1, 3], [2, 2], [3, np.inf]])
    # The ranges order the rows 0 and 1 before 2, 3 and 4, and 2 and 3 before 4.
    assert concordance(ranges, np.array([0, 5, 9, 1, 5]), np.ones(5)) == (5 + 0.5) / 8


@short_runs
@pytest.mark.parametrize("likelihood", ["flexible", "gaussian", "student_t"])
def test_a_detection_limit(likelihood):
    rng = np.random.default_rng(shifted(0))
    X = rng.normal(size=(1400, 2))
    values = 1 + X[:, 0] + 0.5 * rng.normal(size=1400)
    y = censored(np.where(values < 0.7, -np.inf, values), np.maximum(values, 0.7))
    model = quick(likelihood=likelihood, n_steps=1500, n_chains=4, thin=20).fit(X[:400], y[:400])
    hidden = values[400:] < 0.7
    dist = model.predict_dist(X[400:])
    assert 0.82 < metrics.interval_coverage(values[400:], dist) < 0.97
    assert dist.cdf(0.7).mean() == pytest.approx(hidden.mean(), abs=0.05)
    assert dist.ppf(0.05).min() < 0
    assert not model.diagnostics_.problems


@short_runs
@pytest.mark.parametrize("floor", [0, -np.inf])
def test_concentrations_under_a_limit_stay_positive(floor):
    rng = np.random.default_rng(shifted(0))
    X = rng.normal(size=(300, 2))
    values = np.exp(X[:, 0] + 0.7 * rng.normal(size=300))
    y = censored(np.where(values < 0.7, floor, values), np.maximum(values, 0.7))
    dist = quick(n_steps=1000).fit(X, y).predict_dist(X)
    assert dist.ppf(0.01).min() > 0
    assert metrics.interval_coverage(values, dist) > 0.82


@short_runs
@pytest.mark.parametrize("step", [1, 0.1])
def test_a_range_from_zero_includes_zero(step):
    rng = np.random.default_rng(shifted(0))
    X, counts = rng.normal(size=(400, 1)), rng.poisson(1.5, 400)
    y = censored(step * counts * (counts > 1), step * np.maximum(counts, 1))
    dist = quick(n_steps=600).fit(X, y).predict_dist(X)
    assert dist.cdf(0).mean() > 0.1
    assert_allclose(np.exp(dist.logpdf(y))[counts <= 1], dist.cdf(step)[counts <= 1], rtol=1e-5)


@short_runs
def test_times_as_durations_and_frames(survival):
    X, y, _ = study(30)
    with pytest.raises(ValueError, match="such as days"):
        survival.predict_dist(X).sf(np.timedelta64(1, "W"))
    with pytest.warns(UserWarning, match="taken as two targets.*sksgld.censored"):
        quick(n_steps=20).fit(X, pd.DataFrame(y))


@short_runs
@past_follow_up
@pytest.mark.parametrize("spacing", [30, None], ids=["visits", "one inspection"])
def test_no_exact_time(spacing):
    X, _, times = study(2400)
    seen = np.random.default_rng(shifted(1)).uniform(5, 200, 2400)
    y = censored(np.where(times > seen, seen, 0), np.where(times > seen, np.inf, seen))
    y = censored(times // spacing * spacing, (times // spacing + 1) * spacing) if spacing else y
    dist = quick(n_steps=1500).fit(X, y).predict_dist(X)
    assert np.abs(dist.sf(90) - truth(X).sf(90)).mean() < 0.055


@short_runs
@past_follow_up
def test_both_forms_and_any_order_give_one_fit(backend):
    X, y, _ = study(80)
    upper = pl.Series(np.where(y["event"], y["time"], np.inf))
    own = censored(pd.Series(y["time"], dtype="Float64"), upper)
    model = quick(backend=backend).fit(X, y)
    expected = all_predictions(pickle.loads(pickle.dumps(model)), X)
    assert_array_equal(all_predictions(model.fit(X[::-1], own[::-1]), X), expected)
    times = y["time"]
    assert_array_equal(
        model.fit(X, censored(times, times)).predict(X), model.fit(X, times).predict(X)
    )


@short_runs
@past_follow_up
@pytest.mark.parametrize("likelihood", ["flexible", "gaussian"])
def test_weights_and_warm_starts(likelihood):
    X, y, times = study(80)
    rows, model = np.r_[:80, :20], quick(likelihood=likelihood, weighting="frequency")
    expected = model.fit(X[rows], y[rows]).predict(X)
    assert_array_equal(model.fit(X, y, np.bincount(rows)).predict(X), expected)
    assert model.set_params(warm_start=True).fit(X, y, np.bincount(rows)).n_draws_ == 60
    y["event"][np.argmax(y["event"])] = False
    assert model.fit(X, y, np.bincount(rows)).n_draws_ == 20
    assert model.fit(X, times)._state.follow_up == np.inf
    assert model.fit(X, y).score(X, y) > 0.55


@short_runs
@past_follow_up
@pytest.mark.parametrize("unit", [1, 0.37])
def test_zero_and_tied_times(unit):
    X, y, _ = study(600, end=89.9)  # The last period must be whole, or it could have no event.
    y["time"] = y["time"] // 15 * unit
    assert (y["time"] == 0)[y["event"]].any()
    assert (y["time"] == 0)[~y["event"]].any()
    model = quick(n_steps=1000).fit(X, y)
    times, expected = kaplan_meier_estimator(y["event"], y["time"])
    assert_allclose([model.predict_dist(X).sf(t).mean() for t in times], expected, atol=0.05)
    assert np.isfinite(metrics.negative_log_likelihood(y, model.predict_dist(X)))


@past_follow_up
def test_one_event_gives_a_wide_answer():
    X = study(100)[0]
    y = Surv.from_arrays(np.arange(100) == 0, np.where(np.arange(100) == 0, 40, 90))
    dist = SGLDRegressor(random_state=shifted(0)).fit(X, y).predict_dist(X)
    assert dist.sf(90).mean() > 0.9
    assert np.median(dist.std()) > 45


@short_runs
@past_follow_up
def test_pipelines_searches_folds_and_arviz():
    X, y, _ = study(120)
    pipeline = make_pipeline(StandardScaler(), quick())
    scoring = {"nll": metrics.neg_nll_scorer, "ece": metrics.neg_ece_scorer}
    search = GridSearchCV(pipeline, {}, scoring=scoring, refit="nll", cv=2).fit(X, y)
    dist = sksgld.cross_val_predict_uq(pipeline, X, y, cv=2, method="predict_dist")
    assert metrics.negative_log_likelihood(y, dist) == pytest.approx(-search.best_score_)
    expected = np.where(y["event"], dist.logpdf(y["time"]), np.log(dist.sf(y["time"])))
    assert_allclose(dist.logpdf(y), expected, atol=1e-4)
    pit, levels = metrics.pit_values(y, dist), dist.cdf(y["time"])
    assert_allclose(pit[y["event"]], levels[y["event"]])
    assert (pit > levels)[~y["event"]].all()
    assert len(plots.RegressionCalibrationDisplay.from_predictions(y, dist).pit) == 120
    bands = plots.PredictionBandDisplay.from_predictions(X[:, 0], dist, y).ax_.collections
    assert [len(c.get_offsets()) for c in bands[-3:]] == [sum(~y["event"]), 0, sum(y["event"])]
    model = quick().fit(X, y)
    logs = model.to_arviz(X, y).log_likelihood["y"].to_numpy()
    assert_allclose(np.log(np.exp(logs).mean((0, 1))), model.predict_dist(X).logpdf(y), atol=1e-4)


def test_the_display(survival):
    X, y, _ = study(200, batch=1)
    high = np.where(X[:, 0] > 0, "high", "low")
    display = plots.SurvivalDisplay.from_estimator(survival, X, y, by=high)
    curve, dist = display.curves.loc["high"], survival.predict_dist(X[high == "high"])
    assert (curve.index[0], curve.index[-1]) == (0, 90)
    assert_allclose(curve["estimate"], [dist.sf(t).mean() for t in curve.index], atol=1e-6)
    assert (curve["upper"] - curve["lower"]).iloc[-1] > 0.02
    times, expected = kaplan_meier_estimator(y["event"][high == "low"], y["time"][high == "low"])
    assert_allclose(display.kaplan_meier["low"][times], expected)
    labels = [text.get_text() for text in display.ax_.get_legend().texts]
    assert labels == ["high", "low", "Kaplan-Meier"]
    rows = plots.SurvivalDisplay.from_predictions(survival.predict_dist(X[:3]), times=[50]).curves
    assert_allclose(rows["estimate"], survival.predict_dist(X[:3]).sf(50), atol=1e-6)
    with pytest.raises(ValueError, match="up to 10 groups"):
        plots.SurvivalDisplay.from_estimator(survival, X, by=0)


def test_kaplan_meier_under_a_limit(survival):
    X, y = np.zeros((4, 2)), censored([0, 2, 3, 4], [1, 2, 3, 4])
    steps = plots.SurvivalDisplay.from_estimator(survival, X, y).kaplan_meier[None]
    assert steps.to_dict() == pytest.approx({1: 0.75, 2: 0.5, 3: 0.25, 4: 0})
    with pytest.warns(UserWarning, match="one side alone"):
        plots.SurvivalDisplay.from_estimator(survival, X, censored([1, 2, 3, 4], 9))


@pytest.mark.parametrize(
    "question",
    [
        metrics.crps,
        metrics.interval_coverage,
        metrics.interval_score,
        lambda y, dist: dist.sf(y),
        pytest.param(plots.RejectionDisplay.from_predictions, marks=past_follow_up),
    ],
)
def test_what_is_undefined_says_so(survival, question):
    X, y, _ = study(10)
    with pytest.raises(ValueError, match="undefined for a censored y"):
        question(y, survival.predict_dist(X))


@pytest.mark.parametrize(
    ("lower", "upper", "message"),
    [
        ([1, 5, 3], [2, 4, 2], r"lower end above.*2 row\(s\), at positions 1, 2"),
        ([1, None], [1, 2], "NaN.*position 1"),
        ([1, np.inf], np.inf, "same infinity.*position 1"),
        ([1, 2], [1, 2, 3], "one length"),
        ([True, False], [3, 4], "not flags.*numpy.where"),
        (["<1", "2"], 3, "must hold numbers"),
        (pd.to_timedelta([1, 2], "D"), np.inf, "such as days"),
    ],
)
def test_bad_ranges(lower, upper, message):
    with pytest.raises(ValueError, match=message):
        censored(lower, upper)


def survival_array(event, time):
    return np.array(list(zip(event, time, strict=True)), [("e", type(event[0])), ("t", float)])


@short_runs
@pytest.mark.parametrize(
    ("y", "settings", "message"),
    [
        (survival_array([True, False, True], [1, -2, 3]), {}, "negative survival time.*position 1"),
        (survival_array([True, False, True], [1, 2, np.nan]), {}, "NaN.*position 2"),
        (survival_array([1, 2, 1], [1, 2, 3]), {}, "events of True and False, or 1 and 0"),
        (censored([1, 2, 3], np.inf), {}, "Every row of y has an open upper end"),
        (censored([5, 5, -np.inf], [np.inf, np.inf, 5]), {}, "which side of 5"),
        (censored([1, 2, 3], [1, 2, 9]), {"bounds": (2, None)}, "outside bounds.*position 0"),
        (censored([1, 2, 3], [1, 2, 9]), {"likelihood": "poisson"}, "not 'poisson'"),
        (censored([1, 2, 3], [1, 2, 9]), {"exposure": 0}, "no exposure"),
        (censored([1, 2, 3], [1, 2, 9]), {"kind": SGLDClassifier}, "needs SGLDRegressor"),
    ],
)
def test_refusals(y, settings, message):
    with pytest.raises(ValueError, match=message):
        quick(**settings).fit([[1], [2], [3]], y)


@pytest.mark.parametrize("events", [(0, 1), (0.0, 1.0), (1, 2), (1, 1)])
def test_events_in_place_of_lower_ends_are_refused(events):
    with pytest.raises(ValueError, match=r"flags.*censored\(time, numpy.where\(event"):
        censored(np.resize(events, 20), np.arange(80, 100))
    assert len(censored([0, 1, 0, 1], [1, 2, 2, 3])) == 4


@short_runs
def test_every_form_of_a_survival_time_gives_one_fit(data):
    X, time, event = data[0], np.exp(data[1]), data[0][:, 2] > -0.5
    y = censored(time, np.where(event, time, np.inf))
    expected = quick().fit(X, y).score(X, y)
    for same in (list(y), *(survival_array(event.astype(t), time) for t in (bool, int, float))):
        assert quick().fit(X, same).score(X, same) == expected
