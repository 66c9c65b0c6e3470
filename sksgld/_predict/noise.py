"""The random numbers behind samples of y."""

import numpy as np
from scipy.special import ndtr, ndtri

from sksgld._table.rows import scramble

_EDGE = 2.0**-53


def uniforms(keys: np.ndarray, salts: np.ndarray, correlation: np.ndarray | None) -> np.ndarray:
    """Return (row, target, sample) uniform numbers, from rows' `keys` and (target, sample) `salts`.

    A row's numbers follow from its key, and not from its place. So the parts of a table get
    independent noise under one seed. The targets' normal scores have the `correlation`.
    """
    bits = scramble(scramble(keys)[:, None, None] + salts) >> np.uint64(12)
    levels = (2 * bits + 1) * _EDGE
    if correlation is None:
        return levels
    return ndtr(np.linalg.cholesky(correlation) @ ndtri(levels)).clip(_EDGE, 1 - _EDGE)
