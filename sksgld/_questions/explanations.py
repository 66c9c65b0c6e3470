"""Shapley values of the raw columns, with intervals over the posterior draws."""

from collections.abc import Iterator
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier

from sksgld._predict.result import index_of
from sksgld._questions.columns import column_names
from sksgld._questions.groups import summarise
from sksgld._questions.mixing import cell_mixer, table_mixer
from sksgld._questions.outcomes import Outcomes, outcomes_of
from sksgld._questions.walks import N_PARTS, Part
from sksgld._questions.wrappers import unwrap
from sksgld._table.frames import read_table
from sksgld._utils.arrays import chunks
from sksgld._utils.checks import check_fraction
from sksgld._utils.warn import warn

_BLOCK_ROWS, _QUIET_SECONDS = 1024, 2


def _tables(X: Any, background: Any) -> tuple[Any, Any]:
    table, other = (read_table(own, "explain") for own in (X, background))
    kinds = [
        own.implementation if isinstance(own, nw.DataFrame) else None for own in (table, other)
    ]
    if (kinds[0], column_names(table), table.shape[1]) != (
        kinds[1],
        column_names(other),
        other.shape[1],
    ):
        raise ValueError("background must be the same kind of table as X, with the same columns.")
    return table, other


def _labelled(
    figures: np.ndarray, base: np.ndarray, X: Any, table: Any, own: Outcomes
) -> pd.DataFrame:
    index, names = index_of(X), column_names(table)
    axes: list[pd.Index | None] = [
        (pd.RangeIndex(len(figures)) if index is None else index.to_flat_index()).rename("row"),
        pd.Index(names or range(table.shape[1]), name="column", tupleize_cols=False),
    ]
    frame = own.frame(figures, axes)
    frame.attrs["base"] = float(base[-1])
    if frame.index.nlevels > 2:
        frame.attrs["base"] = dict(zip(frame.index.unique(2), base.tolist(), strict=True))
    return frame


def explain(
    estimator: BaseEstimator, X: Any, *, background: Any = None, coverage: float = 0.9
) -> pd.DataFrame:
    """Return each raw column's share in each row's prediction: its Shapley value.

    A share is how far the column's cell moves the prediction from the background's mean. It tells
    what the model does, and not what would follow from a change in the world. A row costs about 250
    predictions for each column, or at least 2,000. Work that takes over two seconds shows progress.

    Parameters
    ----------
    estimator : estimator
        A fitted `SGLDRegressor` or `SGLDClassifier`, which may be wrapped as for `predict_uq`.
    X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features)
        The rows to explain, as the outermost model takes them.
    background : array-like, sparse matrix or DataFrame, default=None
        The rows to compare with, such as the training rows or those that were approved. By default
        they are X. Of more than 1,024, evenly spread samples are used.
    coverage : float, default=0.9
        The probability of the central credible interval of each share. It also takes in the error
        of sampling the shares.

    Returns
    -------
    pandas.DataFrame
        The columns `estimate`, `lower` and `upper`, in y's units or as probabilities. The index
        holds the `row`, the `column`, and then any classes or the numbers of several targets. With
        two classes, it explains the probability of `classes_[1]`. `attrs["base"]` is the mean
        prediction of the background, or a dict of those by class or target. With a row's estimates
        it adds up to the row's mean in `predict_uq`.
    """
    from tqdm import tqdm  # A server that only predicts need not have it.

    check_fraction("coverage", coverage)
    own = outcomes_of(estimator, X)
    table, other = _tables(X, X if background is None else background)
    (n_rows, n_columns), direct = table.shape, unwrap(estimator, X)[1] is X
    if background is None and n_rows == 1:
        warn("A row does not differ from itself, so its shares are 0. Pass background=X_train.")
    theirs = own if background is None else outcomes_of(estimator, background)
    means = theirs.means(by_draw=False)
    base, ranking = means.mean(0), np.argsort(means[:, -1], kind="stable")
    parts = [Part(n, theirs, ranking, n_columns) for n in range(min(N_PARTS, own.n_draws))]

    def shares_of(part: Part) -> Iterator[np.ndarray]:
        for block in chunks(n_rows, _BLOCK_ROWS):
            if direct:
                cells = [theirs.predictor.cells[part.kept], own.predictor.cells[block]]
                mixer = cell_mixer(estimator, own, cells)
            else:
                mixer = table_mixer(estimator, [other[part.kept], table[block]])
            yield from part.shares(mixer, bar.update)

    gaps = (means if background is None else own.means(by_draw=False)) - base
    figures, total = [], sum(part.n_walks(n_rows) for part in parts)
    shape = "Explaining: {percentage:3.0f}%|{bar}| {remaining} left"
    with tqdm(total=total, delay=_QUIET_SECONDS, leave=False, bar_format=shape) as bar:
        for gap, *pieces in zip(gaps, *map(shares_of, parts), strict=True):
            shares = np.concatenate(pieces, axis=2)
            # They share out what little a sample's mean is off by.
            left, sizes = gap - shares.mean(2).sum(0), np.abs(shares).mean(2)
            if is_classifier(estimator):  # Or a column's shares in all classes would not cancel.
                sizes = sizes.sum(1, keepdims=True)
            shares += (left * sizes / sizes.sum(0).clip(np.finfo(float).tiny))[..., None]
            figures.append(summarise(shares.mean(2), shares, coverage, "hazen"))
    return _labelled(np.array(figures), base, X, table, own)
