"""exp, log and the normal distribution for vectors, to about the precision of float32."""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from sksgld._kernels.compiling import inline
from sksgld._kernels.vectors import Vector, bits_as_number, nearest_whole, shifted_bits

_LN_2, _LOG2_E, ROOT_TAU = math.log(2), math.log2(math.e), math.sqrt(2 * math.pi)
# Adding this rounds to a whole number, and leaves it in the lowest bits as a biased exponent.
_ROUNDER = 1.5 * 2**23 + 127
_GREATEST_POWER = (
    80  # Of 2 or 1/2: short of infinity, and well short of the slow subnormal numbers.
)
_MILLS_UNIT = 3.0


def _interpolant(
    function: Callable[[np.ndarray], np.ndarray], degree: int, low: float, high: float
) -> tuple[float, ...]:
    """Return the coefficients of a nearly best polynomial, the highest power's first."""
    series = Chebyshev.interpolate(function, degree, (low, high))
    return tuple(series.convert(kind=Polynomial).coef[::-1].tolist())


_EXP2 = (*_interpolant(lambda x: np.expm1(x * _LN_2) / x, 5, -0.5, 0.5), 1.0)
_MILLS = _interpolant(
    lambda t: erfcx(_MILLS_UNIT * (1 / t - 1) / math.sqrt(2)) * ROOT_TAU / 2 / t, 10, 0, 1
)


@inline
def _polynomial(x: Vector, coefficients: tuple[float, ...]) -> Vector:
    total = coefficients[0] * x + coefficients[1]
    for coefficient in coefficients[2:]:
        total = total * x + coefficient
    return total


@inline
def _split(power: Vector) -> tuple[Vector, Vector]:
    """Return 2ⁿ for the whole n that is nearest to the `power`, and what is left of that."""
    power = min(max(power, -_GREATEST_POWER), _GREATEST_POWER)
    rounded = power + _ROUNDER
    return shifted_bits(rounded), power - (rounded - _ROUNDER)


@inline
def exp(x: Vector) -> Vector:
    """Return eˣ, held between about 1e-24 and 1e24."""
    whole, rest = _split(x * _LOG2_E)
    return _polynomial(rest, _EXP2) * whole


@inline
def log(x: Vector) -> Vector:
    """Return the logarithm of a positive x, by the series of atanh once its power of 2 is out."""
    power = nearest_whole(bits_as_number(x) * 2.0**-23 - 127)
    rest = x * shifted_bits(_ROUNDER - power)
    ratio = (rest - 1) / (rest + 1)
    return power * _LN_2 + ratio * _polynomial(ratio * ratio, (2 / 9, 2 / 7, 2 / 5, 2 / 3, 2.0))


@inline
def sigmoid(x: Vector) -> Vector:
    """Return 1 / (1 + e⁻ˣ). The [3/3] Padé approximant of the power shares its one division."""
    whole, rest = _split(x * -_LOG2_E)
    even = rest * rest * (_LN_2**2 / 10) + 1
    odd = rest * rest * (_LN_2**3 / 120) + _LN_2 / 2
    denominator = even - rest * odd
    return denominator / (denominator + (even + rest * odd) * whole)


@inline
def density(z: Vector) -> Vector:
    """Return the standard normal density."""
    return exp(z * z * -0.5) * (1 / ROOT_TAU)


@inline
def mills(z: Vector) -> Vector:
    """Return P(Z > z) over the density at z, for z ≥ 0. It neither underflows nor loses digits."""
    t = _MILLS_UNIT / (_MILLS_UNIT + z)
    return t * _polynomial(t, _MILLS)
