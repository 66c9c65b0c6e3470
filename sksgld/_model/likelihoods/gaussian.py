"""Normal noise."""

import math

import numpy as np
from scipy.special import ndtri
from torch import Tensor

from sksgld._kernels.constants import GAUSSIAN
from sksgld._model.likelihoods.location_scale import LocationScale, NoiseFamily
from sksgld._model.likelihoods.normal_cells import Cell, upper_tail
from sksgld._utils.random import RandomSource


class StandardNormal(NoiseFamily):
    """The standard normal distribution."""

    def log_density(self, z: Tensor) -> Tensor:
        return -0.5 * (z.square() + math.log(2 * math.pi))

    def score(self, z: Tensor) -> Tensor:
        return z

    def weighted_squares(self, z: Tensor, weights: Tensor, rng: RandomSource) -> Tensor:
        return z.square() * weights

    def cdf(self, z: Tensor) -> Tensor:
        return upper_tail(-z)

    def cell(self, z: Tensor, below: Tensor, above: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Its tails would underflow."""
        cell = Cell.around(z, below, above)
        return cell.log_probability(), *cell.moments()

    def ppf(self, q: np.ndarray) -> np.ndarray:
        return ndtri(q)

    def mixture_crps(self, loc: Tensor, scale: Tensor, y: Tensor) -> Tensor:
        """E|Y - y| - E|Y - Y'| / 2, each a sum of folded normal means (Grimit et al. 2006)."""
        variance = scale.square()
        spread = scale.sum(1) / math.sqrt(math.pi)
        for shift in range(1, loc.shape[1]):
            pairs = (variance[:, shift:] + variance[:, :-shift]).sqrt()
            spread += _mean_absolute(loc[:, shift:] - loc[:, :-shift], pairs).sum(1)
        return _mean_absolute(loc - y[:, None], scale).mean(1) - spread / loc.shape[1] ** 2


def _mean_absolute(loc: Tensor, scale: Tensor) -> Tensor:
    z = loc / (scale * math.sqrt(2))
    return loc * z.erf() + scale * math.sqrt(2 / math.pi) * (-z.square()).exp()


class Gaussian(LocationScale):
    """`likelihood="gaussian"`."""

    name, kernel = "gaussian", GAUSSIAN
    family = StandardNormal()
