"""The distinct training rows, whose inputs are made when they are asked for."""

from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np

from sksgld._table.blanks import MAX_CHOICES, MAX_INPUTS, MIN_CHOICES
from sksgld._table.copula import N_VERSIONS
from sksgld._table.encoding import TableEncoder
from sksgld._table.fills import Changes, Fills
from sksgld._table.rows import dense
from sksgld._table.targets.observations import Observations
from sksgld._table.weighting import Evidence
from sksgld._utils.arrays import chunk_size, fill_by_chunks, midpoints, places_in
from sksgld._utils.forks import cached_property


@dataclass(frozen=True)
class TrainingRows:
    """`cells` are the whole table's. `targets` are the distinct rows' y, for the likelihood."""

    cells: Any
    evidence: Evidence
    encoder: TableEncoder
    targets: np.ndarray
    #: The cells of the `holed` rows, once their blanks have been given values.
    completed: np.ndarray | None = None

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
        return replace(self, evidence=evidence, targets=self.targets[numbers], completed=None)

    def inputs(self, numbers: np.ndarray) -> np.ndarray:
        """Return the network's inputs for some of the rows."""
        cells = self._cells(numbers)
        if self.completed is not None:
            places = places_in(self.holed, numbers)
            cells[places >= 0] = self.completed[places[places >= 0]]
        return self.encoder.inputs(cells, self.encoder.fills(cells))

    def _cells(self, numbers: np.ndarray) -> np.ndarray:
        return dense(self.cells[self.evidence.rows[numbers]])

    @cached_property
    def holed(self) -> np.ndarray:
        """The numbers of the rows whose blanks are drawn."""
        if not (copula := self.encoder.copula):
            return np.arange(0)
        return np.flatnonzero(
            (copula.blanks_in(self.cells, self.evidence.rows) & copula.drawn).any(1)
        )

    @cached_property
    def offered(self) -> np.ndarray:
        """The (holed row, choice) versions that a chain chooses from."""
        room = MAX_INPUTS // (len(self.holed) * len(self.encoder.describe()))

        count = 2 ** int(np.log2(np.clip(room, MIN_CHOICES, MAX_CHOICES)))
        return (self.holed[:, None] * count + np.arange(count)) % N_VERSIONS

    def choices(self, some: slice) -> Changes:
        """Return what each version that is `offered` adds to the inputs of some `holed` rows."""
        fills = cast(Fills, self.encoder.fills(cells := self._cells(self.holed[some])))
        inputs, versions = self.encoder.inputs(cells, fills), self.offered[some]
        return cast(
            Changes, self.encoder.changes(inputs, fills, np.arange(versions.shape[1]), versions)
        )

    def complete(self, choices: np.ndarray | None) -> Self:
        """Return the rows with those `choices` for their blanks, or else with any."""
        if not (count := len(self.holed)):
            return self
        own = np.arange(count)
        versions = own % N_VERSIONS if choices is None else self.offered[own, choices]

        def piece(some: slice) -> list[np.ndarray]:
            cells = self._cells(self.holed[some])
            cast(Fills, self.encoder.fills(cells)).complete(cells, versions[some])
            return [cells]

        return replace(self, completed=fill_by_chunks(count, self.chunk_rows, piece)[0])

    @property
    def chunk_rows(self) -> int:
        """How many rows to fill in at a time."""
        return chunk_size(MIN_CHOICES * len(self.encoder.describe()))

    def spread(self, count: int) -> np.ndarray:
        """Return the numbers of `count` rows, each as often as its weight asks for."""
        weights = self.observed.weights
        return np.searchsorted(weights.cumsum(), midpoints(count) * weights.sum())

    def sample(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the numbers of up to `count` rows, and the shares of the table they stand for."""
        if len(weights := self.observed.weights) <= count:
            return np.arange(len(weights)), weights / weights.sum()
        numbers, counts = np.unique(self.spread(count), return_counts=True)
        return numbers, counts / count
