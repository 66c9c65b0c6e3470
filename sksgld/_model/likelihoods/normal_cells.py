"""The normal distribution once it is clipped to a range, or rounded to whole numbers."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from sksgld._kernels.constants import MIDPOINT_TERMS, ORDERS, TERMS

LOG_ROOT_TAU = math.log(2 * math.pi) / 2
LOG2_E = math.log2(math.e)
_FAR = 30.0  # In float64, erfc underflows beyond 37 standard deviations.


def upper_tail(z: Tensor) -> Tensor:
    """Return P(Z > z)."""
    return (z * math.sqrt(0.5)).erfc_().mul_(0.5)


def density(z: Tensor) -> Tensor:
    """Return the standard normal density."""
    return z.square().mul_(-LOG2_E / 2).sub_(LOG_ROOT_TAU * LOG2_E).exp2_()


class Cell(NamedTuple):
    """The standard normal's probability of a cell, held so that it never underflows.

    The cell is mirrored by `sign` to lie from `near` to `far`, mostly above zero, and is moved
    `excess` towards zero.
    """

    near: Tensor
    far: Tensor
    sign: Tensor
    excess: Tensor
    probability: Tensor

    @classmethod
    def around(cls, z: Tensor, below: Tensor, above: Tensor) -> "Cell":
        """Return the cell from z - below to z + above, for float64 tensors."""
        upwards, downwards = z - below, -z - above
        edge = torch.maximum(upwards, downwards)
        near = edge.clamp(-_FAR, _FAR)
        excess = (edge - near).clamp_min_(0)
        far = (edge - excess).add_(below + above).clamp_max_(2 * _FAR)
        probability = upper_tail(near).sub_(upper_tail(far)).clamp_min_(1e-300)
        return cls(near, far, (upwards - downwards).sign_(), excess, probability)

    def log_probability(self) -> Tensor:
        """Return the logarithm for the cell where it was."""
        return self.probability.log().addcmul_(self.excess, self.excess / 2 + _FAR, value=-1)

    def moments(self) -> tuple[Tensor, Tensor]:
        """Return E[Z] and E[Z²] - 1 within the cell."""
        at_near, at_far = (density(edge).div_(self.probability) for edge in (self.near, self.far))
        first = (at_near - at_far).add_(self.excess).mul_(self.sign)
        second = at_near.mul_(self.near).addcmul_(at_far, self.far, value=-1)
        return first, second.addcmul_(self.excess, self.excess + 2 * _FAR)


def _overshoot(gap: Tensor, scale: Tensor, *, whole: bool) -> tuple[Tensor, Tensor]:
    """Return the mean of X and of X², for X = max(0, scale * Z - gap), rounded if `whole`."""
    z = (gap / scale).clamp_max(2 * _FAR)
    tail, height = upper_tail(z), density(z)
    first = scale * (height - z * tail)
    second = scale.square() * tail - gap * first
    if not whole:
        return first, second
    # Midpoint sums of S(x) = P(X > x) and of 2x S(x). The derivatives of S are Hermite functions:
    # the n-th is (-1)ⁿ hermite[n] / scaleⁿ.
    hermite = [tail, height]
    for n in range(1, ORDERS[-1] - 1):
        hermite.append(z * hermite[n] - (n - 1) * hermite[n - 1])
    inverse, power = scale.reciprocal(), torch.ones_like(scale)
    for order, term in zip(ORDERS, MIDPOINT_TERMS, strict=True):
        second.addcmul_(power, hermite[order - 2], value=2 * (order - 1) * term)
        first.addcmul_(power.mul_(inverse), hermite[order - 1], value=-term)
        power.mul_(inverse)
    return first, second


def clipped_moments(
    loc: Tensor, scale: Tensor, low: float, high: float, *, whole: bool = False
) -> tuple[Tensor, Tensor]:
    """Return the mean and the variance of a normal clipped to a range.

    With `whole` it is rounded as well, and the scale must be at least 1.
    """
    # Around the nearest point of the range, every term is small where the result is.
    center = loc.clamp(low, high)
    inside = center == loc
    first = torch.zeros_like(loc)
    second = (scale.square() + (1 / 12 if whole else 0)) * inside
    for end, sign in ((low, -1), (high, 1)):
        if math.isfinite(end):
            gap = sign * (end - loc)
            beyond, squared = _overshoot(gap.abs(), scale, whole=whole)
            turn = torch.where(gap >= 0, -1, 1)
            first -= sign * beyond
            second += turn * squared - 2 * (end - center).abs() * beyond
    return center + first, (second - first.square()).clamp_min(0)


def rounded_moments(loc: Tensor, scale: Tensor, low: float, high: float) -> tuple[Tensor, Tensor]:
    """Return the mean and the variance of a normal that is rounded and clipped to a range."""
    mean, variance, wide = torch.empty_like(loc), torch.empty_like(loc), scale >= 1
    mean[wide], variance[wide] = clipped_moments(loc[wide], scale[wide], low, high, whole=True)
    loc, scale = loc[~wide], scale[~wide]
    center = loc.round().clamp(low, high)
    first, second = torch.zeros_like(loc), torch.zeros_like(loc)
    for sign, room in ((-1, center - low), (1, high - center)):
        gap = sign * (center - loc)
        for steps in range(1, int(min(TERMS, high - low)) + 1):
            reached = upper_tail((gap + (steps - 0.5)).div_(scale)).mul_(room >= steps)
            first.add_(reached, alpha=sign)
            second.add_(reached, alpha=2 * steps - 1)
    mean[~wide], variance[~wide] = center + first, (second - first.square()).clamp_min(0)
    return mean, variance
