"""What a blank cell means: missing at random, and an effect of its own as blanks add up."""

import numpy as np

from sksgld._table.columns.base import Sample

_STD_SIZE = (1 - 2 / np.pi) ** 0.5  # That of a normal score's absolute value.


def own_effects(blanks: np.ndarray, sample: Sample) -> np.ndarray:
    """Return the size, from 0 to 1, of the input that marks each column's (row, column) `blanks`.

    It grows with their number, since a few would be memorised. It grows too where y in those rows
    lies elsewhere than in the others, or spreads otherwise.
    """
    counts, scores, tuning = blanks.sum(0), sample.scores, sample.tuning
    total = counts * sample.n_rows / len(blanks)
    by_number = np.interp(np.log(np.maximum(total, 1)), np.log(tuning.blank_rows), (0, 1))
    traits = np.hstack([scores, np.abs(scores) / _STD_SIZE])
    chance = np.sqrt(np.maximum(counts * (1 - counts / len(blanks)), 1))
    shifts = np.abs((traits - traits.mean(0)).T @ blanks).max(0) / chance
    return np.maximum(by_number, np.interp(shifts, tuning.blank_scores, (0, 1)))


def imputed_share(effect: np.ndarray | float) -> np.ndarray:
    """Return the factor on the imputations of a blank that has such an own `effect`."""
    return 1 - np.square(effect)
