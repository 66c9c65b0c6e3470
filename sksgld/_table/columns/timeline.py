"""The column along which rows are forecast. The rows of one time share a shock."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from sksgld._table.columns.base import Sample
from sksgld._table.columns.categories import Categories
from sksgld._table.columns.recurring import Recurring
from sksgld._table.inputs import Input
from sksgld._table.rows import dense
from sksgld._utils.arrays import places_in

#: The least rows that a time has on average, for its shock to be told from their noise.
_ROWS_A_TIME = 2
_MAX_TIMES = 10_000
SHOCKS = "shocks"


@dataclass(frozen=True, eq=False, kw_only=True)
class Timeline(Recurring):
    """A kind for dates or for numbers reads it too, and gives the trend and the cycles."""

    #: Where times repeat: those of the training rows, which are the levels of the shocks.
    times: np.ndarray = field(default_factory=lambda: np.empty(0))

    def learn(self, sample: Sample) -> Self:
        known = ~np.isnan(cells := dense(sample.cells))[:, 0]
        times = np.unique(cells[known])
        # The trend's harmonics or curves already give each of a few times its own level.
        least, most = sample.tuning.max_indicators, min(known.sum() / _ROWS_A_TIME, _MAX_TIMES)
        if sample.scaling != "rich" or not least < len(times) <= most:
            return replace(self, times=times[:0], category=None)
        found = replace(self, times=times)
        own = replace(
            sample,
            cells=found._codes(cells[known]),
            weights=sample.weights[known],
            n_intercepts=0,
        )
        shocks = Categories(columns=self.columns, levels=tuple(map(str, range(len(times)))))
        return replace(found, category=shocks.learn(own))

    def _codes(self, cells: np.ndarray) -> np.ndarray:
        return places_in(self.times, cells).astype(np.float64)

    def describe(self) -> list[Input]:
        return [
            item._replace(group=replace(item.group, name=SHOCKS)) for item in super().describe()
        ]
