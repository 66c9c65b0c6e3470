"""Reading a few rows, as a service gets them, in less time than it takes to predict them.

This knows only sound cells, as `fit` spelled them. The full reader is left to take any others, and
to say what is wrong with them.
"""

from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from sksgld._table.columns.base import ColumnEncoder
from sksgld._table.columns.levels import Levels
from sksgld._table.columns.numbers import Numbers
from sksgld._table.columns.texts import Text
from sksgld._table.columns.words import Words
from sksgld._table.frames import Column, as_column

_MAX_CELLS = 2**11
_NUMBERS = {float, int, bool, type(None), np.float64, np.float32, np.int64, np.int32, np.bool_}
_SPELLED = {*_NUMBERS, str} - {np.float32}


def few_values(X: Any, names: list[str] | None, n_columns: int) -> np.ndarray | None:
    """Return a small table as an array, if it has just the columns of `fit`."""
    if type(X) is np.ndarray:
        suits = names is None and X.shape[1:] == (n_columns,) and 0 < X.size <= _MAX_CELLS
        return X if suits and X.dtype.kind in "biufO" else None
    if type(X) is pd.DataFrame:
        suits = 0 < len(X) * n_columns <= _MAX_CELLS and X.columns.tolist() == names
        return X.to_numpy(object) if suits else None
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.DataFrame) and 0 < len(frame) * n_columns <= _MAX_CELLS:
        return np.array(frame.rows(), dtype=object) if frame.columns == names else None
    return None


class RowReader:
    """Reads all plain numbers at once, and each level by one look-up."""

    def __init__(self, encoders: Sequence[ColumnEncoder], words: Sequence[Words]) -> None:
        numbers = [encoder.columns for encoder in encoders if type(encoder) is Numbers]
        self._numbers = np.concatenate([*numbers, np.arange(0)])
        levels = [encoder for encoder in encoders if isinstance(encoder, Levels)]
        self._levels = np.array([encoder.columns[0] for encoder in levels], dtype=np.intp)
        self._codes = [encoder.known_cells for encoder in levels]
        self._others = [e for e in encoders if not (type(e) is Numbers or isinstance(e, Levels))]
        self._encoders, self._words = levels, words

    def __call__(self, values: np.ndarray, names: Sequence[Any] | None) -> np.ndarray | None:
        """Return the cells of `few_values`, unless they need the full reader."""
        cells, numbers = np.empty(values.shape), values.take(self._numbers, 1)
        if values.dtype != object:
            if self._others or self._codes:
                return None
        elif not set(map(type, numbers.flat)) <= _NUMBERS:
            return None
        cells[:, self._numbers] = numbers = numbers.astype(np.float64)
        if np.isinf(numbers).any():
            return None
        left = list(self._others)
        if self._codes:
            columns = values.take(self._levels, 1).T.tolist()
            if not {type(cell) for column in columns for cell in column} <= _SPELLED:
                return None
            found = [
                [codes.get(cell if cell == cell else None, -1) for cell in column]
                for codes, column in zip(self._codes, columns, strict=True)
            ]
            cells[:, self._levels] = np.array(found).T
            left += [e for e, own in zip(self._encoders, found, strict=True) if -1 in own]

        made: dict[int, Column] = {}  # A text and its words read the same one.

        def column(j: int, declared: bool) -> Column:
            if j not in made:
                made[j] = as_column(j if names is None else names[j], values[:, j], declared)
            return made[j]

        for encoder in left:
            own, declared = encoder.columns.tolist(), isinstance(encoder, Levels | Text)
            read = encoder.read([column(j, declared) for j in own], fitting=False)
            cells[:, own] = np.array(read).T
        more = [words.cells_of(column(words.source, True)) for words in self._words]
        return np.hstack([cells, *more]) if more else cells
