"""What a table asks of a kind of column."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from sksgld._table.frames import Column
from sksgld._table.inputs import PLAIN, Input, Tier
from sksgld._table.rows import dense
from sksgld._table.scaling import Scaler, Scaling, center_and_scale, has_spread
from sksgld._utils.arrays import chunk_size, chunks, midpoints
from sksgld._utils.forks import cached_property
from sksgld._utils.saved import Saved
from sksgld._utils.tuning import Tuning

_UNLEARNED = Scaler(np.arange(0), np.ones(0), np.ones(0), np.ones(0), None)


@dataclass(frozen=True)
class Sample:
    """What an encoder learns from: its cells in some of the `n_rows` distinct training rows."""

    cells: Any
    weights: np.ndarray
    #: (row, trait): the normal scores of their y.
    scores: np.ndarray
    n_rows: int
    #: Of each column over all rows: its least and greatest value, and whether any is missing.
    low: np.ndarray
    high: np.ndarray
    missing: np.ndarray
    scaling: Scaling
    tuning: Tuning
    #: For how many targets the levels of a large category are to have intercepts.
    n_intercepts: int = 0
    #: The numbers of the raw columns in which f is to be monotone.
    monotone: Collection[int] = ()
    #: The room for derived inputs, before any encoder had taken some.
    whole_room: int = 0
    #: Of each column, or of all: the size of the input that marks its blanks.
    blank_effects: np.ndarray | float = 1.0


def is_blank(cells: np.ndarray, blanks: np.ndarray) -> np.ndarray:
    """Tell which of an encoder's cells are NaN, or one of its `blanks`."""
    return np.isnan(cells) | np.isin(cells, blanks)


def imputed_share(effect: np.ndarray | float) -> np.ndarray:
    """Return the factor on the imputations of a blank whose mark has the size `effect`."""
    return 1 - np.square(effect)


@dataclass(frozen=True, eq=False, kw_only=True)
class ColumnEncoder(Saved):
    """Takes the raw columns numbered `columns` to inputs of the network, in two steps.

    `read` gives one number for each cell, and is all that is held for the whole table. `inputs`
    works on a chunk of rows, and by default scales those numbers.

    Where an input is not known, each posterior draw imputes it: it adds the input's `missingness`
    times its own entry of the `imputations`.
    """

    #: What the report calls it.
    kind: ClassVar[str] = "number"
    #: Whether `learn` must be shown all the distinct rows.
    needs_every_row: ClassVar[bool] = False
    #: Whether a cell is the code of a level, and whether cells have an order.
    coded: ClassVar[bool] = False
    ordered: ClassVar[bool] = True
    columns: np.ndarray
    scaler: Scaler = _UNLEARNED
    #: The share of the imputations' variance that different unknown cells have in common.
    common_share: float = 0.0

    @classmethod
    def claim(cls, columns: Mapping[int, Column]) -> list[Self]:
        """Return encoders for those of the numbered columns that are of this kind."""
        return []

    def read(self, columns: Sequence[Column], *, fitting: bool) -> list[np.ndarray]:
        """Return its columns as float64, with NaN for a cell that is missing."""
        return [column.values for column in columns]

    def learn(self, sample: Sample) -> Self:
        """Return the encoder with its scales learned."""
        values, rich = sample.cells, sample.scaling == "rich"
        raw, tuning = sample.scaling == "none", sample.tuning
        fence, floor = (tuning.outlier_fence, tuning.min_scale_share) if rich else (None, 0)
        used = np.flatnonzero(has_spread(sample.low, sample.high) | raw)
        center, scale = np.zeros((2, len(used)))
        for part in chunks(len(used), chunk_size(values.shape[0])):
            center[part], scale[part] = center_and_scale(
                dense(values[:, used[part]]), sample.weights, fence=fence, floor=floor
            )
        scale = np.where(scale > 0, scale, sample.high[used] / 2 - sample.low[used] / 2)
        units = (np.zeros(len(used)), np.ones(len(used))) if raw else (center, scale)
        linear_range = tuning.linear_range if rich else None
        return replace(self, scaler=Scaler(used, center, *units, linear_range))

    def enrich(self, sample: Sample, room: int) -> Self:
        """Return the encoder with derived inputs added, as far as there is `room`."""
        return self

    def describe(self) -> list[Input]:
        """Say what each of `inputs` is."""
        return [Input(Tier.PLAIN, j, PLAIN) for j in self.columns[self.scaler.used].tolist()]

    def inputs(self, cells: np.ndarray) -> np.ndarray:
        """Map (row, column) cells to (row, input) numbers, all finite."""
        return self.scaler(cells)

    @property
    def blanks(self) -> np.ndarray:
        """What else than NaN a blank cell may hold."""
        return np.empty(0)

    @property
    def embedded(self) -> bool:
        """Whether all its inputs are places, which have no mean that could fill in a blank."""
        return False

    def assumptions(self) -> list[str]:
        """Say what was guessed about its one column, in words that follow the column's name."""
        return []

    @cached_property
    def _input_columns(self) -> np.ndarray:
        """Which of its own columns each input comes from."""
        return np.searchsorted(self.columns, [item.column for item in self.describe()])

    def missingness(self, cells: np.ndarray) -> np.ndarray:
        """Return (row, input) factors on the imputations: 0 if an input is known, and 1 if not."""
        return np.isnan(cells)[:, self._input_columns]

    def imputations(
        self, cells: Any, shape: tuple[int, ...], rng: np.random.Generator
    ) -> np.ndarray:
        """Return what each (chain, draw) adds to the inputs of a missing cell.

        That makes them the inputs of one of the column's quantiles in the training `cells`.
        """
        (n_rows, n_columns), count = cells.shape, shape[0] * shape[1]
        levels = midpoints(count)[:, None]

        def quantiles_of(part: slice) -> np.ndarray:
            ordered = np.sort(dense(cells[:, part]), axis=0)  # With any NaN last.
            ranks = levels * np.count_nonzero(~np.isnan(ordered), axis=0)
            return np.take_along_axis(ordered, ranks.astype(np.intp), axis=0)

        quantiles = np.hstack(list(map(quantiles_of, chunks(n_columns, chunk_size(n_rows)))))
        missing = self.inputs(np.full((1, n_columns), np.nan))
        changes = self.inputs(rng.permuted(quantiles, axis=0)) - missing
        return changes.reshape(*shape, changes.shape[1])
