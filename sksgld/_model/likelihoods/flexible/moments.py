"""The mean and the variance of y, for a normal on a warped scale."""

import numpy as np

from sksgld._kernels.constants import REACH, RULE, TERMS
from sksgld._model.likelihoods.flexible.warp import Tail, Warp, WarpedSupport
from sksgld._model.likelihoods.normal_cells import (
    clipped_moments,
    density,
    rounded_moments,
    upper_tail,
)
from sksgld._model.likelihoods.support import SIGNS, Pair
from sksgld._utils.arrays import quietly

# Wide noise meets a limit within a small part of the range.
_FINE_RULE = [
    (a + b * node, b * weight) for a, b in ((0, 0.1), (0.1, 0.9)) for node, weight in RULE
]


def _curved(
    loc: np.ndarray, scale: np.ndarray, warp: Warp, ends: Pair, origin: float, step: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the moments of y clipped to `ends`, which lie within the knees.

    From the middle outwards, P(y is further out) is summed over the nearest points of any lattice,
    and integrated beyond them, with the first term of the Euler-Maclaurin series.
    """
    center = warp.inverse(loc).clip(*ends)
    if step:
        center = ((center - origin) / step).round() * step + origin
    first, second = np.zeros_like(loc), np.zeros_like(loc)
    for sign, end in zip(SIGNS, ends, strict=True):

        def score(distance: np.ndarray | float, sign: int = sign) -> np.ndarray:
            return (warp.bend(center + sign * distance) - loc) * sign / scale

        room = (sign * (end - center)).clip(0)
        start = room.clip(max=TERMS * step)
        near, far = score(start), score(room)
        if step:
            for distance in (np.arange(TERMS) + 0.5) * step:
                reached = upper_tail(score(distance)) * (room > distance)
                first += sign * step * reached
                second += 2 * distance * step * reached
            for distance, z, factor in ((start, near, step / 24), (room, far, -step / 24)):
                slope = warp.slope(center + sign * distance)
                mass = (density(z) * slope * step / scale).clip(max=1)
                first -= sign * factor * mass
                second += 2 * factor * (step * upper_tail(z) - distance * mass)
        last = near.clip(0) + REACH + 2 * scale / warp.unit
        length = (np.minimum(far, last) - near).clip(0)
        for node, weight in RULE:
            z = near + node * length
            u = ((loc + sign * scale * z) / warp.unit).clip(-700, 700)
            term = sign * weight * upper_tail(z) * np.cosh(u) * length * scale
            first += term
            second += 2 * term * (np.sinh(u) * warp.unit - center)
    return center + first, (second - first**2).clip(0)


def _add_tail(
    loc: np.ndarray, scale: np.ndarray, tail: Tail, mean: np.ndarray, variance: np.ndarray
) -> None:
    """Turn the moments of a y that stops at a knee into those of one that goes on, in place."""
    edge = tail.sign * (tail.start - loc) / scale
    chosen = edge < REACH
    edge, scale = edge[chosen], scale[chosen]
    # Measured from its typical size, the excess keeps its digits however far out it is.
    typical, inside = tail.excess((-edge * scale).clip(0)), upper_tail(-edge)
    first, second = -typical * inside, typical**2 * inside
    middle = edge.clip(0)
    for near, length in ((middle, REACH), (edge.clip(-REACH), (-edge).clip(0, REACH))):
        for node, weight in _FINE_RULE:
            z = near + length * node
            gap = tail.excess((z - edge) * scale) - typical
            term = weight * density(z) * length * gap
            first += term
            second += term * gap
    shift = tail.sign * (typical + first)
    variance[chosen] += second - first**2 + 2 * (tail.knee - mean[chosen]) * shift
    mean[chosen] += shift


@quietly
def warped_moments(
    loc: np.ndarray, scale: np.ndarray, support: WarpedSupport, ends: Pair
) -> tuple[np.ndarray, np.ndarray]:
    """Return the moments of a normal that is unwarped, rounded to any lattice and clipped."""
    warp, step, origin = support.warp, support.step, support.origin
    inner = max(ends[0], warp.knees[0]), min(ends[1], warp.knees[1])
    if warp.curved:
        mean, variance = _curved(loc, scale, warp, inner, origin, step)
    elif step:
        low, high = np.round((np.array(inner) - origin) / step).tolist()
        mean, variance = rounded_moments((loc - origin) / step, scale / step, low, high)
        mean, variance = mean * step + origin, variance * step**2
    else:
        mean, variance = clipped_moments(loc, scale, *inner)
    for tail in warp.tails:
        if tail.sign * (ends[tail.sign > 0] - tail.knee) > 0:
            _add_tail(loc, scale, tail, mean, variance)
    return mean, variance.clip(0)
