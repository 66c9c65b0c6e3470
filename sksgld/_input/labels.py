"""Targets as arrays, whatever container and dtype they came in."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from sksgld._input.columns import is_missing


def as_complete_array(y: Any) -> np.ndarray:
    """Return y as an array, and refuse missing values. Nullable columns keep their kind."""
    series = nw.from_native(y, series_only=True, pass_through=True)
    values = series.to_numpy() if isinstance(series, nw.Series) else np.asarray(y)
    # In a list of strings, NumPy has just turned any NaN into the text "nan".
    cells = np.array(y, dtype=object) if isinstance(y, list | tuple) else values
    if np.ma.is_masked(y) or (cells.dtype == object and is_missing(cells).any()):
        raise ValueError("Input y contains NaN or a missing value. Drop those rows.")
    if values.dtype != object:
        return values
    if any(isinstance(value, str) for value in values.flat) or not isinstance(series, nw.Series):
        return values
    return np.array(values.tolist())


def read_labels(y: Any, estimator: Any) -> np.ndarray:
    """Return one class label for each row."""
    labels = column_or_1d(as_complete_array(y), warn=True)
    assert_all_finite(labels, input_name="y", estimator_name=type(estimator).__name__)
    check_classification_targets(labels)
    return labels
