"""Which column is the time."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from sksgld._table.columns.dates import Dates
from sksgld._table.columns.numbers import Numbers
from sksgld._table.columns.timeline import Timeline
from sksgld._table.encoding import TableEncoder
from sksgld._table.rows import column_ranges

_FIRST_YEAR, _LAST_YEAR = 1600, 2100
_LEAD = 2  # A fiscal or model year runs ahead of its dates, by under so many years.
_YEAR = 365.2425 * 86400


def _latest_column(encoder: TableEncoder, cells: Any) -> int | None:
    """Return the column of dates or years that lies latest, as a sale does after a birth.

    The time of an observation is seldom blank, so of such columns the fullest come first.
    """
    if sparse.issparse(cells):
        return None
    low, high, _ = column_ranges(cells, np.arange(len(cells)))
    dates = [int(own.columns[0]) for own in encoder.encoders if isinstance(own, Dates)]
    found = {}
    for column in [*dates, *np.flatnonzero((low >= _FIRST_YEAR) & (high <= _LAST_YEAR)).tolist()]:
        values = cells[~np.isnan(cells[:, column]), column]
        years = type(encoder.encoder_of(column)) is Numbers and not (values % 1).any()
        years &= column not in encoder.monotone
        if (years or column in dates) and low[column] < high[column]:
            middle = (np.median(values) - 1970 - _LEAD) * _YEAR if years else np.median(values)
            found[column] = round(len(values) / len(cells), 1), middle
    return max(found, key=found.__getitem__, default=None)


def with_time(
    encoder: TableEncoder, cells: Any, asked: str | int | None, column: int | None
) -> TableEncoder:
    """Return the encoder with the column that `time=` has named, or else that it finds."""
    if column is not None and not isinstance(encoder.encoder_of(column), Numbers):
        raise ValueError(
            f"The time, column {asked!r}, must hold dates, durations or numbers, and no "
            "categories or text. Convert it, as by pandas.to_datetime."
        )
    if (column := _latest_column(encoder, cells) if asked == "auto" else column) is None:
        return encoder
    encoders = tuple(
        replace(own, wanders=False) if isinstance(own, Dates) and column in own.columns else own
        for own in encoder.encoders
    )
    return replace(encoder, encoders=encoders, time=Timeline(columns=np.array([column])))
