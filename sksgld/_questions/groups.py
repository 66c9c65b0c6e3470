"""The `by` argument, sums over its groups, and the frame that a question returns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from sksgld._predict.result import index_of
from sksgld._questions.columns import as_series, column_names, column_of, find_column, tidied
from sksgld._utils.arrays import chunks


def _key(by: Any, table: Any) -> pd.Series:
    """Return the labels that a column's name or number stands for, or those that are given."""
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
        if named or np.ndim(by[0]) == 1:
            return [_key(key, table) for key in by]
    return [_key(by, table)]


@dataclass(frozen=True)
class Groups:
    """Each row's group, and the groups' `labels`. Rows with a blank label are a group too."""

    codes: np.ndarray
    labels: pd.Index | None

    @classmethod
    def of(cls, by: Any, table: Any) -> Self:
        """Read the argument. With None, all rows are one group."""
        if by is None:
            return cls(np.zeros(table.shape[0], dtype=np.intp), None)
        keys = [tidied(key).reset_index(drop=True) for key in _keys(by, table)]
        grouped = keys[0].groupby(keys, dropna=False, observed=True)
        return cls(grouped.ngroup().to_numpy(), grouped.size().index)

    def take(self, rows: np.ndarray) -> Self:
        """Return the groups of some of the rows."""
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return type(self)(codes, None if self.labels is None else self.labels[used])

    def sums(self, size: int, compute: Callable[[np.ndarray], np.ndarray]) -> Iterator[np.ndarray]:
        """Add up what is computed for `size` rows at a time, and yield the groups as they end.

        So neither all the rows' nor all the groups' draws are ever held.
        """
        order, carried = np.argsort(self.codes, kind="stable"), 0
        codes = np.append(self.codes[order], -1)
        for part in chunks(len(order), size):
            own, end = self.codes[order[part]], min(part.stop, len(order))
            sums = np.add.reduceat(compute(order[part]), np.flatnonzero(np.diff(own, prepend=-1)))
            sums[0] += carried
            goes_on = int(codes[end] == own[-1])
            carried = sums[-1] if goes_on else 0
            yield sums[: len(sums) - goes_on]


def summarise(estimates: np.ndarray, draws: np.ndarray, coverage: float, method: Any) -> np.ndarray:
    """Return (group, outcome, 3) estimates, and intervals of (group, outcome, draw) draws."""
    ends = np.quantile(draws, [(1 - coverage) / 2, (1 + coverage) / 2], axis=2, method=method)
    return np.stack([estimates, *ends], axis=2)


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
