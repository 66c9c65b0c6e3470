"""A column of text or categories: one indicator for each level."""

import unicodedata
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from sksgld._input.ambiguity import refuse_ambiguous
from sksgld._input.encoders.base import ColumnEncoder
from sksgld._input.table import Column


def _labels(values: np.ndarray) -> np.ndarray:
    """Name each value, so that 1 and 1.0, or "a" and "a ", are one category and "" is missing."""

    def label(value: Any) -> str:
        if isinstance(value, Real | Decimal | np.bool_):
            if isinstance(value, Integral):  # Long codes would lose digits as floats.
                return str(int(value))
            return "" if value != value else repr(float(value)).removesuffix(".0")
        return "" if value is None else " ".join(unicodedata.normalize("NFKC", str(value)).split())

    items = values.tolist()
    names = {value: label(value) for value in set(items)}
    return np.array([names[value] for value in items], dtype=object)


@dataclass(frozen=True, eq=False, kw_only=True)
class Categories(ColumnEncoder):
    """A cell is the number of its level. A missing or unseen one sets no indicator."""

    levels: tuple[str, ...]

    @classmethod
    def claim(cls, columns: Mapping[int, Column]) -> list[Self]:
        found = []
        for number, column in columns.items():
            if column.values.dtype != object:
                continue
            labels = _labels(column.values)
            if levels := sorted(set(labels) - {""}):
                n_filled = int(np.count_nonzero(labels != ""))
                refuse_ambiguous(column.name, levels, n_filled, declared=column.declared)
                found.append(cls(columns=np.array([number]), levels=tuple(levels)))
        return found

    def read(self, columns: Sequence[Column], *, fitting: bool) -> list[np.ndarray]:
        (column,) = columns
        labels = _labels(column.values)
        found = set(labels) - {""}
        unseen = sorted(found.difference(self.levels))
        # A new category is to be expected at predict, but not a column of nothing else.
        if unseen and (fitting or len(unseen) == len(found) > 1):
            warnings.warn(
                f"Column {column.name!r} holds {unseen[:3]}, but its categories are those of the "
                f"first fit, such as {list(self.levels[:3])}. The new ones count as missing.",
                stacklevel=2,
            )
        codes = {level: code for code, level in enumerate(self.levels)}
        return [np.array([codes.get(label, np.nan) for label in labels], dtype=np.float64)]

    @property
    def sources(self) -> np.ndarray:
        return self.columns.repeat(len(self.levels))

    def coordinates(self, cells: np.ndarray) -> np.ndarray:
        return (cells == np.arange(len(self.levels))).astype(np.float64)
