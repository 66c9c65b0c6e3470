"""The tails and quantiles of each row's mixture of normals over all draws.

Values are in units of the scaled target, from the row's f in the first draw that is mixed. So a
narrow mixture keeps its digits.
"""

import math

import numpy as np

from sksgld._kernels.compiling import (
    Integers,
    Matrix,
    PackedMatrix,
    Stack,
    Whole,
    entry,
    inline,
    inner,
)
from sksgld._kernels.flexible import NARROWING, OFFSET, SHARE, read_shape
from sksgld._kernels.functions import density, log, mills
from sksgld._kernels.noise import Density, noise_at
from sksgld._kernels.vectors import LANES, Vector, any_lane, load, root, store, vector, where

# Where each quantity of a normal lies in its row of `normals`.
_SHARE, _LOC, _INVERSE, NORMAL_SIZE = range(0, 4 * LANES, LANES)
# Between draws that lie apart Newton's steps can cycle, so bisection finishes the work.
_MAX_ITERATIONS, _MAX_NEWTON_ITERATIONS = 80, 20
# In the narrowest normal's scale. A longer one is checked, as it could leap from a gap past that.
_LAST_STEP = 0.25
_SCORE_ERROR = 0.004  # That of `_normal_score`.
_SAMPLE_TOLERANCE = 1e-3  # Before the last Newton step, which squares it.


@inner
def _read_normals(
    likelihood: Density, outputs: Stack, start: Whole, j: int, r: int, normals: Matrix
) -> None:
    """Fill `normals` from as many draws as it has room for, from the one numbered `start`."""
    shape, first = likelihood.normals, load(outputs[start], j, r)
    count = len(normals) // len(shape)
    for draw in range(start, start + count):
        own = outputs[draw, :, :]
        read_shape(likelihood, draw, own, j, r)
        inverse = noise_at(likelihood, draw, j, load(own, likelihood.hyper.shape[1] + j, r))[0]
        for k in range(len(shape)):
            n = (draw - start) * len(shape) + k
            store(normals, n, _SHARE, load(shape, k, SHARE) / count)
            store(normals, n, _LOC, (load(own, j, r) - first) + load(shape, k, OFFSET) / inverse)
            store(normals, n, _INVERSE, load(shape, k, NARROWING) * inverse)


@inner
def _tails(normals: Matrix, x: Vector) -> tuple[Vector, Vector, Vector]:
    """Return P(Y ≤ x), P(Y > x) and the density there."""
    below, above, height = 0, 0, 0
    for n in range(len(normals)):
        z = (x - load(normals, n, _LOC)) * load(normals, n, _INVERSE)
        share = load(normals, n, _SHARE)
        peak = density(z) * share
        beyond = peak * mills(abs(z))
        below += where(z > 0, share - beyond, beyond)
        above += where(z > 0, beyond, share - beyond)
        height += peak * load(normals, n, _INVERSE)
    return below, above, height


@inline
def _normal_score(tail: Vector) -> Vector:
    """Return roughly the z with that P(Z > z), by Abramowitz & Stegun's 26.2.22."""
    t = root(-2 * log(tail))
    return t - (2.30753 + 0.27061 * t) / (1 + t * (0.99229 + 0.04481 * t))


@inner
def _quantile(normals: Matrix, level: Vector, tolerance: np.float32) -> Vector:
    """Use Newton's method on the logarithm of the tail, within a bracket.

    A row that is `going` but not `searching` only has its last step checked.
    """
    sign, wanted, score = where(level < 0, -1, 1), abs(level), _normal_score(abs(level))
    low, high, x, going = vector(math.inf), vector(-math.inf), vector(0), vector(1)
    reach, searching = vector(math.inf), going
    for n in range(len(normals)):
        scale = 1 / load(normals, n, _INVERSE)
        end, error = sign * load(normals, n, _LOC) + score * scale, _SCORE_ERROR * scale
        low, high = min(end - error, low), max(end + error, high)
        x += end * load(normals, n, _SHARE)
        reach = min(_LAST_STEP * scale, reach)
    for iteration in range(_MAX_ITERATIONS):
        below, above, height = _tails(normals, sign * x)
        tail = where(sign < 0, below, above)
        excess = log(tail / wanted)
        low, high = where(excess > 0, x, low), where(excess > 0, high, x)
        step, middle = excess * tail / height, (low + high) * 0.5
        room = high - middle if iteration < _MAX_NEWTON_ITERATIONS else vector(0)
        far = abs(excess) > tolerance
        following = where(abs(x + step - middle) < room, x + step, where(far, middle, x))
        following = where(where(far, going, searching) > 0, following, x)
        # Each row stops by its own test, so that its result does not depend on the others.
        going = where(far, going, where(abs(following - x) > reach, 1, 0))
        x, searching = following, where(far, going, 0)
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
    values: Stack,
) -> None:
    """Write (1, level, row) quantiles to `values`.

    With no `levels`, the first of its three layers holds points, and their `_tails` are written.

    A level is the probability of the nearer tail, negative for the lower one, and a tolerance.
    `normals` is memory, with a row for each normal of each draw.
    """
    memory = normals[:, :]
    for r in range(0, values.shape[2], LANES):
        _read_normals(likelihood, outputs, np.int64(0), target, r, memory)
        for i in range(values.shape[1]):
            if len(levels):
                store(values[0], i, r, _quantile(memory, vector(levels[i, 0]), levels[i, 1]))
            else:
                for layer, found in enumerate(_tails(memory, load(values[0], i, r))):
                    store(values[layer], i, r, found)


@entry
def samples(
    likelihood: Density,
    outputs: Stack,
    target: int,
    normals: PackedMatrix,
    draws: Integers,
    values: PackedMatrix,
) -> None:
    """Replace (sample, row) levels by the quantiles of each sample's own one of `draws`.

    Samples of one draw are faster side by side. `normals` has a row for each normal of one draw.
    """
    memory = normals[:, :]
    for r in range(0, values.shape[1], LANES):
        for i in range(len(values)):
            if not i or draws[i] != draws[i - 1]:
                _read_normals(likelihood, outputs, draws[i], target, r, memory)
            store(
                values, i, r, _quantile(memory, load(values, i, r), np.float32(_SAMPLE_TOLERANCE))
            )
