"""How far to trust the model's trend, and the latest level of each series against the model.

Four forecasts are blended: f; f plus its latest error; f plus its recent errors; and the latest
level alone. The backtest gives their weights, for near and for far horizons.
"""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from sksgld._forecast.backtest import Errors, Trial
from sksgld._forecast.groups import Columns
from sksgld._predict.drift import Anchors, Span
from sksgld._predict.paths import group_keys
from sksgld._utils.arrays import chunks

# Three forecasts choose badly on their own, so the weights are drawn towards these.
PRIOR, _STRENGTH = np.array([0.4, 0.1, 0.5, 0]), 2
_TREND_PRIOR, _TREND_STRENGTH = 0.7, 0.2  # The same for the share of the trend that goes on.
_TREND_VARIANCE = 0.1  # Of that share, against independent noise.
# Weight on the latest level alone shrinks every effect and peak, also those that the backtest did
# not see. So it must take a share off the squared error, and so much more over the number of rows.
_LEAST_GAIN, _CHANCE_GAIN = 0.05, 4
_FAR, _RECENT = 0.25, 0.05  # Shares of the span.
_BANDWIDTH = 1.2  # In the logarithm of the horizon.
_POOLED_CHANGES = 3  # A series' unit is drawn towards the others', as by so many changes.
_ERROR_SHARE = 0.1  # Of a large variance: the prior's for a series' error. Noisy rows tell little.
_TINY = 1e-100


def _means(
    codes: np.ndarray, weights: np.ndarray, values: np.ndarray, prior: Any = 0
) -> np.ndarray:
    """Return each series' weighted mean of (row, target) values, with a `prior` weight on 0."""
    sums, totals = (
        np.array([np.bincount(codes, v) for v in a.T]).T for a in (weights * values, weights)
    )
    return sums / (totals + prior)


def _units(codes: np.ndarray, recent: Errors) -> np.ndarray:
    """Return each series' mean change, over that of all. It takes one row for each time."""
    changes = pd.DataFrame(recent.seen).groupby(codes).diff().abs().mean(axis=1)
    sums, counts = changes.groupby(codes).agg(["sum", "count"]).to_numpy().T
    if pd.MultiIndex.from_arrays([codes, recent.times]).has_duplicates or not sums.any():
        return np.ones(len(sums))
    return (sums / changes.mean() + _POOLED_CHANGES) / (counts + _POOLED_CHANGES)


class Latest(NamedTuple):
    """Where each series stood at the end of a fit."""

    columns: Columns
    keys: np.ndarray
    horizons: np.ndarray
    #: (forecast, series, target): what each of the four adds to f, or puts in its place.
    levels: np.ndarray
    units: np.ndarray

    @classmethod
    def of(cls, recent: Errors, columns: Columns, span: Span, large: np.ndarray) -> Self:
        """The `recent` rows are in order of time. `large` is the variance of a large change."""
        keys, codes = np.unique(group_keys(recent.cells, columns), return_inverse=True)
        ends = pd.Series(recent.times).groupby(codes).transform("max").to_numpy()
        ages = (ends - recent.times)[:, None] / span.length
        now, lately = (
            recent.precisions * np.exp(-ages / memory)
            for memory in (span.step / 3, max(_RECENT, span.step))
        )
        last, usual = (
            _means(codes, weights, recent.errors, 1 / (_ERROR_SHARE * large))
            for weights in (now, lately)
        )
        levels = np.array([0 * last, last, usual, _means(codes, now, recent.f.mean(2)) + last])
        horizons = np.array([span.step, max(_FAR, 2 * span.step)])
        return cls(columns, keys, horizons, levels, _units(codes, recent))

    def anchors(self, weights: np.ndarray) -> Anchors:
        """Blend them by ([horizon, target,] forecast) weights. An unknown series keeps its f."""
        weights = np.broadcast_to(weights, (2, self.levels.shape[2], len(PRIOR)))
        taken, new = weights[:, None, :, -1].repeat(len(self.keys), 1), [(0, 0), (0, 1), (0, 0)]
        return Anchors(
            columns=self.columns,
            keys=self.keys,
            horizons=self.horizons,
            kept=1 - np.pad(taken, new),
            offsets=np.pad(np.einsum("htf,fst->hst", weights, self.levels), new),
            units=np.append(self.units, 1),
        )


def anchored(later: Errors, anchors: Anchors, horizons: np.ndarray) -> Errors:
    """Return the errors that are left with those anchors."""
    kept, offsets = anchors.at(anchors.numbers(later.cells), horizons)
    f = kept[..., None] * later.f + offsets[..., None]
    return later._replace(f=f, errors=later.seen - f.mean(2))


def _weights(products: np.ndarray, shared: float) -> np.ndarray:
    """Minimise the mean square of a blend's error, given the mean `products` of the four's.

    The prior counts for as much as the error that rows have `shared`, which does not average out.
    """
    count, scaled = len(products), products / max(shared, 1e-9 * products.max(), _TINY)
    root = np.linalg.cholesky(scaled + _STRENGTH * np.eye(count))
    wanted, heavy = np.linalg.solve(root, _STRENGTH * PRIOR[:count]), 1e3 * np.abs(root).max()
    # The last equation makes them sum to 1.
    found = nnls(np.vstack([root.T, np.full(count, heavy)]), np.append(wanted, heavy))[0]
    return np.pad(found / found.sum(), (0, len(PRIOR) - count))


def _blend(errors: np.ndarray, shares: np.ndarray, runs: np.ndarray, *, level: bool) -> np.ndarray:
    """Return the weights for (row, target, forecast) errors. A run is one series in one trial."""
    shares = (shares / shares.sum()).clip(_TINY)
    products = np.einsum("rt,rti,rtj->ij", shares, errors, errors, optimize=True)
    best = products.diagonal().argmin()
    biases = _means(runs, shares, errors[..., best])[runs]
    shared = max(np.sum(shares * biases**2), products[best, best] * np.linalg.norm(shares))
    free, plain = _weights(products, shared), _weights(products[:-1, :-1], shared)
    needed = _LEAST_GAIN + _CHANCE_GAIN * np.square(shares).sum()
    earned = free @ products @ free < (1 - needed) * (plain @ products @ plain)
    return free if level and earned else plain


def trend_share(trials: list[Trial], latest: list[Latest]) -> float:
    """Return how much of the trend to carry on: a ridge regression of the errors on its part."""
    squares = products = excess = noise = 0.0
    for (_, later, horizons, held), own in zip(trials, latest, strict=True):
        errors = anchored(later, own.anchors(PRIOR), horizons).errors
        trend, precisions = (later.f - held).mean(2), later.precisions
        shares = precisions / precisions.sum()
        squares += np.sum(shares * trend**2)
        products += np.sum(shares * (trend * (errors + trend)))
        excess += np.sum(shares * (errors**2 - later.variances))
        noise += np.sum(shares * (shares * later.variances))
    ridge = _TREND_STRENGTH * max(excess, 0) + noise / _TREND_VARIANCE + _TINY
    return float(np.clip((products + ridge * _TREND_PRIOR) / (squares + ridge), 0, 1))


def blend(
    trials: list[Trial], latest: list[Latest], *, level: bool, pooled: bool
) -> tuple[np.ndarray, float]:
    """Return (horizon, target, forecast) weights, and the log squared error of the far ones.

    Unless `level` is true, the latest level alone gets none. `pooled` targets all get the same.
    """
    parts: list[tuple[np.ndarray, ...]] = []
    for (_, later, horizons, _), own in zip(trials, latest, strict=True):
        means = later._replace(f=later.f.mean(2, keepdims=True))
        each = [anchored(means, own.anchors(w), horizons).errors for w in np.eye(len(PRIOR))]
        shares = later.precisions / later.precisions.sum(0)
        runs = group_keys(later.cells, own.columns) + np.uint64(len(parts))
        parts.append((np.stack(each, axis=2), shares, np.log(horizons), runs))
    errors, shares, logs, runs = map(np.concatenate, zip(*parts, strict=True))
    runs = pd.factorize(runs)[0]
    weights = np.zeros((2, *errors.shape[1:]))
    for found, horizon in zip(weights, np.log(latest[0].horizons), strict=True):
        distances = np.square((logs - horizon) / _BANDWIDTH) / 2 + logs
        near = shares * np.exp(distances.min() - distances)[:, None]
        for j in chunks(len(found), len(found) if pooled else 1):
            found[j] = _blend(errors[:, j], near[:, j], runs, level=level)
    losses = (shares * (errors * weights[1]).sum(2) ** 2).sum(0)
    return weights, float(np.log(losses.clip(_TINY)).sum())
