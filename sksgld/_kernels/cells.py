"""The probability of a range, and its slopes, for vectors."""

from sksgld._kernels.compiling import inline
from sksgld._kernels.functions import ROOT_TAU, exp, mills
from sksgld._kernels.vectors import Vector, any_lane, root, where

# Where half a cell's width times (1 + |z|) is less, a series beats a difference of two tails.
_NARROW = 0.1
_NARROW_T = 0.005  # The same where half the width is less, over 1 + |z|, and for one term.


@inline
def normal_cell(z: Vector, below: Vector, above: Vector) -> tuple[Vector, Vector, Vector, Vector]:
    """Return a power, a factor, E[Z] and E[Z²] - 1 for the cell from z - below to z + above.

    Its probability is exp(power) * factor / √(2π).
    """
    center, half = z + (above - below) * 0.5, (above + below) * 0.5
    square, third = center * center, half * half * (1 / 3)
    power, factor = (third * (square - 1) - square) * 0.5, half + half
    first, second = center * (1 - third), square - 1 + third * (1 - 2 * square)
    wide = half * (1 + abs(center)) > _NARROW
    if not any_lane(wide):
        return power, factor, first, second
    # Mirrored to lie mostly above zero, and with densities relative to that at its `peak`.
    near, far = max(z - below, -z - above), max(z + above, below - z)
    peak = max(near, 0)
    at_near = exp((peak - near) * near * 0.5)
    at_far = exp(where(near > 0, -half, far * -0.5) * (far + peak))
    beyond = at_near * mills(abs(near))
    mass = where(near > 0, beyond, ROOT_TAU - beyond) - at_far * mills(far)
    return (
        where(wide, peak * peak * -0.5, power),
        where(wide, mass, factor),
        where(wide, where(center > 0, at_near - at_far, at_far - at_near) / mass, first),
        where(wide, (at_near * near - at_far * far) / mass, second),
    )


@inline
def _t_tail(z: Vector) -> tuple[Vector, Vector]:
    """Return P(Z > z) and the density, as `StandardT` does."""
    unit = 1 / root(z * z + 2)
    u = 2 * unit * unit / (1 + abs(z) * unit)
    tail = u * u * (3 - u) * 0.25
    return where(z > 0, tail, 1 - tail), 3 * unit * (unit * unit) * (unit * unit)


@inline
def t_cell(z: Vector, below: Vector, above: Vector) -> tuple[Vector, Vector]:
    """Return the slopes of its log probability in the location of Student's t, and in log σ."""
    center, half = z + (above - below) * 0.5, (above + below) * 0.5
    score, wide = 5 * center / (2 + center * center), half > _NARROW_T * (1 + abs(center))
    near, far = max(z - below, -z - above), min(max(z + above, below - z), 1e6)
    (beyond_near, at_near), (beyond_far, at_far) = _t_tail(near), _t_tail(far)
    mass = max(beyond_near - beyond_far, 1e-30)
    return (
        where(wide, where(center > 0, at_near - at_far, at_far - at_near) / mass, score),
        where(wide, (at_near * near - at_far * far) / mass, score * center - 1),
    )
