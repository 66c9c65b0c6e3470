"""Durations and times of day: numbers of seconds."""

import datetime
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from sksgld._input.ambiguity import DURATION_TEXT, look_like_durations
from sksgld._input.encoders.base import Sample
from sksgld._input.encoders.numbers import Numbers
from sksgld._input.encoders.seconds import TimeReader, refuse_unscaled
from sksgld._input.table import DURATION_TYPES, Column

_ADVICE = "Give it a timedelta dtype (pandas.to_timedelta), or write it as 'P1DT2H' or '26:00:00'."


def _is_duration(value: Any) -> bool:
    if isinstance(value, str):
        return bool(DURATION_TEXT.fullmatch(value))
    return isinstance(value, DURATION_TYPES)


def _holds_durations(column: Column) -> bool:
    if column.values.dtype != object or column.declared:
        return column.values.dtype.kind == "m" and not np.isnat(column.values).all()
    values = column.distinct[0]
    return any(isinstance(value, DURATION_TYPES) for value in values) or look_like_durations(values)


def _parse(values: list[Any]) -> np.ndarray:
    known = [
        str(v) if isinstance(v, datetime.time) else v if _is_duration(v) else None for v in values
    ]
    return pd.to_timedelta(known, errors="coerce").to_numpy()


_read = TimeReader("m", _parse, "durations", _ADVICE)


class Durations(Numbers):
    """Once read, they are numbers like any other."""

    @classmethod
    def claim(cls, columns: Mapping[int, Column]) -> list[Self]:
        found = np.array([number for number, column in columns.items() if _holds_durations(column)])
        return [cls(columns=found, empty=np.zeros(len(found), dtype=bool))] if len(found) else []

    def learn(self, sample: Sample) -> Self:
        refuse_unscaled(sample)
        return super().learn(sample)

    def read(self, columns: Sequence[Column], *, fitting: bool) -> list[np.ndarray]:
        return [_read(column) for column in columns]
