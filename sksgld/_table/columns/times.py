"""Dates and durations, in whatever form, as seconds."""

import datetime
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import isodate
import numpy as np
import pandas as pd
from dateutil.parser import isoparse, parse

from sksgld._table.columns.ambiguity import DATE_NUMBER, ISO_DURATION, PANDAS_DURATION, PLAIN_DATE
from sksgld._table.frames import Column

_FIRST_DAY = datetime.datetime(2000, 1, 1)  # For a month that is given without a day.


def _datetime(value: Any) -> datetime.datetime:
    if isinstance(value, pd.Period):
        value = value.start_time
    if isinstance(value, datetime.datetime):
        return value
    # Not by pandas, which lends one cell's offset to the next, and has a short range of years.
    text = str(value).removesuffix(".0")
    return (
        parse(text, default=_FIRST_DAY, yearfirst=True)
        if PLAIN_DATE.fullmatch(text)
        else isoparse(text)
    )


def parse_date(value: Any) -> np.datetime64:
    """Return the instant in UTC, or raise a ValueError. Without a zone, it is in UTC already."""
    time = _datetime(value)
    offset = np.timedelta64(time.utcoffset() or datetime.timedelta())
    return np.datetime64(time.replace(tzinfo=None), "us") - offset


def read_offsets(column: Column) -> np.ndarray:
    """Return the seconds by which each date is ahead of UTC, or NaN if it has no zone."""
    if column.local is not None:
        return (column.local - column.values) / np.timedelta64(1, "s")
    if column.values.dtype.kind == "M":
        return np.full(len(column.values), np.nan)
    offsets = [None if str(v) == "NaT" else _datetime(v).utcoffset() for v in column.distinct[0]]
    return column.by_cell([np.nan if o is None else o.total_seconds() for o in offsets])


def parse_duration(value: Any) -> np.timedelta64:
    """Return the duration, or raise a ValueError. A time of day is the time since midnight."""
    if not isinstance(value, datetime.timedelta | np.timedelta64):
        if ISO_DURATION.fullmatch(value := str(value)):
            value = isodate.parse_duration(value)  # pandas would read "PT1.5H" as five hours.
        elif not PANDAS_DURATION.fullmatch(value):
            raise ValueError(value)
    return pd.Timedelta(value).to_timedelta64()


@dataclass(frozen=True)
class TimeReader:
    """Reads a column of NumPy's dtype `kind`, or one of objects that `parse` takes to it."""

    kind: str
    parse: Callable[[Any], Any]
    #: For the error: what the column holds, and how to write that.
    noun: str
    advice: str

    def __call__(self, column: Column) -> np.ndarray:
        if column.values.dtype.kind == self.kind:
            return self._seconds(column.values)
        times = [self._parse(column.name, value) for value in column.distinct[0]]
        return column.by_cell(self._seconds(np.array(times, dtype=f"{self.kind}8")))

    def _parse(self, name: Any, value: Any) -> Any:
        with suppress(ValueError, OverflowError):
            if not isinstance(value, int | float) or DATE_NUMBER.fullmatch(str(value)):
                return None if str(value) == "NaT" else self.parse(value)
        raise ValueError(
            f"Column {name!r} holds {self.noun}, but {str(value)!r} cannot be read as one of them. "
            f"{self.advice} If these are labels, fit with the column in categorical_features."
        )

    def _seconds(self, times: np.ndarray) -> np.ndarray:
        """Whole seconds and their fraction are exact, so every unit gives the same numbers."""
        whole = times.astype(f"{self.kind}8[s]")
        return whole.astype(np.int64) + (times - whole) / np.timedelta64(1, "s")


read_dates = TimeReader(
    "M",
    parse_date,
    "dates",
    "The order of day and month is never guessed. Convert it with pandas.to_datetime and its "
    "format=, or write it in ISO 8601, as '2024-03-31'. Drop any row of totals.",
)
read_durations = TimeReader(
    "m",
    parse_duration,
    "durations",
    "Convert it with pandas.to_timedelta, or write it as 'P1DT2H' or '26:00:00'.",
)
