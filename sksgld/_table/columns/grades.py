"""A category whose levels have an order: its rank as a number, and its levels besides."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from sksgld._table.columns.base import Sample, imputed_share
from sksgld._table.columns.categories import Categories
from sksgld._table.columns.levels import BLANK, label
from sksgld._table.frames import Column, tidy
from sksgld._table.inputs import PLAIN, Input, Tier, derived
from sksgld._table.scaling import center_and_scale
from sksgld._utils.arrays import midpoints


@dataclass(frozen=True, eq=False, kw_only=True)
class Grades(Categories):
    """The `levels` are in their order. One that no row has is a new level, but has its rank."""

    kind, ordered = "ordered category", True

    #: Each level's scaled rank, and a last 0 for a cell that has none. Empty if they are of no use.
    ranks: np.ndarray = field(default_factory=lambda: np.ones(0))

    @classmethod
    def claim(cls, columns: Mapping[int, Column]) -> list[Self]:
        found = super().claim({number: c for number, c in columns.items() if c.order})
        for place, encoder in enumerate(found):
            order = map(tidy, columns[int(encoder.columns[0])].order)
            levels = [label(value) for value in order if value is not None]
            levels += [BLANK] * (BLANK in encoder.levels)
            found[place] = replace(encoder, levels=tuple(dict.fromkeys(levels)))
        return found

    def learn(self, sample: Sample) -> Self:
        learned = super().learn(sample)
        ranks = np.where(np.equal(self.levels, BLANK), np.nan, np.arange(len(self.levels)))
        center, scale = center_and_scale(ranks[:, None], learned.shares)
        if sample.scaling == "none" or not scale[0]:
            return learned
        return replace(learned, ranks=np.append(np.nan_to_num((ranks - center) / scale), 0))

    def describe(self) -> list[Input]:
        """The levels are only departures from the rank, so they start nearly off."""
        if not len(self.ranks):
            return super().describe()
        levels = [
            item._replace(tier=max(item.tier, Tier.DERIVED), group=derived(item.group.name))
            for item in super().describe()
        ]
        return [*levels, Input(Tier.PLAIN, int(self.columns[0]), PLAIN)]

    def _with_rank(self, own: np.ndarray, rank: np.ndarray) -> np.ndarray:
        return np.concatenate([own, rank], axis=-1) if len(self.ranks) else own

    def _ranks(self, cells: np.ndarray) -> np.ndarray:
        codes = np.fmax(cells, -1).astype(np.intp)
        return self.ranks[codes] if len(self.ranks) else 0 * codes

    def inputs(self, cells: np.ndarray) -> np.ndarray:
        return self._with_rank(super().inputs(cells), self._ranks(cells))

    def missingness(self, cells: np.ndarray) -> np.ndarray:
        unranked = ~(cells >= 0) + imputed_share(self.blank_effect) * (cells == self._blank)
        return self._with_rank(super().missingness(cells), unranked)

    def imputations(
        self, cells: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator
    ) -> np.ndarray:
        ranks = np.sort(self._ranks(cells[cells != self._blank]))
        marks = midpoints(shape[0] * shape[1])
        drawn = rng.permutation(np.quantile(ranks, marks)) if len(ranks) else 0 * marks
        return self._with_rank(super().imputations(cells, shape, rng), drawn.reshape(*shape, 1))
