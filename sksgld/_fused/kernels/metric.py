"""The rotations of a sampler's `Metric`."""

from typing import NamedTuple

import numpy as np

from sksgld._fused.kernels.compiling import (
    Floats,
    IntegerMatrix,
    Matrix,
    PackedMatrix,
    inner,
    spliced,
)
from sksgld._fused.kernels.matrices import block, copy, product


class Rotations(NamedTuple):
    """The bases of all chains, and the memory in which one thread applies a chain's."""

    #: Of each block: where it starts in a position, its rows and columns, and where one chain's
    #: left and right bases start, or -1 for a side that is not rotated.
    blocks: IntegerMatrix
    #: Side after side, each with the chain first.
    bases: Floats
    covariances: Floats
    n_chains: int
    covariance_memory: np.float32
    #: One chain's bases: as they are, transposed, and squared.
    own: PackedMatrix
    #: Two rows, each as long as any block or basis.
    spare: PackedMatrix


@spliced
def take_bases(rotations: Rotations, chain: int) -> None:
    """Fill `own` for a chain."""
    plain, transposed, squared = rotations.own[0], rotations.own[1], rotations.own[2]
    for number in range(len(rotations.blocks)):
        for side in range(2):
            size, start = rotations.blocks[number, 1 + side], rotations.blocks[number, 3 + side]
            if start >= 0:
                first = start * rotations.n_chains + chain * size * size
                basis = block(rotations.bases, first, size, size)
                copy(basis, block(plain, start, size, size))
                copy(basis.T, block(transposed, start, size, size))
    for i in range(len(plain)):
        squared[i] = plain[i] * plain[i]


@inner
def rotate(rotations: Rotations, bases: Floats, source: Floats, out: Floats) -> None:
    """Write Lᵀ X R for each block X of `source`, with L and R from a row of `own`."""
    for number in range(len(rotations.blocks)):
        start, n_rows, n_columns, left, right = rotations.blocks[number]
        matrix, result = (
            block(source, start, n_rows, n_columns),
            block(out, start, n_rows, n_columns),
        )
        if left >= 0:
            halfway = result if right < 0 else block(rotations.spare[0], 0, n_rows, n_columns)
            product(block(bases, left, n_rows, n_rows).T, matrix, halfway)
            matrix = halfway
        if right >= 0:
            product(matrix, block(bases, right, n_columns, n_columns), result)
        elif left < 0:
            copy(matrix, result)


@spliced
def _observe_side(rotations: Rotations, chain: int, start: int, a: Matrix, b: Matrix) -> None:
    size = len(a)
    product(a, b, block(rotations.spare[1], 0, size, size))
    covariance = rotations.covariances[start * rotations.n_chains + chain * size * size :]
    news = rotations.spare[1]
    for i in range(size * size):
        covariance[i] = covariance[i] * rotations.covariance_memory + news[i]


@spliced
def observe(rotations: Rotations, chain: int, gradient: Floats) -> None:
    """Fold a gradient into a chain's covariances."""
    for number in range(len(rotations.blocks)):
        start, n_rows, n_columns, left, right = rotations.blocks[number]
        matrix = block(gradient, start, n_rows, n_columns)
        if left >= 0:
            transposed = block(rotations.spare[0], 0, n_columns, n_rows)
            copy(matrix.T, transposed)
            _observe_side(rotations, chain, left, matrix, transposed)
        if right >= 0:
            _observe_side(rotations, chain, right, matrix.T, matrix)
