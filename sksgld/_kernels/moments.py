"""Each draw's mean and variance under the flexible likelihood; `normal_cells` has the reasoning."""

from sksgld._kernels.compiling import Floats, Stack, entry, inline
from sksgld._kernels.constants import MIDPOINT_TERMS, TERMS
from sksgld._kernels.flexible import NARROWING, OFFSET, SHARE, read_shape
from sksgld._kernels.functions import density, mills
from sksgld._kernels.noise import Density, noise_at
from sksgld._kernels.vectors import (
    LANES,
    Vector,
    any_lane,
    load,
    nearest_whole,
    store,
    vector,
    where,
)
from sksgld._kernels.warps import END, curved_moments, with_tails

_FAR = 10  # Standard deviations, beyond which `density` is flat.


@inline
def _overshoot(gap: Vector, scale: Vector, whole: bool) -> tuple[Vector, Vector]:
    z = min(gap / scale, _FAR)
    height = where(z < _FAR, density(z), 0)
    tail = height * mills(z)
    first = scale * (height - z * tail)
    second = scale * scale * tail - gap * first
    if whole:
        inverse, power, even, odd, order = 1 / max(scale, 1), vector(1), tail, height, 2
        for term in MIDPOINT_TERMS:
            second += power * even * (2 * (order - 1) * term)
            first -= power * inverse * odd * term
            even = z * odd - (order - 2) * even
            odd = z * even - (order - 1) * odd
            power, order = power * inverse * inverse, order + 2
    return first, second


@inline
def _clipped(
    loc: Vector, scale: Vector, low: Vector, high: Vector, whole: bool
) -> tuple[Vector, Vector]:
    center = min(max(loc, low), high)
    first, second = 0, where(abs(loc - center) > 0, 0, scale * scale + whole / 12)
    for sign in (-1, 1):
        end = low if sign < 0 else high
        gap = sign * (end - loc)
        if any_lane(abs(gap) < _FAR * scale):  # Otherwise every term is 0.
            beyond, squared = _overshoot(abs(gap), scale, whole)
            first -= sign * beyond
            second += where(gap < 0, squared, -squared) - 2 * abs(end - center) * beyond
    return center + first, max(second - first * first, 0)


@inline
def _rounded(loc: Vector, scale: Vector, low: Vector, high: Vector) -> tuple[Vector, Vector]:
    center, inverse = min(max(nearest_whole(loc), low), high), 1 / scale
    first, second = 0, 0
    for sign in (-1, 1):
        room, gap = sign * ((low if sign < 0 else high) - center), sign * (center - loc)
        for steps in range(1, TERMS + 1):
            z = where(room > steps - 0.5, (gap + (steps - 0.5)) * inverse, _FAR)
            if not any_lane(z < _FAR):
                break
            reached = where(z < _FAR, density(z) * mills(z), 0)
            first += sign * reached
            second += (2 * steps - 1) * reached
    return center + first, max(second - first * first, 0)


@entry
def moments(
    likelihood: Density,
    outputs: Stack,
    target: int,
    frame: Floats,
    sides: Stack,
    curved: bool,
    out: Stack,
) -> None:
    """Write the (mean or variance, draw, row) moments of one target.

    `frame` has a factor and a shift that take the scaled target to the results' units, and then the
    step and a point of any lattice. Unless the warp is `curved`, that is the whole numbers.
    """
    normals, n_targets = likelihood.normals, likelihood.hyper.shape[1]
    factor, shift, whole = frame[0], frame[1], frame[2] > 0
    for draw in range(len(outputs)):
        own, ends = outputs[draw, :, :], sides[draw, :, :]
        least, most = ends[0, END], ends[1, END]
        for r in range(0, own.shape[1], LANES):
            read_shape(likelihood, draw, own, target, r)
            noise = factor / noise_at(likelihood, draw, target, load(own, n_targets + target, r))[0]
            # Measured from a nearby point of the support, a narrow mixture keeps its digits.
            f = load(own, target, r) * factor + shift
            anchor = (
                vector(0) if curved else min(max(nearest_whole(f) if whole else f, least), most)
            )
            low, high = least - anchor, most - anchor
            total, squares = 0, 0
            for k in range(len(normals)):
                loc = (f - anchor) + noise * load(normals, k, OFFSET)
                scale = noise / load(normals, k, NARROWING)
                if curved:
                    mean, variance = curved_moments(loc, scale, ends, frame[2], frame[3])
                else:
                    mean, variance = _clipped(loc, scale, low, high, whole)
                    if whole and any_lane(scale < 1):
                        narrow = _rounded(loc, scale, low, high)
                        mean = where(scale < 1, narrow[0], mean)
                        variance = where(scale < 1, narrow[1], variance)
                mean, variance = with_tails(loc, scale, ends, anchor, mean, variance)
                total += load(normals, k, SHARE) * mean
                squares += load(normals, k, SHARE) * variance
                store(normals, k, OFFSET, mean)
            for k in range(len(normals)):
                gap = load(normals, k, OFFSET) - total
                squares += load(normals, k, SHARE) * gap * gap
            store(out[0], draw, r, anchor + total)
            store(out[1], draw, r, squares)
