"""Where the inverse of a target's transformation stops being monotone, and its value there."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

#: A function of one target, on arrays of any shape. NaN marks "out of range".
Map = Callable[[np.ndarray], np.ndarray]

_PROBES = np.r_[0, 2.0 ** np.arange(24)]
_NARROWINGS, _POINTS = 8, 101
_APPROACH = np.array([1e-2, 1e-4, 1e-6])  # In steps from the edge.
_PRECISION = 1e-8  # Of a limit, relative to the rise up to it.


class Edge(NamedTuple):
    """All that lies at or beyond `at` maps to `value`. Either may be infinite."""

    at: float
    value: float

    @property
    def is_atom(self) -> bool:
        """Whether probability piles up on a possible y."""
        return bool(np.isfinite(self).all())

    @property
    def is_pole(self) -> bool:
        """Whether y grows without bound on the way there."""
        return bool(np.isfinite(self.at) and np.isinf(self.value))


def _around_the_stop(rising: Map, points: np.ndarray) -> np.ndarray | None:
    values = rising(points)
    with np.errstate(invalid="ignore"):
        stops = np.flatnonzero((np.diff(values) < 0) | np.isnan(values[1:]))
    return points[[max(stops[0] - 1, 0), stops[0] + 1]] if len(stops) else None


def _limit(values: np.ndarray, first: float) -> float:
    """Extrapolate by Aitken's method, which is exact for a power of the distance to the edge."""
    far, near = np.diff(values)
    if near > far / 2 or not np.isfinite(values).all():
        return np.inf
    limit = values[-1] + (near**2 / (far - near) if near > 0 else 0)
    tolerance = _PRECISION * max(limit - first, np.ptp(values) / _APPROACH[0] ** 2)
    return next(
        (r for r in (round(limit, 0), round(limit, 9)) if abs(r - limit) <= tolerance), limit
    )


def find_edge(inverse: Map, start: float, step: float, sign: int) -> Edge:
    """Follow `inverse` from `start` along `step`, as long as `sign` times it rises.

    A square turns back at 0. The inverse of a Box-Cox transformation ends, at 0 or at a pole.
    """

    def rising(points: np.ndarray) -> np.ndarray:
        return sign * inverse(points)

    probes = start + step * _PROBES
    if (ends := _around_the_stop(rising, probes)) is None:
        before, last = rising(probes[-2:])
        return Edge(np.copysign(np.inf, step), sign * (last if last == before else np.inf))
    for _ in range(_NARROWINGS):
        narrower = _around_the_stop(rising, np.linspace(ends[0], ends[1], _POINTS))
        ends = ends if narrower is None else narrower
    limit = _limit(rising(ends[0] - step * _APPROACH), rising(probes[:1])[0])
    return Edge(ends[0], sign * limit + 0.0)
