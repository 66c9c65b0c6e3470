"""Numeric columns to the network's inputs.

The inputs are the scaled columns (a missing cell at the column's mean), an indicator for each
column that had missing cells, harmonics of the columns' ranks, and the constant 1.
"""

from typing import Any, Literal

import numpy as np

from sksgld._input.rows import column_ranges, dense, split_rows
from sksgld._input.scaling import center_and_scale, has_spread

Features = dict[str, Any]
# "none" leaves values alone, "plain" takes z-scores, "rich" adds robustness and harmonics.
Scaling = Literal["none", "plain", "rich"]

# Centres, scales and ranks come from an evenly spread sample of at most this many rows.
_SAMPLE_ROWS, _SAMPLE_CELLS = 50_000, 2**22
# Beyond this many scales a value grows only logarithmically, so that one cell cannot rule a fit.
_LINEAR_RANGE = 8.0
_MAX_KNOTS = 33
# A rank is mixed with the position in the range, or a gap in the data would have no width.
_POSITION_SHARE = 0.3


def _harmonics_each(n_rows: int, n_inputs: int, n_ranked: int) -> int:
    """Return how many harmonics each column gets: wide or short tables cannot afford any."""
    room = min(n_rows // 4, 72, 2**27 // n_rows) - n_inputs
    count = min(room // max(n_ranked, 1), 4 if n_rows < 2000 else 8)
    return count if count >= 2 else 0


def _rank_knots(values: np.ndarray) -> np.ndarray:
    """Return a (2, knot) table from a column's values to their softened ranks in (0, 1)."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2) / max(counts.sum(), 1)
    if len(distinct) > 1:
        position = (distinct - distinct[0]) / np.ptp(distinct)
        ranks += _POSITION_SHARE * (position - ranks)
    if len(distinct) <= 2 * _MAX_KNOTS:
        return np.stack([distinct, ranks])
    kept = np.unique(np.searchsorted(ranks, np.linspace(0, ranks[-1], _MAX_KNOTS)))
    return np.stack([distinct[kept], ranks[kept]])


def learn_features(X: Any, rows: np.ndarray, weights: np.ndarray, scaling: Scaling) -> Features:
    """Learn the map from the distinct training `rows` of X."""
    low, high, missing = column_ranges(X, rows)
    varying = has_spread(low, high)
    columns = np.arange(X.shape[1]) if scaling == "none" else np.flatnonzero(varying)
    every = -(-len(rows) // np.clip(_SAMPLE_CELLS // X.shape[1], 1000, _SAMPLE_ROWS))
    sample, rich = X[rows[::every]], scaling == "rich"
    center, scale = np.zeros((2, X.shape[1]))
    for part in split_rows(columns, sample.shape[0]):
        center[part], scale[part] = center_and_scale(
            dense(sample[:, part]), weights[::every], robust=rich, floor=rich
        )
    scale = np.where(scale > 0, scale, high / 2 - low / 2)
    features = {
        "columns": columns,
        "fill": center[columns],
        "center": np.zeros(len(columns)) if scaling == "none" else center[columns],
        "scale": np.ones(len(columns)) if scaling == "none" else scale[columns],
        "linear_range": _LINEAR_RANGE if rich else None,
        "indicated": np.flatnonzero(missing & ~np.isnan(low)),
        "harmonics": [],
    }
    n_inputs = len(columns) + len(features["indicated"])
    if rich and _harmonics_each(len(rows), n_inputs, 1):
        scaled = _scaled(features, dense(sample[:, columns]))
        knots = {j: _rank_knots(values) for j, values in enumerate(scaled.T)}
        knots = {j: table for j, table in knots.items() if table.shape[1] > 2}
        count = _harmonics_each(len(rows), n_inputs, len(knots))
        features["harmonics"] = [
            {"input": j, "knots": table, "count": min(count, table.shape[1] - 2)}
            for j, table in knots.items()
            if count
        ]
    return features


def unused_columns(features: Features, X: Any, rows: np.ndarray) -> np.ndarray:
    """Return the columns that vary over the `rows` of X, but did not for `features`."""
    varying = np.flatnonzero(has_spread(*column_ranges(X, rows)[:2]))
    return np.setdiff1d(varying, features["columns"])


def describe_inputs(features: Features) -> tuple[np.ndarray, np.ndarray]:
    """Return each input's kind (0, or the order of its harmonic) and the column it comes from."""
    sources = [*features["columns"], *features["indicated"]] or [0]
    kinds = [0] * len(sources)
    for item in features["harmonics"]:
        kinds += range(1, item["count"] + 1)
        sources += [features["columns"][item["input"]]] * item["count"]
    return np.array(kinds), np.array(sources)


def _scaled(features: Features, values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        scaled = (values / 2 - features["center"] / 2) / features["scale"] * 2
    if limit := features["linear_range"]:
        far = np.abs(scaled) > limit
        size = np.minimum(np.abs(scaled[far]), 1e300)
        scaled[far] = np.copysign(limit * (1 + np.log(size / limit)), scaled[far])
    return scaled


def apply_features(features: Features, X: Any) -> np.ndarray:
    """Return the float64 inputs of a chunk of rows."""
    values = dense(X)
    used = values[:, features["columns"]]
    scaled = _scaled(features, np.where(np.isnan(used), features["fill"], used))
    parts = [scaled, np.isnan(values[:, features["indicated"]])]
    if not scaled.shape[1] + parts[1].shape[1]:
        parts.append(np.zeros((len(values), 1)))  # With no column that varies, a network needs one.
    for item in features["harmonics"]:
        ranks = np.interp(scaled[:, item["input"]], *item["knots"])
        orders = np.arange(1, item["count"] + 1)
        parts.append(np.cos(np.pi * ranks[:, None] * orders) * np.sqrt(2 / orders))
    return np.hstack([*parts, np.ones((len(values), 1))])
