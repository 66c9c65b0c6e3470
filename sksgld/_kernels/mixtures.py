"""The tails and quantiles of each row's mixture of normals over all draws.

Values are in units of the scaled target, from the row's f in the first draw. So a narrow mixture
keeps its digits.
"""

import math

import numpy as np

from sksgld._kernels.compiling import Matrix, PackedMatrix, Stack, entry, inner
from sksgld._kernels.flexible import NARROWING, OFFSET, SHARE, read_shape
from sksgld._kernels.functions import density, mills
from sksgld._kernels.noise import Density, noise_at
from sksgld._kernels.vectors import LANES, Vector, any_lane, load, log, store, vector, where

# Where each quantity of a normal lies in its row of `normals`.
_SHARE, _LOC, _INVERSE, NORMAL_SIZE = range(0, 4 * LANES, LANES)
_MAX_ITERATIONS = 60


@inner
def _read_normals(likelihood: Density, outputs: Stack, j: int, r: int, normals: Matrix) -> None:
    shape, first = likelihood.normals, load(outputs[0], j, r)
    for draw in range(len(outputs)):
        own = outputs[draw, :, :]
        read_shape(likelihood, draw, own, j, r)
        inverse = noise_at(likelihood, draw, j, load(own, likelihood.hyper.shape[1] + j, r))[0]
        for k in range(len(shape)):
            n = draw * len(shape) + k
            store(normals, n, _SHARE, load(shape, k, SHARE) / len(outputs))
            store(normals, n, _LOC, (load(own, j, r) - first) + load(shape, k, OFFSET) / inverse)
            store(normals, n, _INVERSE, load(shape, k, NARROWING) * inverse)


@inner
def _tail(normals: Matrix, sign: np.float32, x: Vector) -> tuple[Vector, Vector]:
    """Return P(sign * Y > x) and the density there."""
    tail, height = 0, 0
    for n in range(len(normals)):
        z = (x - sign * load(normals, n, _LOC)) * load(normals, n, _INVERSE)
        peak = density(z) * load(normals, n, _SHARE)
        beyond = peak * mills(abs(z))
        tail += where(z > 0, beyond, load(normals, n, _SHARE) - beyond)
        height += peak * load(normals, n, _INVERSE)
    return tail, height


@inner
def _quantile(
    normals: Matrix, sign: np.float32, wanted: np.float32, score: np.float32, tolerance: np.float32
) -> Vector:
    """Use Newton's method on the logarithm of the tail, within a bracket."""
    low, high, x, going = vector(math.inf), vector(-math.inf), vector(0), vector(1)
    for n in range(len(normals)):
        end = sign * load(normals, n, _LOC) + score / load(normals, n, _INVERSE)
        low, high, x = min(end, low), max(end, high), x + end * load(normals, n, _SHARE)
    for _ in range(_MAX_ITERATIONS):
        tail, height = _tail(normals, sign, x)
        excess = log(tail / wanted)
        low, high = where(excess > 0, x, low), where(excess > 0, high, x)
        newton, middle = x + excess * tail / height, (low + high) * 0.5
        otherwise = where(abs(excess) > tolerance, middle, x)
        following = where(abs(newton - middle) < high - middle, newton, otherwise)
        # Each row stops by its own test, so that its result does not depend on the others.
        x, going = where(going > 0, following, x), where(abs(excess) > tolerance, going, 0)
        if not any_lane(going > 0):
            break
    return sign * x


@entry
def tails(
    likelihood: Density,
    outputs: Stack,
    target: int,
    normals: PackedMatrix,
    levels: PackedMatrix,
    values: PackedMatrix,
) -> None:
    """Write the (level, row) quantiles to `values` or, with no `levels`, replace those by P(Y ≤ y).

    A level is the sign of the nearer tail, its probability, its normal score and a tolerance.
    `normals` is memory, with a row for each normal of each draw.
    """
    memory = normals[:, :]
    for r in range(0, values.shape[1], LANES):
        _read_normals(likelihood, outputs, target, r, memory)
        for i in range(len(values)):
            if len(levels):
                found = _quantile(memory, levels[i, 0], levels[i, 1], levels[i, 2], levels[i, 3])
            else:
                found = _tail(memory, np.float32(-1), -load(values, i, r))[0]
            store(values, i, r, found)
