"""Rows that take each column's cell from one of several rows of a user's tables."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from sksgld._questions.columns import column_of
from sksgld._questions.outcomes import Outcomes, outcomes_of
from sksgld._questions.wrappers import unwrap
from sksgld._table.frames import joined_tags
from sksgld._table.rows import dense


class Mixer(NamedTuple):
    """Some rows of the background, and after them some rows of X."""

    #: (row, column): numbers that are equal where the cells are.
    codes: np.ndarray
    #: Maps the (new row, column) numbers of the rows that give each cell to what is predicted.
    outcomes: Callable[[np.ndarray], Outcomes]


def cell_mixer(model: BaseEstimator, like: Outcomes, parts: list[Any]) -> Mixer:
    """Mix the cells that the estimator has read, so that no table is read again."""
    inner, encoder = unwrap(model)[0], like.predictor.encoder
    cells, sources = np.vstack(list(map(dense, parts))), np.arange(encoder.n_cells)
    for words in encoder.words:
        sources[words.columns] = words.source

    def outcomes(givers: np.ndarray) -> Outcomes:
        mixed = np.take_along_axis(cells, givers[:, sources], axis=0)
        return replace(like, predictor=inner._predictor_of(mixed))

    return Mixer(np.nan_to_num(encoder.raw(cells), nan=np.inf), outcomes)


def table_mixer(model: BaseEstimator, parts: list[Any]) -> Mixer:
    """Mix what `read_table` gave, for a pipeline to transform."""
    frame, thin = isinstance(parts[0], nw.DataFrame), sparse.issparse(parts[-1])
    arrays = (dense(part) if sparse.issparse(part) else part for part in parts)
    table: Any = nw.concat(parts) if frame else np.vstack(list(arrays))
    columns = [column_of(table, j).astype(object).map(joined_tags) for j in range(table.shape[1])]

    def outcomes(givers: np.ndarray) -> Outcomes:
        if frame:
            own = {name: table[:, j][givers[:, j]] for j, name in enumerate(table.columns)}
            mixed = nw.from_dict(own, backend=table.implementation).to_native()
        else:
            mixed = np.take_along_axis(table, givers, axis=0)
        return outcomes_of(model, sparse.csr_array(mixed) if thin else mixed, changed=True)

    return Mixer(np.transpose([column.factorize()[0] for column in columns]), outcomes)
