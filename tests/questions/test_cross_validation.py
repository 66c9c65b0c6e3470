"""Out-of-fold results."""

import numpy as np
import pytest
import sklearn
import torch
from helpers import quick, short_runs, with_workers
from numpy.testing import assert_allclose
from sklearn.linear_model import BayesianRidge, LogisticRegression
from sklearn.metrics import pairwise_distances
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.neighbors import KNeighborsClassifier

import sksgld
from sksgld import SGLDClassifier, metrics
from sksgld.skorch import SGLDNetClassifier


@with_workers
@short_runs
def test_out_of_fold_results_are_in_row_order(data):
    options = {"cv": GroupKFold(3), "groups": np.arange(80) % 7}
    options["params"] = {"sample_weight": 1 + np.arange(80) % 2}
    expected = cross_val_predict(quick(), *data, **options)
    uq = sksgld.cross_val_predict_uq(quick(), *data, **options)
    dist = sksgld.cross_val_predict_uq(quick(), *data, method="predict_dist", n_jobs=2, **options)
    assert_allclose(uq.mean, expected)
    assert_allclose((dist.mean(), dist.std() ** 2), (expected, uq.total_var), atol=5e-3)
    with pytest.raises(ValueError, match="exactly one test set"):
        sksgld.cross_val_predict_uq(quick(), *data, cv=ShuffleSplit(2, test_size=0.6))


@short_runs
def test_classes_are_aligned_when_a_fold_lacks_one(data):
    y = np.where(data[1] > 0, "b", "c")
    y[0] = "a"
    uq = sksgld.cross_val_predict_uq(quick(SGLDClassifier), data[0], y, cv=KFold(2))
    assert uq.metadata["classes"] == ["a", "b", "c"]
    assert (uq.probs[:40, 0] == 0).all()
    assert (uq.probs_var[40:, 0] > 0).all()
    with pytest.warns(RuntimeWarning, match="Number of classes"):
        expected = cross_val_predict(
            quick(SGLDClassifier), data[0], y, cv=KFold(2), method="predict_proba"
        )
    assert_allclose(uq.probs, expected)


@short_runs
def test_a_backtest_leaves_untested_rows_out(data):
    (X, y), cv, weights = data, TimeSeriesSplit(3), np.arange(80.0)
    uq = sksgld.cross_val_predict_uq(quick(), X, y, cv=cv)
    dist = sksgld.cross_val_predict_uq(quick(), X, y, cv=cv, method="predict_dist")
    assert uq.to_frame()[:20].isna().all(axis=None)
    assert np.isnan(dist.interval()[:20]).all()
    assert_allclose(dist.mean(), uq.mean)
    assert_allclose(uq.mean[40:60], quick().fit(X[:40], y[:40]).predict(X[40:60]))
    for metric in (
        metrics.crps,
        metrics.negative_log_likelihood,
        metrics.interval_coverage,
        metrics.interval_score,
        metrics.regression_calibration_error,
        lambda _, dist, **weights: metrics.interval_width(dist, **weights),
    ):
        expected = metric(y[20:], dist[20:], sample_weight=weights[20:])
        assert metric(y, dist, sample_weight=weights) == pytest.approx(expected)
    with pytest.raises(ValueError, match="no fold tested"):
        metrics.crps(y[:20], dist[:20])


def test_a_backtest_of_another_classifier(data):
    X, y = data[0], data[1] > 0
    uq = sksgld.cross_val_predict_uq(LogisticRegression(), X, y, cv=TimeSeriesSplit(3))
    assert_allclose(uq.probs[60:], LogisticRegression().fit(X[:60], y[:60]).predict_proba(X[60:]))
    expected = metrics.expected_calibration_error(y[20:], uq.probs[20:])
    assert metrics.expected_calibration_error(y, uq) == expected


@sklearn.config_context(enable_metadata_routing=True)
def test_groups_are_routed(data):
    model, groups = BayesianRidge().set_fit_request(sample_weight="w"), np.arange(80) % 7
    params, cv = {"w": 1 + np.arange(80) % 5}, GroupKFold(3)
    expected = cross_val_predict(model, *data, cv=cv, params=params | {"groups": groups})
    for given in ({"params": params | {"groups": groups}}, {"params": params, "groups": groups}):
        assert_allclose(sksgld.cross_val_predict_uq(model, *data, cv=cv, **given).mean, expected)
    with pytest.raises(TypeError, match="typo"):
        sksgld.cross_val_predict_uq(model, *data, params={"typo": groups})


def test_a_precomputed_kernel(data):
    model = KNeighborsClassifier(metric="precomputed")
    kernel, y = pairwise_distances(data[0]), data[1] > 0
    expected = cross_val_predict(model, kernel, y, method="predict_proba")
    assert_allclose(sksgld.cross_val_predict_uq(model, kernel, y).probs, expected)


@pytest.mark.parametrize("names", [["low", "high"], [2, 1]])
def test_a_skorch_net_that_names_its_classes(names, data):
    X, y = data[0], (data[1] > 0).astype(int)
    net = SGLDNetClassifier(torch.nn.Linear(3, 2), classes=names, max_epochs=4, thin=1)
    uq = sksgld.cross_val_predict_uq(net.set_params(verbose=0), X, y, cv=2)
    assert uq.metadata["classes"] == names
    expected = metrics.expected_calibration_error(y, uq.probs)
    assert metrics.expected_calibration_error(y, uq) == expected
