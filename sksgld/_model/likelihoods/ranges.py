"""Censored rows as a likelihood takes them: a point, and its reach below and above."""

import numpy as np
from torch import Tensor

from sksgld._kernels.constants import POINT
from sksgld._model.likelihoods.support import Support
from sksgld._table.targets.censoring import Censored, including_zero
from sksgld._utils.arrays import as_double

#: In scaled units: the reach of an open end.
WHOLE_TAIL = 1e6


def is_point(below: Tensor, above: Tensor) -> Tensor:
    """Tell from their reaches which rows are exact."""
    return below + above < 3 * POINT


def range_targets(observed: Censored, support: Support, center: float, scale: float) -> np.ndarray:
    """Return each row's scaled point and its two reaches. An exact row has no width."""
    point = support.to_scale(as_double(observed.values)).numpy()
    ranges = including_zero(observed.ranges, support.slack)
    edges = support.edge(as_double(np.nan_to_num(ranges, posinf=0, neginf=0))).numpy()
    edges = np.where(np.isinf(ranges), ranges, edges)
    edges[observed.exact] = point[observed.exact]
    point = point.clip(edges[:, :1], edges[:, 1:])
    scaled, reaches = (point - center) / scale, np.abs(edges - point) / scale
    return np.hstack([scaled, reaches.clip(POINT, WHOLE_TAIL * max(1, np.abs(scaled).max()))])
