"""From a chunk of cells to all that an ensemble evaluates."""

from typing import NamedTuple

import numpy as np

from sksgld._predict.ensemble import Ensemble
from sksgld._table.copula import N_VERSIONS
from sksgld._table.encoding import TableEncoder, Unknowns
from sksgld._table.fills import Changes
from sksgld._table.rows import scramble


class Given(NamedTuple):
    """The arguments of `Ensemble.evaluate`."""

    inputs: np.ndarray
    missingness: np.ndarray | None
    unknowns: Unknowns | None
    changes: Changes | None


def inputs_of(
    encoder: TableEncoder,
    ensemble: Ensemble,
    cells: np.ndarray,
    *,
    original: np.ndarray | None = None,
    levels_apart: bool = False,
    row_keys: np.ndarray | None = None,
) -> Given:
    """Each draw has a version of the rows' blanks: with `row_keys`, another one for each row."""
    fills, unknowns, changes = encoder.fills(cells, original), None, None
    inputs = encoder.inputs(cells, fills)
    missingness = encoder.missingness(cells, inputs, fills)
    if levels_apart and missingness is not None:
        unknowns = encoder.unknowns(cells, missingness, row_keys)
        unknowns = unknowns if unknowns.keys.any() else None
    if fills:
        versions = ensemble.numbers[None].astype(np.uint64)
        if row_keys is not None:  # Two draws in a row still get opposite versions.
            versions = scramble(row_keys[:, None] + scramble(versions // 2 + 1)) ^ versions % 2
        changes = encoder.changes(
            inputs, fills, ensemble.numbers, (versions % N_VERSIONS).astype(np.intp)
        )
    return Given(inputs, missingness, unknowns, changes)
