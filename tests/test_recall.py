"""Rows that are copies of training rows."""

import pickle

import numpy as np
import pytest
from helpers import ESTIMATORS, all_predictions, quick
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import log_loss

from sksgld import SGLDClassifier, SGLDRegressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 3))
Y = np.round(X[:, 0] + RNG.normal(size=400)).clip(-2, 2)
LISTED = np.r_[:300, :100, :30]


@pytest.fixture(scope="module", params=ESTIMATORS)
def models(request):
    return [
        quick(request.param, weighting=weighting).fit(X[LISTED], Y[LISTED])
        for weighting in ("auto", "relative")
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


def test_a_weight_is_as_good_as_a_copy(models):
    weighted = quick(type(models[0])).fit(X[:300], Y[:300], np.bincount(LISTED) / 4)
    assert_allclose(weighted.predict_uq(X).mean, models[0].predict_uq(X).mean, atol=1e-9)


def test_copies_that_sometimes_disagree_are_trusted_that_much():
    rng = np.random.default_rng(1)

    def relabelled(rows):
        return (Y[rows] > 0) ^ (rng.random(len(rows)) < 0.05)

    rows, later = np.r_[:400, :200, :200], np.tile(np.arange(400), 10)
    y, truth = relabelled(rows), relabelled(later)
    probs, plain = (
        quick(SGLDClassifier, weighting=weighting).fit(X[rows], y).predict_proba(X[later])
        for weighting in ("auto", "relative")
    )
    assert log_loss(truth, probs) < 0.85 * log_loss(truth, plain)
    assert probs.max(1).mean() == pytest.approx(np.mean(probs.argmax(1) == truth), abs=0.06)


def test_the_distribution_agrees_with_itself():
    rows, y = np.r_[:300, :100, :40], np.r_[Y[:300], Y[:100], Y[40:80]]
    model, grid = quick().fit(X[rows], y), np.arange(-2.0, 3)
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
    samples = model.sample_y(queries, 20_000, random_state=0)
    assert_allclose((samples[..., None] == grid).mean(1), mass, atol=0.02)


@pytest.mark.parametrize(
    ("kind", "y", "weights"),
    [
        (SGLDRegressor, Y + X[:, 1], np.r_[np.full(100, 2), np.ones(300)]),
        (SGLDClassifier, Y > 0, np.where(Y > 0, 3, 1)),
        (SGLDClassifier, Y > 0, RNG.integers(500, 1500, 400)),
        (SGLDClassifier, Y > 0, 1 + np.arange(400) % 4),
    ],
    ids=["a density", "by class", "survey", "mostly not 1"],
)
def test_nothing_is_recalled(kind, y, weights):
    assert quick(kind).fit(X, y, weights)._state.recall is None
