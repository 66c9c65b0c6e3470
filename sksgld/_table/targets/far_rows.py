"""The rare, very wide component of every numeric likelihood: which rows it holds, and as what.

A row so far out is in it whatever the weights of the network, unless the columns explain the row.
No chain would cross between those two states, so this is settled before they start.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import sklearn  # Its modules load on first use, and prediction needs none of these.
from scipy import stats

from sksgld._table.inputs import CURVES, Tier
from sksgld._table.pilot import Pilot
from sksgld._table.tails import far_sides, is_rare
from sksgld._table.weighting import Evidence, FarRows

_MAX_FAR_ROWS, _DEPTH, _CHANCE = 1000, 3, 0.25
# Distances are in units of the furthest usual value's. Counting an error that lies nearer than the
# wide gap does less harm than leaving a real value out.
_WIDE_GAP, _MAX_TAIL_GAP, _CODE_ROWS, _FEW_VALUES = 8, 100, 3, 10


def _explained(pilot: Pilot, gaps: np.ndarray, far: np.ndarray) -> np.ndarray:
    """Tell which rows a few conditions on the columns single out, or a trend leads far out to."""
    some, items = np.flatnonzero(far), pilot.encoder.describe()
    numbers = np.union1d(pilot.sample(), some[:: -(-len(some) // _MAX_FAR_ROWS)])
    own, sizes = far[numbers], gaps[numbers].clip(-1)
    inputs = pilot.design(numbers, 1.0 * own)[
        :, [not item.order and item.group != CURVES for item in items]
    ]
    tree = sklearn.tree.DecisionTreeClassifier(
        criterion="entropy", max_depth=_DEPTH, random_state=0
    )
    nodes = tree.fit(inputs, own).decision_path(inputs).toarray() > 0
    hits, counts, splits = (1 * own) @ nodes, nodes.sum(0), tree.tree_.compute_node_depths() - 1
    # The first condition is an end of a column, and each later one may cut anywhere.
    tries = (2.0 * inputs.shape[1]) ** splits * (2.0 * len(own)) ** (splits - 1) * own.sum()
    chance = stats.hypergeom.sf(hits - 1, len(own), own.sum(), counts) * tries
    found = nodes[:, (chance < _CHANCE * hits) & (2 * hits > counts) & (hits > 1)].any(1)
    inputs = pilot.design(numbers, sizes.clip(max=1))[
        :, [i.tier not in (Tier.DERIVED, Tier.CURVE) for i in items]
    ]
    found |= (
        sklearn.linear_model.Ridge().fit(inputs[~own], sizes[~own]).predict(inputs)
        > np.abs(sizes) ** 0.25
    )
    explained = np.full(len(far), found[own].mean() > 0.5)
    explained[numbers] = found
    return explained


def _errors(values: np.ndarray, distances: np.ndarray, *, coarse: bool) -> np.ndarray:
    """Several sizes are a tail. One alone is an error, and one that repeats, or 999, is a code.

    In a `coarse` y all values repeat, so there that says nothing.
    """
    distinct, first, places, counts = np.unique(values, True, True, True)
    nines = np.isin(np.abs(distinct), 10.0 ** np.arange(2, 16)[:, None] - [1, 2, 3])
    odd = counts >= max(_CODE_ROWS, len(values) / _CODE_ROWS)
    sizes, own = np.sort(distances[first][~odd & ~nines]), distances[first]
    odd |= sizes.searchsorted(own * _MAX_TAIL_GAP) - sizes.searchsorted(own / _MAX_TAIL_GAP) == 1
    return (nines | (odd & (own > _WIDE_GAP) & ((counts == 1) | (not coarse))))[places]


def _far_rows(
    evidence: Evidence, pilot: Pilot, target: int, bounds: np.ndarray, nats: float
) -> Iterator[FarRows]:
    observed, exposure = evidence.observed, evidence.observed.exposure
    rates = y = observed.values[:, target]
    size = (weights := observed.weights) @ (np.ones(len(y)) if exposure is None else exposure)
    if exposure is not None:  # A long one has large counts, but a short one no far rate.
        rates = np.ceil(y / np.maximum(exposure * weights.sum() / size, 1))
    sides = far_sides(rates, weights, nats, _WIDE_GAP)
    sides[(y == 0) & (np.count_nonzero(y == 0) > 1)] = 0  # Zeros are a pile, and no code.
    if np.count_nonzero(sides[~observed.exact]) > 1:
        sides *= observed.exact  # Those rows were only watched for longer.
    for sign in np.unique(sides[sides != 0]).tolist():
        far, gaps = np.flatnonzero(sides == sign), sign * (rates - np.median(rates[sides == 0]))
        gaps /= gaps[sides == 0].max() or np.abs(gaps[sides == 0]).max()
        places = np.unique(y[far], return_inverse=True)[1]
        explained = np.bincount(places, _explained(pilot, gaps, sides == sign)[far])
        far, end = far[(2 * explained <= np.bincount(places))[places]], bounds[int(sign > 0)].item()
        coarse = len(np.unique(y)) <= min(_FEW_VALUES, len(y) / 2)
        errors = _errors(y[far], gaps[far], coarse=coarse) & (not np.isfinite(end))
        # The network keeps a tail that it can learn, and one whose rate open ends hide.
        apart = (gaps[far] > _WIDE_GAP).all() or is_rare(weights[far[~errors]].sum(), weights)
        tail = ~errors & (apart and observed.exact.all())
        for own, real in [(far[errors], False), (far[tail], True)]:
            rows = evidence.rows[own], observed.take(own, weights[own])
            yield from [FarRows(*rows, target, sign, end, real, size)] * bool(len(own))


def _with_stand_ins(evidence: Evidence, pilot: Pilot, found: list[FarRows]) -> np.ndarray:
    """Return y, in which each far value is replaced by the usual one of a similar row."""
    values = evidence.observed.values.copy()
    for target in {far.target for far in found}:
        far = np.isin(evidence.rows, np.concatenate([f.rows for f in found if f.target == target]))
        numbers = np.union1d(pilot.sample(), np.flatnonzero(far))
        y, own = values[numbers, target], far[numbers]
        rough = pilot.predict(numbers, np.where(own, np.median(y[~own]), y))
        order = np.argsort(rough[~own])
        nearest = order.take(rough[~own][order].searchsorted(rough[own]), mode="clip")
        values[far, target] = y[~own][nearest]
    return values


def set_aside(evidence: Evidence, pilot: Pilot, bounds: np.ndarray, nats: float) -> Evidence:
    """Take far values from the network. None is an error within the stated (target, 2) `bounds`."""
    observed, targets = evidence.observed, enumerate(bounds)
    found = [far for j, ends in targets for far in _far_rows(evidence, pilot, j, ends, nats)]
    if not found:
        return evidence
    evidence = replace(evidence, far=tuple(found))
    if len(bounds) > 1:  # The other targets need these rows.
        values = _with_stand_ins(evidence, pilot, found)
        return replace(evidence, observed=replace(observed, values=values))
    kept = np.flatnonzero(~np.isin(evidence.rows, np.concatenate([far.rows for far in found])))
    rest, listings = observed.take(kept, observed.weights[kept]), evidence.listings[kept]
    return replace(evidence, rows=evidence.rows[kept], observed=rest, listings=listings)
