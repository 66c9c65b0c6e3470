"""The friction for a minibatch's error, which `Posterior.gradient` states.

A row's term needs a second forward pass, and goes with the square of the row's gradient. So rows
are picked with chances in proportion to their gradients in the outputs, and each term is divided
by its chance. That has the same mean, for a fraction of the work.
"""

from typing import NamedTuple

import numpy as np

from sksgld._kernels.compiling import (
    Floats,
    IntegerMatrix,
    Integers,
    Matrix,
    PackedMatrix,
    inner,
)
from sksgld._kernels.network import Layers, pass_over
from sksgld._kernels.vectors import LANES, load, store, vector

_ONE, _HALF = np.float32(1), np.float32(0.5)


class Friction(NamedTuple):
    """The greatest share of rows to pick, and one thread's memory for a block of rows."""

    share: np.float32
    layers: Layers
    #: The rows' outputs, and then a row for their chances.
    outputs: PackedMatrix
    #: Of the picked rows: their numbers in the table, and in the block.
    picked: IntegerMatrix


@inner
def _pick(friction: Friction, rows: Integers, slopes: Matrix) -> int:
    """Pick a row whenever the sum of the chances passes a whole number. Their order is random."""
    for r in range(0, slopes.shape[1], LANES):
        squares = vector(0)
        for i in range(len(slopes)):
            squares += load(slopes, i, r) * load(slopes, i, r)
        store(friction.outputs, len(slopes), r, squares)
    chances, total = friction.outputs[len(slopes)], np.float32(0)
    for r in range(len(rows)):
        chances[r] = np.sqrt(chances[r])
        total += chances[r]
    unit, passed = friction.share * np.float32(len(rows)) / total, 0.5
    for r in range(len(rows)):
        chances[r] = chances[r] * unit if chances[r] * unit < _ONE else _ONE  # So is a NaN.
        friction.picked[0, int(passed)], friction.picked[1, int(passed)] = rows[r], r
        passed += chances[r]
    return int(passed)


@inner
def brake(
    friction: Friction,
    table: PackedMatrix,
    rows: Integers,
    copies: Floats,
    earlier: Floats,
    slopes: Matrix,
) -> None:
    """Scale the (output, row) `slopes`, given the weights from before the last move."""
    count, now = _pick(friction, rows, slopes), friction.outputs
    pass_over(friction.layers, table, friction.picked[0, :count], earlier, np.False_)
    before = friction.layers.values[friction.layers.places[-1, 4] :]
    for n in range(count):
        r, rise = friction.picked[1, n], np.float32(0)
        for i in range(len(slopes)):
            rise += slopes[i, r] * (now[i, r] - before[i, n])
        factor = _ONE + min(max(_HALF * rise / copies[r], -_ONE), _ONE) / now[len(slopes), r]
        for i in range(len(slopes)):
            slopes[i, r] *= factor
