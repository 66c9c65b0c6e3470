"""A whole table's way to the network's inputs, through the encoders of its columns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from sksgld._input.encoders import KINDS
from sksgld._input.encoders.base import ColumnEncoder, Input, Sample
from sksgld._input.encoders.numbers import Numbers
from sksgld._input.groups import PLAIN
from sksgld._input.rows import column_ranges, dense
from sksgld._input.scaling import Scaling, has_spread
from sksgld._input.table import as_columns
from sksgld._saved import Saved

# Centres, scales and ranks come from an evenly spread sample of at most this many rows.
_SAMPLE_ROWS, _SAMPLE_CELLS = 50_000, 2**22
# Derived inputs are added only up to so many inputs in all, and so many cells of training table.
_MAX_INPUTS, _MAX_CELLS = 72, 2**27


@dataclass(frozen=True, eq=False)
class TableEncoder(Saved):
    """Each raw column belongs to one of `encoders`."""

    encoders: tuple[ColumnEncoder, ...]

    @classmethod
    def of(cls, table: Any) -> Self:
        """Find the kinds of the columns that `read_table` gave, and refuse unclear ones."""
        if not isinstance(table, list):
            count = table.shape[1]
            return cls((Numbers(columns=np.arange(count), empty=np.zeros(count, dtype=bool)),))
        left, encoders = dict(enumerate(table)), []
        for kind in KINDS:
            for encoder in kind.claim(left):
                encoders.append(encoder)
                for number in encoder.columns:
                    del left[number]
        return cls(tuple(encoders))

    @property
    def n_columns(self) -> int:
        """The raw columns."""
        return sum(len(encoder.columns) for encoder in self.encoders)

    @property
    def _all_numbers(self) -> bool:
        return all(isinstance(encoder, Numbers) for encoder in self.encoders)

    def read(self, table: Any, *, fitting: bool = False) -> Any:
        """Return the cells: a numeric array or CSR matrix with the columns of the table."""
        if self._all_numbers and not isinstance(table, list):
            cells = check_array(table, accept_sparse="csr", ensure_all_finite="allow-nan")
            if sparse.issparse(cells):
                cells = sparse.csr_array(cells, dtype=np.float64, copy=True)
                cells.sum_duplicates()
            return cells
        columns = as_columns(table)
        read: dict[int, np.ndarray] = {}
        for encoder in self.encoders:
            numbers = encoder.columns.tolist()
            values = encoder.read([columns[number] for number in numbers], fitting=fitting)
            read.update(zip(numbers, values, strict=True))
        return np.column_stack([read[number] for number in range(len(columns))])

    def coordinates(self, cells: Any) -> Any:
        """Return a matrix of the rows' coordinates, in the order of their raw columns."""
        return cells if self._all_numbers else _Coordinates(self, cells)

    def _own(self, encoder: ColumnEncoder, cells: Any) -> Any:
        return cells if len(self.encoders) == 1 else cells[:, encoder.columns]

    def _ranges(self, cells: Any, rows: np.ndarray) -> list[list[np.ndarray]]:
        """Return `column_ranges` of each encoder's coordinates."""
        ranges = column_ranges(self.coordinates(cells), rows)
        sources = np.sort(np.concatenate([encoder.sources for encoder in self.encoders]))
        return [[a[np.isin(sources, e.columns)] for a in ranges] for e in self.encoders]

    def learn(self, cells: Any, rows: np.ndarray, weights: np.ndarray, scaling: Scaling) -> Self:
        """Return the encoder with scales and derived inputs from the distinct training `rows`."""
        width, n_rows = self.coordinates(cells).shape[1], len(rows)
        every = -(-n_rows // np.clip(_SAMPLE_CELLS // width, 1000, _SAMPLE_ROWS))
        some, shares = cells[rows[::every]], weights[::every]
        samples = [
            Sample(self._own(encoder, some), shares, n_rows, low, high, missing, scaling)
            for encoder, (low, high, missing) in zip(
                self.encoders, self._ranges(cells, rows), strict=True
            )
        ]
        encoders = [e.learn(sample) for e, sample in zip(self.encoders, samples, strict=True)]
        if scaling == "rich":
            room = min(n_rows // 4, _MAX_INPUTS, _MAX_CELLS // n_rows)
            room -= sum(len(encoder.describe()) for encoder in encoders)
            for number, (plain, sample) in enumerate(zip(encoders, samples, strict=True)):
                encoders[number] = plain.enrich(sample, room)
                room -= len(encoders[number].describe()) - len(plain.describe())
        return replace(self, encoders=tuple(encoders))

    def unused_columns(self, cells: Any, rows: np.ndarray) -> np.ndarray:
        """Return the raw columns that vary over the `rows` in a way that no input shows."""
        unused = [
            encoder.sources[
                np.setdiff1d(np.flatnonzero(has_spread(low, high)), encoder.scaler.used)
            ]
            for encoder, (low, high, _) in zip(
                self.encoders, self._ranges(cells, rows), strict=True
            )
        ]
        return np.unique(np.concatenate(unused))

    @cached_property
    def _ordered(self) -> tuple[list[Input], np.ndarray]:
        inputs = [item for encoder in self.encoders for item in encoder.describe()]
        order = sorted(range(len(inputs)), key=lambda i: (inputs[i].tier, inputs[i].column))
        return [inputs[i] for i in order], np.array(order, dtype=np.intp)

    def describe(self) -> list[Input]:
        """Say what each input is. With no column that varies there is one, always 0."""
        return self._ordered[0] or [Input(0, 0, PLAIN)]

    def inputs(self, cells: Any) -> np.ndarray:
        """Return the float64 inputs of a chunk of rows, and after them the constant 1."""
        cells, order = dense(cells), self._ordered[1]
        values = np.hstack([encoder.inputs(self._own(encoder, cells)) for encoder in self.encoders])
        values = values.take(order, axis=1) if len(order) else np.zeros((len(cells), 1))
        return np.hstack([values, np.ones((len(cells), 1))])


class _Coordinates:
    """A matrix that makes its rows when asked, since a cell may have hundreds of coordinates."""

    def __init__(self, table: TableEncoder, cells: np.ndarray) -> None:
        self._encoders, self._cells = table.encoders, cells
        sources = np.concatenate([encoder.sources for encoder in table.encoders])
        self._order = np.argsort(sources, kind="stable")
        self.shape = len(cells), len(sources)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        cells = self._cells[rows]
        parts = [encoder.coordinates(cells[:, encoder.columns]) for encoder in self._encoders]
        return np.hstack(parts).take(self._order, axis=1)
