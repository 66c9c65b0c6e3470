"""The gradient of the energy on a minibatch."""

from typing import NamedTuple

import numpy as np

from sksgld._fused.kernels.compiling import IntegerMatrix, PackedMatrix, entry, inner
from sksgld._fused.kernels.gains import InputGains, apply_gains, backpropagate_gains
from sksgld._fused.kernels.matrices import gather
from sksgld._fused.kernels.network import Layers, backward, block_rows, forward, look_up
from sksgld._fused.kernels.noise import Likelihood
from sksgld._fused.kernels.responses import differentiate
from sksgld._fused.kernels.vectors import LANES, load, store


class Energy(NamedTuple):
    """A posterior without its data. Arrays have the chain first."""

    layers: Layers
    gains: InputGains
    likelihood: Likelihood
    precision: PackedMatrix
    #: Results: see `backward`.
    gradient: PackedMatrix
    input_squares: PackedMatrix


class Minibatches(NamedTuple):
    """(batch, row) numbers of rows of a `TrainingData.table`, and the factor on their weights."""

    table: PackedMatrix
    rows: IntegerMatrix
    factor: np.float32


@inner
def differentiate_energy(
    energy: Energy, batches: Minibatches, batch: int, positions: PackedMatrix, chain: int
) -> None:
    """Write one chain's gradient on one of the batches."""
    layers, position, gradient = energy.layers, positions[chain], energy.gradient[chain]
    precision, input_squares = energy.precision[chain], energy.input_squares[chain]
    rows, weights = batches.rows[batch], batches.table.shape[1] - 1
    parameters = position
    if len(energy.gains.terms):
        apply_gains(energy.gains, position)
        parameters = energy.gains.weights
    for i in range(len(position)):
        gradient[i] = 0
    for i in range(len(input_squares)):
        input_squares[i] = 0
    size = block_rows(len(rows))
    for first in range(0, len(rows), size):
        some = rows[first : first + size]
        n_rows = -(-len(some) // LANES) * LANES
        values = layers.values[:, :n_rows]
        gather(batches.table, some, values)
        for r in range(len(some), n_rows):
            values[weights, r] = 0
        look_up(layers, parameters, n_rows)
        forward(layers, parameters, n_rows, np.True_)
        outputs = values[layers.places[-1, 4] :]
        differentiate(energy.likelihood, chain, outputs, values[layers.places[0, 2] : weights])
        for i in range(len(outputs)):
            for r in range(0, n_rows, LANES):
                weight = load(values, weights, r) * batches.factor
                store(outputs, i, r, load(outputs, i, r) * weight)
        backward(layers, parameters, n_rows, gradient, input_squares)
    if len(energy.gains.terms):
        backpropagate_gains(energy.gains, position, gradient)
    for i in range(len(position)):
        gradient[i] += precision[i] * position[i]


@entry
def gradients(
    energy: Energy, batches: Minibatches, positions: PackedMatrix, first: int, end: int
) -> None:
    """Write the gradients of the chains from `first` to `end`, on the last of the batches."""
    for chain in range(first, end):
        differentiate_energy(energy, batches, len(batches.rows) - 1, positions, chain)
