"""What the user is told of rows whose y lies far out."""

import numpy as np

from sksgld._diagnostics.totals import is_centred
from sksgld._table.rows import name_rows, row_hashes
from sksgld._table.targets.labels import name_target
from sksgld._table.targets.observations import Observations
from sksgld._table.training_rows import TrainingRows
from sksgld._table.weighting import FarRows

_MAX_VALUES = 3
_NOTABLE_SHARE = 0.05  # Of the total. A smaller tail does no harm if it is one of errors.


def _positions(far: FarRows, training: TrainingRows, listed: Observations) -> np.ndarray:
    """Return every listing of the rows."""
    alike = np.flatnonzero(np.isin(listed.values[:, far.target], far.values) & (listed.weights > 0))
    own, wanted = (row_hashes(training.cells, rows) for rows in (alike, far.rows))
    return alike[np.isin(own, wanted, kind="sort")]  # NumPy 2.0's other way overflows on them.


def _part_of_total(own: float, rest: float, size: float) -> str:
    change = "add {} to" if own > 0 else "take {} from"
    if is_centred(rest, size):
        return f"{change.format(f'{abs(own):.4g}')} the other rows' total of {rest:.4g}"
    return f"{change.format(f'{abs(own / rest):,.1%}')} the other rows' total"


def describe_far_rows(
    training: TrainingRows, listed: Observations, *, takes_bounds: bool
) -> tuple[list[str], list[str]]:
    """Return what was assumed of them, and what is to be said where that is only a guess."""
    assumed, guesses = [], []
    for far in training.evidence.far:
        name = name_target(far.target, listed.values.shape[1])
        positions, values = _positions(far, training, listed), np.unique(far.values)
        y, weights = training.observed.values[:, far.target], training.observed.weights
        own, size = far.observed.weights @ far.values, weights @ np.abs(y)
        part = _part_of_total(own, weights @ y, size)
        if np.isfinite(far.end):
            assumed.append(
                f"{name} has a rare, far tail within its bounds: {len(positions)} row(s), which "
                f"{part}"
            )
            continue
        shown = ", ".join(f"{value:.10g}" for value in values)
        shown = shown if len(values) <= _MAX_VALUES else f"{values[0]:.6g} to {values[-1]:.6g}"
        seen = f"{name} at {name_rows(positions)} lies far beyond the other values ({shown})"
        if far.real:
            fate = f"it was taken for a rare, real tail, which any row may have; those rows {part}"
            advice = "If they are errors, repair or drop them."
        else:
            kind = "a code" if len(values) < len(positions) else "an error"
            fate = f"it was taken for {kind} and left out; that would {part}"
            advice = "If so, repair or drop it."
            advice += " If it is real, state an end for that side in bounds." * takes_bounds
        assumed.append(f"{seen}, so {fate}")
        if not far.real or abs(own) > _NOTABLE_SHARE * size:
            guesses.append(f"{seen}, and no column explains that. So {fate}. {advice}")
    counted = f"Positions are among the {len(listed)} rows given, which may be one fold's."
    return assumed, [" ".join([*guesses, counted])] if guesses else []
