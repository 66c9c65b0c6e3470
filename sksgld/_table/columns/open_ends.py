"""Numbers as text, among which are open ends such as "<1", ">20" or "65+"."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from sksgld._table.columns.ambiguity import OPEN_NUMBER, look_like_open_numbers
from sksgld._table.columns.levels import label
from sksgld._table.columns.numbers import Numbers
from sksgld._table.frames import Column

_SIDES = {"<": -1, ">": 1}


def _parse(column: Column) -> tuple[np.ndarray, np.ndarray]:
    """Return each distinct value's number, and -1 or 1 if it lies strictly below or above that."""
    numbers, sides = [], []
    for text in map(label, column.distinct[0]):
        if not (match := OPEN_NUMBER.fullmatch(text)):
            raise ValueError(
                f"Column {column.name!r} held numbers and open ends such as '<1' in fit, but now "
                f"holds {text!r}. Convert it, or fit anew."
            )
        numbers.append(float(match["number"]))
        sides.append(_SIDES.get(match["side"], 0))
    return np.array(numbers), np.array(sides)


@dataclass(frozen=True, eq=False, kw_only=True)
class OpenNumbers(Numbers):
    """An open end is read as one `gap` beyond its number. Its curves can set it apart."""

    #: The usual distance between neighbouring values.
    gap: float

    @classmethod
    def claim(cls, columns: Mapping[int, Column]) -> list[Self]:
        found = []
        for number, column in columns.items():
            plain_text = column.values.dtype == object and not column.declared
            if plain_text and look_like_open_numbers(list(map(label, column.distinct[0]))):
                gap = float(np.median(np.diff(np.unique(_parse(column)[0]))))
                found.append(cls(columns=np.array([number]), empty=np.array([False]), gap=gap))
        return found

    def read(self, columns: Sequence[Column], *, fitting: bool) -> list[np.ndarray]:
        if columns[0].values.dtype == float:
            return super().read(columns, fitting=fitting)
        numbers, sides = _parse(columns[0])
        return [columns[0].by_cell(numbers + sides * self.gap)]

    def assumptions(self) -> list[str]:
        return [f"holds numbers, and an open end is {self.gap:.6g} beyond its own"]
