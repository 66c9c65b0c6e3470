"""The distinct training rows, whose inputs are made when they are asked for."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sksgld._table.encoding import TableEncoder
from sksgld._table.targets.observations import Observations
from sksgld._table.weighting import Evidence


@dataclass(frozen=True)
class TrainingRows:
    """`cells` are the whole table's. `targets` are the distinct rows' y, for the likelihood."""

    cells: Any
    evidence: Evidence
    encoder: TableEncoder
    targets: np.ndarray

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def observed(self) -> Observations:
        """Their y, and how many observations each counts for."""
        return self.evidence.observed

    def take(self, numbers: np.ndarray) -> Self:
        """Return some of the rows."""
        evidence = replace(
            self.evidence,
            rows=self.evidence.rows[numbers],
            observed=self.observed.take(numbers, self.observed.weights[numbers]),
            listings=self.evidence.listings[numbers],
        )
        return replace(self, evidence=evidence, targets=self.targets[numbers])

    def inputs(self, numbers: np.ndarray) -> np.ndarray:
        """Return the network's inputs for some of the rows."""
        return self.encoder.inputs(self.cells[self.evidence.rows[numbers]])

    def spread(self, count: int) -> np.ndarray:
        """Return the numbers of `count` rows, each as often as its weight asks for."""
        weights = self.observed.weights
        return np.searchsorted(weights.cumsum(), (np.arange(count) + 0.5) / count * weights.sum())

    def sample(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the numbers of up to `count` rows, and the shares of the table they stand for."""
        if len(weights := self.observed.weights) <= count:
            return np.arange(len(weights)), weights / weights.sum()
        numbers, counts = np.unique(self.spread(count), return_counts=True)
        return numbers, counts / count
