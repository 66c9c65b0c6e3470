"""A rough, fast fit, for what must be decided about y before the chains start."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import sklearn  # Its modules load on first use, and prediction needs none of these.

from sksgld._table.columns.ranks import cosines
from sksgld._table.encoding import TableEncoder
from sksgld._table.inputs import Input, Tier

_MIN_ROWS, _MAX_ROWS, _MAX_CELLS = 200, 4000, 2**19
_WAVES, _MAX_ORDER = 120, 12  # In all, and for one column.
_PENALTIES = np.logspace(-5, 2, 8)  # For each row.


def with_waves(inputs: np.ndarray, items: list[Input]) -> np.ndarray:
    """Append cosines of the places along curves, with which a linear model can bend as those do."""
    if not (own := [n for n, item in enumerate(items) if item.tier == Tier.CURVE][::2]):
        return inputs
    orders = np.arange(1, np.clip(_WAVES // len(own), 1, _MAX_ORDER) + 1)[:, None, None]
    waves = cosines(np.pi * inputs[:, own].T, len(orders)) * np.sqrt(2 / orders)
    return np.hstack([inputs, waves.reshape(-1, len(inputs)).T])


@dataclass(frozen=True)
class Pilot:
    """A ridge regression on the network's inputs, for the `rows` of the `cells`."""

    encoder: TableEncoder
    cells: Any
    rows: np.ndarray

    def sample(self) -> np.ndarray:
        """Return the numbers of as many rows as it can afford."""
        count = np.clip(
            _MAX_CELLS // (len(self.encoder.describe()) + _WAVES // 2), _MIN_ROWS, _MAX_ROWS
        )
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

    def predict_all(self, values: np.ndarray) -> np.ndarray:
        """Do as `predict` does for every row, in parts that it can afford."""
        found, count = np.empty(values.shape), -(-len(values) // len(self.sample()))
        for first in range(count):
            numbers = np.arange(first, len(values), count)
            found[numbers] = self.predict(numbers, values[numbers])
        return found

    def predict(self, numbers: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Predict each of the (row[, version]) `values` of some rows from the other rows."""
        errors = (values - values.mean(0)).reshape(len(values), -1)
        errors /= (unit := np.abs(errors).max(0).clip(np.finfo(float).tiny))
        inputs = with_waves(self.design(numbers, errors[:, 0]), self.encoder.describe())
        ridge = sklearn.linear_model.RidgeCV(
            len(inputs) * _PENALTIES, alpha_per_target=True, store_cv_results=True
        )
        ridge.fit(inputs, errors)
        # It keeps the squares of the misses. Leaving a row out does not change the sign of its own.
        squares = ridge.cv_results_.reshape(*errors.shape, -1)
        best = np.take_along_axis(squares, squares.sum(0).argmin(1)[None, :, None], 2)[..., 0]
        best = np.copysign(np.sqrt(best), errors - ridge.predict(inputs).reshape(errors.shape))
        # The mean is put back to that of all rows, or without a signal its changes would give y
        # away.
        found = errors * len(errors) / (len(errors) - 1) - best
        return values.mean(0) + (found * unit).reshape(values.shape)
