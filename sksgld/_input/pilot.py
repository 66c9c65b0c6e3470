"""A rough, fast fit, for what must be decided about y before the chains start."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sksgld._input.encoding import TableEncoder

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

    def predict(self, numbers: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Predict each of the `values` of the rows numbered `numbers` from the other rows."""
        inputs, mean = self.encoder.inputs(self.cells[self.rows[numbers]])[:, :-1], values.mean()
        errors = values - mean
        for j, item in enumerate(self.encoder.describe()):
            if item.n_levels:  # A level's place means nothing, so take the mean of its other rows.
                places = inputs[:, j].astype(np.intp)
                others = np.bincount(places, errors)[places] - errors
                inputs[:, j] = others / np.bincount(places)[places] / (errors.std() or 1)
        basis, sizes, _ = np.linalg.svd(inputs - inputs.mean(0), full_matrices=False)
        kept = (sizes**2 / (sizes**2 + _PENALTIES[:, None] * (sizes[0] ** 2 or 1))).T
        fitted, leverages = basis @ (kept * (errors @ basis)[:, None]), basis**2 @ kept
        misses = (errors[:, None] - fitted) / (1 - leverages - 1 / len(values)).clip(1e-9)
        return values - misses[:, np.square(misses).sum(0).argmin()]
