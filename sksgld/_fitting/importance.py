"""How much the predictions depend on each raw column.

A cell of a training row is swapped for that of another row, and the squared change of the mean
prediction is summed by column: Sobol's total effect, as estimated by Jansen (1999).
"""

import numpy as np
import torch
from scipy import sparse

from sksgld._arrays import Arrays, as_double, chunk_size, chunks
from sksgld._blocks import split_blocks
from sksgld._fitting.training import Table
from sksgld._model.network import MLP
from sksgld._model.posterior import Model
from sksgld._prediction.ensemble import Ensemble, plain_torch

_DRAWS = 16  # Over all chains.
# Rows are taken, within these limits, until so many of their cells have been changed.
_MIN_ROWS, _MAX_ROWS, _SWAPS = 32, 1024, 2**13


def _squared_changes(
    ensemble: Ensemble, network: MLP, table: Table, rows: np.ndarray, donors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the column and the effect of each swap that changes a cell of the `rows`.

    Only the first layer's sums are updated, so that the cost is linear in the number of columns.
    """
    sources = np.array([item.column for item in table.encoder.describe()])
    inputs = np.vstack([table.inputs(rows), table.inputs(donors)])
    count, n_columns = len(rows), table.encoder.n_columns
    changed_rows, changed = np.nonzero(inputs[:count] != inputs[count:])
    swaps, swap_of = np.unique(changed_rows * n_columns + sources[changed], return_inverse=True)
    origins = np.concatenate([np.arange(count), swaps // n_columns])
    targets, total = as_double(table.targets[rows[origins]].T), torch.zeros(())
    dtype = getattr(torch, ensemble.dtype.name)
    for draw in chunks(ensemble.n_draws, 1):
        # Single precision is several times faster, and enough where it was enough to sample in.
        weights = ensemble.weights(draw).to(dtype)
        own = ensemble.own_inputs(inputs, draw)[0].to(dtype)
        first = split_blocks(weights, network.layout.shapes)[0][0].T
        steps = (own[changed, changed_rows + count] - own[changed, changed_rows]).numpy()
        changes = sparse.csr_array((steps, (count + swap_of, changed)), (len(origins), len(own)))
        sums = (own[:, :count].T @ first)[origins] + torch.from_numpy(changes @ first.numpy())
        outputs = network.finish(weights, sums.T[None].contiguous()).double()
        hyper = {name: values[draw] for name, values in ensemble.hyper.items()}
        total = total + ensemble.model.response.summary(outputs, targets, hyper)[0][0]
    return swaps % n_columns, (total - total[:, origins]).square().sum(0)[count:].numpy()


def measure_importances(model: Model, draws: Arrays, table: Table) -> np.ndarray | None:
    """Return each column's share, or None for a network whose first layer is not known."""
    if not isinstance(network := model.network, MLP):
        return None
    ensemble = Ensemble.of_few(model, draws, -(-_DRAWS // len(draws["position"])))
    rng, n_columns = np.random.default_rng(0), table.encoder.n_columns
    spread = table.spread(min(_MAX_ROWS, 4 * len(table.values)))
    rows, donors = rng.permutation(spread), rng.permutation(spread)
    size = min(chunk_size(network.n_inputs), max(_MIN_ROWS, _SWAPS // n_columns))
    effects, n_swaps = np.zeros(n_columns), 0
    with plain_torch():
        for part in chunks(len(rows), size):
            columns, squares = _squared_changes(ensemble, network, table, rows[part], donors[part])
            effects += np.bincount(columns, squares, n_columns)
            if (n_swaps := n_swaps + len(columns)) >= _SWAPS / 2 and part.stop >= _MIN_ROWS:
                break
    return effects / effects.sum() if effects.any() else np.full(n_columns, 1 / n_columns)
