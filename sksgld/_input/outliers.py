"""Rows whose y lies so far beyond the others that it is more likely an error."""

from dataclasses import replace

import numpy as np

from sksgld._config.tuning import Tuning
from sksgld._input.pilot import Pilot
from sksgld._input.tails import belief_in
from sksgld._input.weighting import Evidence

# Values are cut back to so many times the distance of the furthest other one. Rows that the others
# then predict to be between these shares of the way there are believed in part.
_CUT, _EXPLAINED = 4, (0.25, 0.45)


def _belief_given_columns(y: np.ndarray, pilot: Pilot, tuning: Tuning) -> np.ndarray:
    """A far value is believed after all if other rows predict it, as for a yearly holiday."""
    belief = belief_in(y, tuning)
    if not len(odd := np.flatnonzero(belief < 1)):
        return belief
    gaps, numbers = y - np.median(y), np.union1d(pilot.sample(), odd)
    usual = gaps[belief == 1]
    gaps = gaps.clip(_CUT * usual.min(), _CUT * usual.max())
    predicted = pilot.predict(numbers, gaps[numbers])[np.searchsorted(numbers, odd)]
    belief[odd] = np.maximum(belief[odd], np.interp(predicted / gaps[odd], _EXPLAINED, (0, 1)))
    return belief


def discount_outliers(
    evidence: Evidence, pilot: Pilot, bounds: np.ndarray, tuning: Tuning
) -> Evidence:
    """Weigh each row by the belief in its y. An end that (target, 2) `bounds` state vouches."""
    observed, belief = evidence.observed, np.ones(len(evidence.rows))
    for y, stated in zip(observed.values.T, np.isfinite(bounds), strict=True):
        vouched = np.where(y > np.median(y), stated[1], stated[0])
        belief = np.minimum(belief, np.maximum(_belief_given_columns(y, pilot, tuning), vouched))
    belief **= 2  # The pull of a far value grows with the square of its distance.
    kept, odd = np.flatnonzero(belief), np.flatnonzero(belief < 1)
    return replace(
        evidence,
        rows=evidence.rows[kept],
        observed=observed.take(kept, (observed.weights * belief)[kept]),
        listings=evidence.listings[kept],
        outliers=dict(sorted(zip(evidence.rows[odd].tolist(), belief[odd].tolist(), strict=True))),
    )
