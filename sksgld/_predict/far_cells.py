"""Cells that lie far outside what their column held in training."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from sksgld._table.columns.dates import Dates
from sksgld._table.columns.numbers import Numbers
from sksgld._table.rows import column_ranges, name_rows
from sksgld._table.training_rows import TrainingRows
from sksgld._utils.warn import warn

_RANGES, _MAX_COLUMNS = 3, 3
_USUAL_SCALES = 7  # The range of a normal column.


def find_fences(training: TrainingRows) -> np.ndarray:
    """Return the (2, column) values beyond which a cell of an input is warned of, or NaN."""
    encoder, (low, high, _) = (
        training.encoder,
        column_ranges(training.cells, training.evidence.rows),
    )
    scales = np.full(len(low), np.nan)
    for own in encoder.encoders:
        if isinstance(own, Numbers) and not isinstance(own, Dates):  # Later dates are expected.
            scales[own.columns[own.scaler.used]] = own.scaler.scale
    scales[list(encoder.ignored)] = np.nan
    with np.errstate(over="ignore"):
        # A column with a long tail will have values well beyond its last.
        room = _RANGES * (high - low) * np.maximum((high - low) / scales / _USUAL_SCALES, 1) ** 2
        return np.stack([low - room, high + room])


def warn_of_far_cells(cells: Any, fences: np.ndarray, names: Sequence[Any] | None) -> None:
    """Name their rows and columns, in one warning."""
    if sparse.issparse(cells):
        low, high = fences[:, (cells := cells.tocoo()).col]
        rows, columns = (a[(cells.data < low) | (cells.data > high)] for a in cells.coords)
    else:
        rows, columns = np.nonzero((cells < fences[0]) | (cells > fences[1]))
    if not len(rows):
        return
    found = [
        f"column {column if names is None else names[column]!r} at "
        + name_rows(rows[columns == column])
        for column in np.unique(columns).tolist()
    ]
    if len(found) > _MAX_COLUMNS:
        found[_MAX_COLUMNS:] = [f"{len(found) - _MAX_COLUMNS} more column(s)"]
    warn(
        f"X lies far outside its range in fit, in {'; and in '.join(found)}. Those predictions "
        "are guesses, and may rule a total. Check the cells and their units. Positions are among "
        f"the {cells.shape[0]} rows given, which may be one fold's."
    )
