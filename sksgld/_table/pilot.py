"""A rough, fast fit, for what must be decided about y before the chains start."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sksgld._table.encoding import TableEncoder

_MIN_ROWS, _MAX_ROWS, _MAX_CELLS = 200, 4000, 2**19
_PENALTIES = np.logspace(-6, 1, 15)  # As shares of the largest eigenvalue.


@dataclass(frozen=True)
class Pilot:
    """A ridge regression on the network's inputs, for the `rows` of the `cells`."""

    encoder: TableEncoder
    cells: Any
    rows: np.ndarray

    def sample(self) -> np.ndarray:
        """Return the numbers of as many rows as it can afford."""
        count = np.clip(_MAX_CELLS // len(self.encoder.describe()), _MIN_ROWS, _MAX_ROWS)
        return np.linspace(0, len(self.rows) - 1, min(count, len(self.rows))).astype(np.intp)

    def design(self, numbers: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return some rows' inputs. For a level's place they have its other rows' mean `values`."""
        inputs, values = self.encoder.inputs(self.cells[self.rows[numbers]]), values - values.mean()
        for j, item in enumerate(self.encoder.describe()):
            if item.n_levels:
                places = inputs[:, j].astype(np.intp)
                totals, counts = np.bincount(places, values)[places], np.bincount(places)[places]
                inputs[:, j] = (totals - values) / counts / (values.std() or 1)
        return inputs[:, :-1]

    def predict(self, numbers: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Predict each of the (row[, version]) `values` of some rows from the other rows."""
        errors = (values - values.mean(0)).reshape(len(values), -1)
        errors /= (unit := np.abs(errors).max(0).clip(np.finfo(float).tiny))
        inputs = self.design(numbers, errors[:, 0])
        basis, sizes, _ = np.linalg.svd(inputs - inputs.mean(0), full_matrices=False)
        kept = sizes**2 / (sizes**2 + _PENALTIES[:, None] * (sizes[0] ** 2 or 1))
        fitted, leverages = basis @ (kept[..., None] * (basis.T @ errors)), kept @ basis.T**2
        # The mean stays that of all rows, or without a signal its slight changes would give y away.
        misses = (errors - fitted) / (1 - leverages[..., None]).clip(1e-9)
        best = np.take_along_axis(misses, np.square(misses).sum(1).argmin(0)[None, None], 0)[0]
        return values.mean(0) + ((errors - best) * unit).reshape(values.shape)
