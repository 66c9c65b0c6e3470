"""The training rows in the sampler's form."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
import torch
from scipy import sparse

from sksgld._model.batches import TrainingData
from sksgld._table.training_rows import TrainingRows
from sksgld._utils.arrays import chunk_size, chunks, fill_by_chunks

_MAX_DENSIFIED_CELLS = 2**22
_HEAVY_ROW = 4  # Times the mean weight.


def _make(
    rows: TrainingRows,
    numbers: np.ndarray,
    weights: np.ndarray,
    width: int,
    dtype: str,
    places: np.ndarray,
) -> np.ndarray:
    """Work in pieces, because scaling takes several float64 copies of its rows."""

    def piece(some: slice) -> list[np.ndarray]:
        part = numbers[places[some]]
        columns = [rows.inputs(part), rows.targets[part], weights[part]]
        return [np.column_stack(columns).astype(dtype)]

    return fill_by_chunks(len(places), chunk_size(width), piece)[0]


class _SparseRows:
    """Makes rows on demand. Each is encoded once, and kept as its differences from the `usual`."""

    def __init__(
        self, make: Callable[[np.ndarray], np.ndarray], n_rows: int, usual: np.ndarray
    ) -> None:
        self._make, self._usual = make, usual
        #: Those so far, and where each row is among them. They change together, for threads' sake.
        self._kept = sparse.csr_array((0, len(usual)), dtype=usual.dtype), np.full(n_rows, -1)

    def _differences(self, places: np.ndarray) -> sparse.csr_array:
        table = self._make(places)
        changed = np.nonzero(table != self._usual)
        return sparse.csr_array((table[changed], changed), table.shape)

    def __call__(self, places: np.ndarray) -> np.ndarray:
        kept, slots = self._kept
        if len(new := np.unique(places[slots[places] < 0])):
            # Stacking copies all rows so far. To be worth that, it takes as many cells of new ones.
            new = np.union1d(new, np.flatnonzero(slots < 0)[: kept.nnz // len(self._usual)])
            slots, parts = slots.copy(), chunks(len(new), chunk_size(len(self._usual)))
            slots[new] = kept.shape[0] + np.arange(len(new))
            kept = sparse.vstack([kept, *(self._differences(new[some]) for some in parts)], "csr")
            self._kept = kept, slots
        table, own = np.tile(self._usual, (len(places), 1)), kept[slots[places]]
        table[np.arange(len(places)).repeat(np.diff(own.indptr)), own.indices] = own.data
        return table


def _with_versions(rows: TrainingRows, numbers: np.ndarray, data: TrainingData) -> TrainingData:
    """A row whose blanks are sampled has its first version in its place, and the others last."""
    if rows.completed is not None or not len(rows.holed):
        return data
    own, (n_holed, count) = numbers.searchsorted(rows.holed), rows.offered.shape
    versions = np.c_[own, data.n_rows + np.arange(n_holed * (count - 1)).reshape(n_holed, -1)]
    table = cast(np.ndarray, data.table)[np.r_[: data.n_rows, own.repeat(count - 1)]]
    for part in chunks(n_holed, rows.chunk_rows):
        changes = rows.choices(part)
        table[versions[part][changes.rows].T, changes.inputs] += changes.amounts
    return replace(data, table=table, versions=versions)


def training_data(rows: TrainingRows, dtype: torch.dtype, batch_size: int) -> TrainingData:
    """Make the whole table now, unless that would densify a large sparse matrix.

    A `_HEAVY_ROW` is split into lighter copies, so that no sample of rows hangs on drawing it.
    """
    weights, n_inputs = rows.observed.weights, len(rows.encoder.describe()) + 1
    limit = _HEAVY_ROW * weights.mean() if batch_size < len(rows) else weights.max()
    copies = np.maximum(np.ceil(weights / limit), 1).astype(np.intp)
    copies[rows.holed] = 1
    numbers, width = np.repeat(np.arange(len(rows)), copies), n_inputs + rows.targets.shape[1] + 1
    make = partial(_make, rows, numbers, weights / copies, width, f"f{dtype.itemsize}")
    n_rows = len(numbers)
    if len(rows.holed) or not sparse.issparse(rows.cells) or n_rows * width <= _MAX_DENSIFIED_CELLS:
        return _with_versions(
            rows, numbers, TrainingData(make(np.arange(n_rows)), n_rows, n_inputs)
        )
    usual = np.zeros(width, f"f{dtype.itemsize}")
    usual[:n_inputs] = rows.encoder.inputs(np.zeros((1, rows.encoder.n_columns)))[0]
    return TrainingData(_SparseRows(make, n_rows, usual), n_rows, n_inputs)
