"""How far a value at the end of a column is to be believed, given the tail before it."""

import numpy as np

from sksgld._config.tuning import Tuning

# A tail is the outer quarter of one side, within these sizes. Values near the median are no part of
# it: their logarithms are far apart, and would make any tail look long.
_TAIL_SHARE, _MIN_TAIL_ROWS, _MAX_TAIL_ROWS = 0.25, 5, 30
_MAX_OUTLIERS = 25  # On each side.
# The tail of a bounded target is taken to be as long as a normal's, or any gap would stand out.
_MIN_TAIL_INDEX = 0.2


def _surprise(distances: np.ndarray) -> np.ndarray:
    """Return, in nats, how unlikely the widest gap before each of the falling `distances` is.

    The logarithms of the distances before the gap give the index of a Pareto tail (Hill 1975),
    under which the gap has an F distribution. So a tail that is long anyway surprises nobody.
    Each further value beyond the gap takes a nat off, since many are no accident.
    """
    size = int(np.clip(_TAIL_SHARE * len(distances), _MIN_TAIL_ROWS, _MAX_TAIL_ROWS))
    logs, found = np.log(distances[: _MAX_OUTLIERS + size + 1]), np.zeros(len(distances))
    for count in range(1, min(_MAX_OUTLIERS, len(logs) - _MIN_TAIL_ROWS - 1) + 1):
        tail = logs[count : count + size + 1]
        index, n = max(np.mean(tail[:-1] - tail[-1]), _MIN_TAIL_INDEX), len(tail) - 1
        nats = n * np.log1p((logs[count - 1] - tail[0]) / (n * index)) - (count - 1)
        found[:count] = np.maximum(found[:count], nats)
    return found


def belief_in(values: np.ndarray, tuning: Tuning) -> np.ndarray:
    """Return how far each value is to be believed, from 1 to 0, by the other values alone."""
    gaps, belief = values / 2 - np.median(values / 2), np.ones(len(values))
    for distances in (gaps, -gaps):
        order = np.argsort(-distances, kind="stable")[: np.count_nonzero(distances > 0)]
        belief[order] = np.interp(_surprise(distances[order]), tuning.outlier_nats, (1, 0))
    return belief
