"""Copies, survey weights, real repeats and class weights."""

import numpy as np
import pandas as pd
import pytest
from helpers import ESTIMATORS, all_predictions, quick, shifted, short_runs, target_for
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.datasets import load_diabetes
from sklearn.ensemble import AdaBoostClassifier, AdaBoostRegressor, BaggingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score

from sksgld import SGLDClassifier, SGLDRegressor, metrics


def noisy_line(n_rows, seed=0):
    rng = np.random.default_rng(shifted(seed))
    X = rng.normal(size=(n_rows, 8))
    return X, X[:, 0] + X[:, 1] + rng.normal(size=n_rows)


@pytest.mark.thorough
@pytest.mark.parametrize("kind", ["bootstrap", "some twice", "survey"])
def test_intervals_stay_honest(kind):
    (X, y), (X_test, y_test), rng = (
        noisy_line(400),
        noisy_line(3000, 1),
        np.random.default_rng(shifted(2)),
    )
    rows = {"bootstrap": rng.integers(400, size=400), "some twice": np.r_[:400, :80]}.get(kind, ...)
    weights = np.round(1000 * rng.lognormal(size=400)) if kind == "survey" else None
    model = SGLDRegressor(random_state=shifted(0)).fit(X[rows], y[rows], weights)
    assert (model.weighting_, model.diagnostics_.problems) == ("relative", ())
    assert 0.82 < metrics.interval_coverage(y_test, model.predict_dist(X_test)) < 0.97


def test_a_bootstrap_taken_as_frequencies_is_reported():
    X, y = load_diabetes(return_X_y=True)
    rows = np.random.default_rng(shifted(0)).integers(len(y), size=len(y))
    with pytest.warns(ConvergenceWarning, match="look like copies.*weighting='auto'"):
        SGLDRegressor(weighting="frequency", random_state=shifted(0)).fit(X[rows], y[rows])


@short_runs
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_only_the_ratios_of_weights_and_copies_matter(kind, data):
    X, y, weights = data[0], target_for(kind, data[1]), 500.0 + 10 * np.arange(80)

    def fit(*arguments):
        return all_predictions(quick(kind).fit(*arguments), X)

    plain = fit(X, y)
    assert_array_equal(fit(X, y, np.full(80, 1 / 80)), plain)
    assert_array_equal(fit(np.tile(X, (2, 1)), np.tile(y, 2)), plain)
    assert_array_equal(fit(X, y, weights), fit(X, y, weights / 1024))


def coarse(n_rows):
    rng = np.random.default_rng(shifted(0))
    X = rng.integers(3, size=(n_rows, 3))
    return X, rng.random(n_rows) < 0.2 + 0.2 * X[:, 0]


@short_runs
@pytest.mark.parametrize("form", ["array", "text", "one-hot", "counted", "labels follow X"])
def test_the_repeats_of_a_coarse_table_are_data(form):
    (X, y), weights = coarse(5000), None
    if form == "text":
        X = pd.DataFrame(np.array(["a", "b", "c"])[X])
    elif form == "one-hot":
        X = sparse.csr_array(np.eye(3)[X].reshape(-1, 9))
    elif form == "counted":
        table, weights = np.unique(np.c_[X, y], axis=0, return_counts=True)
        X, y = table[:, :3], table[:, 3]
    elif form == "labels follow X":
        y = X.sum(1) > 3
    model = quick(SGLDClassifier).fit(X, y, weights)
    assert model.weighting_ == "frequency"
    assert model.diagnostics_.fit_check["copy_optimism"] == 0


@short_runs
def test_survey_weights_on_a_coarse_table_keep_its_rows():
    X, y = coarse(5000)
    weights = np.random.default_rng(shifted(1)).integers(500, 1500, 5000)

    def spread(*arguments, **settings):
        model = quick(SGLDClassifier, n_steps=1500, thin=15, **settings).fit(X, y, *arguments)
        return model.predict_uq(X[:50]).probs_var.mean()

    assert 0.4 < spread(weights) / spread() < 3
    assert spread(weighting="relative") > 10 * spread()


@short_runs
@pytest.mark.parametrize(
    ("copies", "weights", "weighting", "message"),
    [
        (20, None, "auto", "taken for copies: 80 distinct rows count as 80"),
        (1, np.r_[1e4, np.ones(79)], "auto", "A few rows hold most of the weight"),
        (1, np.full(80, 1 / 80), "frequency", "count as 1, so little is learned"),
    ],
)
def test_little_evidence_is_reported(copies, weights, weighting, message, data):
    X, y = np.tile(data[0], (copies, 1)), np.tile(data[1], copies)
    with pytest.warns(ConvergenceWarning, match=message):
        quick(weighting=weighting).fit(X, y, weights)


@pytest.mark.filterwarnings("ignore:Under weighting='frequency'")
def test_the_noise_takes_account_of_one_heavy_row():
    X, y = noisy_line(5001)
    y[0], weights = X[0, :2].sum(), np.r_[5000, np.ones(5000)]
    model = SGLDRegressor((), weighting="frequency", random_state=shifted(0)).fit(X, y, weights)
    assert model.predict_uq(X[:1]).aleatoric_var == pytest.approx(0.5, rel=0.1)


@short_runs
def test_ensembles_that_resample_or_reweight(data):
    X, y = data
    assert BaggingRegressor(quick(), 3, random_state=shifted(0)).fit(X, y).score(X, y) > 0.7
    assert (
        AdaBoostRegressor(quick(), n_estimators=3, random_state=shifted(0)).fit(X, y).score(X, y)
        > 0.7
    )
    boosted = AdaBoostClassifier(quick(SGLDClassifier), n_estimators=3, random_state=shifted(0))
    assert boosted.fit(X, y > 0).score(X, y > 0) > 0.8


@short_runs
def test_class_weight_reweights_the_probabilities_of_one_posterior(data):
    X, y, factors = data[0], np.digitize(data[1], [0, 1.5]), {0: 1, 1: 0.5, 2: 40}
    plain, model = (quick(SGLDClassifier, class_weight=w).fit(X, y) for w in (None, factors))
    X = np.vstack([X, 1000 * X])
    expected = plain.predict_proba(X) * list(factors.values())
    expected /= expected.sum(1, keepdims=True)
    draws = model.predict_draws(X)
    for found in (model.predict_proba(X), model.predict_uq(X).probs, draws.mean((0, 1))):
        assert_allclose(found, expected, atol=1e-12)
    assert_allclose(draws.sum(-1), 1)
    assert draws.min() >= 0


def test_balanced_classes_have_the_recall_of_logistic_regression():
    X, rng = noisy_line(22_000)[0][:, :3], np.random.default_rng(shifted(1))
    y = rng.random(len(X)) < special.expit(1.5 * X[:, 0] - 3.8)
    ours, reference = (
        recall_score(y[2000:], model.fit(X[:2000], y[:2000]).predict(X[2000:]))
        for model in (
            SGLDClassifier(class_weight="balanced", n_steps=1500, random_state=shifted(0)),
            LogisticRegression(class_weight="balanced"),
        )
    )
    assert ours == pytest.approx(reference, abs=0.12)
