"""Numeric columns: scaled, with an indicator where cells were missing, and harmonics of ranks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch

from sksgld._arrays import chunk_size, chunks
from sksgld._config.tuning import Tuning
from sksgld._forks import cached_property
from sksgld._input.ambiguity import first_non_number
from sksgld._input.blanks import imputed_share, own_effects
from sksgld._input.encoders.base import ColumnEncoder, Input, Sample, Tier
from sksgld._input.groups import PLAIN, derived
from sksgld._input.rows import dense
from sksgld._input.scaling import has_spread
from sksgld._input.table import Column
from sksgld._saved import Saved


def _harmonics_each(room: int, n_ranked: int, tuning: Tuning) -> int:
    """Return how many harmonics each column gets: wide or short tables cannot afford any."""
    count = min(room // max(n_ranked, 1), tuning.max_harmonics)
    return count if count >= 2 else 0


def _rank_knots(values: np.ndarray, tuning: Tuning) -> np.ndarray:
    """Return a (2, knot) table from a column's values to their softened ranks in (0, 1)."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2) / max(counts.sum(), 1)
    if len(distinct) > 1:
        position = (distinct - distinct[0]) / np.ptp(distinct)
        ranks += tuning.rank_position_share * (position - ranks)
    if len(distinct) <= 2 * tuning.rank_knots:
        return np.stack([distinct, ranks])
    kept = np.unique(np.searchsorted(ranks, np.linspace(0, ranks[-1], tuning.rank_knots)))
    return np.stack([distinct[kept], ranks[kept]])


@dataclass(frozen=True, eq=False)
class Harmonics(Saved):
    """√(2/k) cos(πkr) for k up to `count`, of the rank r of the scaled input numbered `input`."""

    input: int
    knots: np.ndarray
    count: int

    def ranks(self, scaled: np.ndarray) -> np.ndarray:
        """Return r for (row, input) scaled inputs."""
        return np.interp(scaled[:, self.input], self.knots[0], self.knots[1])


@dataclass(frozen=True, eq=False, kw_only=True)
class Numbers(ColumnEncoder):
    """All numeric columns at once, as tables can be wide.

    A missing cell is given the mean, and draws impute it. The more of them `fit` saw in its column,
    the more an indicator takes over from that.
    """

    #: Which columns held nothing in `fit`, and so may hold text later.
    empty: np.ndarray
    #: The coordinates that get an indicator of missing cells.
    indicated: np.ndarray = field(default_factory=lambda: np.arange(0))
    #: The `own_effects` of a blank in each of those.
    blank_effects: np.ndarray = field(default_factory=lambda: np.zeros(0))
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
        effects, holed = (
            np.zeros(len(sample.low)),
            np.flatnonzero(sample.missing & ~np.isnan(sample.low)),
        )
        for part in chunks(len(holed), chunk_size(len(sample.weights))):
            effects[holed[part]] = own_effects(
                np.isnan(dense(sample.cells[:, holed[part]])), sample
            )
        effects[holed[~has_spread(sample.low, sample.high)[holed]]] = 1  # That is all it tells.
        indicated = np.flatnonzero(effects)
        return replace(super().learn(sample), indicated=indicated, blank_effects=effects[indicated])

    def enrich(self, sample: Sample, room: int) -> Self:
        if not _harmonics_each(room, 1, sample.tuning):
            return self
        scaled = self.scaler.scaled(dense(sample.cells[:, self.scaler.used]))
        knots = {j: _rank_knots(values, sample.tuning) for j, values in enumerate(scaled.T)}
        knots = {j: table for j, table in knots.items() if table.shape[1] > 2}
        count = _harmonics_each(room, len(knots), sample.tuning)
        harmonics = [Harmonics(j, t, min(count, t.shape[1] - 2)) for j, t in knots.items() if count]
        return replace(self, harmonics=tuple(harmonics))

    def describe(self) -> list[Input]:
        inputs = super().describe()
        inputs += [Input(Tier.MISSING, j, PLAIN) for j in self.columns[self.indicated].tolist()]
        for item in self.harmonics:
            column = inputs[item.input].column
            inputs += [
                Input(Tier.DERIVED, column, derived(f"harmonic {order}"), order=order)
                for order in range(1, item.count + 1)
            ]
        return inputs

    @cached_property
    def _waves(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each derived input: the number of its `Harmonics`, πk and √(2/k)."""
        pairs = [(n, k + 1) for n, item in enumerate(self.harmonics) for k in range(item.count)]
        sources, orders = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
        return sources, np.pi * orders, np.sqrt(2 / orders)

    def inputs(self, cells: np.ndarray) -> np.ndarray:
        parts = [scaled := super().inputs(cells)]
        if len(self.indicated):
            parts.append(np.isnan(cells[:, self.indicated]) * self.blank_effects)
        if self.harmonics:
            sources, frequencies, heights = self._waves
            ranks = np.array([item.ranks(scaled) for item in self.harmonics]).T
            angles = torch.from_numpy(ranks.take(sources, axis=1) * frequencies)
            parts.append(angles.cos_().numpy() * heights)  # NumPy's cosine is not vectorised.
        return np.concatenate(parts, axis=1)

    @cached_property
    def _imputed_shares(self) -> np.ndarray:
        shares = np.ones(len(self.columns))
        shares[self.indicated] = imputed_share(self.blank_effects)
        return shares[self._input_columns] * [item.tier != Tier.MISSING for item in self.describe()]

    def missingness(self, cells: np.ndarray) -> np.ndarray:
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
