"""The arguments that single out columns: by their names, by their numbers or by a mask."""

from typing import Any

import numpy as np

from sksgld._utils.checks import is_integer

Marks = tuple[str, ...] | tuple[int, ...] | tuple[bool, ...]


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
