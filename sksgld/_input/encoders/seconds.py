"""What dates and durations share: a column of times, in whatever form, as seconds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sksgld._input.encoders.base import Sample
from sksgld._input.table import Column


def refuse_unscaled(sample: Sample) -> None:
    """Raise if the seconds would be used as they are."""
    if sample.scaling == "none":
        raise ValueError(
            "standardize=False uses X as it is, but X has dates or durations, which are no numbers "
            "of their own. Turn them into numbers of order one, or use standardize=True."
        )


@dataclass(frozen=True)
class TimeReader:
    """`parse` maps objects to an array of NumPy's dtype `kind`, with NaT for those it cannot."""

    kind: str
    parse: Callable[[list[Any]], np.ndarray]
    #: For the error: what the column holds, and how to write that.
    noun: str
    advice: str

    def __call__(self, column: Column) -> np.ndarray:
        values = column.values
        if values.dtype.kind == self.kind:
            return self._seconds(values)
        if values.dtype != object:
            self._refuse(column, values[~pd.isna(values)])
            return np.full(len(values), np.nan)
        distinct = column.distinct[0]
        seconds = self._seconds(self.parse(distinct))
        self._refuse(column, [distinct[place] for place in np.flatnonzero(np.isnan(seconds))])
        return column.by_cell(seconds)

    def _seconds(self, times: np.ndarray) -> np.ndarray:
        """Whole seconds and their fraction are exact, so every unit gives the same numbers."""
        whole = times.astype(f"{self.kind}8[s]")
        return whole.astype(np.int64) + (times - whole) / np.timedelta64(1, "s")

    def _refuse(self, column: Column, unread: Any) -> None:
        if len(unread):
            raise ValueError(
                f"Column {column.name!r} holds {self.noun}, but {str(unread[0])!r} cannot be read "
                f"as one of them. {self.advice}"
            )
