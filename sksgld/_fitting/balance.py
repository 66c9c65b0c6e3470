"""The far tail of a target on a log scale, set so that the mean prediction is y's mean.

Few rows lie in that tail, so its shape is a guess, and under an exponential it rules the mean. The
knee from which y goes on straight is moved instead, which leaves the body of each prediction alone.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.optimize import brentq

from sksgld._arrays import as_double, fill_by_chunks
from sksgld._input.training_rows import TrainingRows
from sksgld._prediction.ensemble import Ensemble
from sksgld._responses.flexible import Flexible

_ROUGH_ROWS, _ROUGH_DRAWS, _ROWS = 100_000, 2, 512
_TOLERANCE = 0.02  # Of y's mean size. The check of the mean is itself good to about half of that.
_LEAST_LEVEL, _GREATEST_FACTOR = 0.9, 1000  # The knee's range: a quantile; times the last value.


def _means(training: TrainingRows, ensemble: Ensemble, numbers: np.ndarray, j: int) -> np.ndarray:
    def piece(some: slice) -> list[np.ndarray]:
        return [ensemble.training_mixtures(training, numbers[some])[j].moments()[0]]

    return fill_by_chunks(len(numbers), ensemble.chunk_rows, piece, threaded=ensemble.threaded)[0]


def _rows_by_size(
    training: TrainingRows, ensemble: Ensemble, j: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return rows and weights for an average of the predictions. Large ones are taken oftener."""
    numbers, shares = training.sample(_ROUGH_ROWS)
    if len(numbers) <= _ROWS:
        return numbers, shares
    sizes = np.abs(_means(training, ensemble.few(_ROUGH_DRAWS), numbers, j))
    sizes += 0.1 * (shares @ sizes)  # So that no row stands for very many.
    order = np.argsort(sizes)
    totals = (shares * sizes)[order].cumsum()
    chosen = order[np.searchsorted(totals, (np.arange(_ROWS) + 0.5) / _ROWS * totals[-1])]
    return numbers[chosen], totals[-1] / _ROWS / sizes[chosen]


def _balance(
    response: Flexible, j: int, training: TrainingRows, ensemble_of: Callable[[Flexible], Ensemble]
) -> Flexible:
    support, y = response.supports[j], training.observed.values[:, j]
    sign, side = (1, 1) if y.max() >= -y.min() else (-1, 0)
    ends = (support.low, support.high)[side], support.doubted[side]
    if not support.warp.curved or any(end in support.piles for end in ends):
        return response
    numbers, shares = _rows_by_size(training, ensemble_of(response), j)
    mean, size = np.average([y, np.abs(y)], axis=1, weights=training.observed.weights)

    def with_knee(log_knee: float) -> Flexible:
        knees, supports = list(support.warp.knees), list(response.supports)
        knees[side] = support.nearest(as_double(sign * np.exp([log_knee]))).item()
        supports[j] = replace(support, warp=replace(support.warp, knees=(knees[0], knees[1])))
        return replace(response, supports=tuple(supports))

    @cache
    def excess(log_knee: float) -> float:
        found = shares @ _means(training, ensemble_of(with_knee(log_knee)), numbers, j)
        return float(sign * (found - mean) / size)

    start = math.log(abs(support.warp.knees[side]))
    if abs(excess(start)) <= _TOLERANCE:
        return response
    wanted = math.copysign(_TOLERANCE, excess(start))
    least = np.quantile(sign * y[sign * y > 0], _LEAST_LEVEL)
    halfway = (math.exp(start) + sign * support.warp.limits[side]) / 2  # To any stated end.
    most = min(_GREATEST_FACTOR * math.exp(start), halfway)
    end = math.log(least if wanted > 0 else most)
    if (excess(end) - wanted) * wanted > 0:  # No tail quite mends it.
        return with_knee(end)
    return with_knee(brentq(lambda x: excess(x) - wanted, start, end, xtol=0.05))


def balance_means(
    response: Flexible, training: TrainingRows, ensemble_of: Callable[[Flexible], Ensemble]
) -> Flexible:
    """Return the response with the knee of each warped target's long tail in its place."""
    for j in range(response.n_targets):
        response = _balance(response, j, training, ensemble_of)
    return response
