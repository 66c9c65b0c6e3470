"""The network's outputs at every draw. All kernels give a row the same arithmetic."""

from typing import NamedTuple

import numpy as np

from sksgld._kernels.compiling import IntegerMatrix, Integers, PackedMatrix, Stack, entry, inner
from sksgld._kernels.curves import bend_lanes
from sksgld._kernels.network import Layers, block_rows, end_layer, forward, look_up, read_curves
from sksgld._kernels.vectors import LANES, any_lane, load, store, vector, where

_MAX_OUTPUT = 1e9


class Imputed(NamedTuple):
    """What each draw adds to unknown inputs."""

    #: The inputs that have any, their (such input, row) missingness, and (draw, input) values.
    inputs: Integers
    missingness: PackedMatrix
    values: PackedMatrix
    #: The input and the row of each cell that gets more, and (draw, cell) amounts.
    cells: IntegerMatrix
    changes: PackedMatrix


@inner
def _write(layers: Layers, n_rows: int, out: PackedMatrix, first: int) -> bool:
    """Copy the outputs to the columns from `first` on, and tell whether they are sound."""
    sound, outputs = vector(1), layers.values[layers.places[-1, 4] :]
    for i in range(len(out)):
        for r in range(0, n_rows, LANES):
            store(out, i, first + r, load(outputs, i, r))
            sound = where(abs(load(outputs, i, r)) < _MAX_OUTPUT, sound, 0)
    return not any_lane(sound < 1)


@entry
def evaluate(
    layers: Layers, positions: PackedMatrix, inputs: PackedMatrix, imputed: Imputed, out: Stack
) -> bool:
    """Write the (draw, output, row) outputs for (input, row) inputs, in whole vectors of rows.

    Return whether float32 holds all outputs with room to spare.
    """
    values, size, sound = layers.values, block_rows(inputs.shape[1], 1), True
    first_embedded, cells = len(inputs) - 1 - len(layers.embedded), imputed.cells
    for first in range(0, inputs.shape[1], size):
        n_rows = min(size, inputs.shape[1] - first)
        for i in range(len(inputs)):
            for r in range(0, n_rows, LANES):
                store(values, i, r, load(inputs, i, first + r))
        look_up(layers, positions[0], n_rows)
        for draw in range(len(positions)):
            position = positions[draw]
            for i in range(layers.first_curve, first_embedded, 2):
                for r in range(0, n_rows, LANES):
                    store(values, i, r, load(inputs, i, first + r))
            for i in range(len(layers.embedded)):
                at = first_embedded + i
                own, sources = values[at], layers.sources[i]
                for r in range(n_rows):
                    own[r] = position[np.uint64(sources[r])]
                for r in range(0, n_rows * (layers.factors[i] < len(inputs) - 1), LANES):
                    factor = load(inputs, layers.factors[i], first + r)
                    store(values, at, r, load(values, at, r) * factor)
            for n, i in enumerate(imputed.inputs):
                for r in range(0, n_rows, LANES):
                    known = load(inputs, i, first + r) if i < first_embedded else load(values, i, r)
                    change = load(imputed.missingness, n, first + r) * imputed.values[draw, i]
                    store(values, i, r, known + change)
            for n in range(len(cells)):
                if first <= cells[n, 1] < first + n_rows:
                    values[cells[n, 0], cells[n, 1] - first] += imputed.changes[draw, n]
            read_curves(layers, position, n_rows)
            forward(layers, position, n_rows, np.int64(0), np.False_)
            sound &= _write(layers, n_rows, out[draw], first)
    return sound


@entry
def evaluate_sums(
    layers: Layers, positions: PackedMatrix, sums: Stack, shifts: PackedMatrix, out: Stack
) -> bool:
    """Do the same from the input layer's (draw, unit, row) sums, plus (draw, unit) `shifts`."""
    own, size, sound = layers.values[layers.places[0, 4] :], block_rows(sums.shape[2], 1), True
    for first in range(0, sums.shape[2], size):
        n_rows = min(size, sums.shape[2] - first)
        for draw in range(len(positions)):
            for i in range(sums.shape[1]):
                for r in range(0, n_rows, LANES):
                    store(own, i, r, load(sums[draw], i, first + r) + shifts[draw, i])
            end_layer(layers, np.int64(0), n_rows, np.False_)
            forward(layers, positions[draw], n_rows, np.int64(1), np.False_)
            sound &= _write(layers, n_rows, out[draw], first)
    return sound


@entry
def evaluate_few(
    layers: Layers,
    positions: Stack,
    inputs: PackedMatrix,
    missingness: PackedMatrix,
    imputations: Stack,
    out: Stack,
) -> bool:
    """Serve too few (row, input) inputs to fill a vector. Here the lanes are draws.

    `positions` and `imputations` are (group of draws, number, lane). The first row fills `out`.
    """
    values, places, sound = layers.values[:, :LANES], layers.places, True
    first_embedded = inputs.shape[1] - 1 - len(layers.embedded)
    for group in range(len(positions)):
        weights = positions[group]
        for row in range(len(inputs)):
            for i in range(inputs.shape[1]):
                value = vector(inputs[row, i])
                if first_embedded <= i < first_embedded + len(layers.embedded):
                    place = layers.embedded[i - first_embedded] + int(inputs[row, i])
                    value = (
                        load(weights, place, 0) * inputs[row, layers.factors[i - first_embedded]]
                    )
                if len(missingness):
                    value += missingness[row, i] * load(imputations[group], i, 0)
                store(values, i, 0, value)
            bend_lanes(weights[layers.tables :], values[layers.first_curve : first_embedded])
            for layer in range(len(places)):
                start, n_units, n_inputs, first, sums = places[layer]
                for unit in range(n_units):
                    total = vector(0)
                    for i in range(n_inputs):
                        weight = load(weights, start + unit * n_inputs + i, 0)
                        total += weight * load(values, first + i, 0)
                    store(values, sums + unit, 0, total)
                end_layer(layers, layer, LANES, np.False_)
            for lane in range(min(LANES, len(out) - group * LANES)):
                own = out[group * LANES + lane]
                for i in range(len(own)):
                    output = values[places[-1, 4] + i, lane]
                    sound &= abs(output) < _MAX_OUTPUT
                    if row:
                        own[i, row] = output
                    else:
                        store(own, i, 0, output)
    return sound
