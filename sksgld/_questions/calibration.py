"""The curves behind both the calibration metrics and their plots."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array, check_consistent_length, column_or_1d

from sksgld._predict.distribution import PredictiveDistribution, from_mean_and_std
from sksgld._predict.result import UQResult
from sksgld._utils.arrays import numpy_readable
from sksgld._utils.checks import check_count


def as_distribution(prediction: Any) -> PredictiveDistribution:
    """Accept a distribution, or the pair that `predict(X, return_std=True)` gives."""
    if isinstance(prediction, PredictiveDistribution):
        return prediction
    if isinstance(prediction, tuple) and len(prediction) == 2:
        return from_mean_and_std(*prediction)
    raise TypeError(
        "prediction must be the result of predict_dist, or a (mean, std) tuple; got "
        f"{type(prediction).__name__}. Out of fold, pass method='predict_dist'. Score classes by "
        "sklearn.metrics.log_loss or expected_calibration_error."
    )


def predicted_rows(prediction: Any) -> np.ndarray | slice:
    """Select all rows but those that an out-of-fold result has no prediction for."""
    if isinstance(prediction, PredictiveDistribution):
        rows = prediction._predicted
    elif isinstance(prediction, UQResult):
        rows = ~np.isnan(np.asarray(prediction.mean)).reshape(len(prediction.mean), -1).all(1)
    else:
        return slice(None)
    if not rows.any():
        raise ValueError("None of these rows has a prediction: no fold tested them.")
    return rows


def as_moments(dist: PredictiveDistribution) -> UQResult:
    """Return a distribution's mean and variances."""
    mean, epistemic, noise = dist._moments()
    return UQResult(mean, epistemic, noise, epistemic + noise)


def row_means(values: np.ndarray, prediction: Any, sample_weight: Any) -> np.ndarray:
    """Average over the rows that have a prediction."""
    check_consistent_length(values, sample_weight)
    rows = predicted_rows(prediction)
    weights = None if sample_weight is None else np.asarray(sample_weight)[rows]
    return np.average(values[rows], axis=0, weights=weights)


def row_mean(values: np.ndarray, prediction: Any, sample_weight: Any) -> float:
    """Average over those rows, and equally over any targets."""
    return float(row_means(values, prediction, sample_weight).mean())


def read_probabilities(
    y_true: ArrayLike, y_proba: Any, labels: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (row, class) probabilities of the `predicted_rows`, and their `label_columns`."""
    rows = predicted_rows(y_proba)
    if isinstance(y_proba, UQResult):
        if y_proba.probs is None:
            raise ValueError("This needs class probabilities, but got the result of a regression.")
        if labels is None and y_proba.metadata.get("numbered"):
            labels = np.arange(y_proba.probs.shape[1])
        labels = y_proba.metadata.get("classes") if labels is None else labels
        y_proba = y_proba.probs
    check_consistent_length(y_true, y_proba)
    proba = check_array(
        np.asarray(y_proba)[rows], ensure_2d=False, dtype=np.float64, input_name="y_proba"
    )
    if proba.min() < 0 or proba.max() > 1 + 1e-6:
        raise ValueError("y_proba must hold probabilities between 0 and 1.")
    proba = np.column_stack([1 - proba, proba]) if proba.ndim == 1 else proba
    return proba, label_columns(y_true, proba.shape[1], labels)[rows]


def label_columns(y_true: ArrayLike, n_classes: int, labels: ArrayLike | None) -> np.ndarray:
    """Return the probability column of each label; -1 for one that has none."""
    truth = column_or_1d(numpy_readable(y_true))
    known = np.unique(truth) if labels is None else np.asarray(labels)
    if len(known) != n_classes:
        raise ValueError(
            f"There are {n_classes} probability columns for the {len(known)} labels "
            f"{known.tolist()}. Pass labels=model.classes_."
        )
    matches = truth[:, None] == known
    if not matches.any():
        raise ValueError(
            f"No value of y_true, such as {truth[:1].tolist()}, is among the labels "
            f"{known.tolist()}."
        )
    return np.where(matches.any(1), matches.argmax(1), -1)


def reliability_bins(
    y_true: ArrayLike,
    y_proba: Any,
    labels: ArrayLike | None,
    n_bins: int,
    sample_weight: ArrayLike | None = None,
    *,
    quantiles: bool = False,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean probability, the observed frequency and the weight of each filled bin.

    With two classes the event is the second class; with more, that the top class is right.
    """
    check_count("n_bins", n_bins)
    check_consistent_length(y_true, sample_weight)
    proba, columns = read_probabilities(y_true, y_proba, labels)
    event = np.ones(len(proba), dtype=np.intp) if proba.shape[1] == 2 else proba.argmax(1)
    stated, happened = proba[np.arange(len(proba)), event], columns == event
    weights = np.ones(len(proba))
    if sample_weight is not None:
        weights = np.asarray(sample_weight, float)[predicted_rows(y_proba)]
    edges = np.linspace(0, 1, n_bins + 1)[1:-1]
    bins = np.searchsorted(np.quantile(stated, edges) if quantiles else edges, stated)
    sums = np.stack([np.bincount(bins, weights * v) for v in (stated, happened, 1)])
    sums = sums[:, sums[2] > 0]
    return sums[0] / sums[2], sums[1] / sums[2], sums[2]
