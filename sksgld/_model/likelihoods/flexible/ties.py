"""What the ties in a target say: a lattice, a pile at either end, or values that were rounded."""

import math
from dataclasses import replace

import numpy as np

from sksgld._kernels.constants import TERMS
from sksgld._model.likelihoods.flexible.warp import Warp, WarpedSupport
from sksgld._model.likelihoods.support import SIGNS, Pair
from sksgld._table.scaling import center_and_scale, has_spread
from sksgld._table.targets.censoring import Censored

#: So many distinct rows with one value are no accident.
_MIN_TIES = 5
_PASSED_SHARE = 0.1
# A lattice finer than this share of y's standard deviation is only the precision that y was
# written with. Whole numbers are still predicted as such.
_MIN_STEP = 0.02
_MAX_WHOLE = 2**40  # Far beyond this, every float is whole.
_SLACK = 2e-3  # Of a step: thirds may be written as 0.333.
# The scale bends towards an end that no row lies on, within this share of y's standard deviation
# from it, and for no more than this share of the rows.
_BEND_SPREAD, _BEND_ROWS = 0.1, 0.05


def _lattice(distinct: np.ndarray, values: np.ndarray) -> WarpedSupport:
    """Find equally spaced points. Unless they are the whole numbers, ties must confirm them."""
    whole = np.abs(distinct).max() < _MAX_WHOLE and (distinct % 1 == 0).all()
    fallback = WarpedSupport(step=1.0) if whole else WarpedSupport()
    offsets = distinct - distinct[0]
    gaps = np.diff(distinct)
    real = gaps > 1e-9 * offsets[-1]  # 0.1 + 0.2 is not 0.3, and no new point either.
    step = np.gcd.reduce(offsets.astype(np.int64)) if whole else gaps[real].min()
    if 2 * real.sum() + 2 > len(values) or step < _MIN_STEP * values.std():
        return fallback
    places = np.r_[0, np.round(gaps / step).cumsum()]
    step = float(offsets[-1] / places[-1])
    if whole:
        return WarpedSupport(step=step, origin=float(distinct[0]))
    if np.abs(offsets - step * places).max() > _SLACK * step:
        return fallback
    spellings = distinct[np.r_[True, real]]
    return WarpedSupport(
        step=step, origin=float(distinct[0]), slack=2 * _SLACK * step, spellings=spellings
    )


def _onto_lattice(support: WarpedSupport, end: float, sign: int, last: float) -> float:
    """Move an end inwards to a point of the lattice. `last` is the value nearest to it."""
    if not support.step or math.isinf(end):
        return end
    point = last + sign * support.step * math.floor(sign * (end - last) / support.step + _SLACK)
    return end if sign * (end - point) <= support.slack else point


def with_warp(support: WarpedSupport, values: np.ndarray, unit: float) -> WarpedSupport:
    """Give the support a warp of that `unit`, which reaches no end that the values do not."""
    knees, limits = [], []
    for sign, end, outer in zip(SIGNS, (support.low, support.high), support.outer, strict=True):
        last, limit = sign * float((sign * values).max()), sign * math.inf
        if support.step:  # Every point of a lattice may have a probability, its ends too.
            knee = outer if math.isfinite(outer) else last + sign * TERMS * support.step
        elif math.isinf(outer) or last == outer:
            knee = last
        else:
            spread = center_and_scale(values[:, None], np.ones(len(values)))[1][0]
            room = min(np.quantile(np.abs(values - outer), _BEND_ROWS), _BEND_SPREAD * spread)
            knee, limit = outer - sign * float(room), outer
            tie_in_bend = end != outer and sign * (last - knee) > 0
            grows_past_data = math.isfinite(unit) and 0 < sign * last < sign * knee
            if tie_in_bend or grows_past_data or not room:
                knee = last
        knees.append(knee if math.isfinite(unit) or math.isfinite(limit) else sign * math.inf)
        limits.append(limit)
    warp = Warp(unit=unit, knees=(knees[0], knees[1]), limits=(limits[0], limits[1]))
    return replace(support, warp=warp)


def learn_support(values: np.ndarray, stated: Pair = (math.nan, math.nan)) -> WarpedSupport:
    """Find where a target lies from its values in the distinct rows, and any `stated` ends.

    Where those are NaN, its sign never changes, and any tie at its least or greatest value is an
    end until the fitted model has weighed it.
    """
    distinct, counts = np.unique(values, return_counts=True)
    seen, guessed = (float(distinct[0]), float(distinct[-1])), math.isnan(stated[0])
    signed = 0.0 if seen[0] >= 0 else -math.inf, 0.0 if seen[0] < 0 and seen[1] <= 0 else math.inf
    low, high = signed if guessed else stated
    if not has_spread(distinct[0], distinct[-1]):
        return WarpedSupport(low=low, high=high, outer=(low, high), seen=seen)
    support = _lattice(distinct, values)
    outer = _onto_lattice(support, low, -1, seen[0]), _onto_lattice(support, high, 1, seen[1])
    low, high = np.where(guessed & (counts[[0, -1]] > 1), seen, outer).tolist()
    return with_warp(replace(support, low=low, high=high, outer=outer, seen=seen), values, math.inf)


def half_widths(values: np.ndarray, support: WarpedSupport) -> np.ndarray:
    """Return how far around each value the exact one may have been, before it was rounded.

    Off a lattice that is 0, but for a value that many rows share: it stands for all up to halfway
    to its nearest neighbour, so that no density gains by a spike on it. The rows between two such
    values are passed over, and no neighbours, if they are only a small share of each. Others
    must count, since the predicted peak may lie anywhere within the width.
    """
    distinct, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    if support.step or len(distinct) == 1:
        return np.full(len(values), support.step / 2)
    points, sizes = np.r_[-np.inf, distinct, np.inf], np.r_[0, counts, 0]
    shared = np.r_[True, counts >= _MIN_TIES, True]
    ties = np.flatnonzero(shared)
    first, second = ties[:-1], ties[1:]
    between = np.diff((sizes * ~shared).cumsum()[ties])
    passed = between <= _PASSED_SHARE * np.minimum(sizes[first], sizes[second])
    above = points[np.where(passed, second, first + 1)] - points[first]
    below = points[second] - points[np.where(passed, first, second - 1)]
    gaps = np.zeros(len(distinct))
    gaps[shared[1:-1]] = np.minimum(below[:-1], above[1:]).clip(max=np.ptp(distinct))
    inside = (distinct > support.low) & (distinct < support.high)
    return np.where(inside, gaps / 2, 0)[places]


def censored_support(
    observed: Censored, stated: tuple[float, float], *, signed: bool
) -> WarpedSupport:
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
    support = WarpedSupport(low=stated[0], high=stated[1], outer=stated)
    if observed.exact.any() and (found := learn_support(seen, stated)).step:
        support = found
    seen_range = float(values.min()), float(values.max())
    return with_warp(replace(support, seen=seen_range), values, np.inf)
