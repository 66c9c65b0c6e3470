"""Regression likelihoods: y = f(x) + (noise standard deviation) * z, z from a noise family."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from sksgld._model.batches import Batch
from sksgld._model.likelihoods.base import Hyper, Likelihood
from sksgld._random import RandomSource

# Damps the variance output, so that a chain fits the mean before it explains errors as noise.
_DAMPING = 0.2
_LOG2_E = math.log2(math.e)


class NoiseFamily(ABC):
    """A symmetric distribution of unit variance that is a scale mixture of normals."""

    #: Whether the family discounts outliers, so that they should not set the target's scale.
    robust: bool

    @abstractmethod
    def log_density(self, z: Tensor) -> Tensor:
        """Return the log density."""

    @abstractmethod
    def score(self, z: Tensor) -> Tensor:
        """Return minus the derivative of the log density."""

    @abstractmethod
    def weighted_squares(self, z: Tensor, weights: Tensor, rng: RandomSource) -> Tensor:
        """Return z² times the latent precision, drawn given z, summed over `weights` copies."""

    @abstractmethod
    def cdf(self, z: Tensor) -> Tensor:
        """Return the distribution function."""

    @abstractmethod
    def ppf(self, q: np.ndarray) -> np.ndarray:
        """Return the quantile function."""

    def mixture_crps(self, loc: Tensor, scale: Tensor, y: Tensor) -> Tensor | None:
        """Return the CRPS of (row, component) mixtures at (row,) `y`, given a closed form."""
        return None


class LocationScale(Likelihood):
    """Noise of variance τ² exp(b tanh(c g(x))), for each target.

    τ² is known, or has an inverse-gamma prior and is drawn from its exact conditional. g is a
    second output of the network and b a bound: without one, a chain can explain everything as
    noise and wander off. Chains take their b from `bounds` in turn; with none, there is no g.
    """

    def __init__(
        self,
        family: NoiseFamily,
        variance: Sequence[float],
        prior: tuple[float, Sequence[float]] | None,
        bounds: Sequence[float],
    ) -> None:
        self.family = family
        self.n_targets = len(variance)
        self.n_outputs = self.n_targets * (2 if len(bounds) else 1)
        self.samples_hyper = prior is not None
        self._variance, self._prior, self._bounds = variance, prior, bounds

    def initial_hyper(self, position: Tensor, chains: Tensor) -> Hyper:
        precision = position.new_tensor(self._variance).rsqrt()
        hyper = {"inverse_noise": precision[:, None].repeat(len(position), 1, 1)}
        if len(self._bounds):
            bounds = position.new_tensor(self._bounds)[chains % len(self._bounds)]
            hyper["noise_bound"] = bounds[:, None, None]
        return hyper

    def parameters(self, outputs: Tensor, hyper: Hyper) -> tuple[Tensor, Tensor]:
        """Return the mean and the reciprocal noise standard deviation, (chain, target, row)."""
        if not len(self._bounds):
            return outputs, hyper["inverse_noise"].expand_as(outputs)
        mean, raw = outputs.chunk(2, dim=1)
        return mean, self._inverse_noise(raw.mul(_DAMPING).sigmoid_(), hyper)

    @staticmethod
    def _inverse_noise(squashed: Tensor, hyper: Hyper) -> Tensor:
        # exp(b (1/2 - squashed)); torch's exp2 is faster than its exp.
        bound = hyper["noise_bound"] * (_LOG2_E / 2)
        return torch.addcmul(bound, squashed, bound, value=-2).exp2_() * hyper["inverse_noise"]

    def log_density(self, outputs: Tensor, targets: Tensor, hyper: Hyper) -> Tensor:
        mean, inverse = self.parameters(outputs, hyper)
        return (self.family.log_density((mean - targets) * inverse) + inverse.log()).sum(1)

    def gradient(self, outputs: Tensor, batch: Batch, hyper: Hyper) -> Tensor:
        if not len(self._bounds):
            inverse = hyper["inverse_noise"]
            score = self.family.score((outputs - batch.targets).mul_(inverse))
            return score.mul_(inverse).mul_(batch.weights)
        mean, raw = outputs.chunk(2, dim=1)
        squashed = raw.mul(_DAMPING).sigmoid_()
        inverse = self._inverse_noise(squashed, hyper)
        z = (mean - batch.targets).mul_(inverse)
        score = self.family.score(z)
        slope = squashed.addcmul_(squashed, squashed, value=-1).mul_(
            hyper["noise_bound"] * _DAMPING
        )
        gradients = inverse.mul_(score), slope.addcmul_(slope, score.mul_(z), value=-1)
        return torch.cat(gradients, dim=1).mul_(batch.weights)

    def resample(
        self, outputs: Tensor, batch: Batch, hyper: Hyper, power: Tensor, rng: RandomSource
    ) -> None:
        if self._prior is None:
            return
        shape, scale = self._prior
        mean, inverse = self.parameters(outputs, hyper)
        weights = batch.weights * power[:, :, None]
        squares = self.family.weighted_squares((mean - batch.targets) * inverse, weights, rng)
        squares = squares.sum(2, keepdim=True) / hyper["inverse_noise"].square()
        precision = rng.gamma(
            shape + weights.sum(2, keepdim=True) / 2,
            squares.new_tensor(scale)[:, None] + squares / 2,
        )
        hyper["inverse_noise"].copy_(precision.sqrt())

    def misfit(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs[:, : self.n_targets] - targets).abs().mean(1)

    def summary(self, outputs: Tensor, targets: Tensor, hyper: Hyper) -> tuple[Tensor, Tensor]:
        mean, inverse = self.parameters(outputs, hyper)
        return mean, inverse**-2
