"""Columns that only number the rows, and so go on growing after the training rows."""

import numpy as np
from scipy import sparse

from sksgld._model.likelihoods.categorical import Categorical
from sksgld._predict.ensemble import Ensemble
from sksgld._table.columns.numbers import Numbers
from sksgld._table.rows import column_ranges, dense
from sksgld._table.training_rows import TrainingRows

_LEAST_ROWS, _MAX_GAP = 30, 4
_ROWS, _POINTS, _DRAWS_A_CHAIN = 32, 5, 16
_SCORE = 4  # The posterior standard deviations by which f must go with such a column.


def _runs(values: np.ndarray) -> bool:
    """Tell whether whole numbers each occur once, and either lie close or rise as listed."""
    close = np.ptp(values) < _MAX_GAP * len(values) or (np.diff(values) > 0).all()
    return bool(close and not (values % 1).any() and len(np.unique(values)) == len(values))


def _matters(column: int, ends: np.ndarray, training: TrainingRows, ensemble: Ensemble) -> bool:
    cells = dense(training.cells[training.evidence.rows[training.sample(_ROWS)[0]]])
    count, means = ensemble.model.likelihood.n_targets, []
    for value in np.linspace(ends[0], ends[1], _POINTS):
        cells[:, column] = value
        f = ensemble.outputs(training.encoder.inputs(cells))[:, :count]
        means.append(np.dstack([f, f.mean(2)]))  # Of each row, as slopes may cancel, and of all.
    changes = means - np.mean(means, axis=0)
    if isinstance(ensemble.model.likelihood, Categorical):  # Only differences of logits count.
        changes -= changes.mean(2, keepdims=True)
    return bool((np.abs(changes.mean(1)) > _SCORE * changes.std(1)).any())


def find_row_numbers(training: TrainingRows, ensemble: Ensemble) -> dict[int, tuple[float, float]]:
    """Return the range of each such column that shows no effect.

    Its slope is near zero but unsure, and far beyond the range that doubt would rule a prediction.
    """
    encoder, rows = training.encoder, np.sort(training.evidence.rows)
    if sparse.issparse(training.cells) or len(rows) < _LEAST_ROWS:
        return {}
    low, high, missing = column_ranges(training.cells, rows)
    suits = ~missing & (low % 1 == 0) & (high / 2 - low / 2 >= (len(rows) - 1) / 2)
    times = encoder.time.columns if encoder.time else ()
    suits[[*encoder.ignored, *encoder.unshrunk, *encoder.monotone, *times]] = 0
    return {
        column: (float(low[column]), float(high[column]))
        for column in np.flatnonzero(suits).tolist()
        if type(encoder.encoder_of(column)) is Numbers
        and _runs(training.cells[rows, column].astype(np.float64))
        and not _matters(
            column, np.r_[low[column], high[column]], training, ensemble.few(_DRAWS_A_CHAIN)
        )
    }


def without_new_numbers(cells: np.ndarray, ranges: dict[int, tuple[float, float]]) -> np.ndarray:
    """Return the cells with blanks for the numbers beyond those `ranges`."""
    for column, (low, high) in ranges.items():
        values = dense(cells[:, [column]])[:, 0]
        if (new := (values < low) | (values > high)).any():
            cells = dense(cells)
            cells[new, column] = np.nan
    return cells
