"""Raw columns to numbers: text and categories become indicators, and missing cells NaN."""

import datetime
import sys
import unicodedata
import warnings
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import check_array

from sksgld._input.ambiguity import dates_error, refuse_ambiguous

# For each column, its categories; None for a numeric column, and none for an empty one.
Levels = list[list[str] | None]

_DENSE_CELLS = 2**25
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


def read_table(X: Any, estimator: Any) -> Any:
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
        X, accept_sparse="csr", dtype=None, ensure_all_finite=False, estimator=estimator
    )
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind in "mM":
        raise dates_error(0)
    return [_object_column(j, values.astype(object), False) for j, values in enumerate(array.T)]


def _labels(values: np.ndarray) -> np.ndarray:
    """Name each value, so that 1 and 1.0, or "a" and "a ", are one category and "" is missing."""

    def label(value: Any) -> str:
        if isinstance(value, Real | Decimal | np.bool_):
            if isinstance(value, Integral):  # Long codes would lose digits as floats.
                return str(int(value))
            return "" if value != value else repr(float(value)).removesuffix(".0")
        return "" if value is None else " ".join(unicodedata.normalize("NFKC", str(value)).split())

    items = values.tolist()
    names = {value: label(value) for value in set(items)}
    return np.array([names[value] for value in items], dtype=object)


def learn_levels(table: Any) -> Levels:
    """Find the categories of each column, and refuse columns whose meaning is unclear."""
    if not isinstance(table, list):
        return [None] * table.shape[1]
    result: Levels = []
    for column in table:
        if column.values.dtype != object:
            result.append([] if np.isnan(column.values).all() else None)
            continue
        labels = _labels(column.values)
        if levels := sorted(set(labels) - {""}):
            n_filled = int(np.count_nonzero(labels != ""))
            refuse_ambiguous(column.name, levels, n_filled, declared=column.declared)
        result.append(levels)
    return result


def source_columns(levels: Levels) -> np.ndarray:
    """Return, for each encoded column, the number of the raw column that it comes from."""
    return np.repeat(np.arange(len(levels)), [len(known or [0]) for known in levels])


def _indicators(column: Column, levels: list[str], fitting: bool) -> Any:
    labels = _labels(column.values)
    found = set(labels) - {""}
    unseen = sorted(found.difference(levels))
    # A new category is to be expected at predict, but not a column of nothing else.
    if unseen and (fitting or len(unseen) == len(found) > 1):
        warnings.warn(
            f"Column {column.name!r} holds {unseen[:3]}, but its categories are those of the first "
            f"fit, such as {levels[:3]}. The new ones count as missing.",
            stacklevel=2,
        )
    encoder = OneHotEncoder(categories=[levels], handle_unknown="ignore")
    return encoder.fit_transform(labels[:, None])


def _encode_column(column: Column, levels: list[str] | None, fitting: bool) -> Any:
    if levels:
        return _indicators(column, levels, fitting)
    if column.values.dtype == object and any(isinstance(value, str) for value in column.values):
        if levels is None or fitting:
            held = "numbers" if levels is None else "nothing"
            raise ValueError(
                f"Column {column.name!r} held {held} in fit, but now holds text. Convert it, or "
                "fit anew."
            )
        return np.full((len(column.values), 1), np.nan)
    values = np.asarray(column.values, dtype=np.float64)
    if np.isinf(values).any():
        raise ValueError(f"Column {column.name!r} contains infinity. Use NaN for a missing value.")
    return values[:, None]


def encode(table: Any, levels: Levels, *, fitting: bool = False) -> Any:
    """Return a numeric array or CSR matrix. An unseen category counts as a missing one."""
    if not isinstance(table, list):
        if not any(levels):
            table = check_array(table, accept_sparse="csr", ensure_all_finite="allow-nan")
            return table if not sparse.issparse(table) else _canonical_csr(table)
        dense = table.toarray() if sparse.issparse(table) else table
        table = [Column(j, values) for j, values in enumerate(dense.T)]
    parts = [
        _encode_column(column, known, fitting) for column, known in zip(table, levels, strict=True)
    ]
    indicators = sum(part.shape[0] * part.shape[1] for part in parts if sparse.issparse(part))
    if indicators > _DENSE_CELLS:
        return sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
    return np.hstack([part.toarray() if sparse.issparse(part) else part for part in parts])


def _canonical_csr(matrix: Any) -> Any:
    result = sparse.csr_array(matrix, dtype=np.float64, copy=True)
    result.sum_duplicates()
    return result
