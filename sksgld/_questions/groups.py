"""The `by` argument, sums over its groups, and the frame that a question returns."""

import copy
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from sksgld._predict.result import index_of
from sksgld._questions.columns import (
    as_dates,
    as_series,
    column_names,
    column_of,
    find_column,
    tidied,
)
from sksgld._table.rows import check_weights
from sksgld._utils.arrays import chunk_size, chunks, quietly
from sksgld._utils.threads import for_each

_CHUNKS_AT_ONCE = 4  # At least, for threads to share.


def _sums(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """`reduceat` is several times slower than `sum`."""
    if len(starts) > 1:
        return np.add.reduceat(values, starts, dtype=np.float64)
    return values.sum(0, np.float64, keepdims=True)


def _periods(by: pd.Grouper, table: Any) -> pd.Series:
    """Return the label that pandas gives each row. Dates may be text, as in `fit`."""
    key: Any = by.key
    if key is None:
        if (index := index_of(nw.to_native(table, pass_through=True))) is None:
            raise ValueError("by is a Grouper with no key, and X has no index. Give it key=.")
        if isinstance(level := by.level or 0, str) and level not in index.names:
            raise ValueError(f"by has the level {level!r}, but X's index has {list(index.names)}.")
        key = index.get_level_values(level)
    values = _key(key, table)
    if by.freq is None:
        return values
    if (found := as_dates(values)) is None:
        name = "the index of X" if by.key is None else repr(by.key)
        raise ValueError(f"by has a freq, which needs dates, but {name} has none.")
    if found.isna().all():
        return found
    dates = pd.DatetimeIndex(found.dropna().unique()).sort_values()
    own = copy.copy(by)
    own.key = own.level = None
    counts = dates.to_series().groupby(own).size()
    return found.map(pd.Series(counts.index.repeat(counts), dates))


def _key(by: Any, table: Any) -> pd.Series:
    """Return the labels that a column's name or number stands for, or those that are given."""
    if isinstance(by, pd.Grouper):
        return _periods(by, table)
    if isinstance(by, str) or not hasattr(by, "__len__"):
        return column_of(table, find_column("by", by, table))
    if np.shape(by) != table.shape[:1]:
        raise ValueError(
            "by must be a column of X, one label for each of the "
            f"{table.shape[0]} rows, or a list of such; got the shape {np.shape(by)}."
        )
    index = index_of(nw.to_native(table, pass_through=True))
    reordered = isinstance(by, pd.Series) and index is not None and not by.index.equals(index)
    if reordered and by.index.isin(index).all():
        raise ValueError(
            "by has the index of X in another order. Pass by.loc[X.index] to match the rows by "
            "their labels, or by.to_numpy() to match them by position."
        )
    return as_series(by)


def _keys(by: Any, table: Any) -> list[pd.Series]:
    """Return a column of labels for each thing that the rows are grouped by."""
    names = column_names(table) or []
    if isinstance(by, list | tuple | pd.Index) and 0 < len(by) <= table.shape[1] + 1:
        named = isinstance(by[0], str) and (by[0] in names or len(by) != table.shape[0])
        if named or isinstance(by[0], pd.Grouper) or np.ndim(by[0]) == 1:
            return [_key(key, table) for key in by]
    return [_key(by, table)]


def _first_spellings(labels: pd.Series) -> pd.Series:
    """Labels that differ only by spacing are one, as in `fit`, and are spelled as the first."""
    if labels.dtype.kind != "O" or (tidy := tidied(labels)).astype(object).equals(
        labels.astype(object)
    ):
        return labels
    codes = pd.factorize(tidy)[0]
    numbers, firsts = np.unique(codes, return_index=True)
    return labels.iloc[firsts[numbers.searchsorted(codes)]].reset_index(drop=True).where(codes >= 0)


@dataclass(frozen=True)
class Groups:
    """Each row's group, and the groups' `labels`. Rows with a blank label are a group too.

    A row of no weight is as if it were not there, and has the code -1.
    """

    codes: np.ndarray
    labels: pd.Index | None
    #: How many rows each stands for.
    weights: np.ndarray

    @classmethod
    def of(cls, by: Any, table: Any, sample_weight: Any = None) -> Self:
        """Read the arguments. With no `by`, all rows are one group."""
        weights = check_weights(sample_weight, table.shape[0])
        codes, labels = np.zeros(table.shape[0], dtype=np.intp), None
        if by is not None:
            keys = [_first_spellings(key.reset_index(drop=True)) for key in _keys(by, table)]
            grouped = keys[0].groupby(keys, dropna=False, observed=True)
            codes, labels = grouped.ngroup().to_numpy(), grouped.size().index
        if weights.all():
            return cls(codes, labels, weights)
        counted = cls(codes, labels, weights).take(rows := np.flatnonzero(weights))
        codes = np.full(len(codes), -1)
        codes[rows] = counted.codes
        return cls(codes, counted.labels, weights)

    @property
    def sizes(self) -> np.ndarray:
        """How many rows each group stands for."""
        return np.bincount(self.codes + 1, self.weights)[1:]

    def take(self, rows: np.ndarray) -> Self:
        """Return the groups of some of the rows that have weight."""
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return type(self)(
            codes, None if self.labels is None else self.labels[used], self.weights[rows]
        )

    def sums(
        self,
        compute: Callable[[np.ndarray], Iterable[np.ndarray]],
        chunk_rows: int,
        width: int,
        *,
        threaded: bool,
    ) -> Iterator[np.ndarray]:
        """Add up the (row, ...) arrays of each chunk of rows, which have `width` cells a row.

        Yield their weighted sums, joined along the last axis, as the groups end. So neither all the
        rows' nor all the groups' draws are ever held.
        """
        order = np.argsort(self.codes, kind="stable")[np.count_nonzero(self.codes < 0) :]
        weighted = (self.weights[order] != 1).any()
        codes, parts = self.codes[order], list(chunks(len(order), chunk_rows))
        most = max(np.ptp(codes[part]) + 1 for part in parts)
        found: dict[int, np.ndarray] = {}

        @quietly
        def add_up(part: slice) -> None:
            starts = np.flatnonzero(np.diff(codes[part], prepend=-1))
            arrays, weights = compute(order[part]), self.weights[order[part], None, None]
            sums = [_sums(a * weights if weighted else a, starts) for a in arrays]
            found[part.start] = np.concatenate(sums, -1)

        carried: Any = 0
        for block in chunks(len(parts), max(_CHUNKS_AT_ONCE, chunk_size(most * width))):
            for_each(add_up, parts[block], len(parts[block]) if threaded else 1)
            for part in parts[block]:
                sums = found.pop(part.start)
                sums[0] += carried
                goes_on = int(part.stop < len(codes) and codes[part.stop] == codes[part.stop - 1])
                carried = sums[-1] if goes_on else 0
                if len(sums) > goes_on:
                    yield sums[: len(sums) - goes_on]


def summarise(estimates: np.ndarray, draws: np.ndarray, coverage: float, method: Any) -> np.ndarray:
    """Return (..., 3) estimates, and intervals of (..., draw) draws."""
    ends = np.quantile(draws, [(1 - coverage) / 2, (1 + coverage) / 2], axis=-1, method=method)
    return np.stack([estimates, *ends], axis=-1)


def as_frame(figures: np.ndarray, axes: list[pd.Index | None]) -> pd.DataFrame:
    """Return (..., 3) figures, indexed by those of their `axes` that have labels."""
    labelled = [axis for axis in axes if axis is not None] or [pd.Index(["total"])]
    places = np.indices([len(axis) for axis in labelled]).reshape(len(labelled), -1)
    levels = [
        axis.get_level_values(number)[own]
        for axis, own in zip(labelled, places, strict=True)
        for number in range(axis.nlevels)
    ]
    names = [level.name for level in levels]
    # Groups may have the name of a later level, as when a treatment is also what they go by.
    names = [f"observed {n}" if n and n in names[j + 1 :] else n for j, n in enumerate(names)]
    index = pd.MultiIndex.from_arrays(levels, names=names) if len(levels) > 1 else levels[0]
    return pd.DataFrame(figures.reshape(-1, 3), index, ["estimate", "lower", "upper"])
