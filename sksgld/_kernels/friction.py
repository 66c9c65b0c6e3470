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
from sksgld._kernels.vectors import LANES, load, root, store, total, vector

_ONE, _HALF = np.float32(1), np.float32(0.5)


class Friction(NamedTuple):
    """The greatest share of rows to pick, and one thread's memory for a block of rows."""

    share: np.float32
    layers: Layers
    #: The rows' outputs, and then their chances and the factors on their slopes.
    outputs: PackedMatrix
    #: Of the picked rows: their numbers in the table, and in the block.
    picked: IntegerMatrix


@inner
def _pick(friction: Friction, rows: Integers, slopes: Matrix) -> int:
    """Pick a row whenever the sum of the chances passes a whole number. Their order is random."""
    own, row, sizes = friction.outputs, len(slopes), vector(0)
    for r in range(0, slopes.shape[1], LANES):  # The slopes of the rows beyond the last are 0.
        squares = vector(0)
        for i in range(len(slopes)):
            squares += load(slopes, i, r) * load(slopes, i, r)
        store(own, row, r, root(squares))
        sizes += load(own, row, r)
    unit, passed = friction.share * np.float32(len(rows)) / total(sizes), 0.5
    for r in range(0, slopes.shape[1], LANES):
        store(own, row, r, min(1, load(own, row, r) * unit))  # A NaN becomes 1.
        store(own, row + 1, r, 1)
    chances, picked = own[row], friction.picked[1]
    for r in range(len(rows)):
        picked[np.uint64(int(passed))] = r
        passed += chances[r]
    for n in range(int(passed)):
        friction.picked[0, n] = rows[np.uint64(picked[n])]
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
        r, rise = np.uint64(friction.picked[1, n]), np.float32(0)
        for i in range(len(slopes)):
            rise += slopes[i, r] * (now[i, r] - before[i, n])
        change = min(max(_HALF * rise / copies[r], -_ONE), _ONE)
        now[len(slopes) + 1, r] += change / now[len(slopes), r]
    for i in range(len(slopes)):
        for at in range(0, slopes.shape[1], LANES):
            store(slopes, i, at, load(slopes, i, at) * load(now, len(slopes) + 1, at))
