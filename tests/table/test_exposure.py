"""Counts over unequal periods."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import all_predictions, quick, shifted, short_runs
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from sksgld import SGLDRegressor, cross_val_predict_uq, metrics, predict_total


def claims(n_rows, level=1.0):
    rng = np.random.default_rng(shifted(0))
    X = pd.DataFrame({"x": rng.normal(size=n_rows), "years": rng.uniform(0.02, 2, n_rows)})
    rate = level * np.exp(0.5 * X["x"].to_numpy())
    return X, rng.poisson(rate * X["years"]), rate


@pytest.mark.parametrize("likelihood", ["auto", "poisson"])
def test_rates_and_totals(likelihood):
    X, y, rate = claims(1500)
    model = SGLDRegressor(likelihood=likelihood, exposure="years", random_state=shifted(0)).fit(
        X, y
    )
    assert model.likelihood_ == {"auto": "negative_binomial"}.get(likelihood, likelihood)
    assert not model.diagnostics_.problems
    yearly = model.predict(X.assign(years=1))
    assert np.abs(np.log(yearly / rate)).mean() < 0.1
    assert_allclose(model.predict(X.assign(years=1 / 365)), yearly / 365)
    estimate, lower, upper = predict_total(model, X).iloc[0]
    assert estimate == pytest.approx(y.sum(), rel=0.015)
    # As much variance again as the noise's comes from not knowing the rate.
    assert upper - lower == pytest.approx(2 * 1.645 * np.sqrt(2 * y.sum()), rel=0.25)
    assert_array_equal(model.feature_importances_, [1, 0])


@short_runs
def test_units_and_containers(backend):
    X, y, _ = claims(80)

    def predictions(table, exposure=1):
        return quick(exposure=exposure, backend=backend).fit(table, y).predict(table)

    expected = predictions(X, "years")
    assert_array_equal(predictions(sparse.csr_array(X.to_numpy())), expected)
    for years in (X["years"] * 1e9, pd.to_timedelta(X["years"] * 365, "D")):
        assert_allclose(predictions(X.assign(years=years)), expected, rtol=0.2)


@short_runs
@pytest.mark.parametrize(
    "settings", [{"standardize": False}, {"sampler": "langevin"}, {"weighting": "copies"}]
)
def test_saving_warm_starts_and_several_targets(settings):
    X, y, _ = claims(80)
    y = y if "weighting" in settings else np.c_[y, 2 * y]
    model = quick(exposure="years", warm_start=True, **settings).fit(X, y)
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(all_predictions(loaded, X), all_predictions(model, X))
    new = X.assign(x=X["x"] + 0.1)
    assert_allclose(
        loaded.fit(X[:60], y[:60]).predict(new.assign(years=3)),
        3 * loaded.predict(new.assign(years=1)),
    )


@short_runs
def test_folds_and_an_exposure_alone():
    X, y, _ = claims(200, level=20)
    dist = cross_val_predict_uq(quick(exposure="years"), X, y, cv=2, method="predict_dist")
    assert metrics.interval_coverage(y, dist) > 0.8
    alone = quick(exposure=0).fit(X[["years"]], y).predict(pd.DataFrame({"years": [1]}))
    assert alone == pytest.approx(y.sum() / X["years"].sum(), rel=0.1)


@pytest.mark.parametrize("likelihood", ["auto", "poisson"])
def test_the_data_may_overrule_the_proportion(likelihood):
    X, _, rate = claims(2000)
    X["years"] /= 2
    y = np.random.default_rng(shifted(1)).poisson(rate * np.sqrt(X["years"]))
    model = SGLDRegressor(likelihood=likelihood, exposure="years", random_state=shifted(0))
    assert not model.fit(X, y).diagnostics_.problems
    assert "the rate goes with the exposure" in model.diagnostics_.summary()
    for years in (0.25, 1):
        total = model.predict(X.assign(years=years)).sum()
        assert total == pytest.approx(rate.sum() * years**0.5, rel=0.15)
    assert not model.predict(X.assign(years=0)).any()


@short_runs
@pytest.mark.parametrize("likelihood", ["auto", "poisson"])
def test_no_exposure_has_no_count(likelihood):
    X, y, _ = claims(80)
    model, none = quick(exposure="years", likelihood=likelihood).fit(X, y), X.assign(years=0)
    assert not all_predictions(model, none).any()
    assert not model.sample_y(none, 5).any()
    assert not model.predict_dist(none).logpdf(0).any()
    assert not predict_total(model, none).any(axis=None)


@short_runs
def test_poisson_says_when_counts_scatter_more():
    X, y, _ = claims(400, level=30)
    y = y * np.random.default_rng(shifted(1)).integers(1, 5, 400)
    model = quick(exposure="years", likelihood="poisson", n_steps=600).fit(X, y)
    assert "likelihood='negative_binomial'" in model.diagnostics_.problems[0]


@short_runs
@pytest.mark.parametrize(("value", "shown"), [(0, "0"), (-1, "-1"), (np.nan, "missing")])
def test_an_exposure_must_be_positive(value, shown):
    X, y, _ = claims(30)
    model, bad = (
        quick(exposure="years", n_steps=20),
        X.assign(years=X["years"].mask(X.index == 7, value)),
    )
    message = f"'years', must be (above|at least) 0.*position 7 it is {shown}.*drop those rows"
    with pytest.raises(ValueError, match=message):
        model.fit(bad, y)
    if value != 0:
        with pytest.raises(ValueError, match=message):
            model.fit(X, y).predict_dist(bad)


@short_runs
@pytest.mark.parametrize(
    ("settings", "factor", "message"),
    [
        ({}, 0.37, "needs counts.*If y is a rate, multiply"),
        ({"likelihood": "gaussian"}, 1, "exposure= is for counts"),
        ({"noise": 1.0}, 1, "Leave noise"),
        ({"exposure": "year"}, 1, "no column"),
        ({"exposure": 5}, 1, "from 0 to 2"),
        ({"exposure": np.ones(30)}, 1, "name or number of a column"),
        ({"exposure": "town"}, 1, "numbers or durations"),
        ({"unshrunk_features": ["years"]}, 1, "is the exposure"),
    ],
)
def test_refusals(settings, factor, message):
    X, y, _ = claims(30)
    with pytest.raises(ValueError, match=message):
        quick(**{"exposure": "years"} | settings).fit(X.assign(town=["a", "b"] * 15), factor * y)
