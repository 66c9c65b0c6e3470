"""The rotations of a sampler's `Metric`, and how they follow the gradients' covariances."""

from typing import NamedTuple

import numpy as np

from sksgld._kernels.compiling import (
    Floats,
    IntegerMatrix,
    Matrix,
    PackedMatrix,
    Stack,
    inline,
    inner,
)
from sksgld._kernels.matrices import block, copy, product

# As plain integers, each would have its own compilation of `rotate`.
PLAIN, TRANSPOSED, SQUARED = np.arange(3)
_MAX_PASSES = 5


class Rotations(NamedTuple):
    """The bases of all chains, and the memory in which one thread applies them."""

    #: Of each block: where it starts in a position, its rows and columns, and where one chain's
    #: left and right bases start, or -1 for a side that is not rotated.
    blocks: IntegerMatrix
    #: Side after side, each with the chain first.
    bases: Floats
    covariances: Floats
    covariance_memory: np.float32
    #: (chain, form, ...): the bases `PLAIN`, `TRANSPOSED` and `SQUARED`.
    forms: Stack
    #: Three rows, each as long as a position or any basis.
    spare: PackedMatrix


@inline
def _first(forms: Stack, chain: int, start: int, size: int) -> int:
    """Return where a chain's matrix for a side lies in `bases` or `covariances`."""
    return start * len(forms) + chain * size * size


@inner
def take_bases(rotations: Rotations, chain: int) -> None:
    """Fill a chain's `forms`."""
    forms = rotations.forms[chain]
    plain, squared = forms[PLAIN], forms[SQUARED]
    for number in range(len(rotations.blocks)):
        for side in range(2):
            size, start = rotations.blocks[number, 1 + side], rotations.blocks[number, 3 + side]
            if start >= 0:
                first = _first(rotations.forms, chain, start, size)
                basis = block(rotations.bases, first, size, size)
                copy(basis, block(plain, start, size, size))
                copy(basis.T, block(forms[TRANSPOSED], start, size, size))
    for i in range(len(plain)):
        squared[i] = plain[i] * plain[i]


@inner
def rotate(rotations: Rotations, chain: int, form: np.intp, source: Floats, out: Floats) -> None:
    """Write Lᵀ X R for each block X of `source`, with L and R from one of the chain's `forms`."""
    bases = rotations.forms[chain, form]
    for number in range(len(rotations.blocks)):
        start, n_rows, n_columns, left, right = rotations.blocks[number]
        matrix = block(source, start, n_rows, n_columns)
        result = block(out, start, n_rows, n_columns)
        if left >= 0:
            halfway = result if right < 0 else block(rotations.spare[0], 0, n_rows, n_columns)
            product(block(bases, left, n_rows, n_rows).T, matrix, halfway)
            matrix = halfway
        if right >= 0:
            product(matrix, block(bases, right, n_columns, n_columns), result)
        elif left < 0:
            values, places = source[start:], out[start:]
            for i in range(n_rows * n_columns):
                places[i] = values[i]


@inner
def observe(rotations: Rotations, chain: int, gradient: Floats) -> None:
    """Fold a gradient into a chain's covariances."""
    news = rotations.spare[1]
    for number in range(len(rotations.blocks)):
        first, n_rows, n_columns, left, _ = rotations.blocks[number]
        matrix = block(gradient, first, n_rows, n_columns)
        transposed = block(rotations.spare[0], 0, n_columns, n_rows)
        if left >= 0:
            copy(matrix.T, transposed)
        for side in range(2):
            size, start = rotations.blocks[number, 1 + side], rotations.blocks[number, 3 + side]
            if start >= 0:
                factor = matrix if side else transposed
                product(factor.T, factor, block(news, 0, size, size))
                covariance = rotations.covariances[_first(rotations.forms, chain, start, size) :]
                for i in range(size * size):
                    covariance[i] = covariance[i] * rotations.covariance_memory + news[i]


@inner
def _orthonormalize(vectors: Matrix, columns: Matrix, spare: Floats) -> bool:
    """Apply Gram-Schmidt to the rows of `vectors`, and write them to `columns` too.

    Where most of a vector cancels, rounding is a large part of the rest, so the pass is repeated.
    Return whether every vector was left with a length.
    """
    size = len(vectors)
    for i in range(size):
        along, overlap = block(spare, 0, 1, i), block(spare, size, 1, size)
        for count in range(_MAX_PASSES):
            product(vectors[i : i + 1], columns, along)
            product(along, vectors, overlap)
            squares = 0.0
            for j in range(size):
                vectors[i, j] -= overlap[0, j]
                squares += vectors[i, j] * vectors[i, j]
            if not 0 < squares < np.inf:
                return False
            unit = np.float32(1 / np.sqrt(squares))
            for j in range(size):
                vectors[i, j] = columns[j, i] = vectors[i, j] * unit
            if count and squares > 0.5:
                break
    return True


@inner
def rebase(rotations: Rotations, chain: int, momentum: Floats, mean_square: Floats) -> None:
    """Turn each basis Q towards the eigenbasis of its covariance C, by making C Q orthonormal.

    That is one step of the power method, as in SOAP. It costs far less than an eigendecomposition,
    and C changes little from one step to the next. The other arguments follow the change of basis.
    """
    spare, changes = rotations.spare, rotations.forms[chain, SQUARED]
    for number in range(len(rotations.blocks)):
        for side in range(2):
            size, start = rotations.blocks[number, 1 + side], rotations.blocks[number, 3 + side]
            if start < 0:
                continue
            first, greatest = _first(rotations.forms, chain, start, size), np.float32(1e-30)
            covariance, scaled = rotations.covariances[first:], spare[0]
            for i in range(size):
                greatest = max(greatest, covariance[i * (size + 1)])
            for i in range(size * size):
                scaled[i] = covariance[i] / greatest
            for i in range(0, size * size, size + 1):  # As in `_Side.rebase`, for a full rank.
                scaled[i] = scaled[i] * (1 + 1e-5) + 1e-12
            old, new = block(rotations.bases, first, size, size), block(scaled, 0, size, size)
            vectors = block(spare[1], 0, size, size)
            product(old.T, new, vectors)
            if not _orthonormalize(vectors, new, spare[2]):  # Any basis is valid.
                copy(old, new)
            product(old.T, new, block(changes, start, size, size))
            copy(new, old)
    for values in (momentum, mean_square):
        result = spare[1]
        rotate(rotations, chain, SQUARED, values, result)
        for i in range(len(values)):
            values[i] = result[i]
        for i in range(len(changes)):
            changes[i] *= changes[i]
