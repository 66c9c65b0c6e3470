"""Student's t noise with four degrees of freedom (Lange, Little & Taylor 1989)."""

import math

import numpy as np

from sksgld._kernels.constants import STUDENT_T
from sksgld._model.likelihoods.location_scale import LocationScale, NoiseFamily
from sksgld._utils.arrays import quietly
from sksgld._utils.late import Array, Tensor, libraries_of
from sksgld._utils.random import RandomSource


class StandardT(NoiseFamily):
    """t₄ / √2, of density 3 (2 + z²)^(-5/2): normal given a Gamma(2, 1) precision."""

    heavy_tailed = True

    def log_density(self, z: Array) -> Array:
        return math.log(3) - 2.5 * libraries_of(z)[0].log(2 + z * z)

    def score(self, z: Tensor) -> Tensor:
        return 5 * z / (2 + z.square())

    def weighted_squares(self, z: Tensor, weights: Tensor, rng: RandomSource) -> Tensor:
        # (1 + z²/2)^(-5w/2) is a Gamma(5w/2) mixture of normal kernels for any weight w.
        squares = z.square()
        return squares * rng.gamma(2.5 * weights, 1 + squares / 2)

    def cdf(self, z: Array) -> Array:
        # The tail is u² (3 - u) / 4 with u = 1 - |z| / √(2 + z²), here free of cancellation.
        xp, _ = libraries_of(z)
        root = xp.sqrt(2 + z * z)
        u = 2 / (root * (root + abs(z)))
        tail = u * u * (3 - u) / 4
        return xp.where(z < 0, tail, 1 - tail)

    @quietly
    def ppf(self, q: np.ndarray) -> np.ndarray:
        # The roots of that cubic, for u and for 1 - u, each in the form that keeps its digits.
        angle = np.arcsin(np.sqrt(np.minimum(q, 1 - q))) / 3
        u = 4 * np.cos(math.pi / 6 - angle) * np.sin(angle)
        return 2 * np.sin(np.arcsin(2 * q - 1) / 3) / np.sqrt(u * (1 - u / 2))


class StudentT(LocationScale):
    """`likelihood="student_t"`."""

    name, kernel = "student_t", STUDENT_T
    family = StandardT()
    misses_totals = (
        "Student's t follows the middle of a skewed y, not its mean. Use likelihood='auto'."
    )
