"""Rows that are copies of training rows."""

import pickle

import numpy as np
import pytest
from helpers import ESTIMATORS, all_predictions, quick, shifted, short_runs
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss

from sksgld import SGLDClassifier

pytestmark = short_runs

RNG = np.random.default_rng(shifted(0))
X = RNG.normal(size=(400, 3))
Y = np.round(X[:, 0] + RNG.normal(size=400)).clip(-2, 2)
LISTED = np.r_[:300, :100, :30]


@pytest.fixture(scope="module", params=ESTIMATORS)
def models(request):
    return [
        quick(request.param, weighting=weighting).fit(X[LISTED], Y[LISTED])
        for weighting in ("copies", "relative")
    ]


def test_a_copy_gets_its_label_and_a_new_row_is_left_alone(models):
    model, plain = models
    assert model.score(X[:300], Y[:300]) > 0.98 > 0.8 > plain.score(X[:300], Y[:300])
    assert_allclose(all_predictions(model, X[300:]), all_predictions(plain, X[300:]), atol=1e-6)


def test_rows_alone_sparse_and_after_saving(models):
    model, rows = models[0], X[295:305]
    expected = model.predict_uq(rows).mean
    assert_allclose([model.predict_uq(row[None]).mean[0] for row in rows], expected, atol=1e-9)
    assert_array_equal(model.predict_uq(sparse.csr_array(rows)).mean, expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_uq(rows).mean, expected)


def test_a_weight_is_no_copy(kind):
    weighted, listed = (
        quick(kind, weighting="copies").fit(*given)
        for given in [(X[:300], Y[:300], np.bincount(LISTED)), (X[LISTED], Y[LISTED])]
    )
    assert weighted.weighting_ == "copies"
    assert_array_equal(weighted.predict_draws(X[300:]), listed.predict_draws(X[300:]))
    assert weighted._state.recall.concentration == pytest.approx(1)
    assert listed._state.recall.concentration < 0.02


def test_each_copy_that_agrees_adds_a_little_trust():
    trust = []
    for n_copies in (0, 1, 3, 15, 60):
        rows = np.r_[:300, :n_copies]
        model = quick(SGLDClassifier, weighting="copies").fit(X[rows], Y[rows])
        trust.append(1 / (1 + model._state.recall.concentration))
    assert (np.diff(trust) > 0).all()
    assert trust[1] < 0.8 < 0.9 < trust[3]


def test_copies_that_sometimes_disagree_are_trusted_that_much():
    rng = np.random.default_rng(shifted(1))

    def relabelled(rows):
        return (Y[rows] > 0) ^ (rng.random(len(rows)) < 0.05)

    rows, later = np.r_[:400, :200, :200], np.tile(np.arange(400), 10)
    y, truth = relabelled(rows), relabelled(later)
    probs, plain = (
        quick(SGLDClassifier, weighting=weighting).fit(X[rows], y).predict_proba(X[later])
        for weighting in ("copies", "relative")
    )
    assert log_loss(truth, probs) < 0.85 * log_loss(truth, plain)
    assert probs.max(1).mean() == pytest.approx(np.mean(probs.argmax(1) == truth), abs=0.06)


def test_the_distribution_agrees_with_itself():
    rows, y = np.r_[:300, :100, :40], np.r_[Y[:300], Y[:100], Y[40:80]]
    model, grid = quick(weighting="copies", bounds=(-2, 2)).fit(X[rows], y), np.arange(-2.0, 3)
    assert model._state.recall
    dist = model.predict_dist(queries := X[[0, 1, 2, 50, 200, 350]])
    mass = np.exp([dist.logpdf(np.full(6, value)) for value in grid]).T
    cdf = np.transpose([dist.cdf(np.full(6, value)) for value in grid])
    assert_allclose(mass.cumsum(1), cdf, atol=1e-9)
    assert_allclose(cdf[:, -1], 1)
    mean, std = model.predict(queries, return_std=True)
    assert_allclose([mean, std**2], [mass @ grid, mass @ grid**2 - (mass @ grid) ** 2], atol=1e-4)
    for level in (0.02, 0.5, 0.9):
        assert_array_equal(dist.ppf(level), grid[(cdf >= level).argmax(1)])
    assert_allclose(dist.crps(np.zeros(6)), ((cdf - (grid >= 0)) ** 2).sum(1), atol=1e-6)
    samples = model.sample_y(queries, 20_000, random_state=shifted(0))
    assert_allclose((samples[..., None] == grid).mean(1), mass, atol=0.02)


@pytest.mark.parametrize("y", [Y + X[:, 1], np.c_[Y, Y]], ids=["a density", "two targets"])
def test_a_target_that_cannot_be_recalled_is_reported(y):
    with pytest.warns(ConvergenceWarning, match="nothing is recalled.*weighting='relative'"):
        model = quick(weighting="copies").fit(X[LISTED], y[LISTED])
    plain = quick(weighting="relative").fit(X[LISTED], y[LISTED])
    assert_array_equal(model.predict(X), plain.predict(X))


def test_by_default_a_few_copies_make_no_jump(kind):
    rows = np.r_[:400, :15]
    plain, copied = (quick(kind).fit(X[some], Y[some]) for some in (..., rows))
    assert copied._state.recall is None
    assert copied.score(X, Y) == pytest.approx(plain.score(X, Y), abs=0.08)


def test_by_default_whole_weights_on_a_coarse_table_recall_nothing():
    rng = np.random.default_rng(shifted(0))
    X = rng.integers(3, size=(5500, 6))
    y = rng.random(5500) < special.expit((X - 1) @ [0.8, -0.6, 0.4, 0, 0, 0])
    weights = rng.choice([1, 2, 3], 500, p=[0.6, 0.2, 0.2])
    model = SGLDClassifier(random_state=shifted(0)).fit(X[:500], y[:500], weights)
    assert model._state.recall is None
    assert log_loss(y[500:], model.predict_proba(X[500:])) < 0.66  # It is about 0.62.
