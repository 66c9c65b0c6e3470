"""Whether the rows have counterparts with another treatment."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from sksgld._diagnostics.importance import measure_importances
from sksgld._predict.propensity import WithPropensities
from sksgld._table.training_rows import TrainingRows

_MAX_ROWS, _MAX_STRATA = 4000, 20
_DEPARTURES = 10  # What a stratum would have of rows without the usual treatment, by chance.
#: A stratum has no overlap if the treatment varies in it by this share of its variance, or less.
_LEAST_VARIANCE = 0.03
_SHARE = 0.25  # Of the rows, for a warning.
_NAMED, _LEAST_IMPORTANCE = 3, 0.1


def _share_without(propensity: np.ndarray, treatment: np.ndarray) -> float:
    """Cut the rows into strata of the propensity, and see in which a line leaves nothing over."""
    unusual = len(treatment) - np.unique(treatment, return_counts=True)[1].max()
    if (count := min(unusual // _DEPARTURES, _MAX_STRATA)) < 2:
        return 0.0
    left = []
    for own in np.array_split(np.argsort(propensity), count):
        line = np.c_[np.ones(len(own)), propensity[own]]
        left.append(np.var(treatment[own] - line @ np.linalg.lstsq(line, treatment[own])[0]))
    return float(np.mean(np.array(left) < _LEAST_VARIANCE * treatment.var()))


def check_overlap(training: TrainingRows, units: np.ndarray, names: list[Any]) -> list[str]:
    """Name each unshrunk column that the others nearly fix. A row's `units` count once each."""
    if not isinstance(encoder := training.encoder, WithPropensities):
        return []
    numbers = np.unique(units, return_index=True)[1]
    # In a random order, as that of the training rows would sort equal propensities by treatment.
    inputs = training.inputs(np.random.default_rng(0).permutation(numbers)[:_MAX_ROWS])
    items, shares = encoder.describe(), dict.fromkeys(encoder.unshrunk, 0.0)
    treatments = [n for n, item in enumerate(items) if item.unshrunk][encoder.count :]
    for first, own in enumerate(treatments):
        column = items[own].column
        shares[column] = max(shares[column], _share_without(inputs[:, first], inputs[:, own]))
    if max(shares.values()) < _SHARE:
        return []
    others = replace(
        training, encoder=encoder.others, targets=np.zeros((len(training), encoder.count))
    )
    importances = cast(np.ndarray, measure_importances(encoder.ensemble, others, hurried=True))
    leading = np.argsort(-importances)[:_NAMED]
    causes = ", ".join(
        repr(names[n]) for n in leading if importances[n] >= _LEAST_IMPORTANCE or n == leading[0]
    )
    return [
        f"In {share:.0%} of the rows the other columns, above all {causes}, all but fix "
        f"{names[column]!r}. Such rows have no counterpart with another value (no overlap), so "
        "their effect is extrapolated. Drop any column that the treatment changes, add any that "
        "names clusters which were treated whole, or ask for the effect in the other rows."
        for column, share in shares.items()
        if share >= _SHARE
    ]
