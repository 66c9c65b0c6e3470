"""A y that is known only as a range, for a likelihood: a point, and its reach below and above."""

import numpy as np

from sksgld._kernels.constants import POINT
from sksgld._model.likelihoods.support import Support
from sksgld._table.targets.observations import Observations
from sksgld._utils.late import Tensor

#: In scaled units: the reach of an open end.
WHOLE_TAIL = 1e6


def including_zero(ranges: np.ndarray, slack: float = 0) -> np.ndarray:
    """Move the lower end of a closed range from 0 to below it, by more than any `slack`."""
    moved = (ranges[:, 0] == 0) & (ranges[:, 1] > 0) & (ranges[:, 1] < np.inf)
    return np.column_stack([np.where(moved, -2 * slack - 1e-100, ranges[:, 0]), ranges[:, 1]])


def is_point(below: Tensor, above: Tensor) -> Tensor:
    """Tell from their reaches which rows are exact."""
    return below + above < 3 * POINT


def range_targets(
    observed: Observations, support: Support, center: float, scale: float
) -> np.ndarray:
    """Return each row's scaled point and its two reaches. An exact row has no width."""
    point = support.to_scale(observed.values)
    ranges = including_zero(observed.target_ranges[0], support.slack)
    edges = support.edge(np.nan_to_num(ranges, posinf=0, neginf=0))
    edges = np.where(np.isinf(ranges), ranges, edges)
    edges[observed.exact] = point[observed.exact]
    point = point.clip(edges[:, :1], edges[:, 1:])
    scaled, reaches = (point - center) / scale, np.abs(edges - point) / scale
    return np.hstack([scaled, reaches.clip(POINT, WHOLE_TAIL * max(1, np.abs(scaled).max()))])
