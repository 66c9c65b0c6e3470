"""The twin of `GainPass`."""

from typing import NamedTuple

import numpy as np

from sksgld._fused.kernels.compiling import Floats, IntegerMatrix, PackedMatrix, inner

_ONE = np.float32(1)


class InputGains(NamedTuple):
    """A model's `Gains`, with no `terms` if it has none, and the memory of one thread."""

    terms: IntegerMatrix
    sizes: PackedMatrix
    spreading: Floats
    ceiling: np.float32
    n_units: int
    weights: Floats
    #: Of each effect: the spread's factor on it.
    factors: Floats
    #: Of each input: its gain, and the gradient in the logarithm of that.
    gains: Floats
    slopes: Floats


@inner
def apply_gains(own: InputGains, position: Floats) -> None:
    """Write the `weights` that a position stands for."""
    weights, gains, effects = own.weights, own.gains, position[len(own.weights) :]
    spread = np.exp(effects[0])
    for i in range(len(effects)):
        own.factors[i] = spread if own.spreading[i] else _ONE
    for j in range(len(gains)):
        total = np.float32(0)
        for k, i in enumerate(own.terms[j]):
            total += own.sizes[j, k] * effects[i] * own.factors[i]
        gains[j] = own.ceiling / (_ONE + own.ceiling * np.exp(-total))
    for i in range(len(weights)):
        weights[i] = position[i]
    for unit in range(own.n_units):
        row = weights[unit * (len(gains) + 1) :]
        for j in range(len(gains)):
            row[j] *= gains[j]


@inner
def backpropagate_gains(own: InputGains, position: Floats, gradient: Floats) -> None:
    """Turn the gradient in the last `weights`, followed by zeros, into the position's."""
    gains, slopes = own.gains, own.slopes
    for j in range(len(gains)):
        slopes[j] = 0
    for unit in range(own.n_units):
        weights, row = own.weights[unit * (len(gains) + 1) :], gradient[unit * (len(gains) + 1) :]
        for j in range(len(gains)):
            slopes[j] += weights[j] * row[j]
        for j in range(len(gains)):
            row[j] *= gains[j]
    effects, out = position[len(own.weights) :], gradient[len(own.weights) :]
    for j in range(len(gains)):
        slope = slopes[j] * (_ONE - gains[j] / own.ceiling)
        for k, i in enumerate(own.terms[j]):
            out[i] += slope * own.sizes[j, k] * own.factors[i]
    for i in range(1, len(out)):
        out[0] += out[i] * effects[i] * own.spreading[i]
