"""Which values lie beyond a gap that the tail before them cannot account for."""

import numpy as np
from scipy import special, stats

# A tail has a generalised Pareto distribution. Its index is 0 for an exponential tail, and from 1
# on there is no mean. Its scale is a multiple of the tail's median.
_INDEX, _SCALE = np.meshgrid(np.linspace(0, 2, 21), np.geomspace(0.1, 10, 25))
_MEAN_INDEX, _TAIL_ROWS, _FEW_ROWS = 0.3, 100, 8
_MIN_GAP, _MAX_SHARE = 3, 0.25  # In times the distance before it; of all rows.
_RARE_SHARE, _RARE_ROWS = 0.05, 5


def is_rare(count: float, weights: np.ndarray) -> bool:
    """Tell whether so many rows are too few for the network to learn a tail from."""
    return bool(count <= max(_RARE_SHARE * weights.sum(), _RARE_ROWS))


def _surprise(distances: np.ndarray, weights: np.ndarray, first: float, count: float) -> float:
    """Return how unlikely it is, in nats, that `count` values past these all reach `first`."""
    distinct, places = np.unique(distances, return_inverse=True)
    totals = np.bincount(places, weights)
    start = np.searchsorted(totals.cumsum(), totals.sum() - _TAIL_ROWS)
    excess = np.r_[distinct[start:], first] - np.r_[0, distinct][start]
    excess /= np.quantile(excess[:-1], 0.5, weights=totals[start:], method="inverted_cdf")
    tail = stats.genpareto(_INDEX.ravel()[:, None], scale=_SCALE.ravel()[:, None])
    before = tail.logpdf(excess[:-1]) @ totals[start:] - _INDEX.ravel() / _MEAN_INDEX
    reached, passed = special.logsumexp(before[:, None] + count * tail.logsf(excess[-2:]), axis=0)
    return reached - passed


def far_sides(
    values: np.ndarray, weights: np.ndarray, nats: float, wide: float = np.inf
) -> np.ndarray:
    """Return 1 for each value beyond such a gap above the median, -1 below it, and otherwise 0.

    They must be rare, unless the gap is so many times as `wide` as the distance before it.
    """
    gaps = values / 2 - np.quantile(values / 2, 0.5, weights=weights, method="inverted_cdf")
    sides, sizes = np.zeros(len(values), dtype=np.intp), np.abs(gaps)
    most = _MAX_SHARE * weights.sum()
    for sign in (-1, 1):
        own = sign * gaps > 0
        # A side with few values of its own is taken to be like the other.
        shown = own if weights[own].sum() > _FEW_ROWS + most else gaps != 0
        steps = np.unique(sizes[shown])
        for first in steps[1:][steps[1:] / _MIN_GAP >= steps[:-1]]:
            far, near = own & (sizes >= first), shown & (sizes < first)
            total = weights[far].sum()
            count = min(total, len(np.unique(sizes[far])) + 2)  # Ties say little more than one row.
            apart = is_rare(total, weights) or first / wide > sizes[near].max()
            few = apart and 0 < total <= min(most, weights[near].sum())
            if few and _surprise(sizes[near], weights[near], first, count) > nats:
                sides[far] = sign
                break
    return sides
