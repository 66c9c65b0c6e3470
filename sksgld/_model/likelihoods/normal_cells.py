"""The normal distribution once it is clipped to a range, or rounded to whole numbers."""

import math
from typing import NamedTuple

import numpy as np

from sksgld._kernels.constants import MIDPOINT_TERMS, ORDERS, TERMS
from sksgld._utils.arrays import quietly
from sksgld._utils.late import Array, libraries_of

LOG_ROOT_TAU = math.log(2 * math.pi) / 2
LOG2_E = math.log2(math.e)
_FAR = 30.0  # In float64, erfc underflows beyond 37 standard deviations.


def upper_tail(z: Array) -> Array:
    """Return P(Z > z)."""
    return libraries_of(z)[1].erfc(z * math.sqrt(0.5)) * 0.5


def density(z: Array) -> Array:
    """Return the standard normal density."""
    return libraries_of(z)[0].exp2(z * z * (-LOG2_E / 2) - LOG_ROOT_TAU * LOG2_E)


class Cell(NamedTuple):
    """The standard normal's probability of a cell, held so that it never underflows.

    The cell is mirrored by `sign` to lie from `near` to `far`, mostly above zero, and is moved
    `excess` towards zero.
    """

    near: Array
    far: Array
    sign: Array
    excess: Array
    probability: Array

    @classmethod
    def around(cls, z: Array, below: Array, above: Array) -> "Cell":
        """Return the cell from z - below to z + above, in float64."""
        (xp, _), upwards, downwards = libraries_of(z), z - below, -z - above
        edge = xp.maximum(upwards, downwards)
        near = edge.clip(-_FAR, _FAR)
        excess = (edge - near).clip(0)
        far = (edge - excess + (below + above)).clip(max=2 * _FAR)
        probability = (upper_tail(near) - upper_tail(far)).clip(1e-300)
        return cls(near, far, xp.sign(upwards - downwards), excess, probability)

    def log_probability(self) -> Array:
        """Return the logarithm for the cell where it was."""
        return libraries_of(self.near)[0].log(self.probability) - self.excess * (
            self.excess / 2 + _FAR
        )

    def moments(self) -> tuple[Array, Array]:
        """Return E[Z] and E[Z²] - 1 within the cell."""
        at_near, at_far = (density(edge).div_(self.probability) for edge in (self.near, self.far))
        first = (at_near - at_far).add_(self.excess).mul_(self.sign)
        second = at_near.mul_(self.near).addcmul_(at_far, self.far, value=-1)
        return first, second.addcmul_(self.excess, self.excess + 2 * _FAR)


def _overshoot(gap: np.ndarray, scale: np.ndarray, *, whole: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of X and of X², for X = max(0, scale * Z - gap), rounded if `whole`."""
    z = (gap / scale).clip(max=2 * _FAR)
    tail, height = upper_tail(z), density(z)
    first = scale * (height - z * tail)
    second = scale**2 * tail - gap * first
    if not whole:
        return first, second
    # Midpoint sums of S(x) = P(X > x) and of 2x S(x). The derivatives of S are Hermite functions:
    # the n-th is (-1)ⁿ hermite[n] / scaleⁿ.
    hermite = [tail, height]
    for n in range(1, ORDERS[-1] - 1):
        hermite.append(z * hermite[n] - (n - 1) * hermite[n - 1])
    inverse, power = 1 / scale, np.ones_like(scale)
    for order, term in zip(ORDERS, MIDPOINT_TERMS, strict=True):
        second += 2 * (order - 1) * term * power * hermite[order - 2]
        first -= term * power * inverse * hermite[order - 1]
        power = power * inverse**2
    return first, second


@quietly
def clipped_moments(
    loc: np.ndarray, scale: np.ndarray, low: float, high: float, *, whole: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the variance of a normal clipped to a range.

    With `whole` it is rounded as well, and the scale must be at least 1.
    """
    # Around the nearest point of the range, every term is small where the result is.
    center = loc.clip(low, high)
    inside = center == loc
    first = np.zeros_like(loc)
    second = (scale**2 + (1 / 12 if whole else 0)) * inside
    for end, sign in ((low, -1), (high, 1)):
        if math.isfinite(end):
            gap = sign * (end - loc)
            beyond, squared = _overshoot(np.abs(gap), scale, whole=whole)
            turn = np.where(gap >= 0, -1, 1)
            first -= sign * beyond
            second += turn * squared - 2 * np.abs(end - center) * beyond
    return center + first, (second - first**2).clip(0)


@quietly
def rounded_moments(
    loc: np.ndarray, scale: np.ndarray, low: float, high: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the variance of a normal that is rounded and clipped to a range."""
    mean, variance, wide = np.empty_like(loc), np.empty_like(loc), scale >= 1
    mean[wide], variance[wide] = clipped_moments(loc[wide], scale[wide], low, high, whole=True)
    loc, scale = loc[~wide], scale[~wide]
    center = loc.round().clip(low, high)
    first, second = np.zeros_like(loc), np.zeros_like(loc)
    for sign, room in ((-1, center - low), (1, high - center)):
        gap = sign * (center - loc)
        for steps in range(1, int(min(TERMS, high - low)) + 1):
            reached = upper_tail((gap + (steps - 0.5)) / scale) * (room >= steps)
            first += sign * reached
            second += (2 * steps - 1) * reached
    mean[~wide], variance[~wide] = center + first, (second - first**2).clip(0)
    return mean, variance
