"""The scikit-learn contract."""

from unittest import mock

import numpy as np
import pytest
import sklearn
from helpers import (
    ESTIMATORS,
    KEEPS_ITS_CHAINS,
    SAMPLERS,
    all_predictions,
    quick,
    shifted,
    short_runs,
    target_for,
    with_workers,
)
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator, estimator_checks_generator

from sksgld import SGLDClassifier
from sksgld.metrics import neg_nll_scorer
from sksgld.samplers import SGHMC, ParallelTempering

ACCURACY_CHECKS = {
    "check_class_weight_classifiers",
    "check_classifiers_classes",
    "check_classifiers_train",
    "check_regressors_train",
}


def assert_passes_every_check(estimator, **hurried):
    """Only the checks of accuracy need more than the `hurried` settings."""

    def set_seed(estimator, random_state=0):
        estimator.set_params(random_state=shifted(random_state))

    def failures(results):
        return {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}

    with mock.patch("sklearn.utils.estimator_checks.set_random_state", set_seed):
        results = check_estimator(
            clone(estimator).set_params(**hurried), on_skip=None, on_fail=None
        )
        again = failures(results).keys() & ACCURACY_CHECKS
        for own, check in estimator_checks_generator(estimator):
            if check.func.__name__ in again:
                check(own)
    assert failures(results).keys() == again, failures(results)
    assert all("array_api" in r["check_name"] for r in results if r["status"] == "skipped")


def short_chains(kind, sampler, **settings):
    sampler = ParallelTempering(n_temperatures=2) if sampler == "parallel_tempering" else sampler
    return kind((4,), sampler=sampler, n_steps=160, n_chains=2, thin=10, **settings)


@short_runs
@pytest.mark.filterwarnings("ignore:Can't check dok sparse matrix")
@pytest.mark.parametrize(
    ("sampler", "backend"),
    [("sghmc", "fused"), pytest.param("sghmc", "torch", marks=pytest.mark.thorough)]
    + [pytest.param("sgld", "fused", marks=pytest.mark.slow)]
    + [pytest.param(name, "torch", marks=pytest.mark.slow) for name in SAMPLERS if name != "sghmc"],
)
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_check_estimator(kind, sampler, backend):
    assert_passes_every_check(short_chains(kind, sampler, backend=backend), n_steps=24, thin=3)


@short_runs
@pytest.mark.cuda
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_check_estimator_on_cuda(kind):
    assert_passes_every_check(short_chains(kind, "auto", device="cuda"))


@short_runs  # Its tables have a few dozen odd rows.
@pytest.mark.slow
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_check_estimator_with_defaults(kind):
    assert_passes_every_check(kind())


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_no_tag_switches_a_check_off(kind):
    tags = get_tags(kind())
    assert not any([tags.non_deterministic, tags.no_validation, tags._skip_test])
    assert not (tags.regressor_tags or tags.classifier_tags).poor_score


@with_workers
@short_runs
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_parallel_search_over_the_sampler_in_a_pipeline(kind, data):
    X, y = data[0], target_for(kind, data[1])
    pipeline = make_pipeline(StandardScaler(), quick(kind, sampler=SGHMC()))
    name = f"{kind.__name__.lower()}__sampler__friction"
    search = GridSearchCV(pipeline, {name: [0.03, 0.9]}, cv=2, n_jobs=2, scoring=neg_nll_scorer)
    scores = search.fit(X, y).cv_results_["mean_test_score"]
    assert scores[0] != scores[1]
    assert search.best_estimator_[-1].sampler_.friction == search.best_params_[name]
    serial = cross_val_score(pipeline, X, y, cv=2, scoring=neg_nll_scorer)
    assert serial.mean() == pytest.approx(scores[0], abs=0.05)


@short_runs
def test_calibrated_classifier(data):
    X, y = data[0], data[1] > 0
    assert CalibratedClassifierCV(quick(SGLDClassifier), cv=2).fit(X, y).score(X, y) > 0.85


@short_runs
@pytest.mark.parametrize("routing", [False, True])
def test_a_pipeline_forwards_return_std(routing, data):
    with sklearn.config_context(enable_metadata_routing=routing):
        pipeline = make_pipeline(StandardScaler(), quick()).fit(*data)
        result = pipeline.predict(data[0], return_std=True)
        assert pipeline.predict(data[0]).shape == (80,)
    assert_array_equal(result, pipeline[-1].predict(pipeline[0].transform(data[0]), True))


@short_runs
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_one_random_state_gives_one_result(sampler, data):
    first, again, other = (
        all_predictions(
            quick(sampler=sampler, random_state=shifted(seed), **KEEPS_ITS_CHAINS).fit(*data),
            data[0][:5],
        )
        for seed in (0, 0, 1)
    )
    assert_array_equal(first, again)
    assert not np.allclose(first, other)
