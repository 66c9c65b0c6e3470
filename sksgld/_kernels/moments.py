"""Each draw's mean and variance under the flexible likelihood; `normal_cells` has the reasoning."""

import numpy as np

from sksgld._kernels.compiling import (
    Floats,
    Integers,
    Matrix,
    PackedMatrix,
    Stack,
    Whole,
    entry,
    inline,
    inner,
)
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
from sksgld._kernels.warps import END, FAINT, FAR, curved_moments, with_tails

# Where each quantity lies in a normal's row of the queue. A vector may be written from any lane on.
_F, _SHARE, _OFFSET, _SCALE, QUEUE_SIZE = range(0, 10 * LANES, 2 * LANES)


@inline
def _overshoot(gap: Vector, scale: Vector, whole: bool) -> tuple[Vector, Vector]:
    z = min(gap / scale, FAR)
    height = where(z < FAR, density(z), 0)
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
        # An end that lies far outside takes nothing from the mean that float32 could show.
        distance = where(gap < FAINT * scale, abs(gap), 2 * FAR * scale)
        if any_lane(distance < FAR * scale):
            beyond, squared = _overshoot(distance, scale, whole)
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
            z = where(room > steps - 0.5, (gap + (steps - 0.5)) * inverse, FAR)
            if not any_lane(z < FAR):
                break
            reached = where(z < FAR, density(z) * mills(z), 0)
            first += sign * reached
            second += (2 * steps - 1) * reached
    return center + first, max(second - first * first, 0)


@inner
def _queue(
    likelihood: Density,
    outputs: Matrix,
    draw: int,
    j: int,
    r: int,
    frame: Floats,
    queue: Matrix,
    at: Whole,
) -> None:
    """Write the normals of a vector of rows, in the results' units, from the lane `at` on."""
    normals, g = likelihood.normals, load(outputs, likelihood.hyper.shape[1] + j, r)
    read_shape(likelihood, draw, outputs, j, r)
    noise = frame[0] / noise_at(likelihood, draw, j, g)[0]
    store(queue, 0, _F + at, load(outputs, j, r) * frame[0] + frame[1])
    for k in range(len(normals)):
        store(queue, k, _SHARE + at, load(normals, k, SHARE))
        store(queue, k, _OFFSET + at, noise * load(normals, k, OFFSET))
        store(queue, k, _SCALE + at, noise / load(normals, k, NARROWING))


@inner
def _mixed(
    queue: Matrix, frame: Floats, ends: Matrix, curved: bool, both: bool
) -> tuple[Vector, Vector]:
    """Return the mean of the first vector of mixtures and, if `both`, their variance."""
    f, whole, least, most = load(queue, 0, _F), frame[2] > 0, ends[0, END], ends[1, END]
    # Measured from a nearby point of the support, a narrow mixture keeps its digits.
    anchor = vector(0) if curved else min(max(nearest_whole(f) if whole else f, least), most)
    low, high = least - anchor, most - anchor
    total, squares = 0, 0
    for k in range(len(queue)):
        loc, scale = (f - anchor) + load(queue, k, _OFFSET), load(queue, k, _SCALE)
        if curved:
            mean, variance = curved_moments(loc, scale, ends, frame[2], frame[3], both)
        else:
            mean, variance = _clipped(loc, scale, low, high, whole)
            if whole and any_lane(scale < 1):
                narrow = _rounded(loc, scale, low, high)
                mean = where(scale < 1, narrow[0], mean)
                variance = where(scale < 1, narrow[1], variance)
        mean, variance = with_tails(loc, scale, ends, anchor, mean, variance, both)
        total += load(queue, k, _SHARE) * mean
        squares += load(queue, k, _SHARE) * variance
        store(queue, k, _OFFSET, mean)
    for k in range(len(queue)):
        gap = load(queue, k, _OFFSET) - total
        squares += load(queue, k, _SHARE) * gap * gap
    return anchor + total, squares


@entry
def moments(
    likelihood: Density,
    outputs: Stack,
    n_rows: int,
    target: int,
    frame: Floats,
    sides: Stack,
    kinds: Integers,
    curved: bool,
    queue: PackedMatrix,
    out: PackedMatrix,
) -> None:
    """Write one target's means and, given a second row of `out`, its variances.

    The rows of all draws lie end to end there, before a spare vector. Few rows share a vector with
    those of the next draws, if these have the same one of the `kinds` of `sides`. `queue` is memory
    for that, with a row for each normal.

    `frame` has a factor and a shift that take the scaled target to the results' units, and then the
    step and a point of any lattice. Unless the warp is `curved`, that is the whole numbers.
    """
    memory, done, waiting = queue[:, :], np.int64(0), np.int64(0)
    for draw in range(len(outputs)):
        joins_next = draw + 1 < len(outputs) and kinds[draw + 1] == kinds[draw]
        for r in range(0, n_rows, LANES):
            _queue(likelihood, outputs[draw, :, :], draw, target, r, frame, memory, waiting)
            waiting += min(LANES, n_rows - r)
            if waiting + n_rows > LANES or not joins_next:
                mean, variance = _mixed(
                    memory, frame, sides[kinds[draw], :, :], curved, len(out) > 1
                )
                store(out, len(out) - 1, done, variance)
                store(out, 0, done, mean)
                done, waiting = done + waiting, np.int64(0)
