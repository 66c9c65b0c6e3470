"""The sum of y over many rows."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.base import BaseEstimator

from sksgld._predict.noise import uniforms
from sksgld._questions.groups import Groups, as_frame, summarise
from sksgld._questions.outcomes import Outcomes, outcomes_of
from sksgld._table.frames import read_table
from sksgld._utils.arrays import even_levels, quietly
from sksgld._utils.checks import check_fraction

# Samples of a total: as many as make so many cells with the rows, within limits.
_SAMPLED_CELLS, _MIN_SAMPLES, _MAX_SAMPLES = 2**22, 200, 2000
_POINTS = 4000  # Evenly spread ones, that stand for a total which is not sampled.


# A total's noise is nearly normal if the rows' fourth moments sum to less than this share of its
# squared variance: as for 6 normal rows, or for 2 rare events. Its interval is then as exact as one
# from 2,000 samples. Fewer rows are quick to sample.
_MAX_LYAPUNOV_RATIO, _MIN_ROWS = 0.5, 30


def _count(outcomes: Outcomes, wanted: int) -> int:
    return -(-wanted // outcomes.n_draws) * outcomes.n_draws


def _sampled(outcomes: Outcomes, rows: np.ndarray, groups: Groups, coverage: float) -> np.ndarray:
    """Return (group, outcome, 3) figures, from joint samples of each of the `rows`."""
    count = _count(outcomes, min(max(_SAMPLED_CELLS // len(rows), _MIN_SAMPLES), _MAX_SAMPLES))
    salts = np.random.default_rng(0).integers(2**64, size=(1, count), dtype=np.uint64)
    picks, keys = (np.arange(count) + 0.5) / count, outcomes.keys

    def compute(some: np.ndarray) -> list[np.ndarray]:
        chunk, levels = outcomes.at(rows[some]), uniforms(keys[rows[some]], salts, None)[:, 0]
        return [chunk.means().mean(2, keepdims=True), chunk.samples(picks, levels)]

    parts = outcomes.sums(groups, compute, count)
    return np.concatenate(
        [summarise(s[..., 0], s[..., 1:], coverage, "inverted_cdf") for s in parts]
    )


def _from_moments(
    outcomes: Outcomes, rows: np.ndarray, groups: Groups, coverage: float
) -> np.ndarray:
    """Return them from each draw's mean and variance of a total, or NaN where those do not do.

    The first term of the Cornish-Fisher expansion adds the skew that is left.
    """
    n_draws, keys = outcomes.n_draws, outcomes.keys
    scores = ndtri(even_levels(_count(outcomes, _POINTS))).reshape(n_draws, -1)

    @quietly
    def figures(sums: np.ndarray) -> np.ndarray:
        means, variances = sums[..., :n_draws], sums[..., n_draws:-3]
        second, third, fourth = np.split(sums[..., -3:], 3, axis=2)
        totals = means[..., None] + np.sqrt(variances)[..., None] * scores
        totals += (third / second / 6)[..., None] * (scores**2 - 1)
        found = summarise(means.mean(2), totals.reshape(*sums.shape[:2], -1), coverage, "hazen")
        least = np.minimum(variances.min(2, keepdims=True), second)
        normal = (fourth / second / least < _MAX_LYAPUNOV_RATIO) & np.isfinite(found)
        return np.where(normal.all((1, 2), keepdims=True), found, np.nan)

    parts = outcomes.sums(groups, lambda s: outcomes.at(rows[s]).moments(keys[rows[s]]), n_draws, 2)
    found = np.concatenate([figures(sums) for sums in parts])
    step, origin, low, high = np.hsplit(outcomes.at(rows[:1]).supports(), 4)
    sizes, ends = np.bincount(groups.codes)[:, None, None], found[..., 1:]
    steps = np.round((ends - sizes * origin) / np.where(step, step, 1))
    ends[:] = np.where(step, sizes * origin + step * steps, ends).clip(sizes * low, sizes * high)
    return found


def predict_total(
    estimator: BaseEstimator, X: Any, *, by: Any = None, coverage: float = 0.9
) -> pd.DataFrame:
    """Predict the sum of y over the rows or, for a classifier, the count of each class.

    The interval holds the noise of every row, and the uncertainty about the network that they
    share. A total that is nearly normal in each draw gets it from its moments. One over few rows or
    heavy tails gets it from 200 to 2,000 joint samples, with a fixed seed. `class_weight` is
    ignored.

    Parameters
    ----------
    estimator : estimator
        A fitted `SGLDRegressor` or `SGLDClassifier`, which may be wrapped as for `predict_uq`.
    X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features)
        Rows as the outermost model takes them.
    by : str, int, array-like of shape (n_samples,) or list, default=None
        A column of X, a label for each row, or a list of names or labels. Each group gets a total.
    coverage : float, default=0.9
        The probability of the central interval.

    Returns
    -------
    pandas.DataFrame
        The columns `estimate`, `lower` and `upper`. The index holds any groups, and then any
        classes or the numbers of several targets.
    """
    check_fraction("coverage", coverage)
    groups = Groups.of(by, read_table(X, "predict_total"))
    outcomes = outcomes_of(estimator, X)
    sizes, n_outcomes = (
        np.bincount(groups.codes),
        1 if outcomes.labels is None else len(outcomes.labels),
    )
    figures = np.full((len(sizes), n_outcomes, 3), np.nan)
    for method, least_rows in ((_from_moments, _MIN_ROWS), (_sampled, 1)):
        left = np.isnan(figures[:, 0, 0]) & (sizes >= least_rows)
        if len(rows := np.flatnonzero(left[groups.codes])):
            figures[left] = method(outcomes, rows, groups.take(rows), coverage)
    return as_frame(figures, [groups.labels, outcomes.labels])
