"""The arguments that single out columns: by their names, by their numbers or by a mask."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from sksgld._utils.checks import is_integer, is_number

Marks = tuple[str, ...] | tuple[int, ...] | tuple[bool, ...]
#: By a column's name or number, or else one for each column.
Directions = dict[str | int, int] | tuple[int, ...]


def check_marks(argument: str, value: Any, *words: str) -> Any:
    """Return `Marks`, or one of the `words`. None marks no column."""
    if isinstance(value, str) and value in words:
        return value
    items = () if value is None else value
    if np.iterable(items) and not isinstance(items, str | dict):
        items = tuple(item.item() if isinstance(item, np.generic) else item for item in items)
        if set(map(type, items)) in (set(), {str}, {int}, {bool}):
            return items
    raise ValueError(
        f"{argument} must be {''.join(f'{word!r}, or ' for word in words)}a list of column names, "
        f"of column numbers or of booleans; got {value!r}."
    )


def check_column(argument: str, value: Any) -> str | int:
    """Return the name or the number of one column."""
    if not (isinstance(value, str) or is_integer(value)):
        raise ValueError(f"{argument} must be the name or number of a column of X; got {value!r}.")
    return str(value) if isinstance(value, str) else int(value)


def check_directions(value: Any) -> Directions:
    """Return those of `monotonic_cst`. A series is a dict, so its order does not matter."""
    if isinstance(value, pd.Series):
        value = value.to_dict()
    named, items = isinstance(value, Mapping), () if value is None else value
    items = value.values() if named else items
    if not (np.iterable(items) and all(is_number(item) and item in (-1, 0, 1) for item in items)):
        raise ValueError(
            "monotonic_cst must be a dict from columns to 1 (rising), -1 (falling) or 0 (free), or "
            f"a list with one of those for each column; got {value!r}."
        )
    if not named:
        return tuple(map(int, items))
    return {check_column("A key of monotonic_cst", key): int(item) for key, item in value.items()}


def refuse_two_readings(argument: str, marks: Any, table: Any) -> None:
    """Refuse a number that is the position of one column of a frame, and the label of another."""
    labels = list(getattr(table, "columns", []))
    for mark in marks:
        if type(mark) is int and mark in labels and labels.index(mark) != mark:
            raise ValueError(
                f"{argument} counts columns from 0, but {mark} is also the label of another. "
                "Name the columns with strings: X.columns = X.columns.astype(str)."
            )


def marked_columns(argument: str, marks: Any, count: int, names: Any) -> tuple[int, ...]:
    """Return the numbers of the marked ones among `count` columns, which may have `names`."""
    listed = np.array(marks)
    if listed.dtype == bool:
        if len(listed) != count:
            raise ValueError(f"{argument} is a mask of {len(listed)} columns, but X has {count}.")
        listed = np.flatnonzero(listed)
    elif listed.dtype.kind == "U":
        if names is None:
            raise ValueError(
                f"{argument} holds names, but X has no column names. Give numbers or, in a "
                "pipeline, call set_output(transform='pandas')."
            )
        if lacking := [name for name in marks if name not in names]:
            raise ValueError(f"{argument} names {lacking}, but X has no column of such a name.")
        listed = np.flatnonzero([name in marks for name in names])
    elif len(listed) and not 0 <= listed.min() <= listed.max() < count:
        raise ValueError(f"{argument} must be column numbers from 0 to {count - 1}; got {marks}.")
    return tuple(np.unique(listed).tolist())


def marked_column(argument: str, key: Any, table: Any, names: Any) -> int:
    """Return the number of the one column of a table that a name or a number stands for."""
    marks = (check_column(argument, key),)
    refuse_two_readings(argument, marks, table)
    return marked_columns(argument, marks, table.shape[1], names)[0]
