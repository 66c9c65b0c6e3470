"""The regressor's `bounds` argument."""

import math
from numbers import Real
from typing import Any

import numpy as np

#: "auto", or a (low, high) pair for each target or for all. An open end is infinite.
Bounds = str | tuple[tuple[float, float], ...]


def _pair(value: Any) -> tuple[float, float] | None:
    if not isinstance(value, tuple | list | np.ndarray) or len(value) != 2:
        return None
    low = -math.inf if value[0] is None else value[0]
    high = math.inf if value[1] is None else value[1]
    numbers = all(isinstance(end, Real) and not isinstance(end, bool) for end in (low, high))
    return (float(low), float(high)) if numbers and low < high else None


def check_bounds(value: Any) -> Bounds:
    """Return the argument as plain data."""
    if isinstance(value, str) and value == "auto":
        return value
    several = isinstance(value, tuple | list | np.ndarray) and len(value) and np.iterable(value[0])
    pairs = [_pair(item) for item in (value if several else [value])]
    if None in pairs:
        raise ValueError(
            "bounds must be 'auto', or (low, high) with low < high and None for an open end, or a "
            f"list of such pairs with one for each target; got {value!r}."
        )
    return tuple(filter(None, pairs))


def stated_bounds(bounds: Bounds, values: np.ndarray) -> np.ndarray:
    """Return (target, 2) ends, NaN for "auto". Refuse (row, target) `values` outside them."""
    n_targets = values.shape[1]
    if isinstance(bounds, str):
        return np.full((n_targets, 2), np.nan)
    if len(bounds) not in (1, n_targets):
        raise ValueError(f"bounds has {len(bounds)} pairs, but y has {n_targets} target(s).")
    ends = np.broadcast_to(bounds, (n_targets, 2))
    rows, targets = np.nonzero((values < ends[:, 0]) | (values > ends[:, 1]))
    if len(rows):
        raise ValueError(
            f"y lies outside bounds={tuple(ends[targets[0]].tolist())} in {len(set(rows))} row(s), "
            f"such as {values[rows[0], targets[0]].item()!r} at position {rows[0]}. Repair or drop "
            "them, or widen bounds."
        )
    return ends
