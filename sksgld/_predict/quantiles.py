"""Quantiles of a mixture over draws, by Newton's method inside a bracket.

Each row stops by its own test, so its result does not depend on the other rows.
"""

import math

import numpy as np

from sksgld._model.likelihoods.components import Components
from sksgld._utils.arrays import quietly

_MAX_ITERATIONS, _MAX_NEWTON_ITERATIONS = 200, 20


def _excess(parts: Components, x: np.ndarray, level: float) -> np.ndarray:
    """Return F(x) - level, from the tail that keeps its digits."""
    if level <= 0.5:
        return parts.cdf(x[:, None]).mean(1) - level
    return (1 - level) - parts.sf(x[:, None]).mean(1)


def _bracket(parts: Components, level: float) -> list[np.ndarray]:
    """Return `Components.bracket` within the support, closed where the quantile is on a pile."""
    support = parts.support
    ends = [support.nearest(x) for x in parts.bracket(level)]
    for pile in [] if support.step else support.piles:
        at, below = (np.full_like(ends[0], x) for x in (pile, math.nextafter(pile, -math.inf)))
        reached = np.ones_like(at, dtype=bool)
        if pile < support.high:
            reached &= _excess(parts, at, level) >= 0
        if pile > support.low:
            reached &= _excess(parts, below, level) <= 0
        ends = [np.where(reached, pile, x) for x in ends]
    return ends


@quietly
def quantile(parts: Components, level: float, tolerance: float) -> np.ndarray:
    """Return each row's least x with F(x) ≥ `level`."""
    support, step = parts.support, parts.support.step
    low, x, high = _bracket(parts, level if 0 < level < 1 else 0.5)
    if level in (0, 1):
        return np.full_like(x, support.high if level else support.low)
    result, active, going = high.copy(), np.arange(len(x)), low < high
    for iteration in range(_MAX_ITERATIONS):
        if not going.any():
            break
        if not going.all():
            active, x, low, high = (values[going] for values in (active, x, low, high))
            parts = parts.select(going)
        if step:  # `high` is known to be high enough, so only lower points are worth a test.
            x = support.nearest(x.clip(low, high - step))
        excess = _excess(parts, x, level)
        low, high = np.where(excess < 0, x + step, low), np.where(excess >= 0, x, high)
        newton = x - excess / parts.slope(x[:, None]).mean(1)
        trusted = (newton >= low - step) & (newton <= high) & (iteration < _MAX_NEWTON_ITERATIONS)
        following = np.where(trusted, newton, (low + high) / 2)
        if step:
            result[active], going = high, high - low > step / 2
        else:
            result[active] = x
            going = (np.abs(excess) > tolerance * min(level, 1 - level)) & (following != x)
        x = following
    return result
