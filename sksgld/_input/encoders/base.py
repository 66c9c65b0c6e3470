"""What a table asks of a kind of column."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from sksgld._arrays import chunk_size, chunks
from sksgld._input.groups import PLAIN, InputGroup
from sksgld._input.rows import dense
from sksgld._input.scaling import Scaler, Scaling, center_and_scale, has_spread
from sksgld._input.table import Column
from sksgld._saved import Saved

_LINEAR_RANGE = 8.0
_UNLEARNED = Scaler(np.arange(0), np.ones(0), np.ones(0), np.ones(0), None)


class Input(NamedTuple):
    """One input of the network. Inputs are in order of `tier`, and then of raw `column`."""

    tier: int
    column: int
    group: InputGroup


@dataclass(frozen=True)
class Sample:
    """What an encoder learns from: its cells in some of the `n_rows` distinct training rows."""

    cells: Any
    weights: np.ndarray
    n_rows: int
    #: Of each coordinate over all rows: its least and greatest value, and whether any is missing.
    low: np.ndarray
    high: np.ndarray
    missing: np.ndarray
    scaling: Scaling


@dataclass(frozen=True, eq=False, kw_only=True)
class ColumnEncoder(Saved, ABC):
    """Takes the raw columns numbered `columns` to inputs of the network, in three steps.

    `read` gives one number for each cell, and is all that is held for the whole table. The other
    two work on a chunk of rows: `coordinates` place a row in space, which is where rows are
    compared and ordered, and `inputs` are by default those coordinates, scaled.
    """

    columns: np.ndarray
    scaler: Scaler = _UNLEARNED

    @classmethod
    @abstractmethod
    def claim(cls, columns: Mapping[int, Column]) -> list[Self]:
        """Return encoders for those of the numbered columns that are of this kind."""

    @abstractmethod
    def read(self, columns: Sequence[Column], *, fitting: bool) -> list[np.ndarray]:
        """Return its columns as float64, with NaN for a cell that is missing or unknown."""

    @property
    def sources(self) -> np.ndarray:
        """The raw column of each coordinate."""
        return self.columns

    def coordinates(self, cells: Any) -> Any:
        """Map (row, column) cells to (row, coordinate) numbers."""
        return cells

    def learn(self, sample: Sample) -> Self:
        """Return the encoder with its scales learned."""
        values, rich = self.coordinates(sample.cells), sample.scaling == "rich"
        raw = sample.scaling == "none"
        used = np.flatnonzero(has_spread(sample.low, sample.high) | raw)
        center, scale = np.zeros((2, len(used)))
        for part in chunks(len(used), chunk_size(values.shape[0])):
            center[part], scale[part] = center_and_scale(
                dense(values[:, used[part]]), sample.weights, robust=rich, floor=rich
            )
        scale = np.where(scale > 0, scale, sample.high[used] / 2 - sample.low[used] / 2)
        units = (np.zeros(len(used)), np.ones(len(used))) if raw else (center, scale)
        return replace(self, scaler=Scaler(used, center, *units, _LINEAR_RANGE if rich else None))

    def enrich(self, sample: Sample, room: int) -> Self:
        """Return the encoder with up to `room` derived inputs added."""
        return self

    def describe(self) -> list[Input]:
        """Say what each of `inputs` is."""
        return [Input(0, column, PLAIN) for column in self.sources[self.scaler.used].tolist()]

    def inputs(self, cells: np.ndarray) -> np.ndarray:
        """Map (row, column) cells to (row, input) numbers, all finite."""
        return self.scaler(self.coordinates(cells))
