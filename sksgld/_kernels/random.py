"""Random numbers by SplitMix64 (Steele, Lea & Flood 2014).

Its n-th number needs none of those before it, so it does not matter how many steps a call takes.
"""

import math

import numpy as np

from sksgld._kernels.compiling import (
    Floats,
    IntegerMatrix,
    Integers,
    IntegerStack,
    PackedMatrix,
    Words,
    entry,
    inline,
    inner,
)

_GOLDEN, _FIRST_MIX, _SECOND_MIX = map(
    np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)
_HALF, _SPACING = map(np.float32, (0.5, math.sqrt(12 / (256**2 - 1))))


@inline
def _word(key: np.uint64, number: int) -> np.uint64:
    state = key + np.uint64(number + 1) * _GOLDEN
    mixed = (state ^ (state >> np.uint64(30))) * _FIRST_MIX
    mixed = (mixed ^ (mixed >> np.uint64(27))) * _SECOND_MIX
    return mixed ^ (mixed >> np.uint64(31))


@inner
def cheap_noise(key: np.uint64, step: int, words: Words, out: Floats) -> None:
    """Write a step's `CheapNoise`. `words` has room for a byte for each number."""
    for i in range(len(words)):
        words[i] = _word(key, step * len(words) + i)
    numbers = words.view(np.int8)
    for i in range(len(out)):
        out[i] = (np.float32(numbers[i]) + _HALF) * _SPACING


@entry
def draw_rows(keys: Words, first_batch: int, n_rows: int, out: IntegerStack) -> None:
    """Write (batch, chain, row) row numbers, given a key for each chain."""
    n_batches, n_chains, size = out.shape
    for batch in range(n_batches):
        for chain in range(n_chains):
            key, start, rows = keys[chain], (first_batch + batch) * size, out[batch, chain]
            for r in range(size):
                rows[r] = np.int64(_word(key, start + r) >> np.uint64(12)) * 2.0**-52 * n_rows


@entry
def merge_repeats(
    rows: IntegerMatrix, tally: Integers, copies: PackedMatrix, lengths: Integers
) -> None:
    """Move each batch's distinct rows to its start, in the order drawn, and count their copies.

    `tally` has a 0 for each row of the table, and is left so.
    """
    for batch in range(len(rows)):
        own, length = rows[batch], 0
        for row in own:
            own[length] = row
            length += tally[row] == 0
            tally[row] += 1
        for r in range(length):
            copies[batch, r], tally[own[r]] = tally[own[r]], 0
        lengths[batch] = length
