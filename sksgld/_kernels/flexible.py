"""The flexible likelihood's density and gradient."""

import math

from sksgld._kernels.cells import normal_cell
from sksgld._kernels.compiling import Matrix, inline, inner
from sksgld._kernels.constants import POINT
from sksgld._kernels.functions import exp, sigmoid
from sksgld._kernels.noise import SHAPE_FREEDOM, Density, noise_at
from sksgld._kernels.vectors import LANES, Vector, load, store

# Where each quantity of a normal lies in its row of `Density.normals`.
LOGIT, SHARE, OFFSET, NARROWING, _POWER, _PART = range(0, 6 * LANES, LANES)
_SQUASH_SLOPE, _OFFSET_SLOPE, _SCALE_SLOPE, NORMAL_SIZE = range(6 * LANES, 10 * LANES, LANES)


@inner
def read_shape(likelihood: Density, chain: int, outputs: Matrix, target: int, r: int) -> None:
    """Write each normal's logit, share, centred offset and reciprocal scale, from row `r` on."""
    normals, origin, bound = likelihood.normals, likelihood.origin, likelihood.scale_bound
    count, n_targets = len(normals), likelihood.hyper.shape[1]
    freedom, greatest = likelihood.hyper[chain, target, SHAPE_FREEDOM], -math.inf

    def damped(kind: int, k: int) -> Vector:
        output = load(outputs, (2 + kind * count + k) * n_targets + target, r)
        return output * (freedom * likelihood.shape_damping[kind]) + origin[kind, k]

    for k in range(count):
        squashed, logit = sigmoid(damped(1, k) * (2 / bound)), damped(2, k)
        store(normals, k, OFFSET, damped(0, k))
        store(normals, k, NARROWING, exp((1 - 2 * squashed) * bound))
        store(normals, k, _SQUASH_SLOPE, 4 * squashed * (1 - squashed))
        store(normals, k, LOGIT, logit)
        greatest = max(logit, greatest)
    total, center = 0, 0
    for k in range(count):
        store(normals, k, LOGIT, load(normals, k, LOGIT) - greatest)
        store(normals, k, SHARE, exp(load(normals, k, LOGIT)))
        total += load(normals, k, SHARE)
        center += load(normals, k, SHARE) * load(normals, k, OFFSET)
    unit = 1 / total
    for k in range(count):
        store(normals, k, SHARE, load(normals, k, SHARE) * unit)
        store(normals, k, OFFSET, load(normals, k, OFFSET) - center * unit)


@inner
def _weigh(
    normals: Matrix, error: Vector, below: Vector, above: Vector
) -> tuple[Vector, Vector, Vector, Vector]:
    """Write each normal's part in a cell's probability, and its weighted slopes. Units are σ.

    Return the probability as a power and a factor, up to a constant, and the slopes of its
    logarithm in the mean and in log σ.
    """
    greatest, total, mean_slope, widening = -math.inf, 0, 0, 0
    for k in range(len(normals)):
        narrowing = load(normals, k, NARROWING)
        z = (error - load(normals, k, OFFSET)) * narrowing
        power, factor, first, second = normal_cell(z, below * narrowing, above * narrowing)
        store(normals, k, _POWER, power + load(normals, k, LOGIT))
        store(normals, k, _PART, factor)
        store(normals, k, _OFFSET_SLOPE, first * narrowing)
        store(normals, k, _SCALE_SLOPE, second)
        greatest = max(load(normals, k, _POWER), greatest)
    for k in range(len(normals)):
        store(normals, k, _PART, load(normals, k, _PART) * exp(load(normals, k, _POWER) - greatest))
        total += load(normals, k, _PART)
    unit = 1 / total
    for k in range(len(normals)):
        part = load(normals, k, _PART) * unit
        store(normals, k, _PART, part)
        store(normals, k, _OFFSET_SLOPE, load(normals, k, _OFFSET_SLOPE) * part)
        store(normals, k, _SCALE_SLOPE, load(normals, k, _SCALE_SLOPE) * part)
        mean_slope += load(normals, k, _OFFSET_SLOPE)
        widening += load(normals, k, _SCALE_SLOPE) + load(normals, k, _OFFSET_SLOPE) * load(
            normals, k, OFFSET
        )
    return greatest, total, mean_slope, widening


@inline
def read_rows(
    likelihood: Density, chain: int, outputs: Matrix, targets: Matrix, j: int, r: int
) -> tuple[tuple[Vector, Vector], tuple[Vector, Vector, Vector, Vector]]:
    """Return what `noise_at` and `_weigh` do, for target `j` from row `r` on."""
    n_targets, below, above = likelihood.hyper.shape[1], POINT, POINT
    if len(targets) > n_targets:
        below, above = load(targets, n_targets + j, r), load(targets, 2 * n_targets + j, r)
    read_shape(likelihood, chain, outputs, j, r)
    inverse, slope = noise_at(likelihood, chain, j, load(outputs, n_targets + j, r))
    error = (load(targets, j, r) - load(outputs, j, r)) * inverse
    return (inverse, slope), _weigh(likelihood.normals, error, below * inverse, above * inverse)


@inner
def differentiate(likelihood: Density, chain: int, outputs: Matrix, targets: Matrix) -> None:
    """Replace the outputs by the gradient of minus each row's log density."""
    normals, n_targets = likelihood.normals, likelihood.hyper.shape[1]
    stride, dampings = len(normals) * n_targets, likelihood.shape_damping
    for j in range(n_targets):
        freedom = -likelihood.hyper[chain, j, SHAPE_FREEDOM]
        for r in range(0, outputs.shape[1], LANES):
            noise, weighed = read_rows(likelihood, chain, outputs, targets, j, r)
            (inverse, slope), (_, _, mean_slope, widening) = noise, weighed
            store(outputs, j, r, -mean_slope * inverse)
            store(outputs, n_targets + j, r, -widening * slope)
            for k in range(len(normals)):
                row, share = (2 + k) * n_targets + j, load(normals, k, SHARE)
                offset = load(normals, k, _OFFSET_SLOPE) - share * mean_slope
                scale = load(normals, k, _SCALE_SLOPE) * load(normals, k, _SQUASH_SLOPE)
                logit = (
                    load(normals, k, _PART) - share - share * mean_slope * load(normals, k, OFFSET)
                )
                store(outputs, row, r, offset * (freedom * dampings[0]))
                store(outputs, row + stride, r, scale * (freedom * dampings[1]))
                store(outputs, row + 2 * stride, r, logit * (freedom * dampings[2]))
