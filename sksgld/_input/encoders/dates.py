"""A column of dates or datetimes: a trend, and the cycles of the calendar."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sksgld._input.ambiguity import look_like_dates
from sksgld._input.encoders.base import Input, Sample, Tier
from sksgld._input.encoders.durations import Durations
from sksgld._input.groups import derived
from sksgld._input.table import DATE_TYPES, Column
from sksgld._input.times import read_dates
from sksgld._saved import Saved

_CYCLE_DAYS = {"D": 1, "W": 7, "M": 31, "Y": 365}  # By NumPy's units of time.


def _holds_dates(column: Column) -> bool:
    if column.values.dtype != object or column.declared:
        return column.values.dtype.kind == "M" and not np.isnat(column.values).all()
    values = column.distinct[0]
    return any(isinstance(value, DATE_TYPES) for value in values) or look_like_dates(values)


@dataclass(frozen=True)
class Wave(Saved):
    """The cosine and sine that go round `order` times in each day, week, month or year."""

    unit: str
    order: int

    def __call__(self, seconds: np.ndarray) -> np.ndarray:
        time = np.nan_to_num(seconds).astype("M8[s]")
        start = time.astype(f"M8[{self.unit}]")
        length = (start + 1).astype(time.dtype) - start
        angle = 2 * np.pi * self.order * ((time - start) / length)
        return np.hstack([np.cos(angle), np.sin(angle)]) * np.sqrt(2 / self.order)


@dataclass(frozen=True, eq=False, kw_only=True)
class Dates(Durations):
    """A cell is the duration since 1970 began in UTC. That, with its harmonics, is the trend."""

    waves: tuple[Wave, ...] = ()

    @classmethod
    def claim(cls, columns: Mapping[int, Column]) -> list[Self]:
        found = [number for number, column in columns.items() if _holds_dates(column)]
        return [cls(columns=np.array([number]), empty=np.array([False])) for number in found]

    def read(self, columns: Sequence[Column], *, fitting: bool) -> list[np.ndarray]:
        return [read_dates(columns[0])]

    def learn(self, sample: Sample) -> Self:
        """Give each cycle its first wave, if the rows span it and fall on different parts of it."""
        return replace(super().learn(sample), waves=tuple(_waves(sample, first=True)))

    def enrich(self, sample: Sample, room: int) -> Self:
        trend = super().enrich(sample, room)
        room -= sum(item.count for item in trend.harmonics)
        further = _waves(sample, first=False)[: max(room, 0) // 2]
        return replace(trend, waves=(*self.waves, *further))

    def describe(self) -> list[Input]:
        column = int(self.columns[0])
        groups = [derived(f"column {column} {wave.unit}") for wave in self.waves for _ in range(2)]
        return super().describe() + [Input(Tier.DERIVED, column, group) for group in groups]

    @property
    def _n_plain(self) -> int:
        return len(self.scaler.used) + len(self.indicated)

    def inputs(self, cells: np.ndarray) -> np.ndarray:
        inputs = np.hstack([super().inputs(cells), *(wave(cells) for wave in self.waves)])
        inputs[np.isnan(cells[:, 0]), self._n_plain :] = 0  # Their mean.
        return inputs

    def missingness(self, cells: np.ndarray) -> np.ndarray:
        """Outside the training dates, each harmonic of the trend wanders as far as it did inside.

        The harmonic of order k changes by πkh of its amplitude over a share h of the dates' span,
        and by no more than two independent values differ.
        """
        missingness = super().missingness(cells).astype(np.float64)
        for item in self.harmonics:
            scaled, (first, last) = self.scaler(cells), item.knots[0, [0, -1]]
            horizon = np.abs(scaled - scaled.clip(first, last)) / (last - first)
            change = np.minimum(np.pi * np.arange(1, item.count + 1) * horizon, np.sqrt(2))
            missingness[:, self._n_plain : self._n_plain + item.count] += change
        return missingness


def _waves(sample: Sample, *, first: bool) -> list[Wave]:
    """Return the first waves of the cycles, or else their further ones, lowest orders first."""
    seconds = sample.cells[~np.isnan(sample.cells[:, 0])]
    days, waves = (sample.high[0] - sample.low[0]) / 86400, []
    for (unit, length), most in zip(
        _CYCLE_DAYS.items(), sample.tuning.cycle_harmonics, strict=True
    ):
        if days >= length:
            n_phases = len(np.unique(Wave(unit, 1)(seconds).round(6), axis=0))
            orders = range(1, min(most, n_phases // 2) + 1)
            waves += [Wave(unit, order) for order in orders if (order == 1) == first]
    return sorted(waves, key=lambda wave: wave.order)
