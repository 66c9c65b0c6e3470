"""Normal noise."""

import math

import numpy as np
from scipy.special import erf, ndtri

from sksgld._kernels.constants import GAUSSIAN
from sksgld._model.likelihoods.location_scale import LocationScale, NoiseFamily
from sksgld._model.likelihoods.normal_cells import Cell, upper_tail
from sksgld._utils.arrays import quietly
from sksgld._utils.late import Array, Tensor
from sksgld._utils.random import RandomSource


class StandardNormal(NoiseFamily):
    """The standard normal distribution."""

    def log_density(self, z: Array) -> Array:
        return -0.5 * (z * z + math.log(2 * math.pi))

    def score(self, z: Tensor) -> Tensor:
        return z

    def weighted_squares(self, z: Tensor, weights: Tensor, rng: RandomSource) -> Tensor:
        return z.square() * weights

    def cdf(self, z: Array) -> Array:
        return upper_tail(-z)

    def cell(self, z: Tensor, below: Tensor, above: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Its tails would underflow."""
        cell = Cell.around(z, below, above)
        return cell.log_probability(), *cell.moments()

    def ppf(self, q: np.ndarray) -> np.ndarray:
        return ndtri(q)

    @quietly
    def mixture_crps(self, loc: np.ndarray, scale: np.ndarray, y: np.ndarray) -> np.ndarray:
        """E|Y - y| - E|Y - Y'| / 2, each a sum of folded normal means (Grimit et al. 2006)."""
        variance = scale**2
        spread = scale.sum(1) / math.sqrt(math.pi)
        for shift in range(1, loc.shape[1]):
            pairs = np.sqrt(variance[:, shift:] + variance[:, :-shift])
            spread += _mean_absolute(loc[:, shift:] - loc[:, :-shift], pairs).sum(1)
        return _mean_absolute(loc - y[:, None], scale).mean(1) - spread / loc.shape[1] ** 2


def _mean_absolute(loc: np.ndarray, scale: np.ndarray) -> np.ndarray:
    z = loc / (scale * math.sqrt(2))
    return loc * erf(z) + scale * math.sqrt(2 / math.pi) * np.exp(-z * z)


class Gaussian(LocationScale):
    """`likelihood="gaussian"`."""

    name, kernel = "gaussian", GAUSSIAN
    family = StandardNormal()
