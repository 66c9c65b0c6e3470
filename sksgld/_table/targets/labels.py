"""Targets as arrays, whatever container and dtype they came in."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn.utils import assert_all_finite, check_array, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets, unique_labels

from sksgld._table.rows import name_rows
from sksgld._utils.arrays import numpy_readable

MAX_TARGET = 1e140  # Variances must not overflow.


def is_censored(y: Any) -> bool:
    """Tell whether y is a structured array, as every censored one is, or a list of its rows."""
    first = y[0] if isinstance(y, list | tuple) and y else y
    return isinstance(first, np.ndarray | np.void) and first.dtype.names is not None


def refuse_rows(odd: Any, fault: str, advice: str) -> None:
    """Name the first rows of y that are `odd`, if any is."""
    if len(rows := np.flatnonzero(odd)):
        raise ValueError(f"y {fault} in {len(rows)} row(s), at {name_rows(rows)}. {advice}")


def as_complete_array(y: Any) -> np.ndarray:
    """Return y as an array, and refuse missing values. Nullable columns keep their kind."""
    if is_censored(y):
        raise ValueError("y is a structured array, as a censored one is. That needs SGLDRegressor.")
    y = numpy_readable(y)
    series = nw.from_native(y, series_only=True, pass_through=True)
    values = series.to_numpy() if isinstance(series, nw.Series) else np.asarray(y)
    # In a list of strings, NumPy has just turned any NaN into the text "nan".
    cells = np.array(y, dtype=object) if isinstance(y, list | tuple) else values
    missing = np.atleast_1d(pd.isna(cells) | np.ma.getmask(y))
    refuse_rows(
        missing.any(tuple(range(1, missing.ndim))),
        "contains NaN or a missing value",
        "Drop those rows from X and y.",
    )
    if values.dtype != object:
        return values
    if any(isinstance(value, str) for value in values.flat) or not isinstance(series, nw.Series):
        return values
    return np.array(values.tolist())


def as_floats(name: str, values: Any, advice: str = "") -> np.ndarray:
    """Return values of y as float64, with NaN for any that is missing."""
    array = np.asarray(numpy_readable(values))
    if array.dtype.kind in "mM":
        raise ValueError(f"{name} holds dates or durations. Turn it into numbers, such as days.")
    try:
        filled = np.where(pd.isna(array), np.nan, array) if array.dtype == object else array
        return filled.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers ({error}).{advice}") from None


def read_labels(y: Any, estimator_name: str) -> np.ndarray:
    """Return one class label for each row."""
    labels = column_or_1d(as_complete_array(y), warn=True)
    assert_all_finite(labels, input_name="y", estimator_name=estimator_name)
    check_classification_targets(labels)
    return labels


def number_labels(
    labels: np.ndarray, weights: np.ndarray, known: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes, with any that a warm start has `known`, and each row's class number."""
    seen = weights > 0
    present = np.unique(labels[seen])
    classes = present if known is None else unique_labels(known, present)
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {present[0]!r}; at least two are needed.")
    return classes, np.searchsorted(classes, np.where(seen, labels, present[0]))


def class_factors(
    class_weight: Any, classes: np.ndarray, codes: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the factor that `class_weight` gives each class; 1 for a class with no row."""
    seen = weights > 0
    present, factors = np.unique(codes[seen]), np.ones(len(classes))
    factors[present] = compute_class_weight(
        class_weight, classes=classes[present], y=classes[codes[seen]], sample_weight=weights[seen]
    )
    if not (np.isfinite(factors).all() and (factors >= 0).all() and factors[present].any()):
        raise ValueError(
            f"class_weight must be finite, at least 0, not all 0; got {class_weight!r}."
        )
    return factors


def read_numbers(y: Any, estimator_name: str) -> np.ndarray:
    """Return a regression target as a float64 (row, target) array."""
    y = as_complete_array(y)
    if y.dtype.kind in "mMOUS":
        y = as_floats(
            "y",
            y,
            " See thousands= and decimal= of pandas.read_csv; for labels, use SGLDClassifier.",
        )
    values = check_array(
        y, dtype=np.float64, ensure_2d=False, input_name="y", estimator=estimator_name
    )
    if np.abs(values).max() > MAX_TARGET:
        raise ValueError(
            f"y reaches {np.abs(values).max():.3g}: its variance overflows. Rescale it."
        )
    return values.reshape(len(values), -1)


def name_target(number: int, count: int) -> str:
    """Return what a message calls one of so many targets."""
    return f"target {number}" if count > 1 else "y"
