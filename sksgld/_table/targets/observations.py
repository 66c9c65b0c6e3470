"""What was observed of each row, apart from X."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sksgld._table.scaling import normal_scores

_SCORED_CLASSES = 8  # Each takes a column of memory.


@dataclass(frozen=True, eq=False)
class Observations:
    """y as (row, column) numbers, the weight of each row, and any exposure behind its count."""

    values: np.ndarray
    weights: np.ndarray
    exposure: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, rows: np.ndarray, weights: np.ndarray) -> Self:
        """Return the observations of some rows, under new weights."""
        exposure = None if self.exposure is None else self.exposure[rows]
        return replace(self, values=self.values[rows], weights=weights, exposure=exposure)

    @property
    def identity(self) -> np.ndarray:
        """Finite (row, column) numbers that are the same for rows with the same y."""
        return self.values

    @property
    def exact(self) -> np.ndarray:
        """Which rows have a y that is known exactly."""
        return np.ones(len(self), dtype=bool)

    @property
    def sides(self) -> np.ndarray:
        """1 where y lies above its point in `values`, -1 where below, and else 0."""
        return np.zeros(len(self))

    @property
    def target_ranges(self) -> np.ndarray:
        """(target, row, 2): the ends of what each y is known to lie in."""
        return np.stack([self.values.T] * 2, axis=2)

    @property
    def follow_up(self) -> float:
        """How far up y was watched."""
        return np.inf

    def scores(self) -> np.ndarray:
        """Return (row, trait) normal scores, by which to see what in X goes with y."""
        return normal_scores(self.values / (1 if self.exposure is None else self.exposure[:, None]))


class Classes(Observations):
    """y as one column of the numbers of classes."""

    def scores(self) -> np.ndarray:
        """Set each of the commonest classes against the rest, since their order means nothing."""
        numbers, counts = np.unique(self.values, return_counts=True)
        scored = numbers[np.argsort(-counts)[: _SCORED_CLASSES if len(numbers) > 2 else 1]]
        return np.hstack([normal_scores(self.values == number) for number in scored])
