"""The clock of a column of dates. People keep their hours by it, also when it is put forward."""

import zoneinfo
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from sksgld._table.columns.times import read_dates, read_offsets
from sksgld._table.frames import Column
from sksgld._utils.saved import Saved

_HOUR = 3600  # What daylight saving adds.


@dataclass(frozen=True)
class Clock(Saved):
    """Times without a zone and times in UTC count as the same clock."""

    #: The name of the column's zone, if its dtype has one.
    zone: str | None
    #: The least and the greatest seconds by which its cells were ahead of UTC, if any had a zone.
    offsets: tuple[float, float] | None
    #: Whether any had none.
    plain: bool

    @classmethod
    def of(cls, column: Column) -> Self:
        """Return the clock that the cells keep."""
        present = ~np.isnan(column.once(read_dates))  # This names any cell that is no date.
        offsets = column.once(read_offsets)[present]
        known = offsets[~np.isnan(offsets)].tolist()
        named = column.zone and column.zone in zoneinfo.available_timezones()
        span = (min(known), max(known)) if known else None
        return cls(column.zone if named else None, span, len(known) < len(offsets))

    def read(self, column: Column) -> np.ndarray:
        """Return the seconds since 1970 began on this clock."""
        instants, offsets = column.once(read_dates), column.once(read_offsets)
        zoned, (least, most) = ~np.isnan(offsets), self.offsets or (0, 0)
        if (~zoned & ~np.isnan(instants)).any() and not self.plain and (least or most):
            raise self._refusal(column, "with a zone", "without one", ".dt.tz_localize(zone)")
        if self.zone:
            times = pd.DatetimeIndex(np.floor(instants).astype("M8[s]"), tz="UTC")
            local = times.tz_convert(self.zone).tz_localize(None) - times.tz_localize(None)
            return instants + local.total_seconds().to_numpy() * zoned
        if self.offsets is None and offsets[zoned].any():
            raise self._refusal(column, "without a zone", "with one", ".dt.tz_localize(None)")
        # Text gives no zone, only offsets. Near those of `fit`, they are the same place's.
        foreign = (offsets < most - _HOUR) | (offsets > least + _HOUR)
        if least == most:
            offsets = np.where(foreign | (zoned & (least == 0)), least, offsets)
        elif foreign.any() and most - least <= _HOUR:
            raise self._refusal(column, "of one zone", "of another", ".dt.tz_convert(zone)")
        return instants + np.nan_to_num(offsets)

    @staticmethod
    def _refusal(column: Column, before: str, now: str, advice: str) -> ValueError:
        return ValueError(
            f"Column {column.name!r} held times {before} in fit, but now holds times {now}, so "
            f"their hour on its clock is not known. Give them as in fit, as by pandas' {advice}."
        )
