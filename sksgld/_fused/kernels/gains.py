"""The twin of `GainPass`."""

from typing import NamedTuple

import numpy as np

from sksgld._fused.kernels.compiling import Floats, IntegerMatrix, PackedMatrix, inner

_ONE = np.float32(1)


class InputGains(NamedTuple):
    """A model's `Gains`, with no `terms` if it has none, and what they are in each chain."""

    terms: IntegerMatrix
    sizes: PackedMatrix
    spreading: Floats
    ceiling: np.float32
    n_units: int
    #: (chain, effect): the spread's factor on it.
    factors: PackedMatrix
    #: (chain, input): its gain, and the gradient in the logarithm of that.
    gains: PackedMatrix
    slopes: PackedMatrix


@inner
def apply_gains(own: InputGains, chain: int, weights: Floats) -> None:
    """Turn a position, in place, into the weights that it stands for. The effects stay."""
    gains, factors = own.gains[chain], own.factors[chain]
    effects = weights[len(weights) - len(factors) :]
    for i in range(len(effects)):
        factors[i] = np.exp(effects[0]) if own.spreading[i] else _ONE
    for j in range(len(gains)):
        total = np.float32(0)
        for k in range(own.terms.shape[1]):
            total += own.sizes[j, k] * effects[own.terms[j, k]] * factors[own.terms[j, k]]
        gains[j] = own.ceiling / (_ONE + own.ceiling * np.exp(-total))
    for unit in range(own.n_units):
        row = weights[unit * (len(gains) + 1) :]
        for j in range(len(gains)):
            row[j] *= gains[j]


@inner
def backpropagate_gains(own: InputGains, chain: int, weights: Floats, gradient: Floats) -> None:
    """Turn the gradient in the last `weights`, which is 0 in the effects, into the position's."""
    gains, factors, slopes = own.gains[chain], own.factors[chain], own.slopes[chain]
    for j in range(len(gains)):
        slopes[j] = 0
    for unit in range(own.n_units):
        values, row = weights[unit * (len(gains) + 1) :], gradient[unit * (len(gains) + 1) :]
        for j in range(len(gains)):
            slopes[j] += values[j] * row[j]
        for j in range(len(gains)):
            row[j] *= gains[j]
    effects, out = weights[len(weights) - len(factors) :], gradient[len(weights) - len(factors) :]
    for j in range(len(gains)):
        slope = slopes[j] * (_ONE - gains[j] / own.ceiling)
        for k in range(own.terms.shape[1]):
            out[own.terms[j, k]] += slope * own.sizes[j, k] * factors[own.terms[j, k]]
    for i in range(1, len(out)):
        out[0] += out[i] * effects[i] * own.spreading[i]
