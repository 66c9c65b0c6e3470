"""The scorers take weights as scikit-learn's do."""

import copy
import pickle

import numpy as np
import pytest
import sklearn
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.linear_model import BayesianRidge
from sklearn.model_selection import (
    GridSearchCV,
    cross_validate,
)

from sksgld import metrics

SCORERS = {name: getattr(metrics, name) for name in metrics.__all__ if name.endswith("_scorer")}
WEIGHTS = np.arange(80.0) % 5


def by_hand(scorer, X, y, weights):
    model = BayesianRidge().fit(X[40:], y[40:], WEIGHTS[40:])
    return scorer(model, X[:40], y[:40], weights)


def test_a_search_with_several_scorers_passes_weights(data):
    search = GridSearchCV(BayesianRidge(), {}, scoring=SCORERS, cv=2, refit=False)
    results = search.fit(*data, sample_weight=WEIGHTS).cv_results_
    for name, scorer in SCORERS.items():
        assert results[f"split0_test_{name}"] == pytest.approx(by_hand(scorer, *data, WEIGHTS[:40]))


@pytest.mark.parametrize("name", SCORERS)
@sklearn.config_context(enable_metadata_routing=True)
def test_routing(name, data):
    model = BayesianRidge().set_fit_request(sample_weight=True)

    def first_fold(scorer):
        options = {"scoring": scorer, "cv": 2, "params": {"sample_weight": WEIGHTS}}
        return cross_validate(model, *data, **options)["test_score"][0]

    for request, weights in ((True, WEIGHTS[:40]), (False, None)):
        scorer = copy.copy(SCORERS[name]).set_score_request(sample_weight=request)
        for form in (scorer, pickle.loads(pickle.dumps(scorer))):
            assert first_fold(form) == pytest.approx(by_hand(scorer, *data, weights))
    with pytest.raises(UnsetMetadataPassedError, match=name):
        first_fold(SCORERS[name])


def test_a_request_needs_routing():
    with pytest.raises(RuntimeError, match="enable_metadata_routing"):
        metrics.neg_nll_scorer.set_score_request(sample_weight=True)
