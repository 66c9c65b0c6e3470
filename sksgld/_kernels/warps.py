"""Moments under a warp; `warped_moments` has the reasoning. Where it curves, its unit is 1."""

import numpy as np

from sksgld._kernels.compiling import Matrix, inline, inner
from sksgld._kernels.constants import REACH, RULE, TERMS
from sksgld._kernels.functions import density, exp, mills
from sksgld._kernels.vectors import Vector, any_lane, nearest_whole, vector, where

# Of each side: its knee or any nearer end, in y and warped; then dy/du of a tail, or 0 if y stops
# there; and one over the room that the tail has.
END, BENT_END, STRETCH, DECAY, N_FIELDS = range(5)
# A tail that starts so many standard deviations out is lost in float32; one with a limit, sooner.
_FAINT, _FAINT_IF_LIMITED = 5.5, 4.0
_SERIES = 0.05  # Up to here, a series keeps more digits than a difference from 1.


@inline
def _beyond(z: Vector) -> Vector:
    tail = density(z) * mills(abs(z))
    return where(z > 0, tail, 1 - tail)


@inline
def _sinh_cosh(u: Vector) -> tuple[Vector, Vector]:
    rising = exp(u) * 0.5
    falling = 0.25 / rising
    return rising - falling, rising + falling


@inline
def _asinh(y: Vector, near: Vector) -> Vector:
    """Take Halley's steps from within a half of it, as the vectors have no fast logarithm."""
    for _ in range(2):
        value, slope = _sinh_cosh(near)
        step = (value - y) / slope
        near = near - step / (1 - step * value / slope * 0.5)
    return near


@inner
def curved_moments(
    loc: Vector, scale: Vector, ends: Matrix, step: np.float32, origin: np.float32
) -> tuple[Vector, Vector]:
    """Return the moments of sinh(u), clipped to the ends and rounded to any lattice."""
    middle, inverse = min(max(loc, ends[0, BENT_END]), ends[1, BENT_END]), 1 / scale
    center, first, second = _sinh_cosh(middle)[0], vector(0), vector(0)
    if step > 0:
        center = nearest_whole((center - origin) / step) * step + origin
    for side in range(2):
        sign, start = 2 * side - 1, middle
        room, far = max(sign * (ends[side, END] - center), 0), vector(ends[side, BENT_END])
        if step > 0:
            for steps in range(TERMS):
                distance = (steps + 0.5) * step
                start = _asinh(center + sign * min(distance, room), start)
                reached = where(room > distance, _beyond(sign * (start - loc) * inverse) * step, 0)
                first += sign * reached
                second += 2 * distance * reached
            summed = min(TERMS * step, room)
            start = _asinh(center + sign * summed, start)
            for length, u, factor in ((summed, start, step / 24), (room, far, -step / 24)):
                z = sign * (u - loc) * inverse
                mass = min(density(z) * step * inverse / _sinh_cosh(u)[1], 1)
                first -= sign * factor * mass
                second += 2 * factor * (step * _beyond(z) - length * mass)
        near = sign * (start - loc) * inverse
        last = REACH + 2 * scale
        span = min(sign * (far - loc) * inverse, max(near, 0) + last) - near
        span = where(near < last, max(span, 0), 0)
        if not any_lane(span > 0):
            continue
        for node, weight in RULE:
            z = near + span * node
            y, slope = _sinh_cosh(loc + sign * scale * z)
            term = _beyond(z) * slope * span * scale * (sign * weight)
            first += term
            second += 2 * term * (y - center)
    return center + first, max(second - first * first, 0)


@inline
def _excess(straight: Vector, decay: np.float32) -> Vector:
    x = straight * decay
    series = 1 - x * (0.5 - x * (1 / 6 - x * (1 / 24)))
    return straight * where(x < _SERIES, series, (1 - exp(-x)) / x)


@inline
def with_tails(
    loc: Vector, scale: Vector, ends: Matrix, anchor: Vector, mean: Vector, variance: Vector
) -> tuple[Vector, Vector]:
    """Let y go on beyond the knees. `loc` and `mean` are measured from the `anchor`."""
    for side in range(2):
        sign, stretch, decay = 2 * side - 1, ends[side, STRETCH], ends[side, DECAY]
        edge = sign * ((ends[side, BENT_END] - anchor) - loc) / scale
        faint = _FAINT_IF_LIMITED if decay > 1 else _FAINT
        if stretch == 0 or not any_lane(edge < faint):
            continue
        typical, inside = _excess(max(-edge, 0) * scale * stretch, decay), _beyond(-edge)
        first, second = -typical * inside, typical * typical * inside
        for near, span in ((max(edge, 0), vector(REACH)), (max(edge, -REACH), min(-edge, REACH))):
            if not any_lane(span > 0):
                continue
            for node, weight in RULE:
                z = near + max(span, 0) * node
                gap = _excess((z - edge) * scale * stretch, decay) - typical
                term = density(z) * max(span, 0) * gap * weight
                first += term
                second += term * gap
        shift = sign * (typical + first)
        added = second - first * first + 2 * ((ends[side, END] - anchor) - mean) * shift
        variance = where(edge < faint, max(variance + added, 0), variance)
        mean = where(edge < faint, mean + shift, mean)
    return mean, variance
