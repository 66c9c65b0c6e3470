"""The sum of y over many rows."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from sksgld._questions.groups import Groups, as_frame, summarise
from sksgld._questions.outcomes import outcomes_of
from sksgld._table.frames import read_table
from sksgld._utils.checks import check_fraction

# Samples of a total: as many as make so many cells with the rows, within limits.
_SAMPLED_CELLS, _MIN_SAMPLES, _MAX_SAMPLES = 2**22, 200, 2000


def predict_total(
    estimator: BaseEstimator, X: Any, *, by: Any = None, coverage: float = 0.9
) -> pd.DataFrame:
    """Predict the sum of y over the rows or, for a classifier, the count of each class.

    The interval holds the noise of every row, and the uncertainty about the network that they
    share. It comes from 200 to 2,000 joint samples, with a fixed seed. `class_weight` is ignored.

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
    wanted = np.clip(_SAMPLED_CELLS // len(groups.codes), _MIN_SAMPLES, _MAX_SAMPLES)
    count = -(-int(wanted) // outcomes.n_draws) * outcomes.n_draws
    figures = [
        summarise(sums[..., 0], sums[..., 1:], coverage, "inverted_cdf")
        for sums in groups.sums(outcomes.block_rows(count), partial(outcomes.samples, count=count))
    ]
    return as_frame(np.concatenate(figures), [groups.labels, outcomes.labels])
