"""How large each path of the drift is.

The errors are summed as users sum them: not at all, by time, by period, by group and in all. The
variances are those under which such totals are likeliest, each kind of total counting alike. That
is a composite likelihood, which keeps the totals right even where the paths are not.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from sksgld._forecast.backtest import Errors
from sksgld._forecast.groups import Columns
from sksgld._predict.paths import SHARED_SHAPES, Path, Places, group_keys, scores
from sksgld._table.rows import scramble

_DRAWS, _ROUNDS = 64, 50
_TRIALS = 3  # Against a prior, all the totals count as so many independent ones.
_PERIODS = (0.02, 0.1)  # Shares of the span.
# What all rows share is seen only in three forecasts, which overlap and may all have been lucky. So
# its variance is raised by a factor, and by a share of what the groups drift.
_COMMON_FACTOR, _COMMON_SHARE = 2, 0.15
# A factor on 0 would be 0. So the prior of their walk is a gamma distribution, whose density
# vanishes there. This is twice what its shape has above 1.
_WALK_COUNT = 0.1
_LEAST_SHARE, _CHECKED_HORIZONS = 0.02, np.array([0.003, 0.05, 1])


class Forecast(NamedTuple):
    """A backtest's later rows: their errors after the anchors, horizons and series' units."""

    errors: Errors
    horizons: np.ndarray
    units: np.ndarray


def _views(forecast: Forecast, groupings: list[Columns]) -> Iterator[np.ndarray]:
    """Yield each row's total, for each kind of total."""
    cells, horizons = forecast.errors.cells, forecast.horizons
    yield np.arange(len(horizons))
    periods = [horizons, *(np.ceil(horizons / length) for length in _PERIODS), 0 * horizons]
    for columns, period in product(groupings, periods):
        yield pd.factorize(group_keys(cells, columns) + scramble(period.view(np.uint64)))[0]


def _totals(
    forecast: Forecast, groupings: list[Columns], paths: list[Path]
) -> Iterator[np.ndarray]:
    """Yield each target's totals: their shares, squared errors, known variances and the paths'."""
    (later, horizons, units), views = forecast, list(_views(forecast, groupings))
    sizes, rows = np.array([view.max() + 1 for view in views]), np.arange(len(horizons))
    totals = np.ravel(views + (sizes.cumsum() - sizes)[:, None])
    members = sparse.csr_array(
        (np.ones(len(totals), np.float32), (totals, np.tile(rows, len(views))))
    )
    units, places = units[:, None], Places(later.cells, horizons, rows.astype(np.uint64))
    later = later._replace(errors=later.errors / units, variances=later.variances / units**2)
    weights = later.precisions / later.precisions.mean(0)
    sampled = np.hstack([path.sample(places, salt, _DRAWS) for salt, path in enumerate(paths)])
    for j, own in enumerate(weights.T):
        squares = (members @ (own * later.errors[:, j])) ** 2
        known = members @ (own**2 * later.variances[:, j])
        known += (members @ (own[:, None] / units * later.f[:, j])).var(1)
        sums = (members * own.astype(np.float32)) @ sampled
        of_paths = np.square(sums).reshape(-1, len(paths), _DRAWS).mean(2) / scores(_DRAWS).var()
        yield np.c_[(1 / sizes).repeat(sizes), squares, known, of_paths]


def _likeliest(totals: np.ndarray, rates: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Each round raises the likelihood times gamma priors, and keeps all positive."""
    (shares, squares, known), own = totals[:, :3].T, totals[:, 3:]
    start = min(np.average(squares / own.sum(1), weights=shares), 1 / rates.max())
    variances, prior = np.full(own.shape[1], start), shares.sum() / _TRIALS
    for _ in range(_ROUNDS):
        expected = known + own @ variances
        weights = shares / expected
        gains = (weights * squares / expected) @ own * variances + prior * counts
        variances = np.sqrt(variances * gains / (weights @ own + prior * rates))
    return variances


def fit_paths(
    forecasts: list[Forecast], groupings: list[Columns], large: np.ndarray
) -> tuple[list[Path], np.ndarray]:
    """Return the paths, and their (target, path) variances. The first grouping has no column.

    At the furthest horizon, they are drawn below each target's `large` variance, and add up to no
    more. Otherwise a few rare events, which tell little, could ask for any amount.
    """
    paths = [*(Path(shape, c) for c in groupings for shape in SHARED_SHAPES), Path("noise", ())]
    targets = zip(*(_totals(forecast, groupings, paths) for forecast in forecasts), strict=True)
    furthest = max(forecast.horizons.max() for forecast in forecasts)
    rates = [path.sizes(furthest) ** 2 for path in paths] / large[:, None]
    counts = _WALK_COUNT * np.array([path == Path("walk", ()) for path in paths])
    pairs = zip(targets, rates, strict=True)
    found = np.array([_likeliest(np.concatenate(totals), own, counts) for totals, own in pairs])
    shared = found[:, :-1].reshape(len(found), len(groupings), -1)
    common = _COMMON_FACTOR * shared[:, 0] + _COMMON_SHARE * shared[:, 1:].sum(1)
    found = np.hstack([common, found[:, len(SHARED_SHAPES) :]])
    found /= (found * rates).sum(1, keepdims=True).clip(1)
    # Each path takes time in every joint prediction. So one must matter to its grouping somewhere.
    parts = found[..., None] * [path.sizes(_CHECKED_HORIZONS) ** 2 for path in paths]
    alike = np.array(
        [
            [(a.columns, a.shape == "noise") == (b.columns, b.shape == "noise") for a in paths]
            for b in paths
        ]
    )
    kept = np.flatnonzero((parts >= _LEAST_SHARE * (alike @ parts)).any((0, 2)))
    return [paths[number] for number in kept], found[:, kept]
