"""The exponential and the normal distribution for vectors, to about the precision of float32."""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from sksgld._kernels.compiling import inline
from sksgld._kernels.vectors import Vector, shifted_bits

_LOG2_E, _ROOT_TAU = math.log2(math.e), math.sqrt(2 * math.pi)
# Adding this rounds to a whole number, and leaves it in the lowest bits as a biased exponent.
_ROUNDER = 1.5 * 2**23 + 127
# `exp` stops at 2 to these powers: short of infinity, and well short of the slow subnormal numbers.
_LEAST_POWER, _GREATEST_POWER = -80, 80
_MILLS_UNIT = 3.0


def _interpolant(
    function: Callable[[np.ndarray], np.ndarray], degree: int, low: float, high: float
) -> tuple[float, ...]:
    """Return the coefficients of a nearly best polynomial, the highest power's first."""
    series = Chebyshev.interpolate(function, degree, (low, high))
    return tuple(series.convert(kind=Polynomial).coef[::-1].tolist())


_EXP2 = (*_interpolant(lambda x: np.expm1(x * math.log(2)) / x, 5, -0.5, 0.5), 1.0)
_MILLS = _interpolant(
    lambda t: erfcx(_MILLS_UNIT * (1 / t - 1) / math.sqrt(2)) * _ROOT_TAU / 2 / t, 10, 0, 1
)


@inline
def _polynomial(x: Vector, coefficients: tuple[float, ...]) -> Vector:
    total = coefficients[0] * x + coefficients[1]
    for coefficient in coefficients[2:]:
        total = total * x + coefficient
    return total


@inline
def exp(x: Vector) -> Vector:
    """Return eˣ, held between about 1e-24 and 1e24."""
    power = min(max(x * _LOG2_E, _LEAST_POWER), _GREATEST_POWER)
    rounded = power + _ROUNDER
    return _polynomial(power - (rounded - _ROUNDER), _EXP2) * shifted_bits(rounded)


@inline
def sigmoid(x: Vector) -> Vector:
    """Return 1 / (1 + e⁻ˣ)."""
    return 1 / (1 + exp(-x))


@inline
def density(z: Vector) -> Vector:
    """Return the standard normal density."""
    return exp(z * z * -0.5) * (1 / _ROOT_TAU)


@inline
def mills(z: Vector) -> Vector:
    """Return P(Z > z) over the density at z, for z ≥ 0. It neither underflows nor loses digits."""
    t = _MILLS_UNIT / (_MILLS_UNIT + z)
    return t * _polynomial(t, _MILLS)
