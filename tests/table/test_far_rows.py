"""Values of y that lie far out, as errors, codes and real tails. And cells of X that do."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import all_predictions, assumed, default, normals, quick, shifted, short_runs
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning

from sksgld import SGLDRegressor, average_effect, censored, predict_total, predict_uq
from sksgld._table.tails import far_sides
from sksgld._utils.tuning import Tuning

LIKELIHOODS = ["auto", "gaussian", "student_t", "negative_binomial", "poisson"]


def rng(stream=0):
    return np.random.default_rng(shifted(stream))


def warned(model, X, y, match):
    """Fit, and check that there is one warning."""
    with pytest.warns(ConvergenceWarning, match=match) as caught:
        model.fit(X, y)
    assert len(caught) == 1
    return model


def losses(n_rows=500, n_large=5):
    y = rng().gamma(4, np.where(np.arange(n_rows) < n_large, 5000, 25))
    return normals(n_rows, 2, stream=1), y


def line(n_rows):
    X = normals(n_rows, 1)
    return X, np.round(50 + 10 * X[:, 0] + 5 * normals(n_rows, stream=1))


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_large_losses_count_in_the_total_and_leave_the_median_alone(likelihood):
    X, y = losses()
    y = y if likelihood in LIKELIHOODS[:3] else y.round()
    model = warned(default(likelihood=likelihood), X, y, "positions 0, 1, 2, 3, 4 .*real tail.*add")
    estimate, lower, upper = predict_total(model, X).iloc[0]
    assert estimate == pytest.approx(y.sum(), rel=0.07)
    assert lower < 0.7 * y.sum() < 1.3 * y.sum() < upper
    assert np.median(model.predict_dist(X).ppf(0.5)) == pytest.approx(95, abs=15)


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
@pytest.mark.parametrize("wild", [9999, 1500, 1e9])
def test_one_wild_value_in_a_small_table(likelihood, wild):
    X, y = line(30)
    typed, message = np.where(np.arange(30) == 7, wild, y), "position 7 .*an error.*would add"
    model = warned(default(likelihood=likelihood), X, typed, message)
    assert model.predict(X).mean() == pytest.approx(np.delete(y, 7).mean(), abs=3)
    assert "y at position 7 lies far beyond the other values" in assumed(model)


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_a_code_is_named_with_all_its_rows(likelihood):
    X, y = line(300)
    X, code = X.round(), 9999 if likelihood in LIKELIHOODS[3:] else -999  # Equal rows are merged.
    rows = ", ".join(map(str, range(0, 300, 30)))
    typed = np.where(np.arange(300) % 30, y, code)
    model = warned(default(likelihood=likelihood), X, typed, rf"{rows} .*\({code}\).*a code")
    assert model.predict(X).mean() == pytest.approx(y.mean(), abs=1.5)


@pytest.mark.parametrize("likelihood", ["auto", "poisson"])
def test_a_wild_count_and_a_large_exposure(likelihood):
    X = pd.DataFrame({"x": normals(2000), "years": np.r_[3000, rng(1).uniform(0.1, 1, 1999)]})
    y = rng(2).poisson(0.2 * X["years"])
    model = default(exposure="years", likelihood=likelihood)
    warned(model, X, np.where(X.index == 9, 999, y), r"^y at position 9 .*\(999\)")
    assert model.predict(X[1:]).sum() == pytest.approx(y[1:].sum(), rel=0.12)


@short_runs
def test_the_fit_is_that_of_the_other_rows():
    X, y = line(200)
    y, settings = y + normals(200, stream=2), {"hidden_layer_sizes": (), "n_steps": 1000}
    clean, dirty = quick(**settings).fit(X[1:], y[1:]), quick(**settings).fit(X, np.r_[1e4, y[1:]])
    assert_allclose(dirty.predict_interval(X), clean.predict_interval(X), atol=1)
    assert_allclose(*(average_effect(m, X, 0)["estimate"] for m in (clean, dirty)), atol=0.5)


@short_runs
def test_an_error_beside_a_tail_and_a_code():
    X, y = losses()
    y[10], y[20:30] = 1e10, -99999
    model = warned(quick(), X, y, "positions 20, .*a code.*position 10 .*an error.*0, 1, 2, 3, 4 ")
    assert model.predict(X).sum() == pytest.approx(y[(y > 0) & (y < 1e9)].sum(), rel=0.07)


@short_runs
def test_a_stated_end_makes_a_lone_value_real():
    X, y = line(200)
    model = quick(bounds=(0, 1e4)).fit(X, y := np.r_[9999, y[1:]])
    assert "a rare, far tail within its bounds" in assumed(model)
    assert not any("far" in problem for problem in model.diagnostics_.problems)
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.03)
    assert model.sample_y(X, 100).max() <= 1e4


def test_each_target_has_its_own_far_rows():
    (X, y), other = losses(), np.r_[normals(499, stream=3), 1e4]
    flags = np.arange(500) < 5  # Of the very rows that are far in another target.
    message = "target 0 at position 499 .*target 1 at pos"
    means = warned(default(), X, np.c_[other, -y, flags], message).predict(X).mean(0)
    assert_allclose(means[:2], [0, -y.mean()], rtol=0.07, atol=0.3)
    assert means[2] == pytest.approx(0.01, abs=0.005)


@short_runs
@pytest.mark.parametrize("settings", [{"weighting": "copies"}, {}], ids=["recalled", "many"])
def test_a_tail_counts_among_copies_and_in_a_tenth_of_the_rows(settings):
    X, y = losses() if settings else losses(200, 20)
    X, y = (np.concatenate([a] * (3 if settings else 1)) for a in (X, y.round()))
    assert quick(**settings).fit(X, y).predict(X).sum() == pytest.approx(y.sum(), rel=0.05)


@short_runs
@pytest.mark.parametrize("codes", [[-999, -998, -997] * 3, [9999, 99999], [-99] * 10, [-500] * 2])
def test_families_of_codes_beside_useless_columns(codes):
    X, y = np.c_[line(300)[0], normals(300, 9, stream=2)], line(300)[1]
    model = warned(quick(), X, np.r_[codes, y[len(codes) :]], "positions 0, 1.*left out")
    assert model.predict(X).mean() == pytest.approx(y.mean(), abs=2)


@pytest.mark.filterwarnings("ignore:y at positions .* lies far beyond")
@pytest.mark.parametrize(("top", "counts"), [(500, True), (999, False)])
def test_among_few_values_one_that_repeats_is_no_code_for_that(top, counts):
    X, y = normals(500, 2), rng(1).choice([5, 10, 20, top], 500, p=[0.3, 0.3, 0.3, 0.1])
    expected = y.mean() if counts else y[y < top].mean()
    assert default().fit(X, y).predict(X).mean() == pytest.approx(expected, rel=0.2)


def test_a_poisson_regression_goes_on_growing():
    x = rng().uniform(0, 5, (500, 1))
    model = default(likelihood="poisson", hidden_layer_sizes=()).fit(x, rng(1).poisson(np.exp(x)))
    assert model.predict([[9]]) == pytest.approx(np.exp(9), rel=0.2)


@short_runs
@pytest.mark.parametrize("running", [False, True])
def test_a_wild_survival_time(running):
    X, y = line(200)
    times = np.r_[1e5, y[1:].clip(max=60)]
    model = warned(
        quick(),
        X,
        censored(times, np.where((times == 60) | (running & (times > 60)), np.inf, times)),
        "position 0 ",
    )
    assert model.predict_dist(X).ppf(0.5).mean() == pytest.approx(y.mean(), abs=3)


@pytest.mark.filterwarnings("ignore:Averages of the predictions scatter")  # One row rules them.
@pytest.mark.parametrize("cause", ["a flag", "a level", "two columns", "a trend", "zeros"])
def test_what_the_columns_explain_is_in_the_mean(cause):
    X = pd.DataFrame(normals(600, 2), columns=["a", "b"]).assign(shop=np.arange(600) % 150)
    on = {
        "a flag": X.index < 4,
        "a level": X["shop"] == 5,
        "two columns": (X["a"] > 1) & (X["b"] > 0.8),
        "a trend": X.index == 0,
        "zeros": X["a"] > 1.5,
    }[cause]
    X["flag"] = on & (cause == "a flag")
    X.loc[on & (cause == "a trend"), "a"] = 100
    truth = np.where(on, 0 if cause == "zeros" else 300, 200 + X["a"])
    model = default(n_steps="auto", categorical_features=["shop"])
    model.fit(X, truth + 0.5 * normals(600, stream=1) * (truth > 0))
    assert "position" not in assumed(model)
    assert model.predict(X[on]).mean() == pytest.approx(truth[on].mean(), abs=15)


@pytest.mark.parametrize("n_rows", [100, 2000])
def test_long_tails_are_seldom_cut(n_rows):
    source = rng()
    tails = [source.lognormal(0, 1.5, (100, n_rows)), 1.0 * source.geometric(0.3, (100, n_rows))]
    found = [far_sides(y, np.ones(n_rows), Tuning().far_nats).any() for y in np.vstack(tails)]
    assert np.mean(found) < 0.04


@short_runs
@pytest.mark.parametrize("kind", ["amounts", "counts", "falls", "capped"])
def test_a_far_tail_is_one_distribution_in_every_method(kind):
    X, y = losses(200)
    capped = np.where(y < 1000, y.clip(max=120), y)
    y = {"amounts": y, "counts": y.round(), "falls": -y, "capped": capped}[kind]
    model = pickle.loads(pickle.dumps(quick().fit(X, y)))
    dist, levels = model.predict_dist(X[:3]), np.array([0.002, 0.01, 0.3, 0.99, 0.998])
    samples = dist.sample(200_000, shifted(0))
    assert_allclose(samples.mean(1), dist.mean(), rtol=0.07)
    assert_allclose(samples.std(1), dist.std(), rtol=0.07)
    for level, quantiles in zip(levels, dist.ppf(levels).T, strict=True):
        assert (dist.cdf(quantiles - 1e-3) <= level).all()
        assert (dist.cdf(quantiles) > level - 1e-6).all()
        found = (samples <= quantiles[:, None]).mean(1)
        expected = dist.cdf(quantiles)
        assert (np.abs(found - expected) < 5 * np.sqrt(expected * (1 - expected) / 2e5)).all()
    far = y[:5].mean().round()
    assert_allclose(np.exp(dist.logpdf(far)), dist.cdf(far) - dist.cdf(far - 1), rtol=1e-3)
    spread = np.abs(samples - samples[:, ::-1]).mean(1) / 2
    assert_allclose(dist.crps(far), np.abs(samples - far).mean(1) - spread, rtol=0.01)
    assert model.bounds_ == ((None, 0) if kind == "falls" else (0, None))
    doubled = TransformedTargetRegressor(quick(), func=np.negative, inverse_func=np.negative)
    assert predict_uq(doubled.fit(X, y), X).mean.sum() == pytest.approx(y.sum(), rel=0.07)


@short_runs
def test_a_tail_of_counts_is_in_proportion_to_the_exposure():
    X = pd.DataFrame({"x": normals(1000), "years": rng(1).uniform(0.5, 1, 1000)})
    y = np.r_[90, 150, 400, rng(2).poisson(X["years"][3:])]
    model = warned(quick(exposure="years"), X, y, "real tail")
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.05)
    assert not all_predictions(model, X.assign(years=0)).any()


@short_runs
def test_far_rows_do_not_depend_on_the_listing_or_on_a_warm_start():
    X, y = losses(200)
    model, order = quick(warm_start=True).fit(X, y), rng().permutation(200)
    assert_array_equal(quick().fit(X[order], y[order]).predict(X), model.predict(X))
    assert model.fit(X, y).n_draws_ == 60
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.05)


def test_a_total_that_is_off_is_reported():
    X, y = normals(1000, 2), np.exp(1.5 * normals(1000, stream=1))
    model = warned(default(likelihood="student_t"), X, y, r"predicted total.*\d\d% below")
    ratio = model.predict(X).sum() / y.sum()
    assert model.diagnostics_.fit_check["total_ratio"] == pytest.approx(ratio, abs=0.01)


@pytest.mark.filterwarnings("ignore:Some predictions of y would go below")
@pytest.mark.parametrize("likelihood", ["amounts", "auto", "poisson", "negative_binomial"])
def test_a_wild_input_is_named_and_is_not_exponentiated(likelihood, monkeypatch):
    monkeypatch.setattr("sksgld._questions.totals._MAX_SAMPLES", 200)
    X = pd.DataFrame({"x": normals(1000), "age": rng(1).uniform(18, 80, 1000)})
    mean = np.exp(X["age"].to_numpy() / 20)
    y = rng(2).lognormal(np.log(mean), 0.7) if likelihood == "amounts" else rng(2).poisson(mean)
    model = default(likelihood=likelihood.replace("amounts", "auto")).fit(X[:500], y[:500])
    for age in (450, -450, 1e300):
        new = X[500:].assign(age=X["age"].mask(X.index == 507, age))
        with pytest.warns(UserWarning, match="column 'age' at position 7\\.") as caught:
            estimate, lower, upper = predict_total(model, new).iloc[0]
        assert sum("far outside" in str(item.message) for item in caught) == 1
        assert lower < estimate < upper < (3 * y[500:].sum() if abs(age) < 1000 else np.inf)


@short_runs
def test_poisson_samples_are_finite_however_large_the_mean(data):
    X = sparse.csr_array(data[0])
    model = quick(likelihood="poisson", hidden_layer_sizes=()).fit(X, np.exp(data[1]).round())
    with pytest.warns(UserWarning, match="column 1 at position 0"):
        samples = model.sample_y(sparse.csr_array([[0, 1e12, 0]]), 50)
    assert 1e10 < samples.min() <= samples.max() < 1e14


@short_runs
def test_a_column_with_a_long_tail_may_go_on():
    X = np.exp(2 * normals(2000, 3))
    model = SGLDRegressor(n_steps=2, thin=1).fit(X[:1000], np.log(X[:1000, 0]))
    with warnings.catch_warnings(action="error"):
        assert np.isfinite(model.predict(X[1000:])).all()


@short_runs
@pytest.mark.parametrize(("n_rows", "n_samples"), [(1, 10**8), (10**5, 10**7)])
def test_too_many_samples_are_refused(n_rows, n_samples, data):
    with pytest.raises(ValueError, match=r"samples of .* take .* GB. The limits are"):
        quick(n_steps=20).fit(*data).sample_y(np.zeros((n_rows, 3)), n_samples)
