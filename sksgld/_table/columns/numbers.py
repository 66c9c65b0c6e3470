"""Numeric columns: scaled, with indicators of missing cells, and inputs made from ranks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from sksgld._table.columns.ambiguity import first_non_number
from sksgld._table.columns.base import ColumnEncoder, Sample, imputed_share
from sksgld._table.columns.ranks import (
    Harmonics,
    RankedColumn,
    Ranking,
    cosines,
    ramps_of,
    rank_column,
    share_out,
)
from sksgld._table.frames import Column
from sksgld._table.inputs import CURVES, PLAIN, SCORES, Input, Tier, derived
from sksgld._table.rows import dense
from sksgld._table.scaling import has_spread
from sksgld._utils.arrays import chunk_size, chunks
from sksgld._utils.forks import cached_property


@dataclass(frozen=True, eq=False, kw_only=True)
class Numbers(ColumnEncoder):
    """All numeric columns at once, as tables can be wide.

    A missing cell is given the mean, which the table's `Fills` replace.
    """

    #: Which columns held nothing in `fit`, and so may hold text later.
    empty: np.ndarray
    #: The columns that get an indicator of missing cells.
    indicated: np.ndarray = field(default_factory=lambda: np.arange(0))
    #: The size of each of those indicators.
    blank_effects: np.ndarray = field(default_factory=lambda: np.zeros(0))
    #: Of the columns that have curves: the places along those.
    places: tuple[Ranking, ...] = ()
    #: Of columns that have none: the normal scores of heavy-tailed ones, and monotone ones' ramps.
    scores: tuple[Ranking, ...] = ()
    #: Those of a date's trend. In a model saved before format 4, any number may have them.
    harmonics: tuple[Harmonics, ...] = ()

    @classmethod
    def claim(cls, columns: Mapping[int, Column]) -> list[Self]:
        """Take every column: text that no other kind took is blank."""
        empty = [c.values.dtype != float or np.isnan(c.values).all() for c in columns.values()]
        return [cls(columns=np.array(list(columns)), empty=np.array(empty))] if columns else []

    def read(self, columns: Sequence[Column], *, fitting: bool) -> list[np.ndarray]:
        pairs = zip(columns, self.empty.tolist(), strict=True)
        values = [_read_numbers(column, empty=empty, fitting=fitting) for column, empty in pairs]
        for part in chunks(len(values), chunk_size(len(values[0]))):
            if (infinite := np.isinf(values[part]).any(1)).any():
                name = columns[part][int(infinite.argmax())].name
                raise ValueError(f"Column {name!r} contains infinity. Use NaN for a missing value.")
        return values

    def learn(self, sample: Sample) -> Self:
        # If a column has one value, its blanks are all that it tells.
        effects = np.where(has_spread(sample.low, sample.high), sample.blank_effects, 1.0)
        effects *= sample.missing & ~np.isnan(sample.low)
        indicated = np.flatnonzero(effects)
        return replace(super().learn(sample), indicated=indicated, blank_effects=effects[indicated])

    def _ranked(self, sample: Sample) -> list[RankedColumn]:
        found, used = [], self.scaler.used
        for part in chunks(len(used), chunk_size(len(sample.weights))):
            scaled = self.scaler.scaled(dense(sample.cells[:, used[part]]), part)
            for number, values in enumerate(scaled.T, part.start):
                found.append(rank_column(number, values, sample.scores, sample.tuning))
        return [column for column in found if column]

    def enrich(self, sample: Sample, room: int) -> Self:
        """Numbers have a room of their own, since a column may be useless without its curves."""
        if not sample.whole_room:
            return self
        ranked, columns = self._ranked(sample), self.columns[self.scaler.used]
        held = [own for own in ranked if columns[own.places.input] in sample.monotone]
        free = [own for own in ranked if columns[own.places.input] not in sample.monotone]
        places, scores = share_out(free, sample.whole_room, sample.tuning)
        ramps = ramps_of(held, sample.whole_room)
        return replace(self, places=places, scores=scores + ramps)

    def describe(self) -> list[Input]:
        inputs = super().describe()
        inputs += [Input(Tier.MISSING, j, PLAIN) for j in self.columns[self.indicated].tolist()]
        for item in self.harmonics:
            column = inputs[item.input].column
            inputs += [
                Input(Tier.DERIVED, column, derived(f"harmonic {order}"), order=order)
                for order in range(1, item.count + 1)
            ]
        inputs += [Input(Tier.DERIVED, inputs[item.input].column, SCORES) for item in self.scores]
        return inputs + [
            Input(Tier.CURVE, inputs[item.input].column, CURVES)
            for item in self.places
            for _ in range(2)
        ]

    @cached_property
    def _waves(self) -> tuple[int, np.ndarray, np.ndarray]:
        """The highest order, and for each harmonic its place among all orders, and √(2/k)."""
        pairs = [(n, k) for n, item in enumerate(self.harmonics) for k in range(item.count)]
        sources, orders = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
        most = int(orders.max(initial=0)) + 1
        return most, orders * len(self.harmonics) + sources, np.sqrt(2 / (orders[:, None] + 1))

    def inputs(self, cells: np.ndarray) -> np.ndarray:
        parts = [scaled := super().inputs(cells)]
        if len(self.indicated):
            parts.append(np.isnan(cells[:, self.indicated]) * self.blank_effects)
        if self.harmonics:
            most, places, heights = self._waves
            ranks = np.array([item(scaled) for item in self.harmonics])
            parts.append((cosines(np.pi * ranks, most).reshape(-1, len(cells))[places] * heights).T)
        if self.scores:
            parts.append(np.array([scores(scaled) for scores in self.scores]).T)
        if self.places:
            parts.append(np.array([places(scaled) for places in self.places]).repeat(2, 0).T)
        return np.concatenate([part.T for part in parts]).T

    @cached_property
    def _imputed_shares(self) -> np.ndarray:
        shares = np.ones(len(self.columns))
        shares[self.indicated] = imputed_share(self.blank_effects)
        return shares[self._input_columns] * [item.tier != Tier.MISSING for item in self.describe()]

    def missingness(self, cells: np.ndarray) -> np.ndarray:
        if not np.isnan(cells).any():
            return np.zeros((len(cells), len(self._imputed_shares)))
        return super().missingness(cells) * self._imputed_shares


def _read_numbers(column: Column, *, empty: bool, fitting: bool) -> np.ndarray:
    if column.values.dtype == float:
        return column.values
    if (texts := list(map(str, column.distinct[0]))) and (fitting or not empty):
        raise ValueError(
            f"Column {column.name!r} held {'nothing' if empty else 'numbers'} in fit, but now "
            f"holds text or dates, such as {first_non_number(texts) or texts[0]!r}. Convert it, "
            "or fit anew."
        )
    return np.full(len(column.values), np.nan)
