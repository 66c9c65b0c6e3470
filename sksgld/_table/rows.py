"""Distinct rows in a canonical order, so that a fit depends on the data and not on its listing.

A weight of 2 then gives exactly the fit of a repeated row, and shuffling the rows changes nothing.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from sksgld._utils.arrays import chunk_size, chunks, numpy_readable

_MAX_NAMED = 10


def check_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Return one finite, non-negative float64 weight for each row."""
    if sample_weight is None or np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, 1.0 if sample_weight is None else sample_weight)
    weights = check_array(
        numpy_readable(sample_weight), ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight must have the shape ({n_rows},); got {weights.shape}.")
    if (weights < 0).any():
        raise ValueError(f"sample_weight must not be negative; got {weights.min()}.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero. At least one must be positive.")
    return weights


def name_rows(positions: np.ndarray) -> str:
    """Return words for a message, such as "positions 3, 7"."""
    count, named = len(positions), ", ".join(map(str, np.sort(positions)[:_MAX_NAMED]))
    more = f" and {count - _MAX_NAMED} more" * (count > _MAX_NAMED)
    return f"position{'s' * (count > 1)} {named}{more}"


def dense(X: Any) -> np.ndarray:
    """Return a float64 copy in C order."""
    return np.array(X.toarray() if sparse.issparse(X) else X, dtype=np.float64, order="C")


def _pieces(X: Any, rows: np.ndarray) -> Iterator[Any]:
    if sparse.issparse(X):
        return (X[rows[part]] for part in chunks(len(rows), chunk_size(X.nnz / X.shape[0])))
    return (dense(X[rows[part]]) for part in chunks(len(rows), chunk_size(X.shape[1])))


def column_ranges(X: Any, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each column's least and greatest value (NaN if it has none) and whether any is NaN."""
    low, high = np.full((2, X.shape[1]), np.nan)
    missing = np.zeros(X.shape[1], dtype=bool)
    for piece in _pieces(X, rows):
        if sparse.issparse(piece):
            np.fmin.at(low, piece.indices, piece.data)
            np.fmax.at(high, piece.indices, piece.data)
            zero = np.where(np.bincount(piece.indices, None, len(low)) < piece.shape[0], 0, np.nan)
            low, high = np.fmin(low, zero), np.fmax(high, zero)
            missing[piece.indices[np.isnan(piece.data)]] = True
        else:
            low, high = np.fmin(low, np.fmin.reduce(piece)), np.fmax(high, np.fmax.reduce(piece))
            missing |= np.isnan(piece).any(0)
    return low, high, missing


def scramble(words: np.ndarray) -> np.ndarray:
    """Mix 64-bit words one to one, keeping 0 at 0."""
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        words = (words ^ (words >> np.uint64(31))) * np.uint64(factor)
    return words ^ (words >> np.uint64(31))


def row_hashes(X: Any, rows: np.ndarray, salt: int = 0) -> np.ndarray:
    """Hash each row to 64 bits. Zeros add nothing, so sparse and dense rows agree."""
    factors = scramble(np.arange(1, X.shape[1] + 1, dtype=np.uint64) + np.uint64(salt)) | 1

    def cells(values: np.ndarray, factors: np.ndarray) -> np.ndarray:
        bits = np.where(np.isnan(values), np.inf, values + 0.0).view(np.uint64)
        return scramble(scramble(bits) * factors)

    hashes = []
    for piece in _pieces(X, rows):
        if sparse.issparse(piece):
            totals = np.cumsum(np.insert(cells(piece.data, factors[piece.indices]), 0, 0))
            hashes.append(np.diff(totals[piece.indptr]))
        else:
            hashes.append(cells(piece, factors).sum(1))
    return np.concatenate(hashes)


def told_apart(hashes: np.ndarray) -> np.ndarray:
    """Change each hash that repeats an earlier one, by how many of those there are."""
    earlier = pd.Series(hashes).groupby(hashes, sort=False).cumcount().to_numpy(np.uint64)
    return np.where(earlier, scramble(hashes + scramble(earlier)), hashes)


def _projections(X: Any, rows: np.ndarray, salt: int) -> np.ndarray:
    """Project rows on a fixed direction, in an order that a change of units keeps."""
    low, high, _ = column_ranges(X, rows)
    low, span = np.nan_to_num(low / 2), np.nan_to_num(high / 2 - low / 2)
    span[span == 0] = np.inf
    direction = np.sin(np.arange(1, X.shape[1] + 1) + salt)
    keys = []
    for piece in _pieces(X, rows):
        if sparse.issparse(piece):
            cells = piece.data / 2 / span[piece.indices]
            piece.data = np.where(np.isnan(cells), (low / span)[piece.indices] - 1, cells)
            keys.append(piece @ direction)
        else:
            keys.append(np.nan_to_num((piece / 2 - low) / span, nan=-1) @ direction)
    return np.concatenate(keys)


def distinct_rows(
    X: Any, targets: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Return the distinct rows' numbers, total weights and times listed, and a hash of them all."""
    present, salt = np.flatnonzero(weights), X.shape[1]
    hashes = row_hashes(X, present) + row_hashes(targets, present, salt)
    hashes, first, group = np.unique(hashes, return_index=True, return_inverse=True)
    rows, totals = present[first], np.bincount(group, weights[present])
    order = np.argsort(_projections(X, rows, 0) + _projections(targets, rows, salt), kind="stable")
    fingerprint = int(scramble(hashes ^ totals.view(np.uint64)).sum() >> np.uint64(1))
    return rows[order], totals[order], np.bincount(group)[order], fingerprint
