"""What is read from y: its ends and its scale. And what the user is told of that."""

import pickle

import numpy as np
import pytest
from helpers import all_predictions, assumed, default, normals, observed, quick, shifted, short_runs
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.metrics import mean_poisson_deviance

import sksgld
from sksgld import SGLDRegressor
from sksgld._estimators.rows import new_rows
from sksgld._table.encoding import TableEncoder
from sksgld._table.learning import Kinds

TIMES = np.arange(316.0)[:, None]


@pytest.mark.filterwarnings("ignore:Some predictions of y would go above")
def test_rows_that_tie_at_the_top_of_a_trend_are_no_ceiling():
    model = default().fit(TIMES, np.round(10 + TIMES[:, 0] / 40 + 0.3 * normals(316)))
    low, high = model.predict_interval([[399]])[0]
    assert low <= 20 <= high
    assert model.bounds_ == (0, None)
    assert assumed(model).startswith("y is whole numbers; y has a floor at 0")


def test_rows_that_pile_up_are_a_ceiling():
    model = default().fit(TIMES, np.minimum(TIMES[:, 0] / 100 - 1 + 0.3 * normals(316), 1.5))
    assert model.bounds_ == (None, 1.5)
    assert model.predict_interval([[315], [900]], 0.999).max() == 1.5
    assert "a ceiling at 1.5, since rows pile up there" in repr(model.diagnostics_)


@pytest.mark.parametrize("tidy", [np.asarray, np.round, np.negative])
def test_a_prediction_that_a_guessed_end_clips_warns(tidy):
    y, later = tidy(10 - TIMES[:, 0] / 40 + 0.3 * normals(316)), [[900.0]]
    model = default().fit(TIMES, y)
    model.predict(TIMES)
    for predict in (model.predict, model.predict_interval, model.predict_draws, model.sample_y):
        with pytest.warns(UserWarning, match=r"would go (below|above) 0.*bounds=") as caught:
            predict(later)
        assert len(caught) == 1
    stated = clone(model).set_params(bounds=model.bounds_).fit(TIMES, y)
    assert_allclose(stated.predict(TIMES), model.predict(TIMES), atol=0.3)
    assert stated.predict(later) * y[0] >= 0
    free = clone(model).set_params(bounds=(None, None)).fit(TIMES, y)
    assert free.predict(later) * y[0] < 0
    assert free.bounds_ == (None, None)


@short_runs
@pytest.mark.parametrize("settings", [{}, {"hidden_layer_sizes": ()}, {"backend": "torch"}])
def test_stated_bounds_hold_and_take_only_the_probability_that_rows_gave_them(settings, data):
    X, y = data[0], np.c_[expit(3 * data[1]), data[1].clip(-1, 2) / 4]
    model = quick(bounds=[(0, 1), (-0.25, None)], **settings).fit(X, y)
    assert model.bounds_ == [(0, 1), (-0.25, None)]
    samples = model.sample_y(5 * X, 20)
    assert samples[..., 0].min() >= 0
    assert samples[..., 0].max() <= 1
    assert samples[..., 1].min() == -0.25
    at_floor = model.predict_dist(X).cdf([0, -0.25]).mean(0)
    assert at_floor[0] == 0
    assert at_floor[1] == pytest.approx(np.mean(y[:, 1] == -0.25), abs=0.12)


@short_runs
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bounds": (0, None)}, r"outside bounds=\(0.0, inf\) in 1 row.*-1.0 at position 3"),
        ({"bounds": [(-5, 5)] * 2}, "2 pairs, but y has 1"),
        ({"bounds": (-5, 5), "likelihood": "gaussian"}, "cannot keep to"),
        *[({"bounds": odd}, "bounds must be") for odd in [(1, 0), (0,), 3, "none", (np.nan, 1)]],
        *[({"bounds": odd}, "bounds must be") for odd in [None, ("0", 1), [], [(0, 1), 2]]],
    ],
)
def test_bad_bounds_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        quick(**settings).fit(np.eye(5), [0, 1, 2, -1, 3])


@pytest.mark.filterwarnings("ignore:The predicted total of y")
@pytest.mark.thorough
@pytest.mark.parametrize("sd", [1, 2])
def test_a_wide_amount_does_as_well_as_its_logarithm(sd):
    X = normals(2000, 3)
    y, new = np.exp(3 + X[:, 0] + sd * normals(2000, stream=1)), np.s_[1000:]
    model = default(n_steps=2000).fit(X[:1000], y[:1000])
    logged = TransformedTargetRegressor(clone(model), func=np.log, inverse_func=np.exp)
    ours, theirs = (sksgld.predict_dist(m, X[new]) for m in (model, logged.fit(X[:1000], y[:1000])))
    assert "log scale" in assumed(model)
    assert ours.crps(y[new]).mean() < 1.03 * theirs.crps(y[new]).mean()
    assert ours.logpdf(y[new]).mean() > theirs.logpdf(y[new]).mean() - 0.03
    assert not ours.cdf(0).any()
    assert np.median(np.abs(np.log(ours.ppf(0.5)) - 3 - X[new, 0])) < 0.25


@pytest.mark.filterwarnings("ignore:The predicted total of y")
@pytest.mark.thorough
@pytest.mark.parametrize("sign", [1, -1])
def test_the_mean_of_heavy_costs_with_zeros(sign):
    X = normals(3000, 3)
    claims = normals(3000, stream=1) + 0.4 * X[:, 1] > 0.8
    y = sign * claims * np.exp(5 + 0.5 * X[:, 0] + 1.5 * normals(3000, stream=2))
    model = default(n_steps=2000).fit(X, y)
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.05)
    assert np.exp(model.predict_dist(X[:500]).logpdf(0)).mean() == pytest.approx(0.77, abs=0.06)


@pytest.mark.thorough
def test_wide_counts_are_predicted_nearly_as_well_as_by_the_truth():
    rng, X = np.random.default_rng(shifted(1)), normals(3000, 2)
    mean = np.exp(1.5 * X[:, 0])
    y = rng.negative_binomial(5, 5 / (5 + mean))
    found = default(n_steps=2000).fit(X[:1500], y[:1500]).predict(X[1500:])
    deviances = [mean_poisson_deviance(y[1500:], m) for m in (found, mean[1500:])]
    assert deviances[0] < 1.25 * deviances[1]


@short_runs
def test_a_skew_that_the_columns_explain_is_no_reason_for_a_log_scale():
    X = normals(300, 1)
    y = 5 + np.exp(X[:, 0].clip(max=2)) + 0.5 * normals(300, stream=1)
    assert "log scale" not in assumed(quick(n_steps=20).fit(X, y))


@short_runs
@pytest.mark.parametrize("n_columns", [1, 30, 400])
def test_without_a_signal_the_noise_alone_decides_the_scale(n_columns):
    X, noise = normals(200, n_columns), normals(200, stream=1)
    for y, logged in ((noise, False), (4 + noise, False), (np.exp(1.5 * noise), True)):
        assert ("log scale" in assumed(quick(n_steps=2, thin=1).fit(X, y))) == logged


@short_runs
def test_a_log_scale_is_saved_continued_and_the_same_in_any_unit():
    X = normals(200, 2)
    y = np.exp(X[:, 0] + 1.5 * normals(200, stream=1))
    model = quick(warm_start=True).fit(X, y)
    assert "log scale" in assumed(model)
    assert_array_equal(
        all_predictions(pickle.loads(pickle.dumps(model)), X), all_predictions(model, X)
    )
    assert_allclose(quick().fit(X, 1024 * y).predict(X), 1024 * model.predict(X), rtol=0.05)
    assert model.fit(X, y).n_draws_ == 60
    assert "log scale" in assumed(model.fit(X[:150], y[:150] - 0.1))
    assert model.bounds_[0] is None


@short_runs
def test_an_end_may_be_stated_with_noise_that_varies(data):
    X, y = data[0], np.abs(data[1])
    model = quick(n_steps=50, bounds=(0, None), noise="heteroscedastic").fit(X, y)
    assert (model.likelihood_, model.bounds_) == ("flexible", (0, None))


@short_runs
def test_rows_taken_for_copies_are_listed(data):
    rows = np.r_[:80, :7]
    assert "7 row(s) that repeat others" in assumed(quick().fit(data[0][rows], data[1][rows]))
    assert not quick().fit(*data).diagnostics_.assumptions


@short_runs
@pytest.mark.parametrize("bounds", [(0, 1e300), (-1e300, 1e15), (-1.7e308, None)])
def test_an_end_that_is_out_of_reach_is_as_none(bounds, data):
    X, y = data[0], 9 + data[1]
    near = tuple(end if end == 0 else None for end in bounds)
    model = quick(bounds=bounds).fit(X, y)
    assert model.bounds_ == bounds
    assert_array_equal(all_predictions(model, X), all_predictions(quick(bounds=near).fit(X, y), X))


@short_runs
def test_a_few_normal_rows_seldom_get_a_log_scale_by_chance():
    X, noise = normals(2, 100, 20, 1)
    models = [quick(n_steps=2, thin=1).fit(x, (x + e)[:, 0]) for x, e in zip(X, noise, strict=True)]
    assert sum("log scale" in assumed(model) for model in models) <= 2


@pytest.mark.parametrize("n_columns", [1, 200])
def test_the_rough_fit_does_not_give_y_away(n_columns):
    """With as many inputs as rows, a centred y follows exactly from that of the other rows."""
    settings, found = SGLDRegressor(hidden_layer_sizes=())._settings(), []
    for rows in normals(10, 60, n_columns + 1):
        encoder, cells = TableEncoder.of_numbers(rows[:, 1:])
        distinct = new_rows(settings, Kinds(encoder), cells, observed(rows[:, :1]))
        y = distinct.evidence.observed.values[:, 0]
        found.append(np.mean((distinct.pilot.predict(np.arange(60), y) - y) ** 2) / y.var())
    assert np.mean(found) == pytest.approx(1, abs=0.1)
