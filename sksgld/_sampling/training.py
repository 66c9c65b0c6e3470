"""The training rows in the sampler's form."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from scipy import sparse

from sksgld._model.batches import TrainingData
from sksgld._table.training_rows import TrainingRows
from sksgld._utils.arrays import chunk_size, chunks, fill_by_chunks
from sksgld._utils.tuning import Tuning

_MAX_DENSIFIED_CELLS = 2**22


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
        self._entry = np.dtype([("column", np.int32), ("value", usual.dtype)])
        # As bytes, because those of a whole batch are joined much faster than arrays.
        self._kept = np.full(n_rows, None)

    def _keep(self, places: np.ndarray) -> None:
        table = self._make(places)
        rows, columns = np.nonzero(table != self._usual)
        entries = np.rec.fromarrays([columns, table[rows, columns]], dtype=self._entry)
        parts = np.split(np.asarray(entries), np.searchsorted(rows, np.arange(1, len(places))))
        for place, part in zip(places.tolist(), parts, strict=True):
            self._kept[place] = part.tobytes()

    def __call__(self, places: np.ndarray) -> np.ndarray:
        new = np.unique(places[~self._kept[places].astype(bool)])
        for some in chunks(len(new), chunk_size(len(self._usual))):
            self._keep(new[some])
        kept, table = self._kept[places].tolist(), np.tile(self._usual, (len(places), 1))
        entries = np.frombuffer(b"".join(kept), self._entry)
        counts = np.fromiter(map(len, kept), np.intp) // self._entry.itemsize
        table[np.arange(len(places)).repeat(counts), entries["column"]] = entries["value"]
        return table


def training_data(
    rows: TrainingRows, dtype: torch.dtype, batch_size: int, tuning: Tuning
) -> TrainingData:
    """Make the whole table now, unless that would densify a large sparse matrix.

    A heavy row is split into lighter copies, so that no sample of rows hangs on drawing it.
    """
    weights, n_inputs = rows.observed.weights, len(rows.encoder.describe()) + 1
    limit = tuning.heavy_row_weight * weights.mean() if batch_size < len(rows) else weights.max()
    copies = np.maximum(np.ceil(weights / limit), 1).astype(np.intp)
    numbers, width = np.repeat(np.arange(len(rows)), copies), n_inputs + rows.targets.shape[1] + 1
    make = partial(_make, rows, numbers, weights / copies, width, f"f{dtype.itemsize}")
    n_rows = len(numbers)
    if not sparse.issparse(rows.cells) or n_rows * width <= _MAX_DENSIFIED_CELLS:
        return TrainingData(make(np.arange(n_rows)), n_rows, n_inputs)
    usual = np.zeros(width, f"f{dtype.itemsize}")
    usual[:n_inputs] = rows.encoder.inputs(np.zeros((1, rows.encoder.n_columns)))[0]
    return TrainingData(_SparseRows(make, n_rows, usual), n_rows, n_inputs)
