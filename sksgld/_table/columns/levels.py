"""The levels of a category, and which of them a cell means however it is spelled."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, DecimalException
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from sksgld._table.columns.base import ColumnEncoder
from sksgld._table.columns.times import parse_date
from sksgld._table.frames import Column
from sksgld._utils.forks import cached_property
from sksgld._utils.warn import warn

#: The level of the cells that hold nothing.
BLANK = ""
_WHOLE = re.compile("0|-?[1-9][0-9]{0,14}")


def _float_label(value: Any) -> str:
    return repr(float(value)).removesuffix(".0")


def label(value: Any) -> str:
    """Name a value, so that 1 and 1.0 are one level."""
    if isinstance(value, Integral):  # Long codes would lose digits as floats.
        return str(int(value))
    if isinstance(value, Decimal) and value.is_finite():
        if value == value.to_integral_value():
            return str(int(value))
        if value != Decimal(_float_label(value)):
            return f"{value:f}".rstrip("0")
    return _float_label(value) if isinstance(value, Real | Decimal | np.bool_) else str(value)


def _gist(level: str) -> object:
    """Return what is left of a level after a change of case, or a trip through a CSV file."""
    text = level.casefold()
    with suppress(DecimalException):
        if (number := Decimal({"true": "1", "false": "0"}.get(text, text))).is_finite():
            return number
    with suppress(ValueError, OverflowError):
        if text[4:8:3] == "--":
            return parse_date(level)
    return text


@dataclass(frozen=True, eq=False, kw_only=True)
class Levels(ColumnEncoder):
    """Reads one column. A cell is the number of its level.

    A level that `fit` did not have is a negative number made from its name, so that new levels can
    be told apart. It is NaN if the cell is blank.
    """

    levels: tuple[str, ...]

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def known_cells(self) -> dict[Any, float]:
        """What `read` makes of None, of each level's name, and of a whole number so named."""
        whole = {int(level): code for level, code in self._codes.items() if _WHOLE.fullmatch(level)}
        return {**self._codes, **whole, None: self._codes.get(BLANK, np.nan)}

    @cached_property
    def _spellings(self) -> dict[object, list[str]]:
        spellings = defaultdict(list)
        for level in self.levels:
            spellings[_gist(level)].append(level)
        return dict(spellings)

    def unseen(self, cells: np.ndarray) -> np.ndarray:
        """Tell which cells have a level that no training row had."""
        return ~(cells >= 0)

    def warn_of_twins(self, name: Any) -> None:
        """Name levels that are probably one."""
        if twins := [levels for levels in self._spellings.values() if len(levels) > 1]:
            warn(
                f"Column {name!r} has levels that differ only by case or by how a number or date "
                f"is written, such as {twins[0]}. They are kept apart: merge any that are one.",
            )

    def _code(self, name: Any, value: Any) -> float:
        if (level := label(value)) in self._codes:
            return self._codes[level]
        if isinstance(value, Decimal) and _float_label(value) in self._codes:  # Fit had floats.
            return self._codes[_float_label(value)]
        matches = self._spellings.get(_gist(level), [])
        if len(matches) > 1:
            raise ValueError(
                f"Column {name!r} holds {value!r}, which could be any of the levels {matches}. "
                "Spell it as in fit; dtype=str in pandas.read_csv keeps codes as they are."
            )
        return self._codes[matches[0]] if matches else np.nan

    def read(self, columns: Sequence[Column], *, fitting: bool) -> list[np.ndarray]:
        (column,) = columns
        values = column.distinct[0]
        codes = np.array([self._code(column.name, value) for value in values], dtype=np.float64)
        unseen = [label(values[place]) for place in np.flatnonzero(np.isnan(codes))]
        if unseen:
            hashes = pd.util.hash_array(np.array(unseen, dtype=object))
            codes[np.isnan(codes)] = -1.0 - hashes % 2**52  # A float holds that exactly.
        return [column.by_cell(codes, self._codes.get(BLANK, np.nan))]
