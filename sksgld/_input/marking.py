"""The `categorical_features` argument."""

from typing import Any

import numpy as np
from scipy import sparse

#: "from_dtype", or column names, column numbers or a mask.
Marks = str | tuple[str, ...] | tuple[int, ...] | tuple[bool, ...]


def check_marks(value: Any) -> Marks:
    """Return the argument as plain data. None marks no column."""
    if isinstance(value, str) and value == "from_dtype":
        return value
    items = () if value is None else value
    if np.iterable(items) and not isinstance(items, str | dict):
        items = tuple(item.item() if isinstance(item, np.generic) else item for item in items)
        if set(map(type, items)) in (set(), {str}, {int}, {bool}):
            return items
    raise ValueError(
        "categorical_features must be 'from_dtype', or a list of column names, of column numbers "
        f"or of booleans; got {value!r}."
    )


def marked_columns(marks: Marks, table: Any, names: np.ndarray | None) -> set[int] | None:
    """Return the numbers of the marked columns, or None if the dtypes are to decide."""
    if isinstance(marks, str):
        return None
    count, listed = table.shape[1], np.array(marks)
    if listed.dtype == bool:
        if len(listed) != count:
            raise ValueError(
                f"categorical_features is a mask of {len(listed)} columns, but X has {count}."
            )
        listed = np.flatnonzero(listed)
    elif listed.dtype.kind == "U":
        if names is None:
            raise ValueError(
                "categorical_features holds names, but X has no column names. Give numbers."
            )
        if lacking := listed[~np.isin(listed, names)].tolist():
            raise ValueError(f"categorical_features names {lacking}, which X has no column of.")
        listed = np.flatnonzero(np.isin(names, listed))
    elif len(listed) and not 0 <= listed.min() <= listed.max() < count:
        raise ValueError(
            f"categorical_features must be column numbers from 0 to {count - 1}; got {marks}."
        )
    if len(listed) and sparse.issparse(table):
        raise ValueError("categorical_features needs a frame or a dense array, but X is sparse.")
    return set(listed.tolist())
