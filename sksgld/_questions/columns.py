"""One column of a user's table: read, given default values, and set to one of them."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from sksgld._table.columns import KINDS
from sksgld._table.columns.base import ColumnEncoder
from sksgld._table.columns.dates import Dates
from sksgld._table.columns.levels import Levels
from sksgld._table.frames import as_columns, read_table, tidy
from sksgld._table.marking import marked_column
from sksgld._table.rows import dense

_FEW_VALUES = 10  # A column with no more is taken value by value, like a category.


def column_names(table: Any) -> list[Any] | None:
    """Return the names of the columns of what `read_table` gave, if it has any."""
    return table.columns if isinstance(table, nw.DataFrame) else None


def find_column(argument: str, key: Any, table: Any) -> int:
    """Return the number of the column that a name or a number stands for."""
    return marked_column(argument, key, table, column_names(table))


def as_series(values: Any) -> pd.Series:
    """Return a column of any library in pandas, with its name and any order of its levels."""
    series = nw.from_native(values, series_only=True, pass_through=True)
    if not isinstance(series, nw.Series) or isinstance(values, pd.Series):
        return pd.Series(values).infer_objects()
    levels = list(series.dtype.categories) if isinstance(series.dtype, nw.Enum) else None
    dtype = pd.CategoricalDtype(levels) if series.dtype in (nw.Enum, nw.Categorical) else None
    return pd.Series(series.to_list(), dtype=dtype, name=series.name or None)


def column_of(table: Any, number: int) -> pd.Series:
    """Return a column of what `read_table` gave."""
    if isinstance(table, nw.DataFrame):
        return as_series(table[:, number].to_native()).rename(table.columns[number])
    return as_series(
        dense(table[:, [number]])[:, 0] if sparse.issparse(table) else table[:, number]
    )


def tidied(column: pd.Series) -> pd.Series:
    """Return a column in which spacing makes no difference, as in `fit`."""
    return column.map(tidy) if column.dtype.kind == "O" else column


def as_numbers(column: pd.Series) -> tuple[ColumnEncoder, np.ndarray] | None:
    """Return the kind of a column and its cells, unless it holds levels."""
    (own,) = as_columns(nw.from_native(column.to_frame("feature")), None)
    own.name = column.name
    kinds = (kind for kind in KINDS if not issubclass(kind, Levels))
    encoder = next(encoder for kind in kinds for encoder in kind.claim({0: own}))
    if type(encoder) is KINDS[-1] and own.values.dtype == object:
        return None
    return encoder, encoder.read([own], fitting=True)[0]


def as_dates(column: pd.Series) -> pd.Series | None:
    """Return a column as pandas' dates, if it holds dates in any form that `fit` takes."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object).infer_objects()
    if isinstance(column.dtype, pd.DatetimeTZDtype | np.dtypes.DateTime64DType):
        return column
    if not ((found := as_numbers(column)) and isinstance(dates := found[0], Dates)):
        return None
    seconds = dates.clock.read(as_columns(nw.from_native(column.to_frame("feature")), None)[0])
    return pd.Series(pd.to_datetime(seconds, unit="s"), column.index, name=column.name)


def is_discrete(column: pd.Series) -> bool:
    """Tell whether a column holds levels, or only a few values."""
    return column.nunique() <= _FEW_VALUES or as_numbers(column) is None


def quantiles(
    values: np.ndarray, weights: np.ndarray, shares: np.ndarray, *, between: bool
) -> np.ndarray:
    """Return those of values that each count as often as their weight, or once on average."""
    order = np.argsort(values)
    ends = weights[order].cumsum() / min(weights.mean(), 1)
    places = shares * (ends[-1] - 1)
    places = places if between else places.round()
    below, above = (
        values[order[ends.searchsorted(at + 0.5).clip(max=len(ends) - 1)]]
        for at in (np.floor(places), np.ceil(places))
    )
    return below + places % 1 * (above - below)


def default_values(column: pd.Series, weights: np.ndarray, shares: np.ndarray) -> pd.Index:
    """Return a column's levels in their order or, if it is continuous, some of its quantiles."""
    counted = tidied(column).notna().to_numpy() & (weights > 0)
    column, weights = column[counted], weights[counted]
    if not len(column):
        raise ValueError(f"Column {column.name!r} is blank in X. Pass values=.")
    found = as_numbers(column)
    keys = found[1] if found else pd.factorize(tidied(column), sort=True)[0]
    distinct, rows = np.unique(keys, return_index=True)
    if not is_discrete(column):
        # Any other value must be one that the column has.
        between = column.dtype.kind == "f" and not (found and isinstance(found[0], Dates))
        points = np.unique(quantiles(keys, weights, shares, between=between))
        if len(points) <= len(shares) // 2:  # Most rows share a value.
            rest = np.setdiff1d(distinct, points)
            points = np.union1d(
                points, quantiles(rest, np.ones(len(rest)), shares, between=between)
            )
        if between:
            return pd.Index(points)
        rows = rows[distinct.searchsorted(points)]
    return pd.Index(column.iloc[rows].tolist())


def with_value(X: Any, number: int, value: Any) -> Any:
    """Return X, in its own kind of container, with one value all down a column."""
    if isinstance(X, pd.DataFrame):
        changed, dtype = X.copy(deep=False), X.dtypes.iloc[number]
        known = isinstance(dtype, pd.CategoricalDtype) and value in dtype.categories
        changed.isetitem(number, pd.Series(value, X.index, dtype if known else None))
        return changed
    table = read_table(X, "an effect")
    if isinstance(table, nw.DataFrame):
        return table.with_columns(nw.lit(value).alias(table.columns[number])).to_native()
    if sparse.issparse(table):
        filled = sparse.csr_array(np.full((table.shape[0], 1), value, dtype=np.float64))
        return sparse.hstack([table[:, :number], filled, table[:, number + 1 :]], format="csr")
    numeric = table.dtype.kind in "biuf" and np.asarray(value).dtype.kind in "biuf"
    changed = table.astype(np.result_type(table, np.asarray(value)) if numeric else object)
    changed[:, number] = value
    return changed
