"""Which columns sort the rows into groups that may drift apart."""

import numpy as np
import pandas as pd

from sksgld._forecast.backtest import Errors, Trial
from sksgld._table.columns.levels import Levels
from sksgld._table.encoding import TableEncoder

Columns = tuple[int, ...]
_MAX_GROUPINGS, _MAX_CANDIDATES = 3, 100
_PANEL_SHARE = 0.6  # Of its rows, that follow on a row of their own series.


def _codes(values: np.ndarray) -> np.ndarray:
    return pd.factorize(values, use_na_sentinel=False)[0]


def _categories(encoder: TableEncoder) -> list[int]:
    return [int(own.columns[0]) for own in encoder.encoders if isinstance(own, Levels)]


def _candidates(encoder: TableEncoder, recent: Errors) -> list[int]:
    """Return the categories, and the columns of whole numbers, which may be codes."""
    cells = encoder.raw(recent.cells)
    whole = (cells % 1 == 0).all(0) & (np.ptp(cells, axis=0) > 0)
    found = dict.fromkeys([*_categories(encoder), *np.flatnonzero(whole).tolist()])
    taken = {*encoder.ignored, *encoder.unshrunk, *encoder.monotone}
    return [column for column in found if column not in taken][:_MAX_CANDIDATES]


def panel_columns(encoder: TableEncoder, recent: Errors) -> Columns:
    """Return those that name the series of a panel, each of which has one row for each time."""
    steps = np.unique(recent.times, return_inverse=True)[1]

    def links(codes: np.ndarray) -> int:
        """Count the times at which a series was also there the time before."""
        present = np.unique(codes * (steps.max() + 2) + steps)
        return int(np.count_nonzero(np.diff(present) == 1))

    found: Columns = ()
    series, most = 0 * steps, np.count_nonzero(steps)
    own = {column: _codes(recent.cells[:, column]) for column in _candidates(encoder, recent)}
    while own and links(series) < most:
        finer = {column: _codes(series * len(steps) + codes) for column, codes in own.items()}
        best = max(finer, key=lambda column: links(finer[column]))
        if links(finer[best]) < 1.1 * links(series):
            break
        found, series = (*found, best), finer[best]
    return found if links(series) >= _PANEL_SHARE * most else ()


def drifting_columns(encoder: TableEncoder, trials: list[Trial]) -> list[Columns]:
    """Return the few categories whose groups' mean errors differ most, and by more than chance."""

    def excess(column: int, later: Errors) -> float:
        codes, weights = _codes(later.cells[:, column]), later.precisions.mean(1)
        errors = later.errors - weights @ later.errors / weights.sum()
        totals = np.bincount(codes, weights)
        between = sum(np.sum(np.bincount(codes, weights * e) ** 2 / totals) for e in errors.T)
        share = between / max(weights @ np.square(errors).sum(1), np.finfo(float).tiny)
        # By chance it is a chi-squared variable over the number of rows.
        chance = len(totals) - 1 + 2 * np.sqrt(2 * len(totals) / len(trials))
        return float(share - chance / len(codes))

    taken = {*encoder.unshrunk, *encoder.monotone}
    columns = [c for c in _categories(encoder) if c not in taken][:_MAX_CANDIDATES]
    found = {column: sum(excess(column, trial.later) for trial in trials) for column in columns}
    best = sorted(found, key=lambda column: -found[column])[:_MAX_GROUPINGS]
    return [(column,) for column in best if found[column] > 0]
