"""The cycles of the calendar: smooth waves, and single days that come round again."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sksgld._input.encoders.base import Input, Sample, Tier
from sksgld._input.encoders.categories import Categories
from sksgld._input.groups import derived
from sksgld._saved import Saved

_CYCLE_DAYS = {"D": 1, "W": 7, "M": 31, "Y": 365}  # By NumPy's units of time.
_DAY_COUNTS = {"M": 31, "Y": 12 * 31}


def _in_units(seconds: np.ndarray, unit: str) -> np.ndarray:
    return np.nan_to_num(seconds).astype("M8[s]").astype(f"M8[{unit}]")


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

    def __call__(self, seconds: np.ndarray) -> np.ndarray:
        time, start = _in_units(seconds, "s"), _in_units(seconds, self.unit)
        length = (start + 1).astype(time.dtype) - start
        angle = 2 * np.pi * self.order * ((time - start) / length)
        return np.hstack([np.cos(angle), np.sin(angle)]) * (np.sqrt(2 / self.order) * self.size)


def waves_of(sample: Sample, *, first: bool) -> list[Wave]:
    """Return the first waves of the cycles, or else their further ones, lowest orders first."""
    seconds, waves = sample.cells[~np.isnan(sample.cells[:, 0])], []
    for unit, most in zip(_CYCLE_DAYS, sample.tuning.cycle_harmonics, strict=True):
        size = float(np.interp(_spanned(sample, unit), sample.tuning.cycle_spans, (0, 1)))
        if size > 0:
            n_phases = len(np.unique(Wave(unit, 1)(seconds).round(6), axis=0))
            orders = range(1, min(most, n_phases // 2) + 1)
            waves += [Wave(unit, order, size) for order in orders if (order == 1) == first]
    return sorted(waves, key=lambda wave: wave.order)


@dataclass(frozen=True, eq=False, kw_only=True)
class Days(Categories):
    """The day of the month or of the year, as a category. A year's is the same in a leap year."""

    unit: str
    #: For each target on which some days stand out: each day's rough effect, as a further input.
    effects: tuple[np.ndarray, ...] = ()

    @classmethod
    def of(cls, columns: np.ndarray, sample: Sample) -> list[Self]:
        """Return those in which some day has come round, and which the waves cannot tell apart."""
        found, present = [], ~np.isnan(sample.cells[:, 0])
        dates = np.unique(_in_units(sample.cells[present], "D")).astype("M8[s]").astype(np.float64)
        for unit, count in _DAY_COUNTS.items():
            days = cls(columns=columns, levels=tuple(map(str, range(count))), unit=unit)
            n_days = len(np.unique(days.codes(dates)))
            if sample.tuning.max_indicators < n_days < len(dates):
                own = replace(
                    sample, cells=days.codes(sample.cells[present]), weights=sample.weights[present]
                )
                found.append(days.learn(own))
        return found

    def codes(self, seconds: np.ndarray) -> np.ndarray:
        """Return the cells of this category, NaN where there is no date."""
        months = _in_units(seconds, "M")
        days = (_in_units(seconds, "D") - months).astype(np.int64)
        if self.unit == "Y":
            days += 31 * (months.astype(np.int64) % 12)
        return np.where(np.isnan(seconds), np.nan, days)

    def describe(self) -> list[Input]:
        inputs = super().describe()
        group = replace(inputs[0].group, name=f"{inputs[0].group.name} day of {self.unit}")
        effect = Input(Tier.PLAIN, inputs[0].column, derived(f"{group.name}, effect"))
        return [item._replace(group=group) for item in inputs] + [effect] * len(self.effects)

    def _padded(self, values: np.ndarray) -> np.ndarray:
        return np.concatenate([values, np.zeros((*values.shape[:-1], len(self.effects)))], axis=-1)

    def inputs(self, cells: np.ndarray) -> np.ndarray:
        codes = np.fmax(cells, -1).astype(np.intp)
        return np.hstack([super().inputs(cells), *(np.append(e, 0)[codes] for e in self.effects)])

    def missingness(self, cells: np.ndarray) -> np.ndarray:
        return self._padded(super().missingness(cells))

    def imputations(
        self, cells: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator
    ) -> np.ndarray:
        return self._padded(super().imputations(cells, shape, rng))
