"""The training rows in the sampler's form, and the values that draws impute from them."""

from functools import partial

import numpy as np
import torch
from scipy import sparse

from sksgld._arrays import chunk_size, fill_by_chunks
from sksgld._config.tuning import Tuning
from sksgld._input.training_rows import TrainingRows
from sksgld._model.batches import TrainingData
from sksgld._model.posterior import Model

_MAX_DENSIFIED_CELLS = 2**22
_IMPUTING_ROWS = 1000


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
    on_demand = sparse.issparse(rows.cells) and n_rows * width > _MAX_DENSIFIED_CELLS
    return TrainingData(make if on_demand else make(np.arange(n_rows)), n_rows, n_inputs)


def draw_imputations(
    rows: TrainingRows, model: Model, positions: np.ndarray, seed: list[int]
) -> np.ndarray:
    """Return what each of the (chain, draw) `positions` adds to the inputs that are unknown."""
    cells = rows.cells[rows.evidence.rows[rows.spread(_IMPUTING_ROWS)]]
    found = rows.encoder.imputations(cells, positions.shape[:2], np.random.default_rng(seed))
    if embeddings := model.embeddings:
        for draw in np.ndindex(positions.shape[:2]):
            offset, root = embeddings.population(positions[draw])
            found[draw][embeddings.inputs] = offset + root @ found[draw][embeddings.inputs]
    return found.astype(positions.dtype)
