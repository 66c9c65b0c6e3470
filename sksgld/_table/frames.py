"""A user's table, whatever its container, as a list of columns or a matrix of numbers."""

import datetime
import unicodedata
from collections.abc import Callable, Container
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from sksgld._utils.arrays import WIDE_INTEGERS
from sksgld._utils.forks import cached_property
from sksgld._utils.late import is_tensor

DATE_TYPES = (datetime.date, np.datetime64, pd.Period)
DURATION_TYPES = (datetime.timedelta, np.timedelta64, datetime.time)
MAX_CHARACTERS = 1_000_000  # In a cell.
_Made = TypeVar("_Made")
_LISTS = (list, tuple, set, frozenset, np.ndarray)


class Reading(NamedTuple):
    """How a column's words are read."""

    #: Those between its tags. Without any, it is prose.
    separators: str
    #: Whether it is no category besides.
    free: bool
    #: Whether it only names the rows.
    unused: bool = False


@dataclass
class Column:
    """Values as float64, datetime64, timedelta64, or objects with None where missing."""

    name: Any
    values: np.ndarray
    #: Whether its dtype or `categorical_features` says that it holds categories.
    declared: bool = False
    #: The levels of an ordered category dtype.
    order: tuple[Any, ...] = ()
    #: For datetimes in a zone, whose values are in UTC: its name, and the times on its clock.
    zone: str | None = None
    local: np.ndarray | None = None
    reading: Reading | None = None

    @cached_property
    def distinct(self) -> tuple[list[Any], np.ndarray]:
        """The distinct values as objects, and each cell's place among them: -1 if it is blank.

        Text is tidied, so that spacing and Unicode form make no difference.
        """
        try:
            places, values = pd.factorize(self.values)
        except TypeError as error:
            raise _odd_cell(self.name, error) from None
        most = max((len(v) for v in values if isinstance(v, str)), default=0)
        if most > MAX_CHARACTERS:
            raise ValueError(
                f"Column {self.name!r} has a cell of {most:,} characters; the limit is "
                f"{MAX_CHARACTERS:,}. Cut the texts short, or look for a stray quote in the file."
            )
        tidied = map(tidy, values)
        merged, values = pd.factorize(np.fromiter(tidied, dtype=object))
        return values.tolist(), np.append(merged, -1)[places]

    @cached_property
    def _made(self) -> dict[Any, Any]:
        return {}

    def once(self, make: Callable[..., _Made], *arguments: Any) -> _Made:
        """Return `make(self, *arguments)`, which several readers want and is slow."""
        if (key := (make, *arguments)) not in self._made:
            self._made[key] = make(self, *arguments)
        return self._made[key]

    def take(self, rows: np.ndarray) -> "Column":
        """Return the column of these rows, among which is each of its `distinct` values."""
        found = replace(self, values=self.values[rows])
        found.distinct = self.distinct[0], self.distinct[1][rows]
        return found

    def by_cell(self, numbers: Any, blank: float = np.nan) -> np.ndarray:
        """Give each cell the number of its `distinct` value."""
        return np.append(np.asarray(numbers, dtype=np.float64), blank)[self.distinct[1]]


def _odd_cell(name: Any, error: Exception) -> TypeError:
    return TypeError(f"Column {name!r} must hold numbers, text or dates: {error}")


def tidy(value: Any) -> Any:
    """Return text with even spacing and in one Unicode form, or None if it is blank."""
    if not isinstance(value, str):
        return value
    return " ".join(unicodedata.normalize("NFKC", value).split()) or None


def read_table(X: Any, estimator_name: str) -> Any:
    """Return a checked frame, array or CSR matrix."""
    X = X.numpy(force=True) if is_tensor(X) else X
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf":
        return X
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame. Collect it first.")
    if isinstance(frame, nw.DataFrame) and not frame.shape[1]:
        raise ValueError("X has no columns. If it was read from a file, check the separator.")
    if isinstance(frame, nw.DataFrame) and len(frame):
        return frame
    if type(X[0] if isinstance(X, list) and X else X) is dict:  # A DOK matrix is a subclass.
        raise TypeError("X must be a table. Make one of dictionaries by pandas.DataFrame([row]).")
    if np.ma.is_masked(X):
        X = X.astype(np.float64 if X.dtype.kind in "biuf" else object).filled(np.nan)
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "USm":
        X = np.array(X, dtype=object)  # Or the numbers in mixed rows would become text or times.
    return check_array(
        X, accept_sparse="csr", dtype=None, ensure_all_finite=False, estimator=estimator_name
    )


def named_like(X: Any, table: Any) -> Any:
    """Return X or an empty frame like it, for scikit-learn to name and count the columns by.

    Version 1.7 finds no names in a frame of polars 2, and would let its columns be swapped.
    """
    foreign = isinstance(table, nw.DataFrame) and not isinstance(X, pd.DataFrame)
    return pd.DataFrame(np.empty((0, table.shape[1])), columns=table.columns) if foreign else X


def is_numeric_matrix(table: Any) -> bool:
    """Tell whether what `read_table` gave is an array or sparse matrix of numbers."""
    return not isinstance(table, nw.DataFrame) and table.dtype.kind in "biuf"


def joined_tags(cell: Any) -> Any:
    """Return a list of strings as text that lists tags."""
    tags = isinstance(cell, _LISTS) and all(isinstance(item, str) for item in cell)
    return "|".join(sorted(cell)) if tags else cell


def as_column(name: Any, values: np.ndarray, declared: bool) -> Column:
    """Return a column of any dtype. If it is `declared` a category, its numbers are codes."""
    if values.dtype.kind in "biufmM" and not declared:
        return Column(name, values if values.dtype.kind in "mM" else values.astype(np.float64))
    # Through pandas, because NumPy turns a time in nanoseconds into an integer.
    values = np.asarray(pd.Series(values) if values.dtype.kind in "mM" else values, dtype=object)
    values = np.where(pd.isna(values), np.array(None), values)
    if not (kinds := set(map(type, values))).isdisjoint(_LISTS):
        values = np.fromiter(map(joined_tags, values), object, len(values))
        kinds = set(map(type, values))
    if declared or any(issubclass(kind, (str, *DATE_TYPES, *DURATION_TYPES)) for kind in kinds):
        return Column(name, values, declared)
    try:
        return Column(name, values.astype(np.float64))
    except (TypeError, ValueError) as error:
        raise _odd_cell(name, error) from None


def _numpy_has(dtype: Any) -> bool:
    return (
        dtype.is_float()
        or dtype == nw.Boolean
        or (dtype.is_integer() and dtype not in WIDE_INTEGERS)
    )


def _numbers_in(frame: Any, marked: Container[int]) -> dict[int, np.ndarray]:
    """Return the numeric columns by number. They are taken at once, as frames can be wide."""
    if isinstance(native := frame.to_native(), pd.DataFrame):  # Narwhals would go one by one.
        found = [j for j, t in enumerate(native.dtypes) if t.kind in "biuf" and j not in marked]
        block = native if len(found) == native.shape[1] else native.iloc[:, found]
        return dict(zip(found, block.to_numpy(np.float64, na_value=np.nan).T, strict=True))
    kinds = enumerate(frame.schema.dtypes())
    found = [j for j, t in kinds if _numpy_has(t) and j not in marked]
    block = frame if len(found) == frame.shape[1] else frame[:, found]
    return dict(zip(found, np.asarray(block.to_numpy(), float).T, strict=True)) if found else {}


def _series_column(series: Any, marked: bool | None) -> Column:
    if series.dtype in (nw.Datetime, nw.Date, nw.Duration):
        column = as_column(
            series.name, series.to_numpy(), bool(marked)
        )  # In UTC, if it has a zone.
        if zone := getattr(series.dtype, "time_zone", None):
            column.zone, column.local = zone, series.dt.replace_time_zone(None).to_numpy()
        return column
    places, native = None, series.to_native()
    if isinstance(getattr(native, "dtype", None), pd.StringDtype | pd.CategoricalDtype):
        places, distinct = native.factorize()  # Only those need any work.
    items = series.to_list() if places is None else [*distinct, None]
    values = np.fromiter(items, dtype=object, count=len(items))
    coded = series.dtype in (nw.Categorical, nw.Enum)
    declared = coded and (marked is None or any(isinstance(value, str) for value in values))
    column = as_column(series.name, values, bool(marked) or declared)
    if column.declared and series.dtype == nw.Enum:  # As narwhals calls an ordered one of pandas.
        column.order = tuple(series.dtype.categories)
    return column if places is None else column.take(places)


def as_columns(table: Any, marked: Container[int] | None) -> list[Column]:
    """Return the columns of what `read_table` gave.

    Those numbered `marked` are categories, whatever they hold. If it is None, the dtypes say so.
    """
    if not isinstance(table, nw.DataFrame):
        array = table.toarray() if sparse.issparse(table) else table
        return [as_column(j, values, j in (marked or ())) for j, values in enumerate(array.T)]
    numbers = _numbers_in(table, marked or ())
    return [
        Column(name, numbers[j])
        if j in numbers
        else _series_column(table[:, j], None if marked is None else j in marked)
        for j, name in enumerate(table.columns)
    ]
