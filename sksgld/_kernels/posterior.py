"""The gradient of the energy on a minibatch, in parts that different threads may take."""

from typing import NamedTuple

import numpy as np

from sksgld._kernels.compiling import (
    Floats,
    IntegerMatrix,
    Integers,
    IntegerStack,
    PackedMatrix,
    Stack,
    entry,
    inner,
)
from sksgld._kernels.curves import ChainCurves, backpropagate_tables, trace
from sksgld._kernels.friction import Friction, brake
from sksgld._kernels.gains import ChainGains, apply_gains, backpropagate_gains
from sksgld._kernels.likelihoods import differentiate
from sksgld._kernels.matrices import copy_vectors
from sksgld._kernels.network import Layers, backward, block_rows, pass_over
from sksgld._kernels.noise import Density
from sksgld._kernels.vectors import LANES, load, store

NOW, EARLIER = range(2)


class Energy(NamedTuple):
    """A posterior without its data. The first three fields hold one thread's memory.

    All threads share the rest, whose arrays have the chain first.
    """

    layers: Layers
    friction: Friction
    likelihood: Density
    gains: ChainGains
    curves: ChainCurves
    precision: PackedMatrix
    #: What the position stands for, `NOW` and before its last move.
    weights: Stack
    #: (chain, part, ...): what `backward` adds up, for each part of a batch.
    part_gradients: Stack
    part_squares: Stack
    #: Their totals, with the prior's gradient.
    gradient: PackedMatrix
    input_squares: PackedMatrix


class Minibatches(NamedTuple):
    """Rows of a `TrainingData.table`, and the factor on their weights."""

    table: PackedMatrix
    #: (batch, chain, row) numbers. Where the factor is 1 they are all the rows, and one batch.
    rows: IntegerStack
    #: How often each was drawn, and (batch, chain) counts of the rows that are in use.
    copies: Stack
    lengths: IntegerMatrix
    factor: np.float32


@inner
def _to_weights(gains: ChainGains, curves: ChainCurves, chain: int, position: Floats) -> None:
    apply_gains(gains, chain, position)
    trace(curves, chain, position)


@inner
def begin_gradient(
    energy: Energy, chain: int, positions: PackedMatrix, moves: PackedMatrix
) -> None:
    """Write the chain's `weights`. Without `moves` there is no friction."""
    position, weights = positions[chain], energy.weights[chain]
    now, earlier = weights[NOW], weights[EARLIER]
    if len(moves):
        move = moves[chain]
        for i in range(len(position)):
            earlier[i] = position[i] - move[i]
        _to_weights(energy.gains, energy.curves, chain, earlier)
    for i in range(len(position)):
        now[i] = position[i]
    _to_weights(energy.gains, energy.curves, chain, now)


@inner
def add_part(
    energy: Energy, chain: int, part: int, batches: Minibatches, batch: int, braking: bool
) -> None:
    """Differentiate the likelihood on one part of a batch, a block of rows at a time."""
    gradient, squares = energy.part_gradients[chain, part], energy.part_squares[chain, part]
    for i in range(len(gradient)):
        gradient[i] = 0
    for i in range(len(squares)):
        squares[i] = 0
    layers, table, weights = energy.layers, batches.table, energy.weights[chain]
    n_parts, last = energy.part_gradients.shape[1], table.shape[1] - 1
    batch %= len(batches.rows)
    rows = batches.rows[batch, chain, : batches.lengths[batch, chain]]
    size = block_rows(len(rows), n_parts)
    n_blocks = -(-len(rows) // size)
    for number in range(part * n_blocks // n_parts, (part + 1) * n_blocks // n_parts):
        some = rows[number * size :][:size]
        copies = batches.copies[batch, chain, number * size :][: len(some)]
        n_rows = pass_over(layers, table, some, weights[NOW], np.True_)
        values, factors = layers.values[:, :n_rows], layers.values[last]
        outputs = values[layers.places[-1, 4] :]
        for r in range(len(some)):
            factors[r] *= batches.factor * copies[r]
        for r in range(len(some), n_rows):
            factors[r] = 0
        if braking:
            copy_vectors(outputs, energy.friction.outputs, 0)
        differentiate(energy.likelihood, chain, outputs, values[layers.places[0, 2] : last])
        for i in range(len(outputs)):
            for r in range(0, n_rows, LANES):
                store(outputs, i, r, load(outputs, i, r) * load(values, last, r))
        if braking:
            brake(energy.friction, table, some, copies, weights[EARLIER], outputs)
        upcoming = rows[(number + 1) * size :]
        if not len(upcoming):
            upcoming = batches.rows[(batch + 1) % len(batches.rows), chain]
        backward(layers, weights[NOW], n_rows, gradient, squares, copies, table, upcoming[:size])


@inner
def end_gradient(energy: Energy, chain: int, position: Floats) -> None:
    """Write the chain's `Posterior.gradient`. Its parts are added up in their own order."""
    gradient, precision = energy.gradient[chain], energy.precision[chain]
    total, squares = energy.part_gradients[chain, 0], energy.part_squares[chain]
    for part in range(1, len(squares)):
        more = energy.part_gradients[chain, part]
        for i in range(len(total)):
            total[i] += more[i]
        for i in range(squares.shape[1]):
            squares[0, i] += squares[part, i]
    for i in range(squares.shape[1]):
        energy.input_squares[chain, i] = squares[0, i]
    backpropagate_tables(energy.curves, chain, position, total)
    backpropagate_gains(energy.gains, chain, position, energy.weights[chain, NOW], total)
    for i in range(len(position)):
        gradient[i] = total[i] + precision[i] * position[i]


@entry
def probe(
    layers: Layers,
    gains: ChainGains,
    curves: ChainCurves,
    table: PackedMatrix,
    rows: Integers,
    chain: int,
    position: Floats,
    out: PackedMatrix,
) -> None:
    """Write a chain's (output, row) outputs, in whole vectors. The `position` is used up."""
    _to_weights(gains, curves, chain, position)
    size = block_rows(len(rows), 1)
    for first in range(0, len(rows), size):
        n_rows = pass_over(layers, table, rows[first : first + size], position, np.False_)
        copy_vectors(layers.values[layers.places[-1, 4] :, :n_rows], out, first)
