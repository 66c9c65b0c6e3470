"""A user's table, whatever its container, as a list of columns or a matrix of numbers."""

import datetime
import sys
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from sksgld._input.ambiguity import dates_error

_DATE_TYPES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)


class Column(NamedTuple):
    """Values as float64, or as objects with None where missing. `declared`: a category dtype."""

    name: Any
    values: np.ndarray
    declared: bool = False


def is_missing(values: np.ndarray) -> np.ndarray:
    """Find None, NaN and pandas' own missing values in an object array."""
    if pandas := sys.modules.get("pandas"):
        return pandas.isna(values)
    return np.frompyfunc(lambda value: value is None or value != value, 1, 1)(values).astype(bool)


def _object_column(name: Any, values: np.ndarray, declared: bool) -> Column:
    values = np.where(is_missing(values), np.array(None), values)
    kinds = set(map(type, values)) - {type(None)}
    if declared:
        return Column(name, values, declared)
    if any(issubclass(kind, _DATE_TYPES) for kind in kinds):
        raise dates_error(name)
    if any(issubclass(kind, str) for kind in kinds):
        return Column(name, values)
    try:
        return Column(name, values.astype(np.float64))
    except (TypeError, ValueError) as error:
        raise TypeError(f"Column {name!r} must hold numbers or text: {error}") from None


def _frame_column(series: Any) -> Column:
    dtype = series.dtype
    if dtype.is_temporal():
        raise dates_error(series.name)
    if dtype.is_numeric() or dtype == nw.Boolean:
        return Column(series.name, series.cast(nw.Float64).to_numpy())
    values = np.fromiter(series.to_list(), dtype=object, count=len(series))
    return _object_column(series.name, values, dtype in (nw.Categorical, nw.Enum))


def read_table(X: Any, estimator_name: str) -> Any:
    """Return a list of columns or, for numbers alone, a checked array or CSR matrix."""
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame. Collect it first.")
    if isinstance(frame, nw.DataFrame) and not frame.shape[1]:
        raise ValueError("X has no columns. If it was read from a file, check the separator.")
    if isinstance(frame, nw.DataFrame) and len(frame):
        return [_frame_column(series) for series in frame.iter_columns()]
    if np.ma.is_masked(X):
        X = X.astype(np.float64 if X.dtype.kind in "biuf" else object).filled(np.nan)
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US":
        X = np.array(X, dtype=object)  # Or the numbers in mixed rows would turn into text.
    array = check_array(
        X, accept_sparse="csr", dtype=None, ensure_all_finite=False, estimator=estimator_name
    )
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind in "mM":
        raise dates_error(0)
    return [_object_column(j, values.astype(object), False) for j, values in enumerate(array.T)]


def as_columns(table: Any) -> list[Column]:
    """Return the columns of what `read_table` gave."""
    if isinstance(table, list):
        return table
    array = table.toarray() if sparse.issparse(table) else table
    return [Column(j, values) for j, values in enumerate(array.T)]
