"""Out-of-fold uncertainty."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, is_classifier
from sklearn.model_selection import check_cv, cross_validate
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)

from sksgld._predict.distribution import gather
from sksgld._predict.result import UQResult, index_of
from sksgld._questions.wrappers import predict_dist, predict_uq
from sksgld._utils.arrays import numpy_readable
from sksgld._utils.checks import check_option


def _no_score(estimator: BaseEstimator, X: Any, y: Any) -> float:
    return 0.0


def _with_classes(uq: UQResult, classes: list[Any]) -> UQResult:
    """Give the classes that a fold never saw a probability of 0."""
    spread = np.eye(len(classes))[[classes.index(label) for label in uq.metadata["classes"]]]
    arrays = {name: a @ spread for name, a in uq._arrays().items() if a.ndim == 2}
    return replace(uq, **arrays, metadata=uq.metadata | {"classes": classes})


def _join(parts: list[UQResult], places: np.ndarray, y: Any) -> UQResult:
    if "classes" in parts[0].metadata and not parts[0].metadata.get("numbered"):
        seen = {label for part in parts for label in part.metadata["classes"]}
        classes = sorted(seen | set(np.asarray(y).ravel().tolist()))
        parts = [_with_classes(part, classes) for part in parts]
    arrays = {}
    for name in parts[0]._arrays():
        arrays[name] = np.concatenate([getattr(part, name) for part in parts])[places]
        arrays[name][places < 0] = np.nan
    fewest = min((part.metadata["num_samples"] for part in parts), key=lambda count: count or 0)
    return replace(parts[0], **arrays, metadata=parts[0].metadata | {"num_samples": fewest})


def _route(
    estimator: BaseEstimator, splitter: Any, params: Mapping[str, object]
) -> tuple[Mapping[str, object], Mapping[str, object]]:
    """Divide `params` between the splitter and the fit."""
    if not (params and get_config()["enable_metadata_routing"]):
        return {}, params
    router = MetadataRouter(owner="cross_val_predict_uq")
    router.add(splitter=splitter, method_mapping=MethodMapping().add(caller="fit", callee="split"))
    router.add(estimator=estimator, method_mapping=MethodMapping().add(caller="fit", callee="fit"))
    for_splitter = process_routing(router, "fit", **params).splitter.split
    taken = get_routing_for_object(estimator).consumes("fit", params)
    return for_splitter, {name: params[name] for name in taken}


def _test_rows(estimator: BaseEstimator, X: Any, train: np.ndarray, test: np.ndarray) -> Any:
    """The columns of a precomputed kernel are rows too, of which a model knows only its own."""
    rows = _safe_indexing(X, test)
    return _safe_indexing(rows, train, axis=1) if get_tags(estimator).input_tags.pairwise else rows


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
        As in scikit-learn. No row may be in two test sets. A row that is in none, as the first ones
        under `TimeSeriesSplit` are, gets NaN, and the metrics and displays leave it out.
    groups : array-like of shape (n_samples,), default=None
        Group labels for the splitter.
    n_jobs : int or None, default=None
        Folds to fit at a time.
    params : dict or None, default=None
        Arguments for `fit`, such as `sample_weight`. Under metadata routing, also `groups`.
    method : {"predict_uq", "predict_dist"}, default="predict_uq"
        Which result to collect.

    Returns
    -------
    UQResult or PredictiveDistribution
        In the order of X's rows, and a `UQResult` with its index.
        Class columns follow the sorted labels of all of y.
    """
    methods: dict[str, Callable[..., Any]] = {
        "predict_uq": predict_uq,
        "predict_dist": predict_dist,
    }
    check_option("method", method, methods)
    X, y, groups = indexable(X, numpy_readable(y), numpy_readable(groups))
    splitter, rows = check_cv(cv, y, classifier=is_classifier(estimator)), np.arange(len(y))
    for_splitter, params = _route(estimator, splitter, params or {})
    folds = splitter.split(X, y, **{"groups": groups, **for_splitter})
    splits = [(rows[train], rows[test]) for train, test in folds]
    tested = np.concatenate([test for _, test in splits])
    if len(np.unique(tested)) < len(tested):
        raise ValueError(
            "cv tests some rows several times. Each tested row must be in exactly one test set, as "
            "with KFold or TimeSeriesSplit."
        )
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
        methods[method](model, _test_rows(model, X, *split))
        for model, split in zip(models, splits, strict=True)
    ]
    places = np.full(len(rows), -1)
    places[tested] = np.arange(len(tested))
    if method == "predict_dist":
        return gather(parts, places)
    return replace(_join(parts, places, y), index=index_of(X))
