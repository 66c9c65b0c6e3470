"""The cycles of the calendar: smooth waves, and single hours, days and months that come round."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sksgld._table.columns.base import Sample
from sksgld._table.columns.categories import Categories
from sksgld._table.inputs import Input
from sksgld._utils.saved import Saved

_CYCLE_DAYS = {"D": 1, "W": 7, "M": 31, "Y": 365}  # By NumPy's units of time.
#: For each category: how many levels it has, and from how many on the waves cannot tell them apart.
_SEASONS = {
    ("h", "D"): (24, 10),
    ("m", "D"): (24 * 60, 25),
    ("D", "M"): (31, 17),
    ("M", "Y"): (12, 6),
    ("W", "Y"): (53, 17),
    ("D", "Y"): (12 * 31, 17),
}
_MAX_TIMES_OF_DAY = 24 * 12  # More are no timetable.
_MAX_ORDERS = (4, 3, 1, 2)  # Of the waves of the day, the week, the month and the year.
# A cycle's waves fade in as the dates go round it from so often to so often.
_FADE_IN = (0.75, 1.25)


def _in_units(seconds: np.ndarray, unit: str) -> np.ndarray:
    return np.where(np.isnan(seconds), 0, seconds).astype("M8[s]").astype(f"M8[{unit}]", copy=False)


def _places(seconds: np.ndarray, step: str, unit: str) -> np.ndarray:
    """Return which `step` of its `unit` each time is. A year's day is the same in a leap year."""
    if (step, unit) == ("D", "Y"):
        return 31 * _places(seconds, "M", "Y") + _places(seconds, "D", "M")
    if step == "W":
        return (_in_units(seconds, "D") - _in_units(seconds, unit)).astype(np.int64) // 7
    return (_in_units(seconds, step) - _in_units(seconds, unit)).astype(np.int64)


def _spanned(sample: Sample, unit: str) -> float:
    """Return how many times the training dates go round a cycle."""
    return float(sample.high[0] - sample.low[0]) / 86400 / _CYCLE_DAYS[unit]


@dataclass(frozen=True)
class Wave(Saved):
    """The cosine and sine that go round `order` times in each day, week, month or year."""

    unit: str
    order: int
    #: Less than 1 for a cycle that the training dates only just span.
    size: float = 1.0


def _phases(seconds: np.ndarray, unit: str) -> np.ndarray:
    time, start = _in_units(seconds, "s"), _in_units(seconds, unit)
    length = (start + np.ones((), f"m8[{unit}]")).astype(time.dtype) - start
    return (time - start) / length


def wave_inputs(waves: Sequence[Wave], seconds: np.ndarray) -> np.ndarray:
    """Return the cosine and the sine of each wave in turn, for a column of times."""
    phases = {unit: _phases(seconds, unit) for unit in {wave.unit for wave in waves}}
    turns = np.concatenate([seconds[:, :0], *(phases[wave.unit] for wave in waves)], axis=1)
    orders, sizes = np.array([(wave.order, wave.size) for wave in waves]).reshape(-1, 2).T
    points = np.exp(2j * np.pi * orders * turns, order="C") * (np.sqrt(2 / orders) * sizes)
    return points.view(np.float64)


def waves_of(sample: Sample, *, first: bool) -> list[Wave]:
    """Return the first waves of the cycles, or else their further ones, lowest orders first."""
    seconds, waves = sample.cells[~np.isnan(sample.cells[:, 0])], []
    for unit, most in zip(_CYCLE_DAYS, _MAX_ORDERS, strict=True):
        size = float(np.interp(_spanned(sample, unit), _FADE_IN, (0, 1)))
        if size > 0:
            n_phases = len(np.unique(wave_inputs([Wave(unit, 1)], seconds).round(6), axis=0))
            orders = range(1, min(most, n_phases // 2) + 1)
            waves += [Wave(unit, order, size) for order in orders if (order == 1) == first]
    return sorted(waves, key=lambda wave: wave.order)


@dataclass(frozen=True, eq=False, kw_only=True)
class Season(Categories):
    """The hour of the day, the month of the year or the like, as a category."""

    step: str
    unit: str

    @classmethod
    def of(cls, columns: np.ndarray, sample: Sample) -> list[Self]:
        """Return those in which some level has come round, and which the waves cannot stand for."""
        found, present = [], ~np.isnan(sample.cells[:, 0])
        seconds, times = sample.cells[present], np.unique(sample.cells[present])
        weekly = len(np.unique(times // 86400 % 7)) == 1
        for (step, unit), (count, least) in _SEASONS.items():
            n_levels = len(np.unique(_places(times, step, unit)))
            suits = {"m": n_levels <= _MAX_TIMES_OF_DAY, "W": weekly, "D": not weekly}
            if suits.get(step, True) and least <= n_levels < len(np.unique(_in_units(times, step))):
                levels = tuple(map(str, range(count)))
                season = cls(columns=columns, levels=levels, step=step, unit=unit)
                own = replace(sample, cells=season.codes(seconds), weights=sample.weights[present])
                found.append(season.learn(own))
        return found

    def codes(self, seconds: np.ndarray) -> np.ndarray:
        """Return the cells of this category, NaN where there is no date."""
        return np.where(np.isnan(seconds), np.nan, _places(seconds, self.step, self.unit))

    def describe(self) -> list[Input]:
        name = f" {self.step} of {self.unit}"
        return [
            item._replace(group=replace(item.group, name=item.group.name + name))
            for item in super().describe()
        ]


@dataclass(frozen=True, eq=False)
class DayValues(Saved):
    """An input with a fixed value for each day of the month or of the year."""

    unit: str
    values: np.ndarray
    #: The days that a date is moved on by first. With 1, a month's last day takes the first value.
    ahead: int = 0

    @classmethod
    def of(cls, sample: Sample) -> list[Self]:
        """Return a mark on a month's last day, which is no one level, if that has come round."""
        last = cls("M", np.eye(31)[0], ahead=1)
        marks = last(np.unique(sample.cells[~np.isnan(sample.cells)] // 86400) * 86400)
        return [last] if 1 < marks.sum() < len(marks) / 2 else []

    def __call__(self, seconds: np.ndarray) -> np.ndarray:
        values = self.values[_places(seconds + 86400 * self.ahead, "D", self.unit)]
        return np.where(np.isnan(seconds), 0, values)
