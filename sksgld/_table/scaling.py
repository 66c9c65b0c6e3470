"""Centres and scales of columns, safe from overflow, missing cells and outliers."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import special, stats

from sksgld._utils.saved import Saved

# "none" leaves values alone, "plain" takes z-scores, "rich" adds robustness and derived inputs.
Scaling = Literal["none", "plain", "rich"]


def has_spread(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Tell which columns vary by more than rounding."""
    return high / 2 - low / 2 > 2 * np.spacing(np.maximum(np.abs(low), np.abs(high)))


def normal_scores(values: np.ndarray) -> np.ndarray:
    """Return the standard normal quantiles that have the ranks of each column's values."""
    return special.ndtri(stats.rankdata(values, axis=0) / (len(values) + 1))


def center_and_scale(
    values: np.ndarray, weights: np.ndarray, *, fence: float | None = None, floor: float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted mean and standard deviation of each column, ignoring NaN.

    With a `fence`, values are first clipped to so many 5-to-95% ranges beyond that range. The scale
    is at least the share `floor` of their range.
    """
    size = np.nan_to_num(np.fmax.reduce(np.abs(values)))
    unit = np.ldexp(1.0, np.frexp(size)[1] - 1)  # A power of two, so dividing by it is exact.
    values, present = values / unit, ~np.isnan(values)
    if fence is not None:
        ordered, last = np.sort(values, axis=0), np.maximum(present.sum(0) - 1, 0)
        skipped = np.ceil(0.05 * last).astype(np.intp)
        low, high = np.take_along_axis(ordered, np.stack([skipped, last - skipped]), axis=0)
        reach = np.where(high > low, fence * (high - low), np.inf)
        values = np.clip(values, low - reach, high + reach)
    shares = present * weights[:, None]
    shares /= np.maximum(shares.sum(0), np.finfo(float).tiny)
    origin = np.nan_to_num(np.fmin.reduce(values))
    offsets = np.where(present, values - origin, 0)
    mean = (shares * offsets).sum(0)
    scale = np.sqrt((shares * (offsets - mean) ** 2).sum(0))
    if floor:
        scale = np.maximum(scale, floor * offsets.max(0))
    return (origin + mean) * unit, scale * unit


@dataclass(frozen=True, eq=False)
class Scaler(Saved):
    """Scales the columns numbered `used`, with `fill` in place of a missing cell."""

    used: np.ndarray
    fill: np.ndarray
    center: np.ndarray
    scale: np.ndarray
    #: Beyond so many scales a value grows only logarithmically, so that one cell cannot rule a fit.
    linear_range: float | None

    def scaled(self, used: np.ndarray, part: slice = slice(None)) -> np.ndarray:
        """Scale the used columns alone, or a `part` of them, leaving NaN as it is."""
        with np.errstate(over="ignore"):
            scaled = (used / 2 - self.center[part] / 2) / self.scale[part] * 2
        if (limit := self.linear_range) and (far := np.abs(scaled) > limit).any():
            size = np.minimum(np.abs(scaled[far]), 1e300)
            scaled[far] = np.copysign(limit * (1 + np.log(size / limit)), scaled[far])
        return scaled

    def __call__(self, values: np.ndarray) -> np.ndarray:
        used = values[:, self.used]
        return self.scaled(np.where(np.isnan(used), self.fill, used))
