"""Likelihoods y = f(x) + (noise standard deviation) * z, with z from a noise family."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import ndtr

from sksgld._model.likelihoods.base import Batch, Hyper
from sksgld._model.likelihoods.components import Components, Node
from sksgld._model.likelihoods.noise_level import NoiseLevel
from sksgld._model.likelihoods.ranges import is_point, range_targets
from sksgld._model.likelihoods.support import LINE
from sksgld._table.targets.observations import Observations
from sksgld._utils.arrays import Arrays, quietly
from sksgld._utils.late import Array, Tensor, libraries_of, torch
from sksgld._utils.random import RandomSource

# Normal tails are followed far enough for the variance of exp(6 z).
_RULE, _HEAVY_TAILED_RULE = map(np.polynomial.hermite_e.hermegauss, (64, 20))
_OUTER_SHARE = 0.8  # Of the last node.


class NoiseFamily(ABC):
    """A symmetric distribution of unit variance that is a scale mixture of normals."""

    #: Whether its tails fall as a power.
    heavy_tailed: ClassVar[bool] = False

    @abstractmethod
    def log_density(self, z: Array) -> Array:
        """Return the log density."""

    @abstractmethod
    def score(self, z: Tensor) -> Tensor:
        """Return minus the derivative of the log density."""

    @abstractmethod
    def weighted_squares(self, z: Tensor, weights: Tensor, rng: RandomSource) -> Tensor:
        """Return z² times the latent precision, drawn given z, summed over `weights` copies."""

    @abstractmethod
    def cdf(self, z: Array) -> Array:
        """Return the distribution function."""

    def cell(self, z: Tensor, below: Tensor, above: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the log probability from z - below to z + above, for float64 tensors.

        Then come its derivatives in the noise's location, and in the logarithm of its scale.
        """
        low, high = z - below, z + above
        mirrored = low + high > 0  # So that the two tails are small, and keep their digits.
        mass = self.cdf(high.where(~mirrored, -low)) - self.cdf(low.where(~mirrored, -high))
        mass = mass.clamp_min(1e-300)
        at_low, at_high = (self.log_density(end).exp() / mass for end in (low, high))
        return mass.log(), at_low - at_high, at_low * low - at_high * high

    @abstractmethod
    def ppf(self, q: np.ndarray) -> np.ndarray:
        """Return the quantile function."""

    def mixture_crps(self, loc: np.ndarray, scale: np.ndarray, y: np.ndarray) -> np.ndarray | None:
        """Return the CRPS of (row, component) mixtures at (row,) `y`, given a closed form."""
        return None


@dataclass(frozen=True, kw_only=True)
class ShiftedNoise(Components):
    """Noise of one family, with a mean and a standard deviation for each row and draw."""

    family: NoiseFamily
    loc: np.ndarray
    scale: np.ndarray

    @property
    def heavy_tailed(self) -> bool:
        return self.family.heavy_tailed

    @quietly
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self.loc, self.scale**2

    @quietly
    def logpdf(self, y: np.ndarray) -> np.ndarray:
        return self.family.log_density((y - self.loc) / self.scale) - np.log(self.scale)

    @quietly
    def cdf(self, y: np.ndarray) -> np.ndarray:
        return self.family.cdf((y - self.loc) / self.scale)

    @quietly
    def sf(self, y: np.ndarray) -> np.ndarray:
        return self.family.cdf((self.loc - y) / self.scale)

    @quietly
    def slope(self, y: np.ndarray) -> np.ndarray:
        return np.exp(self.family.log_density((y - self.loc) / self.scale)) / self.scale

    def bracket(self, level: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        ends = self.loc + self.scale * float(self.family.ppf(np.array(level)))
        return ends.min(1), ends.mean(1), ends.max(1)

    def sample(self, draws: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        return self.loc[:, draws] + self.scale[:, draws] * self.family.ppf(uniforms)

    def quadrature(self) -> Iterator[Node]:
        """Gauss-Hermite, in the normal scores of the noise."""
        nodes, weights = _HEAVY_TAILED_RULE if self.heavy_tailed else _RULE
        noises = np.copysign(self.family.ppf(ndtr(-np.abs(nodes))), nodes).tolist()
        outer = np.abs(nodes) > _OUTER_SHARE * nodes[-1]
        for noise, *rest in zip(noises, weights / weights.sum(), outer, strict=True):
            yield Node((self.loc + self.scale * noise), *rest)

    def mixture_crps(self, y: np.ndarray) -> np.ndarray | None:
        exact = self.family.mixture_crps(self.loc, self.scale, y[:, 0])
        return None if exact is None else exact[:, None]


class LocationScale(NoiseLevel):
    """y = f(x) + σ z for each target. If every y is exact, τ² is drawn from its conditional."""

    family: ClassVar[NoiseFamily]

    @property
    def n_outputs(self) -> int:
        return self.n_targets * (2 if self.bounds else 1)

    def components(self, outputs: np.ndarray, hyper: Arrays) -> list[Components]:
        mean, inverse = self.parameters(outputs, hyper)
        return [
            ShiftedNoise(
                family=self.family,
                loc=np.ascontiguousarray(mean[:, j].T * scale + center),
                scale=np.ascontiguousarray(scale / inverse[:, j].T),
            )
            for j, (center, scale) in enumerate(np.column_stack([self.center, self.scale]).tolist())
        ]

    def parameters(self, outputs: Array, hyper: Hyper) -> tuple[Array, Array]:
        """Return the mean and the reciprocal noise standard deviation, (chain, target, row)."""
        xp, special = libraries_of(outputs)
        if not self.bounds:
            return outputs, xp.broadcast_to(hyper["inverse_noise"], outputs.shape)
        mean, raw = outputs[:, : self.n_targets], outputs[:, self.n_targets :]
        return mean, self._inverse_noise(special.expit(raw * self.damping), hyper)

    def _noise_variances(self, outputs: np.ndarray, hyper: Arrays) -> np.ndarray:
        return self.summary(outputs, outputs, hyper)[1]

    def encode(self, observed: Observations) -> np.ndarray:
        if not observed.exact.all():
            return range_targets(observed, LINE, self.center[0], self.scale[0])
        return super().encode(observed)

    def _has_ranges(self, targets: Tensor) -> bool:
        return targets.shape[-2] > self.n_targets

    def _range_terms(self, mean: Tensor, inverse: Tensor, targets: Tensor) -> list[Tensor]:
        """Return log densities, and their derivatives in the mean and in log σ."""
        values, below, above = targets.double().split(self.n_targets, dim=-2)
        z, exact = (values - mean) * inverse, is_point(below, above)
        score = self.family.score(z)
        points = self.family.log_density(z) + inverse.log(), score, score * z - 1
        cells = self.family.cell(z, below * inverse, above * inverse)
        found = [a.where(exact, b).to(mean) for a, b in zip(points, cells, strict=True)]
        return [found[0], found[1] * inverse, found[2]]

    def log_density(self, outputs: Tensor, targets: Tensor, hyper: Hyper) -> Tensor:
        mean, inverse = self.parameters(outputs, hyper)
        if self._has_ranges(targets):
            return self._range_terms(mean, inverse, targets)[0].sum(1)
        return (self.family.log_density((mean - targets) * inverse) + inverse.log()).sum(1)

    def gradient(self, outputs: Tensor, batch: Batch, hyper: Hyper) -> Tensor:
        if self._has_ranges(batch.targets):
            _, slopes, widening = self._range_terms(*self.parameters(outputs, hyper), batch.targets)
            if self.bounds:
                squashed = outputs[:, self.n_targets :].mul(self.damping).sigmoid_()
                slopes = torch.cat([slopes, widening * self._noise_slope_(squashed, hyper)], dim=1)
            return slopes.mul_(-batch.weights)
        if not self.bounds:
            inverse = hyper["inverse_noise"]
            score = self.family.score((outputs - batch.targets).mul_(inverse))
            return score.mul_(inverse).mul_(batch.weights)
        mean, raw = outputs.chunk(2, dim=1)
        squashed = raw.mul(self.damping).sigmoid_()
        inverse = self._inverse_noise(squashed, hyper)
        z = (mean - batch.targets).mul_(inverse)
        score = self.family.score(z)
        slope = self._noise_slope_(squashed, hyper)
        gradients = inverse.mul_(score), slope.addcmul_(slope, score.mul_(z), value=-1)
        return torch.cat(gradients, dim=1).mul_(batch.weights)

    def resample(
        self, outputs: Tensor, batch: Batch, hyper: Hyper, power: Tensor, rng: RandomSource
    ) -> None:
        if self.prior is None:
            return
        shape, _ = self.prior
        mean, inverse = self.parameters(outputs, hyper)
        if self._has_ranges(batch.targets):
            relative = inverse / hyper["inverse_noise"]

            def rows(log_noise: Tensor) -> tuple[Tensor, Tensor]:
                terms = self._range_terms(mean, relative * log_noise.neg().exp(), batch.targets)
                return terms[0], terms[2]

            hyper["inverse_noise"].copy_(self._moved_level(rows, batch, hyper, power, rng))
            return
        weights = batch.weights * power[:, :, None]
        squares = self.family.weighted_squares((mean - batch.targets) * inverse, weights, rng)
        squares = squares.sum(2, keepdim=True) / hyper["inverse_noise"].square()
        precision = rng.gamma(
            shape + weights.sum(2, keepdim=True) / 2,
            self._prior_scales.like(squares) + squares / 2,
        )
        hyper["inverse_noise"].copy_(precision.sqrt())

    def summary(
        self, outputs: np.ndarray, targets: np.ndarray, hyper: Arrays
    ) -> tuple[np.ndarray, np.ndarray]:
        mean, inverse = self.parameters(outputs, hyper)
        return mean, inverse**-2
