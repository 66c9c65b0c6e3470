"""The training rows in the sampler's form."""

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


def _differences(table: np.ndarray, usual: np.ndarray) -> sparse.csr_array:
    """Keep the cells that differ from the `usual` row, even those that are 0."""
    places = np.nonzero(table != usual)
    return sparse.csr_array((table[places], places), table.shape)


def _densified(differences: sparse.csr_array, usual: np.ndarray, places: np.ndarray) -> np.ndarray:
    table, own = np.tile(usual, (len(places), 1)), differences[places]
    table[np.arange(len(places)).repeat(np.diff(own.indptr)), own.indices] = own.data
    return table


def training_data(
    rows: TrainingRows, dtype: torch.dtype, batch_size: int, tuning: Tuning
) -> TrainingData:
    """Make the whole table. Of a large sparse matrix, only each batch is made dense.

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
    parts = (np.arange(n_rows)[some] for some in chunks(n_rows, chunk_size(width)))
    differences = sparse.vstack([_differences(make(part), usual) for part in parts], format="csr")
    return TrainingData(partial(_densified, differences, usual), n_rows, n_inputs)
