"""The twin of `Curves`. A column's table holds its two curves' values, knot by knot."""

from typing import NamedTuple

import numpy as np

from sksgld._kernels.compiling import Floats, Matrix, PackedMatrix, Stack, inline, inner
from sksgld._kernels.constants import N_KNOTS
from sksgld._kernels.fours import add_fours, load_fours
from sksgld._kernels.functions import exp
from sksgld._kernels.matrices import block, product
from sksgld._kernels.vectors import (
    LANES,
    Vector,
    any_lane,
    load,
    nearest_whole,
    store,
    total,
    vector,
    where,
)

SIZE = 2 * N_KNOTS
#: Rows add their gradients to so many tables. A sum must wait for the last one at its place,
#: and for much longer if that lay only partly there. So lanes take turns, and odd knots go apart.
_TURNS = 4
N_BANKS = 2 * _TURNS
_TURN_STARTS = (np.arange(LANES) % _TURNS * 2 * SIZE).astype(np.float32)[None]


class ChainCurves(NamedTuple):
    """What turns the weights of a model's `Curves` into their tables."""

    start: int
    powers: Floats
    #: The `Curves.constants`, and then their square matrix transposed.
    constants: PackedMatrix
    #: (chain, column, ...): the factors on its weights, a spare row, and its power's share.
    memory: Stack


@inner
def trace(curves: ChainCurves, chain: int, weights: Floats) -> None:
    """Replace their weights by their tables."""
    memory, (least, span, middle, own, common) = curves.memory[chain], curves.powers
    tables = block(weights, curves.start, len(memory), SIZE)
    for j in range(len(tables)):
        middle += common * tables[j, SIZE - 1]
    for j in range(len(tables)):
        memory[j, 2 * SIZE] = share = 1 / (1 + np.exp(-middle - own * tables[j, SIZE - 2]))
        for i in range(0, SIZE, LANES):
            decay = exp(load(curves.constants, SIZE, i) * (-least - span * share))
            store(memory, j, i, decay)
            store(memory, j, SIZE + i, decay * load(tables, j, i))
    product(memory[:, SIZE : 2 * SIZE], curves.constants[:SIZE, :], tables)


@inner
def backpropagate_tables(
    curves: ChainCurves, chain: int, position: Floats, gradient: Floats
) -> None:
    """Turn the gradient in the last tables into that in their weights."""
    memory, (_, span, _, own, common) = curves.memory[chain], curves.powers
    weights = block(position, curves.start, len(memory), SIZE)
    out, all_slopes = block(gradient, curves.start, len(memory), SIZE), 0.0
    product(out, curves.constants[SIZE + 1 :, :], memory[:, SIZE : 2 * SIZE])
    for j in range(len(out)):
        slopes, share = vector(0), memory[j, 2 * SIZE]
        for i in range(0, SIZE, LANES):
            store(out, j, i, load(memory, j, i) * load(memory, j, SIZE + i))
            slopes += load(out, j, i) * load(weights, j, i) * load(curves.constants, SIZE, i)
        slope = total(slopes) * span * share * (share - 1)
        out[j, SIZE - 2] = own * slope
        all_slopes += slope
    for j in range(len(out)):
        out[j, SIZE - 1] = common * all_slopes


@inline
def locate(places: Vector) -> tuple[Vector, Vector]:
    """Return the knot below, and how far it is to the next. Even a NaN stays within a table."""
    along = min(max(0, places), 1) * (N_KNOTS - 1)
    knots = min(nearest_whole(along - 0.5), N_KNOTS - 2)
    return knots, along - knots


@inner
def bend(tables: Floats, inputs: Matrix, places: PackedMatrix) -> None:
    """Replace each column's two (input, row) `inputs` by its curves, and keep its `places`."""
    for j in range(len(places)):
        table = tables[j * SIZE :]
        for r in range(0, inputs.shape[1], LANES):
            store(places, j, r, load(inputs, 2 * j, r))
            knots, rest = locate(load(places, j, r))
            first, second, next_first, next_second = load_fours(table, 2 * knots)
            store(inputs, 2 * j, r, first + rest * (next_first - first))
            store(inputs, 2 * j + 1, r, second + rest * (next_second - second))


@inner
def bend_lanes(tables: PackedMatrix, inputs: Matrix) -> None:
    """Do the same for one vector, whose lanes each have their own (number, lane) `tables`."""
    for i in range(0, len(inputs), 2):
        knots, rest = locate(load(inputs, i, 0))
        values, left = (vector(0), vector(0)), knots
        while any_lane(left > -1):  # Once for each knot, and they differ only for a blank.
            store(inputs, i, 0, left)
            knot = inputs[i, 0]
            for lane in range(1, LANES):
                knot = max(knot, inputs[i, lane])
            at, own = i * N_KNOTS + 2 * int(knot), left > knot - 0.5
            first, second = load(tables, at, 0), load(tables, at + 1, 0)
            values = (
                where(own, first + rest * (load(tables, at + 2, 0) - first), values[0]),
                where(own, second + rest * (load(tables, at + 3, 0) - second), values[1]),
            )
            left = where(own, -1, left)
        store(inputs, i, 0, values[0])
        store(inputs, i + 1, 0, values[1])


@inner
def backpropagate_curves(slopes: Matrix, places: PackedMatrix, banks: Floats, out: Floats) -> None:
    """Add the gradient in the tables to `out`, given that in the (input, row) curves."""
    tables, sums = block(out, 0, len(places), SIZE), block(banks, 0, N_BANKS, SIZE)
    turns = load(_TURN_STARTS, 0, 0)
    for j in range(len(places)):
        for r in range(0, slopes.shape[1], LANES):
            knots, rest = locate(load(places, j, r))
            odd = abs(knots - 2 * nearest_whole(knots * 0.5))
            first, second = load(slopes, 2 * j, r), load(slopes, 2 * j + 1, r)
            parts = first - first * rest, second - second * rest, first * rest, second * rest
            add_fours(banks, 2 * knots + odd * SIZE + turns, parts)
        for i in range(0, SIZE, LANES):
            found = load(tables, j, i)
            for bank in range(N_BANKS):
                found += load(sums, bank, i)
                store(sums, bank, i, 0)
            store(tables, j, i, found)
