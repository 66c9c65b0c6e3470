"""The predictive distributions of one chunk of rows. Arrays are (row, target, ...)."""

import math
from abc import ABC, abstractmethod

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from sksgld._model.likelihoods import NoiseFamily
from sksgld._prediction.ensemble import as_double

_MAX_ITERATIONS = 200
# Quantile levels that cut the line into panels for the CRPS, and Gauss-Legendre nodes on each.
_PANEL_LEVELS = expit(np.sinh(np.linspace(-3.6, 3.6, 33)))
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(8)


class Chunk(ABC):
    """An equally weighted mixture over draws for each row and target."""

    @abstractmethod
    def component_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each draw's mean and variance, (row, target, draw)."""

    @abstractmethod
    def cdf(self, y: np.ndarray) -> np.ndarray:
        """Evaluate the distribution function at (row, target, point) values."""

    @abstractmethod
    def logpdf(self, y: np.ndarray) -> np.ndarray:
        """Evaluate the log density at (row, target, point) values."""

    @abstractmethod
    def ppf(self, levels: np.ndarray) -> np.ndarray:
        """Return the (row, target, level) quantiles."""

    @abstractmethod
    def sample(self, picks: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Return the (row, target, sample) `levels` quantiles of the draws at shares `picks`."""

    def moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the mean, the epistemic variance and the noise variance."""
        means, variances = self.component_moments()
        return means.mean(-1), means.var(-1), variances.mean(-1)

    def crps(self, y: np.ndarray) -> np.ndarray:
        """Integrate (F(x) - [x ≥ y])² over panels that end at quantiles and at y."""
        edges = np.sort(np.concatenate([self.ppf(_PANEL_LEVELS), y], axis=-1))
        half = np.diff(edges) / 2
        centers, above = edges[..., :-1] + half, edges[..., :-1] >= y
        total = sum(
            weight * (self.cdf(centers + node * half) - above) ** 2
            for node, weight in zip(_NODES, _NODE_WEIGHTS, strict=True)
        )
        return (total * half).sum(-1, keepdims=True)


class Mixture(Chunk):
    """Components of one noise family, with (row, target, draw) means and standard deviations."""

    def __init__(self, family: NoiseFamily, loc: Tensor, scale: Tensor) -> None:
        self.family, self.loc, self.scale = family, loc.contiguous(), scale.contiguous()

    def component_moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self.loc.numpy(), self.scale.square().numpy()

    def cdf(self, y: np.ndarray) -> np.ndarray:
        values = [
            self.family.cdf((point - self.loc) / self.scale).mean(-1)
            for point in as_double(y).split(1, dim=-1)
        ]
        return torch.stack(values, dim=-1).numpy()

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        log_scale = self.scale.log() + math.log(self.loc.shape[-1])
        values = [
            (self.family.log_density((point - self.loc) / self.scale) - log_scale).logsumexp(-1)
            for point in as_double(y).split(1, dim=-1)
        ]
        return torch.stack(values, dim=-1).numpy()

    def ppf(self, levels: np.ndarray) -> np.ndarray:
        loc, scale = self.loc.flatten(0, 1), self.scale.flatten(0, 1)
        # An upper quantile is a lower one of the mirror image, where the tail keeps its digits.
        values = [
            self._lower_quantile(loc, scale, level)
            if level <= 0.5
            else -self._lower_quantile(-loc, scale, 1 - level)
            for level in levels.tolist()
        ]
        return torch.stack(values, dim=-1).unflatten(0, self.loc.shape[:2]).numpy()

    def _lower_quantile(self, loc: Tensor, scale: Tensor, level: float) -> Tensor:
        """Solve by Newton's method inside a bracket. Each row stops by its own test."""
        if level == 0:
            return torch.full_like(loc[:, 0], -math.inf)
        ends = loc + scale * float(self.family.ppf(np.array(level)))
        low, high, x = ends.amin(1), ends.amax(1), ends.mean(1)
        result, active = x.clone(), torch.arange(len(x), device=x.device)
        for iteration in range(_MAX_ITERATIONS):
            z = (x[:, None] - loc) / scale
            excess = self.family.cdf(z).mean(1) - level
            density = (self.family.log_density(z).exp() / scale).mean(1)
            low, high = x.where(excess < 0, low), x.where(excess >= 0, high)
            newton = x - excess / density
            trusted = (newton >= low) & (newton <= high) & (iteration < 20)
            following = newton.where(trusted, (low + high) / 2)
            going = (excess.abs() > 1e-12 * level) & (following != x)
            result[active] = x
            if not going.any():
                break
            active, x, low, high, loc, scale = (
                values[going] for values in (active, following, low, high, loc, scale)
            )
        return result

    def sample(self, picks: np.ndarray, levels: np.ndarray) -> np.ndarray:
        draws = (picks * self.loc.shape[-1]).astype(np.intp)
        return self.loc.numpy()[..., draws] + self.scale.numpy()[..., draws] * self.family.ppf(
            levels
        )

    def crps(self, y: np.ndarray) -> np.ndarray:
        loc, scale = self.loc.flatten(0, 1), self.scale.flatten(0, 1)
        exact = self.family.mixture_crps(loc, scale, as_double(y).flatten())
        return super().crps(y) if exact is None else exact.numpy().reshape(y.shape)
