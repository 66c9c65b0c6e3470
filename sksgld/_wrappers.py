"""Uncertainty through scikit-learn's wrappers, none of which forwards it."""

from dataclasses import replace
from inspect import signature
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sksgld._prediction.distribution import (
    PredictiveDistribution,
    from_mean_and_std,
    transform_back,
)
from sksgld._prediction.result import UQResult


def unwrap(model: BaseEstimator, X: Any = None) -> tuple[Any, Any, list[Any]]:
    """Return the innermost estimator, X as it sees it, and y's transformers, inner first."""
    if isinstance(model, FrozenEstimator):
        return unwrap(model.estimator, X)
    if isinstance(model, Pipeline):
        for _, step in model.steps[:-1]:
            if X is not None and step is not None and step != "passthrough":
                X = step.transform(X)
        return unwrap(model.steps[-1][1], X)
    if isinstance(model, TransformedTargetRegressor):
        check_is_fitted(model)
        estimator, X, transformers = unwrap(model.regressor_, X)
        return estimator, X, [*transformers, model.transformer_]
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
        "predict_dist or predict(X, return_std=True). For a classifier, use predict_uq."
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


def predict_uq(model: BaseEstimator, X: Any, *, include_noise: bool = True) -> UQResult:
    """Return `predict_uq` of a fitted estimator of this package, however it is wrapped.

    Parameters
    ----------
    model : estimator
        Wrapped as for `predict_dist`. Through a `TransformedTargetRegressor` the moments are those
        of y itself, so the mean differs from its `predict`, which transforms the mean back.
    X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features)
        Rows as the outermost model takes them.
    include_noise : bool, default=True
        If False, `aleatoric_var` is None and `total_var` is `epistemic_var`.
    """
    estimator, inner_X, transformers = unwrap(model, X)
    if not hasattr(estimator, "predict_uq"):
        raise TypeError(
            f"{type(estimator).__name__} has no predict_uq. For a regressor with return_std, use "
            "predict_dist."
        )
    uq = estimator.predict_uq(inner_X)
    if transformers:
        mean, epistemic, noise = predict_dist(model, X)._moments()
        uq = UQResult(mean, epistemic, noise, epistemic + noise, metadata=uq.metadata)
    return uq if include_noise else replace(uq, aleatoric_var=None, total_var=uq.epistemic_var)
