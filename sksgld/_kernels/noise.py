"""A likelihood as the kernels see it, and the noise level that the numeric ones share."""

from typing import NamedTuple

import numpy as np

from sksgld._kernels.compiling import Floats, PackedMatrix, Stack, inline
from sksgld._kernels.functions import exp, sigmoid
from sksgld._kernels.vectors import Vector

HYPER = ("inverse_noise", "noise_bound", "shape_freedom", "log_center", "log_size")
INVERSE_NOISE, NOISE_BOUND, SHAPE_FREEDOM, LOG_CENTER, LOG_SIZE = range(5)


class Density(NamedTuple):
    """The fields of a `Likelihood`, and the memory in which one thread evaluates it."""

    kind: int
    #: (chain or draw, target, `HYPER`)
    hyper: Stack
    damping: np.float32
    origin: PackedMatrix
    shape_damping: Floats
    scale_bound: np.float32
    #: A row for each normal of a mixture, with a vector for each of its quantities.
    normals: PackedMatrix


@inline
def noise_at(likelihood: Density, chain: int, target: int, g: Vector) -> tuple[Vector, Vector]:
    """Return 1 / σ, and the derivative of log σ in the output g."""
    squashed, bound = sigmoid(g * likelihood.damping), likelihood.hyper[chain, target, NOISE_BOUND]
    inverse = exp((0.5 - squashed) * bound) * likelihood.hyper[chain, target, INVERSE_NOISE]
    return inverse, squashed * (1 - squashed) * bound * likelihood.damping
