"""Moments under a warp; `warped_moments` has the reasoning. Where it curves, its unit is 1."""

import numpy as np

from sksgld._kernels.compiling import Matrix, inline, inner
from sksgld._kernels.constants import REACH, RULE, TERMS
from sksgld._kernels.functions import density, exp, log, mills
from sksgld._kernels.vectors import Vector, any_lane, nearest_whole, root, vector, where

# Of each side: its knee or any nearer end, in y and warped; then dy/du of a tail, or 0 if y stops
# there; and one over the room that the tail has.
END, BENT_END, STRETCH, DECAY, N_FIELDS = range(5)
# A tail that starts so many standard deviations out is lost in float32; one with a limit, sooner.
FAINT, _FAINT_IF_LIMITED = 5.5, 4.0
_SERIES = 0.05  # Up to here, a series keeps more digits than a difference.
#: In standard deviations. Beyond, `density` is flat.
FAR = 10


@inline
def _beyond(z: Vector) -> Vector:
    tail = density(z) * mills(abs(z))
    return where(z > 0, tail, 1 - tail)


@inline
def _asinh(y: Vector) -> Vector:
    size = log(abs(y) + root(y * y + 1))
    return where(y < 0, -size, size)


@inline
def _powers(z: Vector, tail: Vector, height: Vector) -> tuple[Vector, Vector, Vector, Vector]:
    """Return the first four moments of max(Z - z, 0), given P(Z > z) and the density at z."""
    first = height - z * tail
    second = tail - z * first
    third = 2 * first - z * second
    return first, second, third, 3 * second - z * third


@inline
def _odd_mills(z: Vector) -> Vector:
    """Return Mills' ratio, less 1 / density(z) below zero. That part is for the caller to add."""
    ratio = mills(abs(z))
    return where(z < 0, -ratio, ratio)


@inner
def _past(u: Vector, z: Vector, scale: Vector, center: Vector, both: bool) -> tuple[Vector, Vector]:
    """Return what y = sinh(u) adds to the moments of y - `center` by going on past u.

    That is `z` ≥ 0 standard deviations out. A normal's exponential moments are Mills' ratios.
    """
    rising = exp(u) * 0.5
    falling, height, ratio = 0.25 / rising, where(z < FAR, density(z), 0), mills(z)
    y, up, down = rising - falling, height * rising, height * falling
    first, second = up * (_odd_mills(z - scale) - ratio) - down * (mills(z + scale) - ratio), height
    if both:
        second = up * rising * (_odd_mills(z - 2 * scale) - ratio) - 2 * center * first
        second += down * falling * (mills(z + 2 * scale) - ratio)
    if any_lane(scale < _SERIES):
        slope, s, (a, b, c, d) = rising + falling, scale, _powers(z, height * ratio, height)
        shift = s * (
            slope * a + s * (y * b * 0.5 + s * (slope * c * (1 / 6) + s * y * d * (1 / 24)))
        )
        square = slope * slope * b + s * (
            slope * y * c + s * d * (y * y * 0.25 + slope * slope / 3)
        )
        first = where(scale < _SERIES, shift, first)
        second = where(scale < _SERIES, s * s * square + 2 * (y - center) * shift, second)
    return first, second


@inner
def curved_moments(
    loc: Vector, scale: Vector, ends: Matrix, step: np.float32, origin: np.float32, both: bool
) -> tuple[Vector, Vector]:
    """Return the mean of sinh(u), clipped and put on any lattice, and if `both` its variance."""
    middle, inverse = min(max(loc, ends[0, BENT_END]), ends[1, BENT_END]), 1 / scale
    center, first, second = 0.5 * (exp(middle) - exp(-middle)), vector(0), vector(0)
    if step > 0:
        center = nearest_whole((center - origin) / step) * step + origin
    for side in range(2):
        # The lower side is mirrored, so that both run upwards.
        sign = 2 * side - 1
        own_loc, own_center, start, shift = sign * loc, sign * center, sign * middle, vector(0)
        stop = vector(sign * ends[side, BENT_END])
        room = max(sign * ends[side, END] - own_center, 0)
        if step > 0:
            for steps in range(TERMS):
                distance = (steps + 0.5) * step
                tail = _beyond((_asinh(own_center + distance) - own_loc) * inverse)
                reached = where(room > distance, tail * step, 0)
                shift += reached
                second += 2 * distance * reached
            summed = min(TERMS * step, room)
            start = where(summed < room, _asinh(own_center + summed), stop)
            for length, u, factor in ((summed, start, step / 24), (room, stop, -step / 24)):
                z, y = (u - own_loc) * inverse, own_center + length
                mass = min(density(z) * step * inverse / root(y * y + 1), 1)
                shift -= factor * mass
                second += 2 * factor * (step * _beyond(z) - length * mass)
        near = min(max((start - own_loc) * inverse, 0), FAR)
        far = min(max((stop - own_loc) * inverse, 0), FAR)
        gain, square = _past(start, near, scale, own_center, both)
        if any_lane(far < FAR):
            beyond = _past(stop, far, scale, own_center, both)
            gain, square = gain - beyond[0], square - beyond[1]
        # What `_odd_mills` left out cancels, unless its sign turns between the two points.
        wide = where(scale < _SERIES, 0, scale)
        whole = where(near < wide, where(far < wide, 0, exp(own_loc + wide * wide * 0.5) * 0.5), 0)
        if both:
            power = exp(2 * (own_loc + wide * wide)) * 0.25
            square += where(near < 2 * wide, where(far < 2 * wide, 0, power), 0)
            second += where(near < far, square - 2 * own_center * whole, 0)
        first += sign * (shift + where(near < far, gain + whole, 0))
    return center + first, max(second - first * first, 0)


@inline
def _excess(straight: Vector, decay: np.float32) -> Vector:
    x = straight * decay
    series = 1 - x * (0.5 - x * (1 / 6 - x * (1 / 24)))
    return straight * where(x < _SERIES, series, (1 - exp(-x)) / x)


@inline
def _mean_excess(edge: Vector, straight: Vector, decay: np.float32) -> Vector:
    """Return the mean of `_excess` at `straight` times max(Z - edge, 0)."""
    rate, tail, height = straight * decay, _beyond(edge), density(edge)
    a, b, c, d = _powers(edge, tail, height)
    series = straight * (a - rate * (b * 0.5 - rate * (c * (1 / 6) - rate * d * (1 / 24))))
    left = where(edge + rate < 0, exp(rate * (edge + rate * 0.5)), 0)
    left += height * _odd_mills(edge + rate)
    return where(rate * max(-edge, 1) < _SERIES, series, (tail - left) / decay)


@inline
def with_tails(
    loc: Vector,
    scale: Vector,
    ends: Matrix,
    anchor: Vector,
    mean: Vector,
    variance: Vector,
    both: bool,
) -> tuple[Vector, Vector]:
    """Let y go on beyond the knees. `loc` and `mean` are measured from the `anchor`."""
    for side in range(2):
        sign, stretch, decay = 2 * side - 1, ends[side, STRETCH], ends[side, DECAY]
        edge = sign * ((ends[side, BENT_END] - anchor) - loc) / scale
        faint = _FAINT_IF_LIMITED if decay > 1 else FAINT
        if stretch == 0 or not any_lane(edge < faint):
            continue
        shift = sign * _mean_excess(max(edge, -1e8), scale * stretch, decay)
        if both:
            typical, inside = _excess(max(-edge, 0) * scale * stretch, decay), _beyond(-edge)
            first, second = -typical * inside, typical * typical * inside
            for near, span in (
                (max(edge, 0), vector(REACH)),
                (max(edge, -REACH), min(-edge, REACH)),
            ):
                if not any_lane(span > 0):
                    continue
                for node, weight in RULE:
                    z = near + max(span, 0) * node
                    gap = _excess((z - edge) * scale * stretch, decay) - typical
                    term = density(z) * max(span, 0) * gap * weight
                    first += term
                    second += term * gap
            added = second - first * first + 2 * ((ends[side, END] - anchor) - mean) * shift
            variance = where(edge < faint, max(variance + added, 0), variance)
        mean = where(edge < faint, mean + shift, mean)
    return mean, variance
