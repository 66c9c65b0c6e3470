"""The mean and the variance of y, for a normal on a warped scale."""

import numpy as np
import torch
from torch import Tensor

from sksgld._kernels.constants import REACH, RULE, TERMS
from sksgld._model.likelihoods.flexible.warp import Tail, Warp, WarpedSupport
from sksgld._model.likelihoods.normal_cells import (
    clipped_moments,
    density,
    rounded_moments,
    upper_tail,
)
from sksgld._model.likelihoods.support import SIGNS, Pair


def _curved(
    loc: Tensor, scale: Tensor, warp: Warp, ends: Pair, origin: float, step: float
) -> tuple[Tensor, Tensor]:
    """Return the moments of y clipped to `ends`, which lie within the knees.

    From the middle outwards, P(y is further out) is summed over the nearest points of any lattice,
    and integrated beyond them, with the first term of the Euler-Maclaurin series.
    """
    center = warp.inverse(loc).clamp_(*ends)
    if step:
        center = ((center - origin) / step).round_().mul_(step).add_(origin)
    first, second = torch.zeros_like(loc), torch.zeros_like(loc)
    for sign, end in zip(SIGNS, ends, strict=True):

        def score(distance: Tensor | float, sign: int = sign) -> Tensor:
            return (warp.bend(center + sign * distance) - loc).mul_(sign).div_(scale)

        room = (sign * (end - center)).clamp_min_(0)
        start = room.clamp_max(TERMS * step)
        near, far = score(start), score(room)
        if step:
            for distance in (np.arange(TERMS) + 0.5) * step:
                reached = upper_tail(score(distance)).mul_(room > distance)
                first.add_(reached, alpha=sign * step)
                second.add_(reached, alpha=2 * distance * step)
            for distance, z, factor in ((start, near, step / 24), (room, far, -step / 24)):
                mass = (density(z) * warp.slope(center + sign * distance) * step / scale).clamp_max(
                    1
                )
                first.sub_(mass, alpha=sign * factor)
                second.add_(step * upper_tail(z) - distance * mass, alpha=2 * factor)
        last = near.clamp_min(0) + REACH + 2 * scale / warp.unit
        length = (torch.minimum(far, last) - near).clamp_min_(0)
        for node, weight in RULE:
            z = torch.add(near, length, alpha=node)
            u = torch.addcmul(loc, scale, z, value=sign).div_(warp.unit).clamp_(-700, 700)
            term = upper_tail(z).mul_(u.cosh()).mul_(length).mul_(scale)
            first.add_(term, alpha=sign * weight)
            second.addcmul_(term, u.sinh_().mul_(warp.unit).sub_(center), value=2 * sign * weight)
    return center + first, (second - first.square()).clamp_min_(0)


def _add_tail(loc: Tensor, scale: Tensor, tail: Tail, mean: Tensor, variance: Tensor) -> None:
    """Turn the moments of a y that stops at a knee into those of one that goes on, in place."""
    edge = tail.sign * (tail.start - loc) / scale
    chosen = edge < REACH
    edge, scale = edge[chosen], scale[chosen]
    # Measured from its typical size, the excess keeps its digits however far out it is.
    typical, inside = tail.excess((-edge * scale).clamp_min(0)), upper_tail(-edge)
    first, second = -typical * inside, typical.square() * inside
    middle = edge.clamp_min(0)
    for near, length in ((middle, REACH), (edge.clamp_min(-REACH), (-edge).clamp(0, REACH))):
        for node, weight in RULE:
            z = near + length * node
            gap = tail.excess((z - edge).mul_(scale)).sub_(typical)
            term = density(z).mul_(length).mul_(gap)
            first.add_(term, alpha=weight)
            second.addcmul_(term, gap, value=weight)
    shift = tail.sign * (typical + first)
    variance[chosen] += second - first.square() + 2 * (tail.knee - mean[chosen]) * shift
    mean[chosen] += shift


def warped_moments(
    loc: Tensor, scale: Tensor, support: WarpedSupport, ends: Pair
) -> tuple[Tensor, Tensor]:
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
    return mean, variance.clamp_min_(0)
