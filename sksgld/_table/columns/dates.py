"""A column of dates or datetimes: a trend, and the cycles of the calendar."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from sksgld._table.columns.ambiguity import DATE_NUMBER, look_like_dates
from sksgld._table.columns.base import Sample
from sksgld._table.columns.calendar import DayValues, Season, Wave, wave_inputs, waves_of
from sksgld._table.columns.clocks import Clock
from sksgld._table.columns.durations import Durations
from sksgld._table.columns.periods import Period
from sksgld._table.columns.ranks import Harmonics
from sksgld._table.frames import DATE_TYPES, Column
from sksgld._table.inputs import Input, Tier, derived
from sksgld._table.rows import column_ranges
from sksgld._table.tails import far_sides

_LEAST_DATE_NUMBERS = 4  # Under one number of eight digits in 1,000 reads as a date.


def _holds_dates(column: Column) -> bool:
    if column.values.dtype == float and DATE_NUMBER.fullmatch(str(np.fmax.reduce(column.values))):
        values = column.distinct[0]
        return len(values) >= _LEAST_DATE_NUMBERS and all(
            map(DATE_NUMBER.fullmatch, map(str, values))
        )
    if column.values.dtype != object or column.declared:
        return column.values.dtype.kind == "M" and not np.isnat(column.values).all()
    values = column.distinct[0]
    return any(isinstance(value, DATE_TYPES) for value in values) or look_like_dates(values)


@dataclass(frozen=True, eq=False, kw_only=True)
class Dates(Durations):
    """A cell is the duration since 1970 began. That, with its harmonics, is the trend."""

    kind, needs_every_row = "date", True

    clock: Clock
    #: What each date stands for, if they are all a week, a month, a quarter or a year apart.
    period: Period | None = None
    #: Whether to guess how far the trend wanders. That of the time is measured instead.
    wanders: bool = True
    waves: tuple[Wave, ...] = ()
    marks: tuple[DayValues, ...] = ()
    seasons: tuple[Season, ...] = ()
    #: Training dates so far from the others that they stand for a blank, as 1970 often does.
    outliers: np.ndarray = field(default_factory=lambda: np.empty(0))

    @classmethod
    def claim(cls, columns: Mapping[int, Column]) -> list[Self]:
        found = []
        for number, column in columns.items():
            if _holds_dates(column):
                clock, own = Clock.of(column), np.array([number])
                period = Period.of(clock.read(column))
                found.append(cls(columns=own, empty=np.array([False]), clock=clock, period=period))
        return found

    def read(self, columns: Sequence[Column], *, fitting: bool) -> list[np.ndarray]:
        seconds = self.clock.read(columns[0])
        return [self.period(seconds) if self.period else seconds]

    @property
    def blanks(self) -> np.ndarray:
        return self.outliers

    def known(self, cells: np.ndarray) -> np.ndarray:
        """Return the cells with NaN for the outliers."""
        return (
            np.where(np.isin(cells, self.outliers), np.nan, cells) if len(self.outliers) else cells
        )

    def _without_outliers(self, sample: Sample) -> Sample:
        cells = self.known(sample.cells)
        low, high, missing = column_ranges(cells, np.arange(len(cells)))
        return replace(sample, cells=cells, low=low, high=high, missing=missing)

    def learn(self, sample: Sample) -> Self:
        """Give each cycle its first wave, if the rows span it and fall on different parts of it."""
        dates = np.unique(sample.cells[~np.isnan(sample.cells)])
        far = far_sides(dates, np.ones(len(dates)), sample.tuning.far_nats) if len(dates) else dates
        found = replace(self, outliers=dates[np.flatnonzero(far)])
        sample = found._without_outliers(sample)
        return replace(Durations.learn(found, sample), waves=tuple(waves_of(sample, first=True)))

    def enrich(self, sample: Sample, room: int) -> Self:
        sample = self._without_outliers(sample)
        # Not curves: beyond the last date, the drift and `missingness` say how the trend goes on.
        harmonics = tuple(
            Harmonics(own.input, own.knots, count)
            for own, *_ in self._ranked(sample)
            if (count := min(room, sample.tuning.max_harmonics, own.knots.shape[1] - 2)) > 0
        )
        room -= sum(item.count for item in harmonics)
        further = waves_of(sample, first=False)[: max(room, 0) // 2]
        marks, seasons = tuple(DayValues.of(sample)), tuple(Season.of(self.columns, sample))
        return replace(
            self, harmonics=harmonics, waves=(*self.waves, *further), marks=marks, seasons=seasons
        )

    def describe(self) -> list[Input]:
        column = int(self.columns[0])
        groups = [derived(f"column {column} {wave.unit}") for wave in self.waves for _ in range(2)]
        inputs = super().describe() + [Input(Tier.DERIVED, column, group) for group in groups]
        groups = [derived(f"column {column} days of {mark.unit}") for mark in self.marks]
        inputs += [Input(Tier.PLAIN, column, group) for group in groups]
        return inputs + [item for season in self.seasons for item in season.describe()]

    def assumptions(self) -> list[str]:
        dates = ", ".join(np.datetime_as_string(self.outliers[:3].astype("M8[s]"), "D"))
        found = [f"has dates far from its others ({dates}), which count as blanks"] * bool(dates)
        return found + (
            [f"holds {self.period.name}s, whichever day stamps one"] if self.period else []
        )

    @property
    def _n_plain(self) -> int:
        return len(self.scaler.used) + len(self.indicated)

    def inputs(self, cells: np.ndarray) -> np.ndarray:
        cells = self.known(cells)
        marks = [mark(cells) for mark in self.marks]
        inputs = np.hstack([super().inputs(cells), wave_inputs(self.waves, cells), *marks])
        inputs[np.isnan(cells[:, 0]), self._n_plain :] = 0  # Their mean.
        return np.hstack([inputs, *(s.inputs(s.codes(cells)) for s in self.seasons)])

    def _with_seasons(self, values: np.ndarray, own: list[np.ndarray]) -> np.ndarray:
        """Put the seasons' `own` (..., input) numbers in place of the last `values`."""
        count = values.shape[-1] - sum(part.shape[-1] for part in own)
        return np.concatenate([values[..., :count], *own], axis=-1)

    def missingness(self, cells: np.ndarray) -> np.ndarray:
        """If it `wanders`, each harmonic of the trend wanders as far as it did inside.

        The harmonic of order k changes by πkh of its amplitude over a share h of the dates' span,
        and by no more than two independent values differ.
        """
        missingness = super().missingness(cells := self.known(cells))
        for item in self.harmonics * self.wanders:
            scaled, (first, last) = self.scaler(cells), item.knots[0, [0, -1]]
            horizon = np.abs(scaled - scaled.clip(first, last)) / (last - first)
            change = np.minimum(np.pi * np.arange(1, item.count + 1) * horizon, np.sqrt(2))
            missingness[:, self._n_plain : self._n_plain + item.count] += change
        own = [season.missingness(season.codes(cells)) for season in self.seasons]
        return self._with_seasons(missingness, own)

    def imputations(
        self, cells: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator
    ) -> np.ndarray:
        found = super().imputations(self.known(cells), shape, rng)
        return self._with_seasons(found, [s.imputations(cells, shape, rng) for s in self.seasons])
