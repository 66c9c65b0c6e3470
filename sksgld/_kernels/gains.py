"""The twins of `SignPass` and `GainPass`."""

from typing import NamedTuple

import numpy as np

from sksgld._kernels.compiling import Floats, IntegerMatrix, Integers, PackedMatrix, inner
from sksgld._kernels.functions import sigmoid
from sksgld._kernels.vectors import LANES, load, store

_ONE = np.float32(1)


class ChainGains(NamedTuple):
    """A model's `Gains`, with no `terms` if it has none, and what they are in each chain."""

    terms: IntegerMatrix
    sizes: PackedMatrix
    spreading: Floats
    #: Two rows, in whole vectors: the ceilings, and their logarithms.
    ceilings: PackedMatrix
    spans: IntegerMatrix
    ones: Integers
    #: The places and the factors of its `Signs`.
    signed: Integers
    signs: Floats
    #: (chain, effect): its value, with the spread's factor.
    effects: PackedMatrix
    #: (chain, gain), in whole vectors: its value, and the gradient in the logarithm of that.
    gains: PackedMatrix
    slopes: PackedMatrix


@inner
def apply_gains(own: ChainGains, chain: int, weights: Floats) -> None:
    """Turn a position, in place, into the weights that it stands for. The effects stay."""
    for i in range(len(own.signed)):
        place = np.uintp(own.signed[i])
        weights[place] = own.signs[i] * abs(weights[place])
    gains, effects = own.gains[chain], own.effects[chain]
    plain = weights[len(weights) - len(effects) :]
    spread = np.exp(plain[0]) if len(plain) else _ONE
    for i in range(len(effects)):
        effects[i] = plain[i] * (spread if own.spreading[i] else _ONE)
    for j in range(len(own.terms)):
        total = np.float32(0)
        for k in range(own.terms.shape[1]):  # An unsigned index needs no test of its sign.
            total += own.sizes[j, k] * effects[np.uintp(own.terms[j, k])]
        gains[j] = total
    for j in range(0, len(own.terms), LANES):
        share = sigmoid(load(own.gains, chain, j) - load(own.ceilings, 1, j))
        store(own.gains, chain, j, share * load(own.ceilings, 0, j))
    for span in range(len(own.spans)):
        start, n_rows, first, end = own.spans[span]
        some = gains[first:end]
        for unit in range(n_rows):
            row = weights[start + unit * (len(some) + 1) :]
            for j in range(len(some)):
                row[j] *= some[j]
    for i in range(len(own.ones)):
        weights[own.ones[i]] = _ONE


@inner
def backpropagate_gains(
    own: ChainGains, chain: int, position: Floats, weights: Floats, gradient: Floats
) -> None:
    """Turn the gradient in the last `weights`, which is 0 in the effects, into the position's."""
    gains, effects, slopes = own.gains[chain], own.effects[chain], own.slopes[chain]
    for j in range(len(slopes)):
        slopes[j] = 0
    for span in range(len(own.spans)):
        start, n_rows, first, end = own.spans[span]
        some, sums = gains[first:end], slopes[first:end]
        for unit in range(n_rows):
            place = start + unit * (len(some) + 1)
            values, row = weights[place:], gradient[place:]
            for j in range(len(some)):
                sums[j] += values[j] * row[j]
            for j in range(len(some)):
                row[j] *= some[j]
    out = gradient[len(weights) - len(effects) :]
    for j in range(len(own.terms)):
        slope = slopes[j] * (_ONE - gains[j] / own.ceilings[0, j])
        for k in range(own.terms.shape[1]):
            if own.sizes[j, k]:
                out[np.uintp(own.terms[j, k])] += slope * own.sizes[j, k]
    spread = np.exp(weights[len(weights) - len(effects)]) if len(effects) else _ONE
    for i in range(1, len(out)):
        if own.spreading[i]:
            out[0] += out[i] * effects[i]
            out[i] *= spread
    for i in range(len(own.signed)):
        place = np.uintp(own.signed[i])
        gradient[place] *= own.signs[i] * np.sign(position[place])
