"""Censored rows as a likelihood takes them: a point, and its reach below and above."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from sksgld._kernels.constants import POINT
from sksgld._model.likelihoods.flexible.ties import learn_support, with_warp
from sksgld._model.likelihoods.support import Support
from sksgld._table.targets.censoring import Censored, including_zero
from sksgld._utils.arrays import as_double

#: In scaled units: the reach of an open end.
WHOLE_TAIL = 1e6


def is_point(below: Tensor, above: Tensor) -> Tensor:
    """Tell from their reaches which rows are exact."""
    return below + above < 3 * POINT


def censored_support(observed: Censored, stated: tuple[float, float], *, signed: bool) -> Support:
    """Read the support from the values that were seen. No tie at an end is a pile.

    An open lower end says that y may be negative, unless it is known to be `signed`.
    """
    values, ranges = observed.values[:, 0], observed.ranges
    if np.isnan(stated[0]):
        ends = ranges[np.isfinite(ranges)] if signed else ranges[:, 0]
        stated = 0.0 if ends.min() >= 0 else -np.inf, np.inf
    # A censoring time need not lie on the lattice, but a closed range must hold a point of it.
    closed = ranges[np.isfinite(ranges).all(1)]
    seen = np.r_[closed[:, 0], closed[closed[:, 0] < closed[:, 1], 1]]
    support = Support(low=stated[0], high=stated[1], outer=stated)
    if observed.exact.any() and (found := learn_support(seen, stated)).step:
        support = found
    seen_range = float(values.min()), float(values.max())
    return with_warp(replace(support, seen=seen_range), values, np.inf)


def range_targets(observed: Censored, support: Support, center: float, scale: float) -> np.ndarray:
    """Return each row's scaled point and its two reaches. An exact row has no width."""
    point = support.warp.forward(as_double(observed.values)).numpy()
    ranges = including_zero(observed.ranges, support.slack)
    edges = support.edge(as_double(np.nan_to_num(ranges, posinf=0, neginf=0))).numpy()
    edges = np.where(np.isinf(ranges), ranges, edges)
    edges[observed.exact] = point[observed.exact]
    point = point.clip(edges[:, :1], edges[:, 1:])
    scaled, reaches = (point - center) / scale, np.abs(edges - point) / scale
    return np.hstack([scaled, reaches.clip(POINT, WHOLE_TAIL * max(1, np.abs(scaled).max()))])
