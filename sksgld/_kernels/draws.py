"""The network's outputs at every draw. Both kernels give a row the same arithmetic."""

import numpy as np

from sksgld._kernels.compiling import PackedMatrix, Stack, entry
from sksgld._kernels.network import Layers, block_rows, end_layer, forward, look_up
from sksgld._kernels.vectors import LANES, any_lane, load, store, vector, where

_MAX_OUTPUT = 1e9


@entry
def evaluate(
    layers: Layers,
    positions: PackedMatrix,
    inputs: PackedMatrix,
    missingness: PackedMatrix,
    imputations: PackedMatrix,
    out: Stack,
) -> bool:
    """Write the (draw, output, row) outputs for (input, row) inputs, in whole vectors of rows.

    Unless `missingness` is empty, a draw adds it to the inputs, times its own `imputations`. Return
    whether float32 holds all outputs with room to spare.
    """
    sound = vector(1)
    values, outputs, size = layers.values, layers.places[-1, 4], block_rows(inputs.shape[1], 1)
    for first in range(0, inputs.shape[1], size):
        n_rows = min(size, inputs.shape[1] - first)
        for draw in range(len(positions)):
            for i in range(
                len(inputs) if len(missingness) or len(layers.embedded) or not draw else 0
            ):
                for r in range(0, n_rows, LANES):
                    store(values, i, r, load(inputs, i, first + r))
            look_up(layers, positions[draw], n_rows)
            for i in range(len(missingness)):
                for r in range(0, n_rows, LANES):
                    change = load(missingness, i, first + r) * imputations[draw, i]
                    store(values, i, r, load(values, i, r) + change)
            forward(layers, positions[draw], n_rows, np.False_)
            for i in range(out.shape[1]):
                for r in range(0, n_rows, LANES):
                    output = load(values, outputs + i, r)
                    store(out[draw], i, first + r, output)
                    sound = where(abs(output) < _MAX_OUTPUT, sound, 0)
    return not any_lane(sound < 1)


@entry
def evaluate_few(
    layers: Layers,
    positions: Stack,
    inputs: PackedMatrix,
    missingness: PackedMatrix,
    imputations: Stack,
    out: Stack,
) -> bool:
    """Do the same for too few (row, input) inputs to fill a vector. Here the lanes are draws.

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
                    value = load(weights, place, 0)
                if len(missingness):
                    value += missingness[row, i] * load(imputations[group], i, 0)
                store(values, i, 0, value)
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
