"""The gradient of the energy on a minibatch."""

from typing import NamedTuple

import numpy as np

from sksgld._fused.kernels.compiling import (
    Floats,
    IntegerStack,
    Matrix,
    PackedMatrix,
    entry,
    inner,
)
from sksgld._fused.kernels.gains import InputGains, apply_gains, backpropagate_gains
from sksgld._fused.kernels.matrices import gather
from sksgld._fused.kernels.network import Layers, backward, block_rows, forward, look_up
from sksgld._fused.kernels.noise import Likelihood
from sksgld._fused.kernels.responses import differentiate
from sksgld._fused.kernels.vectors import LANES, load, store, vector


class Before(NamedTuple):
    """One thread's memory for where a chain stood before its last move."""

    position: Floats
    gains: InputGains
    outputs: PackedMatrix


class Energy(NamedTuple):
    """A posterior without its data. Arrays have the chain first."""

    layers: Layers
    gains: InputGains
    likelihood: Likelihood
    precision: PackedMatrix
    #: Results: see `backward`.
    gradient: PackedMatrix
    input_squares: PackedMatrix
    before: Before


class Minibatches(NamedTuple):
    """Rows of a `TrainingData.table`, and the factor on their weights."""

    table: PackedMatrix
    #: (batch, chain, row) numbers. Where the factor is 1 they are all the rows, and one batch.
    rows: IntegerStack
    factor: np.float32


@inner
def _brake(slopes: Matrix, changes: Matrix) -> None:
    """Scale each row's `slopes` for friction, given the last `changes` in its outputs."""
    for r in range(0, slopes.shape[1], LANES):
        rise = vector(0)
        for i in range(len(slopes)):
            rise += load(slopes, i, r) * load(changes, i, r)
        factor = min(max(0.5 * rise + 1, 0), 2)
        for i in range(len(slopes)):
            store(slopes, i, r, load(slopes, i, r) * factor)


@inner
def differentiate_energy(
    energy: Energy,
    batches: Minibatches,
    batch: int,
    positions: PackedMatrix,
    moves: PackedMatrix,
    chain: int,
) -> None:
    """Write one chain's `Posterior.gradient` on one of the batches. `moves` may be empty."""
    layers, position, gradient = energy.layers, positions[chain], energy.gradient[chain]
    precision, input_squares = energy.precision[chain], energy.input_squares[chain]
    rows, weights = batches.rows[batch % len(batches.rows), chain], batches.table.shape[1] - 1
    braking, before = len(moves) > 0 and batches.factor > 1, energy.before
    parameters, earlier = position, before.position
    if braking:
        for i in range(len(position)):
            earlier[i] = position[i] - moves[chain, i]
    if len(energy.gains.terms):
        apply_gains(energy.gains, position)
        if braking:
            apply_gains(before.gains, earlier)
        parameters, earlier = energy.gains.weights, before.gains.weights
    for i in range(len(position)):
        gradient[i] = 0
    for i in range(len(input_squares)):
        input_squares[i] = 0
    size = block_rows(len(rows))
    for first in range(0, len(rows), size):
        some = rows[first : first + size]
        n_rows = -(-len(some) // LANES) * LANES
        values = layers.values[:, :n_rows]
        outputs, changes = values[layers.places[-1, 4] :], before.outputs[:, :n_rows]
        gather(batches.table, some, values)
        if braking:
            look_up(layers, earlier, n_rows)
            forward(layers, earlier, n_rows, np.False_)
            for i in range(len(outputs)):
                for r in range(0, n_rows, LANES):
                    store(changes, i, r, load(outputs, i, r))
            if len(layers.embedded):  # The look-up has replaced the places.
                gather(batches.table, some, values)
        for r in range(len(some), n_rows):
            values[weights, r] = 0
        look_up(layers, parameters, n_rows)
        forward(layers, parameters, n_rows, np.True_)
        for i in range(len(outputs) if braking else 0):
            for r in range(0, n_rows, LANES):
                store(changes, i, r, load(outputs, i, r) - load(changes, i, r))
        differentiate(energy.likelihood, chain, outputs, values[layers.places[0, 2] : weights])
        for i in range(len(outputs)):
            for r in range(0, n_rows, LANES):
                weight = load(values, weights, r) * batches.factor
                store(outputs, i, r, load(outputs, i, r) * weight)
        if braking:
            _brake(outputs, changes)
        backward(layers, parameters, n_rows, gradient, input_squares)
    if len(energy.gains.terms):
        backpropagate_gains(energy.gains, position, gradient)
    for i in range(len(position)):
        gradient[i] += precision[i] * position[i]


@entry
def gradients(
    energy: Energy,
    batches: Minibatches,
    positions: PackedMatrix,
    moves: PackedMatrix,
    first: int,
    end: int,
) -> None:
    """Write the gradients of the chains from `first` to `end`, on the last of the batches."""
    for chain in range(first, end):
        differentiate_energy(energy, batches, len(batches.rows) - 1, positions, moves, chain)
