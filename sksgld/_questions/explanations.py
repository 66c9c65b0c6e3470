"""Shapley values of the raw columns, at each posterior draw.

A walk turns a background row into the row to explain, one column at a time, and credits each column
with the change that it makes. Shapley values are the mean over all background rows and all orders.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator

from sksgld._predict.result import index_of
from sksgld._questions.columns import column_names
from sksgld._questions.groups import summarise
from sksgld._questions.mixing import Mixer, cell_mixer, table_mixer
from sksgld._questions.outcomes import Outcomes, outcomes_of
from sksgld._questions.wrappers import unwrap
from sksgld._table.frames import read_table
from sksgld._utils.arrays import chunks
from sksgld._utils.checks import check_fraction
from sksgld._utils.warn import holding_warnings, warn

#: The least orders for each row, and the least steps in all of them: few columns get more orders.
_ORDERS, _STEPS = 128, 1024
_MAX_BACKGROUND = 1024
_BLOCK_ROWS, _STEP_CELLS = 1024, 2**22
_QUIET_SECONDS = 2


class Walks(NamedTuple):
    """Each is also taken in reverse order, which makes it exact for interactions of two columns."""

    starts: np.ndarray
    ends: np.ndarray
    weights: np.ndarray
    #: (walk, column): when each column has its turn.
    turns: np.ndarray

    @classmethod
    def of(cls, starts: np.ndarray, ends: np.ndarray, weights: np.ndarray, n_columns: int) -> Self:
        """Give each a random order."""
        turns = np.random.default_rng(0).random((len(starts), n_columns)).argsort(1)
        starts, ends, weights = (np.tile(values, 2) for values in (starts, ends, weights / 2))
        return cls(starts, ends, weights, np.vstack([turns, n_columns - 1 - turns]))

    def shares(self, mixer: Mixer, known: np.ndarray, done: Callable[[int], Any]) -> np.ndarray:
        """Return their mean (column, outcome, draw) changes, given the `known` means at starts."""
        n_columns, width = self.turns.shape[1], known[0].size
        total = np.zeros((n_columns, width))
        size = max(1, _STEP_CELLS // (n_columns * max(n_columns, width)))
        for part in chunks(len(self.starts), size):
            starts, ends, weights, turns = (values[part] for values in self)
            order = turns.argsort(1)  # A step to an equal cell would change nothing.
            differ = np.take_along_axis(mixer.codes[starts] != mixer.codes[ends], order, axis=1)
            walks, steps = np.nonzero(differ)
            if len(walks):
                taken = turns[walks] <= steps[:, None]
                with holding_warnings():  # Those of the real rows have been given.
                    means = mixer.outcomes(
                        np.where(taken, ends[walks, None], starts[walks, None])
                    ).means()
                changes, first = np.empty_like(means), np.diff(walks, prepend=-1) > 0
                np.subtract(means[1:], means[:-1], out=changes[1:])
                changes[first] = means[first] - known[starts[walks[first]]]
                places = order[walks, steps], np.arange(len(walks))
                credit = sparse.csr_array((weights[walks], places), (n_columns, len(walks)))
                total += credit @ changes.reshape(len(walks), -1)
            done(len(starts))
        return total.reshape(n_columns, *known.shape[1:])


def _evenly(count: int, among: int) -> np.ndarray:
    return (2 * np.arange(count) + 1) * among // (2 * count)


def _correction(starts: np.ndarray, count: int, n_columns: int) -> Walks:
    """Return walks from those rows to all `count` background rows, using each equally.

    Between a background and itself, every column's share is 0. So these walks' shares are the error
    of starting from only some of its rows, which is nearly the same for any row to explain.
    """
    edges = np.union1d(np.arange(count) * len(starts), np.arange(len(starts)) * count)
    weights = np.diff(edges, append=count * len(starts)) / (count * len(starts))
    return Walks.of(starts[edges // count], edges // len(starts), weights, n_columns)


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
        they are X. Of more than 1,024, an evenly spread sample is used.
    coverage : float, default=0.9
        The probability of the central credible interval of each share.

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
    count = min(len(means), _MAX_BACKGROUND)
    kept = np.argsort(means[:, -1], kind="stable")[_evenly(count, len(means))]
    known = replace(theirs, predictor=theirs.predictor.take(kept)).means()
    orders = max(_ORDERS, _STEPS // n_columns)
    starts = _evenly(orders if count > orders else count * -(-orders // count), count)
    walks = Walks.of(starts, starts, np.full(len(starts), 1 / len(starts)), n_columns)
    correction = _correction(starts, count, n_columns) if count > orders else None
    base = means.mean(0)
    left, error = known.mean((0, 2)) - base, np.zeros(())
    figures: list[np.ndarray] = []
    total = n_rows * len(walks.starts) + (len(correction.starts) if correction else 0)
    shape = "Explaining: {percentage:3.0f}%|{bar}| {remaining} left"
    with tqdm(total=total, delay=_QUIET_SECONDS, leave=False, bar_format=shape) as bar:
        for block in chunks(n_rows, _BLOCK_ROWS):
            if direct:
                cells = [theirs.predictor.cells[kept], own.predictor.cells[block]]
                mixer = cell_mixer(estimator, own, cells)
            else:
                mixer = table_mixer(estimator, [other[kept], table[block]])
            if correction and not figures:
                error = correction.shares(mixer, known, bar.update)
            for end in range(count, len(mixer.codes)):
                ending = walks._replace(ends=np.full(len(walks.ends), end))
                shares = ending.shares(mixer, known, bar.update) - error
                sizes = np.abs(shares).mean(2)  # They share what little a sample's mean is off by.
                shares += (left * sizes / sizes.sum(0).clip(np.finfo(float).tiny))[..., None]
                figures.append(summarise(shares.mean(2), shares, coverage, "hazen"))
    return _labelled(np.array(figures), base, X, table, own)
