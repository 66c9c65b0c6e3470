"""The sum of y over many rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.base import BaseEstimator

from sksgld._predict.noise import uniforms
from sksgld._questions.groups import Groups, as_frame, summarise
from sksgld._questions.outcomes import Outcomes, outcomes_of
from sksgld._table.frames import read_table
from sksgld._utils.arrays import even_levels, midpoints, quietly
from sksgld._utils.checks import check_fraction

# Samples of a total: as many as make so many cells with the rows, within limits.
_SAMPLED_CELLS, _MIN_SAMPLES, _MAX_SAMPLES = 2**22, 200, 2000
_LISTED_ROWS = 5000
_POINTS = 4000  # Evenly spread ones, that stand for a total which is not sampled.


# A total's noise is nearly normal if the rows' fourth moments sum to less than this share of its
# squared variance: as for 6 normal rows, or for 2 rare events. Its interval is then as exact as one
# from 2,000 samples. Fewer rows are quick to sample.
_MAX_LYAPUNOV_RATIO, _MIN_ROWS = 0.5, 30


def _count(outcomes: Outcomes, wanted: int) -> int:
    return -(-wanted // outcomes.n_draws) * outcomes.n_draws


def _mean_of(weights: np.ndarray, values: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Let one row's values scatter around their centers as the mean of so many rows' would."""
    return centers + (values - centers) / np.sqrt(weights)[:, None, None]


def _sampled(outcomes: Outcomes, rows: np.ndarray, groups: Groups, coverage: float) -> np.ndarray:
    """Return (group, outcome, 3) figures, from joint samples of each of the `rows`."""
    count = _count(outcomes, min(max(_SAMPLED_CELLS // len(rows), _MIN_SAMPLES), _MAX_SAMPLES))
    salts = np.random.default_rng(0).integers(2**64, size=(1, count), dtype=np.uint64)
    picks, keys = midpoints(count), outcomes.keys

    def compute(some: np.ndarray) -> list[np.ndarray]:
        chunk, levels = outcomes.at(rows[some]), uniforms(keys[rows[some]], salts, None)[:, 0]
        means, samples = chunk.means(), chunk.samples(picks, levels)
        if ((weights := groups.weights[some]) != 1).any():
            centers = outcomes.steady(rows[some], means)[
                ..., (picks * means.shape[2]).astype(np.intp)
            ]
            samples = _mean_of(weights, samples, centers)
        return [means.mean(2, keepdims=True), samples]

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

    def compute(some: np.ndarray) -> list[np.ndarray]:
        means, *others = outcomes.at(rows[some]).moments(keys[rows[some]])
        if ((weights := groups.weights[some]) != 1).any():
            means = _mean_of(weights, means, outcomes.steady(rows[some], means))
        return [means, *others]

    parts = outcomes.sums(groups, compute, n_draws, 2)
    return np.concatenate([figures(sums) for sums in parts])


def _possible(ends: np.ndarray, outcomes: Outcomes, sizes: np.ndarray) -> np.ndarray:
    """Move (group, outcome, 2) ends to the nearest totals that so many rows can have."""
    step, origin, low, high = np.hsplit(outcomes.at(np.arange(1)).supports(), 4)
    sizes = sizes[:, None, None]
    steps = np.round((ends - sizes * origin) / np.where(step, step, 1))
    ends = np.where((step > 0) & (sizes % 1 == 0), sizes * origin + step * steps, ends)
    return ends.clip(sizes * low, sizes * high)


def _listed(outcomes: Outcomes, groups: Groups) -> tuple[Outcomes, Groups]:
    """List each row as often as it counts, while that is cheap, and share out its weight."""
    if (groups.weights == 1).all():
        return outcomes, groups
    copies = np.ceil(groups.weights).clip(max=2**31).astype(np.intp)
    if copies.sum() > _LISTED_ROWS:
        copies = copies.clip(max=max(1, _LISTED_ROWS // np.count_nonzero(copies)))
    listed = groups.take(rows := np.arange(len(copies)).repeat(copies))
    return (
        replace(outcomes, predictor=outcomes.predictor.take(rows)),
        replace(listed, weights=listed.weights / copies[rows]),
    )


def predict_total(
    estimator: BaseEstimator,
    X: Any,
    *,
    by: Any = None,
    coverage: float = 0.9,
    sample_weight: Any = None,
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
    sample_weight : array-like of shape (n_samples,), default=None
        How many rows each row of X stands for. Each of those has its own noise.

    Returns
    -------
    pandas.DataFrame
        The columns `estimate`, `lower` and `upper`. The index holds any groups, and then any
        classes or the numbers of several targets.
    """
    check_fraction("coverage", coverage)
    given = Groups.of(by, read_table(X, "predict_total"), sample_weight)
    outcomes, groups = _listed(outcomes_of(estimator, X), given)
    n_outcomes, sizes = 1 if outcomes.labels is None else len(outcomes.labels), given.sizes
    figures = np.full((len(sizes), n_outcomes, 3), np.nan)
    for method, least_rows in ((_from_moments, _MIN_ROWS), (_sampled, 0)):
        left = np.isnan(figures[:, 0, 0]) & (sizes >= least_rows)
        if len(rows := np.flatnonzero(left[groups.codes])):
            figures[left] = method(outcomes, rows, groups.take(rows), coverage)
            if method is _from_moments or (groups.weights != 1).any():
                figures[left, :, 1:] = _possible(figures[left, :, 1:], outcomes, sizes[left])
    return as_frame(figures, [groups.labels, outcomes.labels])
