"""The MLP's forward and backward passes, on a block of rows at a time."""

from typing import NamedTuple

import numpy as np

from sksgld._kernels.compiling import (
    Floats,
    IntegerMatrix,
    Integers,
    Matrix,
    PackedMatrix,
    Whole,
    inline,
    inner,
)
from sksgld._kernels.constants import SILU_MINIMUM
from sksgld._kernels.curves import backpropagate_curves, bend
from sksgld._kernels.functions import sigmoid
from sksgld._kernels.matrices import add_dots, block, gather, product
from sksgld._kernels.vectors import LANES, load, store, total, vector, where

ACTIVATIONS = ("silu", "rising silu", "relu", "tanh", "logistic")
_SILU, _RISING_SILU, _RELU, _TANH = range(4)
#: The most rows in a block. An odd number of cache lines, so that a column spreads over the cache.
BLOCK_ROWS = 17 * 16


class Layers(NamedTuple):
    """An MLP, and the memory in which one thread evaluates it."""

    #: Of each layer: where its weights start, their rows and columns, and where in `values` its
    #: inputs and its sums start. A hidden layer's units are the next one's inputs.
    places: IntegerMatrix
    #: Where in `values` the linear term starts, and where it ends with the first layer's sums.
    linear: Integers
    activation: int
    #: Where the numbers of each embedded input start in a position.
    embedded: Integers
    #: The input that each is multiplied by, which is the constant unless it is a slope.
    factors: Integers
    #: (value, row), starting with a table's columns. It is made full of ones, for the biases.
    values: PackedMatrix
    #: (embedded input, row): where in a position each value came from.
    sources: IntegerMatrix
    #: The first input that is a curve, and where the curves' tables start in a position.
    first_curve: int
    tables: int
    #: (column, row): the places along the curves.
    along: PackedMatrix
    #: Zeros, for `backpropagate_curves`.
    banks: Floats
    #: (1, row): 1 over the copies that each row stands for.
    shares: PackedMatrix


@inner
def activate(activation: int, sums: Matrix, units: Matrix, training: np.bool) -> None:
    """Write the units. In `training`, replace their sums by the activation's derivative."""
    for i in range(len(sums)):
        rows = range(0, sums.shape[1], LANES)
        for r in range(0, sums.shape[1] * (activation == _RISING_SILU), LANES):
            store(
                sums, i, r, where(load(sums, i, r) < SILU_MINIMUM, SILU_MINIMUM, load(sums, i, r))
            )
        if activation <= _RISING_SILU and not training:
            for r in rows:
                store(units, i, r, load(sums, i, r) * sigmoid(load(sums, i, r)))
        elif activation <= _RISING_SILU:
            for r in rows:
                z = load(sums, i, r)
                s = sigmoid(z)
                store(units, i, r, z * s)
                store(sums, i, r, s + z * s * (1 - s))
        elif activation == _RELU:
            for r in rows:
                z = load(sums, i, r)
                store(units, i, r, max(z, 0))
                store(sums, i, r, where(z > 0, 1, 0))
        else:  # tanh z = 2 logistic(2z) - 1
            gain = 2 if activation == _TANH else 1
            for r in rows:
                s = sigmoid(gain * load(sums, i, r))
                store(units, i, r, gain * s - (gain - 1))
                store(sums, i, r, gain * gain * s * (1 - s))


@inner
def look_up(layers: Layers, position: Floats, n_rows: int) -> None:
    """Replace the places that the embedded inputs hold by the numbers at them."""
    first = layers.places[0, 2] - 1 - len(layers.embedded)
    for i, start in enumerate(layers.embedded):
        own, sources, factor = layers.values[first + i], layers.sources[i], layers.factors[i]
        for r in range(n_rows):
            sources[r] = start + np.int32(own[r])
        for r in range(n_rows):
            own[r] = position[np.uint64(sources[r])]
        for r in range(0, n_rows * (factor < layers.places[0, 2] - 1), LANES):
            store(
                layers.values,
                first + i,
                r,
                load(layers.values, first + i, r) * load(layers.values, factor, r),
            )


@inner
def read_curves(layers: Layers, position: Floats, n_rows: int) -> None:
    """Replace the places along the curves by the curves' values."""
    bend(position[layers.tables :], layers.values[layers.first_curve :, :n_rows], layers.along)


@inner
def end_layer(layers: Layers, layer: Whole, n_rows: int, training: np.bool) -> None:
    """Go from a layer's sums to its units or, in the last layer, to the outputs."""
    values, places, sums = layers.values[:, :n_rows], layers.places, layers.places[layer, 4]
    if layer + 1 < len(places):
        own = values[sums : sums + places[layer + 1, 2] - 1]
        activate(layers.activation, own, values[places[layer + 1, 3] :], training)
        return
    linear = values[layers.linear[0] : layers.linear[1]]
    for i in range(len(linear)):
        for r in range(0, n_rows, LANES):
            store(values, sums + i, r, load(values, sums + i, r) + load(linear, i, r))


@inner
def forward(
    layers: Layers, position: Floats, n_rows: int, start_at: Whole, training: np.bool
) -> None:
    """Fill in the layers from `start_at` on. `backward` can follow only in `training`."""
    values, places = layers.values[:, :n_rows], layers.places
    for layer in range(start_at, len(places)):
        start, n_units, n_inputs, inputs, sums = places[layer]
        weights = block(position, start, n_units, n_inputs)
        product(weights, values[inputs:], values[sums : sums + n_units])
        end_layer(layers, layer, n_rows, training)


@inner
def pass_over(
    layers: Layers, table: PackedMatrix, rows: Integers, position: Floats, training: np.bool
) -> int:
    """Go `forward` on a block of a table's rows, and return their count in whole vectors."""
    n_rows = -(-len(rows) // LANES) * LANES
    gather(table, rows, layers.values)
    look_up(layers, position, n_rows)
    read_curves(layers, position, n_rows)
    forward(layers, position, n_rows, np.int64(0), training)
    return n_rows


@inner
def backward(
    layers: Layers,
    position: Floats,
    n_rows: int,
    gradient: Floats,
    input_squares: Floats,
    copies: Floats,
    table: PackedMatrix,
    upcoming: Integers,
) -> None:
    """Given a gradient in place of the outputs, add the position's to `gradient`.

    For each embedded input, the squares of the rows' gradients are added to `input_squares`, where
    a row stands for its `copies`. The last two arguments are for `add_dots`.
    """
    values, places = layers.values[:, :n_rows], layers.places
    linear = values[layers.linear[0] : layers.linear[1]]
    for i in range(len(linear)):
        for r in range(0, n_rows, LANES):
            store(linear, i, r, load(values, places[-1, 4] + i, r))
    for r in range(len(copies) if len(input_squares) else 0):
        layers.shares[0, r] = 1 / copies[r]
    for layer in range(len(places) - 1, -1, -1):
        start, n_units, n_inputs, inputs, sums = places[layer]
        own = block(gradient, start, n_units, n_inputs)
        add_dots(values[sums:], values[inputs:], own, table, upcoming[:0] if layer else upcoming)
        # The inputs have served, so their own gradient takes their place.
        first, end = 0 if layer else layers.first_curve, n_inputs - 1
        weights = block(position, start, n_units, n_inputs).T[first:end]
        below = values[inputs + first : inputs + end]
        product(weights, values[sums:], below)
        for i in range(len(below) if layer else 0):
            slopes = places[layer - 1, 4] + i
            for r in range(0, n_rows, LANES):
                store(values, slopes, r, load(values, slopes, r) * load(below, i, r))
    backpropagate_curves(below, layers.along, layers.banks, gradient[layers.tables :])
    below = below[2 * len(layers.along) :]
    for i in range(len(below)):
        squares = vector(0)
        for r in range(0, n_rows, LANES):
            slope = load(below, i, r) * load(values, layers.factors[i], r)
            store(below, i, r, slope)
            squares += slope * slope * load(layers.shares, 0, r)
        input_squares[i] += total(squares)
    # A sum must wait for the last one at its place, so the inputs take turns.
    for r in range(n_rows):
        for i in range(len(below)):
            gradient[np.uint64(layers.sources[i, r])] += below[i, r]


@inline
def block_rows(n_rows: int, least_blocks: int) -> int:
    """Return the size of the fewest equal blocks, in whole vectors, that hold so many rows."""
    n_blocks = max(-(-n_rows // BLOCK_ROWS), least_blocks)
    return -(-n_rows // (n_blocks * LANES)) * LANES
