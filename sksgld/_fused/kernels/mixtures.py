"""The tails and quantiles of each row's mixture of many normals. Here lanes are points of y."""

import math

import numpy as np

from sksgld._fused.kernels.compiling import Matrix, PackedMatrix, Stack, entry, inline
from sksgld._fused.kernels.functions import density, mills
from sksgld._fused.kernels.vectors import LANES, Vector, any_lane, load, log, store, vector, where

_MAX_ITERATIONS = 60


@inline
def _tail(normals: Matrix, sign: Vector, x: Vector) -> tuple[Vector, Vector]:
    """Return P(sign * Y > x) and the density there, for (share, loc, 1 / scale) rows."""
    tail, height = 0, 0
    for k in range(normals.shape[1]):
        z = (x - sign * normals[1, k]) * normals[2, k]
        peak = density(z) * normals[0, k]
        beyond = peak * mills(abs(z))
        tail += where(z > 0, beyond, normals[0, k] - beyond)
        height += peak * normals[2, k]
    return tail, height


@entry
def cdf(normals: Stack, points: PackedMatrix) -> None:
    """Replace the (row, point) values of y by P(Y ≤ y)."""
    for row in range(len(points)):
        for j in range(0, points.shape[1], LANES):
            y = load(points, row, j)
            store(points, row, j, _tail(normals[row], vector(-1), -y)[0])


@entry
def quantiles(
    normals: Stack, levels: PackedMatrix, tolerance: np.float32, out: PackedMatrix
) -> None:
    """Write (row, level) quantiles, by Newton's method on the log of the tail, within a bracket.

    The rows of `levels` are the sign of the nearer tail, its probability, and its normal score.
    """
    for row in range(len(out)):
        own = normals[row]
        for j in range(0, out.shape[1], LANES):
            sign, wanted = load(levels, 0, j), load(levels, 1, j)
            low, high, x = vector(math.inf), vector(-math.inf), vector(0)
            for k in range(own.shape[1]):
                end = sign * own[1, k] + load(levels, 2, j) * (1 / own[2, k])
                low, high, x = min(end, low), max(end, high), x + end * own[0, k]
            for _ in range(_MAX_ITERATIONS):
                tail, height = _tail(own, sign, x)
                excess = log(tail / wanted)
                if not any_lane(abs(excess) > tolerance):
                    break
                low, high = where(excess > 0, x, low), where(excess > 0, high, x)
                newton, middle = x + excess * tail / height, (low + high) * 0.5
                following = where(abs(newton - middle) < high - middle, newton, middle)
                x = where(abs(excess) > tolerance, following, x)
            store(out, row, j, sign * x)
