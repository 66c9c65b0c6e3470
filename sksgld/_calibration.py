"""The curves behind both the calibration metrics and their plots."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array, check_consistent_length, column_or_1d

from sksgld._checks import check_count
from sksgld._prediction.distribution import PredictiveDistribution, from_mean_and_std


def as_distribution(prediction: Any) -> PredictiveDistribution:
    """Accept a distribution, or the pair that `predict(X, return_std=True)` gives."""
    if isinstance(prediction, PredictiveDistribution):
        return prediction
    if isinstance(prediction, tuple) and len(prediction) == 2:
        return from_mean_and_std(*prediction)
    raise TypeError(
        "prediction must be the result of predict_dist, or a (mean, std) tuple; got "
        f"{type(prediction).__name__}."
    )


def row_mean(values: np.ndarray, sample_weight: Any) -> float:
    """Average over rows, and equally over any targets."""
    return float(np.average(values, axis=0, weights=sample_weight).mean())


def label_columns(y_true: ArrayLike, n_classes: int, labels: ArrayLike | None) -> np.ndarray:
    """Return the probability column of each label; -1 for one that has none."""
    truth = column_or_1d(y_true)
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
    y_proba: ArrayLike,
    labels: ArrayLike | None,
    n_bins: int,
    sample_weight: ArrayLike | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean probability, the observed frequency and the weight of each filled bin.

    With two classes the event is the second class; with more, that the top class is right.
    """
    check_count("n_bins", n_bins)
    proba = check_array(y_proba, ensure_2d=False, dtype=np.float64, input_name="y_proba")
    check_consistent_length(y_true, proba, sample_weight)
    if proba.min() < 0 or proba.max() > 1 + 1e-6:
        raise ValueError("y_proba must hold probabilities between 0 and 1.")
    proba = np.column_stack([1 - proba, proba]) if proba.ndim == 1 else proba
    event = np.ones(len(proba), dtype=np.intp) if proba.shape[1] == 2 else proba.argmax(1)
    stated = proba[np.arange(len(proba)), event]
    happened = label_columns(y_true, proba.shape[1], labels) == event
    weights = np.ones(len(proba)) if sample_weight is None else np.asarray(sample_weight, float)
    bins = np.searchsorted(np.linspace(0, 1, n_bins + 1)[1:-1], stated)
    sums = np.stack([np.bincount(bins, weights * v) for v in (stated, happened, 1)])
    sums = sums[:, sums[2] > 0]
    return sums[0] / sums[2], sums[1] / sums[2], sums[2]
