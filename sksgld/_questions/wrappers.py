"""Uncertainty through scikit-learn's wrappers, none of which forwards it."""

from dataclasses import replace
from inspect import signature
from typing import Any

import numpy as np
from scipy.special import entr
from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sksgld._predict.distribution import (
    PredictiveDistribution,
    from_mean_and_std,
    transform_back,
)
from sksgld._predict.result import UQResult, index_of


def unwrap(model: BaseEstimator, X: Any = None) -> tuple[Any, Any, list[Any]]:
    """Return the innermost estimator, X as it sees it, and y's transformers, inner first."""
    if isinstance(model, FrozenEstimator):
        return unwrap(model.estimator, X)
    if isinstance(model, Pipeline):
        for _, step in model.steps[:-1]:
            if X is not None and hasattr(step, "transform"):
                X = step.transform(X)
        return unwrap(model.steps[-1][1], X)
    if isinstance(model, TransformedTargetRegressor):
        check_is_fitted(model)
        estimator, X, transformers = unwrap(model.regressor_, X)
        return estimator, X, [*transformers, model.transformer_]
    if isinstance(model, FixedThresholdClassifier | TunedThresholdClassifierCV):
        check_is_fitted(model)  # A threshold changes the decisions, and not the probabilities.
        return unwrap(getattr(model, "estimator_", model.estimator), X)
    if hasattr(model, "refit") and hasattr(model, "estimator"):
        check_is_fitted(model)
        if not hasattr(model, "best_estimator_"):
            raise ValueError(
                f"{type(model).__name__} has no model to predict with; set refit=True."
            )
        return unwrap(model.best_estimator_, X)
    return model, X, []


def _own_dist(estimator: BaseEstimator, X: Any) -> PredictiveDistribution:
    if hasattr(estimator, "predict_dist"):
        return estimator.predict_dist(X)
    if hasattr(estimator, "predict") and "return_std" in signature(estimator.predict).parameters:
        return from_mean_and_std(*estimator.predict(X, return_std=True))
    raise TypeError(
        f"{type(estimator).__name__} gives no predictive distribution: that takes a regressor with "
        "predict_dist or predict(X, return_std=True). For a classifier with predict_proba, use "
        "predict_uq."
    )


def predict_dist(model: BaseEstimator, X: Any) -> PredictiveDistribution:
    """Return the predictive distribution of a fitted regressor, however it is wrapped.

    Parameters
    ----------
    model : estimator
        A regressor of this package, or any with `predict(X, return_std=True)`, which is read as
        normal. It may be inside any nesting of `Pipeline`, search objects, `FrozenEstimator` and
        `TransformedTargetRegressor` (whose transformation must be monotone, target by target).
    X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features)
        Rows as the outermost model takes them.
    """
    estimator, X, transformers = unwrap(model, X)
    dist = _own_dist(estimator, X)
    for transformer in transformers:
        dist = transform_back(dist, transformer)
    return dist


def _peer_classification(estimator: BaseEstimator, X: Any) -> UQResult:
    name, probs = type(estimator).__name__, estimator.predict_proba(X)
    if isinstance(probs, list):
        raise ValueError(f"{name} was fitted to several outputs; predict_uq takes one.")
    probs, classes = np.asarray(probs, dtype=np.float64), np.asarray(estimator.classes_).tolist()
    about = {"method": name, "num_samples": None, "task": "classification", "classes": classes}
    return UQResult(probs, None, None, None, probs, entropy=entr(probs).sum(1), metadata=about)


def predict_uq(model: BaseEstimator, X: Any, *, include_noise: bool = True) -> UQResult:
    """Return `predict_uq` of a fitted estimator, however it is wrapped.

    Parameters
    ----------
    model : estimator
        Wrapped as for `predict_dist`, or in a threshold classifier. Through a
        `TransformedTargetRegressor` the moments are those of y itself, so the mean differs from its
        `predict`, which transforms the mean back. Other packages' estimators have no draws, so
        they fill only `mean` and, by `predict_proba`, `probs` and `entropy`, or by
        `predict(X, return_std=True)`, `total_var`.
    X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features)
        Rows as the outermost model takes them.
    include_noise : bool, default=True
        If False, `aleatoric_var` is None and `total_var` is `epistemic_var`.
    """
    estimator, inner_X, transformers = unwrap(model, X)
    if hasattr(estimator, "predict_uq"):
        uq = estimator.predict_uq(inner_X)
        if transformers:
            mean, epistemic, noise = predict_dist(model, X)._moments()
            uq = UQResult(mean, epistemic, noise, epistemic + noise, metadata=uq.metadata)
    elif hasattr(estimator, "predict_proba"):
        uq = _peer_classification(estimator, inner_X)
    else:
        mean, epistemic, noise = predict_dist(model, X)._moments()
        about = {"method": type(estimator).__name__, "num_samples": None, "task": "regression"}
        uq = UQResult(mean, None, None, epistemic + noise, metadata=about)
    uq = replace(uq, index=index_of(X))
    return uq if include_noise else replace(uq, aleatoric_var=None, total_var=uq.epistemic_var)
