"""Dates that stand for weeks, months, quarters or years, whichever day stamps them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sksgld._utils.saved import Saved

#: Each period in a unit of NumPy's, and where in that unit the first one began: 1970 on a Thursday.
_PERIODS = {"year": ("Y", 1, 0), "quarter": ("M", 3, 0), "month": ("M", 1, 0), "week": ("D", 7, 4)}
_LEAST_DATES = 4
_SLACK = 3.5 * 86400  # A stamp may be the nearest working day.


def _numbers(seconds: np.ndarray, period: str) -> np.ndarray:
    unit, size, origin = _PERIODS[period]
    times = np.floor(np.nan_to_num(seconds)).astype("M8[s]").astype(f"M8[{unit}]")
    return (times.astype(np.int64) - origin) // size


def _starts(numbers: np.ndarray, period: str) -> np.ndarray:
    unit, size, origin = _PERIODS[period]
    return (numbers * size + origin).astype(f"M8[{unit}]").astype("M8[s]").astype(np.float64)


@dataclass(frozen=True)
class Period(Saved):
    """A week starts on Monday. It keeps the `stamp` that it had in `fit`: so many seconds later."""

    name: str
    stamp: float

    @classmethod
    def of(cls, seconds: np.ndarray) -> Self | None:
        """Return the one whose same day the dates all are, if most follow straight on another."""
        dates = np.unique(seconds[~np.isnan(seconds)])
        for name in _PERIODS if len(dates) >= _LEAST_DATES else ():
            gaps = np.diff(numbers := _numbers(dates, name))
            if gaps.min() == np.median(gaps) == 1:
                since, until = (dates - _starts(numbers + end, name) for end in (0, 1))
                if name == "week":
                    return None if np.ptp(since) else cls(name, float(since[0]))
                return cls(name, 0.0) if min(np.ptp(since), np.ptp(until)) <= _SLACK else None
        return None

    def __call__(self, seconds: np.ndarray) -> np.ndarray:
        """Move each time to the stamp of its period."""
        stamps = _starts(_numbers(seconds, self.name), self.name) + self.stamp
        return np.where(np.isnan(seconds), np.nan, stamps)
