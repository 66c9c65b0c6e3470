"""Out-of-fold uncertainty."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.model_selection import check_cv, cross_validate
from sklearn.utils import _safe_indexing, indexable

from sksgld._checks import check_option
from sksgld._prediction.distribution import concatenate
from sksgld._prediction.result import UQResult
from sksgld._wrappers import predict_dist, predict_uq


def _no_score(estimator: BaseEstimator, X: Any, y: Any) -> float:
    return 0.0


def _with_classes(uq: UQResult, classes: list[Any]) -> UQResult:
    """Give the classes that a fold never saw a probability of 0."""
    spread = np.eye(len(classes))[[classes.index(label) for label in uq.metadata["classes"]]]
    arrays = {name: a @ spread for name, a in uq._arrays().items() if a.ndim == 2}
    return replace(uq, **arrays, metadata=uq.metadata | {"classes": classes})


def _join(parts: list[UQResult], order: np.ndarray, y: Any) -> UQResult:
    if "classes" in parts[0].metadata:
        seen = {label for part in parts for label in part.metadata["classes"]}
        classes = sorted(seen.union(np.asarray(y).ravel().tolist()))
        parts = [_with_classes(part, classes) for part in parts]
    arrays = {
        name: np.concatenate([getattr(part, name) for part in parts])[order]
        for name in parts[0]._arrays()
    }
    fewest = min(part.metadata["num_samples"] for part in parts)
    return replace(parts[0], **arrays, metadata=parts[0].metadata | {"num_samples": fewest})


def cross_val_predict_uq(
    estimator: BaseEstimator,
    X: Any,
    y: Any,
    *,
    cv: Any = None,
    groups: Any = None,
    n_jobs: int | None = None,
    params: Mapping[str, object] | None = None,
    method: str = "predict_uq",
) -> Any:
    """Predict each row, with its uncertainty, by a model that was fitted without it.

    Parameters
    ----------
    estimator : estimator
        Anything that `sksgld.predict_uq` or `sksgld.predict_dist` accepts once it is fitted.
    X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features)
        The rows.
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
        The targets.
    cv : int, splitter, iterable or None, default=None
        As in scikit-learn. Each row must be in exactly one test set.
    groups : array-like of shape (n_samples,), default=None
        Group labels for the splitter.
    n_jobs : int or None, default=None
        Folds to fit at a time.
    params : dict or None, default=None
        Arguments for `fit`, such as `sample_weight`.
    method : {"predict_uq", "predict_dist"}, default="predict_uq"
        Which result to collect.

    Returns
    -------
    UQResult or PredictiveDistribution
        In the order of X's rows. Class columns follow the sorted labels of all of y.
    """
    methods: dict[str, Callable[..., Any]] = {
        "predict_uq": predict_uq,
        "predict_dist": predict_dist,
    }
    check_option("method", method, methods)
    X, y, groups = indexable(X, y, groups)
    splits = list(check_cv(cv, y, classifier=is_classifier(estimator)).split(X, y, groups))
    tested = np.concatenate([test for _, test in splits])
    if not np.array_equal(np.sort(tested), np.arange(len(y))):
        raise ValueError("cv must put each row in exactly one test set, as KFold does.")
    models = cross_validate(
        estimator,
        X,
        y,
        cv=splits,
        scoring=_no_score,
        n_jobs=n_jobs,
        params=params,
        return_estimator=True,
        error_score="raise",
    )["estimator"]
    parts: list[Any] = [
        methods[method](model, _safe_indexing(X, test))
        for model, (_, test) in zip(models, splits, strict=True)
    ]
    order = np.argsort(tested)
    return concatenate(parts)[order] if method == "predict_dist" else _join(parts, order, y)
