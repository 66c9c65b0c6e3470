"""What the ties in a target say: a lattice, a pile at either end, or values that were rounded."""

import math
from dataclasses import replace

import numpy as np

from sksgld._input.scaling import has_spread
from sksgld._responses.support import LINE, Support

#: So many distinct rows with one value are no accident.
MIN_TIES = 5
# A lattice finer than this share of y's standard deviation is only the precision that y was
# written with. Whole numbers are still predicted as such.
_MIN_STEP = 0.02
_MAX_WHOLE = 2**40  # Far beyond this, every float is whole.
_SLACK = 2e-3  # Of a step: thirds may be written as 0.333.


def _lattice(distinct: np.ndarray, values: np.ndarray) -> Support:
    """Find equally spaced points. Unless they are the whole numbers, ties must vouch for them."""
    whole = np.abs(distinct).max() < _MAX_WHOLE and (distinct % 1 == 0).all()
    fallback, offsets = Support(step=1.0) if whole else LINE, distinct - distinct[0]
    gaps = np.diff(distinct)
    real = gaps > 1e-9 * offsets[-1]  # 0.1 + 0.2 is not 0.3, and no new point either.
    step = np.gcd.reduce(offsets.astype(np.int64)) if whole else gaps[real].min()
    if 2 * real.sum() + 2 > len(values) or step < _MIN_STEP * values.std():
        return fallback
    places = np.r_[0, np.round(gaps / step).cumsum()]
    step = float(offsets[-1] / places[-1])
    if whole:
        return Support(step=step, origin=float(distinct[0]))
    if np.abs(offsets - step * places).max() > _SLACK * step:
        return fallback
    spellings = distinct[np.r_[True, real]]
    return Support(
        step=step, origin=float(distinct[0]), slack=2 * _SLACK * step, spellings=spellings
    )


def _is_pile(at_end: int, next_to_it: int) -> bool:
    """The tail of a count thins out towards its last value, and a pile does not."""
    return at_end * min(1, at_end / next_to_it) >= MIN_TIES


def learn_support(values: np.ndarray) -> Support:
    """Guess where a target lies from its values in the distinct rows. Its sign never changes."""
    distinct, counts = np.unique(values, return_counts=True)
    least, most = distinct[[0, -1]].tolist()
    low, high = 0.0 if least >= 0 else -math.inf, 0.0 if least < 0 and most <= 0 else math.inf
    if not has_spread(distinct[0], distinct[-1]):
        return Support(low=low, high=high, seen=(least, most))
    support = _lattice(distinct, values)
    if step := support.step:  # An end must be a point of the lattice.
        if low == 0:
            low = max(0.0, least - step * math.floor(least / step + _SLACK))
        if high == 0:
            high = min(0.0, most + step * math.floor(-most / step + _SLACK))
        low, high = (0.0 if abs(end) <= support.slack else end for end in (low, high))
    return replace(
        support,
        low=least if _is_pile(*counts[:2]) else low,
        high=most if _is_pile(*counts[::-1][:2]) else high,
        seen=(least, most),
    )


def half_widths(values: np.ndarray, support: Support, min_ties: int) -> np.ndarray:
    """Return how far around each value the exact one may have been, before it was rounded.

    Off a lattice that is 0, but for a value that many rows share: it stands for all up to halfway
    to its nearest neighbour, so that no density gains by a spike on it.
    """
    distinct, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    if support.step or len(distinct) == 1:
        return np.full(len(values), support.step / 2)
    gaps = np.diff(distinct, prepend=-np.inf, append=np.inf)
    tied = (counts >= min_ties) & (distinct > support.low) & (distinct < support.high)
    return np.where(tied, np.minimum(gaps[:-1], gaps[1:]) / 2, 0)[places]
