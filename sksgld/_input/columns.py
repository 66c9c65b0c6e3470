"""Raw columns to numbers: text and categories become indicators, and missing cells NaN."""

import datetime
import re
import sys
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import check_array

# For each column, its categories; None for a numeric column, and none for an empty one.
Levels = list[list[str] | None]

MAX_LEVELS = 255
_DENSE_CELLS = 2**25
_DATE_TYPES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
_NUMBER_TEXT = re.compile(r"[-+\u2212(]?[$€£]?\s?[-+]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s?[%$€£)-]?")
_DATE_TEXT = re.compile(
    r"(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}[- ][A-Za-z]{3,9}[- ,]+\d{2,4}"
    r"|[A-Za-z]{3,9}\.? \d{1,2},? \d{4}|\d{1,2}:\d\d(:\d\d)?)([T ].*)?"
)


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


def _dates_error(name: Any) -> ValueError:
    return ValueError(
        f"Column {name!r} holds dates or times. Turn it into numbers that matter for the target "
        "(days since some start, month, weekday), or drop it."
    )


def _object_column(name: Any, values: np.ndarray, declared: bool) -> Column:
    values = np.where(is_missing(values), np.array(None), values)
    kinds = set(map(type, values)) - {type(None)}
    if declared:
        return Column(name, values, declared)
    if any(issubclass(kind, _DATE_TYPES) for kind in kinds):
        raise _dates_error(name)
    if any(issubclass(kind, str) for kind in kinds):
        return Column(name, values)
    try:
        return Column(name, values.astype(np.float64))
    except (TypeError, ValueError) as error:
        raise TypeError(f"Column {name!r} must hold numbers or text: {error}") from None


def _frame_column(series: Any) -> Column:
    dtype = series.dtype
    if dtype.is_temporal():
        raise _dates_error(series.name)
    if dtype.is_numeric() or dtype == nw.Boolean:
        return Column(series.name, series.cast(nw.Float64).to_numpy())
    values = np.fromiter(series.to_list(), dtype=object, count=len(series))
    return _object_column(series.name, values, dtype in (nw.Categorical, nw.Enum))


def read_table(X: Any, estimator: Any) -> Any:
    """Return a list of columns or, for numbers alone, a checked array or CSR matrix."""
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame. Collect it first.")
    if isinstance(frame, nw.DataFrame) and min(frame.shape):
        return [_frame_column(series) for series in frame.iter_columns()]
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US":
        X = np.array(X, dtype=object)  # Or the numbers in mixed rows would turn into text.
    array = check_array(
        X, accept_sparse="csr", dtype=None, ensure_all_finite=False, estimator=estimator
    )
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind in "mM":
        raise _dates_error(0)
    return [_object_column(j, values.astype(object), False) for j, values in enumerate(array.T)]


def _labels(values: np.ndarray) -> np.ndarray:
    """Name each value, so that 1 and 1.0, or "a" and "a ", are one category and "" is missing."""

    def label(value: Any) -> str:
        if isinstance(value, Real | Decimal | np.bool_):
            if isinstance(value, Integral):  # Long codes would lose digits as floats.
                return str(int(value))
            return "" if value != value else repr(float(value)).removesuffix(".0")
        return "" if value is None else str(value).strip()

    items = values.tolist()
    names = {value: label(value) for value in set(items)}
    return np.array([names[value] for value in items], dtype=object)


def _refuse_ambiguous(column: Column, levels: list[str]) -> None:
    name, example = column.name, levels[len(levels) // 2]

    def mostly(pattern: re.Pattern[str]) -> bool:
        return sum(bool(pattern.fullmatch(level)) for level in levels) >= 0.8 * len(levels)

    if not column.declared and mostly(_DATE_TEXT):
        raise _dates_error(name)
    if not column.declared and mostly(_NUMBER_TEXT):
        odd = next((level for level in levels if not _NUMBER_TEXT.fullmatch(level)), None)
        raise ValueError(
            f"Column {name!r} holds numbers typed as text, such as {example!r}"
            + (f" (and also {odd!r})" if odd else "")
            + ". Convert it to numbers (see decimal=, thousands= and na_values= of "
            "pandas.read_csv), or give it a category dtype if these are codes."
        )
    identifies = not column.declared and len(levels) > max(20, 0.6 * len(column.values))
    if identifies or len(levels) > MAX_LEVELS:
        raise ValueError(
            f"Column {name!r} has {len(levels)} distinct values in {len(column.values)} rows, such "
            f"as {example[:40]!r}: it looks like an ID or free text. Drop it, or encode it first "
            "(TargetEncoder, TfidfVectorizer)."
        )


def learn_levels(table: Any) -> Levels:
    """Find the categories of each column, and refuse columns whose meaning is unclear."""
    if not isinstance(table, list):
        return [None] * table.shape[1]
    result: Levels = []
    for column in table:
        if column.values.dtype != object:
            result.append([] if np.isnan(column.values).all() else None)
            continue
        levels = sorted(set(_labels(column.values)) - {""})
        if levels:
            _refuse_ambiguous(column, levels)
        result.append(levels)
    return result


def source_columns(levels: Levels) -> np.ndarray:
    """Return, for each encoded column, the number of the raw column that it comes from."""
    return np.repeat(np.arange(len(levels)), [len(known or [0]) for known in levels])


def _encode_column(column: Column, levels: list[str] | None) -> Any:
    if levels:
        encoder = OneHotEncoder(categories=[levels], handle_unknown="ignore")
        return encoder.fit_transform(_labels(column.values)[:, None])
    if levels is not None:
        return np.full((len(column.values), 1), np.nan)
    if column.values.dtype == object and any(isinstance(value, str) for value in column.values):
        raise ValueError(
            f"Column {column.name!r} held numbers in fit, but now holds text. Convert it."
        )
    values = np.asarray(column.values, dtype=np.float64)
    if np.isinf(values).any():
        raise ValueError(f"Column {column.name!r} contains infinity. Use NaN for a missing value.")
    return values[:, None]


def encode(table: Any, levels: Levels) -> Any:
    """Return a numeric array or CSR matrix. An unseen category counts as a missing one."""
    if not isinstance(table, list):
        if not any(levels):
            table = check_array(table, accept_sparse="csr", ensure_all_finite="allow-nan")
            return table if not sparse.issparse(table) else _canonical_csr(table)
        dense = table.toarray() if sparse.issparse(table) else table
        table = [Column(j, values) for j, values in enumerate(dense.T)]
    parts = [_encode_column(column, known) for column, known in zip(table, levels, strict=True)]
    indicators = sum(part.shape[0] * part.shape[1] for part in parts if sparse.issparse(part))
    if indicators > _DENSE_CELLS:
        return sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
    return np.hstack([part.toarray() if sparse.issparse(part) else part for part in parts])


def _canonical_csr(matrix: Any) -> Any:
    result = sparse.csr_array(matrix, dtype=np.float64, copy=True)
    result.sum_duplicates()
    return result
