"""Durations and times of day: numbers of seconds."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from sksgld._table.columns.ambiguity import look_like_durations
from sksgld._table.columns.base import Sample
from sksgld._table.columns.numbers import Numbers
from sksgld._table.columns.times import read_durations
from sksgld._table.frames import DURATION_TYPES, Column


def _holds_durations(column: Column) -> bool:
    if column.values.dtype != object or column.declared:
        return column.values.dtype.kind == "m" and not np.isnat(column.values).all()
    values = column.distinct[0]
    return any(isinstance(value, DURATION_TYPES) for value in values) or look_like_durations(values)


class Durations(Numbers):
    """Once read, they are numbers like any other, but that they must be scaled."""

    kind = "duration"

    @classmethod
    def claim(cls, columns: Mapping[int, Column]) -> list[Self]:
        found = np.array([number for number, column in columns.items() if _holds_durations(column)])
        return [cls(columns=found, empty=np.zeros(len(found), dtype=bool))] if len(found) else []

    def read(self, columns: Sequence[Column], *, fitting: bool) -> list[np.ndarray]:
        return [read_durations(column) for column in columns]

    def learn(self, sample: Sample) -> Self:
        if sample.scaling == "none":
            raise ValueError(
                "standardize=False uses X as it is, but X has dates or durations, which are no "
                "numbers of their own. Turn them into numbers, or use standardize=True."
            )
        return super().learn(sample)
